"""One engine pass: all runs of a batch, from their starts to their outputs."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np

from .._interfaces.arrays import Array, HostArray, namespace
from .._interfaces.errors import ContractError
from .backend import NUMPY, Backend
from .beside_exact import BesideExact
from .gradients import CountedGradients
from .problem import Batch, Problem
from .projection import Ball
from .stopwatch import Stopwatch

_PROGRESS_EVERY = 32


@dataclass(frozen=True)
class Watch:
    """What to look at along the way.

    After each number of updates in `checkpoints`, `observe` gets the calls made and the outputs so far.
    The oracle's error is measured in `error_samples` evenly spaced updates. `progress` gets the share done.
    """

    checkpoints: Collection[int] = ()
    observe: Callable[[int, Array], None] = lambda calls, outputs: None
    error_samples: int = 0
    progress: Callable[[float], None] = lambda share: None

    def watched(self, updates: int) -> set[int]:
        """The updates in which the oracle's error is measured."""
        return set(np.linspace(0, updates - 1, self.error_samples).round().astype(int).tolist())


@dataclass(frozen=True)
class Pass:
    """`calls` are what a run was charged, and `evaluations` the gradients that it was given."""

    outputs: HostArray
    calls: int
    evaluations: int
    observed_delta: float
    projected: bool
    seconds: float


@np.errstate(all="ignore")  # divergence is a finding, reported from the outputs
def simulate(problem: Problem, batch: Batch, backend: Backend = NUMPY, watch: Watch | None = None) -> Pass:
    watch = watch or Watch()
    if not (problem.oracle.random or problem.oracle.adversarial):
        problem = replace(problem, oracle=BesideExact(inner=problem.oracle))
    plan, algorithm, updates = problem.plan, problem.algorithm, problem.setting.updates
    f = backend.place(problem.function)
    ball = None if plan.radius is None else Ball(problem.function.start, plan.radius, backend)
    clock = Stopwatch(backend)
    gradients = CountedGradients(problem, f, batch, backend, watch.watched(updates), clock)

    x0 = gradients.start()
    state = algorithm.init(x0)
    output = _Output(x0, plan.weights)
    for update in range(updates):
        gradients.update = update
        state = algorithm.update(state, gradients, float(plan.steps[update]))
        if (shape := getattr(getattr(state, "x", None), "shape", None)) != x0.shape:
            raise ContractError(
                f"{algorithm} made an iterate of shape {shape}. Return a State whose x is an array of shape {x0.shape}."
            )
        if ball is not None and (inside := ball.project(state.x)) is not state.x:
            state = replace(state, x=inside)
        output.add(update, state.x)
        if update + 1 in watch.checkpoints:
            with clock.paused():
                watch.observe(gradients.calls, output.so_far())
        if update % _PROGRESS_EVERY == 0:
            watch.progress(update / updates)

    seconds = clock.seconds
    projected = ball is not None and ball.acted
    outputs = backend.download(output.so_far())
    return Pass(outputs, gradients.calls, gradients.evaluations, gradients.observed_delta(), projected, seconds)


class _Output:
    """The weighted mean of x_1..x_t, or the last iterate while no weight has been given."""

    def __init__(self, x0: Array, weights: HostArray | None) -> None:
        self._weights = weights
        self._total = namespace(x0).zeros_like(x0)
        self._weight, self._latest = 0.0, x0

    def add(self, update: int, x: Array) -> None:
        self._latest = x
        if self._weights is None:
            return
        weight = float(self._weights[update])
        self._total += x if weight == 1.0 else weight * x
        self._weight += weight

    def so_far(self) -> Array:
        return self._total / self._weight if self._weight else self._latest
