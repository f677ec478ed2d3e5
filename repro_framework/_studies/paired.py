"""Whether two measurements on the same draws differ.

Run r of both saw the same random numbers, so their errors are correlated, and overlapping intervals say little.
The jackknife here leaves run r out of both at once.
"""

import math
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np

from .._engine.backend import NUMPY
from .._interfaces.arrays import HostArray
from .._measurement.comparison import Comparison, severity
from .._measurement.preparation import prepare
from .._measurement.result import Result
from .._measurement.scoring import Scorer
from .._measurement.spec import Spec
from .._measurement.statistics import distances_by_run, t_quantile

Order = Literal["lower", "higher", "tied"]

_SUPREMUM_RESOLUTION = 1e-3  # the search for an adversary's error stops at about this precision
_DIGITS = 9  # beyond these, rounding decides
_GAP_ROUNDING = 1e-12  # relative to the optimum, or to eps where that is larger


@dataclass(frozen=True, eq=False)
class Replicates:
    """A value, and the same without each run in turn: None for a supremum, which has no sampling error."""

    value: float
    without_each: HostArray | None = None

    @property
    def level(self) -> float:
        return float(f"{self.value:.{_DIGITS}g}")


def order(a: Replicates, b: Replicates, tests: int = 1) -> Order:
    """How `a` stands to `b`. Of so many `tests`, with 95% confidence none finds an order that is not there."""
    if a.level == b.level:
        return "tied"
    if a.without_each is None or b.without_each is None:
        differ = not math.isclose(a.value, b.value, rel_tol=_SUPREMUM_RESOLUTION)
    else:
        first, second = np.append(a.without_each, a.value), np.append(b.without_each, b.value)
        if min(first.min(), second.min()) > 0:
            first, second = np.log(first), np.log(second)
        differences, n = first - second, len(a.without_each)
        differ = abs(differences[-1]) > t_quantile(n - 1, tests) * math.sqrt(n - 1) * differences[:-1].std()
    return "tied" if not differ else "lower" if a.value < b.value else "higher"


def replicates(spec: Spec, result: Result) -> tuple[Replicates, Replicates]:
    """Of the first metric, and of the gap or what stands in for it. What rounding could explain counts as 0."""
    deviation, gap = result.deviation.value, (result.gap or result.objective).value
    kept = (result.measurable, result.optimum is None or gap > _GAP_ROUNDING * max(abs(result.optimum), spec.eps))
    without = _without_each(spec, result) if result.aggregate == "expectation" else (None, None)
    first, second = (
        Replicates(value * keep, None if rest is None else rest * keep)
        for value, rest, keep in zip((deviation, gap), without, kept, strict=True)
    )
    return first, second


def _without_each(spec: Spec, result: Result) -> tuple[HostArray, HostArray]:
    comparison = Comparison.of(spec.oracle, spec.runs)
    scorer, n = _scorer(spec, result, comparison), comparison.copies
    outputs = scorer.outputs(result.outputs)
    view = next(iter(scorer.views(outputs).values()))
    groups = comparison.groups(view.values)
    pairs = list(combinations(groups, 2)) or [(groups[0], groups[0])]
    by_run = np.stack([distances_by_run(view, a, b) for a, b in pairs])
    values = outputs.values if result.optimum is None else np.maximum(outputs.values - result.optimum, 0.0)
    by_sign = np.stack(comparison.groups(values))
    return (
        ((by_run.sum(axis=1, keepdims=True) - 2 * by_run) / (n - 2)).max(axis=0),  # each run is in 2/n of the pairs
        ((by_sign.sum(axis=1, keepdims=True) - by_sign) / (n - 1)).max(axis=0),
    )


def _scorer(spec: Spec, result: Result, comparison: Comparison) -> Scorer:
    """For the cost that the result describes, since a class may hold several."""

    def mismatch(scorer: Scorer) -> float:
        values = scorer.outputs(result.outputs).values
        return severity(abs(comparison.worst_mean(values).value - result.objective.value))

    costs = [problem.function for problem in prepare(spec) if len(problem.function.start) == result.outputs.shape[1]]
    return min((Scorer(f, spec.metric, comparison, NUMPY) for f in costs), key=mismatch)
