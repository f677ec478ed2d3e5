"""The method behind each upper bound of Table 1."""

from dataclasses import dataclass, replace

import numpy as np

from repro_framework import Constants, Plan, Setting

from .gradient_descent import GradientDescent
from .schedules import nonsmooth_decay, slow, smooth_decay


@dataclass(frozen=True, kw_only=True)
class Paper(GradientDescent):
    """Gradient descent as the paper prescribes it for this kind of error and this class of cost."""

    _compiled = GradientDescent._compiled
    _meets_the_proofs_error = True  # under oracle.adversary=auto, so that Table 1 measures what the paper proves

    def default_plan(self, setting: Setting, constants: Constants) -> Plan:
        n, error, L, mu = setting.updates, setting.error, constants.L, constants.mu
        if not constants.convex or not (L or constants.G):
            plan = slow(setting, constants)
            warning = "No theorem covers this class of cost, so algo=paper takes the slow step R^2/(eps T)."
            return replace(plan, warnings=(warning, *plan.warnings))
        if L and error == "init":
            return Plan(steps=np.full(n, 1 / L))
        if L and mu and error == "stochastic":
            return smooth_decay(n, L, mu)
        if L and mu:
            return Plan(steps=np.full(n, 1 / L), weights=np.ones(n), radius=constants.D)
        if mu:
            return replace(nonsmooth_decay(n, mu), radius=constants.D)
        return replace(slow(setting, constants), radius=constants.D if error == "nonstochastic" else None)
