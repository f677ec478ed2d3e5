"""Optimization methods. The engine owns the loop, the averaging and the projection."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol, Self

import numpy as np

from .arrays import Array, HostArray
from .component import Component
from .fields import option
from .function import Constants
from .setting import Setting


class Sample(Protocol):
    """One draw from the oracle."""

    def gradient(self, x: Array) -> Array:
        """This sample's gradient at `x`. Each evaluation is one oracle call, unless the oracle gives whole samples."""


class Gradients(Protocol):
    """All that a method sees of a cost."""

    def sample(self) -> Sample:
        """A fresh sample, which may be evaluated at several points."""

    def full_gradient(self, x: Array) -> Array:
        """The whole cost's gradient, with the oracle's error. It costs `Oracle.full_cost` calls."""


@dataclass(frozen=True)
class State:
    """What a method carries between updates. Subclass it to carry more than the iterate `x`, of shape (runs, d)."""

    x: Array


@dataclass(frozen=True, kw_only=True, eq=False)
class Plan:
    """A run's schedule, as plain data.

    steps: one step size for each update.
    weights: the output is the mean of x_1..x_T under these weights, none negative; None outputs the last iterate.
    radius: each iterate is projected on this ball around the reference start; None does not project.
    warnings: what the user should know about how it was chosen.
    """

    steps: HostArray
    weights: HostArray | None = None
    radius: float | None = None
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Algorithm(Component, ABC):
    """A first-order method. A subclass needs only `update`, and `init` if it has a state of its own."""

    group = "algo"

    step: float | None = option(None, "a constant step size; unset, the method's own", above=0, maximum=1e12)
    output: Literal["mean", "last"] | None = option(None, "mean (of x_1..x_T) or last; unset, the method's own")
    radius: float | None = option(None, "project on this ball around the start", above=0, maximum=1e12)

    def init(self, x0: Array) -> State:
        return State(x0)

    @abstractmethod
    def update(self, state: Any, gradients: Gradients, step_size: float) -> State:
        """The next state, from the kind of State that `init` returns. It must leave its arguments unchanged."""

    def count_updates(self, calls: int, full_cost: int) -> int:
        """How many updates fit in `calls` oracle calls, when a full gradient costs `full_cost`."""
        return calls

    def count_updates_on_whole_samples(self, calls: int, full_cost: int) -> int:
        """The same, where drawing a sample is the call and evaluating it is free (`Oracle.whole_samples`)."""
        return self.count_updates(calls, full_cost)

    def resolved(self, setting: Setting, constants: Constants) -> Self:
        """A copy in which the fields that depend on the problem are filled in. That copy plans and runs."""
        return self

    def default_plan(self, setting: Setting, constants: Constants) -> Plan:
        """The textbook choice: step 1/L and the last iterate on a smooth cost, otherwise R/(G sqrt(T)) and the mean."""
        n = setting.updates
        if constants.L:
            return Plan(steps=np.full(n, 1 / constants.L))
        step = (constants.R or 1.0) / ((constants.G or 1.0) * math.sqrt(n))
        return Plan(steps=np.full(n, step), weights=np.ones(n))

    def plan(self, setting: Setting, constants: Constants) -> Plan:
        """`default_plan`, but for what the user has set."""
        plan = self.default_plan(setting, constants)
        if self.step is not None:
            plan = replace(plan, steps=np.full(setting.updates, self.step), warnings=())
        if self.output is not None:
            plan = replace(plan, weights=np.ones(setting.updates) if self.output == "mean" else None)
        if self.radius is not None:
            plan = replace(plan, radius=self.radius)
        return plan
