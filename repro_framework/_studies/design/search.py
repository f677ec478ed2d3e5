"""A local search over tables of coefficients, for the least worst deviation at a given worst gap.

It minimises log deviation + 30 max(0, log(gap/target)), whose kinks BFGS with a weak Wolfe line search copes with.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..._interfaces.arrays import HostArray
from .floor import floor
from .programs import log_deviation, log_gap

_PENALTY = 30.0
_MARGIN = 1.5e-4  # under the target, since a certificate errs upwards by up to 1e-4
_AT_THE_FLOOR = 1.002
_PATIENCE, _GAIN = 100, 1e-3  # a start is given up after so many evaluations that gain no more than this
_DECREASE, _CURVATURE, _LINE_STEPS = 1e-4, 0.9, 24
_BISECTIONS = 16
_NUDGE = 0.01


@dataclass(frozen=True, eq=False)
class Found:
    """The best `table` that met the gap. It has `settled` unless the budget of evaluations ended the search."""

    table: HostArray
    evaluations: int
    settled: bool


def search(gap: float, known: Sequence[HostArray], budget: int, progress: Callable[[float], None]) -> Found:
    """`known` are tables to start from, of which at least one meets the `gap`."""
    objective = _Objective(gap * (1 - _MARGIN), len(known[0]), budget, progress)
    gaps = [math.exp(log_gap(table).log) for table in known]
    starts = [
        _shrunk(table, objective.target) for table, own in zip(known, gaps, strict=True) if own <= objective.target
    ]
    if not starts:  # the gap is the least one, to within the margin
        return Found(known[int(np.argmin(gaps))], 0, settled=True)
    points = [objective.point_of(table) for table in starts]
    random = np.random.default_rng(0)
    for _, place in sorted((objective(point)[0], place) for place, point in enumerate(points)):
        point, least = points[place], math.inf
        # A start lies on the penalty's kink, and so does the end of a descent. BFGS must begin off it.
        while not objective.is_done:
            value, point = _descend(objective, point * (1 - _NUDGE * random.random(len(point))))
            if not value < least - _GAIN:
                break
            least = value
    return Found(objective.best if objective.best.size else starts[0], objective.evaluations, not objective.is_spent)


class _Objective:
    """A point holds each step's own coefficients, the differences of the table's rows, which are of similar size."""

    def __init__(self, target: float, T: int, budget: int, progress: Callable[[float], None]) -> None:
        self.target, self._T, self._budget, self._progress = target, T, budget, progress
        self.evaluations, self.best, self._least = 0, np.empty(0), math.inf

    @property
    def is_spent(self) -> bool:
        return self.evaluations >= self._budget and not self._is_at_the_floor

    @property
    def is_done(self) -> bool:
        return self.evaluations >= self._budget or self._is_at_the_floor

    @property
    def _is_at_the_floor(self) -> bool:
        return math.exp(self._least) <= _AT_THE_FLOOR * floor(self.target)

    def point_of(self, table: HostArray) -> HostArray:
        return np.asarray(np.diff(table, axis=0, prepend=0)[np.tril_indices(self._T)])

    def __call__(self, point: HostArray) -> tuple[float, HostArray]:
        self.evaluations += 1
        self._progress(min(self.evaluations / self._budget, 1.0))
        steps = np.zeros((self._T, self._T))
        steps[np.tril_indices(self._T)] = point
        table = steps.cumsum(axis=0)
        deviation, gap = log_deviation(table), log_gap(table)
        excess = gap.log - math.log(self.target)
        if excess <= 0 and deviation.log < self._least:
            self.best, self._least = table, deviation.log
        slope = deviation.slope + (_PENALTY * gap.slope if excess > 0 else 0.0)
        return deviation.log + _PENALTY * max(excess, 0.0), slope[::-1].cumsum(axis=0)[::-1][np.tril_indices(self._T)]


def _shrunk(table: HostArray, target: float) -> HostArray:
    """The table times the least factor that still meets the gap."""
    low, high = 0.0, 1.0
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (low, middle) if log_gap(middle * table).log <= math.log(target) else (middle, high)
    return high * table


def _descend(objective: _Objective, point: HostArray) -> tuple[float, HostArray]:
    """BFGS, until its line search finds no step, or it no longer gains."""
    value, slope = objective(point)
    inverse, marked, marked_at = np.eye(len(point)), value, objective.evaluations
    while math.isfinite(value) and (step := _line_search(objective, point, value, slope, -inverse @ slope)):
        move, value, following = step
        change = following - slope
        shear = np.eye(len(point)) - np.outer(move, change) / (move @ change)
        inverse = shear @ inverse @ shear.T + np.outer(move, move) / (move @ change)
        point, slope = point + move, following
        if value < marked - _GAIN:
            marked, marked_at = value, objective.evaluations
        elif objective.evaluations > marked_at + _PATIENCE:
            break
    return value, point


def _line_search(
    objective: _Objective, point: HostArray, value: float, slope: HostArray, direction: HostArray
) -> tuple[HostArray, float, HostArray] | None:
    """A move that lowers the value enough and flattens the slope, with the value and the slope at its end."""
    low, high, share, rate = 0.0, math.inf, 1.0, float(slope @ direction)
    for _ in range(_LINE_STEPS):
        if objective.is_done or not rate < 0:
            break
        reached, following = objective(point + share * direction)
        if not reached <= value + _DECREASE * share * rate:
            high = share
        elif following @ direction < _CURVATURE * rate:
            low = share
        else:
            return share * direction, reached, following
        share = 2 * low if high == math.inf else (low + high) / 2
    return None
