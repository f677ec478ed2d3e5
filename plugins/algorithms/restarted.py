"""Restarted acceleration on a regularised cost. docs/acceleration.md proves its bound."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Self

from repro_framework import Array, Constants, CoordinateMethod, Plan, Setting, State, option

from .gradient_descent import descend
from .momentum import distance_to_optimum

ROUND_END = 4.0  # of strength * A, at which a round has halved the distance to the regularised minimiser


def next_weight(total: float) -> float:
    """Return the next gradient's weight a, which solves a^2 = total + a. Both are in units of the step size."""
    return (1 + math.sqrt(1 + 4 * total)) / 2


@dataclass(frozen=True)
class RestartedState(State):
    z: Array
    x0: Array
    total: float = 0.0  # of this round's weights; 0 begins a round
    weight: float = 0.0  # of the latest gradient
    share: float = 0.0  # of that weight in the round's
    restart: float = 1.0  # 1 in a round's first step, which moves z to x, and otherwise 0


@dataclass(frozen=True, kw_only=True)
class Restarted(CoordinateMethod):
    """Acceleration on f(x) + (strength/2)|x - x0|^2, restarted before the gradients' errors can pile up."""

    strength: float | None = option(None, "of the pull to the start; unset, eps/R^2", above=0)

    def resolved(self, setting: Setting, constants: Constants) -> Self:
        return replace(self, strength=self.strength or setting.eps / distance_to_optimum(setting, constants) ** 2)

    def default_plan(self, setting: Setting, constants: Constants) -> Plan:
        plan, warnings = super().default_plan(setting, constants), []
        if not constants.L:
            warnings.append("algo=restarted is made for smooth costs. This one declares no L, so it takes gd's steps.")
        elif constants.R is None:
            warnings.append("The cost declares no distance R to an optimum, so algo=restarted takes it as 1.")
        return replace(plan, steps=1 / (1 / plan.steps + (self.strength or 0.0)), warnings=tuple(warnings))

    def init(self, x0: Array) -> State:
        return RestartedState(x0, x0, x0)

    def update_numbers(self, state: RestartedState, step_size: float) -> Mapping[str, float]:
        assert self.strength is not None
        weight = next_weight(state.total)
        total = state.total + weight
        is_last = self.strength * step_size * total >= ROUND_END
        restart = 0.0 if state.total else 1.0
        return {"total": 0.0 if is_last else total, "weight": weight, "share": weight / total, "restart": restart}

    def update_coordinates(self, state: RestartedState, gradient: Callable[[Array], Array], step_size: float) -> State:
        z = state.restart * state.x + (1 - state.restart) * state.z
        y = state.x + state.share * (z - state.x)
        pulled = gradient(y) + self.strength * (y - state.x0)
        return replace(state, x=descend(y, pulled, step_size), z=descend(z, pulled, state.weight * step_size))
