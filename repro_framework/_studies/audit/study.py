"""study=audit, which finds the user's training from the command line's words."""

import importlib
import sys
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from typing import Any, cast

from ..._interfaces.dataset import Dataset
from ..._interfaces.errors import InputError
from ..._interfaces.fields import format_value, option, shorten
from ..._interfaces.study import Block, Study
from ..._measurement.spec import Spec
from ..._registry.files import cause_of, import_file
from .estimator import is_estimator, trainer
from .parts import PartName, targets_of
from .report import Audit, blocks
from .runs import Training
from .saved import load_array, saved_runs
from .supplier import TrainingSupplier


@dataclass(frozen=True, kw_only=True)
class AuditStudy(Study):
    """Your own training: a function of a seed, a scikit-learn estimator, or saved runs."""

    train: str | None = option(None, "FILE.py:NAME or MODULE:NAME of a function of a seed, or of an estimator")
    files: str | tuple[str, ...] = option((), "saved runs instead: .npy or .npz files or patterns, one file a run")
    targets: str | None = option(None, "a .npy file with the true value of each predicted row")
    returns: PartName | None = option(None, "what a bare array is: parameters, predictions or labels")
    threshold: float | None = option(None, "the most deviation to accept; above it, the exit status is 3", minimum=0)
    gate: str | None = option(None, "the deviation that the threshold is for, such as churn; unset, the first")

    name = "audit"
    result_type = Audit
    defaults = {"runs": 20, "data.standardize": False}  # an estimator gets the rows as they are

    def check(self, runs: TrainingSupplier) -> None:
        _ = runs.training

    def run(self, runs: TrainingSupplier) -> Audit:
        return cast(Audit, runs.measure())

    def report(self, result: Audit) -> list[Block]:
        return blocks(result, page=False)

    def page(self, result: Audit) -> list[Block]:
        return blocks(result, page=True)

    def _supplier(self, spec: Spec, data: Dataset | None) -> TrainingSupplier:
        return TrainingSupplier(spec, self, partial(self._training, data), data)

    def _title(self, runs: TrainingSupplier) -> str:
        source = f"study.train={self.train}" if self.train else f"study.files={shorten(format_value(self.files), 60)}"
        return f"{source} {runs.title()}".strip()

    def _training(self, data: Dataset | None) -> Training:
        if bool(self.train) == bool(self.files):
            raise InputError("study=audit needs one of study.train=train.py:function and 'study.files=\"runs/*.npy\"'.")
        targets = targets_of(load_array(self.targets, "study.targets")) if self.targets else None
        train = self._imported() if self.train else None
        if is_estimator(train) and data is None:
            raise InputError(
                f"study.train={self.train} is an estimator, so it needs data. Add data=file data.path=...."
            )
        if data is None:
            return Training(train=train, saved=saved_runs(self.files, self.targets), targets=targets)
        if not is_estimator(train):
            raise InputError(
                f"{data} is only for an estimator; a function or saved runs bring their own. Leave it out."
            )
        fitted, held_out = data.split_for(train)
        train = trainer(train, (fitted.features, fitted.targets), (held_out.features, held_out.targets))
        return Training(train=train, targets=targets, rows=held_out.rows, notes=held_out.notes, is_complete=True)

    def _imported(self) -> Any:
        place, _, name = str(self.train).rpartition(":")
        if not place or not name:
            raise InputError(f"study.train must be FILE.py:NAME or MODULE:NAME; got {self.train}.")
        if place.endswith(".py") and not Path(place).is_file():
            raise InputError(f"study.train names {place}, which is not a file. Check the path.")
        sys.path.append(str(Path.cwd()))
        try:
            module = import_file(Path(place)) if place.endswith(".py") else importlib.import_module(place)
            training = reduce(getattr, name.split("."), module)
        except (Exception, SystemExit) as error:
            raise InputError(f"study.train={self.train} failed to load. {cause_of(error)}") from None
        if not (callable(training) or is_estimator(training)):
            raise InputError(
                f"study.train={self.train} is a {type(training).__name__}. Name a function or an estimator."
            )
        return training
