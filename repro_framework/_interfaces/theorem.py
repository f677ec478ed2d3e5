"""Theorems: bounds on the parameter deviation, each given only where its preconditions hold."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field

from .algorithm import Algorithm, Plan
from .component import Component
from .function import Function
from .oracle import Oracle
from .setting import Setting


@dataclass(frozen=True, kw_only=True)
class Case:
    """A finished measurement of one cost. `projected` tells whether the projection ever moved an iterate."""

    setting: Setting
    function: Function
    oracle: Oracle
    algorithm: Algorithm
    plan: Plan
    accurate: bool
    projected: bool


@dataclass(frozen=True, kw_only=True)
class Term:
    """One term of a rate, from which a scaling study takes the slope to expect.

    size: its value in this measurement, without constants.
    powers: its exponent in each config key that the theorem speaks of.
    decay: if it falls exponentially in T, the change in its logarithm per call.
    """

    name: str
    size: float
    powers: Mapping[str, float]
    decay: float | None = None


@dataclass(frozen=True, kw_only=True)
class Bounds:
    """What theory says of the parameter deviation. Each part is None where it does not apply.

    `lower_note` and `upper_note` name the theorem behind a number, or the precondition that failed.
    `rate` is in words: the sum of `terms`, or `cap` if that is smaller. `rate_note` is empty if the rate is
    about the method that ran, and otherwise says whose it is.
    `references` are values, by name, to compare with that need not bound this measurement.
    """

    rate: str | None = None
    lower: float | None = None
    upper: float | None = None
    lower_note: str = ""
    upper_note: str = ""
    terms: tuple[Term, ...] = ()
    cap: Term | None = None
    references: Mapping[str, float] = field(default_factory=dict)
    rate_note: str = ""


@dataclass(frozen=True, kw_only=True)
class Theorem(Component, ABC):
    """Every registered theorem is asked about every measurement, and the tightest bounds are kept."""

    group = "theorem"

    @abstractmethod
    def bounds(self, case: Case) -> Bounds:
        """An empty Bounds() where the theorem has nothing to say."""
