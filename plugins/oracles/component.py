"""The inexact component gradient oracle (Definition 6.1)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from repro_framework import Array, Draw, Function, Oracle, Query

from .inexact import adversary, signed
from .minibatch import Minibatch

_ONE_ROW = Minibatch()


@dataclass(frozen=True, kw_only=True)
class Component(Oracle):
    """One sampled component's gradient, plus an adversary's error of length at most delta (Theorem 6.2)."""

    error = "nonstochastic"
    random = True
    adversarial = True

    def draws(self, f: Function) -> Mapping[str, Draw]:
        return _ONE_ROW.draws(f)

    def gradient(self, f: Function, x: Array, query: Query) -> Array:
        return _ONE_ROW.gradient(f, x, query) + adversary(f, x, query)

    def full_gradient(self, f: Function, x: Array, query: Query) -> Array:
        # All the calls of one full gradient get the same error, and so does their mean.
        return f.gradient(x) + adversary(f, x, query)

    def full_cost(self, f: Function) -> int:
        return _ONE_ROW.full_cost(f)

    def _compiled(self, f: Function) -> dict[str, Any]:
        return {"push": signed}
