"""Reads the runs' predictions: their unit, and the labels, losses and scores that the training did not return."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..._interfaces.arrays import HostArray
from ..._interfaces.errors import InputError
from .alignment import in_one_frame
from .options import TrainingOptions
from .training.estimator import log_loss
from .training.parts import Parts
from .training.run import Run, stacked

_BY_ROW = ("predictions", "labels", "losses")
_PADDING = -100  # PyTorch's and Hugging Face's mark for a position that is not scored


@dataclass(frozen=True, kw_only=True)
class Scored:
    """`parts` has one row a run. Where a row has several entries, such as tokens, `rows` tells each entry's row.

    `classes` are those of the predictions' columns, if the labels follow from these.
    """

    parts: Parts
    targets: HostArray | None = None
    rows: HostArray | None = None
    unit: str = "output"
    classes: HostArray | None = None
    cutoff: float | None = None
    score_name: str = "score"
    notes: tuple[str, ...] = ()

    def noted(self, note: str, **parts: HostArray) -> "Scored":
        return replace(self, parts=parts | self.parts, notes=(*self.notes, note))

    def only(self, runs: Sequence[int]) -> "Scored":
        return replace(self, parts={name: values[list(runs)] for name, values in self.parts.items()})

    def probabilities(self, predictions: HostArray) -> HostArray:
        """Of shape (runs, rows, classes). A decision value has none, and stays as it is."""
        if predictions.ndim == 2:
            other = 1 - predictions if self.unit == "probability" else np.zeros_like(predictions)
            predictions = np.stack([other, predictions], axis=2)
        if self.unit != "log-odds":
            return predictions
        weights = np.exp(predictions - predictions.max(axis=2, keepdims=True))
        return np.asarray(weights / weights.sum(axis=2, keepdims=True))

    def labels_of(self, predictions: HostArray) -> HostArray:
        assert self.classes is not None
        values = self.probabilities(predictions)
        return np.asarray(
            self.classes[values.argmax(axis=2) if self.cutoff is None else 1 * (values[..., 1] >= self.cutoff)]
        )


def scored(runs: Sequence[Parts], first: Run, targets: HostArray | None, options: TrainingOptions) -> Scored:
    """`first` tells what an estimator knows of its own parts, of which none is then guessed."""
    parts = stacked(runs)
    found = _flattened(Scored(targets=parts.pop("targets")[0] if "targets" in parts else targets, parts=parts))
    if first.kind:
        is_plain = first.classes and first.unit != "pairwise decision value" and "predictions" in parts
        found = replace(found, unit=first.unit or found.unit, classes=np.array(first.classes) if is_plain else None)
    elif "predictions" in found.parts:
        found = _read_predictions(found, options.align)
    if options.align:
        found = replace(found, parts=in_one_frame(found.parts, found.targets, options.align))
    if (
        "labels" in found.parts
        and found.targets is not None
        and _are_words(found.parts["labels"]) != _are_words(found.targets)
    ):
        raise InputError("The labels and the targets must both be words, or both be numbers.")
    if options.unit and "predictions" in found.parts and found.unit != "probability":
        if found.unit != "log-odds":
            raise InputError(f"unit={options.unit} needs a classifier's probabilities or logits, and its targets.")
        values = found.probabilities(predictions := found.parts["predictions"])
        converted = values[..., 1] if predictions.ndim == 2 else values
        found = replace(found, parts=found.parts | {"predictions": converted}, unit="probability")
    if options.cutoff is not None:
        found = _with_cutoff(_with_score(found, first), options.cutoff)
    found = _with_score(found, first)
    if "score" not in found.parts:
        return found.noted(
            "There is no score, so nothing shows that the models are good. Return one, or give the targets."
        )
    return found


def usual_score(parts: Parts, targets: HostArray | None) -> tuple[str, HostArray] | None:
    if targets is None:
        return None
    if "labels" in parts:
        return "accuracy", (parts["labels"] == targets).mean(axis=1)
    is_regression = (
        "predictions" in parts and parts["predictions"].shape[1:] == targets.shape and not _are_words(targets)
    )
    if is_regression and (targets.var(axis=0) > 0).all():
        shares = np.square(parts["predictions"] - targets).mean(axis=1) / targets.var(axis=0)
        return "R^2", 1 - shares.reshape(len(shares), -1).mean(axis=1)
    return None


def _with_score(found: Scored, first: Run) -> Scored:
    """It is named by its values, since an estimator's score method, like a function, may compute anything."""
    usual = (
        None
        if first.kind in ("clusterer", "transformer", "outlier_detector")
        else usual_score(found.parts, found.targets)
    )
    parts = found.parts | {"score": usual[1]} if usual and "score" not in found.parts else found.parts
    return replace(
        found,
        parts=parts,
        score_name=usual[0] if usual and np.allclose(parts["score"], usual[1], 1e-6, 1e-6) else "score",
    )


