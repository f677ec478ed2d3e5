"""Follows an SQLite store that was moved or copied."""

from __future__ import annotations

import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ..console import warn

if TYPE_CHECKING:
    from mlflow import MlflowClient

BESIDE = "repro_framework.artifacts_beside_store"  # the tag of an experiment whose artifacts move with the store


def artifacts_uri(database: Path) -> str:
    return (database.resolve().parent / "artifacts").as_uri()


def follow_move(client: MlflowClient, database: Path) -> None:
    """MLflow stores absolute artifact paths. After a move it would list nothing, and write to the old place.

    It offers no way to change them but through its tables, which any version may rename. So they are touched only
    after a move, and its public interface tells whether that worked.
    """
    here = artifacts_uri(database)
    if not (moved := _elsewhere(client, here)):
        return
    with suppress(sqlite3.Error), closing(sqlite3.connect(database, timeout=20)) as connection, connection:
        for experiment, old in moved.items():
            connection.execute(
                "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", (here, experiment)
            )
            connection.execute(
                "UPDATE runs SET artifact_uri = ? || substr(artifact_uri, ?) WHERE experiment_id = ?",
                (here, len(old) + 1, experiment),
            )
    if _elsewhere(client, here):
        warn(
            "The MLflow store has been moved or copied, but its artifacts still go to its old place. "
            f"Move {database.name} away, and repro-framework sync builds a new one from the run folders."
        )
    else:
        warn("The MLflow store has been moved or copied, so its artifact paths now point to its new place.")


def _elsewhere(client: MlflowClient, here: str) -> dict[str, str]:
    from mlflow.entities import ViewType

    ours = client.search_experiments(ViewType.ALL, filter_string=f"tags.`{BESIDE}` = 'true'")
    return {one.experiment_id: one.artifact_location for one in ours if one.artifact_location != here}
