"""Time and memory of two measurements whose runs must go in chunks: python benchmarks/chunks.py"""

import os
import platform
import tempfile
from pathlib import Path

import numpy as np
from commands import usage

COLUMNS = 20
# The cost, its rows, and its classes.
CASES = [("fn=mlp fn.hidden=512", 60_000, 10), ("fn=softmax", 200_000, 100)]
ARGUMENTS = "data=file data.path=rows.npz oracle=minibatch runs=64 T=2 checkpoints=0"


def main() -> None:
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    rng = np.random.default_rng(0)
    for cost, rows, classes in CASES:
        with tempfile.TemporaryDirectory() as folder:
            labels = rng.integers(classes, size=rows)
            features = rng.normal(size=(rows, COLUMNS)) + 0.3 * rng.normal(size=(classes, COLUMNS))[labels]
            np.savez(Path(folder, "rows.npz"), X=features, y=labels)
            used = usage(f"{cost} {ARGUMENTS}", folder)
        print(
            f"{cost}, {rows} rows, {classes} classes: {used.seconds:.0f} s, {used.cpu_seconds:.0f} s of CPU, "
            f"{used.gigabytes:.2f} GB at the peak, with the pages of temporary files"
        )


if __name__ == "__main__":
    main()
