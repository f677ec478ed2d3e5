"""Times our engines beside hand-written JAX: python benchmarks/against_jax.py [w1_d2 w2 ...]

It needs Linux and `pip install jax optax`. Both sides are held to one core, and take turns.
"""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable

CORES = sorted(os.sched_getaffinity(0))
os.sched_setaffinity(0, CORES[:1])  # before BLAS and XLA count the cores and start their threads
EMPTY_CACHE = tempfile.TemporaryDirectory()
os.environ["NUMBA_CACHE_DIR"] = EMPTY_CACHE.name
os.environ.pop("NUMBA_NUM_THREADS", None)

import numpy as np  # noqa: E402
from jax_baseline import check_same_work, compile_workload  # noqa: E402
from workloads import WORKLOADS  # noqa: E402

from repro_framework import Result, measure  # noqa: E402

TARGETS = {
    "w1_d2": 4,
    "w1_d16": 4.5,
    "w2": 50,
    "w3_b1": 3,
    "w3_momentum": 2,
    "w3_adam": 1.8,
    "w3_plugin": 1.8,
    "w3_b32": 2,
    "w4": 0.9,
}
WHOLE_CALL_TARGETS = {"w3_b1": 2.2, "w4": 1.0}
ROUNDS = 5


def timed(work: Callable[[], object]) -> tuple[float, object]:
    began = time.perf_counter()
    made = work()
    return time.perf_counter() - began, made


def on_cores(count: int, workload: dict) -> Result:
    os.sched_setaffinity(0, CORES[:count])
    try:
        return measure(**workload)
    finally:
        os.sched_setaffinity(0, CORES[:1])


def compare(name: str) -> str:
    workload = WORKLOADS[name] | {"engine": "compiled"}
    measure(**workload | {"engine": "array", "T": 2})  # loads the data and solves for the optimum
    first, again = (timed(lambda: measure(**workload | {"T": 2}))[0] for _ in range(2))
    jax_compiling, baseline = timed(lambda: compile_workload(name, workload))
    times: dict[str, list[float]] = {"jax": [], "ours": [], "whole": [], "two": []}
    for _ in range(ROUNDS):
        seconds, theirs = timed(baseline)
        whole, ours = timed(lambda: on_cores(1, workload))
        two = on_cores(2, workload).run_seconds if ours.engine == "compiled" and len(CORES) > 1 else np.nan
        for key, value in zip(times, (seconds, ours.run_seconds, whole, two), strict=True):
            times[key].append(value)
    check_same_work(ours.outputs, theirs)
    jax, own, whole, two = map(statistics.median, times.values())
    return (
        f"{name:12}{ours.engine:9}{jax:7.3f} {own:7.3f}  {judged(jax / own, TARGETS[name])}"
        f"{judged(jax / whole, WHOLE_CALL_TARGETS.get(name))}{own / two:8.2f} {jax_compiling:15.1f} "
        f"{max(first - again, 0):5.1f}"
    )


def judged(ratio: float, target: float | None) -> str:
    verdict = "" if target is None else f"({target:g}: {'met' if ratio >= target else 'MISSED'})"
    return f"{ratio:6.2f} {verdict:14}"


def main() -> None:
    print(f"Medians of {ROUNDS} rounds. On w2 our loop is sparse, and JAX's is dense.")
    print(f"{'':12}engine     JAX s  ours s   ratio (target)       whole call          2nd core  compiling: JAX  ours")
    for name in sys.argv[1:] or WORKLOADS:
        print(compare(name), flush=True)


if __name__ == "__main__":
    main()
