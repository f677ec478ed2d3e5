"""An oracle, a cost, a method and a metric for repro_framework, with a bound, a study and a preset."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import repro_framework as rf

from .tolerance import Tolerance


@dataclass(frozen=True)
class SignNoise(rf.Oracle):
    """Adds a random sign to each coordinate of the gradient, scaled to length delta."""

    error = "stochastic"
    random = True
    within_delta = True

    def draws(self, f: rf.Function) -> Mapping[str, rf.Draw]:
        return {"signs": rf.Draw.signs(f.start.shape[0])}

    def gradient(self, f: rf.Function, x: rf.Array, query: rf.Query) -> rf.Array:
        return f.gradient(x) + query.delta / math.sqrt(x.shape[1]) * query.draws["signs"]


class HuberCost(rf.Function):
    optimum = 0.0
    constants = rf.Constants(convex=True, L=1.0, R=1.0, D=2.0)

    def __init__(self, dimension: int) -> None:
        self.start = np.full(dimension, 1 / math.sqrt(dimension))

    def value(self, x: rf.Array) -> rf.Array:
        slope = self.gradient(x)
        return rf.namespace(x).sum(slope * (x - slope / 2), axis=1)

    def gradient(self, x: rf.Array) -> rf.Array:
        return rf.namespace(x).clip(x, -0.5, 0.5)


@dataclass(frozen=True)
class Huber(rf.FunctionClass):
    """The Huber function of each coordinate, summed."""

    dimension: int = rf.option(4, "coordinates", minimum=1, maximum=1e6)

    def functions(self, setting: rf.Setting) -> Sequence[rf.Function]:
        return [HuberCost(self.dimension)]


@dataclass(frozen=True)
class WithGradient(rf.State):
    gradient: rf.Array


@dataclass(frozen=True)
class Optimistic(rf.CoordinateMethod):
    """Optimistic descent: x <- x - step * (g + optimism * (g - previous g))."""

    optimism: float = rf.option(0.25, "how far the gradient is extrapolated", minimum=0, maximum=1)

    def init(self, x0: rf.Array) -> rf.State:
        return WithGradient(x0, 0 * x0)

    def update_coordinates(
        self, state: WithGradient, gradient: Callable[[rf.Array], rf.Array], step_size: float
    ) -> rf.State:
        g = gradient(state.x)
        return WithGradient(state.x - step_size * (g + self.optimism * (g - state.gradient)), g)


@dataclass(frozen=True)
class Coordinate(rf.DeviationMetric):
    """The largest difference in any one parameter."""

    def views(self, outputs: rf.Outputs) -> Mapping[str, rf.View]:
        if outputs.parameters is None:
            return {}
        meaning = "largest difference in one parameter"
        return {"coordinate": rf.View(outputs.parameters, lambda a, b: np.abs(a - b).max(axis=1), meaning)}


@dataclass(frozen=True)
class Diameter(rf.Theorem):
    """Two points of one ball are at most its diameter apart."""

    def bounds(self, case: rf.Case) -> rf.Bounds:
        if case.plan.radius is None:
            return rf.Bounds()
        return rf.Bounds(upper=(2 * case.plan.radius) ** 2, upper_note="the diameter of the projection ball")


@rf.hookimpl
def repro_components() -> list[type]:
    return [SignNoise, Huber, Optimistic, Coordinate, Diameter, Tolerance]


@rf.hookimpl
def repro_presets() -> Path:
    return Path(__file__).with_name("presets")
