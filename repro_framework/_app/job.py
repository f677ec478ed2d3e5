"""One job: from its config to its run folder, its MLflow run and its table."""

import os
import secrets
import shlex
import shutil
import traceback
from collections.abc import Callable
from contextlib import chdir
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from hydra.conf import HydraConf
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from .._interfaces.errors import ContractError, InputError
from .._measurement.run import Progress, run
from .console import complain, progress_bar, short_path, warn
from .folder import Arrays, RunFolder, WriteError
from .intake import read_request, stored_values
from .journal import Journal
from .objective import objectives
from .publish import has_numbers, publish, tell
from .record import Record, environment, exit_status, input_hashes, measurement_fields, new_record, origins
from .request import Request
from .signals import interrupt_on_signals, uninterrupted
from .studies import KINDS
from .tracking.location import Location
from .tracking.tracker import tracker_for

LAUNCH_VARIABLE = "REPRO_FRAMEWORK_LAUNCH"  # names one command's folder, and marks the jobs that are its own
OUT_OF_MEMORY = "Out of memory. Lower runs, or the size of the problem."


def new_launch() -> str:
    """The suffix keeps apart the folders of commands started in the same second."""
    return f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{secrets.token_hex(3)}"


def user_overrides(hydra: HydraConf) -> list[str]:
    return [word.lstrip("+") for word in hydra.overrides.task]


def run_job(config: DictConfig) -> float | list[float]:
    """Hydra's task, which a launcher may call in another process. It returns what a sweeper may optimise."""
    hydra = HydraConfig.get()
    alone = hydra.mode != RunMode.MULTIRUN  # a sweep's summary speaks for its jobs, and goes on after a failure
    interrupt_on_signals()  # a scheduler cancels a job with SIGTERM
    record, directory = new_record(os.environ[LAUNCH_VARIABLE], user_overrides(hydra)), Path(hydra.runtime.cwd)
    training_directory = Path.cwd()  # the job's own folder, under hydra.job.chdir=true

    def read() -> Request:
        request = read_request(config, record["overrides"], directory)
        return replace(request, training_directory=training_directory)

    try:
        with chdir(directory):  # where the user's relative paths start
            _carry_out(read, record, RunFolder(Path(hydra.runtime.output_dir)), directory, alone=alone)
        status = exit_status([record])
    except OSError as error:  # Hydra would add words of its own
        complain(str(error))
        status = 1
    if alone:
        raise SystemExit(status)
    return objectives(record, hydra.sweeper)


def repeat_job(stored: Record, folder: RunFolder, *, launch: str = "", resume: bool = False) -> Record:
    """Run a stored record's config, and return the new record."""
    try:
        request = read_request(stored_values(stored["config"]), stored["overrides"], Path.cwd())
    except InputError as error:
        first = stored["environment"]["directory"]
        moved = f" It was first run in {first}, and relative paths start from here." * (Path(first) != Path.cwd())
        raise InputError(f"{error}{moved}") from None
    record = new_record(launch or stored["launch"], stored["overrides"])
    folder.path.mkdir(parents=True, exist_ok=resume)
    _carry_out(lambda: request, record, folder, Path.cwd(), alone=True, resume=resume)
    return record


def _carry_out(
    read: Callable[[], Request],
    record: Record,
    folder: RunFolder,
    directory: Path,
    *,
    alone: bool,
    resume: bool = False,
) -> None:
    tracker, journal = tracker_for(Location.current(directory)), None
    arrays: Arrays = {}
    try:
        request = read()
        record |= {"study": request.config["study"]["name"], "config": request.config, "title": request.title}
        record |= {"origins": origins(request.config), "inputs": input_hashes(request.config)}
        record |= {"warnings": request.warnings, "notes": request.notes, "environment": environment()}
        if request.study is not None:
            request.journal = journal = Journal(folder, record, resume=resume)
        with uninterrupted():  # half an import or half a schema could not log the interruption
            tracker.start(record)
        with progress_bar() as progress:
            _work(request, record, arrays, progress)
        record["notes"] += journal.notes() if journal else []
    except BaseException as error:
        record |= _failure(error)

    go_on = f"To go on from what is finished: repro-framework resume {shlex.quote(short_path(folder.path))}"
    with uninterrupted():
        try:
            folder.save(record, arrays)
        except WriteError as error:
            tracker.abandon(record)
            if has_numbers(record):  # the terminal is now the only place for them
                tell(record)
            raise WriteError(f"The result is not saved. {error}" + f"\n{go_on}" * bool(journal)) from None
        publish(record, folder, tracker, alone)
    if alone and record["status"] == "failed":
        complain(record["error"])
    if journal and "error" in record and not record.get("bad_input") and not _nothing_trained(record):
        warn(go_on)
    elif record["config"]:
        shutil.rmtree(folder.journal, ignore_errors=True)
    if record["status"] == "interrupted":
        raise KeyboardInterrupt


def _work(request: Request, record: Record, arrays: Arrays, progress: Progress) -> None:
    if request.study is not None:
        KINDS[record["study"]].work(request, record, arrays, progress)
        return
    result = run(request.spec, progress)
    record |= measurement_fields(result)
    record |= {"warnings": [*request.warnings, *result.warnings], "notes": [*result.notes, *request.notes]}
    arrays["outputs"] = result.outputs


def _failure(error: BaseException) -> Record:
    if isinstance(error, KeyboardInterrupt):
        return {"status": "interrupted", "error": "Interrupted."}
    if isinstance(error, MemoryError):
        return {"status": "failed", "error": f"{OUT_OF_MEMORY} {error}".strip(), "bad_input": False}
    explained = isinstance(error, InputError | ContractError | WriteError)
    if not explained:
        traceback.print_exception(error)
    message = str(error) if explained else f"{type(error).__name__}: {error}"
    return {"status": "failed", "error": message, "bad_input": isinstance(error, InputError)}


def _nothing_trained(record: Record) -> bool:
    return record["status"] == "failed" and record.get("seeds") == []