def _with_cutoff(found: Scored, cutoff: float) -> Scored:
    if found.classes is None or len(found.classes) != 2:
        raise InputError("A cutoff needs the predictions of a classifier with two classes, and its targets.")
    if found.unit != "decision value" and not 0 < cutoff < 1:
        raise InputError(f"The cutoff is a probability, and must lie between 0 and 1; got {cutoff:g}.")
    found, unit = replace(found, cutoff=cutoff), "decision value" if found.unit == "decision value" else "probability"
    parts = {name: values for name, values in found.parts.items() if name != "score" or found.score_name == "score"}
    found = replace(found, parts=parts | {"labels": found.labels_of(parts["predictions"])})
    return found.noted(f"A row has the label {np.asarray(found.classes)[1]} where its {unit} is at least {cutoff:g}.")


def _flattened(found: Scored) -> Scored:
    """One-hot targets become classes. Several labels or tokens in a row become entries of their own."""
    parts, targets = dict(found.parts), found.targets
    counts = {name: parts[name].shape[1] for name in _BY_ROW if name in parts}
    counts |= {"targets": len(targets)} if counts and targets is not None else {}
    if len(set(counts.values())) > 1:
        raise InputError(f"These must be for the same rows: {', '.join(f'{n} {name}' for name, n in counts.items())}.")
    if not counts:
        return replace(found, targets=None)
    is_binary = targets is not None and not _are_words(targets) and bool(np.isin(targets, (0, 1)).all())
    if targets is not None and is_binary and targets.ndim == 2 and (targets.sum(axis=1) == 1).all():
        if "labels" in parts and parts["labels"].ndim == 3:
            parts["labels"] = np.where(parts["labels"].sum(axis=2) == 1, parts["labels"].argmax(axis=2), -1)
        found = replace(found, parts=parts, targets=(targets := targets.argmax(axis=1))).noted(
            "The targets were taken as one-hot."
        )
    if (
        targets is not None
        and targets.ndim == 2
        and not (is_binary or _are_words(targets) or "labels" in parts)
        and (targets.dtype.kind == "f" or _is_regression(parts.get("predictions"), targets))
    ):
        losses = (
            {"losses": parts["losses"].reshape(*parts["losses"].shape[:2], -1).mean(axis=2)}
            if "losses" in parts
            else {}
        )
        return replace(found, parts=parts | losses)  # a regression with several outputs
    shape = targets.shape if targets is not None else parts["labels"].shape[1:] if "labels" in parts else None
    shape = shape or (parts["predictions"].shape[1:-1] if "predictions" in parts else ()) or (*counts.values(),)[:1]
    kept = np.ones(shape, bool) if targets is None or targets.dtype.kind != "i" else targets != _PADDING
    has_classes = "labels" in parts or ("predictions" in parts and parts["predictions"].ndim > len(shape) + 1)
    kept = kept if has_classes else np.ones(shape, bool)
    if len(shape) == 1 and kept.all():
        return found
    for name in (name for name in _BY_ROW if name in parts):
        if parts[name].shape[1 : 1 + len(shape)] != shape:
            raise InputError(f"The {name} have shape {parts[name].shape[1:]}, which does not fit the targets' {shape}.")
        parts[name] = parts[name][:, kept]
    found = replace(found, parts=parts, targets=None if targets is None else targets[kept], rows=np.nonzero(kept)[0])
    return found.noted(
        "Each of a row's entries counts on its own: "
        f"{kept.sum()} in all{'' if kept.all() else ', without those whose target is -100'}."
    )


