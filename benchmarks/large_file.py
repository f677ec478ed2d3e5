"""Times one whole command on a CSV file of 100,000 rows and 100 columns: python benchmarks/large_file.py"""

import os
import platform
import tempfile
from pathlib import Path

import numpy as np
from commands import report, usage

ROWS, COLUMNS = 100_000, 100
ARGUMENTS = "fn=logistic data=file data.path=large.csv data.target=label oracle=minibatch runs=64 T=20000"
TARGET_SECONDS, TARGET_GB = 60.0, 2.0


def write_file(path: Path) -> None:
    """With all 17 digits, as pandas saves floats, which makes the longest file and the slowest to read."""
    rng = np.random.default_rng(0)
    weights = rng.normal(size=COLUMNS) / COLUMNS**0.5
    with path.open("w") as file:
        print(*(f"x{column}" for column in range(COLUMNS)), "label", sep=",", file=file)
        for _ in range(ROWS // 1000):  # in blocks, since a child's peak memory starts from its parent's
            features = rng.normal(size=(1000, COLUMNS))
            labels = features @ weights + rng.logistic(size=1000) > 0
            np.savetxt(file, np.column_stack([features, labels]), fmt="%.17g", delimiter=",")


def main() -> None:
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    with tempfile.TemporaryDirectory() as folder:
        write_file(path := Path(folder, "large.csv"))
        used = usage(ARGUMENTS, folder)
        report(f"a CSV file of {path.stat().st_size / 1e6:.0f} MB", used.seconds, TARGET_SECONDS)
    report("  its CPU time", used.cpu_seconds, TARGET_SECONDS)
    report("  its peak memory", used.gigabytes, TARGET_GB, "GB")


if __name__ == "__main__":
    main()
