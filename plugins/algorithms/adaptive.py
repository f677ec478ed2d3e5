"""Methods that scale each coordinate's step by the gradients seen in it. They are not linear in the gradients."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from repro_framework import Array, Constants, CoordinateMethod, Plan, Setting, State, namespace, option

from .gradient_descent import descend


def precondition(gradient: Array, square: Array, epsilon: float) -> Array:
    return gradient / (square**0.5 + epsilon)


def ema(old: Array, new: Array, decay: float) -> Array:
    return decay * old + (1 - decay) * new


def _epsilon() -> float:
    return option(1e-8, "added to the root of the squared gradients", above=0, maximum=1e12)


@dataclass(frozen=True)
class AdagradState(State):
    squares: Array


@dataclass(frozen=True, kw_only=True)
class Adagrad(CoordinateMethod):
    """AdaGrad: x <- x - step * g / sqrt(the sum of g^2 so far), in each coordinate."""

    epsilon: float = _epsilon()

    def default_plan(self, setting: Setting, constants: Constants) -> Plan:
        """The step R/sqrt(2) and the mean iterate, which its regret bound is for."""
        n = setting.updates
        return Plan(steps=np.full(n, (constants.R or 1.0) / math.sqrt(2)), weights=np.ones(n))

    def init(self, x0: Array) -> State:
        return AdagradState(x0, namespace(x0).zeros_like(x0))

    def update_coordinates(self, state: AdagradState, gradient: Callable[[Array], Array], step_size: float) -> State:
        g = gradient(state.x)
        squares = state.squares + g * g
        return AdagradState(descend(state.x, precondition(g, squares, self.epsilon), step_size), squares)


@dataclass(frozen=True)
class AdamState(State):
    mean: Array
    square: Array
    updates: int = 0


@dataclass(frozen=True, kw_only=True)
class Adam(CoordinateMethod):
    """Adam: x <- x - step * (the running mean of g) / sqrt(that of g^2), both corrected for their start at 0."""

    beta1: float = option(0.9, "decay of the mean of g", minimum=0, below=1)
    beta2: float = option(0.999, "decay of the mean of g^2", minimum=0, below=1)
    epsilon: float = _epsilon()

    def default_plan(self, setting: Setting, constants: Constants) -> Plan:
        """The customary step, and the last iterate."""
        return Plan(steps=np.full(setting.updates, 0.001))

    def init(self, x0: Array) -> State:
        zeros = namespace(x0).zeros_like(x0)
        return AdamState(x0, zeros, zeros)

    def update_numbers(self, state: AdamState, step_size: float) -> Mapping[str, float]:
        return {"updates": state.updates + 1}

    def update_coordinates(self, state: AdamState, gradient: Callable[[Array], Array], step_size: float) -> State:
        g, t = gradient(state.x), state.updates
        mean, square = ema(state.mean, g, self.beta1), ema(state.square, g * g, self.beta2)
        direction = precondition(mean / (1 - self.beta1**t), square / (1 - self.beta2**t), self.epsilon)
        return replace(state, x=descend(state.x, direction, step_size), mean=mean, square=square)
