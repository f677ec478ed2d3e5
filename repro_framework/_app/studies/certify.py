"""study=certify."""

from functools import partial
from importlib.metadata import version

import numpy as np

from ..._measurement.adversary import ERROR_WORDS
from ..._measurement.run import Progress
from ..._studies.certify.question import Question, WorstCase
from ..._studies.certify.study import CertifyStudy
from ..document import Block, Grid, Picture
from ..export import flat_numbers
from ..folder import Arrays
from ..plot import LOWER, MEASURED, UPPER, as_png, plain_log_ticks
from ..record import Record, rows_field
from ..request import Request
from ..table import interval, number, quality, quality_value, verdict
from .kind import Kind, keeping_rows, measurement_rows

_ERRORS = {
    ("init", False): "each start is within delta of the reference",
    ("init", True): "each start is drawn independently within delta of the reference",
    ("nonstochastic", False): "each gradient is off by at most delta",
    ("stochastic", True): "each gradient has a fresh error of mean 0 and mean square at most delta^2",
}
_CONTRADICTED = (
    "The measured deviation is above the worst case of its class. If it is a mean, chance can do that by a little: "
    "raise runs. Otherwise trust neither number, and run the command check on the cost, the oracle and the method."
)


def _work(request: Request, record: Record, arrays: Arrays, progress: Progress) -> None:
    assert isinstance(request.study, CertifyStudy)
    with keeping_rows(request, record, progress) as runner:
        found = request.study.run(request.spec, runner, progress)
    question = found.question
    record |= rows_field(record, [found.measured], runner.seconds) | {"status": "finished"}
    record["worst_case"] = _labelled(found.worst_case) | {
        "L": question.L,
        "G": question.G,
        "mu": question.mu,
        "meaning": _meaning(question),
        "theorem": found.theorem.upper,
        "theorem_note": found.theorem.upper_note,
        "outside": found.outside or None,
        "curve": [{"updates": n, **_labelled(worst)} for n, worst in found.curve.items()],
    }
    record["environment"]["packages"] |= {name: version(name) for name in ("cvxpy", "clarabel")}
    record["warnings"] += [_CONTRADICTED] * found.contradicted
    record["warnings"] += [f"The measurement: {warning}" for warning in found.measured.warnings]
    record["notes"] += [*found.notes, *found.measured.notes]


def _labelled(worst: WorstCase) -> Record:
    return {"value": worst.value, "method": "exact" if worst.exact else "upper bound"}


def _meaning(question: Question) -> str:
    convex = f"{question.mu:.4g}-strongly convex" if question.mu else "convex"
    if question.L:
        costs = f"{convex} cost with L = {question.L:.4g}"
    else:
        costs = f"{convex} cost with no subgradient longer than G = {question.G:.4g}" + " along the runs" * bool(
            question.mu
        )
    distance = "mean squared distance" if question.independent else "squared distance"
    return (
        f"The worst case is the largest {distance} between two runs' outputs, over every {costs}, in any dimension and "
        f"with its optimum at any distance, when {_ERRORS[question.error, question.independent]}. "
        "It promises nothing about accuracy."
    )


def _blocks(record: Record, for_page: bool) -> list[Block]:
    worst, (row,) = record["worst_case"], record["rows"]
    measured, name = row["metrics"]["parameter"], quality(row)[0]
    how = f"95% interval: {interval(measured)}" if row["aggregate"] == "expectation" else "the largest among its runs"
    if row.get("adversary"):
        how = f"under {ERROR_WORDS[row['adversary']]}"
    table = [
        ("", "deviation", ""),
        ("measured", number(measured["value"]), f"{how}; {name} {quality_value(row)}, {verdict(row)}"),
        ("worst case", number(worst["value"]), worst["method"]),
        ("theorem", "none" if worst["theorem"] is None else number(worst["theorem"]), worst["theorem_note"]),
    ]
    cost = f"The measurement is on one cost: {row['description']['cost']}."
    if worst["outside"]:
        cost += f" The worst case need not cover it, since {worst['outside']}."
    method = f"The method: {row['description']['method']}."
    return [Grid(table), worst["meaning"], f"{method} {cost}", Picture("worst_case", partial(_draw, record))]


def _draw(record: Record) -> bytes:
    from matplotlib.figure import Figure

    worst, (row,) = record["worst_case"], record["rows"]
    figure = Figure(figsize=(8, 4.4), dpi=100, layout="constrained")
    axes = figure.subplots()
    curve, final = worst["curve"], row["metrics"]["parameter"]
    axes.plot([point["updates"] for point in curve], [point["value"] for point in curve], color=LOWER, linewidth=1)
    for method, marker in (("exact", "o"), ("upper bound", "v")):
        if points := [(point["updates"], point["value"]) for point in curve if point["method"] == method]:
            label = f"worst case, {method}" + f": {number(worst['value'])}" * (method == worst["method"])
            axes.plot(*zip(*points, strict=True), marker, color=LOWER, markersize=8, fillstyle="none", label=label)
    along = [value if (value or 0) < 1e200 else None for value in row["curves"]["deviation"]]
    label = f"measured{', on a cost not known to be in the class' * bool(worst['outside'])}: {number(final['value'])}"
    axes.plot(range(1, len(along) + 1), np.array(along, dtype=float), ".-", color=MEASURED, label=label)
    if worst["theorem"] is not None:
        label = f"{worst['theorem_note']}, for the end: {number(worst['theorem'])}"
        axes.axhline(worst["theorem"], color=UPPER, linestyle="--", linewidth=1.2, label=label)
    if worst["value"] > 0:
        axes.set_yscale("log", nonpositive="mask")
        low, high = axes.get_ylim()
        axes.set_ylim(low / 1.5, high * 1.5)  # or equal values would show the solver's last digits
        plain_log_ticks(axes.yaxis)
    axes.set(xlim=(0, 1.04 * curve[-1]["updates"]), xlabel="steps", ylabel="parameter deviation of the output so far")
    axes.locator_params(axis="x", integer=True)
    axes.grid(alpha=0.25)
    for text in axes.legend(fontsize=9).get_texts():
        text.set_parse_math(False)
    return as_png(figure)


def _csv_rows(record: Record) -> list[Record]:
    worst = {key: value for key, value in flat_numbers(record).items() if key.startswith("worst_case")}
    return [worst | row for row in measurement_rows(record)]


def _headline(record: Record) -> str:
    worst, (row,) = record["worst_case"], record["rows"]
    measured, (name, gap) = row["metrics"]["parameter"]["value"], quality(row)
    return (
        f"worst case {number(worst['value'])} ({worst['method']}); "
        f"measured {number(measured)}{' outside the class' * bool(worst['outside'])} at {name} {number(gap['value'])}"
    )


CERTIFY = Kind(CertifyStudy, _work, _blocks, _csv_rows, _headline)
