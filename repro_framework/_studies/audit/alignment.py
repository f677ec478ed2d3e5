"""Two runs may be one model in two forms: its clusters under other names, or its axes flipped or rotated."""

from collections.abc import Iterator

import numpy as np

from ..._interfaces.arrays import HostArray
from ..._interfaces.errors import InputError
from .training.parts import Parts

_NOISE = -1  # DBSCAN's label for the rows in no cluster, which is no name to exchange
_MOST_NAMES = 2000
_WORTH_A_WARNING = 0.1  # of the deviation is left


def aligned(run: Parts, reference: Parts, kind: str) -> Parts:
    """The form of one run's parts that is closest to another's. Each part is aligned by itself."""
    return {name: _aligned(name, values, reference[name], kind) for name, values in run.items()}


def in_one_frame(parts: Parts, targets: HostArray | None, kind: str) -> Parts:
    """All runs in the form of the first, or with the targets' names. The deviations align each pair afresh."""
    names = [name for name in parts if _applies(name, parts[name], kind)]
    if not names:
        wanted = (
            "labels, or one array with a row or a column for each cluster"
            if kind == "labels"
            else "one array of weights or predictions, with a row for each item and a column for each axis"
        )
        raise InputError(f"align={kind} needs {wanted}. These runs give {' and '.join(parts)}, of other shapes.")
    found = dict(parts)
    for name in names:
        reference = targets if name == "labels" and targets is not None else parts[name][0]
        found[name] = np.stack([_aligned(name, values, reference, kind) for values in parts[name]])
    return found


def hidden_symmetries(parts: Parts) -> Iterator[tuple[str, str]]:
    """Each part of the first few runs whose deviation an alignment would nearly remove, with the simplest that does."""
    for name, values in parts.items():
        if name not in ("labels", "parameters", "predictions") or not isinstance(values, np.ndarray):
            continue
        shape, first, others = values.shape[1:], values[0], values[1:6]
        # With few items for each axis, any two arrays can be aligned.
        is_tall = len(shape) == 2 and min(shape) > 1 and max(shape) >= 4 * min(shape) and min(shape) <= 512
        kinds = ["labels"] if len(shape) == 2 and min(shape) > 1 else []
        kinds += ["signs", "rotation"] if is_tall else ["signs"] if first.size >= 10 and len(shape) == 1 else []
        if name == "labels":
            kinds = ["labels"] if len(np.unique(first)) <= len(first) / 4 else []
        before = sum(_distance(name, run, first) for run in others)
        for kind in kinds if before else ():
            after = sum(_distance(name, _aligned(name, run, first, kind), first) for run in others)
            if after <= _WORTH_A_WARNING * before:
                yield name, kind
                break


def _distance(name: str, a: HostArray, b: HostArray) -> float:
    return float((a != b).sum() if name == "labels" else np.square(a - b).sum())


def _applies(name: str, runs: object, kind: str) -> bool:
    if not isinstance(runs, np.ndarray) or name not in ("labels", "parameters", "predictions"):
        return False
    return kind == "labels" if name == "labels" else runs.ndim == 3 or (runs.ndim == 2 and kind == "signs")


def _aligned(name: str, values: HostArray, reference: HostArray, kind: str) -> HostArray:
    from scipy.linalg import orthogonal_procrustes
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    if not _applies(name, np.asarray(values)[None], kind) or np.array_equal(values, reference):
        return values
    if name == "labels":
        return _renamed(values, reference)
    if values.ndim == 1:
        return values if values @ reference >= 0 else -values
    # Predictions have a column for each cluster or axis. Centres come in rows, and weights' axes on the short side.
    is_by_row = name == "parameters" and len(values) > 1 and (kind == "labels" or len(values) < values.shape[1])
    own, wanted = (values.T, reference.T) if is_by_row else (values, reference)
    if kind == "signs":
        own = own * np.where((own * wanted).sum(axis=0) < 0, -1, 1)
    elif kind == "rotation":
        own = own @ orthogonal_procrustes(own, wanted)[0]
    elif own.shape[1] <= _MOST_NAMES:
        own = own[:, linear_sum_assignment(cdist(wanted.T, own.T, "sqeuclidean"))[1]]
    return own.T if is_by_row else own


def _renamed(labels: HostArray, reference: HostArray) -> HostArray:
    from scipy.optimize import linear_sum_assignment

    (own, own_codes), (wanted, codes) = (np.unique(part, return_inverse=True) for part in (labels, reference))
    if max(len(own), len(wanted)) > _MOST_NAMES:
        raise InputError(f"align=labels takes at most {_MOST_NAMES} clusters; got {max(len(own), len(wanted))}.")
    shared = np.zeros((len(own), len(wanted)))
    np.add.at(shared, (own_codes, codes), 1)
    if own.dtype.kind == "i" and _NOISE in own and wanted.dtype.kind == "i" and _NOISE in wanted:
        shared[own == _NOISE, wanted == _NOISE] = len(labels) + 1
    is_text = wanted.dtype.kind in "US"
    names = [f"(extra {n})" if is_text else wanted.max() + 1 + n for n in range(len(own))]  # for those left over
    for place, match in zip(*linear_sum_assignment(shared, maximize=True), strict=True):
        names[place] = wanted[match]
    return np.asarray(np.array(names)[own_codes])
