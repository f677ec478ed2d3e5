"""The CPU's loop for a linear model whose every gradient reads all its dense rows.

Each lane has a run, so an entry of the data is read once for a whole tile of runs, as in a matrix product. A block of
rows serves a whole group of tiles while it is in the cache. A run's sums are taken in one order, whatever the size of
its tile.
"""

from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np

from ..._interfaces.arrays import HostArray
from ..backend import NUMPY
from ..kernels.code import Index, Memory, Variable
from ..kernels.draws import write_draws
from ..kernels.llvm import CpuKernel, LlvmCode, has_wide_registers
from ..kernels.values import Value, fused, lesser
from ..problem import Batch
from .loop import Advance, DenseLoop, padded
from .program import Program, Shape
from .step import Place, Step, array_name, penalised, result_of, row_names, width_of

_LANES, _MOST_VECTORS = 8, 4
_ROWS_AT_ONCE, _COORDINATES_AT_ONCE = 6, 4  # their sums for a tile fit in the registers
_BLOCK_ROWS = 48
_GROUP_RUNS = 96  # a multiple of every tile's size


class FullBatchLoop(DenseLoop):
    def __init__(self, program: Program, batch: Batch, x0: HostArray) -> None:
        super().__init__(program, batch, x0, NUMPY, _LANES)
        self.work //= _LANES

    def worker(self, runs: range) -> Advance:
        tile = min(width_of(len(runs), _LANES), _LANES * (_MOST_VECTORS if has_wide_registers() else 1))
        width = width_of(self.shape.dimension, _LANES)
        group = min(width_of(len(runs), tile), _GROUP_RUNS)
        sizes = {"points": width * group, "sums": width * group, "slopes": _BLOCK_ROWS * tile, "summed": width}
        scratch = {name: padded(np.empty((1, 0)), size) for name, size in (sizes | {"drawn": width}).items()}
        values = self.values | scratch | {"first run": runs.start, "end run": runs.stop}
        return _kernel(self.shape, tile).bind(values, "first", "end", "watched")


@lru_cache(maxsize=64)
def _kernel(shape: Shape, size: int) -> CpuKernel:
    code, width = LlvmCode(_LANES), width_of(shape.dimension, _LANES)
    summed, drawn = code.array("summed"), code.array("drawn")

    def state(run: Value) -> dict[str, Memory]:
        return {name: code.array(array_name(name)).at(run * width) for name in row_names(shape)}

    def column(name: str, run: Value) -> Memory:
        first = run // size * size
        return code.array(name).at(first * width + (run - first))

    for low in code.range(code.integer("first run"), code.integer("end run"), _GROUP_RUNS):
        runs = lesser(code.integer("end run") - low, _GROUP_RUNS)
        for update in code.range(code.integer("first"), code.integer("end")):
            step = Step(code, shape, update)
            for run in code.range(0, runs):
                point = column("points", run)
                for j in code.range(0, shape.dimension):
                    point[j * size] = step.point_from({name: state(low + run)[name][j] for name in shape.rule.arrays})
            _sum_gradients(code, shape, size, runs)
            for run in code.range(0, runs):
                sums = column("sums", run)
                for j in code.range(0, shape.dimension):
                    summed[j] = sums[j * size]
                if shape.draw:
                    write_draws(code, shape.draw, low + run, drawn, code.literal(1, "integer"))
                step.take(low + run, state(low + run), partial(_exact, code, shape), drawn if shape.noise else None)
    return CpuKernel(code)


def _sum_gradients(code: LlvmCode, shape: Shape, size: int, runs: Value) -> None:
    """Fills "sums" with the sum of all rows' gradients at the "points"."""
    for run in code.range(0, runs, size):
        _Tile(code, shape, size, run).clear()
    for row in code.range(0, shape.rows, _BLOCK_ROWS):
        for run in code.range(0, runs, size):
            _Tile(code, shape, size, run).add_block(row)


def _exact(code: LlvmCode, shape: Shape, place: Place, point: Value) -> Value:
    return penalised(code, shape, code.array("summed").vector(place.at), point)


class _Tile:
    """Its points and sums hold `size` runs side by side for each coordinate, and the slopes do so for each row."""

    def __init__(self, code: LlvmCode, shape: Shape, size: int, first_run: Value) -> None:
        self._code, self._shape, self._size = code, shape, size
        self._vectors, self._width = range(0, size, _LANES), width_of(shape.dimension, _LANES)
        self._points, self._sums = (code.array(name).at(first_run * self._width) for name in ("points", "sums"))
        self._slopes = code.array("slopes")

    def clear(self) -> None:
        for at in self._code.range(0, self._width * self._size, _LANES):
            self._sums.set_vector(at, 0.0)

    def add_block(self, first: Value) -> None:
        """Adds the gradients of the block that starts at the row `first`."""
        code, shape = self._code, self._shape
        rows, block = lesser(shape.rows - first, _BLOCK_ROWS), code.array("features").at(first * self._width)
        self._score(block, rows)
        for row in code.range(0, rows):
            target = code.array("targets")[first + row]
            for at in code.range(row * self._size, (row + 1) * self._size, _LANES):
                slope = result_of(shape.slope, code, score=self._slopes.vector(at), target=target)
                self._slopes.set_vector(at, slope)
        self._add_up(block, rows)

    def _score(self, block: Memory, rows: Value) -> None:
        for row in self._code.range(0, rows, _ROWS_AT_ONCE):
            lines = [block.at(lesser(row + k, rows - 1) * self._width) for k in range(_ROWS_AT_ONCE)]
            for at, score in self._products(lines, 1, self._points, self._shape.dimension).items():
                self._slopes.set_vector(row * self._size + at, score.get())

    def _add_up(self, block: Memory, rows: Value) -> None:
        for j in self._code.range(0, self._shape.dimension, _COORDINATES_AT_ONCE):
            lines, sums = [block.at(j + k) for k in range(_COORDINATES_AT_ONCE)], self._sums.at(j * self._size)
            for at, part in self._products(lines, self._width, self._slopes, rows).items():
                sums.set_vector(at, sums.vector(at) + part.get())

    def _products(self, lines: Sequence[Memory], stride: int, factors: Memory, length: Index) -> dict[int, Variable]:
        """The dot product of each line of the data, whose entries are `stride` apart, with each run's `factors`."""
        code = self._code
        totals = {at: code.variable(0.0, wide=True) for at in range(0, len(lines) * self._size, _LANES)}
        for index in code.range(0, length):
            vectors = {at: factors.vector(index * self._size + at) for at in self._vectors}
            for k, line in enumerate(lines):
                entry = line[index * stride]
                for at, vector in vectors.items():
                    total = totals[k * self._size + at]
                    total.set(fused(vector, entry, total.get()))
        return totals
