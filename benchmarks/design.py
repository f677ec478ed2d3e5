"""Times study=design as a whole command, and checks what it finds: python benchmarks/design.py [--more]"""

import json
import os
import platform
import resource
import sys
import tempfile
from pathlib import Path

from commands import seconds

KEYS, MOST_DEVIATION, MOST_SECONDS = "T=10 study.gap=0.01282", 1460, 60  # the gap is Nesterov's
MORE = ["T=10 study.gap=0.0128", "T=10 study.gap=0.00786"]


def timed(keys: str, folder: str) -> tuple[float, float, str]:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    wall = seconds(f"study=design {keys} hydra.run.dir=run", folder)
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    (found,) = json.loads(Path(folder, "run/result.json").read_text())["found"]
    numbers = f"gap {found['gap']:.6f}, deviation {found['deviation']:.1f} delta^2 ({found['over_floor']:.3f} floors)"
    return wall, found["deviation"], f"{keys:24} {numbers}; {wall:.1f} s, CPU {cpu:.1f} s"


def main() -> None:
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    with tempfile.TemporaryDirectory() as folder:
        timed("T=2 study.gap=0.1", folder)  # makes the MLflow store and the caches
        wall, deviation, line = timed(KEYS, folder)
        print(line)
        print(f"target {MOST_DEVIATION} delta^2: {'met' if deviation <= MOST_DEVIATION else 'MISSED'}")
        print(f"target {MOST_SECONDS} s: {'met' if wall < MOST_SECONDS else 'MISSED'}", flush=True)
        for keys in MORE if "--more" in sys.argv else ():
            print(timed(keys, folder)[2], flush=True)


if __name__ == "__main__":
    main()
