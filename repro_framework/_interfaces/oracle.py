"""Oracles: the inexact starts and gradients through which a method sees a cost."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from .arrays import Array, namespace
from .component import Component
from .draw import Draw
from .fields import option
from .function import Function
from .setting import ErrorKind


@dataclass(frozen=True, kw_only=True, slots=True)
class Query:
    """All that an oracle's answer may depend on, besides the cost and the point.

    update: the method's step, from 0.
    sign: (runs, 1). An adversarial oracle multiplies its error by it: 1, -1, or 0 for no error. A search may
        change it from one gradient to the next.
    direction: (runs, d), the direction for an adversarial oracle's error: a searched unit vector, or a
        HardInstance's own error, which is no longer than 1. It is None for other oracles.
    draws: the numbers asked for by `Oracle.draws`, by purpose.
    """

    update: int
    delta: float
    sign: Array
    direction: Array | None
    draws: Mapping[str, Array]


@dataclass(frozen=True, kw_only=True)
class Oracle(Component, ABC):
    """Exact until a subclass overrides `start` or `gradient`.

    An oracle keeps no state, so the same draws used at two points are one sample. Subclasses set the properties
    as plain class attributes.
    """

    group = "oracle"

    adversary: Literal["auto", "proof", "search"] = option(
        "auto", "an adversary's error: the proof's, or a search; auto is proof for algo=paper on a hard instance"
    )

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "adversary" in vars(cls) and "adversary" not in (annotations := inspect.get_annotations(cls)):
            # A subclass's own method or attribute of this name must not be hidden by the key's default.
            cls.__annotations__ = annotations | {"adversary": ClassVar[Any]}

    @property
    @abstractmethod
    def error(self) -> ErrorKind:
        """The kind of error, which picks the hard instance, the paper's method and the theorem."""

    @property
    def random(self) -> bool:
        """Whether runs differ by their draws. The deviation is then an expectation."""
        return False

    @property
    def adversarial(self) -> bool:
        """Whether runs differ by `Query.sign`."""
        return False

    @property
    def within_delta(self) -> bool:
        """Whether all its error is of the kind `error` and within delta (Definitions 2.1, 2.2). Bounds need this."""
        return False

    @property
    def reads_delta(self) -> bool:
        """False if its error does not depend on the key delta."""
        return True

    @property
    def whole_samples(self) -> bool:
        """Whether a call reveals a whole sampled cost (Definition 6.3), so that evaluating it is free."""
        return False

    def draws(self, f: Function) -> Mapping[str, Draw]:
        """The random numbers that it needs, by purpose. Each purpose has its own stream."""
        return {}

    def start(self, f: Function, query: Query) -> Array:
        """Each run's first point: (runs, d)."""
        return f.start + namespace(query.sign).zeros_like(query.sign)

    def gradient(self, f: Function, x: Array, query: Query) -> Array:
        """The answer to one call: (runs, d)."""
        return f.gradient(x)

    def full_gradient(self, f: Function, x: Array, query: Query) -> Array:
        """The answer when the method asks for the whole cost's gradient. Only a sampling oracle overrides this."""
        return self.gradient(f, x, query)

    def full_cost(self, f: Function) -> int:
        """The calls that one full gradient is counted as."""
        return 1

    def isolated(self) -> Mapping[str, "Oracle"]:
        """If it combines several sources of error: for each, by name, an oracle whose runs differ by that one alone."""
        return {}