def _is_regression(predictions: HostArray | None, targets: HostArray) -> bool:
    return predictions is not None and predictions.shape[1:] == targets.shape and bool((predictions % 1).any())


def _are_words(values: HostArray) -> bool:
    return values.dtype.kind in "US"


def _read_predictions(found: Scored, align: str | None) -> Scored:
    predictions, targets = found.parts["predictions"], found.targets
    if np.isinf(predictions).any():
        predictions = replace(found, unit="log-odds").probabilities(predictions)
        found = replace(found, parts=found.parts | {"predictions": predictions})
        found = found.noted(
            "Some predictions are minus infinity, so all were turned from logarithms into probabilities."
        )
    are_probabilities = 0 <= predictions.min() <= predictions.max() <= 1 and (
        predictions.ndim == 2 or np.allclose(predictions.sum(axis=2), 1, atol=1e-2)
    )
    if targets is None:
        if predictions.ndim == 2 or not are_probabilities:
            return found
        found = replace(found, unit="probability", classes=np.arange(predictions.shape[2]))
        note = "The predictions were taken as probabilities, and the likeliest column as a row's label."
        return found if "labels" in found.parts else found.noted(note, labels=found.labels_of(predictions))
    if align in ("signs", "rotation"):
        return found
    read = _against_targets(found, predictions, targets, are_probabilities)
    if align and "losses" not in found.parts:  # a column's class is not known
        return replace(read, parts={name: values for name, values in read.parts.items() if name != "losses"})
    has_all = read.parts.keys() == found.parts.keys() and "losses" in found.parts
    return replace(read, notes=found.notes) if has_all else read


def _against_targets(found: Scored, predictions: HostArray, targets: HostArray, are_probabilities: bool) -> Scored:
    classes, is_single = np.unique(targets), predictions.shape[1:] == targets.shape
    if is_single and targets.ndim == 1 and not _are_words(targets) and np.isin(predictions, classes).all():
        return found.noted(
            "Each prediction is one of the targets' values, so they were taken as labels.", labels=predictions
        )
    if is_single and (len(classes) != 2 or targets.ndim > 1):
        if _are_words(targets) or "labels" in found.parts:
            return found.noted("One prediction a row does not fit the targets' classes, so there are no losses.")
        losses = (np.square(predictions - targets) / 2).reshape(*predictions.shape[:2], -1).mean(axis=2)
        return replace(found, unit="predicted value").noted(
            "The predictions were taken as a regression's.", losses=losses
        )
    if is_single and 0.8 < np.mean((predictions >= 0) & (predictions <= 1)) < 1:
        return found.noted(
            "Most of the predictions lie in [0, 1], but not all, so they could be cut at 0.5 or at 0. "
            "Return labels to get the churn."
        )
    width = 2 if is_single else predictions.shape[-1]
    if predictions.ndim > 3 or targets.ndim > 1:
        raise InputError(
            f"The predictions have shape {predictions.shape[1:]}, which does not fit the targets' {targets.shape}."
        )
    if width != len(classes):  # the held-out rows may lack a class
        if targets.dtype.kind not in "iu" or not 0 <= classes[0] <= classes[-1] < width:
            raise InputError(
                f"The predictions have {width} columns and the targets {len(classes)} classes. "
                "Number the targets from 0."
            )
        classes = np.arange(width)
    found = replace(found, unit="probability" if are_probabilities else "log-odds", classes=classes)
    weights = found.probabilities(predictions)
    losses = log_loss((weights * (targets[:, None] == classes)).sum(axis=2) / weights.sum(axis=2))
    note = (
        f"The predictions were taken as {'probabilities' if are_probabilities else 'logits'} of the classes in "
        "sorted order."
    )
    return found.noted(note, labels=found.labels_of(predictions), losses=losses)
