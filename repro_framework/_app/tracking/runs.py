"""Records as MLflow runs. Logging one again changes nothing, so it can be retried after any failure."""

from __future__ import annotations

import os
import platform
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ..._interfaces.fields import as_typed, shorten
from ..._measurement.config import flatten
from ..export import flat_numbers
from ..record import Record
from ..table import first_metric, quality
from .store import Store

if TYPE_CHECKING:
    from mlflow.entities import Run

_ID, PARENT = "repro.id", "mlflow.parentRunId"
_STATUS = {"finished": "FINISHED", "diverged": "FINISHED", "failed": "FAILED", "interrupted": "KILLED"}
_LOGGED = "repro.logged"
_LONGEST_VALUE = 5000


def short_name(record: Record) -> str:
    """The title without the names of the groups, to fit the UI's narrow column."""
    return re.sub(r"(?<!\S)(study|study\.vary|oracle|fn|data|algo)=", "", record["title"])[:250]


def open_run(store: Store, record: Record, name: str = "", parent: str | None = None) -> str:
    environment = record["environment"]
    tags = {_ID: record["id"], "launch": record["launch"], "mlflow.source.name": "repro-framework"}
    tags |= {key: str(value) for key, value in environment.items() if not isinstance(value, dict | list)}
    tags |= {f"version.{package}": version for package, version in environment["packages"].items()}
    tags |= {_key(f"origin.{part}"): origin for part, origin in record["origins"].items()}
    tags |= {_key(f"sha256.{key}"): digest for key, digest in record.get("inputs", {}).items()}
    tags |= {PARENT: parent} if parent else {}
    run = store.client.create_run(store.experiment_id, _milliseconds(record), tags, name or short_name(record))
    return str(run.info.run_id)


def find_run(store: Store, record: Record) -> Run | None:
    """By the record's own id, since a run may have been made without its id ever reaching the folder."""
    return next(iter(_search(store, _ID, record["id"])), None)


def is_logged(run: Run) -> bool:
    return _LOGGED in run.data.tags or run.info.lifecycle_stage == "deleted"


def dead_runs(store: Store) -> list[Run]:
    """Our runs that show as running, were started on this machine, and have no process."""
    running = store.client.search_runs([store.experiment_id], "attributes.status = 'RUNNING'", max_results=10_000)
    here = [run for run in running if _ID in run.data.tags and run.data.tags.get("host") == platform.node()]
    return [run for run in here if _is_gone(int(run.data.tags["pid"]))]


def _is_gone(pid: int) -> bool:
    if os.name != "posix":  # on Windows, signal 0 is Ctrl-C
        return False
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)  # otherwise it is another user's
    return False


def log_rows(store: Store, record: Record) -> None:
    """A study's measurements, as its children. Each row gets its run's id."""
    known = {run.data.tags.get(_ID): run for run in _search(store, PARENT, record["mlflow_run_id"])}
    for row in record["rows"]:
        run = known.get(row["id"])
        row["mlflow_run_id"] = run.info.run_id if run else open_run(store, row, row["name"], record["mlflow_run_id"])
        if run is None or not is_logged(run):
            log_record(store, row, [])


def log_record(store: Store, record: Record, files: list[Path]) -> None:
    from mlflow.entities import Metric, Param, RunTag

    run, began = record["mlflow_run_id"], _milliseconds(record)
    settings = flatten(record["config"])
    tags = {
        "status": record["status"],
        "diverged": as_typed(_has_diverged(record)),
        "command": shlex.join(record.get("overrides", [])),
    }
    tags |= {
        key: as_typed(record[key])
        for key in ("accurate", "within_bounds", "aggregate", "exceeded", "deterministic")
        if key in record
    }
    tags |= {"adversary": record.get("adversary") or ""}
    tags |= {"mlflow.note.content": "\n\n".join([record.get("error", record["title"]), *record["warnings"]])}
    store.client.log_batch(
        run,
        metrics=[Metric(_key(key), float(value), began, step) for key, value, step in _metrics(record, settings)],
        params=[
            Param(_key(key), shorten(as_typed(value), _LONGEST_VALUE))
            for key, value in settings.items()
            if key != "study.series"
        ],
        tags=[RunTag(key, shorten(value, _LONGEST_VALUE)) for key, value in tags.items() if value],
    )
    for path in files:
        store.client.log_artifact(run, str(path))
    store.client.set_terminated(run, _STATUS[record["status"]], began + int(1000 * record["total_seconds"]))
    store.client.set_tag(run, _LOGGED, "true")


def _metrics(record: Record, settings: Record) -> Iterator[tuple[str, float, int]]:
    numbers = flat_numbers(record)  # first, since MLflow's comparison opens on the first metric logged
    # Parameters are text to MLflow, so only as metrics can settings be filtered and plotted as numbers.
    numbers |= {f"setting.{key}": value for key, value in settings.items()}
    yield from ((key, value, 0) for key, value in numbers.items() if type(value) in (int, float))
    if curves := record.get("curves"):
        for name, values in ((first_metric(record)[0], curves["deviation"]), (quality(record)[0], curves["gap"])):
            points = zip(values, curves["calls"], strict=True)
            yield from ((f"{name}_curve", value, calls) for value, calls in points if value is not None)


def _has_diverged(record: Record) -> bool:
    return any(part["status"] == "diverged" for part in (record, *record.get("rows", ())))


def _search(store: Store, tag: str, value: str) -> list[Run]:
    from mlflow.entities import ViewType

    if not re.fullmatch(r"[\w-]+", value):  # it comes from a file, and goes into a query
        raise ValueError(f"{value!r} is not an id")
    return store.client.search_runs([store.experiment_id], f"tags.`{tag}` = '{value}'", ViewType.ALL, 10_000)


def _milliseconds(record: Record) -> int:
    return int(1000 * record["started"])


def _key(name: str) -> str:
    """One key that MLflow refuses would lose its whole batch."""
    return "/".join(part.strip(".") or "_" for part in re.sub(r"[^\w ./-]", "_", name[:250]).split("/"))
