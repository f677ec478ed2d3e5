"""The test that a solver's answer must pass before its value is called the optimum.

A convex loss lies above each of its tangents: loss(score) >= slope * score - conjugate(slope). So any choice of one
slope for each row gives a lower bound on the cost. An answer passes if its value meets such a bound.
"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from repro_framework import Array, Table

from .coordinates import Coordinates, newton_step, whiten

TOLERANCE = 1e-9
_TARGET_ROUNDING = 1e-13
_NEGLIGIBLE_SLOPE = 1e-9
_REACH = 10.0


@dataclass(frozen=True)
class Proposal:
    """What a solver proposes: weights, and the slope of each row's loss there."""

    weights: Array
    slopes: Array


@dataclass(frozen=True)
class Optimum:
    minimiser: Array
    value: float


@dataclass(frozen=True)
class Dual:
    """A loss's convex conjugate, from slopes and targets; and from targets, the least and the largest slope.

    `levels_off` says that the loss is flat far out on one side, as a classifier's is.
    """

    conjugate: Callable[[Array, Array], Array]
    limits: Callable[[Array], tuple[Array, Array]] | None = None
    levels_off: bool = False


def _logistic_conjugate(slopes: Array, targets: Array) -> Array:
    from scipy.special import entr

    return -entr(-slopes * targets) - entr(1 + slopes * targets)


def _against_the_label(targets: Array) -> tuple[Array, Array]:
    return np.minimum(-targets, 0.0), np.maximum(-targets, 0.0)


LOGISTIC = Dual(_logistic_conjugate, _against_the_label, levels_off=True)
HINGE = Dual(np.multiply, _against_the_label, levels_off=True)
HALF_SQUARE = Dual(lambda slopes, targets: slopes * targets + slopes**2 / 2)
ABSOLUTE = Dual(np.multiply, lambda targets: (-np.ones_like(targets), np.ones_like(targets)))


def first_optimal(
    candidates: Iterator[Proposal], value: Callable[[Array], Array], table: Table, l2: float, dual: Dual
) -> Optimum | None:
    """The first candidate that passes the test. `value` is the cost that the runs are scored by."""
    at_start = float(value(np.zeros((1, table.features.shape[1])))[0])
    # The test decides, so what a library says of its own convergence is of no use to the user.
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            for candidate in candidates:
                found = float(value(candidate.weights[None, :])[0])
                allowed = TOLERANCE * min(at_start, max(found, 1.0))
                steepness = _root_mean_square(candidate.slopes) if dual.limits is None else 1.0
                allowed += _TARGET_ROUNDING * steepness * _root_mean_square(table.targets)
                if not np.isfinite(found + allowed):
                    continue
                if found <= allowed:  # no loss is negative
                    return Optimum(candidate.weights, 0.0)
                if any(abs(found - bound) <= allowed for bound in _lower_bounds(candidate, table, l2, dual)):
                    return Optimum(candidate.weights, min(found, at_start))
        except np.linalg.LinAlgError:
            pass
    return None


def unknown_note(l2: float, standardized: bool) -> str:
    advice = "a larger fn.l2" if l2 > 0 else "fn.l2 above 0"
    if not standardized:
        advice = f"data.standardize=true, or {advice}"
    return (
        f"The solver's answer could not be shown to lie within {TOLERANCE:g} of the optimum, so it is not used. This "
        f"happens when columns are nearly collinear or hold extreme values, and the penalty is weak. Try {advice}."
    )


def least_linear_part(whitened: Coordinates, slopes: Array, reach: float) -> float:
    """The least value of mean(slopes * scores) + the penalty, where no coordinate exceeds `reach`.

    Without such a limit, the rounding of the slopes alone would take an unpenalised coordinate to minus infinity.
    """
    pull = np.abs(slopes @ whitened.features) / len(slopes)
    distance = np.minimum(pull / np.maximum(whitened.penalties, np.finfo(float).tiny), reach)
    return float(np.sum(whitened.penalties * distance**2 / 2 - pull * distance))


def _lower_bounds(candidate: Proposal, table: Table, l2: float, dual: Dual) -> Iterator[float]:
    """The cheapest first."""
    rows = len(table.targets)
    slopes = _within_limits(candidate.slopes, table.targets, dual)
    if l2 > 0:
        pull = slopes @ table.features / rows
        yield float(-dual.conjugate(slopes, table.targets).mean() - pull @ pull / (2 * l2))
    if not isinstance(table.features, np.ndarray):  # the others would make sparse rows dense
        return

    # Leaving out a row can only lower the cost. If an outlier that is fitted already stayed in, it would set its
    # column's scale, and hide what the other rows could still gain.
    active = np.full(rows, True)
    if dual.levels_off:
        active = np.abs(slopes) > _NEGLIGIBLE_SLOPE * np.abs(slopes).max()
    if not active.any():
        return
    share = float(active.mean())
    features, targets, slopes = table.features[active], table.targets[active], slopes[active]
    whitened, scores = whiten(features, l2 / share), features @ candidate.weights
    z = scores @ whitened.features / len(scores) + l2 / share * candidate.weights @ whitened.to_weights
    # The bound is tight only if the slopes balance the penalty, so move those that have room until they do.
    room = np.ones(len(slopes))
    if dual.limits is not None:
        least, largest = dual.limits(targets)
        room = (slopes - least) * (largest - slopes)
    imbalance = slopes @ whitened.features / len(slopes) + whitened.penalties * z
    balanced = slopes - room * (whitened.features @ newton_step(whitened, room, imbalance))
    reach = _REACH * (float(np.linalg.norm(z)) + _root_mean_square(targets))
    for tried in (slopes, _within_limits(balanced, targets, dual)):
        yield share * (least_linear_part(whitened, tried, reach) - float(dual.conjugate(tried, targets).mean()))


def _within_limits(slopes: Array, targets: Array, dual: Dual) -> Array:
    return slopes if dual.limits is None else np.clip(slopes, *dual.limits(targets))


def _root_mean_square(values: Array) -> float:
    return float(np.sqrt(np.square(values).mean()))
