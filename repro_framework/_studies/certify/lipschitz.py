"""The worst case over convex costs with bounded subgradients, by performance estimation.

Swapping the runs changes nothing, so some worst case is symmetric: the runs meet equal values, and each vector is
m + h in one run and m - h in the other, with every m orthogonal to every h. That halves the program.
"""

from itertools import product

import numpy as np

from ..._interfaces.arrays import HostArray
from .formulation import PepProblem, Unsolved, WorstCase
from .solver import Sdp, solve

MOST_EXACT = 20  # gradients; the full program's time grows as their sixth power


def lipschitz_worst_case(pep: PepProblem) -> WorstCase:
    """Where the full program is too large or fails, a relaxation ties only the two runs' simultaneous queries."""
    method = pep.method
    fits = len(method.queries) <= MOST_EXACT and method.follows_its_start and method.radius is None
    for full in (True, False) if fits else (False,):
        solution = solve(_program(pep, full))
        if solution.value is not None:
            return WorstCase(4 * solution.value, exact=full and not pep.independent)
    raise Unsolved(solution.failure)


def _program(pep: PepProblem, full: bool) -> Sdp:
    """Its vectors are the h of each error and subgradient, and then, if `full`, their m. None is longer than 1.

    What a projection takes away stands in a subgradient's place, as a share of the most that one step and one
    error move a point.
    """
    method, G, mu = pep.method, pep.G or 0.0, pep.mu
    n, errors = len(method.queries), pep.errors
    size = errors + n
    # The starts' common offset moves all points alike, so it is left out.
    blocks = [size, n if pep.error == "init" else size] if full and n > 0 else [size]
    axes = np.eye(sum(blocks))
    h, m = axes[:size], np.zeros((size, len(axes)))
    m[size - (len(axes) - size) :] = axes[size:]
    by_step = G * np.abs(method.queries[:, 1:][:, method.gradients]).max(initial=0.0)
    sizes = np.full(n, by_step + pep.delta * np.abs(pep.on_errors(method.queries)).max(initial=0.0))
    sizes[method.gradients] = G

    def place(points: HostArray, vectors: HostArray) -> HostArray:
        moved = pep.spread * pep.delta * pep.on_errors(points) @ vectors[:errors]
        return np.asarray(moved + sizes * points[..., 1:] @ vectors[errors:])

    same = method.first_equal
    values = {k: index for index, k in enumerate(sorted(set(same))[1:])} if full else {}  # the first is taken as 0
    program = Sdp(place(method.outputs[-1], h), blocks, len(values))
    for first in np.cumsum([0, *blocks[:-1]]):
        program.orthogonal += pep.orthogonal(list(range(n)), int(first))
    for k in (*range(errors), *(errors + k for k in method.gradients)):
        for vector in (h[k], m[k]) if pep.independent and k < errors else (h[k] + m[k],):
            program.require(np.outer(vector, vector), at_most=1.0)

    middles, halves, levels = place(method.queries, m), place(method.queries, h), np.eye(len(values) + 1)[:, 1:]
    unit = np.linalg.norm(middles + halves, axis=1).max(initial=0.0)  # of length, and times G of the cost's values
    pairs = product(range(n), range(n), (1, -1)) if full else ((k, k, -1) for k in method.gradients)
    for i, j, run in pairs:  # f(y_i) >= f(y_j) + <g_j, y_i - y_j> + (mu/2)|y_i - y_j|^2, with y_i in either run
        step = middles[i] + run * halves[i] - middles[j] - halves[j]
        form = np.outer(m[errors + j] + h[errors + j] + mu / (2 * G) * step, step)
        program.require(form, plus=unit * (levels[values.get(same[j], -1) + 1] - levels[values.get(same[i], -1) + 1]))
    for k in sorted(set(range(n)).difference(method.gradients)):  # a projection is firmly nonexpansive
        removed = sizes[k] * h[errors + k]
        program.require(np.outer(removed, removed - halves[k]))
    return program
