"""The audit's Python function."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from ..._interfaces.dataset import choose_rows
from ..._interfaces.errors import InputError
from ..._interfaces.fields import check_fields, option
from ..._interfaces.metric import DeviationMetric
from ..._measurement.spec import spec_of
from ..._registry import DEFAULTS
from ..execution import run_with
from .estimator import is_estimator, take_rows, trainer
from .parts import PartName, targets_of
from .report import Audit
from .runs import Training
from .study import AuditStudy
from .supplier import TrainingSupplier


@dataclass(frozen=True)
class _Split:
    holdout: float = option(0.25, "", minimum=0, below=1)
    split_seed: int = option(0, "", minimum=0)


def audit(
    training: Any,
    X: Any = None,
    y: Any = None,
    *,
    runs: int = 20,
    seed: int = 0,
    returns: PartName | None = None,
    metric: Sequence[DeviationMetric | str] | DeviationMetric | str = DEFAULTS["metric"],
    threshold: float | None = None,
    gate: str | None = None,
    holdout: float = 0.25,
    split_seed: int = 0,
) -> Audit:
    """Measure how far apart the models of repeated training land.

    Args:
        training: A function of a seed, which returns an array or a dict with any of the keys parameters, predictions,
            labels, losses, score and targets. Or a scikit-learn estimator. Or saved runs: a sequence of such return
            values, or an array with one row a run.
        X, y: An estimator's rows, (rows, columns), and targets, (rows,). For a function, `y` may give the targets.
        runs, seed: The seeds count up from `seed`, and the first is run twice.
        returns, metric: What a bare array is, and what to compare.
        threshold, gate: The most deviation to accept, and its name, such as "churn"; unset, the first.
        holdout, split_seed: The share of an estimator's rows that it is scored on, and which.

    Returns:
        An Audit. A run that raises is listed in its `failures`.
    """
    check_fields(split := _Split(holdout, split_seed), "")
    targets = None if y is None else targets_of(y)
    if is_estimator(training):
        if X is None or targets is None or np.shape(X)[:1] != targets.shape[:1]:
            raise InputError("An estimator needs X and y, with one target for each row: audit(estimator, X, y).")
        fitted, rows = choose_rows(len(y), split.holdout, split.split_seed, "holdout")
        train = trainer(training, *((take_rows(X, part), targets[part]) for part in (fitted, rows)))
        found = Training(train=train, rows=rows, is_complete=True)
    elif X is not None:
        raise InputError("X is only for an estimator. Give the targets of a function's predictions as y=....")
    elif callable(training):
        found = Training(train=training, targets=targets)
    elif isinstance(training, Sequence | np.ndarray) and not isinstance(training, str) and len(training) > 1:
        found = Training(saved=dict(enumerate(training)), targets=targets)
    else:
        kind = "a dict; give a list with one for each run" if isinstance(training, Mapping) else type(training).__name__
        raise InputError(f"audit takes a function of a seed, an estimator, or two or more saved runs. Got {kind}.")
    name = getattr(training, "__qualname__", type(training).__name__)
    source: Any = {"train": name} if found.train else {"files": f"({len(found.saved)} runs from Python)"}
    study = AuditStudy(**source, returns=returns, threshold=threshold, gate=gate)
    spec = spec_of(metric=metric, runs=runs, seed=seed)
    return cast(Audit, run_with(study, TrainingSupplier(spec, study, lambda: found)))
