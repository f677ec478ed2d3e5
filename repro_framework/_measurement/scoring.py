"""Scores a batch of outputs: their deviations, and how good they are."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from .._engine.backend import Backend
from .._interfaces.arrays import Array, HostArray
from .._interfaces.errors import ContractError, InputError
from .._interfaces.function import Function, Predictor
from .._interfaces.metric import DeviationMetric, View
from .comparison import Comparison
from .result import Curves


class FunctionOutputs:
    """The `Outputs` of the points `x` of the cost `f`, both on the backend."""

    def __init__(self, f: Function, x: Array, backend: Backend) -> None:
        self._f, self._x, self._download = f, x, backend.download

    @cached_property
    def values(self) -> HostArray:
        values = self._download(self._f.value(self._x))
        if values.shape != self._x.shape[:1]:
            raise ContractError(f"{type(self._f).__name__}.value has shape {values.shape}. It must be (runs,).")
        return values

    @cached_property
    def parameters(self) -> HostArray:
        return self._download(self._x)

    @cached_property
    def predictions(self) -> HostArray | None:
        return self._download(self._f.predictions(self._x)) if isinstance(self._f, Predictor) else None

    @cached_property
    def losses(self) -> HostArray:
        return self._download(self._f.losses(self._x)) if isinstance(self._f, Predictor) else self.values[:, None]

    @cached_property
    def labels(self) -> HostArray | None:
        labels = self._f.labels(self._x) if isinstance(self._f, Predictor) else None
        return None if labels is None else self._download(labels)


class Scorer:
    """Scores the outputs on one cost, at the checkpoints and at the end."""

    def __init__(self, f: Function, metrics: Sequence[DeviationMetric], comparison: Comparison, backend: Backend):
        self._f, self._metrics, self._comparison, self._backend = backend.place(f), metrics, comparison, backend
        self._points: list[tuple[int, float, float]] = []

    def outputs(self, x: HostArray) -> FunctionOutputs:
        return FunctionOutputs(self._f, self._backend.upload(x), self._backend)

    def views(self, outputs: FunctionOutputs) -> dict[str, View]:
        views: dict[str, View] = {}
        for name, view in self._each_view(outputs):
            if views.setdefault(name, view) is not view:
                raise InputError(f"metric holds two metrics that both report {name}. Leave one of them out.")
        return views

    def gaps(self, outputs: FunctionOutputs) -> HostArray:
        """Each run's gap to the optimum, or the cost's value where the optimum is unknown."""
        return outputs.values if self._f.optimum is None else np.maximum(outputs.values - self._f.optimum, 0.0)

    def checkpoint(self, calls: int, x: Array) -> None:
        outputs = FunctionOutputs(self._f, x, self._backend)
        _, first = next(self._each_view(outputs))
        gap = self._comparison.worst_mean(self.gaps(outputs))
        self._points.append((calls, self._comparison.deviation(first).value, gap.value))

    def curves(self) -> Curves:
        calls, deviation, gap = zip(*self._points, strict=True) if self._points else ((), (), ())
        return Curves(calls=calls, deviation=deviation, gap=gap)

    def _each_view(self, outputs: FunctionOutputs) -> Iterator[tuple[str, View]]:
        found = False
        for metric in self._metrics:
            for item in metric.views(outputs).items():
                found = True
                yield item
        if not found:
            raise InputError("No chosen metric applies to this cost. Add metric=parameter.")
