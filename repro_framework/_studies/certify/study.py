"""study=certify, and its Python function."""

from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any, cast

import numpy as np

from ..._interfaces.errors import InputError
from ..._interfaces.study import Block
from ..._interfaces.theorem import PAPERS_METRIC
from ..._measurement.bounds import case_of, tightest
from ..._measurement.preparation import prepare
from ..._measurement.result import Result
from ..._measurement.spec import spec_of
from ..execution import run_study
from ..supplier import Supplier
from .cost_class import CostClass
from .formulation import MOST_GRADIENTS, PepProblem, Unsolved, WorstCase, formulate, outside
from .lipschitz import lipschitz_worst_case
from .report import Certificate, Certified, Stop, blocks
from .smooth import smooth_worst_case

_EARLY_STOPS = (1, 2, 3, 4, 6, 8, 11, 14, 20)  # the last ones cost about a second each
_LIBRARIES = ("cvxpy", "clarabel")
_UNTUNED = "The method keeps the steps that it takes on this cost, since those for the class are not one algo.step."
_ERRORS = {
    ("init", False): "each start is within delta of the reference",
    ("init", True): "each start is drawn independently within delta of the reference",
    ("nonstochastic", False): "each gradient is off by at most delta",
    ("stochastic", True): "each gradient has a fresh error of mean 0 and mean square at most delta^2",
}
_CONTRADICTED = (
    "The measured deviation is above the worst case of its class. If it is a mean, chance can do that by a little: "
    "raise runs. Otherwise trust neither number, and run the command check on the cost, the oracle and the method."
)


def certify(*, smoothness: float | None = None, lipschitz: float | None = None, **measurement: Any) -> Certificate:
    """Find a linear method's worst deviation over a whole class of convex costs, and return that Certificate.

    Args:
        smoothness, lipschitz: The class's L, or its G; unset, the cost's own.
        measurement: The arguments of `measure`. `T` is 16 unless given, and at most 40.
    """
    return cast(Certificate, run_study(Certify(smoothness=smoothness, lipschitz=lipschitz), **measurement))


@dataclass(frozen=True, kw_only=True)
class Certify(CostClass):
    """The worst deviation over the cost's whole class, for a method with linear steps."""

    result_type = Certificate
    defaults = {"metric": (PAPERS_METRIC,), "T": 16}

    def overridden(self, runs: Supplier) -> set[str]:
        return {"metric", "checkpoints"}

    def check(self, runs: Supplier) -> None:
        base = runs.spec
        if missing := [name for name in _LIBRARIES if not find_spec(name)]:
            raise InputError(
                f"study=certify needs {' and '.join(missing)}. Install the extra: pip install '.[certify]'"
            )
        if base.T > MOST_GRADIENTS:
            raise InputError(f"study=certify takes T up to {MOST_GRADIENTS}; got T={base.T}. Lower T.")
        if not base.oracle.within_delta:
            raise InputError(
                f"study=certify needs an error whose size delta sets, and under {base.oracle} it does not. "
                "Use oracle=stochastic, nonstochastic or init, with delta as large as the error."
            )
        for problem in prepare(self.tuned(base)):
            formulate(problem, self.constants(base, problem))

    def run(self, runs: Supplier) -> Certificate:
        base = runs.spec
        spec = replace(self.tuned(base), metric=spec_of(metric=PAPERS_METRIC).metric, checkpoints=base.T)
        problems = {problem.function.constants: problem for problem in prepare(spec)}.values()
        runs.stage("solving", 0.0, 0.5)
        solved = [(formulate(problem, self.constants(spec, problem)), problem) for problem in problems]
        worst, question, problem = max(((_solve(q), q, p) for q, p in solved), key=lambda found: found[0].value)
        runs.stage("solving", 0.5, 0.9)
        stops = _early_stops(question) | {problem.setting.updates: worst}
        curve = tuple(Stop(n, stop.value, "exact" if stop.exact else "upper bound") for n, stop in stops.items())
        runs.stage("measuring", 0.9, 1.0)
        measured = runs.result_of(spec)
        runs.job.environment["packages"].update({name: version(name) for name in _LIBRARIES})

        member = copy(problem.function)
        member.constants = replace(self.constants(spec, problem), L=question.L, G=question.G)
        theorem = tightest(case_of(replace(problem, function=member)), [PAPERS_METRIC])
        reason = next(filter(None, (outside(one, its.function.constants) for one, its in solved)), None)
        the_class = (question.L, question.G, question.mu, _meaning(question))
        warnings = [_CONTRADICTED] if reason is None and _is_above(measured, worst.value) else []
        return Certificate(
            worst_case=Certified(
                worst.value, curve[-1].method, *the_class, theorem.upper, theorem.upper_note, reason, curve
            ),
            warnings=(*warnings, *(f"The measurement: {warning}" for warning in measured.warnings)),
            notes=(*([] if self.is_tuned(base, problem) else [_UNTUNED]), *measured.notes),
        )

    def report(self, result: Certificate) -> list[Block]:
        return blocks(result)


def _is_above(measured: Result, worst: float) -> bool:
    """By more than rounding and its interval."""
    found, rounding = measured.deviation, 1e-12 * float(np.abs(measured.outputs).max())
    least = found.value if measured.aggregate == "supremum" else found.low or 0.0
    return bool(least**0.5 > worst**0.5 * (1 + 1e-6) + rounding)


def _meaning(question: PepProblem) -> str:
    convex = f"{question.mu:.4g}-strongly convex" if question.mu else "convex"
    if question.L:
        costs = f"{convex} cost with L = {question.L:.4g}"
    else:
        where = " along the runs" if question.mu else ""
        costs = f"{convex} cost with no subgradient longer than G = {question.G:.4g}{where}"
    distance = "mean squared distance" if question.independent else "squared distance"
    return (
        f"The worst case is the largest {distance} between two runs' outputs, over every {costs}, in any dimension and "
        f"with its optimum at any distance, when {_ERRORS[question.error, question.independent]}. "
        "It promises nothing about accuracy."
    )


def _solve(question: PepProblem) -> WorstCase:
    try:
        found = (smooth_worst_case if question.L else lipschitz_worst_case)(question)
    except Unsolved as reason:
        raise InputError(
            f"study=certify gives no number, since the solve did not converge: {reason}. Lower T or algo.step."
        ) from None
    # The programs know only that a projection is on a convex set. Its width is a bound too.
    width = (2 * question.spread * (question.method.radius or np.inf)) ** 2
    return found if found.value <= width else WorstCase(width, exact=False)


def _early_stops(question: PepProblem) -> dict[int, WorstCase]:
    """They only serve the picture, so one that does not converge is left out."""
    found = {}
    for updates in (n for n in _EARLY_STOPS if n < len(question.method.asked)):
        if (method := question.method.stopped_after(updates)).asked[-1] <= _EARLY_STOPS[-1]:
            with suppress(InputError):
                found[updates] = _solve(replace(question, method=method))
    return found
