"""The keys of every study that can run a user's own training."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from ..._interfaces.fields import option
from ..._interfaces.study import Study
from ..._measurement.limits import MOST_JOBS_AT_ONCE
from .training.parts import PartName


@dataclass(frozen=True, kw_only=True)
class TrainingOptions(Study):
    train: str | None = option(None, "FILE.py:NAME or MODULE:NAME of a function of a seed, or of an estimator")
    command: str | None = option(None, 'a command instead, as in "python train.py --seed {seed} --out {out}"')
    read: str | None = option(None, "the file to read in {out}, or among an MLflow run's artifacts")
    columns: tuple[str, ...] = option((), "the columns of a saved table that hold the predictions")
    targets: str | None = option(None, "the true value of each predicted row: a file, or a saved table's column")
    id: str | None = option(None, "a name for each predicted row: a column of the data or of a saved table, or a file")
    returns: PartName | None = option(None, "what a bare array is: parameters, predictions or labels")
    gate: str | None = option(None, "the deviation to judge by, such as churn")
    unit: Literal["probability"] | None = option(None, "probability compares every classifier's predictions as that")
    cutoff: float | None = option(
        None, ("the probability from which a row gets the second of two classes"), minimum=-1e12, maximum=1e12
    )
    align: Literal["labels", "signs", "rotation"] | None = option(None, "compare up to labels, signs or rotation")
    repeats: int = option(3, "the fresh processes in which one seed is trained again", minimum=0, maximum=100)
    jobs: int | None = option(
        None, "trainings side by side; unset, 1, or on Slurm all", minimum=1, maximum=MOST_JOBS_AT_ONCE
    )
    timeout: float | None = option(None, "the seconds after which a training is ended", above=0, maximum=1e7)
    slurm: Mapping[str, Any] | None = option(
        None, "makes each training a Slurm job, with these options", hint="Write 'study.slurm={partition:gpu,time:60}'."
    )
