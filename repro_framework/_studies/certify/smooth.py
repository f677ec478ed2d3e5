"""The worst case over smooth convex costs, from a program on the difference of the two runs.

At each query, the gradients' difference is (L + mu)/2 times the points' difference plus (L - mu)/2 times a vector no
longer than that. Full performance estimation also ties each query to the others. Those ties can be made slack:
add a coordinate with curvature between mu and L, and put its optimum far away, so that successive queries lie far
apart while the two runs keep their difference. So the small program is exact wherever that parts all queries.
"""

import numpy as np

from ..._interfaces.arrays import HostArray
from .formulation import PepProblem, Unsolved, WorstCase
from .solver import TOLERANCE, Sdp, solve

_CURVATURES = 129
_ATTEMPTS = 4
_ROUNDING = 1e-10  # a difference that has shrunk below this share of its terms is lost in the coefficients' rounding


@np.errstate(all="ignore")
def smooth_worst_case(pep: PepProblem) -> WorstCase:
    """It is solved for delta = 1, since it is proportional to delta^2."""
    method = pep.method
    points = np.vstack([method.queries, method.outputs[-1]])
    distinct = sorted(set(method.first_equal))
    on_quadratics = _on_quadratics(pep, points)
    floor = _ROUNDING * np.abs(pep.on_errors(points)).sum(axis=1)

    # The solver is accurate only if every vector is about 1 long, and their lengths can span many powers of ten.
    lengths = np.maximum(np.maximum(on_quadratics, floor)[distinct], _when_orthogonal(pep, distinct))
    if not np.max([*on_quadratics, *lengths]) < 1e100:
        raise Unsolved("the runs can drift apart so fast that the numbers overflow")
    for _ in range(_ATTEMPTS):
        solution = solve(_program(pep, distinct, lengths))
        if solution.value is not None or solution.lengths is None:
            break
        lengths = lengths * np.clip(solution.lengths[-len(lengths) :], 0.1, 1e6)
    if solution.value is None:
        raise Unsolved(solution.failure)
    attained = float(on_quadratics[-1] ** 2)
    if solution.value < attained * (1 - TOLERANCE) and on_quadratics[-1] > floor[-1]:
        raise Unsolved("a quadratic does worse than its answer")

    if solution.value < floor[-1] ** 2:
        found = WorstCase(float(floor[-1] ** 2), exact=False)
    elif solution.value <= attained * (1 + TOLERANCE):
        found = WorstCase(max(solution.value, attained), exact=True)
    else:
        found = WorstCase(solution.value, exact=not pep.independent and _can_be_parted(pep, distinct))
    # The program lets a projection act anywhere or nowhere, which a ball does not.
    return WorstCase(found.value * (2 * pep.spread * pep.delta) ** 2, found.exact and method.radius is None)


def _differences(pep: PepProblem, distinct: list[int], lengths: HostArray) -> HostArray:
    """The runs' difference at each query and at the output.

    Its coefficients are on the errors' differences, and then on each distinct query's free vector over its length.
    """
    method = pep.method
    points = np.vstack([method.queries, method.outputs[-1]])
    found = np.hstack([pep.on_errors(points), np.zeros((len(points), len(distinct)))])
    for k, first in enumerate(method.first_equal):
        L, mu = (1.0, 0.0) if method.samples[k] is None else (pep.L or 0.0, pep.mu)
        gradient, index = (L + mu) / 2 * found[k], distinct.index(first)
        gradient[pep.errors + index] += (L - mu) / 2 * lengths[index]
        found += np.outer(points[:, k + 1], gradient)
    return found


def _program(pep: PepProblem, distinct: list[int], lengths: HostArray) -> Sdp:
    differences = _differences(pep, distinct, lengths)
    axes = np.eye(differences.shape[1])
    program = Sdp(differences[-1], [len(axes)], orthogonal=pep.orthogonal(distinct))
    for error in axes[: pep.errors]:
        program.require(np.outer(error, error), at_most=1.0)
    for free, apart, length in zip(axes[pep.errors :], differences[distinct], lengths, strict=True):
        if length:
            program.require(np.outer(free, free) - np.outer(apart / length, apart / length))
        else:  # the runs have not parted yet, and this vector moves nothing
            program.require(np.outer(free, free), at_most=1.0)
    return program


def _when_orthogonal(pep: PepProblem, distinct: list[int]) -> HostArray:
    """The queries' distances if each free vector takes a new direction. They show growth that quadratics hide."""
    forms = _differences(pep, distinct, np.ones(len(distinct)))
    lengths = np.ones(forms.shape[1])
    for index, k in enumerate(distinct):
        lengths[pep.errors + index] = np.linalg.norm(forms[k] * lengths)
    return lengths[pep.errors :]


def _responses(pep: PepProblem, points: HostArray, curvatures: HostArray) -> HostArray:
    """On each quadratic of one variable, the points' coefficients on the start and on each gradient's error.

    No projection acts.
    """
    found = np.zeros((len(curvatures), *points.shape))
    points = points * [True, *(sample is not None for sample in pep.method.samples)]
    for k, point in enumerate(points):
        found[:, k] = point + curvatures[:, None] * (point[1 : k + 1] @ found[:, :k])
    return found


def _on_quadratics(pep: PepProblem, points: HostArray) -> HostArray:
    """How far apart the worst of some quadratics takes each point, which the worst case must at least match."""
    responses = _responses(pep, points, np.linspace(pep.mu, pep.L or 0.0, _CURVATURES))
    sizes = np.linalg.norm(pep.on_errors(responses), 2 if pep.independent else 1, axis=2)
    return np.asarray(sizes.max(axis=0))


def _can_be_parted(pep: PepProblem, distinct: list[int]) -> bool:
    """Whether exact runs on quadratics inside the class, begun away from the optimum, tell all queries apart."""
    queries = pep.method.queries
    curvatures = np.linspace(pep.mu, pep.L or 0.0, _CURVATURES)[1:-1]
    # From the start 0, a linear term acts as the same error in every gradient.
    places = _responses(pep, queries, curvatures)[:, distinct, 1:].sum(axis=2)
    apart = np.abs(places[:, :, None] - places[:, None, :]) > _ROUNDING * np.abs(places).max(axis=1)[:, None, None]
    return bool((apart.any(axis=0) | np.eye(len(distinct), dtype=bool)).all())
