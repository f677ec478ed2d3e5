"""Parquet, Feather and JSON Lines, whose columns say what they hold."""

import base64
import io
import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from repro_framework import InputError

from ..limits import MOST_NUMBERS
from .sheet import Sheet, declared_in


def read_parquet(path: Path, parts: list[Path]) -> Sheet:
    """A file, or a folder of `parts`."""
    if not parts:
        raise InputError(f"data.path={path} is a folder without Parquet parts. Name a file in it.")
    part = path
    try:
        shapes = []
        for part in parts:
            shapes.append(pq.read_metadata(part))
            if set(shapes[-1].schema.to_arrow_schema().names) != set(shapes[0].schema.to_arrow_schema().names):
                raise InputError(f"{part} has other columns than {parts[0]}. Keep one table in a folder.")
        part = path
        _check_size(sum(shape.num_rows * shape.num_columns for shape in shapes), path)
        frame = pd.read_parquet(path)
        return _sheet(frame, path, _declared_categories(shapes[0]) | (declared_in(frame) if path.is_dir() else set()))
    except InputError:
        raise
    except (ValueError, pa.ArrowException) as error:
        raise InputError(f"data.path={part} is not a readable Parquet file: {error}") from None


def read_feather(path: Path) -> Sheet:
    try:
        stored = ds.dataset(path, format="feather")
        _check_size(stored.count_rows() * len(stored.schema), path)
        frame = pd.read_feather(path)
    except InputError:
        raise
    except (ValueError, pa.ArrowException) as error:
        raise InputError(f"data.path={path} is not a readable Feather file: {error}") from None
    return _sheet(frame, path, declared_in(frame))


def read_json_lines(text: str, path: Path) -> Sheet:
    """Its rows are numbered by their lines."""
    records = {}
    for row, line in enumerate(io.StringIO(text), 1):
        # Line by line, since pandas.read_json does not say where it fails.
        try:
            if line.strip():
                records[row] = json.loads(line)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            raise InputError(f"Row {row} of {path} is not JSON: {cause}. Write one object on each line.") from None
        if not isinstance(records.get(row, {}), dict):
            raise InputError(f'Row {row} of {path} is no JSON object. Write one such as {{"age": 31}} on each line.')
    _check_size(len(records) * len({key for record in records.values() for key in record}), path)
    frame = pd.DataFrame(list(records.values()), index=list(records))
    return Sheet(frame, str(path), declared=declared_in(frame))


def _check_size(cells: int, path: Path) -> None:
    if cells > MOST_NUMBERS:
        raise InputError(f"data.path={path} is past the limit of {MOST_NUMBERS:.0e} numbers. Use a sample.")


def _sheet(frame: pd.DataFrame, path: Path, declared: set[str]) -> Sheet:
    index = ", ".join(str(name) for name in frame.index.names if name is not None)
    notes = (f"The frame's index ({index}) was left out.",) if index else ()
    return Sheet(frame.set_axis(range(1, len(frame) + 1)), str(path), notes, declared=declared)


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
