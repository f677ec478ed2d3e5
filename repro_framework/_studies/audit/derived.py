"""Labels, losses and scores, worked out from predictions and targets where the training did not return them."""

import numpy as np

from ..._interfaces.arrays import HostArray
from ..._interfaces.errors import InputError
from .parts import Parts


def log_loss(probability_of_truth: HostArray) -> HostArray:
    return np.asarray(-np.log(np.maximum(probability_of_truth, 1e-15)))


def completed(runs: Parts, targets: HostArray | None) -> tuple[Parts, list[str]]:
    """`runs` has one row a run. Also returns notes on what was assumed."""
    by_row = [name for name in ("predictions", "labels", "losses") if name in runs]
    counts = {name: runs[name].shape[1] for name in by_row} | (
        {} if targets is None or not by_row else {"targets": len(targets)}
    )
    if len(set(counts.values())) > 1:
        raise InputError(f"These must be for the same rows: {', '.join(f'{n} {name}' for name, n in counts.items())}.")

    notes: list[str] = []
    if targets is not None and "predictions" in runs and not {"labels", "losses"} <= runs.keys():
        derived, assumed = _from_predictions(runs["predictions"], targets, "labels" in runs)
        if not derived.keys() <= runs.keys() or "losses" not in runs:
            runs, notes = derived | runs, assumed
    if "score" not in runs:
        if targets is not None and "labels" in runs and _are_words(runs["labels"]) != _are_words(targets):
            raise InputError("The labels and the targets must both be words, or both be numbers.")
        if usual := _usual_score(runs, targets):
            return runs | {"score": usual[1]}, notes
        notes.append("There is no score, so nothing shows that the models are good. Return one, or give the targets.")
    return runs, notes


def score_name(runs: Parts, targets: HostArray | None) -> str:
    """By its values, since an estimator's score method, like a function, may compute anything."""
    usual = _usual_score(runs, targets)
    return usual[0] if usual and "score" in runs and np.allclose(runs["score"], usual[1], 0, 1e-6) else "score"


def _usual_score(runs: Parts, targets: HostArray | None) -> tuple[str, HostArray] | None:
    if targets is None:
        return None
    if "labels" in runs:
        return "accuracy", (runs["labels"] == targets).mean(axis=1)
    if "predictions" in runs and runs["predictions"].ndim == 2 and not _are_words(targets) and targets.var() > 0:
        return "R^2", 1 - np.square(runs["predictions"] - targets).mean(axis=1) / targets.var()
    return None


def _are_words(values: HostArray) -> bool:
    return values.dtype.kind in "US"


def _from_predictions(predictions: HostArray, targets: HostArray, has_labels: bool) -> tuple[Parts, list[str]]:
    classes = np.unique(targets)
    if predictions.ndim == 2 and not _are_words(targets) and np.isin(predictions, classes).all():
        return {"labels": predictions}, ["Each prediction is one of the targets' values, so they were taken as labels."]
    if predictions.ndim == 2 and len(classes) != 2:
        if _are_words(targets) or has_labels:
            return {}, ["One prediction a row does not fit the targets' classes, so there are no losses."]
        return {"losses": (predictions - targets) ** 2 / 2}, ["The predictions were taken as a regression's."]

    if predictions.ndim == 2 and 0.8 < np.mean((predictions >= 0) & (predictions <= 1)) < 1:
        return {}, [
            "Most of the predictions lie in [0, 1], but not all, so they could be cut at 0.5 or at 0. "
            "Return labels to get the churn."
        ]

    width = 2 if predictions.ndim == 2 else predictions.shape[2]
    if width != len(classes):  # the held-out rows may lack a class
        if targets.dtype.kind not in "iu" or not 0 <= classes[0] <= classes[-1] < width:
            raise InputError(
                f"The predictions have {width} columns and the targets {len(classes)} classes. "
                "Number the targets from 0."
            )
        classes = np.arange(width)
    are_probabilities = 0 <= predictions.min() <= predictions.max() <= 1 and (
        predictions.ndim == 2 or np.allclose(predictions.sum(axis=2), 1, atol=1e-2)
    )
    if predictions.ndim == 2:
        predictions = np.stack(
            [1 - predictions if are_probabilities else np.zeros_like(predictions), predictions], axis=2
        )
    weights = predictions if are_probabilities else np.exp(predictions - predictions.max(axis=2, keepdims=True))
    losses = log_loss((weights * (targets[:, None] == classes)).sum(axis=2) / weights.sum(axis=2))
    kind = "probabilities" if are_probabilities else "logits"
    note = f"The predictions were taken as {kind} of the classes in sorted order."
    return {"labels": classes[predictions.argmax(axis=2)], "losses": losses}, [note]
