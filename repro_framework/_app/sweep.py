"""The summary of a sweep, made from its jobs' folders, since the jobs may have run in other processes."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from omegaconf import OmegaConf

from .._interfaces.errors import InputError
from .console import columns, complain, paragraph, say, short_path, warn
from .export import flat_numbers, write_csv
from .folder import RESULT, SWEEP, RunFolder
from .record import Record, exit_status, new_record
from .studies import KINDS
from .studies.scaling import SCALING
from .studies.scaling_table import exponent, fit_name, is_about_the_method
from .table import (
    error_cells,
    error_heading,
    first_metric,
    number,
    quality,
    quality_value,
    uncertainty,
    uncertainty_heading,
    verdict,
)
from .tracking.links import comparison_link, link_lines
from .tracking.location import Location, is_artifact_copy
from .tracking.tracker import tracker_for


def summarise(directory: Path, sweep: Record) -> int:
    """Print, save and log the summary, and return the sweep's exit status. `sweep` is its still empty record."""
    jobs = _jobs(directory, sweep)
    if any(record["config"] for record in jobs.values()):
        settings = _swept_settings(jobs)
        try:
            _print_table(jobs, settings)
        finally:
            _keep(RunFolder(directory, SWEEP), sweep, jobs, settings)
    for message, names in _grouped({name: record["notes"] for name, record in jobs.items()}):
        say(paragraph(f"Note, {names}: {message}"))
    for message, names in _grouped({name: record["warnings"] for name, record in jobs.items()}):
        warn(f"{names}: {message}")
    failed = {name: record for name, record in jobs.items() if "error" in record}
    for message, names in _grouped({name: [record["error"]] for name, record in failed.items()}):
        complain(f"{names}: {message}")
    return exit_status(list(jobs.values()))


def _jobs(directory: Path, sweep: Record) -> dict[str, Record]:
    """By folder, in order. A reused directory also holds the jobs of other sweeps."""
    jobs = {}
    # hydra.output_subdir can do away with the first of these, and a fault with the second.
    paths = {path.parent for pattern in (".hydra", RESULT) for path in directory.rglob(pattern)}
    for path in sorted(paths, key=lambda path: (len(str(path)), path)):  # by length first, so that 10 follows 9
        name, begun, record = str(path.relative_to(directory)), path / ".hydra/overrides.yaml", {}
        with suppress(InputError, OSError):
            record = RunFolder(path).read()
        if record.get("launch") == sweep["launch"] and not is_artifact_copy(path):
            jobs[name] = record
        elif begun.exists() and begun.stat().st_mtime >= sweep["started"]:
            overrides = [str(word).lstrip("+") for word in OmegaConf.load(begun)]
            jobs[name] = new_record(sweep["launch"], overrides) | {"status": "failed", "error": "It left no result."}
    return jobs


def _swept_settings(jobs: dict[str, Record]) -> dict[str, dict[str, str]]:
    """For each job, the overrides in which the jobs differ."""
    given = {name: dict(word.partition("=")[::2] for word in record["overrides"]) for name, record in jobs.items()}
    swept = [key for key in next(iter(given.values())) if len({own.get(key) for own in given.values()}) > 1]
    return {name: {key: own.get(key, "") for key in swept} for name, own in given.items()}


