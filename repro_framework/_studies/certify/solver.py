"""Solves a semidefinite program, and believes the answer only once it has checked it."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._interfaces.arrays import HostArray

TOLERANCE = 1e-4  # of a value, relative to itself
_ITERATIONS = 80
_SOLVER_TOLERANCES = (1e-7, 2e-6)  # the second is for a solve that stalls just short of the first


@dataclass(eq=False)
class Sdp:
    """Find the vectors, in any dimension, that make one combination of them longest.

    A combination is a row of coefficients on the vectors. Those of different `blocks` are orthogonal, and so are
    the pairs in `orthogonal`. Besides the vectors there are `scalars` unknown numbers.
    """

    objective: HostArray
    blocks: Sequence[int]
    scalars: int = 0
    orthogonal: list[tuple[int, int]] = field(default_factory=list)
    constraints: list[tuple[HostArray, HostArray, float]] = field(default_factory=list)

    def require(self, form: HostArray, at_most: float = 0.0, plus: HostArray | None = None) -> None:
        """The sum of form[i, j] <v_i, v_j> and of plus[i] times scalar i may not exceed `at_most`."""
        plus = np.zeros(self.scalars) if plus is None else plus
        if size := max(np.abs(form).max(), np.abs(plus).max(initial=0.0)):
            self.constraints.append(((form + form.T) / (2 * size), plus / size, at_most / size))


@dataclass(frozen=True, eq=False)
class Solution:
    """`value` is the squared length, or None with the reason in `failure`. `lengths` are the vectors', if any."""

    value: float | None
    failure: str = ""
    lengths: HostArray | None = None


def solve(program: Sdp) -> Solution:
    for tolerance in _SOLVER_TOLERANCES:
        solution = _solve(program, tolerance)
        if "inaccurate" not in solution.failure:
            break
    return solution


def _solve(program: Sdp, tolerance: float) -> Solution:
    import cvxpy

    cp: Any = cvxpy
    scale = float(program.objective @ program.objective)
    if not scale:
        return Solution(0.0)
    target = np.outer(program.objective, program.objective) / scale
    forms, plus, limits = (np.array(part) for part in zip(*program.constraints, strict=True))
    ends = np.cumsum(program.blocks)
    spans = [slice(end - size, end) for end, size in zip(ends, program.blocks, strict=True)]

    # The dual: multipliers under which the constraints add up to a bound. Its own multipliers are the Gram matrices.
    multipliers = cp.Variable(len(limits), nonneg=True)
    slacks = [_slack(cp, program, forms, target, multipliers, span) for span in spans]
    cones = [slack >> 0 for slack in slacks]
    balances = [plus.T @ multipliers == 0] if program.scalars else []
    problem = cp.Problem(cp.Minimize(limits @ multipliers), [*cones, *balances])
    tolerances = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), tolerance)
    try:
        with warnings.catch_warnings(action="ignore"):  # of an inaccurate solution, which is refused below
            problem.solve(solver=cp.CLARABEL, max_iter=_ITERATIONS, **tolerances)
    except cp.SolverError:
        return Solution(None, "Clarabel gave up")
    if multipliers.value is None:
        return Solution(None, f"Clarabel's status is {problem.status}")

    grams = [cone.dual_value for cone in cones]
    lengths = np.sqrt(np.abs(np.concatenate([np.diag(gram) for gram in grams])))
    if problem.status != cp.OPTIMAL:
        return Solution(None, f"Clarabel's status is {problem.status}", lengths)
    attained = sum(np.sum(target[span, span] * gram) for span, gram in zip(spans, grams, strict=True))
    # What the multipliers leave unproved is added to the bound, so that it errs upwards.
    unproved = sum(
        max(-np.linalg.eigvalsh(slack.value)[0], 0.0) * max(np.trace(gram), len(gram))
        for slack, gram in zip(slacks, grams, strict=True)
    )
    unproved += sum(np.abs(balance.expr.value) @ np.maximum(np.abs(balance.dual_value), 1) for balance in balances)
    gap = abs(problem.value - attained) + unproved
    if not gap <= TOLERANCE * problem.value:
        return Solution(None, f"its duality gap is {gap / abs(problem.value):.1e} of the value", lengths)
    return Solution(scale * float(problem.value + gap), lengths=lengths)


def _slack(cp: Any, program: Sdp, forms: HostArray, target: HostArray, multipliers: Any, span: slice) -> Any:
    from scipy.sparse import csc_array

    n = span.stop - span.start
    entries = csc_array(forms[:, span, span].reshape(len(forms), -1).T) @ multipliers
    if pairs := [(i - span.start, j - span.start) for i, j in program.orthogonal if span.start <= i < span.stop]:
        places = [place for i, j in pairs for place in (i * n + j, j * n + i)]
        free = csc_array((np.ones(len(places)), (places, np.arange(len(places)) // 2)), shape=(n * n, len(pairs)))
        entries += free @ cp.Variable(len(pairs))
    return cp.reshape(entries, (n, n), order="C") - target[span, span]
