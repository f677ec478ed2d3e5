"""The chosen setting: its fields, its table and the plot of all that were tried."""

import shlex
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..._interfaces.study import Block, Grid, Picture
from ..._measurement.result import Result
from ..._results.base import StudyResult, flat_row
from ..._results.codec import Record
from ..plotting import LOWER, UPPER, Tradeoff, plain_log_ticks
from ..wording import cells_of, interval, quality_value, table_of, uncertainty_heading
from .search import Trial, upper_limit

_FURTHEST_DRAWN = 1e3  # times the choice's own numbers, or the limits


@dataclass(frozen=True)
class Choice:
    """The `overrides` to paste. Unless the target was `met`, they give the closest setting."""

    overrides: tuple[str, ...]
    met: bool


@dataclass(frozen=True, kw_only=True, eq=False)
class Tuning(StudyResult):
    """`choice` was picked among `trials`. `rows` has its Result on the search's draws, and then on fresh ones."""

    choice: Choice
    trials: tuple[Trial, ...]
    gate: str
    target: float
    budget: int

    _MEASURED = ("choice.overrides",)

    def numbers(self) -> dict[str, Any]:
        """Return whether the target was met, and the chosen T."""
        return {"met": self.choice.met, "chosen_T": self.rows[0].config["T"]}

    def headline(self) -> str:
        """Return the tuned keys."""
        tuned = self.choice.overrides[: len(self.trials[0].overrides)]
        return ("met with " if self.choice.met else "not met; closest ") + " ".join(tuned)

    def _outcome(self) -> str:
        return self.headline()

    def _settings(self) -> Record:
        own = {"seed": self.config["seed"], "metric": list(self.config["metric"])}
        chosen = {"study.gate": self.gate, "study.budget": self.budget}
        return super()._settings() | own | chosen

    def _csv_rows(self) -> list[Record]:
        return [{"batch": row.name} | flat_row(row) for row in self.rows]


def blocks(result: Tuning) -> list[Block]:
    table = []
    for row in result.rows:
        cells = {"batch": row.name, "seed": str(row.config["seed"])}
        if row.status == "finished":
            cells |= cells_of(row, result.rows, result.gate, result.target) | {"gap": quality_value(row)}
            cells |= {f"{uncertainty_heading([row])} ": interval(row.gap)} if row.aggregate == "expectation" else {}
        table.append(cells | {"  ": _verdict(result, row)})
    return [
        _conclusion(result),
        Grid([[" ".join(result.choice.overrides)]]),
        f"That is {result.rows[0].description['method']}.",
        Grid(table_of(table)),
        _method(result),
        "To measure it again:",
        Grid([[_command(result)]]),
        Picture("tune", partial(_draw, result), (10, 5.5)),
    ]


def _verdict(result: Tuning, row: Result) -> str:
    if row.status != "finished":
        return row.status
    close = upper_limit(row.metrics[result.gate]) <= result.target
    accurate = row.accurate and upper_limit(row._quality[1]) <= result.config["eps"]
    return "meets both" if close and accurate else f"misses {'the target' if accurate else 'eps' if close else 'both'}"


def _conclusion(result: Tuning) -> str:
    goal = f"a {result.gate} deviation of at most {result.target:g} at eps={result.config['eps']:g}"
    if result.choice.met:
        return f"Met. The cheapest setting found for {goal} takes {result.rows[0].oracle_calls} oracle calls:"
    if result.rows[0].status != "finished":
        return "Not met. Every setting tried diverged. Lower algo.step, or leave it out of study.hold. One of them is:"
    accurate = _verdict(result, result.rows[0]) in ("meets both", "misses the target")
    closest = "the accurate one of least deviation" if accurate else "the one of least gap, since none is accurate"
    fix = "study.target" if accurate else "eps"
    return (
        f"Not met. No setting up to T={result.budget} was confirmed to give {goal}. Raise study.budget or {fix}, "
        f"or try another algo. The closest setting is {closest}:"
    )


def _method(result: Tuning) -> str:
    tried, rejected = len(result.trials), sum(trial.rejected for trial in result.trials)
    if result.rows[0].aggregate != "expectation":
        return (
            f"{tried} settings were tried. The deviation is the largest among a few runs, so this oracle's worst case "
            "may still exceed the target."
        )
    turned_down = f" {rejected} that passed on the search's draws failed on fresh ones." if rejected else ""
    return (
        f"{tried} settings were tried on the search's draws. A batch meets a limit if the top of its 95% interval "
        f"does, and every batch must.{turned_down}"
    )


def _command(result: Tuning) -> str:
    replaced = {word.partition("=")[0] for word in result.choice.overrides}
    keys = {word: word.partition("=")[0] for word in result.overrides}
    own = [word for word, key in keys.items() if key not in replaced and key.partition(".")[0] != "study"]
    return shlex.join(["repro-framework", *own, *result.choice.overrides])


def _draw(result: Tuning, figure: Any) -> None:
    from matplotlib.colors import LogNorm

    gate, target, eps, row = result.gate, result.target, result.config["eps"], result.rows[0]
    chosen = [(upper_limit(row.gap), upper_limit(row.metrics[gate]))] if row.status == "finished" else []
    gap_limit, limit = (_FURTHEST_DRAWN * max(values) for values in zip((eps, target), *chosen, strict=True))
    trials = [trial for trial in result.trials if trial.gap <= gap_limit and trial.deviation <= limit]
    top = ", top of the 95% interval" if row.aggregate == "expectation" else ""
    points = [*((trial.gap, trial.deviation) for trial in trials), (eps, target)]
    plot = Tradeoff(figure, f"gap{top}", f"{gate} deviation{top}", points)
    schemes: dict[str, list[Trial]] = {}
    for trial in trials:
        scheme = " ".join(word for word in trial.overrides if word.startswith("oracle.")) or "a setting tried"
        schemes.setdefault(scheme, []).append(trial)
    calls = [trial.T for trial in trials] or [1]
    scale, dots = LogNorm(min(calls), max(*calls, 2 * min(calls))), None
    for place, (scheme, own) in enumerate(sorted(schemes.items())):
        x, y = zip(*(plot.place(trial.gap, trial.deviation) for trial in own), strict=True)
        marker = "^osD"[place % 4]
        dots = plot.axes.scatter(x, y, 18, [trial.T for trial in own], marker=marker, norm=scale, linewidths=0)
        plot.axes.plot([], [], marker, color="black", markersize=4, label=scheme)
    if dots is not None:
        plain_log_ticks(figure.colorbar(dots, label="T, oracle calls").ax.yaxis)
    plot.axes.update_datalim([(eps / 2, target / 2), (2 * eps, 2 * target)])  # in view, even if every run diverged
    plot.axes.autoscale_view()
    plot.mark_eps(eps)
    plot.axes.axhline(target, color=LOWER, linestyle="--", linewidth=1.2, label=f"target = {target:g}")
    for point in chosen:
        label = f"{'chosen' if result.choice.met else 'closest'}: T={row.config['T']}"
        plot.axes.plot(*plot.place(*point), "*", color=UPPER, markersize=15, markerfacecolor="none", label=label)
    plot.legend()
