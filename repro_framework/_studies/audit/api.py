"""The audit's Python function, and what the other studies share with it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, cast

import numpy as np

from ..._interfaces.errors import InputError, unknown_key
from ..._interfaces.fields import check_fields, option
from ..._interfaces.metric import DeviationMetric
from ..._measurement.spec import spec_of
from ..._registry import DEFAULTS
from ..._results.base import StudyResult
from ..execution import run_with
from .inputs import Given
from .options import TrainingOptions
from .result import Audit
from .study import AuditStudy
from .supplier import DEFAULT_RUNS, TrainingSupplier
from .training.estimator import is_estimator
from .training.parts import PartName


@dataclass(frozen=True)
class _Split:
    holdout: float = option(0.25, "", minimum=0, below=1)
    split_seed: int = option(0, "", minimum=0)


def audit(
    training: Any,
    X: Any = None,
    y: Any = None,
    *,
    runs: int = DEFAULT_RUNS,
    seed: int = 0,
    returns: PartName | None = None,
    metric: Sequence[DeviationMetric | str] | DeviationMetric | str = DEFAULTS["metric"],
    threshold: float | None = None,
    gate: str | None = None,
    holdout: float = 0.25,
    split_seed: int = 0,
    min_score: float | None = None,
    strict: bool = False,
    repeats: int = 3,
    align: str | None = None,
    unit: str | None = None,
    cutoff: float | None = None,
    baseline: Any = None,
    groups: Any = None,
    id: Any = None,
    read: str | None = None,
    columns: Sequence[str] = (),
    jobs: int | None = None,
    timeout: float | None = None,
) -> Audit:
    """Measure how far apart the models of repeated training land, and whether one seed repeats.

    Args:
        training: A function of a seed, which returns or yields an array or a dict with any of the keys parameters,
            predictions, labels, losses, score and targets. Or a scikit-learn estimator. Or a command with {seed} and
            {out}. Or saved runs: such return values, paths, a pattern, or an array with one row a run.
        X, y: An estimator's rows, (rows, columns), and targets, (rows,). Otherwise, `y` may give the targets.
        runs, seed: The seeds count up from `seed`.
        returns, metric: What a bare array is, and what to compare.
        threshold, gate: The most deviation to accept, and its name, such as "churn"; unset, the first.
        holdout, split_seed: The share of an estimator's rows that it is scored on, and which.
        min_score, strict: The least mean score to accept, and whether a warning that voids the number fails the gate.
        repeats: The fresh processes in which the first seed is trained again.
        align: "labels", "signs" or "rotation", to compare the runs up to that.
        unit, cutoff: "probability" to compare predictions as that, and the one from which a row gets the second class.
        baseline: An earlier Audit, its folder, saved runs, or a fitted estimator, to compare these with.
        groups, id: A subgroup and a name for each row, as an array or the name of a column.
        read, columns: The file that a command writes to {out}, and a table's columns that hold the predictions.
        jobs, timeout: Trainings side by side, and the seconds that one may take. With either, all run in workers.

    Returns:
        An Audit. A run that raises is listed in its `failures`.
    """
    return cast(Audit, run_on_training(AuditStudy, **locals()))


def run_on_training(
    kind: type[TrainingOptions], training: Any, X: Any = None, y: Any = None, **keys: Any
) -> StudyResult:
    """`keys` are the study's own, and those of `audit` that are no study's."""
    check_fields(split := _Split(**{key: keys.pop(key) for key in ("holdout", "split_seed") if key in keys}), "")
    spec = spec_of(**{"runs": DEFAULT_RUNS} | {key: keys.pop(key) for key in ("runs", "seed", "metric") if key in keys})
    baseline = keys.get("baseline")
    paths = (
        [baseline]
        if isinstance(baseline, str | os.PathLike)
        else baseline
        if isinstance(baseline, list | tuple)
        else ()
    )
    are_paths = bool(paths) and all(isinstance(path, str | os.PathLike) for path in paths)
    objects = {
        key: keys.pop(key) for key in ("baseline", "groups", "id") if key in keys and not isinstance(keys[key], str)
    }
    if are_paths:
        objects.pop("baseline", None)
        keys["baseline"] = tuple(map(os.fspath, paths))
    if isinstance(y, str):  # a file, or a saved table's column
        keys["targets"], y = y, None
    source, found = _source(training)
    if X is not None and not is_estimator(training):
        raise InputError("X is only for an estimator. Give the targets of a function's predictions as y=....")
    known = [field.name for field in fields(kind)]
    if "files" in source and "files" not in known:
        raise InputError(
            "This study trains again, so it takes a function, an estimator or a command, and no saved runs."
        )
    if unknown := [key for key in keys if key not in known]:
        raise unknown_key(
            unknown[0],
            [*known, "runs", "seed", "metric", "holdout", "split_seed"],
            owner="a study of your own training",
        )
    study, given = kind(**source, **keys), Given(**found, **objects, **vars(split), X=X, y=y)
    return run_with(study, TrainingSupplier(spec, study, given=given))


def _source(training: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The study's keys, and the objects that they stand for."""
    if callable(training) or is_estimator(training):
        return {"train": getattr(getattr(training, "func", training), "__qualname__", type(training).__name__)}, {
            "training": training
        }
    if isinstance(training, str | os.PathLike):
        return {"command" if "{" in os.fspath(training) else "files": os.fspath(training)}, {}
    if isinstance(training, Sequence | np.ndarray) and len(training) > 1:
        if all(isinstance(item, str | os.PathLike) for item in training):
            return {"files": tuple(map(os.fspath, training))}, {}
        return {"files": f"({len(training)} runs from Python)"}, {"saved": training}
    kind = "a dict; give a list with one for each run" if isinstance(training, Mapping) else type(training).__name__
    raise InputError(
        f"audit takes a function of a seed, an estimator, a command, or two or more saved runs. Got {kind}."
    )
