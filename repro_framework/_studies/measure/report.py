"""A measurement in words and numbers, and its deviation and gap along the run."""

import textwrap
from collections.abc import Sequence
from functools import partial
from typing import Any

from ..._interfaces.study import Block, Grid, Heading, Picture
from ..._interfaces.theorem import Bounds
from ..._measurement.adversary import ERROR_WORDS
from ..._measurement.result import Result
from ..._measurement.statistics import Estimate
from ..._results.render import number
from ..plotting import LARGEST, LOWER, MEASURED, NEUTRAL, UPPER, drawable, plain_log_ticks
from ..wording import THEORY, interval, quality_value, uncertainty, uncertainty_heading

_EXPECTATION = "Each deviation is a mean over pairs of independent runs."
_SUPREMUM = "Each deviation is the largest among the runs above, so it is a lower bound on this oracle's worst case."


def blocks(result: Result) -> list[Block]:
    setup = [*result.description.items(), ("error", f"the delta observed was {number(result.observed_delta)}")]
    setup.append(("engine", f"{result.engine}, {result.run_seconds:.2g} s of drawing and stepping"))
    sampled, (quality, estimate) = result.aggregate == "expectation", result._quality
    meaning = f"cost above the optimum {number(result.optimum)}: {result._verdict} (eps={result.config['eps']:g})"
    if result.gap is None:
        meaning = f"the cost's value: {result._verdict}"
    rows = [
        ("", "value", uncertainty_heading([result]), "meaning"),
        *((name, number(e.value), uncertainty(result, e), result.meanings[name]) for name, e in result.metrics.items()),
        (quality, quality_value(result), interval(estimate) if sampled else "worst run", meaning),
    ]
    reading = " ".join([_EXPECTATION if sampled else _SUPREMUM, *_errors_tried(result)])
    pictures = [Picture("deviation", partial(_draw, result), (11, 4.8))] if result.curves.calls else []
    return [Grid(setup, header=False), Grid(rows), reading, *_theory(result.bounds), *pictures]


def _errors_tried(result: Result) -> list[str]:
    if not (tried := result.errors_tried):
        return []
    if list(tried) == ["proof"]:
        return ["Only the proof's error was tried. Another may do more: oracle.adversary=search looks for one."]
    values = "; ".join(f"{ERROR_WORDS[name]}, {number(value)}" for name, value in tried.items())
    sentences = [f"The {result._metric} deviation under each error tried: {values}."]
    if "constant" in tried and "varying" not in tried:
        sentences.append("No error was found that does more by changing from step to step.")
    if len(result.metrics) > 1:
        sentences.append("The search aims at the distance between the outputs, not at the other metrics.")
    return sentences


def _theory(bounds: Bounds) -> list[Block]:
    sides = (("lower", bounds.lower, bounds.lower_note), ("upper", bounds.upper, bounds.upper_note))
    rows = [(THEORY[side], "none" if value is None else number(value), note) for side, value, note in sides]
    rows += [(name, number(value), "for comparison") for name, value in bounds.references.items()]
    applies = (bounds.lower, bounds.upper) != (None, None)
    found: list[Block] = [
        Heading(f"Theory, for the {bounds.metric} deviation{'' if applies else ': no bound applies'}")
    ]
    if applies or any(note for _, _, note in rows):
        found.append(Grid(rows, header=False))
    if bounds.rate:
        found.append(f"The class's rate is {bounds.rate}{': ' if bounds.rate_note else ''}{bounds.rate_note}.")
    return found


def _draw(result: Result, figure: Any) -> None:
    figure.set_layout_engine(None)  # an automatic layout draws everything twice: a tenth of a short command's time
    margins = {"left": 0.08, "right": 0.98, "top": 0.84, "bottom": 0.12, "wspace": 0.22}
    left, right = figure.subplots(1, 2, gridspec_kw=margins)
    figure.suptitle(textwrap.fill(result.title, 120), fontsize=11)
    curves, bounds = result.curves, result.bounds

    kind = "mean over pairs" if result.aggregate == "expectation" else "largest among the runs"
    sides = (("upper", bounds.upper, UPPER), ("lower", bounds.lower, LOWER))
    lines = [(level, f"theory's {side} bound, for the end", colour) for side, level, colour in sides]
    left.set_title(f"{result._metric} deviation ({kind})", fontsize=10)
    _panel(left, curves.calls, curves.deviation, result.deviation, lines if result._metric == bounds.metric else [])

    known = result.gap is not None
    right.set_title(f"{'gap to the optimum' if known else 'value of the cost'} ({result._verdict})", fontsize=10)
    eps = [(result.config["eps"], "eps", NEUTRAL)] if known else []
    _panel(right, curves.calls, curves.gap, result._quality[1], eps, logarithmic=known)


def _panel(
    axes: Any, calls: Sequence[int], curve: Sequence[float], final: Estimate, lines: list[Any], logarithmic: bool = True
) -> None:
    """Each of `lines` is a level, its label and its colour."""
    values = drawable(curve)
    logarithmic = logarithmic and bool((values > 0).any())
    if logarithmic:
        axes.set_yscale("log", nonpositive="mask")
        plain_log_ticks(axes.yaxis)
    zeros = " (0 is not drawn)" if logarithmic and (values == 0).any() else ""
    label = f"measured, ending at {number(final.value)}{zeros}"
    axes.plot(calls, values, color=MEASURED, marker="." if len(calls) < 30 else "", label=label)
    if final.low is not None and final.high is not None and final.low < final.high < LARGEST:
        axes.plot([calls[-1]] * 2, [final.low, final.high], "_-", color="black", label="95% interval")
    for level, label, colour in lines:
        if level is not None and (level > 0 or not logarithmic):
            axes.axhline(level, color=colour, linestyle="--", linewidth=1.2, label=f"{label}: {number(level)}")
    axes.set(xlim=(0, 1.03 * calls[-1]), xlabel="oracle calls")
    axes.locator_params(axis="x", nbins=6, integer=True)
    axes.grid(alpha=0.25)
    axes.legend(fontsize=8)
