"""What no method can beat, on convex costs with L = R = 1."""

import math

import numpy as np

from ..._interfaces.arrays import HostArray


def least_gap(T: int) -> float:
    """The least worst gap of any first-order method with T gradients (Drori, 2017). OGM attains it."""
    theta = 1.0
    for t in range(1, T + 1):
        theta = (1 + math.sqrt(1 + (8 if t == T else 4) * theta**2)) / 2
    return 1 / (2 * theta**2)


def floor(gap: float) -> float:
    """The least worst deviation, over delta^2, of a method with this worst gap for which `has_floor` holds.

    Let the output's coefficients sum to S. A constant error along a flat direction gives a deviation of 4 S^2. A Huber
    cost of slope 1/(2S + 1) leaves the gap 1/(4S + 2), if no query passes the end of its straight part.
    """
    return max(1 / (2 * gap) - 1, 0.0) ** 2


def has_floor(table: HostArray) -> bool:
    """Whether no query's coefficients sum to more than twice the output's."""
    sums = table.sum(axis=1)
    return bool(np.max(sums) <= 2 * sums[-1])
