import json
import os
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest

from repro_framework._app.cli import execute
from repro_framework._app.tracking import patience
from repro_framework._app.tracking.location import Location
from repro_framework._app.tracking.store import open_store
from repro_framework._app.tracking.tracker import tracker_for


@dataclass
class Done:
    status: int
    out: str
    err: str
    folder: Path

    @property
    def record(self):
        def refuse(constant):
            raise AssertionError(f"{constant} is not JSON")

        return json.loads((self.folder / "result.json").read_text(), parse_constant=refuse)


@pytest.fixture(scope="session")
def workspace(tmp_path_factory, add_store):
    """One working directory for many tests, with one MLflow store."""
    return add_store(tmp_path_factory.mktemp("workspace"))


@pytest.fixture
def cli(workspace, tmp_path, monkeypatch, capsys):
    """Runs the command line in this process."""
    monkeypatch.chdir(workspace)
    monkeypatch.setattr(sys, "argv", sys.argv)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    environment = dict(os.environ)

    def run(line, folder=tmp_path / "run"):
        tracker_for.cache_clear()
        if absl := sys.modules.get(
            "absl.logging"
        ):  # optax's, which would close pytest's stream as Hydra sets up logging
            absl.get_absl_handler().python_handler.stream = sys.__stderr__
        words = line.split()
        place = [f"hydra.{'sweep' if '-m' in words else 'run'}.dir={folder}"] if folder else []
        status = execute([*words, *place])
        return Done(status, *capsys.readouterr(), folder)

    yield run
    os.environ.clear()
    os.environ.update(environment)


@pytest.fixture
def mlflow(cli, workspace):
    return open_store(Location.current(workspace)).client


@pytest.fixture
def pauses(monkeypatch):
    """Lists the pauses between requests to a server, in place of taking them. Only they move the clock."""
    taken = []
    monkeypatch.setattr(patience, "time", SimpleNamespace(sleep=taken.append, monotonic=lambda: sum(taken)))
    return taken


@pytest.fixture
def command(tmp_path, warm_program):
    """Starts the command line as a process of its own, by default in an empty folder.

    The process is a fork of a warm one. With `fresh` it is a new interpreter, for what happens at import.
    """
    with commands(tmp_path, warm_program) as start:
        yield start


@pytest.fixture(scope="module")
def lasting_command(warm_program):
    """As `command`, for a process that a module's tests share."""
    with commands(None, warm_program) as start:
        yield start


@contextmanager
def commands(folder, warm_program):
    started = []

    def start(line, cwd=folder, fresh=False, **variables):
        environment = {key: value for key, value in os.environ.items() if not key.startswith("MLFLOW_")} | variables
        started.append(Process(shlex.split(line), None if fresh else warm_program, cwd, environment))
        return started[-1]

    yield start
    for process in started:
        process.terminate()
        process.wait(60)


class Process:
    """A running command. `pid` and the signals are the command's own, even where a small client stands in for it."""

    def __init__(self, words, warm_program, cwd, environment):
        options = {"cwd": cwd, "env": environment, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        if warm_program:
            reader, writer = os.pipe()
            self._child = subprocess.Popen([*warm_program, str(writer), *words], pass_fds=[writer], **options)
            os.close(writer)
            with os.fdopen(reader) as pipe:
                self.pid = int(pipe.readline())
        else:
            self._child = subprocess.Popen([sys.executable, "-m", "repro_framework", *words], **options)
            self.pid = self._child.pid
        self.stdout, self.poll, self.wait = self._child.stdout, self._child.poll, self._child.wait

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):  # a fork ends a moment before its client
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def done(self):
        out, err = self._child.communicate(timeout=300)
        return Done(self._child.returncode, out, err, None)
