"""The cells and sentences that the reports share."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .._interfaces.fields import told_apart
from .._measurement.result import Deviations
from .._measurement.statistics import Estimate
from .._results.render import number

THEORY = {"lower": "at least", "upper": "at most"}  # a supremum's label is also "lower bound"
_ERRORS = {"proof": "the proof's", "constant": "constant bias", "varying": "changes by step", "start": "searched start"}


def beside(value: float, limit: float | None) -> str:
    """`value` with the digits that it takes to see on which side of `limit` it lies."""
    return number(value) if limit is None or not math.isfinite(value) else told_apart(value, limit, 4)[0]


def interval(estimate: Estimate) -> str:
    low, high = estimate.low, estimate.high
    if low is None or high is None or not math.isfinite(high - low):
        return "-"
    digits = next((n for n in range(4, 10) if f"{low:.{n}g}" != f"{high:.{n}g}"), None)
    return "no spread" if digits is None else f"{low:.{digits}g} to {high:.{digits}g}"


def uncertainty(result: Deviations, estimate: Estimate) -> str:
    return interval(estimate) if result.aggregate == "expectation" else "lower bound"


def uncertainty_heading(results: Iterable[Deviations]) -> str:
    kinds = {result.aggregate for result in results}
    return "" if "expectation" not in kinds else "95% interval, or label" if "supremum" in kinds else "95% interval"


def quality_value(result: Deviations) -> str:
    name, estimate = result._quality
    return beside(estimate.value, result.config["eps"] if name == "gap" else None)


def cells_of(result: Any, among: Sequence[Any], metric: str = "", limit: float | None = None) -> dict[str, str]:
    """A deviation's cells in a table of the measurements `among`, by their headings."""
    metric = metric or result._metric
    estimate = result.metrics[metric]
    cells = {metric: beside(estimate.value, limit), uncertainty_heading(among): uncertainty(result, estimate)}
    if error := getattr(result, "adversary", None):
        alone = list(result.errors_tried) == ["proof"]
        cells["error that won"] = "the proof's; no other tried" if alone else _ERRORS[error]
    return cells


def table_of(rows: Sequence[Mapping[str, str]]) -> list[list[str]]:
    """Cells by heading, as a Grid's rows. A heading's trailing spaces only tell it from another of the same text."""
    headings: list[str] = []
    for row in rows:
        for before, heading in zip([None, *row], row, strict=False):
            if heading not in headings:
                headings.insert(0 if before is None else headings.index(before) + 1, heading)
    cells = ([row.get(heading, "-" if heading.strip() else "") for heading in headings] for row in rows)
    return [[heading.rstrip() for heading in headings], *cells]


def grouped(messages: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
    """Each distinct message, with the names that gave it."""
    names: dict[str, list[str]] = {}
    for name, own in messages.items():
        for message in own:
            names.setdefault(message, []).append(name)
    return names
