"""The warnings that void an audit's number: they make a low deviation, or a high one, mean something else."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..._interfaces.arrays import HostArray
from ..._interfaces.fields import shorten
from ..._interfaces.metric import squared_distance
from .alignment import hidden_symmetries
from .derived import Scored, usual_score
from .distances import Distances
from .training.parts import NAMES
from .training.run import Run

MOST_IN_A_MATRIX = 64  # runs
_DIVERGED = 1e6  # times the other runs' largest number, or the targets' variance
_LARGEST = 1e20  # of weights or logits
_FAR = 30  # times the usual distance between two runs


def divergence(runs: Mapping[int | str, Run], scored: Scored) -> str | None:
    """Finite numbers can be far too large."""
    for part in ("parameters", "predictions"):
        sizes = {name: run.sizes[part] for name, run in runs.items() if run.sizes.get(part)}
        usual = float(np.quantile(list(sizes.values()), 0.25, method="lower")) if sizes else 0.0
        if far := [name for name, size in sizes.items() if size > _DIVERGED * usual]:
            return f"{_named(far)} diverged: the {part} are up to {max(sizes.values()) / usual:.0e} times the others'."
        if (part == "parameters" or "labels" in scored.parts) and (far := [n for n in sizes if sizes[n] > _LARGEST]):
            return f"{_named(far)} diverged: the {part} reach {max(sizes.values()):.0e}."
    if (r2 := _r_squared(scored)) is not None and r2.min() < -_DIVERGED:
        far = [name for name, own in zip(runs, r2, strict=True) if own < -_DIVERGED]
        return f"{_named(far)} diverged: R^2 falls to {r2.min():.2g}."
    return None


def _r_squared(scored: Scored) -> HostArray | None:
    """Whatever score the training gives of its own."""
    usual = usual_score(scored.parts, scored.targets)
    return usual[1] if usual and "labels" not in scored.parts else None


def misread_labels(scored: Scored, first: Run) -> str | None:
    """Hugging Face calls the true values "labels"."""
    labels, predictions = scored.parts.get("labels"), scored.parts.get("predictions")
    if (
        first.kind
        or "labels" not in first.parts
        or predictions is None
        or labels is None
        or (labels != labels[0]).any()
    ):
        return None
    cut = 0.5 if 0 <= predictions.min() <= predictions.max() <= 1 else 0.0
    classes = predictions.argmax(axis=2) if predictions.ndim == 3 else predictions > cut
    classes = predictions if predictions.ndim == 2 and not (predictions % 1).any() else classes
    if (classes == classes[0]).all() or (predictions.ndim == 2 and "targets" in first.parts):
        return None
    return (
        "The labels never vary, while the predictions' classes do, so the churn of 0 cannot be trusted. "
        '"labels" are the model\'s decisions: if these are the true values, return them as "targets".'
    )


def doubts(
    runs: Mapping[int | str, Run], scored: Scored, distances: Distances, is_saved: bool, is_aligned: bool
) -> Iterator[str]:
    parts, names, first = scored.parts, list(runs), next(iter(runs.values()))
    copies = Counter(run.digest for run in runs.values())
    if len(copies) == 1:
        lead = "let the seed shuffle the rows or the columns, to see what those do"
        lead = "study=attribute tries the order of the rows and of the columns" if first.kind else lead
        yield (
            "All runs are identical, so the seed changes nothing. Unless this training has no randomness, "
            "the seed does "
            f"not reach it. A deviation of 0 does not show that retraining is stable: {lead}."
        )
    elif is_saved and len(copies) < len(runs) and parts.keys() & {"parameters", "predictions"}:
        twins = [name for name, run in runs.items() if copies[run.digest] > 1]
        yield f"{_named(twins)} have exact copies among the runs, which lower the deviation. Give each seed once."
    if first.guessed_layers:
        yield (
            f"The dict has none of the keys {', '.join(NAMES)}, so all its entries were taken as weights: "
            f'{shorten(", ".join(first.guessed_layers), 80)}. Return {{"parameters": weights, ...}} to be sure.'
        )
    symmetries = {} if is_aligned else dict(hidden_symmetries(parts))
    for kind in dict.fromkeys(symmetries.values()):
        which = " and ".join(part for part in symmetries if symmetries[part] == kind)
        how = {"labels": "the names or the order of the clusters", "signs": "signs", "rotation": "a rotation"}[kind]
        yield f"The {which} differ mostly by {how}. If that means nothing to you, compare up to it: study.align={kind}."
    if "labels" in parts and parts["labels"].shape[1] > 1 and len(np.unique(parts["labels"])) == 1:
        yield "Every run gives every row the same label, so a churn of 0 says nothing. Check the labels."
    if not symmetries.get("labels") and first.kind not in ("clusterer", "outlier_detector"):
        yield from _learnt_nothing(names, scored)
    if 5 <= len(names) <= MOST_IN_A_MATRIX:
        yield from _far_runs(names, distances)


def same_function(scored: Scored) -> str | None:
    weights, predictions = scored.parts.get("parameters"), scored.parts.get("predictions")
    if not isinstance(weights, np.ndarray) or predictions is None:
        return None
    spreads = [np.ptp(values, axis=0).max() / (np.abs(values).max() or 1.0) for values in (weights, predictions)]
    if spreads[0] < 0.01 or spreads[1] > 1e-3 * spreads[0]:
        return None
    return (
        "The weights differ, but the predictions hardly do: the runs found one function in several forms, such as with "
        "other signs. Judge them by their predictions, or set study.align."
    )


def _learnt_nothing(names: Sequence[int | str], scored: Scored) -> Iterator[str]:
    targets, parts = scored.targets, scored.parts
    if "labels" in parts and targets is not None:
        accuracy, commonest = (
            (parts["labels"] == targets).mean(axis=1),
            np.unique(targets, return_counts=True)[1].max() / len(targets),
        )
        if accuracy.mean() <= commonest < 1:
            yield (
                f"The labels are right on {accuracy.mean():.0%} of the rows, "
                f"and the commonest class alone on {commonest:.0%}. "
                "The models are poor, or the labels were misread and the churn is wrong too. Check the classes' order."
            )
        elif np.median(accuracy) > commonest + 0.1 and (
            poor := [n for n, a in zip(names, accuracy, strict=True) if a <= commonest]
        ):
            yield f"{_named(poor)} learnt nothing: the commonest class alone would be right as often."
    elif (r2 := _r_squared(scored)) is not None and r2.mean() <= 0:
        yield (f"R^2 is {r2.mean():.3g}: the targets' mean would predict as well, so the models have learnt nothing.")


def _far_runs(names: Sequence[int | str], distances: Distances) -> Iterator[str]:
    for metric in distances.views:
        matrix = distances.matrix(metric)
        usual = np.median(matrix[~np.eye(len(names), dtype=bool)].reshape(len(names), -1), axis=1)
        is_far = usual > (_FAR**2 if distances.views[metric].distance is squared_distance else _FAR) * np.median(usual)
        if np.median(usual) > 0 and is_far.any():
            yield (
                f"{_named([name for name, far in zip(names, is_far, strict=True) if far])} landed far from the rest: "
                f"{metric} is {usual.max() / np.median(usual):.2g} times the usual. "
                "The means and intervals are mostly theirs."
            )
            return


def _named(names: Sequence[int | str]) -> str:
    kind = "Seed" if isinstance(names[0], int) else "Run"
    return f"{kind}{'s' if names[1:] else ''} {shorten(', '.join(map(str, names)), 120)}"
