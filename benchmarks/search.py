"""Times the adversary's search at the defaults, on every built-in cost: python benchmarks/search.py

Each time is that of a whole call of `measure`, and is also given as a multiple of one plain run's on that cost.
"""

import time

from threadpoolctl import threadpool_limits

from repro_framework import Result, measure
from repro_framework._registry import installed
from repro_framework_plugins import Init, Nonstochastic

TARGET = 60.0  # seconds


def timed(**arguments: object) -> tuple[float, Result]:
    began = time.perf_counter()
    result = measure(**arguments)
    return time.perf_counter() - began, result


def main() -> None:
    threadpool_limits(1)  # as on the command line
    print(f"{'cost':14}{'oracle':15}{'error that won':16}{'seconds':>8}{'x plain run':>13}  target {TARGET:g} s")
    for fn in installed().options("fn"):
        for oracle in (Nonstochastic(adversary="search"), Init(adversary="search")):
            seconds, result = timed(fn=fn, oracle=oracle)
            plain, _ = timed(fn=fn, oracle="exact", engine="array")
            verdict = "met" if seconds < TARGET else "MISSED"
            print(f"{fn:14}{oracle.name:15}{result.adversary:16}{seconds:8.1f}{seconds / plain:13.0f}  {verdict}")


if __name__ == "__main__":
    main()
