"""The worst case over a class of costs, beside one measurement and the theorem."""

from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import cast

import numpy as np

from ..._interfaces.errors import InputError
from ..._interfaces.metric import DeviationMetric
from ..._interfaces.theorem import Bounds
from ..._measurement.bounds import case_of, tightest
from ..._measurement.description import title
from ..._measurement.preparation import prepare
from ..._measurement.result import Result
from ..._measurement.run import Progress
from ..._measurement.spec import Spec
from ..._registry import installed
from ..runner import Runner
from .cost_class import CostClass
from .lipschitz import lipschitz_worst_case
from .posing import outside, pose
from .probe import MOST_GRADIENTS
from .question import Question, Unsolved, WorstCase
from .smooth import smooth_worst_case

_EARLY_STOPS = (1, 2, 3, 4, 6, 8, 11, 14, 20)  # the last ones cost about a second each


@dataclass(frozen=True, kw_only=True)
class Certificate:
    """`curve` has the worst case of stopping after some numbers of updates, and ends with that of the whole run.

    `outside` says why the measured cost need not be in the class, and is empty if it is.
    """

    question: Question
    curve: dict[int, WorstCase]
    theorem: Bounds
    measured: Result = field(repr=False)
    outside: str
    notes: tuple[str, ...]

    @property
    def worst_case(self) -> WorstCase:
        return self.curve[max(self.curve)]

    @property
    def contradicted(self) -> bool:
        """Whether a cost of the class was measured above the worst case, by more than rounding and its interval."""
        found, rounding = self.measured.deviation, 1e-12 * float(np.abs(self.measured.outputs).max())
        least = found.value if self.measured.aggregate == "supremum" else found.low or 0.0
        return not self.outside and least**0.5 > self.worst_case.value**0.5 * (1 + 1e-6) + rounding


@dataclass(frozen=True, kw_only=True)
class CertifyStudy(CostClass):
    def overridden(self, base: Spec) -> set[str]:
        return {"metric", "checkpoints"}

    def title(self, base: Spec) -> str:
        given = {"smoothness": self.smoothness, "lipschitz": self.lipschitz}
        return " ".join([*(f"study.{key}={value:g}" for key, value in given.items() if value), title(base)])

    def check(self, base: Spec) -> None:
        """Refuse bad input before any work."""
        if missing := [name for name in ("cvxpy", "clarabel") if not find_spec(name)]:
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
            pose(problem, self.constants(base, problem))

    def run(self, base: Spec, runner: Runner, progress: Progress = lambda stage, share: None) -> Certificate:
        self.check(base)
        metric = cast(DeviationMetric, installed().find("metric", "parameter")())
        spec = replace(self.tuned(base), metric=(metric,), checkpoints=base.T)
        problems = {problem.function.constants: problem for problem in prepare(spec)}.values()
        progress("solving", 0.0)
        solved = [(pose(problem, self.constants(spec, problem)), problem) for problem in problems]
        worst, question, problem = max(((_solve(q), q, p) for q, p in solved), key=lambda found: found[0].value)
        progress("solving", 0.5)
        curve = _early_stops(question) | {problem.setting.updates: worst}
        runner.stage("measuring", 0.9, 1.0)
        (measured,) = runner([spec])

        member = copy(problem.function)
        member.constants = replace(self.constants(spec, problem), L=question.L, G=question.G)
        case = case_of(replace(problem, function=member))
        reasons = (outside(question, problem.function.constants) for question, problem in solved)
        return Certificate(
            question=question,
            curve=curve,
            theorem=tightest(case),
            measured=measured,
            outside=next(filter(None, reasons), ""),
            notes=() if self.is_tuned(base, problem) else (_UNTUNED,),
        )


_UNTUNED = "The method keeps the steps that it takes on this cost, since those for the class are not one algo.step."


def _solve(question: Question) -> WorstCase:
    try:
        found = (smooth_worst_case if question.L else lipschitz_worst_case)(question)
    except Unsolved as reason:
        raise InputError(
            f"study=certify gives no number, since the solve did not converge: {reason}. Lower T or algo.step."
        ) from None
    # The programs know only that a projection is on a convex set. Its width is a bound too.
    width = (2 * question.spread * (question.method.radius or np.inf)) ** 2
    return found if found.value <= width else WorstCase(width, exact=False)


def _early_stops(question: Question) -> dict[int, WorstCase]:
    """They only serve the picture, so one that does not converge is left out."""
    found = {}
    for updates in (n for n in _EARLY_STOPS if n < len(question.method.asked)):
        if (method := question.method.stopped_after(updates)).asked[-1] <= _EARLY_STOPS[-1]:
            with suppress(InputError):
                found[updates] = _solve(replace(question, method=method))
    return found
