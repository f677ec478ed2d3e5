"""Coordinates in which a linear model's cost is well conditioned, whatever the units of its columns."""

from dataclasses import dataclass

import numpy as np

from repro_framework import Array

_ROUNDING = 1e-13  # scaled columns that are collinear within this are taken to be exactly so


@dataclass(frozen=True)
class Coordinates:
    """The same cost in z, where w = to_weights @ z: scores features @ z, and penalty sum(penalties * z^2)/2."""

    features: Array
    penalties: Array
    to_weights: Array


def whiten(features: Array, l2: float) -> Coordinates:
    """Orthogonal columns, each with a mean square and a penalty that add up to 1."""
    rows, columns = features.shape
    if l2 > 0 and columns > rows:
        return _whiten_in_the_rows_span(features, l2)
    stacked = np.linalg.qr(features, mode="r") / np.sqrt(rows)
    if l2 > 0:
        stacked = np.vstack([stacked, np.sqrt(l2) * np.eye(columns)])
    sizes = np.abs(stacked).max(axis=0)
    sizes[sizes == 0] = 1.0
    _, singular_values, directions = np.linalg.svd(stacked / sizes, full_matrices=False)
    kept = singular_values > _ROUNDING * singular_values[0]
    to_weights = directions[kept].T / singular_values[kept] / sizes[:, None]
    penalties = np.zeros(to_weights.shape[1])
    if l2 > 0:
        _, roots, rotation = np.linalg.svd(np.sqrt(l2) * to_weights, full_matrices=False)
        to_weights, penalties = to_weights @ rotation.T, roots**2
    return Coordinates(features @ to_weights, penalties, to_weights)


def _whiten_in_the_rows_span(features: Array, l2: float) -> Coordinates:
    """The minimiser lies there, so a wide table needs no matrix of columns by columns."""
    from scipy.linalg import qr

    # With the largest columns first, and pivoting, the small ones keep their digits.
    order = np.argsort(-np.abs(features).max(axis=0))
    basis = qr(features.T[order], mode="economic", pivoting=True)[0][np.argsort(order)]
    narrow = whiten(features @ basis, l2)
    return Coordinates(narrow.features, narrow.penalties, basis @ narrow.to_weights)


def _solve_semidefinite(matrix: Array, vector: Array) -> Array:
    """Solve a positive semidefinite system that may be singular, or have rows on very different scales."""
    scale = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1.0))
    return np.linalg.lstsq(matrix / np.outer(scale, scale), vector / scale)[0] / scale


def newton_step(coordinates: Coordinates, curvatures: Array, gradient: Array) -> Array:
    """The inverse Hessian times `gradient`, where `curvatures` are the second derivatives of the rows' losses."""
    features = coordinates.features
    hessian = (features.T * curvatures) @ features / len(features) + np.diag(coordinates.penalties)
    return _solve_semidefinite(hessian, gradient)
