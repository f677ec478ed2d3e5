"""What the driver needs of a compiled loop."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._interfaces.arrays import HostArray
from ..problem import Batch, Problem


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
