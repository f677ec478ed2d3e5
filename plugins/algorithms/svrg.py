"""Stochastic variance-reduced gradient (Johnson and Zhang, 2013)."""

from dataclasses import dataclass, replace
from typing import Self

from repro_framework import Algorithm, Array, Constants, Gradients, Plan, Setting, State, option

from .gradient_descent import descend


@dataclass(frozen=True)
class SvrgState(State):
    anchor: Array
    full_gradient: Array
    steps_left: int = 0


@dataclass(frozen=True, kw_only=True)
class Svrg(Algorithm):
    """SVRG: x <- x - step * (g_i(x) - g_i(anchor) + the full gradient at the anchor), which moves each epoch."""

    epoch: int | None = option(None, "steps between full gradients; unset, twice the calls that one costs", minimum=1)

    def count_updates(self, calls: int, full_cost: int) -> int:
        return self._updates_within(calls, full_cost, step_cost=2)

    def count_updates_on_whole_samples(self, calls: int, full_cost: int) -> int:
        return self._updates_within(calls, full_cost, step_cost=1)

    def resolved(self, setting: Setting, constants: Constants) -> Self:
        return replace(self, epoch=self._epoch(setting.full_cost))

    def default_plan(self, setting: Setting, constants: Constants) -> Plan:
        """The linear rate is proved for steps below 1/(4 L)."""
        plan = super().default_plan(setting, constants)
        return replace(plan, steps=plan.steps / 5) if constants.L else plan

    def init(self, x0: Array) -> State:
        return SvrgState(x0, x0, x0)

    def update(self, state: SvrgState, gradients: Gradients, step_size: float) -> State:
        assert self.epoch is not None
        if not state.steps_left:
            state = SvrgState(state.x, state.x, gradients.full_gradient(state.x), self.epoch)
        sample = gradients.sample()
        direction = sample.gradient(state.x) - sample.gradient(state.anchor) + state.full_gradient
        x = descend(state.x, direction, step_size)
        return SvrgState(x, state.anchor, state.full_gradient, state.steps_left - 1)

    def _updates_within(self, calls: int, full_cost: int, step_cost: int) -> int:
        epoch = self._epoch(full_cost)
        epochs, rest = divmod(calls, full_cost + step_cost * epoch)
        return epochs * epoch + max(rest - full_cost, 0) // step_cost

    def _epoch(self, full_cost: int) -> int:
        return self.epoch or 2 * full_cost
