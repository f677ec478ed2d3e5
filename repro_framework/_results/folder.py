"""A run folder's files."""

import errno
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias
from zipfile import BadZipFile, ZipFile

import numpy as np

from .._interfaces.arrays import HostArray
from .._interfaces.errors import InputError
from .codec import Record

Arrays: TypeAlias = dict[str, HostArray]

FORMAT = 1
RESULT, SWEEP, BEGUN = "result.json", "sweep.json", "begun.json"
_ALWAYS = {"format", "id", "status", "study", "config", "environment", "launch", "started", "title", "origins"}
_BESIDE_THE_RESULT = (
    *("deviation.png", "outputs.npy", "outputs.npz", "report.html", "rows.csv", "plots", "summary.csv"),
    *("worst_case.npz", "worst_gap.npz", "designed_table.npy", "summary.md"),
)


class WriteError(OSError):
    """The message names the file, the cause and the fix."""


def write_error(error: OSError, path: Path | None = None) -> WriteError:
    full = error.errno in (None, errno.ENOSPC, errno.EDQUOT, errno.EFBIG)  # NumPy's short write has no number
    return WriteError(
        f"Cannot write {path or error.filename or 'the run folder'}: {error.strerror or 'it was cut short'}. "
        f"{'Free some space, or work' if full else 'Work'} in another folder."
    )


class RunFolder:
    def __init__(self, path: Path, result: str = RESULT) -> None:
        self.path = path
        self.result = path / result
        self.lock = path / ".lock"
        self.outputs = path / "outputs.npy"
        self.parts = path / "outputs.npz"
        self.report = path / "report.html"
        self.summary = path / "summary.md"
        self.journal = path / ".unfinished"

    def files(self) -> list[Path]:
        return [path for path in (self.result, *(self.path / name for name in _BESIDE_THE_RESULT)) if path.exists()]

    def read(self) -> Record:
        try:
            record = json.loads(self.result.read_bytes())
        except (ValueError, RecursionError) as error:
            fix = "If it was logged, its MLflow run has a copy among its artifacts."
            raise InputError(f"{self.result} is damaged: {error}. {fix}") from None
        if isinstance(record, dict) and isinstance(record.get("format"), int) and record["format"] > FORMAT:
            raise InputError(f"{self.result} has format {record['format']}. Upgrade repro_framework to read it.")
        if not isinstance(record, dict) or not record.keys() >= _ALWAYS or record["format"] != FORMAT:
            raise InputError(f"{self.result} is not a result of repro_framework.")
        return record

    def arrays(self) -> Arrays:
        try:
            if self.parts.exists():
                with np.load(self.parts, allow_pickle=False) as parts:
                    return dict(parts)
            return {"outputs": np.load(self.outputs, allow_pickle=False)} if self.outputs.exists() else {}
        except (ValueError, EOFError, BadZipFile) as error:
            raise InputError(f"The outputs in {self.path} are damaged: {error}") from None

    def save(self, record: Record, arrays: Arrays | None = None) -> None:
        """Replace the folder's result, once all of the new one is on the disk.

        result.json goes first and comes last, so where it stands, the outputs are its own.
        """
        keeps_earlier = "error" in record and self._is_finished()
        if keeps_earlier:
            aside = self.path / f"before_{record['id'][:8]}"
            record["warnings"].append(f"The finished result that was in this folder is now in {aside}.")
        with ExitStack() as staged:  # which puts them in place in reverse order
            _write_through(staged.enter_context(atomic_write(self.result)), _as_json(record))
            if arrays and list(arrays) == ["outputs"]:
                np.save(file := staged.enter_context(atomic_write(self.outputs)), arrays["outputs"])
                _write_through(file)
            elif arrays:
                _write_rows(file := staged.enter_context(atomic_write(self.parts)), arrays)
                _write_through(file)
            for earlier in self.files():
                if earlier.is_dir():  # plots/ may also hold the user's own
                    continue
                if keeps_earlier:
                    aside.mkdir(exist_ok=True)
                    earlier.rename(aside / earlier.name)
                else:
                    earlier.unlink()

    def write(self, record: Record) -> None:
        with atomic_write(self.result) as file:
            _write_through(file, _as_json(record))

    def _is_finished(self) -> bool:
        try:
            return "error" not in self.read()
        except (InputError, OSError):
            return False


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    except WriteError:
        raise
    except OSError as error:
        raise write_error(error, path) from error
    finally:
        with suppress(OSError):  # on a read-only disk, even if there is nothing to remove
            partial.unlink()


def write_file(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)


def _write_rows(file: BinaryIO, arrays: Arrays) -> None:
    """As numpy.savez would, but one run at a time, since all together may not fit in memory."""
    with ZipFile(file, "w") as archive:
        for name, runs in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                header = {"descr": runs.dtype.str, "fortran_order": False, "shape": runs.shape}
                np.lib.format.write_array_header_1_0(member, header)
                for run in range(len(runs)):
                    member.write(np.ascontiguousarray(runs[run], runs.dtype).view(np.uint8).data)


def _as_json(record: Record) -> bytes:
    return json.dumps(record, indent=1, allow_nan=False).encode() + b"\n"


def _write_through(file: BinaryIO, rest: bytes = b"") -> None:
    """A full disk may show only when the buffers are emptied."""
    file.write(rest)
    file.flush()
    os.fsync(file.fileno())
