"""The ladder of equations (D.6) and (D.7), which turns an error of any size into a kick of size 1.

For x, y, z in R^n and weights a_j = 2^-j (from j = 0), it is the largest of 0 and, for each i, the two pieces

    max(y_i, 0) + sum_{j<i} a_j |x_j| + a_i x_i        max(z_i, 0) + sum_{j<i} a_j |x_j| - a_i x_i.

The earliest wins a tie, and the slope of max(v, 0) at 0 is 1.
"""

import numpy as np

from repro_framework import Array, namespace

LADDER_G_SQUARED = 7 / 3


def ladder_weights(n: int) -> Array:
    return np.ldexp(1.0, -np.arange(n))  # they underflow to 0, where 1/2^j would overflow


def ladder_value(x: Array, y: Array, z: Array, weights: Array) -> Array:
    xp = namespace(x)
    below = xp.cumulative_sum(weights * xp.abs(x), axis=1, include_initial=True)[:, :-1]
    pieces = below + xp.maximum(xp.maximum(y, 0.0) + weights * x, xp.maximum(z, 0.0) - weights * x)
    return xp.max(pieces, axis=1)  # at least 0, since one of the first two pieces is


def ladder_gradient(x: Array, y: Array, z: Array, weights: Array, rungs: Array) -> list[Array]:
    """The subgradient's blocks for x, y and z. `rungs` is 0..n-1."""
    xp = namespace(x)
    # Comparing the pieces' values loses the winner after about 50 steps in float64. While no y or z is positive,
    # the winner is exactly the piece at the last nonzero x_i that has its sign.
    last = rungs == xp.max(xp.where(x != 0, rungs, -1), axis=1, keepdims=True)
    y_piece, z_piece = last & (x > 0), last & (x < 0)
    x_slope = xp.sign(x)
    if not isinstance(x, np.ndarray) or y.max() > 0 or z.max() > 0:  # on a GPU, asking would stall the queue
        y_piece, z_piece, x_slope = _best_piece(x, y, z, weights, rungs, y_piece, z_piece)
    return [weights * x_slope, xp.astype(y_piece & (y >= 0), x.dtype), xp.astype(z_piece & (z >= 0), x.dtype)]


def _best_piece(
    x: Array, y: Array, z: Array, weights: Array, rungs: Array, y_piece: Array, z_piece: Array
) -> tuple[Array, Array, Array]:
    """Set that piece against those whose y_i or z_i is positive, each scored by its value less sum_j a_j |x_j|."""
    xp = namespace(x)
    reversed_terms = xp.flip(weights * xp.abs(x), axis=1)
    above = xp.flip(xp.cumulative_sum(reversed_terms, axis=1, include_initial=True)[:, :-1], axis=1)

    def best(lift: Array, against: Array, incumbent: Array) -> tuple[Array, Array]:
        score = xp.maximum(lift, 0.0) - above - 2 * weights * xp.maximum(against, 0.0)
        score = xp.where(incumbent | (lift > 0), score, -np.inf)
        return xp.max(score, axis=1, keepdims=True), xp.argmax(score, axis=1, keepdims=True)

    (y_score, y_rung), (z_score, z_rung) = best(y, -x, y_piece), best(z, x, z_piece)
    y_wins = (y_score > z_score) | ((y_score == z_score) & (y_rung <= z_rung))
    rung = xp.where(xp.maximum(y_score, z_score) > -np.inf, xp.where(y_wins, y_rung, z_rung), -1)
    y_piece, z_piece = (rungs == rung) & y_wins, (rungs == rung) & ~y_wins
    x_slope = xp.where(rungs < rung, xp.sign(x), xp.astype(y_piece, x.dtype) - xp.astype(z_piece, x.dtype))
    return y_piece, z_piece, x_slope
