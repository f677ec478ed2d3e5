"""What a kernel is written with: parameters, memory, variables, loops and branches."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

from .values import Kind, Value, as_value

Index: TypeAlias = Value | int


class Parameter(NamedTuple):
    """A number, or if `bits` is not 0, an array whose entries have so many."""

    kind: Kind
    bits: int = 0


@dataclass(frozen=True)
class Memory:
    """An array from some `offset` on. Indexing reads and writes one entry, and `vector` one for each lane."""

    code: "Code"
    name: str
    entry: Parameter
    offset: Index = 0

    def at(self, offset: Index) -> "Memory":
        return replace(self, offset=self.offset + offset)

    def __getitem__(self, index: Index) -> Value:
        return self.code.load(self, self._index(index), wide=False)

    def __setitem__(self, index: Index, value: Any) -> None:
        self.code.store(self, self._index(index), as_value(self.code, value, self.entry.kind), wide=False)

    def vector(self, index: Index) -> Value:
        return self.code.load(self, self._index(index), wide=True)

    def set_vector(self, index: Index, value: Any) -> None:
        self.code.store(self, self._index(index), as_value(self.code, value, self.entry.kind), wide=True)

    def _index(self, index: Index) -> Value:
        return as_value(self.code, self.offset + index, "integer")


@dataclass(frozen=True)
class Variable:
    """A value lasts only within its loop or branch. A variable carries one out of it."""

    code: "Code"
    name: str
    kind: Kind
    wide: bool

    def get(self) -> Value:
        return self.code.read(self)

    def set(self, value: Any) -> None:
        self.code.assign(self, as_value(self.code, value, self.kind))


class Code(ABC):
    """One kernel while it is written. A parameter exists from its first use, and `parameters` keeps their order."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.parameters: dict[str, Parameter] = {}

    def number(self, name: str) -> Value:
        return Value(self, self._parameter(name, Parameter("float")), "float")

    def integer(self, name: str) -> Value:
        return Value(self, self._parameter(name, Parameter("integer")), "integer")

    def array(self, name: str, kind: Kind = "float", bits: int = 64) -> Memory:
        return Memory(self, self._parameter(name, Parameter(kind, bits)), Parameter(kind, bits))

    def variable(self, initial: Any, kind: Kind = "float", wide: bool = False) -> Variable:
        variable = Variable(self, self.declare(kind, wide), kind, wide)
        variable.set(initial)
        return variable

    def range(self, start: Index, stop: Index, step: Index = 1) -> Iterator[Value]:
        """A loop of the kernel. Python passes through its body once."""
        counter = self.variable(start, "integer")
        with self.repeat():
            index = counter.get()
            self.leave_if(index >= stop)
            yield index
            counter.set(index + step)

    def _parameter(self, name: str, parameter: Parameter) -> str:
        declared = self.parameters.setdefault(name, parameter)
        assert declared == parameter
        return self.parameter_name(list(self.parameters).index(name))

    @abstractmethod
    def parameter_name(self, position: int) -> str: ...

    @abstractmethod
    def literal(self, number: float, kind: Kind) -> Value: ...

    @abstractmethod
    def apply(self, operation: str, kind: Kind, *operands: Value) -> Value: ...

    @abstractmethod
    def load(self, memory: Memory, index: Value, wide: bool) -> Value: ...

    @abstractmethod
    def store(self, memory: Memory, index: Value, value: Value, wide: bool) -> None: ...

    @abstractmethod
    def declare(self, kind: Kind, wide: bool) -> str: ...

    @abstractmethod
    def read(self, variable: Variable) -> Value: ...

    @abstractmethod
    def assign(self, variable: Variable, value: Value) -> None: ...

    @abstractmethod
    def repeat(self) -> AbstractContextManager[None]:
        """A loop that only `leave_if` ends."""

    @abstractmethod
    def leave_if(self, condition: Value, mostly: bool = False) -> None: ...

    @abstractmethod
    def when(self, condition: Value, rarely: bool = False) -> AbstractContextManager[None]:
        """A branch, on a condition that is not wide."""

    @abstractmethod
    def lane(self) -> Value:
        """Each lane's number, from 0."""

    @abstractmethod
    def sum_lanes(self, value: Value) -> Value: ...
