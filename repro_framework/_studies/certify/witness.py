"""A smooth cost and errors that attain a worst case, as plain arrays."""

from dataclasses import dataclass

import numpy as np

from ..._interfaces.arrays import HostArray


@dataclass(frozen=True, kw_only=True, eq=False)
class Witness:
    """The cost has these `gradients` and `values` at these `points`, of which the first is its optimum.

    The reference start is 0, and the cost curves by at least `curvature` everywhere. With delta = 1, one run's k-th
    error is `common[k] + errors[k]`, and the other's `common[k] - errors[k]`. `asked_at[:, k]` is where they meet it.
    """

    points: HostArray
    gradients: HostArray
    values: HostArray
    curvature: float
    errors: HostArray
    common: HostArray
    asked_at: HostArray


def quadratic(curvature: float, errors: HostArray, asked_at: HostArray) -> Witness:
    """The cost (curvature/2)|x|^2, on which the runs mirror each other."""
    origin = np.zeros((1, errors.shape[1]))
    return Witness(
        points=origin,
        gradients=origin,
        values=np.zeros(1),
        curvature=curvature,
        errors=errors,
        common=0 * errors,
        asked_at=np.stack([asked_at, -asked_at]),
    )


def vectors_of(gram: HostArray) -> HostArray:
    """Rows with these inner products."""
    sizes, directions = np.linalg.eigh(gram)
    kept = sizes > 1e-14 * sizes.max()
    return np.asarray(directions[:, kept] * np.sqrt(sizes[kept]))


def interpolation_slack(points: HostArray, gradients: HostArray, values: HostArray, L: float, mu: float) -> HostArray:
    """A cost of the class has these values and gradients if no entry, one for each pair of points, is negative."""
    steps, changes = points[:, None] - points, gradients[:, None] - gradients
    curved = mu / 2 * np.square(steps).sum(axis=2) + np.square(changes - mu * steps).sum(axis=2) / (2 * (L - mu))
    return np.asarray(values[:, None] - values - (gradients * steps).sum(axis=2) - curved)
