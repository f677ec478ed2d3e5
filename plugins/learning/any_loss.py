"""The optimum of mean loss + (l2/2)|w|^2, for a convex loss of which only the value and the slope are known.

The loss lies above each of its tangents. So one tangent for each row gives a quadratic under the cost, whose least
value is known. A point is accepted only if its cost meets such a bound.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from repro_framework import Array, Table

from .optimality import TOLERANCE, Optimum

Entrywise = Callable[[Array, Array], Array]

_MOST_COLUMNS = 2000  # for Newton's method, which solves a system of that size
_ROUNDS, _NEWTON_STEPS, _BISECTIONS = 30, 40, 64


@dataclass(frozen=True)
class _Candidate:
    """Each row's tangent touches its loss at the score in `anchors`, and has the slope in `slopes`."""

    weights: Array
    anchors: Array
    slopes: Array


@np.errstate(all="ignore")
def certified_optimum(value: Entrywise, slope: Entrywise, table: Table, l2: float) -> Optimum | None:
    """None if no candidate passes. `l2` is above 0."""
    features, targets = table.features, table.targets
    for candidate in _candidates(value, slope, features, targets, l2):
        weights, slopes = candidate.weights, candidate.slopes
        found = float(value(features @ weights, targets).mean() + l2 / 2 * weights @ weights)
        pull = slopes @ features / len(targets)
        bound = (value(candidate.anchors, targets) - slopes * candidate.anchors).mean() - pull @ pull / (2 * l2)
        if np.isfinite(found) and abs(found - bound) <= TOLERANCE * max(1.0, abs(found)):
            return Optimum(weights, found)
    return None


def _candidates(value: Entrywise, slope: Entrywise, features: Array, targets: Array, l2: float) -> Iterator[_Candidate]:
    from scipy.optimize import minimize

    def cost(weights: Array, /, *_: Any, **__: Any) -> tuple[float, Array]:
        scores = features @ weights
        gradient = slope(scores, targets) @ features / len(targets) + l2 * weights
        return value(scores, targets).mean() + l2 / 2 * weights @ weights, gradient

    weights = minimize(cost, np.zeros(features.shape[1]), jac=True, method="L-BFGS-B", tol=1e-15).x
    yield _Candidate(weights, features @ weights, slope(features @ weights, targets))
    if isinstance(features, np.ndarray) and features.shape[1] <= _MOST_COLUMNS:
        yield from _method_of_multipliers(slope, features, targets, l2, np.nan_to_num(weights))


def _method_of_multipliers(
    slope: Entrywise, features: Array, targets: Array, l2: float, weights: Array
) -> Iterator[_Candidate]:
    """For a loss with kinks, where the slopes at the optimum lie between the two that `slope` can return.

    Each round minimises the cost with each loss replaced by its Moreau envelope, which is smooth, by Newton's method.
    """
    rows, columns = features.shape
    multipliers, width = slope(features @ weights, targets), 1.0

    def smoothed(at: Array) -> tuple[_Candidate, Array]:
        candidate = _Candidate(at, *_proximal(slope, features @ at + width * multipliers, targets, width))
        return candidate, candidate.slopes @ features / rows + l2 * at

    for _ in range(_ROUNDS):
        candidate, gradient = smoothed(weights)
        for _ in range(_NEWTON_STEPS):
            if not gradient @ gradient / (2 * l2) > TOLERANCE / 1000:
                break
            centres, nudge = features @ weights + width * multipliers, 1e-4 * width
            curvatures = np.maximum(_proximal(slope, centres + nudge, targets, width)[1] - candidate.slopes, 0) / nudge
            hessian = (features.T * curvatures) @ features / rows + l2 * np.eye(columns)
            if not np.isfinite(hessian).all():
                return
            step = np.linalg.lstsq(hessian, gradient)[0]
            descent = gradient @ step
            for size in 0.5 ** np.arange(40):  # until it no longer overshoots the least value along the line
                candidate, gradient = smoothed(weights - size * step)
                if gradient @ step >= -1e-3 * descent:
                    break
            weights = candidate.weights
        yield candidate
        multipliers, width = candidate.slopes, max(width / 4, 1e-5)


def _proximal(slope: Entrywise, centres: Array, targets: Array, width: float) -> tuple[Array, Array]:
    """For each row the score p with (centre - p)/width among the loss's slopes at p, and that slope, by bisection."""
    low, high = centres - 1.0, centres + 1.0
    for _ in range(_BISECTIONS):
        too_high, too_low = (
            sign * (end + width * slope(end, targets) - centres) > 0 for sign, end in ((1, low), (-1, high))
        )
        if not (too_high.any() or too_low.any()):
            break
        low, high = np.where(too_high, 3 * low - 2 * high, low), np.where(too_low, 3 * high - 2 * low, high)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        is_above = middle + width * slope(middle, targets) > centres
        low, high = np.where(is_above, low, middle), np.where(is_above, middle, high)
    # Clipped, so that it is a true slope there even if the bisection fell short, or the bound would not be one.
    slopes = np.clip((centres - low) / width, slope(low, targets), slope(high, targets))
    return low, np.where(high - low <= 1e-13 * (1 + np.abs(low)), slopes, slope(low, targets))
