"""Times whole commands against their targets: python benchmarks/commands.py [RELEASE]

With RELEASE, a checkout of release 0.1.0, it compares instead how soon the paper's command prints its table there and
here. It installs both in the same way, each in a temporary environment.
RELEASE may also be the Python of an environment that has it, which is then compared with this environment.
"""

import os
import platform
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.metadata import distributions
from pathlib import Path
from typing import NamedTuple

FIRST_COMMAND = "oracle=nonstochastic fn=nonsmooth"
# The arguments, the target in seconds, and the number of timed repeats.
COMMANDS = [
    ("--help", 1.5, 5),
    (FIRST_COMMAND, 6.0, 5),
]


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    gigabytes: float
    output: str


def usage(arguments: str, folder: str, **variables: str) -> Usage:
    began = time.perf_counter()
    command = [sys.executable, "-m", "repro_framework", *arguments.split()]
    variables["PYTHONDONTWRITEBYTECODE"] = ""  # or a checkout's source would be compiled again each time
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=folder, env=os.environ | variables, **pipes) as process:
        output = process.stdout.read()
        _, status, used = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed:\n{output}")
    peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return Usage(time.perf_counter() - began, used.ru_utime + used.ru_stime, peak, " ".join(output.split()))


def seconds(arguments: str, folder: str, **variables: str) -> float:
    return usage(arguments, folder, **variables).seconds


def report(name: str, taken: float, target: float, unit: str = "s") -> None:
    verdict = "met" if taken < target else "MISSED"
    print(f"{name:36} {taken:6.2f} {unit:2} {taken / target:.2f} of the target of {target:g} {unit}: {verdict}")


def seconds_to_table_and_end(python: str, folder: str) -> tuple[float, float]:
    began, command = time.perf_counter(), [python, "-m", "repro_framework", *FIRST_COMMAND.split()]
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as process:
        (table,) = (time.perf_counter() for line in process.stdout if line.startswith("  gap "))  # its last row
    if process.returncode:
        raise SystemExit(f"{FIRST_COMMAND} failed with {python}")
    return table - began, time.perf_counter() - began


def install(checkout: Path, folder: Path) -> str:
    """Return the Python of a new environment that holds `checkout`, with the libraries' versions of this one."""
    uv, python = [sys.executable, "-m", "uv", "--quiet"], str(folder / "venv/bin/python")
    source = shutil.copytree(checkout, folder / "source", ignore=shutil.ignore_patterns(".*", "outputs", "build"))
    versions = {f"{one.name}=={one.version}" for one in distributions() if not one.name.startswith("repro")}
    (folder / "versions.txt").write_text("\n".join(versions))
    subprocess.run([*uv, "venv", "--python", sys.executable, folder / "venv"], check=True)
    subprocess.run([*uv, "pip", "install", "--python", python, "-c", folder / "versions.txt", source], check=True)
    return python


def compare_first_command(release: str, current: str, repeats: int = 9) -> None:
    """The two take turns, so that both meet the same load. The first turn makes the store and the caches."""
    with tempfile.TemporaryDirectory() as old, tempfile.TemporaryDirectory() as new:
        places = [(release, old), (current, new)]
        _, *turns = [[seconds_to_table_and_end(*place) for place in places] for _ in range(repeats + 1)]
    for moment, name in enumerate(["the table, whose target is 0.33", "the end, with the plot and MLflow"]):
        theirs, ours = ([turn[side][moment] for turn in turns] for side in (0, 1))
        ratios = [now / before for now, before in zip(ours, theirs, strict=True)]
        print(
            f"{name:36} {statistics.median(ours):.2f} s against {statistics.median(theirs):.2f} s: "
            f"a ratio of {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        )


def main() -> None:
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    if sys.argv[1:]:
        with tempfile.TemporaryDirectory() as old, tempfile.TemporaryDirectory() as new:
            if (release := Path(sys.argv[1]).absolute()).is_dir():
                compare_first_command(install(release, Path(old)), install(Path(__file__).parents[1], Path(new)))
            else:
                compare_first_command(str(release), sys.executable)
        return
    with tempfile.TemporaryDirectory() as folder:
        seconds("T=16", folder)  # makes the MLflow store and the caches
        with tempfile.TemporaryDirectory() as empty:
            report("study=table1, compiling its loops", seconds("study=table1", folder, NUMBA_CACHE_DIR=empty), 60.0)
            report("study=table1, with them cached", seconds("study=table1", folder, NUMBA_CACHE_DIR=empty), 60.0)
        for arguments, target, repeats in COMMANDS:
            report(arguments, statistics.median(seconds(arguments, folder) for _ in range(repeats)), target)
        with socket.create_server(("127.0.0.1", 0)) as silent:  # accepts, and never answers
            down = seconds("T=16", folder, MLFLOW_TRACKING_URI=f"http://127.0.0.1:{silent.getsockname()[1]}")
        report("a silent MLflow server's extra cost", down - seconds("T=16", folder), 10.0)


if __name__ == "__main__":
    main()
