"""The processes in which a user's code runs: workers of loky's executor, commands, and Slurm jobs."""

import os
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from .parts import Unusable

INSIDE = Path(__file__).parents[1] / "inside"
_SECONDS_TO_EXIT = 10
# By name and not as a function, whose unpickling would import this package and NumPy before the user's first line.
_CALL = (
    "import sys; sys.path += [] if folder in sys.path else [folder]; getattr(__import__('repro_worker'), "
    "name)(argument)"
)
_STARTING = threading.Lock()  # a process that starts at the same time could inherit another's pipes


class Worker:
    """One Python process, which serves requests in turn."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        from loky import ProcessPoolExecutor

        self.has_trained = False
        with _STARTING:
            # loky would replace a worker that grows, and the next training would no longer be in the same process.
            self._executor = ProcessPoolExecutor(1, env={**environment, "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"})
            started = self._executor.submit(os.getpid)
        self.pid: int = started.result()
        self._call("detach", dict(environment), None)

    def serve(self, request: Mapping[str, Any], timeout: float | None) -> None:
        from loky.process_executor import BrokenProcessPool, ShutdownExecutorError

        try:
            self._call("serve", request, timeout)
        except TimeoutError:
            kill(self.pid)
            raise Unusable(_too_long(timeout)) from None
        except (BrokenProcessPool, ShutdownExecutorError) as error:
            kill(self.pid)
            codes = str(error).partition("{")[2].partition("}")[0]
            raise Unusable(f"Its process died{': ' + codes if codes else ''}.") from None

    def close(self) -> None:
        """It may run its exit handlers, but not wait for ever on a thread or a child."""
        closing = threading.Thread(target=self._executor.shutdown, daemon=True)
        closing.start()
        closing.join(_SECONDS_TO_EXIT)
        kill(self.pid)

    def _call(self, name: str, argument: object, timeout: float | None) -> None:
        self._executor.submit(exec, _CALL, {"folder": str(INSIDE), "name": name, "argument": argument}).result(timeout)


def kill(pid: int) -> None:
    """With its children."""
    with suppress(OSError):
        os.killpg(pid, signal.SIGKILL) if os.name == "posix" else os.kill(pid, signal.SIGTERM)


def in_new_process(
    requests: Sequence[Mapping[str, Any]], environment: Mapping[str, str], timeout: float | None, live: set[int]
) -> None:
    """Serve the requests in one worker, or run the one request's command. `live` holds its id meanwhile."""
    if "command" in requests[0]:
        _run_command(requests[0], environment, timeout, live)
        return
    worker = Worker(environment)
    live.add(worker.pid)
    try:
        for request in requests:
            worker.serve(request, timeout)
    except KeyboardInterrupt:
        kill(worker.pid)
        raise
    finally:
        worker.close()
        live.discard(worker.pid)


def _run_command(
    request: Mapping[str, Any], environment: Mapping[str, str], timeout: float | None, live: set[int]
) -> None:
    with Path(request["log"]).open("wb") as log, _STARTING:
        options: Any = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, "start_new_session": True}
        process = subprocess.Popen(request["command"], env=environment, **options)
    live.add(process.pid)
    try:
        status = process.wait(timeout)
    except subprocess.TimeoutExpired:
        raise Unusable(_too_long(timeout)) from None
    finally:
        kill(process.pid)
        process.wait()
        live.discard(process.pid)
    if status:
        last = Path(request["log"]).read_bytes()[-300:].decode(errors="replace").strip().rpartition("\n")[2]
        raise Unusable(f"The command ended with status {status}. {last}".strip())


def on_a_node(requests: Sequence[Mapping[str, Any]], changes: Mapping[str, str], timeout: float | None) -> str | None:
    """A Slurm job. It keeps the node's own variables, such as its GPUs, and returns why it failed, if it did."""
    try:
        in_new_process(requests, {**os.environ, **changes}, timeout, set())
    except Unusable as error:
        return str(error)
    return None


def _too_long(timeout: float | None) -> str:
    return f"It was ended after study.timeout={timeout:g} seconds."
