"""The cheapest setting that is both accurate and reproducible."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from .._engine.backend import NUMPY
from .._interfaces.errors import InputError
from .._interfaces.fields import check_fields, option
from .._measurement.adversary import with_one_search
from .._measurement.comparison import Comparison
from .._measurement.keys import with_values
from .._measurement.preparation import prepare
from .._measurement.scoring import Scorer
from .._measurement.spec import Spec
from .families import families, sampling_schemes
from .runner import Runner
from .tune_search import Limits, Search, Trial, trial_of

FRESH_BATCHES = 3
_BUDGET, _BUDGET_OF_A_GROWING_COST = 2**18, 2**11
_FIRST_FRESH_SEED = 1000  # past the seeds that a user is likely to check with
_ROUNDS = 8
TUNED = {"T", "algo.step", "algo.output", "oracle.sampling"}


@dataclass(frozen=True)
class Tuning:
    """`choice` was picked among `trials`, and `fresh` measures it again. `rejected` failed on fresh seeds before it."""

    met: bool
    metric: str
    budget: int
    choice: Trial
    fresh: list[Trial]
    rejected: list[Trial]
    trials: list[Trial]


@dataclass(frozen=True, kw_only=True)
class TuneStudy:
    target: float = option(0.01, "the deviation to stay under", above=0, maximum=1e30)
    gate: str | None = option(None, "the deviation that the target is for, such as churn; unset, the first")
    budget: int | None = option(None, "the largest T to try; unset, 2^18", minimum=1, maximum=1e7)
    hold: tuple[Literal["algo.step", "algo.output", "oracle.sampling"], ...] = option(
        (), "keys to keep at your value", hint="For example, study.hold=[oracle.sampling]."
    )

    def __post_init__(self) -> None:
        check_fields(self, "study.")

    def overridden(self, base: Spec) -> set[str]:
        untuned = () if sampling_schemes(base.oracle) else ("oracle.sampling",)
        return TUNED - {*self.hold, *untuned}

    def check(self, base: Spec) -> None:
        """Refuse bad input before any work."""
        longest = self._longest(base)
        if any(problem.function.optimum is None for problem in prepare(longest)):
            raise InputError(
                f"study=tune needs the gap, and the optimum of {base.fn} is unknown. "
                "Choose another fn, or look at settings side by side with study=compare."
            )
        if Comparison.of(base.oracle, base.runs).copies == 2:
            raise InputError("study=tune chooses on confidence limits, and runs=2 gives none. Raise runs.")
        self._gated(longest)

    def run(self, base: Spec, runner: Runner) -> Tuning:
        base = replace(base, oracle=with_one_search(base.oracle))
        longest = self._longest(base)
        metric, lean = self._gated(longest)
        search = Search(replace(lean, checkpoints=0), families(base, longest.T, self.hold), metric, runner)
        goal = limits = Limits(self.target, base.eps)
        batches = FRESH_BATCHES if base.oracle.random else 1
        rejected: list[Trial] = []
        while True:
            choice = search.cheapest(limits, rejected[-1].T if rejected else None)
            last = not limits.met_by(choice) or len(rejected) + 1 == _ROUNDS
            first_seed = base.seed + _FIRST_FRESH_SEED + batches * len(rejected)
            spec, fresh = with_values(replace(base, checkpoints=base.checkpoints or 0), choice.settings), []
            for batch in range(batches):
                runner.stage(
                    "confirming on fresh seeds", 0.8 + 0.2 * batch / batches, 0.8 + 0.2 * (batch + 1) / batches
                )
                fresh.append(trial_of(choice.settings, runner([replace(spec, seed=first_seed + batch)])[0], metric))
                if not (last or goal.met_by(fresh[-1])):
                    break
            met = all(map(goal.met_by, (choice, *fresh)))
            if met or last:
                return Tuning(met, metric, longest.T, choice, fresh, rejected, list(search.trials.values()))
            rejected.append(choice)
            limits = _tightened(limits, goal, choice, fresh[-1], margin=1 + 0.02 * 1.5 ** len(rejected))

    def _longest(self, base: Spec) -> Spec:
        """At the largest T within the budget that can be run."""
        budget = self.budget or (_BUDGET_OF_A_GROWING_COST if _grows(base) else _BUDGET)
        return replace(base, T=max(family.ladder[-1] for family in families(base, budget, self.hold)))

    def _gated(self, spec: Spec) -> tuple[str, Spec]:
        """The name of the deviation that the target is for, and the spec without the metrics that do not give it."""
        f = prepare(spec)[0].function
        scorer = Scorer(f, spec.metric, Comparison.of(spec.oracle, spec.runs), NUMPY)
        outputs = scorer.outputs(np.tile(f.start, (2, 1)))
        names = list(scorer.views(outputs))
        if self.gate is not None and self.gate not in names:
            raise InputError(f"study.gate={self.gate} is not measured here. Choose from: {', '.join(names)}.")
        name = self.gate or names[0]
        return name, replace(spec, metric=tuple(metric for metric in spec.metric if name in metric.views(outputs)))


def _grows(base: Spec) -> bool:
    """Whether the cost's dimension grows with T, so that a run takes time T^2."""
    try:
        small, large = (len(prepare(replace(base, T=T))[0].function.start) for T in (1024, 2048))
    except InputError:
        return False
    return large > small


def _tightened(limits: Limits, goal: Limits, chosen: Trial, fresh: Trial, margin: float) -> Limits:
    """Where the search's batch flattered the choice, ask that much more of it."""

    def tightened(side: str) -> float:
        limit, wanted, seen, again = (float(getattr(part, side)) for part in (limits, goal, chosen, fresh))
        return limit if again <= wanted or not seen else seen * max(wanted / again, 0.5) / margin

    return Limits(tightened("deviation"), tightened("gap"))
