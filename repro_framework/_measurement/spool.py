"""Arrays that wait in a temporary file, since together they are too large for memory."""

import math
import tempfile
from typing import Self

import numpy as np

from .._interfaces.arrays import HostArray


class Spool:
    """Blocks of rows, of one type and one shape of row. The file has no name, so not even SIGKILL leaves it behind."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115  (this is its context manager)
        self._edges = [0]
        self._empty: HostArray = np.empty(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, block: HostArray) -> None:
        try:
            self._file.write(np.ascontiguousarray(block).data)
            self._file.flush()
        except OSError as error:
            raise OSError(
                f"The runs are too large for memory, and {tempfile.gettempdir()} cannot hold them: {error.strerror}. "
                "Set TMPDIR to a folder with more room, or lower runs or checkpoints."
            ) from None
        self._empty = block[:0].copy()
        self._edges.append(self._edges[-1] + len(block))

    def read(self, block: int) -> HostArray:
        return self._mapped(self._edges[block], self._edges[block + 1])

    def whole(self) -> HostArray:
        """All blocks as one array, which outlives the spool, and is read from disk as it is used."""
        return self._mapped(0, self._edges[-1])

    def _mapped(self, first: int, end: int) -> HostArray:
        row, kind = self._empty.shape[1:], self._empty.dtype
        offset = first * math.prod(row) * kind.itemsize
        return np.asarray(np.memmap(self._file, kind, "c", offset, (end - first, *row)))
