"""Draws inside a kernel: the numbers that NumPy's Generator gives from the same SFC64 state.

A stream's row of "streams" holds the generator's four words, the unused half of a word (or 0), and the number of
rows left in its permutation.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..._interfaces.arrays import HostArray
from ..._interfaces.draw import Draw
from .code import Code, Index, Memory
from .values import Value, to_float, where

_WORDS = 6
_LOW_HALF, _LAYERS = 2**32 - 1, 256


def can_draw(draw: Draw) -> bool:
    return draw.count <= _LOW_HALF


def stream_values(draw: Draw, states: HostArray) -> dict[str, HostArray]:
    """The arrays that `write_draws` uses, for streams that begin in these SFC64 `states`, of shape (runs, 4)."""
    values = {"streams": np.pad(states, ((0, 0), (0, _WORDS - 4)))}
    if draw.distribution == "shuffled_rows":
        values["permutations"] = np.zeros((len(states), draw.count), dtype=np.int64)
    return values | (_ziggurat() if draw.distribution == "normal" else {})


def write_draws(code: Code, draw: Draw, run: Value, out: Memory, samples: Value, stride: Index | None = None) -> None:
    """Fill `out` with a run's next samples, which begin `stride` apart, or else follow each other."""
    stream = _Stream(code, draw, run)
    next_number: Callable[[], Value] = getattr(stream, draw.distribution)
    if stride is None:
        for at in code.range(0, samples * draw.size):
            out[at] = next_number()
    else:
        for begin in code.range(0, samples * stride, stride):
            for at in code.range(begin, begin + draw.size):
                out[at] = next_number()
    stream.save()


class _Stream:
    """It has a method for each distribution of a Draw."""

    def __init__(self, code: Code, draw: Draw, run: Value) -> None:
        self._code, self._count, self._run = code, draw.count, run
        self._saved = code.array("streams", "integer").at(run * _WORDS)
        self._state = [code.variable(self._saved[word], "integer") for word in range(_WORDS)]

    def save(self) -> None:
        for word, variable in enumerate(self._state):
            self._saved[word] = variable.get()

    def uniform(self) -> Any:
        return to_float(self._word() >> 11) * 2.0**-53

    def signs(self) -> Value:
        return where(self.uniform() < 0.5, -1.0, 1.0)

    def normal(self) -> Value:
        """Marsaglia and Tsang's ziggurat. A word gives a layer, a sign and a place, which is mostly under the curve."""
        code, result = self._code, self._code.variable(0.0)
        with code.repeat():
            word = self._word()
            layer, place = word & (_LAYERS - 1), word >> 9 & (2**52 - 1)
            x = to_float(place) * code.array("layer widths")[word & (2 * _LAYERS - 1)]
            result.set(x)
            code.leave_if(place < code.array("layer cores", "integer")[layer], mostly=True)
            with code.when(layer == 0):
                result.set(where((place & 256) == 0, 1.0, -1.0) * self._tail())
            code.leave_if(layer == 0)
            above, below = code.array("layer heights")[layer - 1], code.array("layer heights")[layer]
            code.leave_if((above - below) * self.uniform() + below < np.exp(-0.5 * x * x))
        return result.get()

    def rows(self) -> Value:
        """Lemire's method: the high half of a product, drawn again if the low half would bias it."""
        code, product = self._code, self._code.variable(0, "integer")
        if self._count > 1:
            with code.repeat():
                product.set(self._half_word() * self._count)
                code.leave_if((product.get() & _LOW_HALF) >= 2**32 % self._count, mostly=True)
        return product.get() >> 32  # type: ignore[no-any-return]

    def shuffled_rows(self) -> Value:
        code, count, left = self._code, self._count, self._state[5]
        order = code.array("permutations", "integer").at(self._run * count)
        with code.when(left.get() == 0, rarely=True):
            for at in code.range(0, count):
                order[at] = at
            mask = code.variable(2 ** (count - 1).bit_length() - 1, "integer")
            for done in code.range(1, count):  # Fisher and Yates's shuffle, from the end
                last, pick = count - done, code.variable(0, "integer")
                mask.set(where(mask.get() >> 1 >= last, mask.get() >> 1, mask.get()))
                with code.repeat():
                    pick.set(self._half_word() & mask.get())
                    code.leave_if(pick.get() <= last)
                order[last], order[pick.get()] = order[pick.get()], order[last]
            left.set(count)
        left.set(left.get() - 1)
        return order[count - 1 - left.get()]

    def _tail(self) -> Any:
        code, beyond = self._code, self._code.variable(0.0)
        edge = float(_ziggurat()["layer widths"][_LAYERS - 1]) * 2.0**52
        with code.repeat():
            beyond.set(-(1 / edge) * np.log1p(-self.uniform()))
            height = -np.log1p(-self.uniform())
            code.leave_if(height + height > beyond.get() * beyond.get())
        return edge + beyond.get()

    def _word(self) -> Any:
        a, b, c, counter = (variable.get() for variable in self._state[:4])
        word = a + b + counter
        following = (b ^ b >> 11, c + (c << 3), (c << 24 | c >> 40) + word, counter + 1)
        for variable, value in zip(self._state, following, strict=False):
            variable.set(value)
        return word

    def _half_word(self) -> Any:
        """The low half of a word, and then its high half, which waits with a 1 above it."""
        spare = self._state[4]
        result = self._code.variable(spare.get(), "integer")
        spare.set(0)
        with self._code.when(result.get() == 0):
            result.set(self._word())
            spare.set(result.get() >> 32 | 2**32)
        return result.get() & _LOW_HALF


@cache
def _ziggurat() -> dict[str, HostArray]:
    """NumPy's layers. It does not publish them, but a state whose next word has the place 1 draws a layer's width."""
    bits, widths = np.random.SFC64(0), np.empty(_LAYERS)
    for layer in range(_LAYERS):
        bits.state = bits.state | {"state": {"state": np.array([1 << 9 | layer, 0, 0, 0], dtype=np.uint64)}}
        widths[layer] = np.random.Generator(bits).standard_normal()
    edges = widths * 2.0**52
    heights = np.exp(-0.5 * np.square(np.r_[0.0, edges[1:]]))
    if not np.allclose(edges[1:] * -np.diff(heights), edges[0] * heights[-1], rtol=1e-6, atol=0):  # equal areas
        raise RuntimeError(f"NumPy {np.__version__} draws normal numbers in a new way. Use engine=array on the CPU.")
    cores = (np.r_[edges[-1], 0.0, edges[1:-1]] / widths).astype(np.uint64)
    return {"layer widths": np.r_[widths, -widths], "layer cores": cores, "layer heights": heights}
