"""From the finished runs to what an audit finds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._interfaces.arrays import HostArray
from ..._interfaces.errors import InputError
from ..._interfaces.fields import shorten
from ..._interfaces.metric import DeviationMetric, GivenOutputs, View
from ..._measurement.statistics import mean_of_pairs, mean_of_runs
from ..wording import grouped
from .derived import completed, score_name
from .parts import NAMES, Parts
from .report import Audit, Flip
from .runs import FinishedRuns, Training

_CAUSES_SHOWN = 5
_GUESSED = (
    "The arrays were taken as weights. If they are predictions, say so with study.returns=predictions "
    '(in Python, returns="predictions").'
)


def assess(
    runs: FinishedRuns,
    training: Training,
    metrics: Sequence[DeviationMetric],
    gate: str | None,
    threshold: float | None,
) -> Audit:
    n, parts = len(runs.finished), runs.stacked()
    if runs.repeat is not None:  # as one more row, so that it is read like the others
        parts = {name: np.concatenate([values, runs.repeat[name][None]]) for name, values in parts.items()}
    parts, targets, notes = _read(parts, training)
    views = _views(parts, metrics, gate) if n > 1 else {}
    found = {name: mean_of_pairs(view, (own := view.values[:n]), own) for name, view in views.items()}
    gate = gate or next(iter(found), None)

    repeated = runs.repeat is not None and n > 1
    deterministic = _identical(parts, [0, n]) if repeated else None
    warnings = (
        _about_seeds(parts, n, deterministic) if n > 1 else ["Fewer than two runs finished: nothing is compared."]
    )
    if n > 1 and "labels" in parts and parts["labels"].shape[1] > 1 and len(np.unique(parts["labels"])) == 1:
        warnings.append("Every run gives every row the same label, so a churn of 0 says nothing. Check the labels.")
    if gate in found and threshold is not None and found[gate].value <= threshold < (found[gate].high or 0.0):
        warnings.append(f"{gate} is within the threshold, but its interval reaches past it. Raise runs to be sure.")
    if "labels" in parts and targets is not None and (poor := _no_better_than_constant(parts["labels"], targets)):
        warnings.append(poor)
    if runs.guessed_layers:
        warnings.append(
            f"The dict has none of the keys {', '.join(NAMES)}, so all its entries were taken as weights: "
            f'{shorten(", ".join(runs.guessed_layers), 80)}. Return {{"parameters": weights, ...}} to be sure.'
        )
    if runs.guessed_kind and "parameters" in parts:
        notes.insert(0, _GUESSED)
    outputs = {name: values[:n] for name, values in parts.items()}
    name = score_name(outputs, targets)
    score = mean_of_runs(outputs["score"], logarithmic=False) if "score" in outputs and n > 1 else None
    if score and score.high and name != "score":
        score = replace(score, high=min(score.high, 1.0))
    return Audit(
        metrics=found,
        score=score,
        score_name=name,
        repeat={k: float(v.distance(v.values[:1], v.values[n:])[0]) for k, v in views.items()} if repeated else None,
        deterministic=deterministic,
        gate=gate,
        threshold=threshold,
        exceeded=None if threshold is None or gate not in found else not found[gate].value <= threshold,
        seeds=tuple(runs.finished),
        failures=runs.failures,
        warnings=tuple(warnings),
        notes=(*training.notes, *notes),
        flips=_flips(outputs["labels"], targets, training.rows) if "labels" in outputs else (),
        meanings={name: view.meaning for name, view in views.items()},
        outputs=outputs,
        scores=tuple(outputs.get("score", np.empty(0)).tolist()),
        run_seconds=runs.seconds,
        status="failed" if runs.failures else "finished",
        error=_error(runs, "seed " if training.train else "") if runs.failures else None,
        _targets=next((run["targets"] for run in runs.finished.values() if "targets" in run), None),
    )


def validate(runs: FinishedRuns, training: Training, metrics: Sequence[DeviationMetric], gate: str | None) -> None:
    """Refuse, from the first run alone, what `assess` would refuse once all had been trained."""
    _views(_read(runs.stacked(), training)[0], metrics, gate)


def _read(parts: Parts, training: Training) -> tuple[Parts, HostArray | None, list[str]]:
    targets = parts.pop("targets")[0] if "targets" in parts else training.targets
    parts, notes = completed(parts, targets) if parts and not training.is_complete else (parts, [])
    return parts, targets, notes


def _error(runs: FinishedRuns, prefix: str) -> str:
    by_cause = grouped({str(name): [cause] for name, cause in runs.failures.items()})
    lines = [f"{prefix}{shorten(', '.join(names), 80)}: {cause}" for cause, names in by_cause.items()]
    kept, n = ("None finished.", "One finished and is kept, but a deviation takes two."), len(runs.finished)
    rest = kept[n] if n < 2 else f"The {n} that finished are kept."
    return "\n  ".join([f"{len(runs.failures)} of the runs failed. {rest}", *lines[:_CAUSES_SHOWN]])


def _views(parts: Parts, metrics: Sequence[DeviationMetric], gate: str | None) -> dict[str, View]:
    outputs = GivenOutputs(**{name: values for name, values in parts.items() if name != "score"})
    views = {name: view for metric in metrics for name, view in metric.views(outputs).items()}
    if not views:
        raise InputError(f"No chosen metric applies to runs that give {' and '.join(parts)}. Leave metric unset.")
    if gate is not None and gate not in views:
        raise InputError(f"The gate {gate} is not among this audit's deviations. Choose from: {', '.join(views)}.")
    return views


def _identical(parts: Parts, which: list[int]) -> bool:
    return all((values[which] == values[0]).all() for values in parts.values())


def _about_seeds(parts: Parts, n: int, deterministic: bool | None) -> list[str]:
    warnings = ["Two runs give no interval. Raise runs."] if n == 2 else []
    if deterministic is False:
        warnings.append(
            "Two runs with one seed differ, so fixing the seed will not make this training repeat. "
            "Look for an unseeded generator, a parallel sum or a GPU kernel."
        )
    elif _identical(parts, list(range(n))):
        warnings.append(
            "All runs are identical, so the seed changes nothing. Unless this training has no randomness, "
            "the seed does not reach it, and a deviation of 0 says nothing."
        )
    return warnings


def _no_better_than_constant(labels: HostArray, targets: HostArray) -> str | None:
    accuracy, commonest = (labels == targets).mean(), np.unique(targets, return_counts=True)[1].max() / len(targets)
    if accuracy > commonest or commonest == 1:
        return None
    return (
        f"The labels are right on {accuracy:.0%} of the rows, and the commonest class alone on {commonest:.0%}. "
        "The models are poor, or the labels were misread and the churn is wrong too. Check the classes' order."
    )


def _flips(labels: HostArray, targets: HostArray | None, rows: HostArray | None) -> tuple[Flip, ...]:
    flips = []
    for index in np.flatnonzero((labels != labels[0]).any(axis=0)):
        given, counts = np.unique(labels[:, index], return_counts=True)
        row, share = int(index if rows is None else rows[index]), float((len(labels) - counts.max()) / len(labels))
        flips.append(
            Flip(row, share, given[counts.argmax()].item(), None if targets is None else targets[index].item())
        )
    return tuple(sorted(flips, key=lambda flip: (-flip.share, flip.row)))