def _print_table(jobs: dict[str, Record], settings: dict[str, dict[str, str]]) -> None:
    first = next(iter(jobs))
    swept = list(settings[first])
    shared = " ".join(word for word in jobs[first]["overrides"] if word.partition("=")[0] not in swept)
    say(f"\nSweep of {len(jobs)} jobs" + (f" with {shared}" if shared else ""))
    studies = {name: record for name, record in jobs.items() if KINDS.get(record["study"]) is SCALING}
    findings = {name: text for name, record in jobs.items() if (text := _headline(record))}
    if plain := {name: record for name, record in jobs.items() if name not in studies | findings}:
        qualities = " or ".join(dict.fromkeys(quality(r)[0] for r in jobs.values() if r.get("metrics"))) or "gap"
        spread = uncertainty_heading(jobs.values())
        rows = [("job", *swept, "metric", "deviation", spread, "theory: at least", "at most", qualities, "")]
        rows[0] += (*error_heading(plain.values()),)
        rows += [(n, *settings[n].values(), *_cells(r), *error_cells(r, plain.values())) for n, r in plain.items()]
        say(columns(rows, "  "))
    if findings:
        rows = [("job", *swept, "finding"), *((n, *settings[n].values(), text) for n, text in findings.items())]
        say(columns(rows, "  "))
    if studies:
        rows = [("job", *swept, "fit", "slope", "95% interval", "theory")]
        rows += [(n, *settings[n].values(), *fit) for n, record in studies.items() for fit in _fits(record)]
        say(columns(rows, "  "))


def _keep(folder: RunFolder, sweep: Record, jobs: dict[str, Record], settings: dict[str, dict[str, str]]) -> None:
    """The sweep's own record makes it one parent run in MLflow, whose children are named by what was swept."""
    statuses = {record["status"] for record in jobs.values()}
    shown = [word for word in sweep["overrides"] if not word.startswith(("hydra", "plugin_files"))]
    sweep |= {
        "study": "sweep",
        "status": next((status for status in ("interrupted", "failed") if status in statuses), "finished"),
        "title": " ".join(["sweep", *shown]),
        "jobs": {name: " ".join(f"{key}={value}" for key, value in settings[name].items()) for name in jobs},
    }
    folder.save(sweep)
    write_csv(folder.summary, [_summary_row(name, settings[name], record) for name, record in jobs.items()])
    say(f"\nFiles   {short_path(folder.path)}  ({folder.summary.name}, and a folder for each job)")

    tracker = tracker_for(Location.current(Path.cwd()))
    children = []
    for name, record in jobs.items():
        job = RunFolder(folder.path / name)
        # A job on another machine may not have reached the store that this one reaches.
        run = (job.read() if record["config"] and tracker.log(job) else record)["mlflow_run_id"]
        children += [run] * (run is not None and "error" not in record)
    if tracker.log(folder):
        say(link_lines(tracker, comparison_link(tracker, folder.read()["mlflow_run_id"], children)))
    else:
        tracker.warn_unlogged(folder.path)


def _summary_row(name: str, swept: dict[str, str], record: Record) -> Record:
    return {"job": name, **swept, **flat_numbers(record), "error": record.get("error")}


def _cells(record: Record) -> tuple[str, ...]:
    if not record.get("metrics"):
        return (*["-"] * 6, record["status"])
    name, deviation = first_metric(record)
    spread = uncertainty(record, deviation)
    bounds = [record["bounds"][side] if name == "parameter" else None for side in ("lower", "upper")]
    limits = ("-" if bound is None else number(bound) for bound in bounds)
    return (name, number(deviation["value"]), spread, *limits, quality_value(record), verdict(record))


def _headline(record: Record) -> str | None:
    kind = KINDS.get(record["study"])
    return kind.headline(record) if kind and kind.headline and "error" not in record else None


def _fits(record: Record) -> list[tuple[str, ...]]:
    return [
        (fit_name(f), exponent(f["slope"]), f"{exponent(f['low'])} to {exponent(f['high'])}", _expected(f))
        for f in record.get("fits", ())
    ] or [(record["status"], "-", "-", "-")]


def _expected(fit: Record) -> str:
    other = fit["expected"] is not None and not is_about_the_method(fit)
    return number(fit["expected"]) + (", for the paper's method" if other else "")


def _grouped(messages: dict[str, list[str]]) -> list[tuple[str, str]]:
    """Each distinct message, with the jobs that gave it."""
    names = defaultdict(list)
    for name, own in messages.items():
        for message in own:
            names[message].append(name)
    return [(message, f"job{'s' * (len(jobs) > 1)} {', '.join(jobs)}") for message, jobs in names.items()]
