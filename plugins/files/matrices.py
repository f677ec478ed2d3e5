"""The formats whose columns have no names: .npz and LIBSVM."""

import io
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from repro_framework import Array, InputError, Table

from ..limits import MOST_NUMBERS
from .options import FileOptions


def read_npz(path: Path, file: FileOptions) -> Table:
    _refuse_column_keys(file, "an .npz file", "ignore", "text")
    arrays = _arrays(path)
    if file.target is None:
        columns = [name for name, array in arrays.items() if array.shape[1:] in ((), (1,))]
    else:
        columns = [str(file.target)]
    matrices = [name for name, array in arrays.items() if array.ndim == 2 and name not in columns]
    if not matrices and file.target is None:  # a single feature
        matrices = [name for name in columns if arrays[name].ndim == 2]
        columns = [name for name in columns if name not in matrices]
    if len(matrices) != 1 or len(columns) != 1 or columns[0] not in arrays:
        held = ", ".join(f"{name} {array.shape}" for name, array in arrays.items()) or "nothing"
        raise InputError(
            f"data.path={path} holds {held}. It needs one dense 2-D array of features, and one 1-D array of targets. "
            "If there are several, name the targets with data.target."
        )
    features, targets = arrays[matrices[0]], arrays[columns[0]]
    if features.dtype.kind not in "fiub" or not 0 < features.size <= MOST_NUMBERS:
        raise InputError(
            f"In {path}, {matrices[0]} must hold 1 to {MOST_NUMBERS:.0e} real numbers, "
            f"and has shape {features.shape} and type {features.dtype}."
        )
    if targets.dtype.kind not in "fiubUS" or targets.shape not in ((len(features),), (len(features), 1)):
        raise InputError(
            f"In {path}, {columns[0]} must hold a real number or a word for each of the {len(features)} rows, "
            f"and has shape {targets.shape} and type {targets.dtype}."
        )
    targets = np.char.decode(targets, file.encoding) if targets.dtype.kind == "S" else targets
    return _refuse_missing(Table(features.astype(float), targets.ravel(), rows=np.arange(len(features)) + 1), file, 1)


def _arrays(path: Path) -> dict[str, Array]:
    try:
        with zipfile.ZipFile(path) as archive:
            too_large = sum(member.file_size for member in archive.infolist()) > 16 * MOST_NUMBERS
        if not too_large:
            with np.load(path, allow_pickle=False) as stored:
                return {name: np.asarray(array) for name, array in stored.items()}
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(
            f"data.path={path} is damaged, or is not an .npz file of numbers or words; Python objects are never "
            "loaded. Save it with numpy.savez(path, X=features, y=labels.astype(str))."
        ) from None
    raise InputError(f"data.path={path} unpacks to more than the limit of {MOST_NUMBERS:.0e} numbers. Use a sample.")


def read_libsvm(text: str, file: FileOptions) -> Table:
    _refuse_column_keys(file, "a LIBSVM file", "ignore", "text", "target")
    rows = {row: line for row, line in enumerate(text.split("\n"), 1) if line.partition("#")[0].strip()}
    parsed = _parsed(list(rows.values()))
    if isinstance(parsed, str):
        suspects = list(rows)
        while len(suspects) > 1:  # scikit-learn does not say where
            half = len(suspects) // 2
            is_early = isinstance(_parsed([rows[row] for row in suspects[:half]]), str)
            suspects = suspects[:half] if is_early else suspects[half:]
        raise InputError(
            f"Row {suspects[0]} of {file.path} is not valid LIBSVM: {parsed}. "
            "Each row is: label index:value ..., all of them numbers."
        )
    features, targets = parsed
    if not 0 < features.shape[0] * features.shape[1] <= MOST_NUMBERS:
        raise InputError(
            f"data.path={file.path} has shape {features.shape}, and must make 1 to {MOST_NUMBERS:.0e} numbers "
            "when stored densely."
        )
    first = 0 if (features.indices == 0).any() or features.shape[1] == 1 else 1
    return _refuse_missing(Table(features[:, first:].toarray(), targets, rows=np.array(list(rows))), file, first)


def _parsed(lines: list[str]) -> tuple[Any, Array] | str:
    """The sparse features and the targets, or what is wrong."""
    from sklearn.datasets import load_svmlight_file

    try:
        features, targets = load_svmlight_file(io.BytesIO("\n".join(lines).encode()), zero_based=True)
    except (ValueError, OverflowError) as error:
        return str(error).rstrip(".").replace(" b'", " '")
    return features, targets


def _refuse_column_keys(file: FileOptions, kind: str, *keys: str) -> None:
    for key in keys:
        if getattr(file, key) not in (None, ()):
            raise InputError(f"data.{key} names columns, and {kind} has no names. Leave it out.")


def _refuse_missing(table: Table, file: FileOptions, first_column: int) -> Table:
    assert table.rows is not None
    is_text = table.targets.dtype.kind == "U"
    missing = np.isin(np.char.strip(table.targets), ["", "nan"]) if is_text else ~np.isfinite(table.targets)
    cells = np.argwhere(~np.isfinite(table.features))
    if len(cells):
        row, place = cells[0, 0], f"column {cells[0, 1] + first_column}"
    elif missing.any():
        row, place = missing.argmax(), "the target"
    else:
        return table
    raise InputError(
        f"In {file.path}, {place} has a missing or infinite value in row {table.rows[row]}. Fix or remove it."
    )
