"""Parquet files, whose columns say what they hold."""

import base64
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from repro_framework import InputError, Table

from ..limits import MOST_NUMBERS
from .columns import to_table
from .options import FileOptions


def read_parquet(path: Path, file: FileOptions) -> Table:
    try:
        shape = pq.read_metadata(path)
        too_large = shape.num_rows * shape.num_columns > MOST_NUMBERS
        frame = None if too_large else pd.read_parquet(path)
        categories = _declared_categories(shape)
    except (ValueError, pa.ArrowException) as error:
        raise InputError(f"data.path={path} is not a readable Parquet file: {error}") from None
    if frame is None:
        raise InputError(f"data.path={path} is past the limit of {MOST_NUMBERS:.0e} numbers. Use a sample.")
    index = ", ".join(str(name) for name in frame.index.names if name is not None)
    notes = [f"The frame's index ({index}) was left out."] if index else []
    return to_table(frame.set_axis(range(1, len(frame) + 1)).rename(columns=str), file, notes, categories=categories)


def _declared_categories(metadata: pq.FileMetaData) -> set[str]:
    """The columns of strings, and the categorical ones. Those of numbers come back from pandas as plain numbers."""
    schema = metadata.schema.to_arrow_schema()
    described = (schema.pandas_metadata or {}).get("columns", [])
    names = {str(column["name"]) for column in described if column.get("pandas_type") == "categorical"}
    fields = list(schema)
    if written := (metadata.metadata or {}).get(b"ARROW:schema"):
        fields += pa.ipc.read_schema(pa.py_buffer(base64.b64decode(written)))
    tests = (
        pa.types.is_dictionary,
        pa.types.is_string,
        pa.types.is_large_string,
        pa.types.is_string_view,
        pa.types.is_binary,
        pa.types.is_large_binary,
    )
    return names | {field.name for field in fields if any(test(field.type) for test in tests)}
