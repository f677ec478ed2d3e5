"""Candidates for the minimiser of mean loss + (l2/2)|w|^2, by methods that share nothing with the runs being measured.

None is believed: `optimality` tests each, and asks for the next only if it fails.
"""

from collections.abc import Iterator

import numpy as np

from repro_framework import Array, Table

from . import losses
from .coordinates import Coordinates, newton_step, whiten
from .optimality import TOLERANCE, Proposal, least_linear_part

_ITERATIONS = 200


def solve_least_squares(table: Table, l2: float) -> Iterator[Proposal]:
    """The whitened Hessian is the identity, so one step solves it. Further steps remove that step's rounding."""
    whitened = whiten(table.features, l2)
    z, residuals = np.zeros(len(whitened.penalties)), -table.targets
    for _ in range(3):
        z = z - (residuals @ whitened.features / len(residuals) + whitened.penalties * z)
        residuals = whitened.features @ z - table.targets
    yield Proposal(whitened.to_weights @ z, residuals)


def solve_logistic(table: Table, l2: float) -> Iterator[Proposal]:
    rows, columns = table.features.shape
    # scikit-learn needs both classes and a matrix of columns by columns, and has one penalty for all columns, so they
    # cannot be scaled for it. Without a penalty it stops short on rows that are separable, or nearly so.
    if l2 > 0 and columns <= rows and np.ptp(table.targets) > 0:
        from sklearn.linear_model import LogisticRegression

        model = LogisticRegression(C=1 / (l2 * rows), fit_intercept=False, solver="newton-cholesky", tol=1e-13)
        weights = model.fit(table.features, table.targets).coef_[0]
        yield Proposal(weights, losses.logistic_slope(np, table.features @ weights, table.targets))
    yield _newton(whiten(table.features, l2), table.targets)
    if columns <= rows:  # whitening spreads an outlier over all columns, where it swamps the other rows' digits
        yield _newton(Coordinates(table.features, np.full(columns, l2), np.eye(columns)), table.targets)


def solve_hinge(table: Table, l2: float) -> Iterator[Proposal]:
    rows = table.features * table.targets[:, None]
    for found in _solve_piecewise_linear(rows, np.ones(len(rows)), 0.0, l2):
        yield Proposal(found.weights, found.slopes * table.targets)


def solve_absolute(table: Table, l2: float) -> Iterator[Proposal]:
    return _solve_piecewise_linear(table.features, table.targets, -1.0, l2)


def _newton(coordinates: Coordinates, targets: Array) -> Proposal:
    """Newton's method with backtracking. On separable rows with l2 = 0 it approaches the infimum, 0."""
    features, penalties = coordinates.features, coordinates.penalties

    def cost(z: Array) -> float:
        return float(losses.logistic(np, features @ z, targets).mean() + penalties @ z**2 / 2)

    z = np.zeros(len(penalties))
    for _ in range(_ITERATIONS):
        slopes = losses.logistic_slope(np, features @ z, targets)
        gradient = slopes @ features / len(targets) + penalties * z
        step = newton_step(coordinates, np.abs(slopes) * (1 - np.abs(slopes)), gradient)
        decrement = gradient @ step  # twice the gap, near the optimum
        size, here = 1.0, cost(z)
        # The slack lets the last steps through, whose gain is less than the cost's rounding.
        while size > 1e-12 and not cost(z - size * step) <= here * (1 + 1e-14) - size * decrement / 4:
            size /= 2
        if size <= 1e-12:
            break
        z = z - size * step
        if decrement < 1e-18:
            break
    return Proposal(coordinates.to_weights @ z, losses.logistic_slope(np, features @ z, targets))


def _solve_piecewise_linear(rows: Array, b: Array, floor: float, l2: float) -> Iterator[Proposal]:
    """Minimise (l2/2)|w|^2 + the mean over i of the largest a (b_i - <row_i, w>) for a in [floor, 1]."""
    if l2 == 0:
        yield from _linear_program(rows, b, floor)
    yield _interior_point_method(rows, b, floor, l2)
    if l2 > 0:  # a tiny penalty may not matter
        yield from _linear_program(rows, b, floor)


def _linear_program(rows: Array, b: Array, floor: float) -> Iterator[Proposal]:
    """The dual of the problem without a penalty."""
    from scipy.optimize import linprog

    sizes, unit = np.array([_typical_size(column) for column in rows.T]), _typical_size(b)
    dual = linprog(-b / unit, A_eq=(rows / sizes).T, b_eq=np.zeros(len(sizes)), bounds=(floor, 1.0))
    if dual.success:
        yield Proposal(-dual["eqlin"]["marginals"] * unit / sizes, -dual["x"])


def _interior_point_method(rows: Array, b: Array, floor: float, l2: float) -> Proposal:
    # scikit-learn's liblinear does not return its dual variables, without which its answer cannot be tested.
    whitened = whiten(rows, l2)
    at_start = np.maximum(b, floor * b).mean()
    best, best_gap = Proposal(np.zeros(rows.shape[1]), np.zeros(len(b))), np.inf
    for z, a in _interior_points(whitened, b, floor):
        residuals = b - whitened.features @ z
        cost = np.maximum(residuals, floor * residuals).mean() + whitened.penalties @ z**2 / 2
        gap = cost - a @ b / len(b) - least_linear_part(whitened, a, 2 * float(np.linalg.norm(z) + at_start))
        if gap < best_gap:
            best, best_gap = Proposal(whitened.to_weights @ z, -a), gap
        if gap <= TOLERANCE / 1000 * min(at_start, max(cost, 1.0)):
            break
    return best


def _typical_size(values: Array) -> float:
    """Not the largest: the solver takes entries under 1e-9 for zeros, so one outlier would erase its column."""
    sizes = np.abs(values[values != 0])
    return float(np.median(sizes)) if len(sizes) else 1.0


def _interior_points(whitened: Coordinates, b: Array, floor: float) -> Iterator[tuple[Array, Array]]:
    """Primal-dual path following. `room` is a's distance to its two limits, and `price` their multipliers."""
    rows = whitened.features
    m, d = rows.shape
    z, room, price = np.zeros(d), np.full((2, m), (1 - floor) / 2), np.full((2, m), np.abs(b).mean() + 1e-300)
    towards = np.array([[1.0], [-1.0]])  # how each room changes with a
    for _ in range(_ITERATIONS):
        a = np.clip(floor + room[0], floor, 1.0)
        yield z, a
        barrier = 0.2 * (room * price).mean()
        if not barrier > 1e-20 * np.abs(b).mean():
            return
        softness = 1 / (price / room).sum(axis=0)
        pull = b - rows @ z + barrier * (towards / room).sum(axis=0)
        z_step = newton_step(whitened, softness, (a + softness * pull) @ rows / m - whitened.penalties * z)
        room_step = towards * softness * (pull - rows @ z_step)
        price_step = (barrier - price * (room + room_step)) / room
        size = 1 / max(1.0, -min((room_step / room).min(), (price_step / price).min()) / 0.99)
        z, room, price = z + size * z_step, room + size * room_step, price + size * price_step
