"""Candidates for the minimiser on sparse rows, from products with the rows alone. They need l2 > 0.

As with the dense solvers, none is believed until `optimality` has tested it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from repro_framework import Array, Table

from . import losses
from .optimality import Proposal

_MOST_DENSE_NUMBERS, _MOST_DENSE_WORK = 10**7, 10**10
_MOST_PRODUCTS = 30_000  # with the Hessian, after which the optimum is left unknown
_NEWTON_STEPS, _ROUNDS = 60, 60

_Derivatives = Callable[[Array], tuple[Array, Array]]
"""From the rows' scores to their losses' slopes and curvatures."""


def dense_if_small(table: Table) -> Table:
    """The dense solvers are the surer ones, and need no penalty."""
    if isinstance(table.features, np.ndarray):
        return table
    rows, columns = table.features.shape
    is_small = rows * columns <= _MOST_DENSE_NUMBERS and rows * columns * min(rows, columns) <= _MOST_DENSE_WORK
    return Table(table.features.toarray(), table.targets) if is_small else table


def solve_least_squares(table: Table, l2: float) -> Iterator[Proposal]:
    return _solve_smooth(table, l2, lambda scores: (scores - table.targets, np.ones(len(scores))))


def solve_logistic(table: Table, l2: float) -> Iterator[Proposal]:
    def derivatives(scores: Array) -> tuple[Array, Array]:
        slopes = losses.logistic_slope(np, scores, table.targets)
        return slopes, np.abs(slopes) * (1 - np.abs(slopes))

    return _solve_smooth(table, l2, derivatives)


def solve_hinge(table: Table, l2: float) -> Iterator[Proposal]:
    return _solve_piecewise_linear(table, l2, np.minimum(-table.targets, 0.0), np.maximum(-table.targets, 0.0))


def solve_absolute(table: Table, l2: float) -> Iterator[Proposal]:
    return _solve_piecewise_linear(table, l2, -1.0, 1.0)


def _solve_smooth(table: Table, l2: float, derivatives: _Derivatives) -> Iterator[Proposal]:
    weights = _Newton(table.features, l2).minimise(derivatives, np.zeros(table.features.shape[1]), 1e-11)
    yield Proposal(weights, derivatives(table.features @ weights)[0])


def _solve_piecewise_linear(table: Table, l2: float, least: Array, largest: Array) -> Iterator[Proposal]:
    """The method of multipliers, for a loss whose slope jumps from `least` to `largest` at the target.

    Each round rounds off the kink around the last round's slopes, more sharply, and minimises that smooth cost.
    """

    def derivatives(before: Array, sharpness: float, scores: Array) -> tuple[Array, Array]:
        free = before + sharpness * (scores - table.targets)
        return np.clip(free, least, largest), sharpness * ((least < free) & (free < largest))

    newton, weights = _Newton(table.features, l2), np.zeros(table.features.shape[1])
    slopes, sharpness = np.zeros(len(table.targets)), 0.1 / (float(np.abs(table.targets).mean()) or 1.0)
    for _ in range(_ROUNDS):
        smoothed = partial(derivatives, slopes, sharpness)
        weights = newton.minimise(smoothed, weights, 1e-3)
        slopes, sharpness = smoothed(table.features @ weights)[0], 2 * sharpness
        yield Proposal(weights, slopes)
        if newton.products > _MOST_PRODUCTS:
            return


@dataclass
class _Newton:
    """Newton's method with conjugate gradients, and an exact line search. It counts its `products`."""

    features: Any
    l2: float
    products: int = 0

    def minimise(self, derivatives: _Derivatives, weights: Array, reduction: float) -> Array:
        """Until the gradient has shrunk by the factor `reduction`."""
        features, first = self.features, None
        for _ in range(_NEWTON_STEPS):
            scores = features @ weights
            slopes, curvatures = derivatives(scores)
            gradient = slopes @ features / len(slopes) + self.l2 * weights
            size = float(np.linalg.norm(gradient))
            first = first or size
            if not size > reduction * first or self.products > _MOST_PRODUCTS:
                break
            step = self._step(curvatures, gradient)
            weights = weights + self._length(derivatives, weights, scores, step) * step
        return weights

    def _step(self, curvatures: Array, gradient: Array) -> Array:
        from scipy.sparse import diags_array
        from scipy.sparse.linalg import LinearOperator, cg

        curved = np.flatnonzero(curvatures)
        rows, factors = self.features[curved], curvatures[curved] / len(curvatures)
        columns = rows.T

        def hessian_times(vector: Array) -> Array:
            self.products += 1
            return columns @ (factors * (rows @ vector)) + self.l2 * vector

        # The bare diagonal would spread out the many eigenvalues that equal l2, where rows are fewer than columns.
        diagonal = factors @ rows**2 + self.l2
        scales = diags_array(1 / np.maximum(diagonal, np.median(diagonal)))
        hessian = LinearOperator((len(gradient), len(gradient)), matvec=hessian_times, dtype=float)
        return cg(hessian, -gradient, rtol=1e-2, maxiter=_MOST_PRODUCTS // 20, M=scales)[0]

    def _length(self, derivatives: _Derivatives, weights: Array, scores: Array, step: Array) -> float:
        """Where the cost's slope along the step is 0, up to 1. Slopes keep their digits after values have lost them."""
        from scipy.optimize import brentq

        change, across, square = self.features @ step, float(weights @ step), float(step @ step)

        def slope(length: float) -> float:
            slopes = derivatives(scores + length * change)[0]
            return float(slopes @ change) / len(change) + self.l2 * (across + length * square)

        if not slope(0.0) < 0:
            return 0.0
        return float(brentq(slope, 0.0, 1.0, rtol=1e-3, disp=False)) if slope(1.0) > 0 else 1.0
