"""The formats whose columns have no names: .npz and LIBSVM."""

import io
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from repro_framework import Array, InputError

from ..limits import MOST_NUMBERS
from .numeric import Matrix, as_csr, refuse_column_keys
from .options import FileOptions

_OF_A_SPARSE_MATRIX = {"format", "shape", "data", "indices", "indptr", "row", "col", "coords", "offsets", "_is_array"}


def read_npz(path: Path, file: FileOptions) -> Matrix:
    refuse_column_keys(file, "an .npz file", "ignore", "text")
    arrays = _arrays(path)
    if {"format", "shape", "data"} <= set(arrays) and arrays["format"].ndim == 0:
        return _read_sparse(path, arrays, file)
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
    targets = _checked_targets(targets, len(features), f"In {path}, {columns[0]}", file)
    return Matrix(features.astype(float), targets, np.arange(len(features)) + 1, str(path), first_column=1)


def _read_sparse(path: Path, arrays: dict[str, Array], file: FileOptions) -> Matrix:
    """scipy.sparse.save_npz stores no targets, so they are in a file of their own, or were added to the archive."""
    from scipy.sparse import load_npz

    added = [name for name in arrays if name not in _OF_A_SPARSE_MATRIX and file.target in (None, name)]
    if len(added) == 1:
        targets, place = arrays[added[0]], f"In {path}, {added[0]}"
    elif targets_path(file) and file.test_path is None:
        targets, place = _targets_from_a_file(file), f"data.target={file.target}"
    else:
        apart = "Save them with numpy.save, and set data.target=labels.npy. Or add" if file.test_path is None else "Add"
        raise InputError(
            f"data.path={path} holds a sparse matrix, and needs one array of targets. {apart} them to it: "
            "numpy.savez(path, **numpy.load(path), y=labels)."
        )
    try:
        features = load_npz(path)
    except (ValueError, KeyError, TypeError, NotImplementedError) as error:
        raise InputError(f"data.path={path} is a damaged sparse matrix: {error}") from None
    targets = _checked_targets(targets, features.shape[0], place, file)
    return Matrix(as_csr(features, str(path)), targets, np.arange(len(targets)) + 1, str(path), first_column=1)


def targets_path(file: FileOptions) -> Path | None:
    """The .npy file that data.target names, if it does."""
    is_file = str(file.path).lower().endswith(".npz") and str(file.target).lower().endswith(".npy")
    return Path(str(file.target)).expanduser() if is_file else None


def _targets_from_a_file(file: FileOptions) -> Array:
    try:
        return np.asarray(np.load(str(targets_path(file)), mmap_mode="r", allow_pickle=False))
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"data.target={file.target} cannot be read as an array of numbers or words: {error}") from None


def _checked_targets(targets: Array, rows: int, place: str, file: FileOptions) -> Array:
    if targets.dtype.kind not in "fiubUS" or targets.shape not in ((rows,), (rows, 1)):
        raise InputError(
            f"{place} must hold a real number or a word for each of the {rows} rows, "
            f"and has shape {targets.shape} and type {targets.dtype}."
        )
    return (np.char.decode(targets, file.encoding) if targets.dtype.kind == "S" else targets).flatten()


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


def read_libsvm(text: str, file: FileOptions) -> Matrix:
    """Its columns are numbered from 0, whether or not the file uses that index."""
    refuse_column_keys(file, "a LIBSVM file", "ignore", "text", "target")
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
    return Matrix(as_csr(features, str(file.path)), targets, np.array(list(rows)), str(file.path), is_libsvm=True)


def _parsed(lines: list[str]) -> tuple[Any, Array] | str:
    """The sparse features and the targets, or what is wrong."""
    from sklearn.datasets import load_svmlight_file

    try:
        features, targets = load_svmlight_file(io.BytesIO("\n".join(lines).encode()), zero_based=True)
    except (ValueError, OverflowError) as error:
        return str(error).rstrip(".").replace(" b'", " '")
    return features, targets
