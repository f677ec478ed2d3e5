"""data=file: chooses the reader for a file's format."""

import hashlib
import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from repro_framework import InputError

from ..limits import MOST_BYTES, MOST_CLASSES
from .filling import ReadTable, UserData
from .matrices import read_libsvm, read_npz, targets_path
from .numeric import Matrix, matrix_table
from .options import FileOptions
from .problems import listing
from .unpacking import PACKED, inner_suffix, read_text

if TYPE_CHECKING:  # pandas and PyArrow are slow to load, so the modules that need them are imported late
    from .sheet import Sheet

_Contents = TypeVar("_Contents")

_CLOCK_TICK_NS = 2 * 10**9  # the coarsest that a file system's times can be
_LIBSVM_ROW = re.compile(r"^\s*[-+]?[\d.]+(?:e[-+]?\d+)?(?:[ \t]+(?:qid|\d+):[-+\w.]+)+\s*(?:#.*)?$", re.MULTILINE)
_LIBSVM_START = re.compile(r"(?:\s*#.*\n)*+\s*[-+.\d]")  # a header rules it out, though 10:30 may follow
_PARQUET, _FEATHER, _WORKBOOKS = (".parquet", ".pq"), (".feather", ".arrow", ".ipc"), (".xlsx", ".xlsm")
_UNREAD = (".xls", ".ods", ".npy", ".pkl", ".pickle", ".json", ".tar", ".tgz", ".7z", ".rar", ".zst")


@dataclass(frozen=True, kw_only=True)
class File(FileOptions, UserData):
    """Your own CSV, TSV, Excel, Parquet, Feather, JSON Lines, .npz or LIBSVM file."""

    def digest(self) -> bytes | None:
        """Return a hash of the bytes of its files, or None if one is no regular file that `load` can read."""
        named = [Path(path).expanduser() for path in (self.path, self.test_path, targets_path(self)) if path]
        try:
            hashes = [(str(part), _digest(part)) for path in named for part in _parts(path)]
        except OSError:
            return None
        if not hashes or not all(content for _, content in hashes):
            return None
        return hashes[0][1] if named == [Path(hashes[0][0])] else hashlib.sha256(repr(hashes).encode()).digest()

    def _read(self) -> ReadTable:
        if self.path is None:
            raise InputError("data=file needs data.path, as in data.path=rows.csv data.target=label.")
        try:
            "".encode(self.encoding)
        except (LookupError, ValueError):
            raise InputError(
                f"data.encoding={self.encoding} is not an encoding. Try utf-8, cp1252 or utf-16."
            ) from None
        found = _contents(self)
        if self.sparse and not (isinstance(found, Matrix) and found.is_sparse):
            raise InputError(f"data.sparse=true is for LIBSVM and save_npz files, and {self.path} is neither.")
        if isinstance(found, Matrix):
            test = [self._test_contents(Matrix, [])] if self.test_path else []
            table = matrix_table([found, *test], self, self.sparse)
        else:
            from .columns import to_table
            from .sheet import Sheet

            read_test = partial(self._test_contents, Sheet) if self.test_path else None
            table = to_table(found, self, self.target, read_test)
        return replace(table, notes=(*_notes_on_test_rows(table, self.test_path), *table.notes))

    def _test_contents(self, kind: type[_Contents], text: list[str]) -> _Contents:
        try:
            found = _contents(replace(self, path=self.test_path, text=tuple(text)))
        except InputError as error:
            raise InputError(str(error).replace("data.path=", "data.test_path=")) from None
        if not isinstance(found, kind):
            raise InputError(f"Only one of {self.path} and {self.test_path} has named columns. Save them alike.")
        return found


def _notes_on_test_rows(table: ReadTable, path: str | None) -> Iterator[str]:
    if not table.test_rows:
        return
    yield f"The held-out rows are the {table.test_rows} of {path}, so data.holdout is not used."
    training, test = np.split(table.targets, [-table.test_rows])
    classes = np.unique(training)
    could_be_classes = classes.dtype.kind == "U" or len(classes) <= min(MOST_CLASSES, len(training) / 2)
    if could_be_classes and len(unseen := test[~np.isin(test, classes)]):
        labels = listing(np.unique(unseen), 3)
        yield f"{len(unseen)} of them have a target that no training row has, and no classifier can predict: {labels}."


