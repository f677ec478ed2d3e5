"""Kernels for a GPU, written as CUDA C. A team of threads works as one, and a wide value has a lane in each."""

import math
import struct
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from typing import Any, TypeAlias

import numpy as np

from .code import Code, Memory, Variable
from .values import C_FUNCTIONS, COMPARISONS, Kind, Value

OPTIONS = ("--fmad=false",)  # so that a * b + c rounds twice, as on the CPU
WARP = 32

Launch: TypeAlias = Callable[[str, int, tuple[Any, ...]], None]
"""Runs the function `kernel` of a source, in so many blocks of one warp, on these arguments."""

_TYPES = {"float": "double", "integer": "unsigned long long", "flag": "bool"}
_OPERATORS = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "floor_divide": "/",
    "left_shift": "<<",
    "right_shift": ">>",
    "bitwise_and": "&",
    "bitwise_or": "|",
    "bitwise_xor": "^",
    **dict(zip(COMPARISONS, ("<", "<=", ">", ">=", "==", "!="), strict=True)),
}
_FORMS = {"negative": "-{}", "where": "{} ? {} : {}", "to_float": "(double){}", "fused": "fma({}, {}, {})"}


class CudaCode(Code):
    """The body runs once for each team of `lanes` threads. `team` numbers them, up to the parameter "teams"."""

    def __init__(self, lanes: int) -> None:
        super().__init__(lanes)
        self._names = count()
        self._variables: list[str] = []
        self._lines: list[str] = []
        self.team = Value(self, "team", "integer")
        self._lines.append(f"if (team >= {self.integer('teams').name}) return;")

    def text(self) -> str:
        parameters = ", ".join(
            f"{_TYPES[parameter.kind]}{'* __restrict__' if parameter.bits else ''} {self.parameter_name(position)}"
            for position, parameter in enumerate(self.parameters.values())
        )
        opening = [
            f'extern "C" __global__ void kernel({parameters}) {{',
            f"const unsigned long long lane = threadIdx.x % {self.lanes};",
            f"const unsigned long long team = (blockIdx.x * {WARP}ull + threadIdx.x) / {self.lanes};",
        ]
        if self.lanes > 1:
            opening.append(f"const unsigned members = {2**self.lanes - 1}u << (threadIdx.x - lane);")
        return "\n".join([*opening, *self._variables, *self._lines, "}"])

    def parameter_name(self, position: int) -> str:
        return f"p{position}"

    def literal(self, number: float, kind: Kind) -> Value:
        if kind != "float":
            return Value(self, f"{int(number)}ull" if kind == "integer" else str(bool(number)).lower(), kind)
        if math.isfinite(number):
            return Value(self, f"({float(number)!r})", kind)
        return Value(self, f"__longlong_as_double({struct.unpack('q', struct.pack('d', number))[0]}ll)", kind)

    def apply(self, operation: str, kind: Kind, *operands: Value) -> Value:
        names = [operand.name for operand in operands]
        if operation in _OPERATORS:
            text = f" {_OPERATORS[operation]} ".join(names)
        elif operation in _FORMS:
            text = _FORMS[operation].format(*names)
        else:
            text = f"{C_FUNCTIONS[operation]}({', '.join(names)})"
        return self._write(text, kind, any(operand.wide for operand in operands))

    def load(self, memory: Memory, index: Value, wide: bool) -> Value:
        return self._write(_entry(memory, index, wide), memory.entry.kind, wide)

    def store(self, memory: Memory, index: Value, value: Value, wide: bool) -> None:
        self._lines.append(f"{_entry(memory, index, wide)} = {value.name};")

    def declare(self, kind: Kind, wide: bool) -> str:
        name = f"v{next(self._names)}"
        self._variables.append(f"{_TYPES[kind]} {name};")
        return name

    def read(self, variable: Variable) -> Value:
        return self._write(variable.name, variable.kind, variable.wide)

    def assign(self, variable: Variable, value: Value) -> None:
        self._lines.append(f"{variable.name} = {value.name};")

    @contextmanager
    def repeat(self) -> Iterator[None]:
        self._lines.append("for (;;) {")
        yield
        self._lines.append("}")

    def leave_if(self, condition: Value, mostly: bool = False) -> None:
        self._lines.append(f"if ({condition.name}) break;")

    @contextmanager
    def when(self, condition: Value, rarely: bool = False) -> Iterator[None]:
        self._lines.append(f"if ({condition.name}) {{")
        yield
        self._lines.append("}")

    def lane(self) -> Value:
        return Value(self, "lane", "integer", wide=True)

    def sum_lanes(self, value: Value) -> Value:
        """Each thread gets the same bits, since both sides of an exchange add the same two numbers."""
        name = value.name
        for power in range(self.lanes.bit_length() - 1):
            name = self._write(f"{name} + __shfl_xor_sync(members, {name}, {1 << power})", "float", False).name
        return Value(self, name, "float")

    def _write(self, expression: str, kind: Kind, wide: bool) -> Value:
        name = f"v{next(self._names)}"
        self._lines.append(f"const {_TYPES[kind]} {name} = {expression};")
        return Value(self, name, kind, wide)


def _entry(memory: Memory, index: Value, wide: bool) -> str:
    assert memory.entry.bits == 64
    return f"{memory.name}[{index.name}{' + lane' * wide}]"


class GpuKernel:
    def __init__(self, code: CudaCode) -> None:
        self.source, self._parameters, self._lanes = code.text(), code.parameters, code.lanes

    def run(self, launch: Launch, values: Mapping[str, Any]) -> None:
        """`values` gives its parameters, with the arrays on the card."""
        arguments = tuple(
            values[name] if parameter.bits else (np.float64 if parameter.kind == "float" else np.uint64)(values[name])
            for name, parameter in self._parameters.items()
        )
        launch(self.source, math.ceil(values["teams"] * self._lanes / WARP), arguments)
