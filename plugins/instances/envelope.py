"""A smooth convex function through given values and gradients: the Moreau envelope of a maximum of planes."""

import numpy as np

from repro_framework import Array, Function, namespace

_RESOLUTION = 1e-15  # of the planes' heights, relative to the terms that they are made of
_RIDGE = 1e-14
_STEPS_A_PLANE = 20


class Envelope(Function):
    """It is convex and L-smooth whatever the data are, and passes through them if any such function does.

    `points` and `slopes` have shape (planes, d). Its gradient is the mean of the slopes under the weights w that
    maximise w'heights(x) - |w'slopes|^2/(2L), and its value is that maximum.
    """

    def __init__(self, points: Array, slopes: Array, values: Array, L: float) -> None:
        self.start, self.slopes = np.zeros(points.shape[1]), slopes
        self.coupling = slopes @ slopes.T / L
        self.halves = np.diag(self.coupling) / 2
        self.offsets = values - (slopes * points).sum(axis=1) + self.halves
        self.planes, self.identity = np.arange(len(points)), np.eye(len(points))
        self.size = float(self.coupling.max()) or 1.0
        # On weights that sum to 1, a constant adds nothing. The ridge covers slopes that depend on each other.
        self.system = self.coupling + self.size * (1 + _RIDGE * self.identity)

    def value(self, x: Array) -> Array:
        heights = x @ self.slopes.T + self.offsets
        weights = self._weights(heights)
        return namespace(x).sum(weights * (heights - weights @ self.coupling / 2), axis=1)

    def gradient(self, x: Array) -> Array:
        return self._weights(x @ self.slopes.T + self.offsets) @ self.slopes

    def _weights(self, heights: Array) -> Array:
        """An active-set method on the simplex, from its best corner."""
        xp = namespace(heights)
        weights = xp.astype(self._highest(heights - self.halves), heights.dtype)
        enough = _RESOLUTION * (xp.max(xp.abs(heights), axis=1, keepdims=True) + self.size)
        may_grow = enough > 0
        for _ in range(_STEPS_A_PLANE * self.planes.shape[0]):
            gains = heights - weights @ self.coupling
            gains = gains - xp.sum(weights * gains, axis=1, keepdims=True)
            unfinished = xp.max(gains, axis=1, keepdims=True) > enough
            if not xp.any(unfinished):
                break
            move = self._newton(gains, (weights > 0) | (self._highest(gains) & may_grow))
            room = xp.where(move < 0, weights / xp.where(move < 0, -move, 1.0), 2.0)
            share = xp.minimum(xp.min(room, axis=1, keepdims=True), 1.0)
            moved = xp.where(room <= share, 0.0, weights + share * move)
            weights = xp.where(unfinished, moved / xp.sum(moved, axis=1, keepdims=True), weights)
            may_grow = share == 1
        return weights

    def _highest(self, rows: Array) -> Array:
        return namespace(rows).argmax(rows, axis=1)[:, None] == self.planes

    def _newton(self, gains: Array, active: Array) -> Array:
        """The change in the active weights, of sum 0, that levels their gains."""
        xp = namespace(gains)
        system = xp.where(active[:, :, None] & active[:, None, :], self.system, self.identity)
        sides = xp.stack([xp.where(active, gains, 0.0), xp.astype(active, gains.dtype)], axis=2)
        solved = xp.linalg.solve(system, sides)
        sums = xp.sum(solved, axis=1, keepdims=True)
        return solved[:, :, 0] - solved[:, :, 1] * sums[:, :, 0] / sums[:, :, 1]
