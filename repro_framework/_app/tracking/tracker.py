"""Logs run folders, each exactly once."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from ..._interfaces.errors import InputError
from ..._results.base import StudyResult
from ..._results.folder import RunFolder
from ..._studies.execution import decode
from ..._studies.sweep import Sweep
from ..console import short_path, warn
from .location import Location
from .runs import PARENT, dead_runs, find_run, is_logged, log_result, log_rows, open_run
from .store import Store, Unavailable, explain, open_store


class Tracker:
    """After its first failure it does not try again, so a dead server costs a sweep one wait and not one a job."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self.failure: str | None = None
        self._store: Store | None = None

    @property
    def experiment_id(self) -> str | None:
        return self._store.experiment_id if self._store else None

    def connect(self) -> Store | None:
        if self._store is None and self.failure is None:
            with self._guard():
                self._store = open_store(self.location)
        return None if self.failure else self._store

    def start(self, job: StudyResult) -> str | None:
        """Open the job's run, so that it shows as running, and return its id."""
        if store := self.connect():
            with self._guard():
                return open_run(store, job)
        return None

    def log(self, folder: RunFolder) -> bool:
        """Complete the folder's run, making it if need be. False if it was complete already, or on a failure."""
        from filelock import FileLock

        if (store := self.connect()) is None:
            return False
        with self._guard(), FileLock(folder.lock):
            result = decode(record := folder.read(), folder)
            run = find_run(store, result.id)
            if run is not None and is_logged(run):
                return False
            run_id = run.info.run_id if run else open_run(store, result)
            ids = {result.id: run_id} | log_rows(store, run_id, result)
            for part in (record, *record.get("rows", ())):
                part["mlflow_run_id"] = ids[part["id"]]
            folder.write(record)
            for place, name in result.jobs.items() if isinstance(result, Sweep) else ():
                self._adopt(store, run_id, RunFolder(folder.path / place), name)
            log_result(store, run_id, result, [f for f in folder.files() if f not in (folder.outputs, folder.parts)])
            return True
        return False

    def abandon(self, result: StudyResult) -> None:
        """Close the run of a result that could not be saved."""
        if result.mlflow_run_id and (store := self.connect()):
            with self._guard():
                store.client.set_terminated(result.mlflow_run_id, "FAILED")

    def close_dead_runs(self) -> int:
        """Mark as KILLED the runs that SIGKILL left running, and count them."""
        closed, database = 0, self.location.database
        if (database is None or database.exists()) and (store := self.connect()):
            with self._guard():
                for run in dead_runs(store):
                    store.client.set_terminated(run.info.run_id, "KILLED")
                    closed += 1
        return closed

    def warn_unlogged(self, path: Path) -> None:
        warn(
            f"MLflow at {self.location} did not get this result. {self.failure}\n"
            f"It is safe in its folder. To log it later: repro-framework sync {shlex.quote(short_path(path))}"
        )

    def _adopt(self, store: Store, parent: str, job: RunFolder, name: str) -> None:
        try:
            run = find_run(store, job.read()["id"])
        except (InputError, FileNotFoundError):  # the summary, or sync, names a job without a whole result
            return
        if run is not None and run.info.lifecycle_stage != "deleted":
            store.client.set_tag(run.info.run_id, PARENT, parent)
            store.client.update_run(run.info.run_id, name=name or None)

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.failure = str(error) if isinstance(error, Unavailable) else explain(error, self.location)


@cache
def tracker_for(location: Location) -> Tracker:
    return Tracker(location)
