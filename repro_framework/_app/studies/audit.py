"""study=audit."""

from dataclasses import fields
from functools import partial

import numpy as np

from ..._audit.result import Audit
from ..._audit.runs import Runs
from ..._audit.study import AuditStudy
from ..._interfaces.fields import shorten
from ..._measurement.run import Progress
from ..document import Block, Grid, Heading, Picture
from ..folder import Arrays
from ..plot import MEASURED, as_png
from ..record import Record, strict
from ..request import Request
from ..table import beside, interval, number
from .kind import Kind

_FLIPS_SHOWN = {False: 5, True: 25}  # on the terminal, and on the page
_CAUSES_SHOWN = 5


def _work(request: Request, record: Record, arrays: Arrays, progress: Progress) -> None:
    assert isinstance(request.study, AuditStudy)
    assert request.journal is not None
    runs = Runs(request.study.returns, request.journal.training, request.training_directory)
    try:
        found = request.study.run(request.spec, request.data, runs, progress)
    finally:
        arrays |= runs.stacked()
        record |= {"seeds": list(runs.finished), "failures": strict(runs.failures)}
    own = {field.name: strict(getattr(found, field.name)) for field in fields(found) if field.name != "outputs"}
    own |= {"warnings": [*record["warnings"], *found.warnings], "notes": [*record["notes"], *found.notes]}
    own |= {
        "status": "failed" if found.failures else "finished",
        "aggregate": "expectation",
        "run_seconds": runs.seconds,
    }
    own |= dict.fromkeys(("gap", "optimum", "accurate", "oracle_calls", "observed_delta"))
    own |= {
        "bounds": dict.fromkeys(("rate", "lower", "upper")),
        "scores": strict(found.outputs.get("score", np.empty(0)).tolist()),
    }
    if found.failures:
        own["error"] = _error(found, "seed " if request.study.train else "")
    record |= own
    record["rows"] = [{key: value for key, value in record.items() if key != "flips"} | {"study": "measure"}]


def _error(found: Audit, prefix: str) -> str:
    by_cause: dict[str, list[str]] = {}
    for name, cause in found.failures.items():
        by_cause.setdefault(cause, []).append(str(name))
    lines = [f"{prefix}{shorten(', '.join(names), 80)}: {cause}" for cause, names in by_cause.items()]
    kept = ("None finished.", "One finished and is kept, but a deviation takes two.")
    rest = kept[len(found.seeds)] if len(found.seeds) < 2 else f"The {len(found.seeds)} that finished are kept."
    return "\n  ".join([f"{len(found.failures)} of the runs failed. {rest}", *lines[:_CAUSES_SHOWN]])


def _blocks(record: Record, for_page: bool) -> list[Block]:
    repeat = record["repeat"]
    table = [("", "across runs", "95% interval", *["one seed twice"] * bool(repeat), "meaning")]
    for name, estimate in record["metrics"].items():
        again = [number(repeat[name])] if repeat else []
        table.append((name, number(estimate["value"]), interval(estimate), *again, record["meanings"][name]))
    if score := record["score"]:
        table.append(
            (record["score_name"], number(score["value"]), interval(score), *[""] * bool(repeat), "mean over the runs")
        )
    blocks: list[Block] = [
        Grid(table),
        f"Each deviation is a mean over the pairs of {len(record['seeds'])} runs. {_seeds(record)}",
    ]
    if record["exceeded"] is not None:
        value, side = record["metrics"][record["gate"]]["value"], "above" if record["exceeded"] else "within"
        shown = beside(value, record["threshold"])
        blocks.append(f"Gate: {record['gate']} is {shown}, {side} the threshold of {record['threshold']:g}.")
    if for_page and record["failures"]:  # the terminal gets them as the error
        failures = [(name, shorten(" ".join(cause.split()), 140)) for name, cause in record["failures"].items()]
        blocks += [Heading("Runs that failed, and are left out"), Grid([("run", "error"), *failures])]
    if flips := record["flips"]:
        head = ("row", "runs that disagree", "usual label", "target")
        shown = flips[: _FLIPS_SHOWN[for_page]]
        rows = [(str(f["row"]), f"{f['share']:.0%}", _label(f["label"]), _label(f["target"])) for f in shown]
        blocks += [
            Heading(f"The rows whose label flips most ({len(flips)} flip at all; see rows.csv)"),
            Grid([head, *rows]),
        ]
    return blocks + ([Picture("scores", partial(_draw, record))] if record["scores"] else [])


def _seeds(record: Record) -> str:
    if record["deterministic"] is None:
        return "No seed was run twice, so seed variance cannot be told from nondeterminism."
    if record["deterministic"] and not any(estimate["value"] for estimate in record["metrics"].values()):
        return "One seed gave the same result twice."
    if record["deterministic"]:
        return "One seed gave the same result twice, so the differences come from the seed."
    return "One seed gave two different results: about that much remains even with a fixed seed."


def _label(label: object) -> str:
    if isinstance(label, float):
        return f"{label:.15g}"
    return "-" if label is None else shorten(" ".join(str(label).split()), 40)


def _draw(record: Record) -> bytes:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3), dpi=100, layout="constrained")
    axes = figure.subplots()
    seeded = bool(record["config"]["study"]["train"])
    axes.plot(
        record["seeds"] if seeded else range(len(record["scores"])), record["scores"], "o", color=MEASURED, markersize=4
    )
    axes.axhline(record["score"]["value"], color=MEASURED, linewidth=1, label="mean")
    axes.set(
        xlabel="seed" if seeded else "run", ylabel=record["score_name"], title=f"Each run's {record['score_name']}"
    )
    axes.locator_params(axis="x", integer=True)
    axes.grid(alpha=0.25)
    figure.legend(loc="outside right upper", fontsize=8)
    return as_png(figure)


AUDIT = Kind(
    AuditStudy, _work, _blocks, lambda record: record["flips"] or [dict.fromkeys(("row", "share", "label", "target"))]
)
