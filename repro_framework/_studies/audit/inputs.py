"""Finds what an audit reads beside its training: the rows, their targets, names and groups, and saved runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..._interfaces.arrays import HostArray
from ..._interfaces.dataset import Dataset, choose_rows
from ..._interfaces.errors import InputError
from .options import TrainingOptions
from .training import tables
from .training.calls import Description
from .training.estimator import Split, count_rows, take_rows
from .training.parts import targets_of
from .training.saved import ROWS, TABLES, load_file, runs_in


@dataclass(frozen=True, kw_only=True)
class Given:
    """What a Python caller hands over as objects, in place of the keys that name files."""

    training: Any = None
    X: Any = None
    y: Any = None
    saved: Sequence[Any] = ()
    holdout: float = 0.25
    split_seed: int = 0
    id: Any = None
    groups: Any = None
    baseline: Any = None


@dataclass(frozen=True, kw_only=True)
class Rows:
    """The scored rows. `numbers` are their places among the user's, and `frame` has their columns, if any are known."""

    split: Split | None = None
    numbers: HostArray | None = None
    fitted_numbers: HostArray | None = None
    total: int = 0
    frame: Any = None
    notes: tuple[str, ...] = ()

    def column(self, value: Any, key: str) -> HostArray | None:
        """`value` names a column or a file, or is an array. It may have entries for all the user's rows."""
        if value is None:
            return None
        if isinstance(value, str) and self.frame is not None and (value in self.frame or not Path(value).is_file()):
            if value in self.frame and key == "groups":  # a missing value is a group like any other
                return np.asarray(
                    self.frame[value].astype(object).fillna("(missing)").astype(str).str.strip().to_numpy(dtype=str)
                )
            return tables.column_of(self.frame, value, f"For study.{key}, the table")
        if isinstance(value, str):
            value = _only_column(value, f"study.{key}")
        values = targets_of(value)
        return values[self.numbers] if self.numbers is not None and len(values) == self.total else values


def rows_of(training: Description, data: Dataset | None, given: Given, wants_columns: bool) -> Rows:
    if not training.is_estimator:
        if given.X is not None:
            raise InputError("X is only for an estimator. Give the targets of a function's predictions as y=....")
        if data is not None:
            raise InputError(
                f"{data} is only for an estimator; a function or saved runs bring their own. Leave it out."
            )
        return Rows()
    if data is not None:
        fitted, held_out = data.split_for_estimator(accepts_nan=training.accepts_nan)
        split = Split(fitted.features, fitted.targets, held_out.features, held_out.targets)
        frame = _columns_of(data, held_out.rows) if wants_columns else None
        return Rows(split=split, numbers=held_out.rows, fitted_numbers=fitted.rows, frame=frame, notes=held_out.notes)
    if given.training is None:
        raise InputError("study.train is an estimator, so it needs data. Add data=file data.path=....")
    X, y = given.X, None if given.y is None else targets_of(given.y)
    lacks_y = y is None and training.kind in ("classifier", "regressor")
    if X is None or lacks_y or (y is not None and len(y) != count_rows(X)):
        raise InputError("An estimator needs X and y, with one target for each row: audit(estimator, X, y).")
    first, second = choose_rows(count_rows(X), given.holdout, given.split_seed, "holdout")
    split = Split(*(take_rows(part, rows) for rows in (first, second) for part in (X, y)))
    frame = split.held_out_X.reset_index(drop=True) if hasattr(X, "iloc") and np.ndim(X) == 2 else None
    return Rows(split=split, numbers=second, fitted_numbers=first, total=count_rows(X), frame=frame)


def saved_runs(
    paths: Sequence[str], key: str, options: TrainingOptions, is_one_file: bool
) -> tuple[Iterator[tuple[str, Any]], Rows]:
    """Each run's name and content, read when it is asked for."""
    frames = saved_tables(paths, key, options)
    if not frames:
        return (run for path in paths for run in runs_in(path, key, is_one_file)), Rows(numbers=_stored_numbers(paths))
    runs, note = tables.runs_of(frames, options)
    return iter(runs.items()), Rows(frame=frames[paths[0]], notes=(note,))


def saved_tables(paths: Sequence[str], key: str, options: TrainingOptions) -> dict[str, Any]:
    """Each file's data frame, with the rows in one order. It is empty if the files are not tables."""
    are_tables = [Path(path).suffix.lower() in TABLES for path in paths]
    if not any(are_tables):
        return {}
    if not all(are_tables):
        raise InputError(
            f"{key} mixes tables with other files, such as {paths[are_tables.index(False)]}. Give one kind."
        )
    return tables.in_one_order({path: tables.read_table(path, key) for path in paths}, options.id)


def _columns_of(data: Any, numbers: HostArray | None) -> Any:
    """The file's own columns for these rows, even those that the model does not get."""
    import pandas as pd

    keys = {key: value for key, value in {"raw": True, "ignore": ()}.items() if hasattr(data, key)}
    parts = replace(data, **keys, holdout=0).split_for_estimator() if "raw" in keys else []
    if not parts or not hasattr(parts[0].features, "iloc"):
        return None
    frame = parts[1].features.set_axis(pd.Index(parts[1].rows)).rename(columns=str)
    return frame.loc[numbers].reset_index(drop=True)


def _stored_numbers(paths: Sequence[str]) -> HostArray | None:
    """Those that earlier audits kept, which must agree."""
    found = []
    for path in (path for path in paths if Path(path).name == "outputs.npz" and Path(path).is_file()):
        with np.load(path, allow_pickle=False) as stored:
            found += [stored[ROWS][0]] if ROWS in stored else []
    if any(not np.array_equal(numbers, found[0]) for numbers in found):
        raise InputError("These audits were scored on different rows. Use the same data, holdout and split_seed.")
    return found[0] if found else None


def _only_column(path: str, key: str) -> Any:
    if Path(path).suffix.lower() not in TABLES:
        return load_file(path, key)
    frame = tables.read_table(path, key)
    names = [name for name in frame if not name.startswith("Unnamed: ")]
    if len(names) != 1:
        raise InputError(
            f"{key} names {path}, which has the columns {', '.join(names)}. Save the one that is meant alone."
        )
    return tables.column_of(frame, names[0], path)
