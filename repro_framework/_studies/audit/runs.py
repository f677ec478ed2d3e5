"""Gathers the runs of an audit. One that fails is recorded, and the rest go on."""

import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import chdir, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from ..._interfaces.arrays import HostArray
from ..._measurement.run import Progress
from .parts import PartName, Parts, Unusable, names_its_parts, parts_of

_HOPELESS = 3  # failures before any success


@dataclass(frozen=True, kw_only=True)
class Training:
    """The user's function of a seed, or their `saved` runs by name, with the `targets` of the rows that they score.

    rows: the number by which the user knows each of those.
    is_complete: it gives all the parts that it has, as an estimator does, so that none is to be guessed.
    """

    train: Callable[[int], Any] | None = None
    saved: Mapping[Any, Any] = field(default_factory=dict)
    targets: HostArray | None = None
    rows: HostArray | None = None
    notes: tuple[str, ...] = ()
    is_complete: bool = False


@dataclass
class FinishedRuns:
    """By seed, or for saved runs by name. `repeat` is a second run with the first finished seed.

    once(seed, train) may answer from an earlier attempt at the same audit. The training runs in `directory`.
    """

    returns: PartName | None = None
    once: Callable[[int, Callable[[], Parts]], Parts] = lambda seed, train: train()
    directory: Path | None = None
    finished: dict[int | str, Parts] = field(default_factory=dict)
    failures: dict[int | str, str] = field(default_factory=dict)
    repeat: Parts | None = None
    guessed_kind: bool = False
    guessed_layers: tuple[str, ...] = ()
    seconds: float = 0.0

    def train(
        self, train: Callable[[int], Any], seeds: Sequence[int], progress: Progress, validate: Callable[[], None]
    ) -> None:
        """`validate` is called when the first run has finished, and may raise to spare the user the others."""
        for done, seed in enumerate(seeds):
            progress("training", done / (len(seeds) + 1))
            self.add(seed, partial(train, seed))
            if list(self.finished) == [seed]:
                validate()
            if not self.finished and len(self.failures) >= _HOPELESS:
                return
        if self.finished:
            first = int(next(iter(self.finished)))
            self.add(name := f"{first} again", partial(train, first))
            self.repeat = self.finished.pop(name, None)

    def add(self, name: int | str, produce: Callable[[], Any]) -> None:
        began = perf_counter()
        try:
            parts = partial(self._parts, produce)
            self.finished[name] = self._matching(self.once(name, parts) if isinstance(name, int) else parts())
        except Unusable as error:
            self.failures[name] = str(error)
        except (Exception, SystemExit) as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            self.failures[name] = f"{type(error).__name__}: {error} ({Path(frame.filename).name}, line {frame.lineno})"
        self.seconds += perf_counter() - began

    def stacked(self) -> Parts:
        """Each part with one row a run."""
        runs = list(self.finished.values())
        return {name: np.stack([run[name] for run in runs]) for name in (runs[0] if runs else ())}

    def _parts(self, produce: Callable[[], Any]) -> Parts:
        with chdir(self.directory) if self.directory else nullcontext():
            returned = produce()
        self.guessed_kind = self.returns is None and not isinstance(returned, Mapping)
        if self.returns is None and isinstance(returned, Mapping) and not names_its_parts(returned):
            self.guessed_layers = tuple(map(str, returned))
        return parts_of(returned, self.returns)

    def _matching(self, parts: Parts) -> Parts:
        first = next(iter(self.finished.values()), parts)
        shapes, wanted = ({name: values.shape for name, values in sorted(run.items())} for run in (parts, first))
        if shapes != wanted:
            raise Unusable(f"It returned {shapes}, and the first run {wanted}. All runs must return the same shapes.")
        if "targets" in parts and not np.array_equal(parts["targets"], first["targets"]):
            raise Unusable(
                "Its targets differ from the first run's. Score all runs on the same rows, in the same order."
            )
        return parts
