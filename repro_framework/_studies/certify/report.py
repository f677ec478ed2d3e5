"""The worst case beside one measurement and the theorem: the fields, the table and the plot."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from ..._interfaces.study import Block, Grid, Picture
from ..._measurement.adversary import ERROR_WORDS
from ..._results.base import StudyResult, flat_row
from ..._results.codec import Record
from ..._results.render import number
from ..plotting import LOWER, MEASURED, UPPER, drawable, plain_log_ticks
from ..wording import interval, quality_value


@dataclass(frozen=True)
class Stop:
    """The worst case of stopping after so many updates."""

    updates: int
    value: float
    method: Literal["exact", "upper bound"]


@dataclass(frozen=True)
class Certified:
    """The worst `value` over the class L, G, mu. `outside` says why the measured cost need not be in that class."""

    value: float
    method: Literal["exact", "upper bound"]
    L: float | None
    G: float | None
    mu: float
    meaning: str
    theorem: float | None
    theorem_note: str
    outside: str | None
    curve: tuple[Stop, ...]


@dataclass(frozen=True, kw_only=True, eq=False)
class Certificate(StudyResult):
    """`worst_case` holds for the whole class, and `rows` has the Result on one cost."""

    worst_case: Certified

    _MEASURED = ("worst_case.value",)

    def numbers(self) -> dict[str, Any]:
        """Return the worst case, and whether it is exact."""
        return {"worst_case": self.worst_case.value, "worst_case_method": self.worst_case.method}

    def headline(self) -> str:
        """Return the worst case beside the measurement."""
        worst, (row,) = self.worst_case, self.rows
        measured = f"{number(row.deviation.value)}{' outside the class' if worst.outside else ''}"
        return f"worst case {number(worst.value)} ({worst.method}); measured {measured} at {_accuracy(row)}"

    def _objectives(self) -> tuple[float, float, bool]:
        return self.worst_case.value, self.rows[0]._quality[1].value, True

    def _csv_rows(self) -> list[Record]:
        return [self.numbers() | flat_row(row) for row in self.rows]


def blocks(result: Certificate) -> list[Block]:
    worst, (row,) = result.worst_case, result.rows
    how = f"95% interval: {interval(row.deviation)}" if row.aggregate == "expectation" else "the largest among its runs"
    if row.adversary:
        how = f"under {ERROR_WORDS[row.adversary]}"
    table = [
        ("", "deviation", ""),
        ("measured", number(row.deviation.value), f"{how}; {_accuracy(row)}, {row._verdict}"),
        ("worst case", number(worst.value), worst.method),
        ("theorem", "none" if worst.theorem is None else number(worst.theorem), worst.theorem_note),
    ]
    setup = f"The method: {row.description['method']}. The measurement is on one cost: {row.description['cost']}."
    if worst.outside:
        setup += f" The worst case need not cover it, since {worst.outside}."
    return [Grid(table), worst.meaning, setup, Picture("worst_case", partial(_draw, result))]


def _accuracy(row: Any) -> str:
    return f"{row._quality[0]} {quality_value(row)}"


def _draw(result: Certificate, figure: Any) -> None:
    worst, (row,), axes = result.worst_case, result.rows, figure.subplots()
    axes.plot([stop.updates for stop in worst.curve], [stop.value for stop in worst.curve], color=LOWER, linewidth=1)
    for method, marker in (("exact", "o"), ("upper bound", "v")):
        if points := [(stop.updates, stop.value) for stop in worst.curve if stop.method == method]:
            label = f"worst case, {method}" + (f": {number(worst.value)}" if method == worst.method else "")
            axes.plot(*zip(*points, strict=True), marker, color=LOWER, markersize=8, fillstyle="none", label=label)
    along, doubt = drawable(row.curves.deviation), ", on a cost not known to be in the class" if worst.outside else ""
    label = f"measured{doubt}: {number(row.deviation.value)}"
    axes.plot(range(1, len(along) + 1), along, ".-", color=MEASURED, label=label)
    if worst.theorem is not None:
        label = f"{worst.theorem_note}, for the end: {number(worst.theorem)}"
        axes.axhline(worst.theorem, color=UPPER, linestyle="--", linewidth=1.2, label=label)
    if worst.value > 0:
        axes.set_yscale("log", nonpositive="mask")
        low, high = axes.get_ylim()
        axes.set_ylim(low / 1.5, high * 1.5)  # or equal values would show the solver's last digits
        plain_log_ticks(axes.yaxis)
    axes.set(xlim=(0, 1.04 * worst.curve[-1].updates), xlabel="steps")
    axes.set_ylabel(f"{row._metric} deviation of the output so far")
    axes.locator_params(axis="x", integer=True)
    axes.grid(alpha=0.25)
    axes.legend(fontsize=9)
