"""The plots of a study: deviation against one key, with the bounds and the fitted line."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from ..plot import LOWER, MEASURED, NEUTRAL, UPPER, as_png, plain_log_ticks
from ..record import Record
from ..table import first_metric
from .scaling_table import cell_name, exponent, is_about_the_method

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ACROSS = 3
_REFERENCES = ("#cc79a7", "#e69f00")


def draw_fits(record: Record, fits: list[Record]) -> bytes:
    """One PNG, with a panel for each fit."""
    from matplotlib.figure import Figure

    across, down = min(_ACROSS, len(fits)), math.ceil(len(fits) / _ACROSS)
    width, height = (6.4, 4.8) if len(fits) == 1 else (4.2 * across, 3.5 * down + 1.0)
    # Fixed margins, in inches: an automatic layout would take most of Table 1's time for plots.
    figure = Figure(figsize=(width, height), dpi=100)
    margins = {"left": 0.9 / width, "right": 1 - 0.25 / width, "bottom": 1.15 / height, "top": 1 - 0.8 / height}
    figure.subplots_adjust(**margins, wspace=0.3, hspace=0.42)
    methods = {record["rows"][fit["points"][0]["row"]]["config"]["algo"]["name"]: None for fit in fits}
    figure.suptitle(f"{cell_name(fits[0])} algo={','.join(methods)}", y=1 - 0.1 / height, fontsize=11, parse_math=False)
    for place, fit in enumerate(fits, 1):
        _panel(figure.add_subplot(down, across, place), record, fit)
    entries = {
        label: handle for axes in figure.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries, loc="lower center", ncols=1 + across, fontsize=9, frameon=False)
    return as_png(figure)


def _panel(axes: Axes, record: Record, fit: Record) -> None:
    rows = [record["rows"][point["row"]] for point in fit["points"]]
    x = np.array([point["value"] for point in fit["points"]])
    value, low, high = (_drawable([first_metric(row)[1][key] for row in rows]) for key in ("value", "low", "high"))
    kept = np.array([point["left_out"] is None for point in fit["points"]])

    if fit["metric"] == "parameter":
        lines = {f"theory's {side} bound": [row["bounds"][side] for row in rows] for side in ("upper", "lower")}
        for name in dict.fromkeys(name for row in rows for name in row["bounds"]["references"]):
            lines[name] = [row["bounds"]["references"].get(name) for row in rows]
        for (name, levels), colour in zip(lines.items(), (UPPER, LOWER, *_REFERENCES), strict=False):
            if np.isfinite(_drawable(levels)).any():
                axes.plot(x, _drawable(levels), "_--", color=colour, linewidth=1.2, label=name)
    if fit["slope"] is not None:
        line = np.exp(fit["intercept"] + fit["slope"] * (x[kept] if fit["exponential"] else np.log(x[kept])))
        axes.plot(x[kept], line, color=MEASURED, linewidth=1, label="fit")
    axes.vlines(x, low, high, color="black", linewidth=1.2, zorder=3)
    if kept.any():
        label = (
            "measured, 95% interval" if rows[0]["aggregate"] == "expectation" else "measured: largest among the runs"
        )
        axes.plot(x[kept], value[kept], "o", color=MEASURED, markersize=4, label=label)
    if not kept.all():
        hidden = " (0 or diverged: not drawn)" if np.isnan(value[~kept]).any() else ""
        axes.plot(x[~kept], value[~kept], "x", color=NEUTRAL, label=f"not fitted{hidden}")
    _dress(axes, fit, x.tolist())


def _dress(axes: Axes, fit: Record, x: list[float]) -> None:
    if not np.isfinite(axes.dataLim.intervaly).all():
        axes.set_ylim(0.1, 10)  # nothing could be drawn
    axes.set_yscale("log")
    bottom, top = axes.get_ylim()
    if top < 4 * bottom:  # or a flat series would show its rounding as a trend
        middle = math.sqrt(bottom) * math.sqrt(top)
        axes.set_ylim(middle / 2, middle * 2)
    plain_log_ticks(axes.yaxis)
    if top > 30 * bottom:  # they would have no labels, and each takes a millisecond
        axes.set_yticks([], minor=True)
    if not fit["exponential"]:
        axes.set_xscale("log")
    ticks = x[:: math.ceil(len(x) / 6)]
    axes.set_xticks(ticks, [f"{tick:.5g}" if tick >= 1 else f"{tick:.3g}" for tick in ticks])
    axes.set_xticks([], minor=True)
    whose = "theory" if is_about_the_method(fit) else "the paper's method:"
    theory = "" if fit["expected"] is None else f" ({whose} {fit['expected']:.3g})"
    regime = ": ".join(filter(None, [fit["label"], fit["regime"]]))
    axes.set_title(f"{regime}\nslope {exponent(fit['slope'])}{theory}".strip(), fontsize=10, parse_math=False)
    axes.set_xlabel(fit["variable"], parse_math=False)
    axes.set_ylabel(f"{fit['metric']} deviation", parse_math=False)
    axes.grid(alpha=0.25)


def _drawable(values: list[float | None]) -> np.typing.NDArray[np.float64]:
    array = np.array(values, dtype=float)
    return np.where((array > 1e-300) & (array < 1e200), array, np.nan)
