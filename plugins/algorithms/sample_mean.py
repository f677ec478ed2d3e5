"""The estimator that attains the information floor of Theorems B.1 and 6.4."""

from dataclasses import dataclass

import numpy as np

from repro_framework import Algorithm, Array, Constants, Gradients, Plan, Setting, State, namespace


@dataclass(frozen=True)
class SampleMeanState(State):
    x0: Array
    total: Array
    count: Array


@dataclass(frozen=True, kw_only=True)
class SampleMean(Algorithm):
    """The start minus the mean of the nonzero gradients there, clipped: for fn=estimation and fn=population."""

    def default_plan(self, setting: Setting, constants: Constants) -> Plan:
        # An informative sample has curvature 1, so a step of 1 lands on its minimiser.
        return Plan(steps=np.ones(setting.updates), radius=constants.D)

    def init(self, x0: Array) -> State:
        xp = namespace(x0)
        return SampleMeanState(x0, x0, xp.zeros_like(x0), xp.zeros_like(x0[:, :1]))

    def update(self, state: SampleMeanState, gradients: Gradients, step_size: float) -> State:
        xp, gradient = namespace(state.x), gradients.sample().gradient(state.x0)
        total = state.total + gradient
        count = state.count + xp.astype(xp.any(gradient != 0, axis=1, keepdims=True), gradient.dtype)
        return SampleMeanState(state.x0 - step_size * total / xp.maximum(count, 1.0), state.x0, total, count)
