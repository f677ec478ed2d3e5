"""The fitted exponents beside the claimed ones: the fields, the tables and the plot."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from ..._interfaces.study import Block, Grid, Picture
from ..._results.base import StudyResult
from ..._results.render import number
from ..plotting import LOWER, MEASURED, NEUTRAL, UPPER, plain_log_ticks

_STYLES = ((NEUTRAL, "s"), (UPPER, "^"), (LOWER, "v"), (MEASURED, "o"))
_CAVEAT = (
    "The claims are upper bounds over all smooth convex costs, for the T that their proofs ask. These numbers come "
    "from one cost and a search, at the first accurate T. So they do not prove a claim, and may lie well inside it. "
    "Quadratics, for one, hide that momentum is unstable; study=certify shows it."
)


@dataclass(frozen=True)
class Exponent:
    """The fitted power of eps with its 95% interval, or None for too few points; and the `claimed` one, if any."""

    value: float | None
    low: float | None
    high: float | None
    claimed: float | None


@dataclass(frozen=True)
class Needed:
    """The `gradients` that make the runs eps-accurate, and their `deviation` then, which is in the study's `row`."""

    eps: float
    gradients: int | None = None
    deviation: float | None = None
    row: int | None = None
    left_out: str | None = None


@dataclass(frozen=True)
class Growth:
    """One method's exponents, the `source` of the claimed ones, and the `points` that were measured."""

    name: str
    gradients: Exponent
    deviation: Exponent
    source: str
    points: tuple[Needed, ...]


@dataclass(frozen=True, kw_only=True, eq=False)
class Rates(StudyResult):
    """Each of the `methods` has the exponents of eps in the gradients that it needs and in its deviation."""

    methods: tuple[Growth, ...]

    def numbers(self) -> dict[str, Any]:
        """Return the fitted exponents."""
        keys = ("gradients", "deviation")
        return {f"{method.name}_{key}": getattr(method, key).value for method in self.methods for key in keys}


def blocks(result: Rates) -> list[Block]:
    exponents = [("exponent of eps", "gradients", "claimed", "deviation", "claimed", "the claim")]
    for method in result.methods:
        exponents.append((method.name, *_cells(method.gradients), *_cells(method.deviation), method.source))
    delta = result.config["delta"]
    points = [("eps", *(method.name for method in result.methods))]
    for same_eps in zip(*(method.points for method in result.methods), strict=True):
        points.append((f"{same_eps[0].eps:g}", *(_point(point, delta) for point in same_eps)))
    cost = f" The cost is {result.rows[0].description['cost']}." if result.rows else ""
    return [
        Grid(exponents),
        "After ± is half the 95% interval. The points are the gradients needed, and then the deviation over delta^2:",
        Grid(points),
        f"The gradients needed are found by bisection without error, and raised until the runs are also eps-accurate "
        f"under the errors tried.{cost}",
        _CAVEAT,
        Picture("acceleration", partial(_draw, result), (9.0, 4.2)),
    ]


def _cells(exponent: Exponent) -> tuple[str, str]:
    claimed = "none" if exponent.claimed is None else f"{exponent.claimed:g}"
    if exponent.value is None or exponent.high is None:
        return "-", claimed
    return f"{exponent.value:.2f} ± {exponent.high - exponent.value:.2f}", claimed


def _point(point: Needed, delta: float) -> str:
    if point.deviation is None:
        return "-"
    return f"{point.gradients}, {number(point.deviation / delta / delta)}{' (left out)' if point.left_out else ''}"


def _draw(result: Rates, figure: Any) -> None:
    delta = result.config["delta"]
    panels = (("gradients", "gradients needed", 1.0), ("deviation", "deviation / delta²", delta))
    for axes, (key, label, unit) in zip(figure.subplots(1, 2), panels, strict=True):
        axes.set(xlabel="eps", ylabel=label)
        axes.grid(alpha=0.25)
        for method, (colour, marker) in zip(result.methods, _STYLES, strict=False):
            if kept := [point for point in method.points if not point.left_out]:
                exponent, values = getattr(method, key), [getattr(point, key) / unit / unit for point in kept]
                slope = "" if exponent.value is None else f": {exponent.value:.2f} (claimed: {_cells(exponent)[1]})"
                style = {"color": colour, "marker": marker, "fillstyle": "none", "linewidth": 1}
                axes.loglog([point.eps for point in kept], values, label=method.name + slope, **style)
        if axes.lines:
            plain_log_ticks(axes.xaxis)
            plain_log_ticks(axes.yaxis)
            axes.legend(fontsize=9)
