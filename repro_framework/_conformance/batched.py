"""The checks that every method on a batch of runs must pass, whatever its component."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._engine.backend import NUMPY, Backend
from .._interfaces.arrays import Array, HostArray
from .._interfaces.function import Function
from .fixtures import RUNS, Failed, NotApplicable, require


@dataclass(frozen=True)
class Call:
    """`method(f, **inputs)`, where each input and the answer have one row a run.

    `row` is the shape of a row of the answer; None in it admits any length, and None for it any shape.
    `on_host` marks a method that is only ever given NumPy arrays.
    """

    name: str
    method: Callable[..., Array]
    f: Function
    inputs: dict[str, HostArray]
    row: tuple[int | None, ...] | None
    on_host: bool = False

    def answer(self, rows: Any = slice(None), backend: Backend = NUMPY) -> HostArray:
        inputs = {name: backend.upload(values[rows].copy()) for name, values in self.inputs.items()}
        return np.array(backend.download(self.method(backend.place(self.f), **inputs)))


def shapes(call: Call) -> None:
    for runs in (RUNS, 1):
        found = call.answer(slice(runs))
        wanted = (runs, *((None,) * (found.ndim - 1) if call.row is None else call.row))
        fits = found.ndim == len(wanted) and all(w in (None, n) for n, w in zip(found.shape, wanted, strict=True))
        shown = str(wanted).replace("None", "any")
        require(fits, f"{call.name} returns shape {found.shape} for {runs} runs. Return {shown}, one row a run.")
        require(np.isfinite(found).all(), f"{call.name} returns NaN or infinity. Guard its divisions, roots and logs.")


def purity(call: Call) -> None:
    f, inputs = copy.copy(call.f), {name: values.copy() for name, values in call.inputs.items()}
    before = {name: value.copy() for name, value in vars(f).items() if isinstance(value, np.ndarray | list | dict)}
    scalars = dict(vars(f))
    call.method(f, **inputs)
    fix = "Build a new array, as x = x - y does, where x -= y changes the old one."
    for name, values in inputs.items():
        require(np.array_equal(values, call.inputs[name]), f"{call.name} changes its argument {name}. {fix}")
    for name, value in vars(f).items():
        kept = value is scalars.get(name) and (name not in before or _unchanged(value, before[name]))
        require(kept, f"{call.name} changes the cost's attribute {name}. Set attributes in __init__ only.")


def repeatability(call: Call) -> None:
    first = call.answer()
    call.answer(slice(None, None, -1))
    require(
        np.array_equal(first, call.answer()),
        f"{call.name} gives two answers to the same question. Keep no state between calls, and draw no random "
        "numbers: an Oracle asks for them in draws(), and fixed data comes from a seeded generator.",
    )


def independence(call: Call) -> None:
    together = call.answer()
    for run in range(RUNS):
        require(
            _close(call.answer([run])[0], together[run]),
            f"What {call.name} gives one run depends on the other runs. Sum, average or take norms with axis=1.",
        )


def backend_neutrality(call: Call) -> None:
    if call.on_host:
        raise NotApplicable("it is only ever given NumPy arrays")
    fix = (
        "Call xp = namespace(x) and its functions in place of NumPy's, and keep arrays as attributes of the cost. "
        "Or declare host_only = True."
    )
    try:
        found = call.answer(backend=strict_backend())
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise Failed(f"{call.name} would not run on a GPU ({type(error).__name__}: {cause}). {fix}") from error
    require(_close(found, call.answer()), f"{call.name} gives other numbers on another backend. {fix}")


def strict_backend() -> Backend:
    """array-api-strict away from the host, where it refuses NumPy operands and conversions as CuPy does."""
    import array_api_strict as strict

    device, host = strict.Device("device1"), strict.Device("CPU_DEVICE")
    return Backend(lambda a: strict.asarray(a, device=device), lambda a: np.from_dlpack(a.to_device(host)))


def _unchanged(value: Any, before: Any) -> bool:
    return np.array_equal(value, before, equal_nan=True) if isinstance(value, np.ndarray) else len(value) == len(before)


def _close(a: HostArray, b: HostArray) -> bool:
    return a.shape == b.shape and np.allclose(a, b, rtol=1e-9, atol=1e-12 * max(1.0, np.abs(b * 1.0).max()))


BATCHED: dict[str, Callable[[Call], None]] = {
    "shapes": shapes,
    "repeatability": repeatability,
    "purity": purity,
    "independence": independence,
    "backend": backend_neutrality,
}
