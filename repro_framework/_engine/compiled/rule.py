"""A CoordinateMethod's step as a formula, and its numbers as a table."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any

import numpy as np

from ..._interfaces.algorithm import Algorithm, State
from ..._interfaces.arrays import Array, HostArray
from ..._interfaces.coordinate_method import CoordinateMethod, with_numbers
from ..._interfaces.errors import ContractError
from ..kernels.formula import Formula, Recorder, recording, refuse_overwritten, require_same, trial_numbers
from ..kernels.llvm import VECTORISED
from ..kernels.values import C_FUNCTIONS, NotCompilable, Value, as_value
from ..problem import Problem

STEP_SIZE, GRADIENT, POINT = "step size", "oracle's answer", "point asked"  # no field can have these names

_POLYNOMIAL = {"input", "literal", "add", "subtract", "multiply", "negative"}


@dataclass(frozen=True)
class Rule:
    """`formula` takes the state's `arrays` and `numbers`, STEP_SIZE and GRADIENT. It gives POINT, then the arrays."""

    formula: Formula
    arrays: tuple[str, ...]
    numbers: tuple[str, ...]

    @property
    def library_calls(self) -> int:
        """How often it calls C's math library for each coordinate, which NumPy does several times faster."""
        used = self.formula.operations({*self.arrays, GRADIENT}, depend=True)
        return sum(name in C_FUNCTIONS and name not in VECTORISED for name in used)

    @property
    def is_plain_descent(self) -> bool:
        """Whether it is x <- x - step * g(x), however that was written."""
        if (
            self.arrays != ("x",)
            or self.numbers
            or any(s.operation not in _POLYNOMIAL for s in self.formula.instructions)
        ):
            return False
        x, g, step = np.random.default_rng(0).integers(-999, 999, (3, 16)).astype(float)  # so nothing is rounded
        output = self.formula.evaluated({"x": x, GRADIENT: g, STEP_SIZE: step})
        return np.array_equal(output(POINT), x) and np.array_equal(output("x"), x - step * g)


def is_plain_descent(problem: Problem) -> bool:
    try:
        return rule_of(problem).is_plain_descent
    except NotCompilable:
        return False


def require_coordinate_method(algorithm: Algorithm) -> CoordinateMethod:
    if not isinstance(algorithm, CoordinateMethod) or type(algorithm).update is not CoordinateMethod.update:
        raise NotCompilable(f"{algorithm} has an update of its own, and not a CoordinateMethod's")
    return algorithm


def rule_of(problem: Problem) -> Rule:
    start = problem.function.start
    x0 = np.tile(start, (3 if len(start) == 2 else 2, 1))
    return record_rule(require_coordinate_method(problem.algorithm), x0, float(problem.plan.steps[0]))


def record_rule(method: CoordinateMethod, x0: HostArray, step_size: float) -> Rule:
    with recording(f"the rule of {method}"):
        state = method.init(x0)
        arrays, numbers = _arrays_and_numbers(state, x0.shape)
        state = with_numbers(method, state, method.update_numbers(_without(arrays, state), step_size))
        recorder = Recorder("method")
        inputs = {name: recorder.input(name) for name in (*arrays, *numbers, STEP_SIZE)}
        points: list[Value] = []

        def gradient(point: Value) -> Value:
            points.append(+as_value(recorder, point, "float"))
            return recorder.input(GRADIENT)

        given = replace(state, **{name: inputs[name] for name in (*arrays, *numbers)})
        following = method.update_coordinates(given, gradient, inputs[STEP_SIZE])  # type: ignore[arg-type]
        refuse_overwritten(list(inputs.values()))
        if len(points) != 1:
            raise NotCompilable(f"it asks for {len(points)} gradients in a step")
        if type(following) is not type(state) or any(getattr(following, name) is not inputs[name] for name in numbers):
            raise NotCompilable("it changes more than the state's arrays (update_numbers may change its numbers)")
        formula = recorder.formula({POINT: points[0], **{name: getattr(following, name) for name in arrays}})
        if "bitwise_xor" in formula.operations({*arrays, GRADIENT}, depend=False):
            raise NotCompilable("it negates a condition on plain numbers, and in Python ~True is -2")
        rule = Rule(formula, arrays, tuple(filter(formula.reads, numbers)))
        _try_on_arrays(rule, method, state, step_size)
    return rule


def numbers_table(rule: Rule, method: CoordinateMethod, state: State, steps: HostArray) -> HostArray:
    """The numbers that the rule reads in each step from this first `state` on, of shape (updates, numbers)."""
    hidden = _without(rule.arrays, state)
    values = {field.name: getattr(hidden, field.name) for field in fields(state)}
    known = values.keys() - set(rule.arrays)

    def numbers() -> Iterator[float]:
        for step_size in map(float, steps):
            for name, number in method.update_numbers(type(state)(**values), step_size).items():  # it may cache
                if name not in known:
                    raise ContractError(f"update_numbers of {method} set {name}, which is no number of its state.")
                values[name] = number
            for name in rule.numbers:
                yield values[name]

    return np.fromiter(numbers(), float, len(steps) * len(rule.numbers)).reshape(len(steps), len(rule.numbers))


def _arrays_and_numbers(state: State, shape: tuple[int, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    if hasattr(state, "__post_init__"):
        raise NotCompilable("its state has a __post_init__")
    arrays, numbers = [], []
    for name, value in ((field.name, getattr(state, field.name)) for field in fields(state)):
        if isinstance(value, Real):
            numbers.append(name)
        elif isinstance(value, np.ndarray) and (value.shape, value.dtype) == (shape, np.float64):
            arrays.append(name)
        else:
            raise NotCompilable(f"state.{name} is neither a number nor a float64 array of the shape of x")
    return tuple(arrays), tuple(numbers)


class ArrayHiddenFromUpdateNumbers:
    """Its name is what the author reads in the TypeError."""


def _without(arrays: tuple[str, ...], state: State) -> State:
    state = copy.copy(state)
    for name in arrays:
        object.__setattr__(state, name, ArrayHiddenFromUpdateNumbers())
    return state


def _try_on_arrays(rule: Rule, method: CoordinateMethod, state: State, step_size: float) -> None:
    arrays = {name: np.abs(trial_numbers(seed)) for seed, name in enumerate(rule.arrays, 1)}  # some may be squares
    inputs: dict[str, Any] = {name: getattr(state, name) for name in rule.numbers}
    recorded: Callable[[str], Array] = rule.formula.evaluated(
        inputs | arrays | {STEP_SIZE: step_size, GRADIENT: trial_numbers(0)}
    )

    def gradient(point: Array) -> Array:
        require_same(recorded(POINT), point)
        return trial_numbers(0)

    following = method.update_coordinates(replace(state, **arrays), gradient, step_size)
    for name in rule.arrays:
        require_same(recorded(name), getattr(following, name))
