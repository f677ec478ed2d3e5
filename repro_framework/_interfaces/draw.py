"""How an oracle asks the engine for random numbers."""

from dataclasses import dataclass
from typing import Literal, Self


@dataclass(frozen=True)
class Draw:
    """A request for `size` numbers of a `distribution` for each run and sample. They arrive as (runs, size).

    A draw with `once` is made one time for the whole run, and is the only kind that `Oracle.start` sees.
    With `shared`, every run gets the numbers of run 0. Drawn rows are below `count`.
    """

    distribution: Literal["normal", "uniform", "signs", "rows", "shuffled_rows"]
    size: int
    count: int = 0
    once: bool = False
    shared: bool = False

    @classmethod
    def normal(cls, size: int, *, once: bool = False) -> Self:
        """Ask for `size` standard normal numbers."""
        return cls("normal", size, once=once)

    @classmethod
    def uniform(cls, size: int, *, once: bool = False) -> Self:
        """Ask for `size` numbers in [0, 1)."""
        return cls("uniform", size, once=once)

    @classmethod
    def signs(cls, size: int = 1, *, once: bool = False) -> Self:
        """Ask for `size` fair signs, as the floats -1 and 1."""
        return cls("signs", size, once=once)

    @classmethod
    def rows(cls, size: int, *, count: int, reshuffle: bool = False) -> Self:
        """Ask for `size` integers below `count`: independent, or with `reshuffle` from successive permutations."""
        return cls("shuffled_rows" if reshuffle else "rows", size, count)
