"""data=file: chooses the reader for a file's format."""

import hashlib
import os
import re
import time
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from repro_framework import InputError, Table

from ..limits import MOST_BYTES
from .matrices import read_libsvm, read_npz
from .options import FileOptions

_CLOCK_TICK_NS = 2 * 10**9  # the coarsest that a file system's times can be
_LIBSVM_ROW = re.compile(r"^\s*[-+]?[\d.]+(?:e[-+]?\d+)?(?:[ \t]+(?:qid|\d+):[-+\w.]+)+\s*(?:#.*)?$", re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class File(FileOptions):
    """Your own CSV, TSV, Parquet, .npz or LIBSVM file."""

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
            if (size := path.stat().st_size) > MOST_BYTES:
                raise InputError(
                    f"data.path={path} has {size:.3g} bytes, and the limit is {MOST_BYTES:.0e}. Use a sample."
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
        """Return a hash of the file's bytes, or None if it is no regular file that `load` can read."""
        if self.path is None:
            return None
        path = Path(self.path).expanduser()
        try:
            status = path.stat()
            if not path.is_file() or status.st_size > MOST_BYTES:
                return None
            # On POSIX every write moves ctime, which cannot be set back. But two writes may share a tick of the clock.
            if os.name != "posix" or time.time_ns() - status.st_ctime_ns < _CLOCK_TICK_NS:
                return _hash(path)
            version = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            return _hash_once(path, version)
        except OSError:
            return None

    def _read(self, path: Path) -> Table:
        suffix = path.suffix.lower()
        if suffix in (".xls", ".xlsx", ".ods", ".npy", ".pkl", ".pickle", ".json", ".gz", ".bz2", ".zip"):
            raise InputError(f"data.path={path} is a {suffix} file. Save it as CSV, TSV, Parquet, .npz or LIBSVM.")
        if suffix == ".npz":
            return read_npz(path, self)
        if suffix in (".parquet", ".pq"):
            from .parquet import read_parquet  # late, since pandas and PyArrow are slow to load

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
        from .delimited import read_delimited  # late, since pandas is slow to load

        return read_delimited(text, self)


def _hash(path: Path) -> bytes:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()


@lru_cache(maxsize=8)
def _hash_once(path: Path, version: tuple[int, ...]) -> bytes:
    return _hash(path)
