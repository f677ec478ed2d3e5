"""Loads the user's training as Python would run their script, and calls it. As a script, it starts a command's."""

import importlib
import json
import multiprocessing
import os
import random
import runpy
import signal
import sys
import sysconfig
import tempfile
import threading
import time
import traceback
from contextlib import suppress
from functools import cache, reduce
from pathlib import Path
from types import ModuleType
from typing import Any

_opened: dict[str, bool] = {}  # whether it was written to
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "platstdlib"))


def detach(environment: dict[str, str]) -> None:
    """Undo what the executor and our own process have set."""
    os.environ.clear()
    os.environ.update(environment)
    multiprocessing.set_start_method(None, force=True)
    if os.name == "posix":
        os.setsid()  # so that a signal to us does not reach it, and ours reaches its children
        threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.addaudithook(_note_file)


def serve(request: dict[str, Any]) -> None:
    """The answer goes to files in the request's folder."""
    folder, stage = Path(request["folder"]), "load"
    with Path(request["log"]).open("wb") as log:
        for stream in (1, 2):
            os.dup2(log.fileno(), stream)
    tracer = _prepare(request)
    try:
        training = _load(request["train"], request["pickled"], request["directory"], request["library_settings"])
        stage = "train"
        importlib.import_module("repro_framework._studies.audit.training.calls").answer(training, request, _files_read)
    except BaseException as error:
        sys.settrace(None)
        traceback.print_exc()
        calls = importlib.import_module("repro_framework._studies.audit.training.calls")
        calls.report_failure(error, stage, folder)
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        if tracer:
            tracer.save(folder)


def is_users(file: str) -> bool:
    is_library = file.startswith(_LIBRARIES) or "-packages" in file or f"{os.sep}repro_framework{os.sep}_" in file
    return not is_library and not file.startswith(("<", "/proc/", "/sys/", "/dev/"))


def _prepare(request: dict[str, Any]) -> Any:
    """Apply the cures, and return the tracer if one is asked for."""
    torch: Any = importlib.import_module("torch") if request["torch"] else None
    if (seed := request["global_seed"]) is not None:
        random.seed(seed)
        with suppress(ImportError):
            importlib.import_module("numpy.random").seed(seed)
        if torch:
            torch.manual_seed(seed)
    if request["threads"] == 1:
        with suppress(ImportError):
            importlib.import_module("joblib").parallel_config(backend="sequential")
    if torch and request["deterministic_kernels"]:
        torch.use_deterministic_algorithms(True, warn_only=True)
        torch.backends.cudnn.benchmark = False
    return importlib.import_module("repro_tracer").Tracer(is_users) if request["trace"] else None


@cache
def _load(train: str | None, pickled: str | None, directory: str | None, library_settings: str) -> Any:
    if pickled:
        return _load_copy(pickled, *json.loads(library_settings))
    place, _, name = str(train).rpartition(":")
    sys.argv = [place]
    sys.path.append(str(Path.cwd()))
    module = _import_file(Path(place).absolute()) if place.endswith(".py") else importlib.import_module(place)
    if directory:
        os.chdir(directory)
    return reduce(getattr, name.split("."), module)


def _load_copy(pickled: str, switches: dict[str, Any], thread_counts: dict[str, int]) -> Any:
    settings = importlib.import_module("repro_framework._studies.audit.training.library_settings")
    settings.set_switches(switches)
    training = importlib.import_module("pickle").loads(Path(pickled).read_bytes())
    settings.set_thread_counts(thread_counts)
    return training


def _import_file(path: Path) -> ModuleType:
    """Under its own name, by which the processes that it starts can import it too."""
    sys.path.insert(0, str(path.parent))
    name = path.stem if path.stem not in sys.modules and "." not in path.stem else "repro_training"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    # From the text: cached bytecode goes by the second, and could be from before the file's last edit.
    exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    return module


def _note_file(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and isinstance(arguments[0], str | os.PathLike) and is_users(str(arguments[0])):
        path = os.path.abspath(arguments[0])  # noqa: PTH100
        _opened[path] = _opened.get(path, False) or bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))


def _files_read() -> list[str]:
    """The user's own modules, and the files that Python opened for them and did not write."""
    modules = [vars(module).get("__file__") for module in list(sys.modules.values()) if type(module) is ModuleType]
    files = {*filter(None, modules), *(path for path, is_written in _opened.items() if not is_written)}
    own = tempfile.gettempdir() + os.sep + "repro_"
    return sorted(file for file in files if is_users(file) and not file.endswith(".pyc") and not file.startswith(own))


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os.killpg(0, signal.SIGKILL)


def _run_script() -> None:
    request, sys.argv = json.loads(sys.argv[1]), sys.argv[2:]
    sys.path.insert(0, str(Path(sys.argv[0]).absolute().parent))
    tracer = _prepare(request)
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    finally:
        if tracer:
            tracer.save(Path(request["folder"]))


if __name__ == "__main__":
    _run_script()
