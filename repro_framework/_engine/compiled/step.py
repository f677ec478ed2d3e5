"""One run's step, for the CPU's loops and the GPU's: the oracle's error, the rule, the projection and the average.

A run's arrays are padded with zeros to whole vectors, and a step keeps those zeros.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol, TypeAlias, cast

import numpy as np

from ..kernels.code import Code, Index
from ..kernels.formula import Formula
from ..kernels.values import Value, fused, lesser, where
from .program import Shape
from .rule import GRADIENT, POINT, STEP_SIZE

UNROLLED = 8  # so many vectors are written out one by one, and can stay in registers
TOTAL = "weighted sum"


class Row(Protocol):
    def vector(self, index: Index) -> Value: ...

    def set_vector(self, index: Index, value: Any) -> None: ...


Rows: TypeAlias = Mapping[str, Row]
"""One run's arrays: the state's, by name, and TOTAL."""


class Place(NamedTuple):
    """The vector that begins `at` this coordinate. If it has padding, `inside` marks the other lanes."""

    at: Index
    inside: Value | None = None

    def padded(self, value: Value) -> Value:
        return value if self.inside is None else where(self.inside, value, 0.0)


def width_of(dimension: int, lanes: int) -> int:
    return -(-dimension // lanes) * lanes


def places(code: Code, dimension: int) -> Iterator[Place]:
    whole = dimension - dimension % code.lanes
    loop = range if dimension <= UNROLLED * code.lanes else code.range
    yield from map(Place, loop(0, whole, code.lanes))
    if whole < dimension:
        yield Place(whole, code.lane() < dimension - whole)


def row_names(shape: Shape) -> tuple[str, ...]:
    return (*shape.rule.arrays, *[TOTAL] * shape.averaged)


def array_name(row: str) -> str:
    """Kept apart from the kernel's other parameters, whatever a state's fields are called."""
    return f"each run's {row}"


def result_of(formula: Formula | None, code: Code, **inputs: Value) -> Any:
    assert formula is not None
    return formula.written(code, inputs)("result")


def penalised(code: Code, shape: Shape, summed: Any, point: Value) -> Value:
    """A LinearFiniteSum's gradient, from the sum over its rows."""
    return cast(Value, summed / float(shape.rows) + code.number("l2") * point)


def projection(code: Code, run: Value, square: Value) -> Iterator[Value]:
    """A branch for an iterate outside the ball, at this squared distance. It gets the factor that brings it back."""
    length: Any = np.sqrt(square)
    with code.when(length > code.number("radius")):
        code.array("projected", "integer")[run] = 1
        yield code.number("radius") / length


class Step:
    """The update of this number, for any run."""

    def __init__(self, code: Code, shape: Shape, update: Value) -> None:
        self._code, self._shape, self._width = code, shape, width_of(shape.dimension, code.lanes)
        names = shape.rule.numbers
        self._numbers = {name: code.array("numbers")[update * len(names) + at] for at, name in enumerate(names)}
        self._numbers[STEP_SIZE] = code.array("steps")[update]
        self._weight = code.array("weights")[update] if shape.averaged else None
        self._slot = code.array("slots", "integer")[lesser(update, code.integer("last slot"))] if shape.push else None

    def point(self, rows: Rows, place: Place) -> Value:
        """Where the method asks for the gradient."""
        point = self.point_from({name: rows[name].vector(place.at) for name in self._shape.rule.arrays})
        return place.padded(point)

    def point_from(self, state: Mapping[str, Value]) -> Value:
        return self._shape.rule.formula.written(self._code, {**self._numbers, **state})(POINT)

    def take(self, run: Value, rows: Rows, exact: Callable[[Place, Value], Value], normals: Row | None) -> None:
        """`exact` gives the gradient at a point, before the oracle's error."""
        code, shape, rule = self._code, self._shape, self._shape.rule
        sign = None if self._slot is None else code.array("signs")[run * code.integer("signs a run") + self._slot]
        square = code.variable(0.0, wide=True)
        for place in places(code, shape.dimension):
            inputs = self._numbers | {name: rows[name].vector(place.at) for name in rule.arrays}
            output = rule.formula.written(code, inputs, to_the_bit=shape.cost == "separable")
            gradient = unspoilt = exact(place, output(POINT))
            if normals is not None:
                gradient = gradient + result_of(shape.noise, code, normal=normals.vector(place.at))
            if sign is not None:
                unit = code.array("directions").vector(run * self._width + place.at)
                gradient = gradient + result_of(shape.push, code, sign=sign, unit=unit)
            with code.when(code.integer("watched") != 0, rarely=True):
                seen = {"asked": output(POINT)} if shape.draws_rows else {"exact": unspoilt}
                for name, value in (seen | {"answered": gradient}).items():
                    code.array(name).set_vector(run * self._width + place.at, value)
            inputs[GRADIENT] = gradient
            following = {name: place.padded(output(name)) for name in rule.arrays}
            for name in rule.arrays:
                if not rule.formula.passes_on(name):
                    rows[name].set_vector(place.at, following[name])
            if shape.bounded:
                offset = following["x"] - code.array("centre").vector(place.at)
                square.set(fused(offset, offset, square.get()))
            else:
                self._add_to_total(rows, place, following["x"])
        if shape.bounded:
            self._project(run, rows, code.sum_lanes(square.get()))
            for place in places(code, shape.dimension):
                self._add_to_total(rows, place, rows["x"].vector(place.at))

    def _project(self, run: Value, rows: Rows, square: Value) -> None:
        for factor in projection(self._code, run, square):
            for place in places(self._code, self._shape.dimension):
                centre = self._code.array("centre").vector(place.at)
                rows["x"].set_vector(place.at, centre + (rows["x"].vector(place.at) - centre) * factor)

    def _add_to_total(self, rows: Rows, place: Place, x: Value) -> None:
        if self._weight is not None:
            rows[TOTAL].set_vector(place.at, rows[TOTAL].vector(place.at) + self._weight * x)
