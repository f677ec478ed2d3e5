"""Where the stream of each (seed, run, purpose) begins."""

import hashlib
from collections.abc import Callable, Sequence

import numpy as np

from .._interfaces.arrays import HostArray

_POOL, _WARM_UP = 4, 12


def generator(seed: int, run: int, purpose: str) -> np.random.Generator:
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=(run, _key(purpose)))))


def first_states(seed: int, runs: Sequence[int], purpose: str) -> HostArray:
    """The SFC64 state of each run's `generator`, of shape (runs, 4). Making thousands of those would take seconds.

    It follows NumPy's SeedSequence, for all runs at once.
    """
    numbers = np.asarray(runs, dtype=np.uint32)
    entropy = [*_words(seed, _POOL), numbers, *_words(_key(purpose), 1)]
    words = [np.broadcast_to(np.asarray(word, dtype=np.uint32), numbers.shape) for word in entropy]
    scramble = _hash(0x43B0D7E5, 0x931E8875)
    pool = [scramble(word) for word in words[:_POOL]]
    for source in range(len(words)):
        for target in range(_POOL):
            if source != target:
                added = scramble(pool[source] if source < _POOL else words[source])
                mixed = 0xCA01F9DD * pool[target] - 0x4973F715 * added
                pool[target] = mixed ^ mixed >> 16

    scramble = _hash(0x8B51F9DD, 0x58F38DED)
    halves = [scramble(pool[at % _POOL]).astype(np.uint64) for at in range(6)]
    a, b, c = (low | high << 32 for low, high in zip(halves[::2], halves[1::2], strict=True))
    for counter in range(1, _WARM_UP + 1):
        a, b, c = b ^ b >> 11, c + (c << 3), (c << 24 | c >> 40) + a + b + counter
    return np.stack([a, b, c, np.full_like(a, _WARM_UP + 1)], axis=1)


def _key(purpose: str) -> int:
    return int.from_bytes(hashlib.sha256(purpose.encode()).digest()[:8], "little")


def _words(number: int, fewest: int) -> list[int]:
    return [int(number) >> 32 * at & 0xFFFFFFFF for at in range(max(fewest, -(-int(number).bit_length() // 32)))]


def _hash(constant: int, factor: int) -> Callable[[HostArray], HostArray]:
    """A hash of 32-bit words that changes with every call."""

    def scramble(word: HostArray) -> HostArray:
        nonlocal constant
        word = word ^ constant
        constant = constant * factor & 0xFFFFFFFF
        word = word * constant
        word ^= word >> 16
        return word

    return scramble
