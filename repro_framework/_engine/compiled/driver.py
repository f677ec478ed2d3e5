"""One pass of the compiled engine. Each thread has a range of the runs, and they meet wherever something is watched."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise

import numba
import numpy as np

from ..backend import NUMPY, Stopwatch
from ..gradients import CountedGradients
from ..loop import Callbacks, SimulationResult
from ..problem import Batch, Problem
from ..streams import Streams
from .dense import DenseLoop
from .draws import Blocks, NormalBlocks, prepare_normals
from .program import Loop, Program, Sparse
from .sparse import SparseLoop

_STRETCH = 10**8  # the work between looks at the progress bar and at Ctrl-C
_WORTH_THREADS = 3 * 10**5  # the least work that gains from waking them


@np.errstate(all="ignore")  # divergence is a finding, reported from the outputs
def simulate_compiled(program: Program, problem: Problem, batch: Batch, callbacks: Callbacks) -> SimulationResult:
    updates, watched = problem.setting.updates, callbacks.watched(problem.setting.updates)
    cost = problem.oracle.full_cost(problem.function) if program.full_batch else 1
    clock = Stopwatch(NUMPY)
    gradients = CountedGradients(problem, problem.function, batch, NUMPY, watched, clock)
    loop = (SparseLoop if isinstance(program.cost, Sparse) else DenseLoop)(program, problem, batch, gradients.start())
    stretch = max(1, _STRETCH // (loop.work * len(batch.signs)))
    stops = {
        *range(0, updates, stretch),
        updates,
        *callbacks.checkpoints,
        *watched,
        *(update + 1 for update in watched),
    }

    with _threads(loop, program, problem, batch, clock) as advance:
        for first, end in pairwise(sorted(stops)):
            if first in watched:
                with clock.paused():
                    squared_errors = loop.watch_error()
            advance(first, end)
            with clock.paused():
                if first in watched:
                    gradients.note_errors(squared_errors())
                if end in callbacks.checkpoints:
                    callbacks.observe(end * cost, loop.outputs(loop.plan.earlier[end]))
                callbacks.progress(end / updates)

    outputs = loop.outputs(loop.plan.earlier[updates])
    seconds = clock.seconds
    projected = bool(loop.runs.projected.any())
    return SimulationResult(outputs, updates * cost, updates, gradients.error_squares(), projected, seconds)


@contextmanager
def _threads(
    loop: Loop, program: Program, problem: Problem, batch: Batch, clock: Stopwatch
) -> Iterator[Callable[[int, int], None]]:
    """A function that takes all runs from one update to another."""
    runs = len(batch.signs)
    threads = min(runs, numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    if program.noise:
        with clock.paused():
            prepare_normals()
    edges = [runs * thread // threads for thread in range(threads + 1)]
    workers = [_ThreadRuns(loop, program, problem, batch, slice(*pair)) for pair in pairwise(edges)]
    with clock.paused():
        workers[0].run_kernel(0, 0, 0)  # no update, but it compiles

    def advance(first: int, end: int) -> None:
        shared = (end - first) * runs * loop.work >= _WORTH_THREADS
        others = [pool.submit(worker.advance, first, end) for worker in workers[1:] if shared]
        for worker in workers[:1] if shared else workers:
            worker.advance(first, end)
        for other in others:
            other.result()

    with ThreadPoolExecutor(threads) as pool:
        yield advance


class _ThreadRuns:
    """One thread's runs, with their draws."""

    def __init__(self, loop: Loop, program: Program, problem: Problem, batch: Batch, rows: slice) -> None:
        assert isinstance(batch.draws, Streams)
        self._loop, self._runs = loop, type(loop.runs)(*(array[rows] for array in loop.runs))
        draws = problem.oracle.draws(problem.function)
        used = [name for name, draw in draws.items() if not draw.once and (program.batch or not draw.count)]
        draw, generators = (draws[used[0]], batch.draws.generators[used[0]][rows]) if used else (None, [])
        size, width, samples = loop.plan.dimension, len(loop.plan.centre), len(loop.plan.steps)
        if program.noise:
            self._blocks: Blocks = NormalBlocks(size, width, generators, samples)
        else:
            self._blocks = Blocks(draw, generators, samples)

    def advance(self, first: int, end: int) -> None:
        while first < end:
            at, count = self._blocks.take(end - first)
            self.run_kernel(first, count, at)
            first += count

    def run_kernel(self, first: int, count: int, at: int) -> None:
        self._loop.kernel(self._runs, self._loop.plan, first, count, self._blocks.numbers, at, self._loop.data)
