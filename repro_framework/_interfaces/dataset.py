"""Sources of examples for the costs that are fitted to data."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from .arrays import HostArray
from .component import Component
from .errors import InputError
from .fields import option


@dataclass(frozen=True, eq=False)
class Table:
    """Examples: `features` of shape (rows, columns), and `targets`, numbers or text, of shape (rows,).

    rows: the number by which the user knows each row; by default its index.
    notes: what the user should know about how they were read.
    """

    features: HostArray
    targets: HostArray
    rows: HostArray | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Dataset(Component, ABC):
    """A table of examples, with the keys that say how it is split and scaled."""

    group = "data"

    holdout: float = option(0.25, "share of rows held out for scoring; 0 scores the training rows", minimum=0, below=1)
    standardize: bool = option(True, "scale features, and a regression target, by the training rows' mean and std")
    split_seed: int = option(0, "picks the held-out rows", minimum=0)

    @abstractmethod
    def load(self) -> Table:
        """Return all rows as they are stored, neither split nor scaled."""

    def split(self, table: Table, *, scale_targets: bool = False) -> list[Table]:
        """Return the training and the held-out rows of `table`. `scale_targets` standardizes the targets too."""
        training, held_out = choose_rows(len(table.targets), self.holdout, self.split_seed, "data.holdout")
        features, targets = np.asarray(table.features, dtype=float), table.targets
        if self.standardize:
            features = _standardized(features, training)
            targets = _standardized(targets, training) if scale_targets else targets
        rows = np.arange(len(targets)) if table.rows is None else table.rows
        return [
            replace(table, features=features[part], targets=targets[part], rows=rows[part])
            for part in (training, held_out)
        ]


def choose_rows(count: int, holdout: float, seed: int, key: str) -> tuple[HostArray, HostArray]:
    """The indices of the training rows and of the held-out rows."""
    if holdout == 0:
        return np.arange(count), np.arange(count)
    held = round(holdout * count)
    if not 1 <= held <= count - 2:
        raise InputError(
            f"{key}={holdout:g} holds out {held} of {count} rows. "
            f"Hold out at least 1 and train on at least 2, or use {key}=0."
        )
    order = np.random.default_rng(seed).permutation(count)
    return np.sort(order[held:]), np.sort(order[:held])


def _standardized(values: HostArray, training: HostArray) -> HostArray:
    # Dividing by a power of two changes no digit, and keeps the squares from overflowing or vanishing.
    values = np.asarray(values, dtype=float)
    size = np.ldexp(1.0, np.frexp(np.abs(values[training]).max(axis=0))[1] - 1)
    values = values / size
    seen = values[training]
    constant = np.ptp(seen, axis=0) == 0  # its std may come out as rounding noise rather than 0
    return np.asarray(
        (values - np.where(constant, seen[0], seen.mean(axis=0))) / np.where(constant, 1 / size, seen.std(axis=0))
    )
