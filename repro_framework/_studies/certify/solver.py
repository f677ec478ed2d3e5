"""Solves a semidefinite program, and believes the answer only once it has checked it."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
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
    the pairs in `orthogonal`. Besides the vectors there are `scalars` unknown numbers, whose sum under the weights
    `reward` is added to the squared length. `scale` is about the optimal value, if the objective does not show that.
    """

    objective: HostArray
    blocks: Sequence[int]
    scalars: int = 0
    orthogonal: list[tuple[int, int]] = field(default_factory=list)
    constraints: list[tuple[HostArray, HostArray, float]] = field(default_factory=list)
    reward: HostArray | None = None
    scale: float = 0.0

    def require(self, form: HostArray, at_most: float = 0.0, plus: HostArray | None = None) -> None:
        """The sum of form[i, j] <v_i, v_j> and of plus[i] times scalar i may not exceed `at_most`."""
        plus = np.zeros(self.scalars) if plus is None else plus
        if size := max(np.abs(form).max(), np.abs(plus).max(initial=0.0)):
            self.constraints.append(((form + form.T) / (2 * size), plus / size, at_most / size))


@dataclass(frozen=True, eq=False)
class Solution:
    """`value` is the optimal one, or None with the reason in `failure`.

    The vectors' inner products `gram` and the `scalars`, if the solver found any, reach the value `attained`.
    `bound` is above the optimal value, but maybe by more than TOLERANCE.
    """

    value: float | None
    failure: str = ""
    gram: HostArray | None = None
    scalars: HostArray | None = None
    attained: float = 0.0
    bound: float | None = None

    @property
    def lengths(self) -> HostArray | None:
        return None if self.gram is None else np.sqrt(np.abs(np.diag(self.gram)))


def solve(program: Sdp, tolerances: Sequence[float] = ()) -> Solution:
    for tolerance in tolerances or _SOLVER_TOLERANCES:
        solution = _solve(program, tolerance)
        if "inaccurate" not in solution.failure:
            break
    return solution


def _solve(program: Sdp, tolerance: float) -> Solution:
    import cvxpy
    from scipy.linalg import block_diag

    cp: Any = cvxpy
    reward = np.zeros(program.scalars) if program.reward is None else program.reward
    scale = program.scale or float(program.objective @ program.objective)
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
    balances = [plus.T @ multipliers - reward / scale == 0] if program.scalars else []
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
    scalars = -np.atleast_1d(balances[0].dual_value) if balances else np.zeros(0)
    attained = sum(np.sum(target[span, span] * gram) for span, gram in zip(spans, grams, strict=True))
    attained += reward @ scalars / scale
    found = Solution(None, gram=block_diag(*grams), scalars=scalars, attained=scale * float(attained))
    if problem.status != cp.OPTIMAL:
        return replace(found, failure=f"Clarabel's status is {problem.status}")
    # What the multipliers leave unproved is added to the bound, so that it errs upwards.
    unproved = sum(
        max(-np.linalg.eigvalsh(slack.value)[0], 0.0) * max(np.trace(gram), len(gram))
        for slack, gram in zip(slacks, grams, strict=True)
    )
    unproved += sum(np.abs(balance.expr.value) @ np.maximum(np.abs(balance.dual_value), 1) for balance in balances)
    gap = abs(problem.value - attained) + unproved
    found = replace(found, bound=scale * float(problem.value + gap))
    if not gap <= TOLERANCE * problem.value:
        return replace(found, failure=f"its duality gap is {gap / abs(problem.value):.1e} of the value")
    return replace(found, value=found.bound)


def _slack(cp: Any, program: Sdp, forms: HostArray, target: HostArray, multipliers: Any, span: slice) -> Any:
    from scipy.sparse import csc_array

    n = span.stop - span.start
    entries = csc_array(forms[:, span, span].reshape(len(forms), -1).T) @ multipliers
    if pairs := [(i - span.start, j - span.start) for i, j in program.orthogonal if span.start <= i < span.stop]:
        places = [place for i, j in pairs for place in (i * n + j, j * n + i)]
        free = csc_array((np.ones(len(places)), (places, np.arange(len(places)) // 2)), shape=(n * n, len(pairs)))
        entries += free @ cp.Variable(len(pairs))
    return cp.reshape(entries, (n, n), order="C") - target[span, span]
