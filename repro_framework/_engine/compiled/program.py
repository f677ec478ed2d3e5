"""Which problems the compiled engine can run, what that would save, and what the driver needs of a loop.

A built-in component takes part through a private method `_compiled`, which returns its formulas and data by
keyword, or None. Only a class's own method counts: a subclass may have changed the rule that it describes.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..._interfaces.arrays import HostArray, is_sparse
from ..problem import Batch, Problem

Formula: TypeAlias = Callable[..., Any]
"""A module-level function that Numba can compile. It may call others of its kind."""


@dataclass(frozen=True, kw_only=True)
class Separable:
    """Coordinate j of the gradient is slope(x[j], coefficients[j])."""

    slope: Formula
    coefficients: HostArray


@dataclass(frozen=True, kw_only=True)
class Linear:
    """The gradient is penalised(s, rows, l2, x), where s sums slope(xp, row @ x, target) * row over the rows."""

    slope: Formula
    penalised: Formula
    features: Any  # an array, or a CSR array
    targets: HostArray
    l2: float


@dataclass(frozen=True, kw_only=True)
class Sparse:
    """A cost that starts at 0, and whose gradient is 0 beyond the first `head` coordinates but for a few.

    gradient(x, g, places, moved, memory, *arguments) writes one run's gradient into the zeros `g`, lists in `places`
    the coordinates that it wrote beyond the head, and returns their number. On entry, places[:moved] are those that
    the last step changed; moved is -1 if any may have. It may keep `memory` integers between steps.

    error(update, *error_arguments) is the proof's error, as pairs of a coordinate and a value.
    `gradient` is right only on the path of a method whose steps are at most `longest_step`.
    """

    gradient: Formula
    arguments: tuple[Any, ...]
    head: int = 0
    memory: int = 0
    longest_step: float = math.inf
    error: Formula | None = None
    error_arguments: tuple[Any, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Program:
    """A problem as formulas.

    descend(x, gradient, step_size) is the method. The oracle adds noise(delta, d, normal) to the gradient, or
    push(delta, sign, unit), or nothing. `batch` rows are drawn for each gradient; 0 takes all.
    """

    cost: Separable | Linear | Sparse
    descend: Formula
    full_batch: bool
    noise: Formula | None = None
    push: Formula | None = None
    batch: int = 0


_LOOPS = {"separable": Separable, "linear": Linear, "sparse": Sparse}


def is_plain_descent(problem: Problem) -> bool:
    """Whether the method is x <- x - step * g(x), and nothing more."""
    return _compiled_form(problem.algorithm) is not None


def program_of(problem: Problem, searched: bool = False) -> Program | None:
    """`searched` tells that an adversary's error will have a searched direction, which no sparse loop can add."""
    f = problem.function
    cost, oracle, method = _compiled_form(f), _compiled_form(problem.oracle, f), _compiled_form(problem.algorithm)
    if cost is None or oracle is None or method is None:
        return None
    if searched and cost["loop"] == "sparse" and "push" in oracle:
        return None
    if problem.plan.steps.max(initial=0) > cost.get("longest_step", math.inf):
        return None
    rows = [draw.size for draw in problem.oracle.draws(f).values() if draw.count and not method["full_batch"]]
    return Program(cost=_LOOPS[cost.pop("loop")](**cost), batch=sum(rows), **oracle, **method)


def seconds_saved(program: Program, problem: Problem, runs: int) -> float:
    """A rough estimate of one pass's time on the array engine, less its time compiled. It reads no clock."""
    numbers = runs * len(problem.function.start)
    if isinstance(program.cost, Separable):
        nanoseconds = 5_000 + numbers * (8 if program.noise else 1.5)
    elif isinstance(program.cost, Sparse):
        nanoseconds = 20_000 + numbers * 3
    elif program.batch and is_sparse(program.cost.features):
        nanoseconds = 200_000 + numbers * 5
    elif program.batch:
        nanoseconds = 20_000 + numbers * (3 + 0.7 * program.batch)
    else:  # matrix products are faster than any loop over rows
        nanoseconds = 15_000 - numbers * 0.3 * len(program.cost.targets)
    return 1e-9 * nanoseconds * problem.setting.updates


def _compiled_form(component: object, *arguments: object) -> dict[str, Any] | None:
    hook = vars(type(component)).get("_compiled")
    return hook(component, *arguments) if hook else None


class Schedule(NamedTuple):
    """A Plan and its Setting, in the types that every kernel is compiled for.

    `earlier[t]` sums weights[:t]. `slots` are those of the batch's SignSchedule, and empty if it has none.
    """

    steps: HostArray
    weights: HostArray
    earlier: HostArray
    radius: float
    centre: HostArray
    delta: float
    dimension: int
    slots: HostArray

    @staticmethod
    def of(problem: Problem, batch: Batch, centre: HostArray) -> "Schedule":
        plan = problem.plan
        steps = np.ascontiguousarray(plan.steps, dtype=float)
        weights = np.zeros_like(steps) if plan.weights is None else np.ascontiguousarray(plan.weights, dtype=float)
        radius = math.inf if plan.radius is None else float(plan.radius)
        earlier = np.cumulative_sum(weights, include_initial=True)
        delta, d = float(problem.setting.delta), len(problem.function.start)
        slots = np.ascontiguousarray(() if batch.schedule is None else batch.schedule.slots, dtype=np.int64)
        return Schedule(steps, weights, earlier, radius, centre, delta, d, slots)


class Loop(ABC):
    """kernel(runs, plan, first, count, draws, at, data) makes the updates from `first`, using draws[:, at:].

    runs: a named tuple of arrays with one row a run, among them `projected`. A kernel may be given any range of rows.
    work: roughly how many numbers one run's update reads.
    """

    kernel: Any
    runs: Any
    plan: Schedule
    data: Any
    work: int

    @abstractmethod
    def outputs(self, weight: float) -> HostArray:
        """The outputs so far, when the iterates' weights add up to `weight`."""

    @abstractmethod
    def watch_error(self) -> Callable[[], HostArray]:
        """Call this before an update, and its result afterwards for the squared error of each run's gradient."""
