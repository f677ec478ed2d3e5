"""Which engine runs a problem."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Literal

from .._interfaces.algorithm import Algorithm
from .._interfaces.errors import InputError
from .._interfaces.function import FunctionClass
from .._interfaces.oracle import Oracle
from .backend import NUMPY, Backend
from .compiled.program import program_of, seconds_saved
from .loop import Callbacks, SimulationResult, simulate
from .problem import Batch, Problem

# Counted even when the code is cached. The engines may differ in the last bits, and a command must give the
# same bits the second time.
_COMPILING_SECONDS = 2.0
_USUAL_SEARCH_PASSES = 10


@dataclass(frozen=True)
class Engine:
    name: Literal["array", "compiled"]
    simulate: Callable[[Batch, Callbacks], SimulationResult]


def choose_engine(wanted: str, problem: Problem, backend: Backend, runs: int, searched: bool = False) -> Engine:
    """`wanted` is the key `engine`, and `searched` tells that it will search for an adversary's error."""
    passes = 1 + _USUAL_SEARCH_PASSES * searched
    program = program_of(problem, searched) if wanted != "array" and backend is NUMPY else None
    wins = program and (wanted == "compiled" or passes * seconds_saved(program, problem, runs) > _COMPILING_SECONDS)
    if program and wins and find_spec("numba"):
        from .compiled.driver import simulate_compiled

        return Engine("compiled", partial(simulate_compiled, program, problem))
    return Engine("array", lambda batch, callbacks: simulate(problem, batch, backend, callbacks))


def refuse_host_only(backend: str, *parts: FunctionClass | Oracle | Algorithm) -> None:
    """`backend` is the key's value."""
    for part in parts:
        if part.host_only and backend != "numpy":
            raise InputError(f"{part} runs on the host only, and not on backend={backend}. Use backend=numpy.")
