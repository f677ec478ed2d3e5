"""A measurement in words and numbers, for the terminal."""

from collections.abc import Iterable
from typing import Any

from .._interfaces.fields import told_apart
from .._measurement.adversary import ERROR_WORDS
from .console import columns, paragraph
from .record import Record

_EXPECTATION = "Each deviation is a mean over pairs of independent runs."
_SUPREMUM = "Each deviation is the largest among the runs above, so it is a lower bound on this oracle's worst case."
_ERRORS: dict[str | None, str] = {
    "proof": "the proof's",
    "constant": "constant bias",
    "varying": "changes by step",
    "start": "searched start",
}
THEORY = {"lower": "at least", "upper": "at most"}  # a supremum's label is also "lower bound"


def number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.4g}"


def beside(value: float | None, limit: float | None) -> str:
    """`value` with the digits that it takes to see on which side of `limit` it lies."""
    return number(value) if value is None or limit is None else told_apart(value, limit, 4)[0]


def interval(estimate: Record) -> str:
    low, high = estimate["low"], estimate["high"]
    if low is None or high is None:
        return "-"
    digits = next((n for n in range(4, 10) if f"{low:.{n}g}" != f"{high:.{n}g}"), None)
    return "no spread" if digits is None else f"{low:.{digits}g} to {high:.{digits}g}"


def uncertainty(record: Record, estimate: Record) -> str:
    return interval(estimate) if record["aggregate"] == "expectation" else "lower bound"


def uncertainty_heading(records: Iterable[Record]) -> str:
    kinds = {record.get("aggregate") for record in records}
    return "" if "expectation" not in kinds else "95% interval, or label" if "supremum" in kinds else "95% interval"


def error_heading(records: Iterable[Record]) -> list[str]:
    """A column for the adversary's error, if any of these measurements had one."""
    return ["error that won"] if any(record.get("adversary") for record in records) else []


def error_cells(record: Record | None, records: Iterable[Record]) -> list[str]:
    name = record.get("adversary") if record else None
    if record and name == "proof" and len(record["errors_tried"]) == 1:
        return ["the proof's; no other tried"]
    return [_ERRORS.get(name, "-") for _ in error_heading(records)]


def first_metric(record: Record) -> tuple[str, Record]:
    name = next(iter(record["metrics"]))
    return name, record["metrics"][name]


def quality(record: Record) -> tuple[str, Record]:
    """The gap, or what stands in for it."""
    if "score" in record:
        return "score", record["score"] or dict.fromkeys(("value", "low", "high"))
    return ("objective", record["objective"]) if record["gap"] is None else ("gap", record["gap"])


def quality_value(record: Record) -> str:
    name, estimate = quality(record)
    return beside(estimate["value"], record["config"]["eps"] if name == "gap" else None)


def verdict(record: Record) -> str:
    if record["status"] != "finished":
        return str(record["status"])
    if "exceeded" in record:
        return {True: "above the threshold", False: "within the threshold", None: ""}[record["exceeded"]]
    return {True: "accurate", False: "not accurate", None: "accuracy unknown"}[record["accurate"]]


def measurement_table(record: Record) -> str:
    setup = [*record["description"].items(), ("error", f"the delta observed was {number(record['observed_delta'])}")]
    setup.append(("engine", f"{record['engine']}, {record['run_seconds']:.2g} s of drawing and stepping"))
    sampled = record["aggregate"] == "expectation"
    rows = [("", "value", uncertainty_heading([record]), "meaning")]
    for name, estimate in record["metrics"].items():
        rows.append(
            (
                name,
                number(estimate["value"]),
                uncertainty(record, estimate),
                record["meanings"][name],
            )
        )
    name, estimate = quality(record)
    rows.append((name, quality_value(record), interval(estimate) if sampled else "worst run", _quality_meaning(record)))
    reading = " ".join([_EXPECTATION if sampled else _SUPREMUM, *errors_tried(record)])
    return "\n\n".join(
        [
            record["title"] + "\n" + columns(setup, "  "),
            columns(rows, "  ") + "\n" + paragraph(reading, "  "),
            _theory(record["bounds"]),
            *(paragraph(f"Note: {note}") for note in record["notes"]),
        ]
    )


def errors_tried(record: Record) -> list[str]:
    """What the adversary tried, in a sentence or two."""
    if not (tried := record.get("errors_tried")):
        return []
    if list(tried) == ["proof"]:
        return ["Only the proof's error was tried. Another may do more: oracle.adversary=search looks for one."]
    values = "; ".join(f"{ERROR_WORDS[name]}, {number(value)}" for name, value in tried.items())
    sentences = [f"The {first_metric(record)[0]} deviation under each error tried: {values}."]
    if "constant" in tried and "varying" not in tried:
        sentences.append("No error was found that does more by changing from step to step.")
    if len(record["metrics"]) > 1:
        sentences.append("The search aims at the distance between the outputs, not at the other metrics.")
    return sentences


def _quality_meaning(record: Record) -> str:
    if record["gap"] is None:
        return f"the cost's value: {verdict(record)}"
    return f"cost above the optimum {number(record['optimum'])}: {verdict(record)} (eps={record['config']['eps']:g})"


def _theory(bounds: dict[str, Any]) -> str:
    rows = [
        (THEORY[side], "none" if bounds[side] is None else number(bounds[side]), bounds[f"{side}_note"])
        for side in ("lower", "upper")
    ]
    rows += [(name, number(value), "for comparison") for name, value in bounds["references"].items()]
    applies = bounds["lower"] is not None or bounds["upper"] is not None
    lines = ["Theory, for the parameter deviation" + ("" if applies else ": no bound applies")]
    if bounds["rate"]:
        whose = f": {bounds['rate_note']}" if bounds.get("rate_note") else ""
        lines.append(paragraph(f"the class's rate is {bounds['rate']}{whose}", "  "))
    if applies or any(note for _, _, note in rows):
        lines.append(columns(rows, "  "))
    return "\n".join(lines)
