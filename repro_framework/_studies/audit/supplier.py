"""Runs that the user's own training makes, or has saved."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial
from operator import getitem
from typing import Any

from ..._interfaces.dataset import Dataset
from ..._interfaces.errors import InputError
from ..._measurement.description import changed_keys, format_keys
from ..._measurement.keys import component_config
from ..._measurement.limits import MOST_SEED
from ..._measurement.run import Progress
from ..._measurement.spec import Spec
from ..._results.base import StudyResult
from ..._results.codec import NOT_STORED, Record
from ..._results.folder import Arrays
from ..supplier import Supplier
from .assessment import assess, validate
from .report import Audit
from .runs import FinishedRuns, Training

_KEYS = ("data", "metric", "runs", "seed")


class TrainingSupplier(Supplier):
    """`find` gives the training. `study` says what a bare array is, and which deviation to hold to which threshold."""

    pins_threads = False  # they may be what an audit is looking for

    def __init__(self, spec: Spec, study: Any, find: Callable[[], Training], data: Dataset | None = None) -> None:
        super().__init__(spec)
        self._study, self._find, self._data, self._runs = study, find, data, FinishedRuns()

    @cached_property
    def training(self) -> Training:
        if self.spec.seed + self.spec.runs - 1 > MOST_SEED:
            raise InputError(f"seed + runs must stay below 2^32 in an audit; got seed={self.spec.seed}. Try seed=0.")
        return self._find()

    def config(self, spec: Spec | None = None) -> Record:
        config = super().config(spec) | {"data": component_config(self._data) if self._data else None}
        return {key: config[key] for key in _KEYS}

    def title(self, leave_out: Iterable[str] = ()) -> str:
        return format_keys({"data": self._data.name} | changed_keys(self._data)) if self._data else ""

    def review(self, given: list[str], overridden: set[str], data: object) -> tuple[list[str], list[str]]:
        if unused := [key for key in given if key.partition(".")[0] not in (*_KEYS, "study", "plugin_files", "hydra")]:
            raise InputError(f"{self._study} runs your own training, so {unused[0]} does not apply. Leave it out.")
        return [], []

    def unfinished(self) -> StudyResult:
        runs = self._runs
        return _CutShort(**vars(self.job), seeds=tuple(runs.finished), failures=runs.failures, parts=runs.stacked())

    def _make(self, spec: Spec, progress: Progress) -> Audit:
        training, study = self.training, self._study
        self._runs = runs = FinishedRuns(study.returns, directory=self.directory)
        if self.journal:
            runs.once = self.journal.training
        if training.train:
            validate_first = partial(validate, runs, training, spec.metric, study.gate)
            runs.train(training.train, range(spec.seed, spec.seed + spec.runs), progress, validate_first)
        for name in training.saved:
            runs.add(name, partial(getitem, training.saved, name))
        return assess(runs, training, spec.metric, study.gate, study.threshold)


@dataclass(frozen=True, kw_only=True, eq=False)
class _CutShort(StudyResult):
    seeds: tuple[int | str, ...]
    failures: dict[int | str, str]
    parts: Arrays = field(metadata=NOT_STORED)

    def _arrays(self) -> Arrays:
        return self.parts
