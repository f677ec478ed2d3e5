"""Opens the store, making it or fixing its paths if need be."""

from __future__ import annotations

import logging
import os
import re
import sqlite3
import tempfile
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from ..._results.environment import set_own_variables
from ..._results.folder import WriteError, atomic_write
from ..console import warn
from .location import QUIET, Location

if TYPE_CHECKING:
    from mlflow import MlflowClient

# MLflow's own defaults wait four minutes for a server that is down.
_IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "5"}
_BESIDE = "repro_framework.artifacts_beside_store"
_LOCK_SECONDS = 300
_SQLITE_CAUSES = {
    "database is locked|could not be acquired": "Another program keeps it locked. Close that program.",
    "is not a database|is malformed": (
        "It is damaged. Move it away, and repro-framework sync builds a new one from the run folders."
    ),
    "disk is full|disk I/O error": "It cannot be written to. Free some space on its disk.",
    "readonly database|unable to open database": "It cannot be written to. Check its permissions, and its folder's.",
}


class Unavailable(Exception):
    """The message gives the cause, and the fix if there is one. It holds no credentials."""


@dataclass(frozen=True)
class Store:
    client: MlflowClient
    experiment_id: str


def import_mlflow() -> Any:
    set_own_variables({name: value for name, value in _IMPATIENT.items() if name not in os.environ} | QUIET)
    import mlflow

    for noisy in ("mlflow", "urllib3", "alembic"):  # their messages quote the URI
        logging.getLogger(noisy).setLevel(logging.CRITICAL)
    return mlflow


def open_store(location: Location) -> Store:
    try:
        from filelock import FileLock

        mlflow, database = import_mlflow(), location.database
        if database:
            database.parent.mkdir(parents=True, exist_ok=True)
        # Processes that create the schema at the same time crash each other.
        with FileLock(f"{database}.lock", timeout=_LOCK_SECONDS) if database else nullcontext():
            if database and not (database.exists() and database.stat().st_size):
                _create(database)
            client = mlflow.MlflowClient(location.uri)
            if database:
                _follow_move(database)
            return Store(client, _experiment(client, location))
    except Unavailable:
        raise
    except Exception as error:
        raise Unavailable(explain(error, location)) from None


def explain(error: Exception, location: Location) -> str:
    text = " ".join(location.redact(str(error)).split())
    if "out-of-date database schema" in text:
        fix = f"mlflow db upgrade {location.shell_uri()}"
        return f"Its schema is from another version of MLflow. Back it up, then run: {fix}"
    if location.server and any(words in text for words in ("Max retries", "timed out", "timeout", "Connection")):
        nodes = " From another machine, such as a cluster's node, that address is the node itself."
        return "The server does not answer." + nodes * bool(re.search(r"//(localhost|127\.|\[::1])", location.server))
    for words, cause in _SQLITE_CAUSES.items():
        if location.database and re.search(words, text):
            return cause
    return text if isinstance(error, WriteError) else f"{type(error).__name__}: {text[:300]}"


def _create(database: Path) -> None:
    """Elsewhere, and then in one step. MLflow can neither finish nor use a schema that was cut short."""
    from mlflow import MlflowClient

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        new = Path(folder, "new.db")
        MlflowClient(f"sqlite:///{quote(str(new))}")
        for leftover in ("journal", "wal"):  # SQLite would play a deleted store's changes into the new one
            Path(f"{database.resolve()}-{leftover}").unlink(missing_ok=True)
        with atomic_write(database.resolve()) as file:
            file.write(new.read_bytes())


def _experiment(client: MlflowClient, location: Location) -> str:
    from mlflow.exceptions import MlflowException

    experiment = client.get_experiment_by_name(location.experiment)
    if experiment is None:
        tags = {"mlflow.experimentKind": "custom_model_development"} | ({_BESIDE: "true"} if location.database else {})
        artifacts = _artifacts_uri(location.database) if location.database else None
        try:
            return client.create_experiment(location.experiment, artifacts, tags)
        except MlflowException:  # on a server, another process may have just made it
            if (experiment := client.get_experiment_by_name(location.experiment)) is None:
                raise
    if experiment.lifecycle_stage == "deleted":
        raise Unavailable(
            f"Its experiment {location.experiment} was deleted. Set MLFLOW_EXPERIMENT_NAME to a new name, or run: "
            f"MLFLOW_TRACKING_URI={location.shell_uri()} mlflow experiments restore -x {experiment.experiment_id}"
        )
    return str(experiment.experiment_id)


def _artifacts_uri(database: Path) -> str:
    return (database.resolve().parent / "artifacts").as_uri()


def _follow_move(database: Path) -> None:
    """MLflow stores absolute artifact paths. After a move it would list nothing, and write to the old place."""
    here = _artifacts_uri(database)
    with closing(sqlite3.connect(database, timeout=20)) as connection, connection:
        moved = connection.execute(
            "SELECT experiment_id, artifact_location FROM experiments JOIN experiment_tags USING (experiment_id) "
            "WHERE key = ? AND artifact_location != ?",
            (_BESIDE, here),
        ).fetchall()
        for experiment, old in moved:
            connection.execute(
                "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", (here, experiment)
            )
            connection.execute(
                "UPDATE runs SET artifact_uri = ? || substr(artifact_uri, ?) WHERE experiment_id = ?",
                (here, len(old) + 1, experiment),
            )
    if moved:
        warn("The MLflow store has been moved or copied, so its artifact paths now point to its new place.")
