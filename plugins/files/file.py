"""data=file."""

import hashlib
import os
import re
import time
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Literal

from repro_framework import Dataset, InputError, Table, option

_MOST_BYTES = 2 * 10**9
MOST_NUMBERS = 10**8
_CLOCK_TICK_NS = 2 * 10**9  # the coarsest that a file system's times can be
_LIBSVM_ROW = re.compile(r"^\s*[-+]?[\d.]+(?:e[-+]?\d+)?(?:[ \t]+(?:qid|\d+):[-+\w.]+)+\s*(?:#.*)?$", re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class File(Dataset):
    """Your own CSV, TSV, Parquet, .npz or LIBSVM file."""

    path: str | None = option(None, "the file")
    target: str | int | None = option(None, "the column to predict; unset, the last")
    ignore: tuple[str | int, ...] = option((), "columns to leave out, such as an id")
    text: tuple[str | int, ...] = option((), "columns to encode as categories, whatever they hold")
    encoding: str = option("utf-8", "the text encoding, such as cp1252 or utf-16")
    decimal: Literal["point", "comma"] | None = option(None, "point or comma; unset, as the numbers show")
    header: bool | None = option(None, "whether a row names the columns; if false, they are 1, 2, 3, ...")

    def load(self) -> Table:
        if self.path is None:
            raise InputError("data=file needs data.path, as in data.path=rows.csv data.target=label.")
        try:
            "".encode(self.encoding)
        except (LookupError, ValueError):
            raise InputError(
                f"data.encoding={self.encoding} is not an encoding. Try utf-8, cp1252 or utf-16."
            ) from None
        path = Path(self.path).expanduser()
        try:
            if (size := path.stat().st_size) > _MOST_BYTES:
                raise InputError(
                    f"data.path={path} has {size:.3g} bytes, and the limit is {_MOST_BYTES:.0e}. Use a sample."
                )
            return self._read(path)
        except OSError as error:
            raise InputError(f"data.path={path} cannot be read: {error.strerror or error}. Check the path.") from None
        except UnicodeError:
            raise InputError(
                f"data.path={path} is not {self.encoding} text. Name its encoding, as in data.encoding=cp1252 "
                "or data.encoding=utf-16, or save it as UTF-8. A Parquet or .npz file needs that suffix."
            ) from None

    def digest(self) -> bytes | None:
        """A hash of the file's bytes, or None if it is no regular file that `load` can read."""
        if self.path is None:
            return None
        path = Path(self.path).expanduser()
        try:
            status = path.stat()
            if not path.is_file() or status.st_size > _MOST_BYTES:
                return None
            # On POSIX every write moves ctime, which cannot be set back. But two writes may share a tick of the clock.
            if os.name != "posix" or time.time_ns() - status.st_ctime_ns < _CLOCK_TICK_NS:
                return _hash(path)
            version = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            return _hash_once(path, version)
        except OSError:
            return None

    def _read(self, path: Path) -> Table:
        from .matrices import read_libsvm, read_npz

        suffix = path.suffix.lower()
        if suffix in (".xls", ".xlsx", ".ods", ".npy", ".pkl", ".pickle", ".json", ".gz", ".bz2", ".zip"):
            raise InputError(f"data.path={path} is a {suffix} file. Save it as CSV, TSV, Parquet, .npz or LIBSVM.")
        if suffix == ".npz":
            return read_npz(path, self)
        if suffix in (".parquet", ".pq"):
            from .parquet import read_parquet

            return read_parquet(path, self)
        text = path.read_text(encoding=self.encoding).removeprefix("\ufeff")
        if not text or text.isspace():
            raise InputError(f"data.path={path} is empty.")
        if (nul := text.find("\0")) >= 0:
            row = text.count("\n", 0, nul) + 1
            raise InputError(
                f"Row {row} of {path} holds a NUL character. Remove it, or if the file is UTF-16, "
                "set data.encoding=utf-16."
            )
        if suffix in (".libsvm", ".svm") or (suffix not in (".csv", ".tsv") and _LIBSVM_ROW.search(text[:1_000_000])):
            return read_libsvm(text, self)
        from .columns import to_table
        from .delimited import read_delimited

        frame, decimal, notes = read_delimited(text, self)
        table = to_table(frame, self, decimal)
        return replace(table, notes=(*notes, *table.notes))


def _hash(path: Path) -> bytes:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()


@lru_cache(maxsize=8)
def _hash_once(path: Path, version: tuple[int, ...]) -> bytes:
    return _hash(path)
