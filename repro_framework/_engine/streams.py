"""Random numbers: one stream for each (seed, run, purpose), drawn on the host in blocks.

A stream holds one distribution, and uses only generator calls whose values do not depend on how they are
chunked. So run r sees the same numbers whatever the other runs, the block size or the backend.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import repeat

import numpy as np

from .._interfaces.arrays import Array, HostArray
from .._interfaces.draw import Draw
from .backend import Backend

_BLOCK_NUMBERS = 1 << 20  # over all runs: 8 MB for each purpose


def generator(seed: int, run: int, purpose: str) -> np.random.Generator:
    key = int.from_bytes(hashlib.sha256(purpose.encode()).digest()[:8], "little")
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=(run, key))))


class Streams:
    """An oracle's draws for the runs numbered `runs`. `samples` is how many are likely to be asked for."""

    def __init__(self, draws: Mapping[str, Draw], seed: int, runs: Sequence[int], samples: int, backend: Backend):
        self._request = (draws, seed, runs, samples, backend)
        self.once: dict[str, Array] = {}
        self.generators: dict[str, list[np.random.Generator]] = {}
        self._streams: dict[str, Iterator[Array]] = {}
        for purpose, draw in draws.items():
            self.generators[purpose] = [generator(seed, 0 if draw.shared else run, purpose) for run in runs]
            block = 1 if draw.once else max(1, min(samples, _BLOCK_NUMBERS // (len(runs) * draw.size)))
            stream = _in_blocks(draw, self.generators[purpose], block, backend)
            if draw.once:
                self.once[purpose] = next(stream)
                stream = repeat(self.once[purpose])
            self._streams[purpose] = stream

    def part(self, rows: slice) -> "Streams":
        """The streams of some of its runs, from their beginning."""
        draws, seed, runs, samples, backend = self._request
        return Streams(draws, seed, runs[rows], samples, backend)

    def next(self) -> Mapping[str, Array]:
        """The next sample's draws."""
        return {purpose: next(stream) for purpose, stream in self._streams.items()}


def _in_blocks(draw: Draw, generators: list[np.random.Generator], block: int, backend: Backend) -> Iterator[Array]:
    sources = [source(draw, rng) for rng in generators]
    while True:
        host = np.empty((block, len(sources), draw.size), dtype=np.int64 if draw.count else float)
        fill(host.swapaxes(0, 1), sources)
        numbers = backend.upload(host)
        for sample in range(block):
            yield numbers[sample, ...]


def fill(numbers: HostArray, sources: Sequence[Callable[[int], HostArray]]) -> None:
    """Overwrite each run's `numbers[run]` from its source."""
    for own, take in zip(numbers, sources, strict=True):
        own[...] = take(own.size).reshape(own.shape)


def source(draw: Draw, rng: np.random.Generator) -> Callable[[int], HostArray]:
    """A function that returns the stream's next n numbers."""
    match draw.distribution:
        case "normal":
            return rng.standard_normal
        case "uniform":
            return rng.random
        case "signs":
            return lambda n: np.where(rng.random(n) < 0.5, -1.0, 1.0)
        case "rows":
            return lambda n: rng.integers(draw.count, size=n, dtype=np.int64)
        case "shuffled_rows":
            return _Permutations(rng, draw.count).take


class _Permutations:
    def __init__(self, rng: np.random.Generator, count: int) -> None:
        self._rng, self._count = rng, count
        self._left: HostArray = np.empty(0, dtype=np.int64)

    def take(self, n: int) -> HostArray:
        epochs = -((len(self._left) - n) // self._count)
        if epochs > 0:
            self._left = np.concatenate([self._left, *(self._rng.permutation(self._count) for _ in range(epochs))])
        taken, self._left = self._left[:n], self._left[n:]
        return taken
