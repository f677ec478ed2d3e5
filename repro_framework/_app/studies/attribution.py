"""study=attribute."""

from functools import partial
from itertools import pairwise

from ..._measurement.run import Progress
from ..._studies.attribution import AttributionStudy
from ..document import Block, Grid, Picture
from ..folder import Arrays
from ..plot import MEASURED, NEUTRAL, as_png, plain_log_ticks
from ..record import Record, rows_field, strict
from ..request import Request
from ..table import first_metric, number, quality, quality_value, uncertainty, uncertainty_heading, verdict
from .kind import Kind, keeping_rows, measurement_rows

_TOGETHER = "all together"
_NO_SHARES = (
    "In each row the runs differ by that source alone, and the delta is the size of the error that it made in a "
    "gradient or in the start. The rows need not add up to the last: sources can amplify or hide one another."
)


def _work(request: Request, record: Record, arrays: Arrays, progress: Progress) -> None:
    assert isinstance(request.study, AttributionStudy)
    with keeping_rows(request, record, progress) as runner:
        found = request.study.run(request.spec, runner)
    named = [*((source.name, source.result) for source in found.ranking), (_TOGETHER, found.together)]
    record |= rows_field(
        record, [result for _, result in named], runner.seconds, {result: name for name, result in named}
    )
    ranking = [
        {"source": source.name, "row": row, "delta": strict(source.delta), "tied": source.tied}
        for row, source in enumerate(found.ranking)
    ]
    record |= {"status": "finished", "ranking": ranking}
    for warning in dict.fromkeys(warning for _, result in named for warning in result.warnings):
        names = [name for name, result in named if warning in result.warnings]
        record["warnings"].append(warning if len(names) == len(named) else f"{', '.join(names)}: {warning}")
    record["notes"] += found.together.notes
    if request.spec.oracle.reads_delta:
        record["notes"].append(
            f"A random start, or an added error, is as large as delta={request.spec.delta:g} makes it. "
            "Its rank holds for your training only if that is its size there."
        )


def _blocks(record: Record, for_page: bool) -> list[Block]:
    rows = record["rows"]
    metric, churn = first_metric(rows[0])[0], ["churn"] * ("churn" in list(rows[0]["metrics"])[1:])
    table = [("", "source", metric, uncertainty_heading(rows), *churn, "delta caused", quality(rows[0])[0], "")]
    for rank, (row, delta) in enumerate(zip(rows, _deltas(record), strict=True), 1):
        deviation = first_metric(row)[1]
        cells = [
            number(deviation["value"]),
            uncertainty(row, deviation),
            *(number(row["metrics"][name]["value"]) for name in churn),
        ]
        cells += [number(delta), quality_value(row), verdict(row)]
        table.append((str(rank) * (rank < len(rows)), row["name"], *cells))
    return [Grid(table), _verdict(record), _NO_SHARES, Picture("sources", partial(_draw, record))]


def _deltas(record: Record) -> list[float | None]:
    return [*(source["delta"] for source in record["ranking"]), record["rows"][-1]["observed_delta"]]


def _verdict(record: Record) -> str:
    ranking, rows = record["ranking"], record["rows"]
    if any(row["status"] == "diverged" for row in rows):
        return "Some runs diverged, so this ranking means nothing."
    if not rows[0]["measurable"]:
        return "No source moves the runs measurably apart."
    ties = [f"{a['source']} and {b['source']}" for a, b in pairwise(ranking) if a["tied"]]
    lead = "" if ranking[0]["tied"] else f"The largest source is {ranking[0]['source']}. "
    return (
        lead + (f"These cannot be told apart, since their intervals overlap: {'; '.join(ties)}." if ties else "")
    ).strip()


def _headline(record: Record) -> str:
    metric, deviation = first_metric(record["rows"][-1])
    name, estimate = quality(record["rows"][-1])
    return f"Together, {metric} {number(deviation['value'])} at {name} {number(estimate['value'])}. {_verdict(record)}"


def _draw(record: Record) -> bytes:
    from matplotlib.figure import Figure

    rows = record["rows"]
    figure = Figure(figsize=(8, 1.3 + 0.5 * len(rows)), dpi=100, layout="constrained")
    axes = figure.subplots()
    axes.set(xscale="log", ylim=(len(rows) - 0.5, -0.7))
    for place, row in enumerate(rows):
        found, colour = first_metric(row)[1], NEUTRAL if row is rows[-1] else MEASURED
        if found["value"] and found["value"] < 1e200:
            axes.plot(
                [found["low"] or found["value"], min(found["high"] or found["value"], 1e200)],
                [place] * 2,
                "|-",
                color=colour,
                markersize=10,
            )
            axes.plot(found["value"], place, "o", color=colour, markersize=5)
            axes.annotate(
                number(found["value"]),
                (found["value"], place),
                (0, 7),
                textcoords="offset points",
                ha="center",
                fontsize=8,
            )
        else:
            axes.text(
                0.01,
                place,
                "0: the runs are identical" if found["value"] == 0 else "diverged",
                transform=axes.get_yaxis_transform(),
                va="center",
            )
    axes.margins(x=0.1)
    axes.set_yticks(range(len(rows)), [row["name"] for row in rows], parse_math=False)
    plain_log_ticks(axes.xaxis)
    axes.set_title("How far apart each source moves two runs", fontsize=11)
    axes.set_xlabel(f"{first_metric(rows[0])[0]} deviation and its 95% interval, on a log scale", parse_math=False)
    axes.grid(alpha=0.25)
    return as_png(figure)


def _csv_rows(record: Record) -> list[Record]:
    rows = zip(record["rows"], _deltas(record), measurement_rows(record), strict=True)
    return [{"source": row["name"], "delta_caused": delta} | flat for row, delta, flat in rows]


ATTRIBUTION = Kind(AttributionStudy, _work, _blocks, _csv_rows, _headline)
