"""A measurement's full description, hashable and validated."""

from dataclasses import dataclass
from typing import Any, Literal

from .._interfaces.algorithm import Algorithm
from .._interfaces.errors import InputError
from .._interfaces.fields import check_fields, identity, option
from .._interfaces.function import FunctionClass
from .._interfaces.metric import DeviationMetric
from .._interfaces.oracle import Oracle


@dataclass(frozen=True, kw_only=True, eq=False)
class Spec:
    fn: FunctionClass
    oracle: Oracle
    algo: Algorithm
    metric: tuple[DeviationMetric, ...]
    backend: Literal["numpy", "cupy"] = "numpy"
    T: int = option(1024, "oracle calls per run", minimum=1, maximum=1e7)
    eps: float = option(0.125, "the gap to the optimum that counts as accurate", minimum=1e-30, maximum=1e12)
    delta: float = option(0.001, "the size of the oracle's error", minimum=0, maximum=1e12)
    runs: int = option(64, "independent runs, where the oracle is random", minimum=2, maximum=1e6)
    seed: int = option(0, "the root of all random streams", minimum=0)
    engine: Literal["auto", "array", "compiled"] = option("auto", "auto, array or compiled; auto compiles long runs")
    checkpoints: int | None = option(
        None, "points on the curves; unset, 200, or fewer on large data; 0 for none", minimum=0, maximum=1e5
    )

    def __post_init__(self) -> None:
        check_fields(self, "")
        if not self.metric:
            raise InputError("metric must name at least one metric, as in metric=parameter.")

    def __eq__(self, other: object) -> bool:
        return identity(self) == identity(other)

    def __hash__(self) -> int:
        return hash(identity(self))


def build_spec(*, fn: FunctionClass, oracle: Oracle, algo: Algorithm, **rest: Any) -> Spec:
    """A Spec in which the components' own defaults stand in for the keys not given."""
    own = {key: value for part in (algo, oracle, fn) for key, value in getattr(part, "defaults", {}).items()}
    return Spec(fn=fn, oracle=oracle, algo=algo, **(own | rest))
