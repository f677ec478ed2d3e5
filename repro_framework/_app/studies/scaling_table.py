"""A study in words and numbers. The terminal and the report share these rows."""

from collections.abc import Iterable
from typing import TypeAlias

from ..record import Record
from ..table import (
    THEORY,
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

Rows: TypeAlias = list[tuple[str, ...]]

_WIDE = 0.6  # an interval on an exponent
GRID_KEY = (
    "Each line is a key, its measured exponent, and the theory's in brackets. For exp(-Omega(T)) it is the change in "
    "ln(deviation) per call. Under eps/mu, the runs are kept at the edge of accuracy, by stopping at the first "
    "accurate T or by raising delta. ! marks a difference, and ? an exponent that could not be judged."
)


def cell_name(fit: Record) -> str:
    return f"oracle={fit['oracle']} fn={fit['fn']}"


def fit_name(fit: Record) -> str:
    return f"{cell_name(fit)}{', ' + fit['label'] if fit['label'] else ''}, varying {fit['variable']}"


def exponent(value: float | None) -> str:
    return "n/a" if value is None else f"{round(value, 3) + 0.0:.3f}"  # adding 0.0 turns -0.0 into 0.0


def is_about_the_method(fit: Record) -> bool:
    """A fit that was stored without this field keeps the verdict that it was given."""
    return bool(fit.get("about_method", True))


def fit_sentence(fit: Record) -> str:
    if fit["slope"] is None:
        return "No exponent: too few points could be fitted."
    what = "Change in ln(deviation) per call" if fit["exponential"] else f"Exponent in {fit['variable']}"
    measured = f"{what}: {exponent(fit['slope'])} (95% interval {exponent(fit['low'])} to {exponent(fit['high'])})."
    if fit["expected"] is None:
        return f"{measured} The theory gives none to compare it with."
    if not is_about_the_method(fit):
        theirs = f"the worst-case rate {fit['regime']} gives {fit['expected']:.3g}"
        return f"{measured} The theory is not about this method. For the paper's own, {theirs}."
    outcome = {True: "they agree", False: "they differ", None: "the interval is too wide to tell"}[fit["agrees"]]
    if fit["agrees"] and fit["high"] - fit["low"] > _WIDE:
        outcome = "they are close, but the interval is wide"
    theory = f"For this method, the worst-case rate {fit['regime']} gives {fit['expected']:.3g}"
    return f"{measured} {theory}: {outcome}."


def point_rows(record: Record, fit: Record) -> Rows:
    rows = [record["rows"][point["row"]] for point in fit["points"]]
    theory = fit["metric"] == "parameter"
    moving = [key for key in ("T", "delta") if key != fit["variable"] and len({r["config"][key] for r in rows}) > 1]
    sides = [side for side in ("lower", "upper") if theory and any(row["bounds"][side] is not None for row in rows)]
    references = list(dict.fromkeys(name for row in rows for name in row["bounds"]["references"] if theory))[:1]
    reference_heads = [head for name in references for head in (name, "ratio")]
    table = [
        (
            fit["variable"],
            *moving,
            fit["metric"],
            uncertainty_heading(rows),
            *error_heading(rows),
            *(f"theory: {THEORY[side]}" for side in sides),
            *reference_heads,
            quality(rows[0])[0],
            "",
        )
    ]
    for point, row in zip(fit["points"], rows, strict=True):
        deviation = first_metric(row)[1]
        cells = [f"{point['value']:g}", *(f"{row['config'][key]:g}" for key in moving), number(deviation["value"])]
        cells += [uncertainty(row, deviation), *error_cells(row, rows)]
        cells += ["-" if row["bounds"][side] is None else number(row["bounds"][side]) for side in sides]
        for reference in (row["bounds"]["references"].get(name) for name in references):
            known = reference and deviation["value"] is not None
            cells += [number(reference), f"{deviation['value'] / reference:.3f}"] if known else ["-", "-"]
        remark = f"{point['left_out']}: not fitted" if point["left_out"] else verdict(row)
        outside = ", outside the bounds" if row["within_bounds"] is False else ""
        table.append((*cells, quality_value(row), remark + outside))
    return table


def grid_rows(record: Record) -> Rows:
    """Table 1: a row for each cost and a column for each oracle."""
    fits = record["fits"]
    oracles = list(dict.fromkeys(fit["oracle"] for fit in fits))
    table = [("", *oracles)]
    for fn in dict.fromkeys(fit["fn"] for fit in fits):
        cells = (_cell_lines(fit for fit in fits if (fit["fn"], fit["oracle"]) == (fn, oracle)) for oracle in oracles)
        table.append((fn, *map("\n".join, cells)))
    return table


def _cell_lines(fits: Iterable[Record]) -> list[str]:
    lines: dict[str, list[str]] = {}
    for fit in fits:
        expected = "" if fit["expected"] is None else f" ({fit['expected']:.3g})"
        mark = "" if fit["agrees"] else " !" if fit["agrees"] is False else " ?" * bool(expected)
        line = f"  {fit['variable']:6}{exponent(fit['slope']):>7}{expected}{mark} {fit['label']}".rstrip()
        lines.setdefault(fit["regime"] or "no rate", []).append(line)
    return [line for regime, own in lines.items() for line in (regime, *own)]


def ratio_name(record: Record) -> str:
    first, second = record["fits"]
    return f"Deviation of {second['label'] or 'the second series'} over that of {first['label'] or 'the first'}"


def ratio_rows(record: Record) -> Rows:
    return [
        (record["fits"][0]["variable"], "measured", "95% interval", "predicted"),
        *(
            (f"{r['value']:g}", number(r["measured"]["value"]), interval(r["measured"]), number(r["predicted"]))
            for r in record["ratios"]
        ),
    ]


def conclusion(record: Record) -> str:
    with_theory = [fit for fit in record["fits"] if fit["expected"] is not None]
    compared = [fit["agrees"] for fit in with_theory if is_about_the_method(fit)]
    others = len(with_theory) - len(compared)
    bounded = [row["within_bounds"] for row in record["rows"] if row["within_bounds"] is not None]
    accurate = sum(row["accurate"] is True for row in record["rows"])
    sentences = [
        f"Exponents that agree with the theory: {compared.count(True)} of {len(compared)}." if compared else "",
        f"Not judged, since the theory is about another method: {others}." if others else "",
        f"Too uncertain to judge: {compared.count(None)}." if None in compared else "",
        f"Accurate measurements: {accurate} of {len(record['rows'])}.",
        f"Within their bounds: {sum(bounded)} of the {len(bounded)} that have any." if bounded else "No bound applies.",
    ]
    return " ".join(filter(None, sentences))
