"""study=compare."""

from functools import partial

from ..._interfaces.fields import shorten
from ..._measurement.run import Progress
from ..._studies.compare import CompareStudy, Method
from ..document import Block, Grid, Picture
from ..folder import Arrays
from ..plot import MEASURED, NEUTRAL, as_png
from ..record import Record, rows_field, strict
from ..request import Request
from ..table import (
    error_cells,
    error_heading,
    first_metric,
    interval,
    number,
    quality,
    quality_value,
    uncertainty,
    uncertainty_heading,
    verdict,
)
from .kind import Kind, keeping_rows, measurement_rows
from .tradeoff_plot import Tradeoff, is_drawable, point_of

_MOST_NAMED = 3  # of the methods that beat one
_PAIRED = (
    "Methods are told apart by a paired test on their shared draws, at 95% for all pairs together. "
    "It can part two whose intervals overlap."
)
_SUPREMA = (
    "Each deviation is a lower bound on that method's worst case, so the true worst cases may stand in another "
    "order. Values within 0.1% are not told apart."
)


def _work(request: Request, record: Record, arrays: Arrays, progress: Progress) -> None:
    assert isinstance(request.study, CompareStudy)
    with keeping_rows(request, record, progress) as runner:
        found = request.study.run(request.spec, runner)
    names = {method.result: method.name for method in found.methods if method.result}
    results = list(names)
    record |= rows_field(record, results, runner.seconds, names)
    methods = [
        {key: getattr(method, key) for key in ("name", "overrides", "refused", "frontier", "beaten_by")}
        | {"row": results.index(method.result) if method.result else None}
        for method in found.methods
    ]
    record |= {"status": "finished", "methods": methods, "pairs": strict(found.pairs)}
    own = request.spec.algo
    if str(own) in record["overrides"] and all(method.spec.algo.name != own.name for method in found.methods):
        record["warnings"].append(f"study.methods names every method, so {own} had no effect.")
    record["warnings"] += [*found.warnings, *_own_warnings(found.methods)]
    record["notes"] += dict.fromkeys(note for result in results for note in result.notes)


def _own_warnings(methods: list[Method]) -> list[str]:
    """Each text once, with the methods that it is about."""
    about: dict[str, list[str]] = {}
    for method in methods:
        for warning in method.result.warnings if method.result else [f"Not run. {method.refused}"]:
            about.setdefault(warning, []).append(method.name)
    return [f"{', '.join(names)}: {warning}" for warning, names in about.items()]


def _row(record: Record, method: Record) -> Record | None:
    return None if method["row"] is None else record["rows"][method["row"]]


def _blocks(record: Record, for_page: bool) -> list[Block]:
    first = record["rows"][0]
    spread, sampled = uncertainty_heading([first]), first["aggregate"] == "expectation"
    heading = error_heading(record["rows"])
    table: list[tuple[str, ...]] = [
        ("", "method", first_metric(first)[0], spread, *heading, quality(first)[0], spread, "calls", "", "")
    ]
    for place, method in enumerate(record["methods"], 1):
        row = _row(record, method)
        error = error_cells(row, record["rows"])
        if row is None or row["status"] != "finished":
            calls, status = (str(row["oracle_calls"]), verdict(row)) if row else ("-", "not run")
            table.append((str(place), method["name"], "-", "", *error, "-", "", calls, status, ""))
            continue
        deviation, gap = first_metric(row)[1], quality(row)[1]
        cells = [number(deviation["value"]), uncertainty(row, deviation), *error]
        cells += [quality_value(row), interval(gap) if sampled else ""]
        table.append((str(place), method["name"], *cells, str(row["oracle_calls"]), verdict(row), _standing(method)))
    picture = Picture("compare", partial(_draw, record))
    return [Grid(table), _conclusion(record), *_ties(record), _PAIRED if sampled else _SUPREMA, picture]


def _standing(method: Record) -> str:
    better = [str(place + 1) for place in method["beaten_by"]]
    more = ", ..." * (len(better) > _MOST_NAMED)
    return "frontier" if method["frontier"] else f"beaten by {', '.join(better[:_MOST_NAMED])}{more}"


