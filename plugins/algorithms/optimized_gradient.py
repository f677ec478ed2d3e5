"""The optimized gradient method of Kim and Fessler (2016)."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Self

from repro_framework import Array, Constants, CoordinateMethod, Setting, State, option

from .gradient_descent import descend


@dataclass(frozen=True)
class OgmState(State):
    descended: Array  # the last plain gradient step's end
    theta: float = 1.0
    updates: int = 0
    previous_theta: float = 1.0


@dataclass(frozen=True, kw_only=True)
class Ogm(CoordinateMethod):
    """Kim and Fessler's optimized gradient method: the least worst gap on smooth convex costs, with exact gradients.

    Its last step has a rule of its own, so the gap is the least only after `horizon` steps.
    """

    horizon: int | None = option(None, "the step that takes the final rule; unset, the last", minimum=1, maximum=1e7)

    def resolved(self, setting: Setting, constants: Constants) -> Self:
        return replace(self, horizon=self.horizon or setting.updates)

    def init(self, x0: Array) -> State:
        return OgmState(x0, x0)

    def update_numbers(self, state: OgmState, step_size: float) -> Mapping[str, float]:
        updates = state.updates + 1
        theta = (1 + math.sqrt(1 + (8 if updates == self.horizon else 4) * state.theta**2)) / 2
        return {"updates": updates, "theta": theta, "previous_theta": state.theta}

    def update_coordinates(self, state: OgmState, gradient: Callable[[Array], Array], step_size: float) -> State:
        y, previous = descend(state.x, gradient(state.x), step_size), state.previous_theta
        x = y + (previous - 1) / state.theta * (y - state.descended) + previous / state.theta * (y - state.x)
        return replace(state, x=x, descended=y)
