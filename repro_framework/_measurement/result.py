"""What a measurement returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from .._interfaces.arrays import HostArray
from .._interfaces.theorem import Bounds
from .adversary import ErrorName
from .statistics import Estimate


@dataclass(frozen=True, kw_only=True)
class Curves:
    """The first metric and the gap of the outputs so far, after each number of `calls`.

    Where the optimum is unknown, `gap` holds the cost's value.
    """

    calls: tuple[int, ...]
    deviation: tuple[float, ...]
    gap: tuple[float, ...]


@dataclass(frozen=True, kw_only=True, eq=False)
class Result:
    """The fields are those of result.json, and `outputs` is outputs.npy: see docs/results.md.

    Under the aggregate "supremum", the metrics are lower bounds on the true supremum. `adversary` names the error that
    gave them, and `errors_tried` has the first metric under each error that was measured.
    After divergence, numbers may be infinite or NaN.
    """

    status: Literal["finished", "diverged"]
    aggregate: Literal["expectation", "supremum"]
    metrics: Mapping[str, Estimate]
    gap: Estimate | None
    objective: Estimate
    optimum: float | None
    accurate: bool | None
    bounds: Bounds
    within_bounds: bool | None
    measurable: bool
    adversary: ErrorName | None
    errors_tried: Mapping[ErrorName, float]
    oracle_calls: int
    observed_delta: float
    run_seconds: float
    engine: Literal["array", "compiled"]
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    title: str
    config: Mapping[str, Any] = field(repr=False)
    description: Mapping[str, str] = field(repr=False)
    meanings: Mapping[str, str] = field(repr=False)
    curves: Curves = field(repr=False)
    outputs: HostArray = field(repr=False)

    @property
    def deviation(self) -> Estimate:
        """The first metric, which by default is the paper's: the squared distance between parameters."""
        return next(iter(self.metrics.values()))