def _headline(record: Record) -> str:
    frontier = [method["name"] for method in record["methods"] if method["frontier"]]
    return f"frontier: {'; '.join(frontier)}" if frontier else "every method diverged"


def _conclusion(record: Record) -> str:
    methods = record["methods"]
    rows = {place: row for place, method in enumerate(methods) if (row := _row(record, method)) and is_drawable(row)}
    if not rows:
        return "Every method that ran diverged. Lower algo.step."
    meaning = f"A method is on the frontier unless another beats it in deviation or {quality(record['rows'][0])[0]}"
    meaning += " and is no worse in the other."
    accurate = [place for place, row in rows.items() if row["accurate"]]
    if not accurate:
        judged = any(row["accurate"] is False for row in rows.values())
        return "No method is accurate, and runs that stop short can agree closely. Raise T or eps. " * judged + meaning
    best = min(accurate, key=lambda place: point_of(rows[place])[::-1])
    ties = [{pair["first"], pair["second"]} for pair in record["pairs"] if pair["deviation"] == "tied"]
    rivals = "; ".join(methods[place]["name"] for place in accurate if place != best and {place, best} in ties)
    doubt = f", but its deviation cannot be told apart from that of {rivals}" if rivals else ""
    return f"The most reproducible of the accurate methods is {methods[best]['name']}{doubt}. {meaning}"


def _ties(record: Record) -> list[str]:
    name = quality(record["rows"][0])[0]
    kinds = {(True, True): "at all", (True, False): "in deviation", (False, True): f"in {name}"}
    sentences = []
    for kind, words in kinds.items():
        tied = [pair for pair in record["pairs"] if (pair["deviation"] == "tied", pair["gap"] == "tied") == kind]
        if tied:
            pairs = "; ".join(f"{pair['first'] + 1} and {pair['second'] + 1}" for pair in tied)
            sentences.append(f"These cannot be told apart {words}: {pairs}.")
    return sentences


def _draw(record: Record) -> bytes:
    methods = record["methods"]
    rows = {place: row for place, method in enumerate(methods) if (row := _row(record, method)) and is_drawable(row)}
    first = record["rows"][0]
    spread = "with 95% intervals" if first["aggregate"] == "expectation" else "the largest among the runs"
    plot = Tradeoff(
        "value of the cost" if first["gap"] is None else "gap to the optimum",
        f"{first_metric(first)[0]} deviation, {spread}",
        [point_of(row) for row in rows.values()],
        height=max(5.5, 0.21 * len(methods) + 1),
    )
    frontier = sorted(plot.place(*point_of(row)) for place, row in rows.items() if methods[place]["frontier"])
    centres = {}
    for place, method in enumerate(methods):
        label = f"{place + 1}  {shorten(method['name'], 50)}"
        if place not in rows:
            plot.axes.plot(
                [], [], "x", color=NEUTRAL, label=f"{label}: {'not run' if method['refused'] else 'diverged'}"
            )
            continue
        colour = MEASURED if method["frontier"] else NEUTRAL
        face = colour if method["frontier"] else "white"
        centres[str(place + 1)] = plot.mark(rows[place], colour, label=label, markerfacecolor=face)
    if frontier:
        plot.axes.plot(
            *zip(*frontier, strict=True),
            color=MEASURED,
            alpha=0.3,
            linewidth=3,
            zorder=1,
            label="frontier",
            drawstyle="steps-post",
        )
    if first["gap"] is not None:
        plot.mark_eps(record["config"]["eps"])
    plot.label(centres)
    plot.legend()
    return as_png(plot.figure)


def _csv_rows(record: Record) -> list[Record]:
    flat = measurement_rows(record)
    return [
        {"method": method["name"], "frontier": method["frontier"]}
        | ({"status": "not run", "refused": method["refused"]} if method["row"] is None else flat[method["row"]])
        for method in record["methods"]
    ]


COMPARE = Kind(CompareStudy, _work, _blocks, _csv_rows, _headline)
