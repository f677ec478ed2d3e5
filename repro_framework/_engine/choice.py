"""Which engine runs a problem."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from .._interfaces.algorithm import Algorithm
from .._interfaces.errors import InputError
from .._interfaces.function import FunctionClass
from .._interfaces.oracle import Oracle
from .backend import NUMPY, Backend
from .compiled.program import cost_kind, program_of, seconds_saved
from .compiled.rule import rule_of
from .kernels.values import NotCompilable
from .loop import Callbacks, SimulationResult, simulate
from .problem import Batch, Problem

# Counted even when the code is cached. The engines may differ in the last bits, and a command must give the
# same bits the second time.
_COMPILING_SECONDS, _NUMBA_SECONDS = 0.3, 2.0
_USUAL_SEARCH_PASSES = 10
_UNTRIED = "The compiled GPU kernel has been tested on a CPU only. Check this result against engine=array."


@dataclass(frozen=True)
class Engine:
    name: Literal["array", "compiled"]
    simulate: Callable[[Batch, Callbacks], SimulationResult]
    notes: tuple[str, ...] = ()


def choose_engine(wanted: str, problem: Problem, backend: Backend, runs: int, searched: bool = False) -> Engine:
    """`wanted` is the key `engine`, and `searched` tells that it will search for an adversary's error."""
    notes: tuple[str, ...] = ()
    try:
        if wanted == "compiled" or (wanted == "auto" and backend is NUMPY and _gains(problem, runs, searched)):
            return _compiled_engine(problem, backend, searched)
    except NotCompilable as refusal:
        if wanted == "compiled":
            notes = (f"The array engine ran this, and not the compiled one: {refusal}.",)
    return Engine("array", lambda batch, callbacks: simulate(problem, batch, backend, callbacks), notes)


def _gains(problem: Problem, runs: int, searched: bool) -> bool:
    compiling = _NUMBA_SECONDS if cost_kind(problem.function) == "instance" else _COMPILING_SECONDS
    enough = compiling / (1 + _USUAL_SEARCH_PASSES * searched)
    return seconds_saved(problem, runs) > enough and seconds_saved(problem, runs, rule_of(problem)) > enough


def _compiled_engine(problem: Problem, backend: Backend, searched: bool) -> Engine:
    from .compiled.driver import simulate_compiled

    if backend is not NUMPY and not backend.launch:
        raise NotCompilable("this backend runs no kernels")
    program = program_of(problem, searched, on_gpu=backend is not NUMPY)
    return Engine("compiled", partial(simulate_compiled, program, backend), () if backend is NUMPY else (_UNTRIED,))


def refuse_host_only(backend: str, *parts: FunctionClass | Oracle | Algorithm) -> None:
    """`backend` is the key's value."""
    for part in parts:
        if part.host_only and backend != "numpy":
            raise InputError(f"{part} runs on the host only, and not on backend={backend}. Use backend=numpy.")
