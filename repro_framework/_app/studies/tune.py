"""study=tune."""

import json
import re
import shlex
from collections.abc import Mapping
from dataclasses import fields
from functools import partial
from typing import Any

from omegaconf import OmegaConf

from ..._interfaces.component import Component
from ..._interfaces.fields import as_typed, is_array
from ..._measurement.adversary import with_one_search
from ..._measurement.run import Progress
from ..._measurement.spec import Spec
from ..._studies.tune import TUNED, TuneStudy
from ..composition import CONFIG_DIR
from ..document import Block, Grid, Picture
from ..folder import Arrays
from ..plot import LOWER, UPPER, as_png, plain_log_ticks
from ..record import Record, rows_field, strict
from ..request import Request
from ..table import beside, error_cells, error_heading, interval, quality_value, uncertainty, uncertainty_heading
from .kind import Kind, keeping_rows, measurement_rows
from .tradeoff_plot import Tradeoff

_FURTHEST_DRAWN = 1e3  # times the choice's own numbers, or the limits


def _work(request: Request, record: Record, arrays: Arrays, progress: Progress) -> None:
    assert isinstance(request.study, TuneStudy)
    with keeping_rows(request, record, progress) as runner:
        found = request.study.run(request.spec, runner)
    names = {found.choice.result: "search"} | {trial.result: f"fresh {n}" for n, trial in enumerate(found.fresh, 1)}
    record |= rows_field(record, list(names), runner.seconds, names)
    overrides = _words(found.choice.settings) + _words(_from_presets(request.spec, record["overrides"]))
    trials = [
        {"overrides": _words(trial.settings), "T": trial.T, "deviation": trial.deviation, "gap": trial.gap}
        | {"rejected": trial in found.rejected}
        for trial in found.trials
    ]
    record |= {"status": "finished", "choice": {"overrides": overrides, "met": found.met}, "trials": strict(trials)}
    record |= {"gate": found.metric, "target": request.study.target, "budget": found.budget}
    record["warnings"] += [f"The target was not met within T={found.budget}."] * (not found.met)
    chosen = found.choice.result.warnings if found.choice.result.adversary else ()  # for the gate's metric alone
    record["warnings"] += dict.fromkeys([*found.fresh[0].result.warnings, *chosen])
    record["notes"] += found.choice.result.notes


def _words(settings: Mapping[str, Any]) -> list[str]:
    def written(value: object) -> str:
        return json.dumps(value) if isinstance(value, str) and re.search(r"[^\w./-]", value) else as_typed(value)

    return [f"{key}={written(value)}" for key, value in settings.items()]


def _from_presets(spec: Spec, typed: list[str]) -> dict[str, Any]:
    """What the command left to its preset. Without study=tune, these keys would fall back to other defaults."""
    plain: Any = OmegaConf.to_container(OmegaConf.load(CONFIG_DIR / "config.yaml"))
    plain |= {group: name for entry in plain["defaults"] if isinstance(entry, dict) for group, name in entry.items()}
    parts: dict[str, Component] = {"oracle": spec.oracle, "fn": spec.fn, "algo": spec.algo}
    if isinstance(data := getattr(spec.fn, "data", None), Component):
        parts["data"], plain["data"] = data, getattr(getattr(type(spec.fn), "data", None), "name", None)
    parts["oracle"] = with_one_search(spec.oracle)
    values: dict[str, Any] = {"eps": spec.eps, "delta": spec.delta}
    for group, part in parts.items():
        keys = {f"{group}.{key.name}": key for key in fields(part) if key.name != "data"}
        values |= {group: part.name} | {name: getattr(part, key.name) for name, key in keys.items()}
        plain |= {name: key.default for name, key in keys.items()} | dict(part.defaults)
    given = {word.partition("=")[0] for word in typed if word != "oracle.adversary=auto"} | TuneStudy().overridden(spec)
    return {key: v for key, v in values.items() if key not in given and not is_array(v) and v != plain[key]}


def _blocks(record: Record, for_page: bool) -> list[Block]:
    rows, gate = record["rows"], record["gate"]
    spread, sampled = uncertainty_heading(rows), rows[0]["aggregate"] == "expectation"
    table: list[tuple[str, ...]] = [("batch", "seed", gate, spread, "gap", spread, "", *error_heading(rows))]
    for row in rows:
        deviation, gap = row["metrics"][gate], row["gap"]
        cells = [beside(deviation["value"], record["target"]), uncertainty(row, deviation)]
        cells += [quality_value(row), interval(gap) if sampled else ""]
        cells = cells if row["status"] == "finished" else ["-", "", "-", ""]
        table.append((row["name"], str(row["config"]["seed"]), *cells, _verdict(record, row), *error_cells(row, rows)))
    return [
        _conclusion(record),
        Grid([[" ".join(record["choice"]["overrides"])]]),
        f"That is {rows[0]['description']['method']}.",
        Grid(table),
        _method(record),
        "To measure it again:",
        Grid([[_command(record)]]),
        Picture("tune", partial(_draw, record)),
    ]


def _upper(estimate: Record) -> float:
    return float(estimate["value"] if estimate["high"] is None else estimate["high"])


