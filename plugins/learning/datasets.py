"""The data sets that ship inside scikit-learn, which credits their sources; and any data set's rows for a model."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from repro_framework import Array, Dataset, InputError, Table

from ..files.file import File
from ..files.numeric import as_csr
from ..limits import LARGEST_VALUE, MOST_CLASSES, check_dimension
from .sparse_rows import is_sparse

Task = Literal["two classes", "classes", "regression"]


@dataclass(frozen=True, kw_only=True)
class BreastCancer(Dataset):
    """Wisconsin diagnostic breast cancer: 569 rows, 30 features, two classes."""

    def load(self) -> Table:
        from sklearn.datasets import load_breast_cancer

        return Table(*load_breast_cancer(return_X_y=True))


@dataclass(frozen=True, kw_only=True)
class Diabetes(Dataset):
    """Diabetes progression: 442 rows, 10 features, a number to predict."""

    def load(self) -> Table:
        from sklearn.datasets import load_diabetes

        return Table(*load_diabetes(return_X_y=True, scaled=False))


@dataclass(frozen=True, kw_only=True)
class Digits(Dataset):
    """Handwritten digits: 1797 rows, 64 features, ten classes."""

    def load(self) -> Table:
        from sklearn.datasets import load_digits

        return Table(*load_digits(return_X_y=True))


@dataclass(frozen=True)
class Examples:
    """The targets are -1 and 1 for "two classes", one-hot rows for "classes", and numbers for "regression"."""

    training: Table
    held_out: Table
    description: str


def examples(data: Dataset, task: Task, *, intercept: bool) -> Examples:
    table = data.load()
    source = Path(data.path).name if isinstance(data, File) and data.path is not None else data.name
    targets = np.asarray(table.targets)
    if targets.ndim != 1 or np.shape(table.features)[:1] != targets.shape:
        raise InputError(
            f"{data} has features of shape {np.shape(table.features)} and targets of shape {targets.shape}. "
            "They must be (rows, columns) and (rows,)."
        )
    _refuse_missing_targets(replace(table, targets=targets), data)
    with np.errstate(invalid="ignore"):
        encoded = replace(table, targets=_encode_targets(targets, task, data))
        parts = data.split(encoded, scale_targets=task == "regression")
    training, held_out = (_prepared(part, data, intercept) for part in parts)
    scored = f"{len(held_out.targets)} held out" if data.holdout or getattr(table, "test_rows", 0) else "none held out"
    return Examples(training, held_out, f"{source}, {len(training.targets)} training rows and {scored}")


def _refuse_missing_targets(table: Table, data: Dataset) -> None:
    """Each would otherwise become a class, or spread through a regression's scaling."""
    targets = table.targets
    if targets.dtype.kind == "O":
        import pandas as pd

        missing = np.flatnonzero(pd.isna(targets))
    elif targets.dtype.kind == "f":
        missing = np.flatnonzero(~np.isfinite(targets))
    else:
        return
    if len(missing):
        row = missing[0] if table.rows is None else np.asarray(table.rows)[missing[0]]
        raise InputError(f"{data} has a missing or infinite target in row {row}. Fill it in, or remove the row.")


def _prepared(part: Table, data: Dataset, intercept: bool) -> Table:
    """It is checked after the split, which may fill in missing values."""
    # Copies, since the cost outlives this call and the arrays may be the user's own.
    sparse = is_sparse(part.features)
    features: Any = _sparse_copy(part.features) if sparse else np.array(part.features, dtype=float)
    targets = np.array(part.targets, dtype=float)
    if features.ndim != 2 or features.shape[0] == 0 or (features.shape[1] == 0 and not intercept):
        raise InputError(
            f"{data} gives features of shape {features.shape}. They must be (rows, columns), and not empty."
        )
    if sparse:
        columns = np.sort(features.indices[~(np.abs(features.data) <= LARGEST_VALUE)])
    else:
        columns = np.flatnonzero(~(np.abs(features) <= LARGEST_VALUE).all(axis=0))
    if len(columns) or not (np.abs(targets) <= LARGEST_VALUE).all():
        place = f"feature {columns[0]}, counted from 0" if len(columns) else "its targets"
        raise InputError(
            f"{data} has a value that is missing, infinite or beyond {LARGEST_VALUE:g} in {place}. "
            "Fill it in, scale it, or remove the row."
        )
    return replace(part, features=_with_ones(features) if intercept else features, targets=targets)


def _sparse_copy(features: Any) -> Any:
    check_dimension(features.shape[-1], "Use fewer columns.")
    return as_csr(features, "The data")


def _with_ones(features: Any) -> Any:
    ones = np.ones((features.shape[0], 1))
    if not is_sparse(features):
        return np.column_stack([features, ones[:, 0]])
    from scipy.sparse import csr_array, hstack

    return hstack([features, csr_array(ones)], format="csr")


def _encode_targets(targets: Array, task: Task, data: Dataset) -> Array:
    classes = np.unique(targets)
    shown = ", ".join(f"{label:g}" if isinstance(label, float) else str(label) for label in classes[:4])
    found = f"{data} has {len(classes)} different targets ({shown}{', ...' if len(classes) > 4 else ''})"
    if task == "regression":
        if targets.dtype.kind not in "fiub":
            raise InputError(
                f"{found}, and this fn predicts a number. Use fn=logistic or fn=softmax, or set data.target."
            )
        return targets.astype(float)
    if not 2 <= len(classes) <= (2 if task == "two classes" else MOST_CLASSES):
        wanted = "two" if task == "two classes" else f"2 to {MOST_CLASSES}"
        raise InputError(
            f"{found}, and this fn classifies into {wanted}. "
            "Use fn=softmax for several classes or fn=least_squares for a number, or choose other data or data.target."
        )
    return np.where(targets == classes[1], 1.0, -1.0) if task == "two classes" else (targets[:, None] == classes) * 1.0
