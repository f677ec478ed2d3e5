"""Results as MLflow runs. Logging one again changes nothing, so it can be retried after any failure."""

from __future__ import annotations

import math
import os
import platform
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ..._interfaces.fields import format_value, shorten
from ..._measurement.result import Result
from ..._results.base import StudyResult
from ..._results.codec import Record
from ..._results.provenance import flatten
from .store import Store

if TYPE_CHECKING:
    from mlflow.entities import Run

_ID, PARENT = "repro.id", "mlflow.parentRunId"
_STATUS = {"finished": "FINISHED", "diverged": "FINISHED", "failed": "FAILED", "interrupted": "KILLED"}
_LOGGED = "repro.logged"
_LONGEST_VALUE = 5000


def short_name(title: str) -> str:
    """Without the names of the groups, to fit the UI's narrow column."""
    return re.sub(r"(?<!\S)(study|study\.vary|oracle|fn|data|algo)=", "", title)[:250]


def open_run(store: Store, result: StudyResult, parent: str | None = None) -> str:
    environment, name = result.environment, result.name if parent else ""
    tags = {_ID: result.id, "launch": result.launch, "mlflow.source.name": "repro-framework"}
    tags |= {key: str(value) for key, value in environment.items() if not isinstance(value, dict | list)}
    tags |= {f"version.{package}": version for package, version in environment["packages"].items()}
    tags |= {_key(f"origin.{part}"): origin for part, origin in result.origins.items()}
    tags |= {_key(f"sha256.{key}"): digest for key, digest in result.inputs.items()}
    tags |= {PARENT: parent} if parent else {}
    began = int(1000 * result.started)
    return str(store.client.create_run(store.experiment_id, began, tags, name or short_name(result.title)).info.run_id)


def find_run(store: Store, result_id: str) -> Run | None:
    """By the result's own id, since a run may have been made without its id ever reaching the folder."""
    return next(iter(_search(store, _ID, result_id)), None)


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


def log_rows(store: Store, parent: str, result: StudyResult) -> dict[str, str]:
    """Log a study's measurements as its children, and return their runs' ids by their own."""
    known = {run.data.tags.get(_ID): run for run in _search(store, PARENT, parent)} if result.rows else {}
    ids = {}
    for row in result.rows:
        run = known.get(row.id)
        ids[row.id] = run.info.run_id if run else open_run(store, row, parent)
        if run is None or not is_logged(run):
            log_result(store, ids[row.id], row, [])
    return ids


def log_result(store: Store, run: str, result: StudyResult, files: list[Path]) -> None:
    from mlflow.entities import Metric, Param, RunTag

    began, settings, numbers = int(1000 * result.started), flatten(result.config), result.numbers()
    tags = {_key(key): value for key, value in numbers.items() if isinstance(value, str | bool)}
    tags |= {key: getattr(result, key) for key in ("status", *result._TAGS)}
    tags |= {
        "diverged": any(part.status == "diverged" for part in (result, *result.rows)),
        "command": shlex.join(result.overrides),
        "mlflow.note.content": "\n\n".join([result.error or result.title, *result.warnings]),
    }
    # The numbers come first, since MLflow's comparison opens on the first metric logged.
    # Parameters are text to MLflow, so only as metrics can settings be filtered and plotted as numbers.
    points = _points(result, numbers | {f"setting.{key}": value for key, value in settings.items()})
    store.client.log_batch(
        run,
        metrics=[Metric(_key(key), float(value), began, step) for key, value, step in points if math.isfinite(value)],
        params=[
            Param(_key(key), shorten(format_value(value), _LONGEST_VALUE))
            for key, value in settings.items()
            if not (isinstance(value, list) and any(isinstance(item, dict) for item in value))
        ],
        tags=[RunTag(key, shorten(format_value(value), _LONGEST_VALUE)) for key, value in tags.items() if value != ""],
    )
    for path in files:
        store.client.log_artifact(run, str(path))
    store.client.set_terminated(run, _STATUS[result.status], began + int(1000 * result.total_seconds))
    store.client.set_tag(run, _LOGGED, "true")


def _points(result: StudyResult, numbers: Record) -> Iterator[tuple[str, float, int]]:
    yield from ((key, value, 0) for key, value in numbers.items() if type(value) in (int, float))
    if isinstance(result, Result):
        for name, values in ((result._metric, result.curves.deviation), (result._quality[0], result.curves.gap)):
            yield from ((f"{name}_curve", *point) for point in zip(values, result.curves.calls, strict=True))


def _search(store: Store, tag: str, value: str) -> list[Run]:
    from mlflow.entities import ViewType

    if not re.fullmatch(r"[\w-]+", value):  # it comes from a file, and goes into a query
        raise ValueError(f"{value!r} is not an id")
    return store.client.search_runs([store.experiment_id], f"tags.`{tag}` = '{value}'", ViewType.ALL, 10_000)


def _key(name: str) -> str:
    """One key that MLflow refuses would lose its whole batch."""
    return "/".join(part.strip(".") or "_" for part in re.sub(r"[^\w ./-]", "_", name[:250]).split("/"))
