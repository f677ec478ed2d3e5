"""A table's worst gap and worst deviation, with their derivatives in its coefficients.

The costs are convex with L = 1, and x_t = x_0 - sum over i < t of table[t - 1, i] g(x_i). These solves are quick and
unchecked: they only steer the search, whose answer study=certify's own programs then certify.
"""

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from ..._interfaces.arrays import HostArray

_TOLERANCE = 1e-7


@dataclass(frozen=True, eq=False)
class Sloped:
    """The logarithm of a worst case, and its derivative in each entry of the table. A failed solve gives infinity."""

    log: float
    slope: HostArray


def log_gap(table: HostArray) -> Sloped:
    """With exact gradients and R = 1. The vectors are x_0 - x* and the gradients at x_0..x_T."""
    n = len(table) + 1
    places = np.zeros((n + 1, n + 1))  # the last row is the optimum
    places[:n, 0], places[1:n, 1:n] = 1.0, -table
    gradients, values = np.eye(n + 1, k=1), np.eye(n + 1, n)
    i, j = np.array(list(permutations(range(n + 1), 2))).T
    changes = gradients[i] - gradients[j]
    forms = _outer(gradients[j], places[i] - places[j]) + _outer(changes, changes) / 2
    radius = np.diag(np.eye(n + 1)[0])
    plus = np.vstack([np.zeros(n), values[j] - values[i]])
    found = _solve(np.concatenate([[radius], forms]), np.eye(1, len(plus))[0], 0 * radius, plus, n**2 * values[n - 1])
    if found is None:
        return Sloped(np.inf, 0 * table)
    value, multipliers, gram = found
    weights = np.zeros((n + 1, n + 1))
    weights[i, j] = multipliers[1:]
    by_place = weights.sum(axis=0)[:, None] * gradients - weights @ gradients
    return Sloped(float(np.log(value / n**2)), np.tril(-by_place[1:n] @ gram[:, 1:n]) / value)


def log_deviation(table: HostArray) -> Sloped:
    """Under gradient errors of delta = 1, for any R.

    The vectors are half the two runs' differences: in each error, and in the gradients at x_1..x_(T-1), each scaled.
    """
    T = len(table)
    sizes = np.abs(table).sum(axis=1)
    axes = np.eye(2 * T - 1)
    errors, gradients = axes[:T], np.vstack([0 * axes[:1], sizes[:-1, None] * axes[T:]])
    halves = -table @ (errors + gradients)
    if not sizes.min() > 0:
        return Sloped(np.inf, 0 * table)
    cocoercive = _outer(axes[T:], axes[T:] - halves[:-1] / sizes[:-1, None])
    output = halves[-1] / sizes[-1]
    limits = (np.arange(2 * T - 1) < T).astype(float)
    forms = np.concatenate([_outer(errors, errors), cocoercive])
    found = _solve(forms, limits, np.outer(output, output), np.zeros((len(limits), 0)), np.zeros(0))
    if found is None:
        return Sloped(np.inf, 0 * table)
    value, multipliers, gram = found
    by_half = np.vstack([multipliers[T:, None] * axes[T:], 2 * output]) / sizes[:, None]
    return Sloped(float(np.log(4 * value * sizes[-1] ** 2)), np.tril(-by_half @ gram @ (errors + gradients).T) / value)


def _outer(first: HostArray, second: HostArray) -> HostArray:
    """For each pair of rows, the symmetric form of their inner product."""
    products = first[:, :, None] * second[:, None, :]
    return np.asarray((products + products.transpose(0, 2, 1)) / 2)


def _solve(
    forms: HostArray, limits: HostArray, target: HostArray, plus: HostArray, reward: HostArray
) -> tuple[float, HostArray, HostArray] | None:
    """Maximise <target, G> + reward'f, where <forms[k], G> + plus[k]'f <= limits[k] and G is a Gram matrix.

    It returns the value, the constraints' multipliers, and G. Clarabel is called directly, since CVXPY would take
    longer to pose the program than Clarabel to solve it.
    """
    import clarabel
    from scipy.sparse import csc_matrix

    m, n = len(limits), len(target)
    rows, columns = np.tril_indices(n)  # Clarabel's order
    stretch = np.where(rows == columns, 1.0, np.sqrt(2))
    matrix = csc_matrix(np.vstack([plus.T, -np.eye(m), -(forms[:, rows, columns] * stretch).T]))
    sides = np.concatenate([reward, np.zeros(m), -target[rows, columns] * stretch])
    cones = [clarabel.ZeroConeT(len(reward)), clarabel.NonnegativeConeT(m), clarabel.PSDTriangleConeT(n)]
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads, settings.max_iter = False, 1, 60
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = _TOLERANCE
    settings.chordal_decomposition_enable = False
    solution = clarabel.DefaultSolver(csc_matrix((m, m)), limits, matrix, sides, cones, settings).solve()
    if str(solution.status) not in ("Solved", "AlmostSolved") or not solution.obj_val > 0:
        return None
    gram = np.zeros((n, n))
    gram[rows, columns] = gram[columns, rows] = np.array(solution.z)[-len(rows) :] / stretch
    return float(solution.obj_val), np.array(solution.x), gram
