"""The loops that update every coordinate: separable costs and linear models."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._interfaces.arrays import HostArray, is_sparse
from ..problem import Batch, Problem
from .jit import compiled, in_any_order
from .program import Formula, Linear, Loop, Program, Schedule, Separable

_TILE = 512  # numbers whose runs advance together: they stay in the fastest cache, and make loops long enough to pay
_VECTOR = 16  # rows are padded with zeros to a multiple of this, which leaves no slow remainder to the compiler


class DenseRuns(NamedTuple):
    """`g` is the gradient after a single update, and `total` the iterates' weighted sum. The last three are scratch."""

    x: HostArray
    g: HostArray
    total: HostArray
    projected: HostArray
    signs: HostArray
    signs_by_slot: HostArray
    directions: HostArray
    slopes: HostArray
    summed: HostArray
    last_rows: HostArray


@in_any_order
def _dot(a: HostArray, b: HostArray, width: int) -> float:
    total = 0.0
    for j in range(width):
        total += a[j] * b[j]
    return total


@in_any_order
def _distance(x: HostArray, centre: HostArray) -> float:
    total = 0.0
    for j in range(len(x)):
        total += (x[j] - centre[j]) ** 2
    return math.sqrt(total)


def _kernel(program: Program, bounded: bool, row_width: int, prepare: Formula, inputs: Formula, exact: Formula) -> Any:
    """The runs of a tile are stepped one by one, or if `row_width` is 0, as one long row.

    After prepare(runs, low, high, draws, sample, data), inputs(runs, run, draws, sample, data) gives an array and a
    factor for the row that begins with that run. exact(x[k], array[k], factor, data) is its gradient's k-th number.
    """
    descend, noisy, pushed = program.descend, bool(program.noise), bool(program.push)  # Numba drops dead branches
    error: Any = program.noise or program.push

    def dense(runs: DenseRuns, plan: Schedule, first: int, count: int, draws: HostArray, at: int, data: Any) -> None:
        width = runs.x.shape[1]
        tile = max(1, _TILE // width)
        all_x, all_g, all_total = runs.x.reshape(-1), runs.g.reshape(-1), runs.total.reshape(-1)
        signs, directions = runs.signs.reshape(-1), runs.directions.reshape(-1)
        for low in range(0, len(runs.x), tile):
            high = min(low + tile, len(runs.x))
            length = np.uint64(row_width if row_width else (high - low) * width)
            for t in range(count):
                prepare(runs, low, high, draws, at + t, data)
                step_size, weight = plan.steps[first + t], plan.weights[first + t]
                if pushed and len(plan.slots):
                    for run in range(low, high):
                        for j in range(width):
                            runs.signs[run, j] = runs.signs_by_slot[run, plan.slots[first + t]]
                if noisy:
                    normals = draws[at + t]
                for run in range(np.uint64(low), np.uint64(high if row_width else low + 1)):
                    array, factor = inputs(runs, run, draws, at + t, data)
                    begin = run * np.uint64(width)
                    for j in range(length):
                        k = begin + j
                        gradient = exact(all_x[k], array[j], factor, data)
                        if noisy:
                            gradient += error(plan.delta, plan.dimension, normals[k])
                        if pushed:
                            gradient += error(plan.delta, signs[k], directions[k])
                        all_x[k] = new = descend(all_x[k], gradient, step_size)
                        if count == 1:  # only a single update is ever watched
                            all_g[k] = gradient
                        if not bounded:
                            all_total[k] += weight * new
                if bounded:
                    for run in range(low, high):
                        runs.projected[run] |= _project(runs.x[run], plan.centre, plan.radius)
                    for i in range(np.uint64(low * width), np.uint64(high * width)):
                        all_total[i] += weight * all_x[i]

    return compiled(dense)


def _project(x: HostArray, centre: HostArray, radius: float) -> bool:
    length = _distance(x, centre)
    if length > radius:
        for j in range(len(x)):
            x[j] = centre[j] + (x[j] - centre[j]) * (radius / length)
    return length > radius


def _separable(cost: Separable) -> tuple[int, Formula, Formula, Formula]:
    slope = cost.slope

    def prepare(runs: DenseRuns, low: int, high: int, draws: HostArray, sample: int, coefficients: HostArray) -> None:
        pass

    def inputs(runs: DenseRuns, run: int, draws: HostArray, sample: int, coefficients: HostArray) -> Any:
        return coefficients, 1.0

    def exact(x: float, coefficient: float, factor: float, data: Any) -> Any:
        return slope(x, coefficient)

    return 0, prepare, inputs, exact


def _linear(cost: Linear, batch: int, width: int) -> tuple[int, Formula, Formula, Formula]:
    slope, penalised, single = cost.slope, cost.penalised, batch == 1
    row_of = _drawn_row if batch else _next_row

    def sum_rows(runs: DenseRuns, low: int, high: int, draws: HostArray, sample: int, data: Any) -> None:
        features, targets, _, count = data
        slopes, rows = runs.slopes, 1 if single else count
        first, end = np.uint64(low), np.uint64(high)  # Numba checks a signed index for counting from the end
        for run in range(first, end):
            for b in range(rows):
                slopes[run, b] = _dot(runs.x[run], features[row_of(draws, run, sample, b)], width)
        for run in range(first, end):
            for b in range(rows):
                slopes[run, b] = slope(np, slopes[run, b], targets[row_of(draws, run, sample, b)])
        if single:  # one row needs no sum
            return
        for run in range(first, end):
            summed, s = runs.summed[run], slopes[run]
            row, factor = features[row_of(draws, run, sample, 0)], s[0]
            for j in range(width):
                summed[j] = factor * row[j]
            for b in range(1, rows - 3, 4):  # four rows to a pass over the sum
                p, q = features[row_of(draws, run, sample, b)], features[row_of(draws, run, sample, b + 1)]
                u, v = features[row_of(draws, run, sample, b + 2)], features[row_of(draws, run, sample, b + 3)]
                sp, sq, su, sv = s[b], s[b + 1], s[b + 2], s[b + 3]
                for j in range(width):
                    summed[j] += (sp * p[j] + sq * q[j]) + (su * u[j] + sv * v[j])
            for b in range(rows - (rows - 1) % 4, rows):
                row, factor = features[row_of(draws, run, sample, b)], s[b]
                for j in range(width):
                    summed[j] += factor * row[j]

    def inputs(runs: DenseRuns, run: int, draws: HostArray, sample: int, data: Any) -> Any:
        if single:
            return data[0][row_of(draws, run, sample, 0)], runs.slopes[run, 0]
        return runs.summed[run], 1.0

    def exact(x: float, entry: float, factor: float, data: Any) -> Any:
        return penalised(factor * entry, 1 if single else data[3], data[2], x)

    return width, sum_rows, inputs, exact


def _linear_on_sparse_rows(cost: Linear, batch: int, width: int) -> tuple[int, Formula, Formula, Formula]:
    """The rows cost only their entries. The step is still dense, since the penalty moves every coordinate."""
    slope, penalised, single = cost.slope, cost.penalised, batch == 1
    row_of = _drawn_row if batch else _next_row

    def sum_rows(runs: DenseRuns, low: int, high: int, draws: HostArray, sample: int, data: Any) -> None:
        (starts, columns, entries), targets, _, count = data
        for run in range(low, high):
            x, summed, last_rows = runs.x[run], runs.summed[run], runs.last_rows[run]
            for b in range(count):  # cheaper than clearing all of the last sum
                for k in range(starts[last_rows[b]], starts[last_rows[b] + 1]):
                    summed[columns[k]] = 0.0
            for b in range(count):
                last_rows[b] = row_of(draws, run, sample, b)
                row, score = last_rows[b], 0.0
                for k in range(starts[row], starts[row + 1]):
                    score += x[columns[k]] * entries[k]
                factor = slope(np, score, targets[row])
                for k in range(starts[row], starts[row + 1]):
                    summed[columns[k]] += factor * entries[k]

    def inputs(runs: DenseRuns, run: int, draws: HostArray, sample: int, data: Any) -> Any:
        return runs.summed[run], 1.0

    def exact(x: float, entry: float, factor: float, data: Any) -> Any:
        return penalised(entry, 1 if single else data[3], data[2], x)

    return width, sum_rows, inputs, exact


def _drawn_row(draws: HostArray, run: int, sample: int, place: int) -> Any:
    return np.uint64(draws[run, np.uint64(sample), place])


def _next_row(draws: HostArray, run: int, sample: int, place: int) -> int:
    return place


class DenseLoop(Loop):
    runs: DenseRuns

    def __init__(self, program: Program, problem: Problem, batch: Batch, x0: HostArray) -> None:
        cost, self._f, self._d = program.cost, problem.function, x0.shape[1]
        if isinstance(cost, Linear):
            width, rows = -(-self._d // _VECTOR) * _VECTOR, program.batch or len(cost.targets)
            targets, features = np.ascontiguousarray(cost.targets, dtype=float), cost.features
            if is_sparse(features):
                pieces = _linear_on_sparse_rows(cost, program.batch, width)
                stored = (features.indptr.astype(np.int64), features.indices.astype(np.uint32), features.data)
                self.data = (stored, targets, float(cost.l2), rows)
                self.work = width + rows * features.nnz // len(targets)
            else:
                pieces = _linear(cost, program.batch, width)
                self.data, self.work = (_padded(features, width), targets, float(cost.l2), rows), rows * width
        else:
            assert isinstance(cost, Separable)
            width, rows, pieces = self._d, 1, _separable(cost)
            self.data = np.tile(cost.coefficients.astype(float), max(1, _TILE // width))
            self.work = width
        self.kernel = _kernel(program, problem.plan.radius is not None, *pieces)
        nothing = np.zeros((len(x0), 0))
        directions = nothing if batch.directions is None else _padded(batch.directions, width)
        self.runs = DenseRuns(
            x=_padded(x0, width),
            g=_padded(nothing, width),
            total=_padded(nothing, width),
            projected=np.zeros(len(x0), dtype=bool),
            signs=np.repeat(batch.signs[:, None], directions.shape[1], axis=1),
            signs_by_slot=nothing if batch.schedule is None else np.ascontiguousarray(batch.schedule.signs),
            directions=directions,
            slopes=np.zeros((len(x0), rows)),
            summed=_padded(nothing, width if isinstance(cost, Linear) else 0),
            last_rows=np.zeros(
                (len(x0), rows if isinstance(cost, Linear) and is_sparse(cost.features) else 0), np.int64
            ),
        )
        self.plan = Schedule.of(problem, batch, _padded(problem.function.start[None, :], width)[0])

    def outputs(self, weight: float) -> HostArray:
        return self.runs.total[:, : self._d] / weight if weight else self.runs.x[:, : self._d].copy()

    def watch_error(self) -> Callable[[], HostArray]:
        exact = self._f.gradient(self.runs.x[:, : self._d])
        return lambda: np.square(self.runs.g[:, : self._d] - exact).sum(axis=1)


def _padded(rows: HostArray, width: int) -> HostArray:
    """A copy that starts on a cache line, so that no vector is split between two."""
    size = len(rows) * width
    room = np.zeros(size + 8)
    padded = room[-room.ctypes.data % 64 // 8 :][:size].reshape(len(rows), width)
    padded[:, : rows.shape[1]] = rows
    return padded
