"""The loop for instances whose gradient has few entries, so that a step costs far less than the dimension.

The mean iterate is kept lazily. When a coordinate changes, its old value joins `total` with all the weight given
`since` its last change. A value that the projection takes back within the step gets no weight, so however large it
is, it leaves no rounding behind.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._interfaces.arrays import HostArray
from ..backend import squared_lengths
from ..problem import Batch, Problem
from .jit import compiled, in_any_order
from .program import Loop, Program, Schedule, Sparse

_MOST_PLACES = 8
_NEARLY = 1 - 1e-6  # the running squared length has rounding errors, so near the ball's edge it is summed afresh


class SparseRuns(NamedTuple):
    """`square` is the iterate's squared length, and `error` the latest gradient's squared error."""

    x: HostArray
    g: HostArray
    total: HostArray
    since: HostArray
    square: HostArray
    error: HostArray
    projected: HostArray
    signs: HostArray
    places: HostArray
    moved: HostArray
    memory: HostArray


@in_any_order
def _square(x: HostArray, count: int) -> float:
    total = 0.0
    for j in range(count):
        total += x[j] * x[j]
    return total


def _kernel(program: Program, cost: Sparse, draws_signs: bool) -> Any:
    gradient, descend, pushed = cost.gradient, program.descend, bool(program.push)
    error: Any = cost.error
    push: Any = program.push

    def assign(x: HostArray, total: HostArray, since: HostArray, j: int, new: float, earlier: float) -> None:
        total[j] += x[j] * (earlier - since[j])
        x[j], since[j] = new, earlier

    def move(x: HostArray, g: HostArray, total: HostArray, since: HostArray, j: int, step: float, now: float) -> None:
        assign(x, total, since, j, descend(x[j], g[j], step), now)
        g[j] = 0.0

    def sparse(
        runs: SparseRuns, plan: Schedule, first: int, count: int, draws: HostArray, at: int, data: tuple[Any, ...]
    ) -> None:
        head, arguments, error_arguments = data
        bounded = plan.radius < math.inf
        for run in range(len(runs.x)):
            x, g, total, since = runs.x[run], runs.g[run], runs.total[run], runs.since[run]
            places, memory = runs.places[run], runs.memory[run]
            moved, square, squared_error = runs.moved[run], runs.square[run], 0.0
            for t in range(count):
                step_size, earlier = plan.steps[first + t], plan.earlier[first + t]
                moved = gradient(x, g, places, moved, memory, *arguments)
                if pushed:
                    sign, squared_error = draws[run, at + t, 0] if draws_signs else runs.signs[run], 0.0
                    for j, unit in error(first + t, *error_arguments):
                        exact = g[j]
                        g[j] += push(plan.delta, sign, unit)
                        squared_error += (g[j] - exact) ** 2
                        places[moved] = j  # a second visit finds g[j] = 0, and changes nothing
                        moved += 1
                square -= _square(x, head) if bounded else 0.0
                for j in range(head):
                    move(x, g, total, since, j, step_size, earlier)
                square += _square(x, head) if bounded else 0.0
                for k in range(moved):
                    square -= x[places[k]] ** 2
                    move(x, g, total, since, places[k], step_size, earlier)
                    square += x[places[k]] ** 2
                if square > _NEARLY * plan.radius**2:
                    square = _square(x, len(x))
                if square > plan.radius**2:
                    shrink = plan.radius / math.sqrt(square)
                    for j in range(len(x)):
                        assign(x, total, since, j, x[j] * shrink, earlier)
                    moved, square, runs.projected[run] = -1, plan.radius**2, True
            runs.moved[run], runs.square[run], runs.error[run] = moved, square, squared_error

    return compiled(sparse)


class SparseLoop(Loop):
    runs: SparseRuns

    def __init__(self, program: Program, problem: Problem, batch: Batch, x0: HostArray) -> None:
        cost, count = program.cost, len(x0)
        assert isinstance(cost, Sparse)
        draws_signs = any(not draw.once for draw in problem.oracle.draws(problem.function).values())
        self.kernel = _kernel(program, cost, draws_signs)
        self.data, self.work = (cost.head, cost.arguments, cost.error_arguments), cost.head + 100
        self.plan = Schedule.of(problem, batch, problem.function.start)
        self.runs = SparseRuns(
            x=x0,
            g=np.zeros(x0.shape),
            total=np.zeros(x0.shape),
            since=np.zeros(x0.shape),
            square=squared_lengths(x0),
            error=np.zeros(count),
            projected=np.zeros(count, dtype=bool),
            signs=batch.signs,
            places=np.zeros((count, _MOST_PLACES), dtype=np.int64),
            moved=np.full(count, -1, dtype=np.int64),
            memory=np.zeros((count, cost.memory), dtype=np.int64),
        )

    def outputs(self, weight: float) -> HostArray:
        if not weight:
            return self.runs.x.copy()
        outputs = weight - self.runs.since
        outputs *= self.runs.x
        outputs += self.runs.total
        outputs /= weight
        return outputs

    def watch_error(self) -> Callable[[], HostArray]:
        return self.runs.error.copy