def _contents(file: FileOptions) -> "Matrix | Sheet":
    path = Path(str(file.path)).expanduser()
    try:
        if (size := sum(part.stat().st_size for part in _parts(path))) > MOST_BYTES:
            raise InputError(f"data.path={path} has {size:.3g} bytes, and the limit is {MOST_BYTES:.0e}. Use a sample.")
        return _by_suffix(path, file)
    except OSError as error:
        raise InputError(f"data.path={path} cannot be read: {error.strerror or error}. Check the path.") from None
    except UnicodeError:
        raise InputError(
            f"data.path={path} is not {file.encoding} text. Name its encoding, as in data.encoding=cp1252 "
            "or data.encoding=utf-16, or save it as UTF-8. A file that is compressed, or no text, needs its suffix."
        ) from None


def _by_suffix(path: Path, file: FileOptions) -> "Matrix | Sheet":
    suffix = ".parquet" if path.is_dir() else inner_suffix(path)
    if suffix in _UNREAD:
        raise InputError(
            f"data.path={path} is a {suffix} file. Save the table as CSV, .xlsx, Parquet, .jsonl, .npz or LIBSVM."
        )
    if path.suffix.lower() in PACKED and suffix in (".npz", *_PARQUET, *_FEATHER, *_WORKBOOKS, *PACKED):
        raise InputError(f"data.path={path} holds a {suffix} file, and only text is read compressed. Unpack it.")
    if suffix == ".npz":
        return read_npz(path, file)
    if suffix in _WORKBOOKS:
        from .workbook import read_workbook

        return read_workbook(path, file)
    if suffix in (*_PARQUET, *_FEATHER):
        from .typed import read_feather, read_parquet

        return read_parquet(path, _parts(path)) if suffix in _PARQUET else read_feather(path)
    text = _text(path, file)
    if suffix in (".jsonl", ".ndjson"):
        from .typed import read_json_lines

        return read_json_lines(text, path)
    head = text[:1_000_000]
    looks_like_libsvm = suffix not in (".csv", ".tsv") and _LIBSVM_START.match(head) and _LIBSVM_ROW.search(head)
    if suffix in (".libsvm", ".svm") or looks_like_libsvm:
        return read_libsvm(text, file)
    from .delimited import read_delimited

    return read_delimited(text, file)


def _text(path: Path, file: FileOptions) -> str:
    text = read_text(path, file.encoding).removeprefix("\ufeff")
    if not text or text.isspace():
        raise InputError(f"data.path={path} is empty.")
    if (nul := text.find("\0")) >= 0:
        row = text.count("\n", 0, nul) + 1
        raise InputError(
            f"Row {row} of {path} holds a NUL character. Remove it, or if the file is UTF-16, set data.encoding=utf-16."
        )
    return text


def _parts(path: Path) -> list[Path]:
    """The file itself, or those in a folder that Arrow reads: all but markers such as _SUCCESS, and hidden ones."""
    if not path.is_dir():
        return [path]
    inside = (part for part in sorted(path.rglob("*")) if part.is_file())
    return [part for part in inside if not any(name.startswith(("_", ".")) for name in part.relative_to(path).parts)]


def _digest(path: Path) -> bytes | None:
    status = path.stat()
    if not path.is_file() or status.st_size > MOST_BYTES:
        return None
    # On POSIX every write moves ctime, which cannot be set back. But two writes may share a tick of the clock.
    if os.name != "posix" or time.time_ns() - status.st_ctime_ns < _CLOCK_TICK_NS:
        return _hash(path)
    return _hash_once(path, (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def _hash(path: Path) -> bytes:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()


@lru_cache(maxsize=4096)
def _hash_once(path: Path, version: tuple[int, ...]) -> bytes:
    return _hash(path)
