"""The paper's step sizes and output weights. docs/theory.md says where they differ from the printed ones."""

import math

import numpy as np

from repro_framework import Constants, Plan, Setting


def has_schedule(plan: Plan, prescribed: Plan) -> bool:
    """Whether the steps and the output's weights are the prescribed ones."""
    same_weights = np.array_equal(np.asarray(plan.weights), np.asarray(prescribed.weights))
    return np.array_equal(plan.steps, prescribed.steps) and same_weights


def slow(setting: Setting, constants: Constants) -> Plan:
    """The constant step R^2/(eps T), at most 1/L, and the mean iterate (Theorems E.1, E.2, F.1, F.3, F.4)."""
    n, warnings = setting.updates, []
    if constants.R is None:
        warnings.append(
            "The cost declares no distance R to an optimum, so no theorem gives its step. "
            "algo=paper takes 1/(eps T), as if R were 1. Set algo.step to choose another."
        )
    step = (constants.R or 1.0) ** 2 / (setting.eps * n)
    if constants.L and step * constants.L > 1 + 1e-12:
        warnings.append(
            f"T is too small for the paper's step R^2/(eps T), so it was cut to 1/L. "
            f"The paper's schedule needs more than {math.floor(step * n * constants.L)} steps."
        )
        step = 1 / constants.L
    return Plan(steps=np.full(n, step), weights=np.ones(n), warnings=tuple(warnings))


def smooth_decay_offset(L: float, mu: float) -> int:
    """k = ceil(4 L/mu). A smaller one is unstable on stiff costs."""
    return math.ceil(4 * L / mu)


def smooth_decay(n: int, L: float, mu: float) -> Plan:
    """The step 2/(mu (t + k)), with x_s weighted by s + k - 2 (Theorem E.6)."""
    shifted = np.arange(n) + float(smooth_decay_offset(L, mu))
    return Plan(steps=2 / (mu * shifted), weights=shifted - 1)


def nonsmooth_decay(n: int, mu: float) -> Plan:
    """The step 2/(mu (t + 3)), with x_s weighted by s + 2 (Theorems F.5 to F.7).

    The printed 2/(mu (t + 1)) contains the step 1/mu, which erases an inexact start.
    """
    shifted = np.arange(n) + 3.0
    return Plan(steps=2 / (mu * shifted), weights=shifted)
