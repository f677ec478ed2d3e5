"""Plain (sub)gradient descent."""

from collections.abc import Callable
from dataclasses import dataclass

from repro_framework import Algorithm, Array, CoordinateMethod, State, option


def descend(x: Array, gradient: Array, step_size: float) -> Array:
    return -step_size * gradient + x  # in this order NumPy adds into the product, and allocates once


@dataclass(frozen=True, kw_only=True)
class GradientDescent(CoordinateMethod):
    """Gradient descent, x <- x - step * g(x), with the textbook step."""

    name = "gd"

    full_batch: bool = option(False, "take the whole cost's gradient at each step")

    @property
    def takes_full_gradients(self) -> bool:
        return self.full_batch

    def update_coordinates(self, state: State, gradient: Callable[[Array], Array], step_size: float) -> State:
        return State(descend(state.x, gradient(state.x), step_size))


def is_gradient_descent(algorithm: Algorithm) -> bool:
    """False for a subclass with a rule of its own, which the theorems on gradient descent do not cover."""
    rule = ("init", "update", "update_numbers", "update_coordinates")
    return all(getattr(type(algorithm), name, None) is getattr(GradientDescent, name) for name in rule)
