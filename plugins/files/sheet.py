"""What a reader of named columns returns."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from repro_framework import InputError

from .problems import listing


@dataclass(frozen=True, eq=False)
class Sheet:
    """A table's cells. The index of `frame` holds the number by which the user knows each row.

    source: its name in a message.
    declared: the columns that it declares as text or categories, or None if its cells have no types.
    """

    frame: pd.DataFrame
    source: str
    notes: tuple[str, ...] = ()
    decimal: str = "."
    declared: Collection[str] | None = None

    @cached_property
    def names(self) -> list[str]:
        return [str(name) for name in self.frame.columns]

    def matches(self, name: str | int) -> list[int]:
        """The positions of the columns of this name. Letter case counts only where it tells them apart."""
        name = str(name).strip()
        exact = [column for column, own in enumerate(self.names) if own == name]
        return exact or [column for column, own in enumerate(self.names) if own.strip().casefold() == name.casefold()]

    def positions(self, **keys: Iterable[str | int]) -> list[set[int]]:
        """For each key, those of the columns that it names."""
        wrong = [
            f"data.{key} names {name}, which matches {count} columns."
            for key, names in keys.items()
            for name in names
            if (count := len(self.matches(name))) != 1
        ]
        if wrong:
            raise InputError(f"{' '.join(wrong)} The columns are: {listing(self.names, 30)}.")
        return [{self.matches(name)[0] for name in names} for names in keys.values()]


def declared_in(frame: pd.DataFrame) -> set[str]:
    """The columns of strings, and the categorical ones."""
    kinds = ((name, pd.api.types.infer_dtype(cells)) for name, cells in frame.items())
    return {str(name) for name, kind in kinds if kind in ("string", "categorical")}
