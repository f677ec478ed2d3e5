"""An audit's memory on large models, and its speed with two jobs: python benchmarks/audit.py [memory] [jobs]"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

WEIGHTS, RUNS, MEMORY_TARGET = 25_000_000, 20, 1.5e9
SECONDS, SPEED_TARGET = 10, 1.6
TRAINING = """
import numpy as np

def large(seed):
    return {{"parameters": np.random.default_rng(seed).standard_normal({weights}, dtype=np.float32)}}

def slow(seed):
    total = seed
    for step in range({steps}):
        total = (total * 31 + step) % 1000003
    return [float(total)]
"""


def audit(folder: Path, *words: str) -> tuple[float, int]:
    """The command's seconds, and the most memory that it and its workers held together."""
    command = [sys.executable, "-m", "repro_framework", "study=audit", f"runs={RUNS}", "hydra.run.dir=run", *words]
    began, most = time.perf_counter(), 0
    with psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            try:
                most = max(most, sum(one.memory_info().rss for one in [process, *process.children(recursive=True)]))
            except psutil.Error:  # one has just ended
                continue
            time.sleep(0.05 if "large" in words[0] else 1)
    assert process.returncode == 0
    return time.perf_counter() - began, most


def steps_in(seconds: float) -> int:
    trial: dict = {}
    exec(TRAINING.format(weights=1, steps=10**7), trial)
    began = time.process_time()
    trial["slow"](0)
    return int(10**7 * seconds / (time.process_time() - began))


def main() -> None:
    chosen = sys.argv[1:] or ["memory", "jobs"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "train.py").write_text(TRAINING.format(weights=WEIGHTS, steps=steps_in(SECONDS)))
        if "memory" in chosen:
            seconds, most = audit(folder, "study.train=train.py:large")
            distance = json.loads((folder / "run/result.json").read_text())["metrics"]["parameter"]["value"]
            print(
                f"{RUNS} runs of {WEIGHTS:,} float32 weights: {most / 1e9:.2f} GB, "
                f"{most / (4 * WEIGHTS * RUNS):.2f} times "
                f"their size, in {seconds:.0f} s ({'met' if most < MEMORY_TARGET else 'MISSED'}); "
                f"the deviation is {distance / (2 * WEIGHTS):.4f} times its expectation"
            )
        if "jobs" in chosen:
            one, two = (audit(folder, "study.train=train.py:slow", f"study.jobs={jobs}")[0] for jobs in (1, 2))
            verdict = "met" if one / two >= SPEED_TARGET else "MISSED"
            print(
                f"{SECONDS} s a seed: {one:.0f} s with one job and {two:.0f} s with two, "
                f"{one / two:.2f} times ({verdict})"
            )


if __name__ == "__main__":
    main()
