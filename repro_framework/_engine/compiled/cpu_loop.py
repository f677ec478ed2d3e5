"""The CPU's loop for separable costs and linear models.

A tile of runs goes through all the steps together, so that it stays in the fastest cache while one run's waiting for a
result overlaps with another's work. Its draws are made for a chunk of steps at a time.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ..._interfaces.arrays import HostArray
from ..backend import NUMPY
from ..kernels.code import Code, Index, Memory
from ..kernels.draws import write_draws
from ..kernels.llvm import CpuKernel, LlvmCode
from ..kernels.values import Value, fused, lesser
from ..problem import Batch
from .loop import Advance, DenseLoop, padded
from .program import Program, Shape
from .step import UNROLLED, Place, Step, array_name, penalised, places, result_of, row_names, width_of

_LANES = 4  # on every processor, so that sums are taken in one order
_TILE_RUNS, _TILE_NUMBERS, _TILE_ROWS = 16, 512, 64
_CHUNK_NUMBERS = 2048


class CpuLoop(DenseLoop):
    def __init__(self, program: Program, batch: Batch, x0: HostArray) -> None:
        self._sizes = _Sizes(program.shape)
        super().__init__(program, batch, x0, NUMPY, self._sizes.lanes)

    def worker(self, runs: range) -> Advance:
        sizes, nothing = self._sizes, np.empty((1, 0))
        scratch = {name: padded(nothing, sizes.tile * sizes.slots + _LANES) for name in ("slopes", "row targets")}
        scratch["summed"] = padded(nothing, sizes.width)
        scratch["drawn"] = np.zeros(sizes.tile * sizes.drawn + _LANES, np.int64 if self.shape.draws_rows else float)
        values = self.values | scratch | {"first run": runs.start, "end run": runs.stop}
        return _kernel(self.shape).bind(values, "first", "end", "watched")


class _Sizes:
    """`slots` are the places for one run's slopes, and `drawn` those for its draws in a chunk."""

    def __init__(self, shape: Shape) -> None:
        self.lanes = min(_LANES, shape.dimension) if shape.cost == "separable" and shape.dimension < 3 else _LANES
        self.width = width_of(shape.dimension, self.lanes)
        self.slots = 1 if shape.rows == 1 else width_of(shape.rows, _LANES)
        self.tile = max(1, min(_TILE_RUNS, _TILE_NUMBERS // self.width, _TILE_ROWS // self.slots))
        if shape.cost == "dense rows" and shape.rows == 1:
            self.tile = width_of(self.tile, _LANES)
        self.sample = shape.draw.size if shape.draw else 0
        self.chunk = max(1, _CHUNK_NUMBERS // (self.tile * max(1, self.sample)))
        self.drawn = self.chunk * self.sample


@lru_cache(maxsize=64)
def _kernel(shape: Shape) -> CpuKernel:
    sizes = _Sizes(shape)
    code = LlvmCode(sizes.lanes)
    drawn = code.array("drawn", "integer" if shape.draws_rows else "float")
    for low in code.range(code.integer("first run"), code.integer("end run"), sizes.tile):
        runs = lesser(code.integer("end run") - low, sizes.tile)
        for first in code.range(code.integer("first"), code.integer("end"), sizes.chunk):
            steps = lesser(code.integer("end") - first, sizes.chunk)
            if shape.draw:
                for run in code.range(0, runs):
                    write_draws(code, shape.draw, low + run, drawn.at(run * sizes.drawn), steps)
            for step in code.range(0, steps):
                tile = _Tile(code, shape, Step(code, shape, first + step), low, runs, drawn.at(step * sizes.sample))
                write = {"separable": tile.separable, "dense rows": tile.dense_rows, "sparse rows": tile.sparse_rows}
                write[shape.cost]()
    return CpuKernel(code)


class _Tile:
    """Writes one step of so many `runs`, which are counted from the run `low`."""

    def __init__(self, code: LlvmCode, shape: Shape, step: Step, low: Value, runs: Value, drawn: Memory) -> None:
        self._code, self._shape, self._sizes, self._step = code, shape, _Sizes(shape), step
        self._low, self._runs, self._drawn = low, runs, drawn

    def separable(self) -> None:
        def exact(place: Place, point: Value) -> Any:
            coefficient = self._code.array("coefficients").vector(place.at)
            return result_of(self._shape.slope, self._code, x=point, coefficient=coefficient)

        for run in self._code.range(0, self._runs):
            self._take(run, exact)

    def dense_rows(self) -> None:
        """All the scores, then all the slopes a vector at a time, and then the steps."""
        code, rows, slots = self._code, self._shape.rows, self._sizes.slots
        slopes, targets = code.array("slopes"), code.array("row targets")
        if rows == 1:
            for first in code.range(0, self._runs, _LANES):
                self._score(first, [(lesser(first + lane, self._runs - 1), 0) for lane in range(_LANES)])
        else:
            for run in code.range(0, self._runs):
                for first in code.range(0, rows, _LANES):
                    picks = [lesser(first + k, rows - 1) if rows % _LANES else first + k for k in range(_LANES)]
                    self._score(run * slots + first, [(run, pick) for pick in picks])
        for at in code.range(0, self._runs * slots, _LANES):
            slopes.set_vector(
                at, result_of(self._shape.slope, code, score=slopes.vector(at), target=targets.vector(at))
            )
        for run in code.range(0, self._runs):
            self._take(run, self._on_one_row(run) if rows == 1 else self._on_summed_rows(run))

    def sparse_rows(self) -> None:
        """The rows cost only their entries, but the step is dense."""
        code, shape, summed = self._code, self._shape, self._code.array("summed")

        def exact(place: Place, point: Value) -> Any:
            gradient = penalised(code, shape, summed.vector(place.at), point)
            summed.set_vector(place.at, 0.0)
            return gradient

        for run in code.range(0, self._runs):
            state = self._state(run)
            for pick in code.range(0, shape.rows):
                row, score = self._row(run, pick), code.variable(0.0)
                for column, entry in row_entries(code, shape, row):
                    point = self._step.point_from({name: state[name][column] for name in shape.rule.arrays})
                    score.set(score.get() + point * entry)
                slope = result_of(shape.slope, code, score=score.get(), target=code.array("targets")[row])
                for column, entry in row_entries(code, shape, row):
                    summed[column] += slope * entry
            self._take(run, exact)

    def _score(self, slot: Value, picks: Sequence[tuple[Value, Index]]) -> None:
        """One vector of scores and targets. Each lane has a run, and a place in that run's sample."""
        code, sums = self._code, [self._code.variable(0.0, wide=True) for _ in picks]
        states, rows = [self._state(run) for run, _ in picks], [self._row(*pick) for pick in picks]
        for place in places(code, self._shape.dimension):
            for total, state, row in zip(sums, states, rows, strict=True):
                total.set(fused(self._step.point(state, place), self._features(row).vector(place.at), total.get()))
        code.array("slopes").set_vector(slot, code.sums_of([total.get() for total in sums]))
        for lane, row in enumerate(rows):
            code.array("row targets")[slot + lane] = code.array("targets")[row]

    def _on_one_row(self, run: Value) -> Callable[[Place, Value], Value]:
        slope, features = self._code.array("slopes")[run], self._features(self._row(run, 0))
        return lambda place, point: penalised(self._code, self._shape, slope * features.vector(place.at), point)

    def _on_summed_rows(self, run: Value) -> Callable[[Place, Value], Value]:
        code, width, summed = self._code, self._sizes.width, self._code.array("summed")

        def add_up(begin: Index, length: int) -> None:
            sums = {at: code.variable(0.0, wide=True) for at in range(0, length, _LANES)}
            for pick in code.range(0, self._shape.rows):
                slope = code.array("slopes")[run * self._sizes.slots + pick]
                features = self._features(self._row(run, pick)).at(begin)
                for at, total in sums.items():
                    total.set(fused(slope, features.vector(at), total.get()))
            for at, total in sums.items():
                summed.set_vector(begin + at, total.get())

        block = UNROLLED * _LANES
        for begin in code.range(0, width - width % block, block):
            add_up(begin, block)
        add_up(width - width % block, width % block)
        return lambda place, point: penalised(code, self._shape, summed.vector(place.at), point)

    def _take(self, run: Value, exact: Callable[[Place, Value], Value]) -> None:
        normals = self._drawn.at(run * self._sizes.drawn) if self._shape.noise else None
        self._step.take(self._low + run, self._state(run), exact, normals)

    def _state(self, run: Value) -> dict[str, Memory]:
        begin = (self._low + run) * self._sizes.width
        return {name: self._code.array(array_name(name)).at(begin) for name in row_names(self._shape)}

    def _row(self, run: Value, pick: Index) -> Index:
        return self._drawn[run * self._sizes.drawn + pick] if self._shape.draws_rows else pick

    def _features(self, row: Index) -> Memory:
        return self._code.array("features").at(row * self._sizes.width)


def row_entries(code: Code, shape: Shape, row: Index) -> Iterator[tuple[Value, Value]]:
    """A loop over the columns and the entries of a sparse row."""
    starts = code.array("row starts", "integer")
    for at in code.range(starts[row], starts[row + 1]):
        yield code.array("columns", "integer", shape.index_bits)[at], code.array("entries")[at]
