"""Guesses for the search, from the cost's quadratic approximation. On a quadratic cost they are exact.

Along an eigenvector of the Hessian, a linear method turns the k-th gradient's error e_k into the change h_k e_k in
its output. A constant bias then gives |sum of h_k|, and the signs of the h_k give the most: the sum of |h_k|.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._engine.backend import NUMPY
from .._engine.choice import choose_engine
from .._engine.compiled.rule import is_plain_descent
from .._engine.loop import Callbacks
from .._engine.problem import Batch, Problem, SignSchedule
from .._engine.streams import Streams
from .._interfaces.arrays import Array, HostArray
from .._interfaces.function import Function
from .._interfaces.oracle import Oracle, Query

_MOST_EIGENVECTORS, _EIGENVECTORS_PER_UPDATE = 512, 32
_MOST_NUMBERS = 10**7  # in the eigenvectors
_MODEL_WORK = 3 * 10**7  # updates x slots x curvatures
_FEWEST_CURVATURES = 4
_NEGLIGIBLE = 1e-9  # of the largest response


@dataclass(frozen=True, eq=False)
class Guess:
    """A direction, and for each slot of the run a sign."""

    direction: HostArray
    signs: HostArray


def guesses(problem: Problem, point: HostArray, first: HostArray, slots: HostArray, engine: str) -> list[Guess]:
    """The best constant error on the model around `point`, and the best varying one if that does more.

    `engine` is the key's value. The model may compile where the cost itself does not.
    """
    curvatures, vectors = _eigenpairs(problem, point, first)
    constant = np.ones(slots.max() + 1)
    if is_plain_descent(problem) and problem.plan.steps.min() >= 0 and problem.plan.steps.max() * curvatures[-1] <= 1:
        return [Guess(vectors[0], constant)]  # no step overshoots, so no h_k changes sign, and the flattest wins

    affordable = max(_FEWEST_CURVATURES, _MODEL_WORK // (problem.setting.updates * len(constant)))
    chosen = np.linspace(0, len(curvatures) - 1, min(affordable, len(curvatures))).round().astype(int)
    try:
        responses = _responses(problem, curvatures[chosen], slots, engine)
    except Exception:  # a method need not run on a made-up cost, and the search goes on from random directions
        return []
    found = [Guess(vectors[chosen[np.abs(responses.sum(axis=0)).argmax()]], constant)]
    best = np.abs(responses).sum(axis=0).argmax()
    if (signs := helpful_signs(responses[:, best])).min() < 0:
        found.append(Guess(vectors[chosen[best]], signs))
    return found


def helpful_signs(responses: HostArray) -> HostArray:
    """The signs under which all responses add up. The largest, and those that rounding decides, get +1."""
    largest = responses[np.abs(responses).argmax()]
    return np.where(responses * np.sign(largest) < -_NEGLIGIBLE * abs(largest), -1.0, 1.0)


def _eigenpairs(problem: Problem, point: HostArray, first: HostArray) -> tuple[HostArray, HostArray]:
    """Curvatures in rising order, and their directions as rows, by Lanczos's method on differences of gradients."""
    f, d = problem.function, len(point)
    if f.constants.G and not f.constants.L:  # between its kinks, such a cost has nothing to find
        return np.array([f.constants.mu]), first[None, :]
    point = point.astype(np.float32).astype(float)  # or the engines' last bits would pick among equal curvatures
    step = 1e-4 * (1 + np.linalg.norm(point))
    most = min(d, _MOST_EIGENVECTORS, _EIGENVECTORS_PER_UPDATE * problem.setting.updates, max(2, _MOST_NUMBERS // d))
    basis, products, count = np.empty((most, d)), np.empty((most, d)), 0
    vector, largest = first, 0.0
    while count < most:
        ahead, behind = f.gradient(np.stack([point + step * vector, point - step * vector]))
        product = (ahead - behind) / (2 * step)
        if not np.isfinite(product @ product):
            return np.zeros(1), first[None, :]
        basis[count], products[count] = vector, product
        count += 1
        largest = max(largest, float(np.linalg.norm(product)))
        for _ in range(2):  # once leaves too much rounding
            product = product - (basis[:count] @ product) @ basis[:count]
        if np.linalg.norm(product) <= 1e-9 * largest:
            break
        vector = product / np.linalg.norm(product)
    hessian = basis[:count] @ products[:count].T
    curvatures, coordinates = np.linalg.eigh((hessian + hessian.T) / 2)
    return curvatures, coordinates.T @ basis[:count]


def _responses(problem: Problem, curvatures: HostArray, slots: HostArray, engine: str) -> HostArray:
    """The output for a unit error in each slot alone (the rows), at each curvature (the columns)."""
    count, at_start = slots.max() + 1, problem.setting.error == "init"
    model = replace(
        problem,
        function=_Parabolas(curvatures),
        oracle=_UnitError(at_start=at_start),
        plan=replace(problem.plan, radius=None),
    )
    directions, schedule = np.ones((count, len(curvatures))), SignSchedule(slots, np.eye(count))
    batch = Batch(np.ones(count), Streams({}, 0, (), 0, NUMPY), directions, schedule)
    outputs = choose_engine(engine, model, NUMPY, count).simulate(batch, Callbacks()).outputs
    return np.nan_to_num(outputs, nan=1e150, posinf=1e150, neginf=-1e150)


class _Parabolas(Function):
    def __init__(self, curvatures: HostArray) -> None:
        self.curvatures, self.start = curvatures, np.zeros(len(curvatures))

    def value(self, x: Array) -> Array:
        return (self.curvatures * x * x).sum(axis=1) / 2

    def gradient(self, x: Array) -> Array:
        return self.curvatures * x

    def _compiled(self) -> dict[str, Any]:
        return {"loop": "separable", "slope": np.multiply, "coefficients": self.curvatures}


@dataclass(frozen=True, kw_only=True)
class _UnitError(Oracle):
    at_start: bool

    error = "nonstochastic"
    adversarial = True

    def start(self, f: Function, query: Query) -> Array:
        return f.start + query.sign * float(self.at_start)

    def gradient(self, f: Function, x: Array, query: Query) -> Array:
        return f.gradient(x) if self.at_start else f.gradient(x) + query.sign

    def _compiled(self, f: Function) -> dict[str, Any]:
        return {} if self.at_start else {"push": lambda delta, sign, unit: sign * unit}
