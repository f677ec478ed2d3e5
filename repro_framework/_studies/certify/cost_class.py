"""The class of costs that a certificate covers, and the method as it would run on that class."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ..._engine.problem import Problem
from ..._interfaces.errors import InputError
from ..._interfaces.fields import identity, option
from ..._interfaces.function import Constants
from ..._interfaces.study import Study
from ..._measurement.preparation import prepare
from ..._measurement.spec import Spec


@dataclass(frozen=True, kw_only=True)
class CostClass(Study):
    smoothness: float | None = option(None, "L of the class; unset, the cost's own", minimum=1e-12, maximum=1e12)
    lipschitz: float | None = option(None, "G of the class; unset, the cost's own", minimum=1e-12, maximum=1e12)
    mu: float | None = option(None, "strong convexity of the class; unset, the cost's own", minimum=0, maximum=1e12)
    radius: float | None = option(
        None,
        "an optimum is this close to the start; unset, the cost's R for the gap, and no limit for the deviation",
        minimum=1e-12,
        maximum=1e12,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.smoothness and self.lipschitz:
            raise InputError("study.smoothness and study.lipschitz each choose a class of costs. Set only one.")

    def constants(self, spec: Spec, problem: Problem) -> Constants:
        own = problem.function.constants
        if self.radius:
            own = replace(own, R=self.radius, D=2 * self.radius)
        if self.mu is not None:
            own = replace(own, mu=self.mu)
            if self.mu > (L := self.smoothness or own.L or np.inf) and not self.lipschitz:
                raise InputError(f"study.mu must be at most the class's L, which is {L:g}; got {self.mu:g}.")
        if self.smoothness:
            if self.smoothness < own.mu:
                raise InputError(
                    f"study.smoothness must be at least mu, which is {own.mu:g} for {spec.fn}; got {self.smoothness:g}."
                )
            return replace(own, convex=True, L=self.smoothness)
        if self.lipschitz:
            return replace(own, convex=True, L=None, G=self.lipschitz)
        if not (own.convex and (own.L or own.G)):
            raise InputError(
                f"study=certify needs a class of convex costs, and {spec.fn} declares "
                f"{'neither L nor G' if own.convex else 'no convexity'}. "
                "Choose another fn, or give the class with study.smoothness or study.lipschitz."
            )
        return own

    def tuned(self, base: Spec) -> Spec:
        """The method as it runs on the class, put into its own keys, so that one method is measured and solved."""
        problem = prepare(base)[0]
        if self.is_tuned(base, problem):
            return base
        constants = self.constants(base, problem)
        algo = base.algo.resolved(problem.setting, constants)
        plan = algo.plan(problem.setting, constants)
        if not 0 < plan.steps[0] <= 1e12:
            return base
        output: Literal["last", "mean"] = "last" if plan.weights is None else "mean"
        if plan.radius != problem.plan.radius and 0 < (plan.radius or 0.0) <= 1e12:
            algo = replace(algo, radius=plan.radius)
        tuned = replace(base, algo=replace(algo, step=float(plan.steps[0]), output=output))
        return tuned if self.is_tuned(base, prepare(tuned)[0]) else base

    def is_tuned(self, base: Spec, problem: Problem) -> bool:
        constants, actual = self.constants(base, problem), problem.plan
        algo = base.algo.resolved(problem.setting, constants)
        plan = algo.plan(problem.setting, constants)
        but_for_the_plan = replace(problem.algorithm, step=algo.step, output=algo.output, radius=algo.radius)
        same_keys = identity(but_for_the_plan) == identity(algo)
        same_weights = np.array_equal(np.asarray(plan.weights), np.asarray(actual.weights))
        return same_keys and same_weights and np.array_equal(plan.steps, actual.steps) and plan.radius == actual.radius
