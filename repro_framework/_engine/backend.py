"""Where the arrays live, and how work on them is timed."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from time import perf_counter
from typing import Any, TypeVar

import numpy as np

from .._interfaces.arrays import Array, HostArray, namespace
from .._interfaces.errors import InputError
from .._interfaces.function import Function
from .kernels.cuda import OPTIONS, WARP, Launch

_Function = TypeVar("_Function", bound=Function)

_CUPY_HINT = (
    'From a checkout, pip install ".[cuda12]" or ".[cuda13]" to match the CUDA version that nvidia-smi shows; '
    "or use backend=numpy."
)


@dataclass(frozen=True)
class Backend:
    """`mark` notes the moment at which the work queued so far ends, without waiting for it. A GPU can `launch`."""

    upload: Callable[[HostArray], Array]
    download: Callable[[Array], HostArray]
    mark: Callable[[], Any] = perf_counter
    seconds_between: Callable[[Any, Any], float] = lambda earlier, later: later - earlier
    launch: Launch | None = None

    def place(self, f: _Function) -> _Function:
        """A copy of `f` whose NumPy attributes, and those of the functions that it holds, are on the device."""
        placed = copy.copy(f)
        owners = (*reversed(type(f).__mro__), f)  # as inspect.getmembers_static, which takes milliseconds
        for name, value in {name: value for owner in owners for name, value in vars(owner).items()}.items():
            if isinstance(value, np.ndarray):
                object.__setattr__(placed, name, self.upload(value))
            elif isinstance(value, Function):
                object.__setattr__(placed, name, self.place(value))
        return placed


NUMPY = Backend(np.asarray, np.asarray)


def squared_lengths(rows: Array) -> Array:
    # Not vecdot: on long rows BLAS wakes its threads for each, which takes milliseconds on a busy machine.
    return np.einsum("ij,ij->i", rows, rows) if isinstance(rows, np.ndarray) else namespace(rows).sum(rows**2, axis=1)


def load_backend(name: str) -> Backend:
    return NUMPY if name == "numpy" else _cupy()


def _cupy() -> Backend:
    try:
        import cupy
    except ImportError as error:
        raise InputError(f"backend=cupy cannot import {error.name or 'cupy'}. {_CUPY_HINT}") from None
    try:
        cupy.zeros(1).sum().get()
    except Exception as error:  # a missing driver, card or CUDA library each raise a different type
        cause = str(error).partition("\n")[0]
        raise InputError(f"backend=cupy found no working GPU ({cause}). {_CUPY_HINT}") from None

    def mark() -> Any:
        event = cupy.cuda.Event()
        event.record()
        return event

    def seconds_between(earlier: Any, later: Any) -> float:
        later.synchronize()
        return float(cupy.cuda.get_elapsed_time(earlier, later)) / 1000

    return Backend(cupy.asarray, cupy.asnumpy, mark, seconds_between, _launch)


def _launch(source: str, blocks: int, arguments: tuple[Any, ...]) -> None:
    _raw_kernel(source)((blocks,), (WARP,), arguments)


@lru_cache(maxsize=128)
def _raw_kernel(source: str) -> Any:
    import cupy

    return cupy.RawKernel(source, "kernel", options=OPTIONS)


class Stopwatch:
    """Times the steps without the scoring between them. It waits for the device only when it is read."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._marks = [backend.mark()]

    @property
    def seconds(self) -> float:
        marks = [*self._marks, self._backend.mark()]
        return sum(map(self._backend.seconds_between, marks[::2], marks[1::2]))

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._marks.append(self._backend.mark())
        yield
        self._marks.append(self._backend.mark())
