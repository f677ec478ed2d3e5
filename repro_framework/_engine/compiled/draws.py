"""Blocks of the same random numbers that the array engine would draw."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numba.typed import List

from ..._interfaces.arrays import HostArray
from ..._interfaces.draw import Draw
from ..streams import fill, source
from .jit import compiled

_BLOCK_NUMBERS = 1_000_000  # no power of two, or the runs' draws would all compete for one set of the cache
_NORMAL_BLOCK_NUMBERS = 1 << 16  # stays in the processor's cache; NumPy's generators need longer calls to pay


class Blocks:
    """`numbers[run, sample]` holds one sample's draws. Without a `draw` there are none."""

    def __init__(self, draw: Draw | None, generators: Sequence[np.random.Generator], samples: int) -> None:
        size = draw.size if draw else 0
        self._sources = [source(draw, rng) for rng in generators] if draw else []
        self._used = self._length = _samples_within(_BLOCK_NUMBERS, len(generators) * size, samples)
        self.numbers = np.zeros((len(generators), self._length, size), dtype=np.int64 if draw and draw.count else float)

    def take(self, wanted: int) -> tuple[int, int]:
        """Where the next samples begin in `numbers`, and how many of those wanted are there."""
        if self._used == self._length:
            self._refill()
            self._used = 0
        at, count = self._used, min(wanted, self._length - self._used)
        self._used += count
        return at, count

    def _refill(self) -> None:
        fill(self.numbers, self._sources)


class NormalBlocks(Blocks):
    """`numbers[sample]` holds `size` normal numbers for one run after another, each run's padded to `width`."""

    def __init__(self, size: int, width: int, generators: Sequence[np.random.Generator], samples: int) -> None:
        self._size, self._runs, self._generators = size, len(generators), _typed_list(generators)
        self._used = self._length = _samples_within(_NORMAL_BLOCK_NUMBERS, len(generators) * width, samples)
        self.numbers = np.zeros((self._length, len(generators) * width))

    def _refill(self) -> None:
        _kernel(_fill_normal)(self.numbers.reshape(self._length, self._runs, -1), self._generators, self._size)


def _samples_within(numbers: int, each: int, samples: int) -> int:
    """The length of blocks of at most so many numbers, which leaves little of the last one unused."""
    blocks = math.ceil(samples / max(1, numbers // each)) if each else 1
    return math.ceil(samples / blocks)


def prepare_normals() -> None:
    """Compile or load what drawing normal numbers needs, so that it is not timed."""
    NormalBlocks(1, 1, [np.random.default_rng(run) for run in range(2)], 1).take(1)


def _typed_list(generators: Sequence[np.random.Generator]) -> Any:
    """Handing Numba a generator costs as much as thousands of draws, so it gets them once, in a list of its own."""
    listed = _kernel(_new_list)(generators[0])
    for rng in generators[1:]:
        _kernel(_append)(listed, rng)
    return listed


@cache
def _kernel(function: Any) -> Any:
    return compiled(function, counts_references=True)


# The list's own methods would be compiled again in every process.
def _new_list(rng: np.random.Generator) -> Any:
    listed = List()
    listed.append(rng)
    return listed


def _append(listed: Any, rng: np.random.Generator) -> None:
    listed.append(rng)


def _fill_normal(numbers: HostArray, generators: Any, size: int) -> None:
    for run in range(numbers.shape[1]):
        rng = generators[run]
        for sample in range(len(numbers)):
            for j in range(size):
                numbers[sample, run, j] = rng.standard_normal()