def _verdict(record: Record, row: Record) -> str:
    if row["status"] != "finished":
        return str(row["status"])
    close = _upper(row["metrics"][record["gate"]]) <= record["target"]
    accurate = row["accurate"] and _upper(row["gap"]) <= record["config"]["eps"]
    return "meets both" if close and accurate else f"misses {'the target' if accurate else 'eps' if close else 'both'}"


def _conclusion(record: Record) -> str:
    goal = f"a {record['gate']} deviation of at most {record['target']:g} at eps={record['config']['eps']:g}"
    if record["choice"]["met"]:
        return f"Met. The cheapest setting found for {goal} takes {record['rows'][0]['oracle_calls']} oracle calls:"
    if record["rows"][0]["status"] != "finished":
        return "Not met. Every setting tried diverged. Lower algo.step, or leave it out of study.hold. One of them is:"
    accurate = _verdict(record, record["rows"][0]) in ("meets both", "misses the target")
    closest = "the accurate one of least deviation" if accurate else "the one of least gap, since none is accurate"
    mend = "study.target" if accurate else "eps"
    return (
        f"Not met. No setting up to T={record['budget']} was confirmed to give {goal}. Raise study.budget or {mend}, "
        f"or try another algo. The closest setting is {closest}:"
    )


def _method(record: Record) -> str:
    tried, rejected = len(record["trials"]), sum(trial["rejected"] for trial in record["trials"])
    if record["rows"][0]["aggregate"] != "expectation":
        return (
            f"{tried} settings were tried. The deviation is the largest among a few runs, so this oracle's worst case "
            "may still exceed the target."
        )
    turned_down = f" {rejected} that passed on the search's draws failed on fresh ones." * bool(rejected)
    return (
        f"{tried} settings were tried on the search's draws. A batch meets a limit if the top of its 95% interval "
        f"does, and every batch must.{turned_down}"
    )


def _command(record: Record) -> str:
    replaced = {word.partition("=")[0] for word in record["choice"]["overrides"]}
    keys = {word: word.partition("=")[0] for word in record["overrides"]}
    own = [word for word, key in keys.items() if key not in replaced and key.partition(".")[0] != "study"]
    return shlex.join(["repro-framework", *own, *record["choice"]["overrides"]])


def _headline(record: Record) -> str:
    tuned = [word for word in record["choice"]["overrides"] if word.partition("=")[0] in TUNED]
    return ("met with " if record["choice"]["met"] else "not met; closest ") + " ".join(tuned)


def _draw(record: Record) -> bytes:
    from matplotlib.colors import LogNorm

    gate, target, eps, row = record["gate"], record["target"], record["config"]["eps"], record["rows"][0]
    chosen = [(_upper(row["gap"]), _upper(row["metrics"][gate]))] if row["status"] == "finished" else []
    gap_limit, limit = (_FURTHEST_DRAWN * max(values) for values in zip((eps, target), *chosen, strict=True))
    trials = [t for t in record["trials"] if None not in (t["gap"], t["deviation"])]
    trials = [t for t in trials if t["gap"] <= gap_limit and t["deviation"] <= limit]
    points = [(trial["gap"], trial["deviation"]) for trial in trials]
    top = ", top of the 95% interval" * (row["aggregate"] == "expectation")
    plot = Tradeoff(f"gap{top}", f"{gate} deviation{top}", [*points, (eps, target)])
    schemes: dict[str, list[Record]] = {}
    for trial in trials:
        scheme = next((word for word in trial["overrides"] if word.startswith("oracle.")), "a setting tried")
        schemes.setdefault(scheme, []).append(trial)
    calls = [trial["T"] for trial in trials] or [1]
    scale, dots = LogNorm(min(calls), max(*calls, 2 * min(calls))), None
    for place, (scheme, own) in enumerate(sorted(schemes.items())):
        x, y = zip(*(plot.place(trial["gap"], trial["deviation"]) for trial in own), strict=True)
        marker = "^osD"[place % 4]
        dots = plot.axes.scatter(x, y, 18, [trial["T"] for trial in own], marker=marker, norm=scale, linewidths=0)
        plot.axes.plot([], [], marker, color="black", markersize=4, label=scheme)
    if dots is not None:
        plain_log_ticks(plot.figure.colorbar(dots, label="T, oracle calls").ax.yaxis)
    plot.axes.update_datalim([(eps / 2, target / 2), (2 * eps, 2 * target)])  # in view, even if every run diverged
    plot.axes.autoscale_view()
    plot.mark_eps(eps)
    plot.axes.axhline(target, color=LOWER, linestyle="--", linewidth=1.2, label=f"target = {target:g}")
    for point in chosen:
        label = f"{'chosen' if record['choice']['met'] else 'closest'}: T={row['config']['T']}"
        plot.axes.plot(*plot.place(*point), "*", color=UPPER, markersize=15, markerfacecolor="none", label=label)
    plot.legend()
    return as_png(plot.figure)


def _csv_rows(record: Record) -> list[Record]:
    return [{"batch": row["name"]} | flat for row, flat in zip(record["rows"], measurement_rows(record), strict=True)]


TUNE = Kind(TuneStudy, _work, _blocks, _csv_rows, _headline)
