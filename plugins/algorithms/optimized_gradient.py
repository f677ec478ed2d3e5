"""The optimized gradient method of Kim and Fessler (2016)."""

import math
from dataclasses import dataclass, replace
from typing import Self

from repro_framework import Algorithm, Array, Constants, Gradients, Setting, State, option

from .gradient_descent import descend


@dataclass(frozen=True)
class OgmState(State):
    descended: Array  # the last plain gradient step's end
    theta: float = 1.0
    updates: int = 0


@dataclass(frozen=True, kw_only=True)
class Ogm(Algorithm):
    """Kim and Fessler's optimized gradient method: the least worst gap on smooth convex costs, with exact gradients.

    Its last step has a rule of its own, so the gap is the least only after `horizon` steps.
    """

    horizon: int | None = option(None, "the step that takes the final rule; unset, the last", minimum=1, maximum=1e7)

    def resolved(self, setting: Setting, constants: Constants) -> Self:
        return replace(self, horizon=self.horizon or setting.updates)

    def init(self, x0: Array) -> State:
        return OgmState(x0, x0)

    def update(self, state: OgmState, gradients: Gradients, step_size: float) -> State:
        updates = state.updates + 1
        theta = (1 + math.sqrt(1 + (8 if updates == self.horizon else 4) * state.theta**2)) / 2
        y = descend(state.x, gradients.sample().gradient(state.x), step_size)
        x = y + (state.theta - 1) / theta * (y - state.descended) + state.theta / theta * (y - state.x)
        return OgmState(x, y, theta, updates)
