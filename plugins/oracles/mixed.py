"""Several sources of error at once, as in real training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, get_args

from repro_framework import Array, Draw, ErrorKind, FiniteSum, Function, InputError, Oracle, Query, namespace, option

from .inexact import Init, Stochastic, adversary_error
from .minibatch import Minibatch, Sampling
from .precision import Precision, Reorder, Rounding

Source = Literal["init", "minibatch", "reorder", "stochastic", "nonstochastic", "rounding"]

_SOURCE_LABELS = {  # in the order in which they are applied
    "init": "random start",
    "minibatch": "row sampling",
    "reorder": "summation order",
    "stochastic": "added noise",
    "nonstochastic": "added bias",
    "rounding": "rounding",
}
_START, _NOISE = Init(random=True), Stochastic()


@dataclass(frozen=True, kw_only=True)
class Mixed(Oracle):
    """Any of the sources together, each on its own stream: start, rows, summation, added error, then rounding."""

    sources: tuple[Source, ...] = option(
        ("init", "minibatch", "reorder", "rounding"),
        "any of init, minibatch, reorder, stochastic, nonstochastic, rounding",
        hint="For example, oracle.sources=[minibatch,rounding].",
    )
    batch: int = option(32, "rows per step", minimum=1, maximum=1e6)
    sampling: Sampling = option("replace", "replace, or reshuffle (each row once an epoch)")
    same_rows: bool = option(False, "all runs sample the same rows, as with a fixed seed")
    sum_precision: Precision | Literal["float64"] = option("float32", "the format in which reorder adds")
    precision: Precision = option("float32", "float32, float16 or bfloat16")
    mode: Literal["nearest", "stochastic"] = option("stochastic", "nearest or stochastic")

    error = "stochastic"  # whatever the sources, so that all mixtures meet one cost and one schedule

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.sources:
            raise InputError("oracle.sources is empty. For example, oracle.sources=[minibatch,rounding].")
        object.__setattr__(self, "sources", tuple(source for source in _SOURCE_LABELS if source in self.sources))

    @property
    def random(self) -> bool:
        steady = {"nonstochastic", "rounding"} if self.mode == "nearest" else {"nonstochastic"}
        return not steady.issuperset(self.sources)

    @property
    def adversarial(self) -> bool:
        return "nonstochastic" in self.sources

    @property
    def reads_delta(self) -> bool:
        return not {"init", "stochastic", "nonstochastic"}.isdisjoint(self.sources)

    @property
    def lone_error(self) -> ErrorKind | None:
        """The kind of error of its one source. Table 1 has no column for a mixture."""
        source, *others = self.sources
        return None if others else source if source in ("init", "nonstochastic") else "stochastic"

    def isolated(self) -> Mapping[str, Oracle]:
        """Rows are still sampled, alike in all runs, so that each source is measured on the same training."""
        rows: tuple[Source, ...] = ("minibatch",) if "minibatch" in self.sources else ()
        return {
            _SOURCE_LABELS[source]: replace(
                self, sources=(*rows, source), same_rows=self.same_rows or (bool(rows) and source != "minibatch")
            )
            for source in self.sources
        }

    def tunable(self) -> Mapping[str, Sequence[Any]]:
        return {"sampling": get_args(Sampling)}

    def draws(self, f: Function) -> Mapping[str, Draw]:
        parts = {"init": _START, "reorder": self._reorder, "stochastic": _NOISE, "rounding": self._rounding}
        chosen = [part for source, part in parts.items() if source in self.sources]
        draws = {name: draw for part in chosen for name, draw in part.draws(f).items()}
        if "minibatch" in self.sources and isinstance(f, FiniteSum):
            draws["rows"] = replace(self._rows.draws(f)["rows"], shared=self.same_rows)
            if "order" in draws:
                draws["order"] = Draw.rows(self.batch, count=self.batch, reshuffle=True)
        return draws

    def start(self, f: Function, query: Query) -> Array:
        return _START.start(f, query) if "init" in self.sources else super().start(f, query)

    def gradient(self, f: Function, x: Array, query: Query) -> Array:
        rows, order = query.draws.get("rows"), query.draws.get("order")
        if rows is None:
            return self._answer(f, x, query, order)
        return self._answer(f, x, query, rows if order is None else namespace(x).take_along_axis(rows, order, axis=1))

    def full_gradient(self, f: Function, x: Array, query: Query) -> Array:
        order = query.draws.get("order")
        if order is not None and "rows" in query.draws and isinstance(f, FiniteSum):
            # The rows are dealt out to as many lanes as a batch has, and the lanes take the drawn order.
            xp = namespace(x)
            order = xp.argsort(
                xp.take(order, xp.arange(f.terms, device=x.device) % self.batch, axis=1), axis=1, stable=True
            )
        return self._answer(f, x, query, order)

    def full_cost(self, f: Function) -> int:
        return self._rows.full_cost(f) if "minibatch" in self.sources else 1

    def _answer(self, f: Function, x: Array, query: Query, rows: Array | None) -> Array:
        if "reorder" in self.sources:
            gradient = self._reorder.mean_in_order(f, x, rows)
        else:
            gradient = f.batch_gradient(x, rows) if rows is not None and isinstance(f, FiniteSum) else f.gradient(x)
        if "stochastic" in self.sources:
            gradient = gradient + _NOISE.noise(f, x, query)
        if "nonstochastic" in self.sources:
            gradient = gradient + adversary_error(f, x, query)
        return self._rounding.rounded(gradient, query) if "rounding" in self.sources else gradient

    @cached_property
    def _rows(self) -> Minibatch:
        return Minibatch(batch=self.batch, sampling=self.sampling)

    @cached_property
    def _reorder(self) -> Reorder:
        return Reorder(precision=self.sum_precision)

    @cached_property
    def _rounding(self) -> Rounding:
        return Rounding(precision=self.precision, mode=self.mode)
