"""What an audit finds: its fields, its tables and its plot."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from ..._interfaces.arrays import HostArray
from ..._interfaces.fields import shorten
from ..._interfaces.study import Block, Grid, Heading, Picture
from ..._measurement.result import Deviations
from ..._measurement.statistics import Estimate
from ..._results.codec import NOT_STORED, Record, to_jsonable
from ..._results.folder import Arrays, RunFolder
from ..._results.render import number
from ..plotting import MEASURED
from ..wording import beside, interval, table_of

_FLIPS_SHOWN = {False: 5, True: 25}  # on the terminal, and on the page


@dataclass(frozen=True)
class Flip:
    """A held-out row on which the runs disagree. `share` of them do not give it its most common `label`."""

    row: int
    share: float
    label: Any
    target: Any


@dataclass(frozen=True, kw_only=True, eq=False)
class Audit(Deviations):
    """What an audit found. The fields are those of its result.json: see docs/results.md.

    metrics: each deviation's mean over pairs of runs; empty if fewer than two finished.
    repeat, deterministic: each deviation between two runs of one seed, and whether those were identical; or None.
    exceeded: whether the deviation `gate` is above `threshold`; None without a threshold.
    outputs: what the finished runs gave, each an array with one row for each of `seeds`.
    """

    score: Estimate | None
    score_name: str
    repeat: Mapping[str, float] | None
    deterministic: bool | None
    gate: str | None
    threshold: float | None
    exceeded: bool | None
    seeds: tuple[int | str, ...]
    failures: Mapping[int | str, str]
    scores: tuple[float, ...] = field(repr=False)
    flips: tuple[Flip, ...] = field(repr=False)
    outputs: Mapping[str, HostArray] = field(default_factory=dict, repr=False, metadata=NOT_STORED)
    _targets: HostArray | None = field(default=None, repr=False, metadata=NOT_STORED)  # if the training gave them

    _TAGS = ("exceeded", "deterministic")
    _MEASURED = ("metrics", "score", "repeat", "seeds")

    @property
    def passed(self) -> bool:
        """Whether every run finished, and no threshold was exceeded."""
        return bool(self.metrics) and not self.failures and not self.exceeded

    @property
    def _quality(self) -> tuple[str, Estimate]:
        return "score", self.score or Estimate(math.nan)

    @property
    def _verdict(self) -> str:
        verdicts = {True: "above the threshold", False: "within the threshold", None: ""}
        return verdicts[self.exceeded] if self.status == "finished" else self.status

    @property
    def _has_findings(self) -> bool:
        return self.error is None or bool(self.metrics)  # it reports on the runs that finished

    @property
    def _exit_status(self) -> int:
        return 3 if self.exceeded else super()._exit_status

    def _objectives(self) -> tuple[float, float, bool]:
        return self.metrics[self.gate or self._metric].value, self._quality[1].value, True

    def _record(self) -> Record:
        """Format 1 gives an audit the fields of a measurement too, and itself as its one row."""
        record = super()._record() | dict.fromkeys(("gap", "optimum", "accurate", "oracle_calls", "observed_delta"))
        record["bounds"] = dict.fromkeys(("rate", "lower", "upper"))
        return record | {"rows": [{key: record[key] for key in record if key != "flips"} | {"study": Deviations.study}]}

    def _arrays(self) -> Arrays:
        targets = {} if self._targets is None else {"targets": np.tile(self._targets, (len(self.seeds), 1))}
        return dict(self.outputs) | targets

    def _restored(self, folder: RunFolder) -> Self:
        outputs = folder.arrays()
        failures = {int(name) if str(name).isdecimal() else name: cause for name, cause in self.failures.items()}
        return replace(self, _targets=outputs.pop("targets", [None])[0], outputs=outputs, failures=failures)

    def _csv_rows(self) -> list[Record]:
        return list(to_jsonable(self.flips)) or [dict.fromkeys(Flip.__dataclass_fields__)]


def blocks(result: Audit, page: bool) -> list[Block]:
    table = []
    for name, estimate in result.metrics.items():
        cells = {"": name, "across runs": number(estimate.value), "95% interval": interval(estimate)}
        cells |= {"one seed twice": number(result.repeat[name])} if result.repeat else {}
        table.append(cells | {"meaning": result.meanings[name]})
    if score := result.score:
        cells = {"": result.score_name, "across runs": number(score.value), "95% interval": interval(score)}
        table.append(cells | {"meaning": "mean over the runs"})
    reading = f"Each deviation is a mean over the pairs of {len(result.seeds)} runs. {_seeds(result)}"
    found: list[Block] = [Grid(table_of(table)), reading]
    if result.gate and result.exceeded is not None:
        value = beside(result.metrics[result.gate].value, result.threshold)
        side = "above" if result.exceeded else "within"
        found.append(f"Gate: {result.gate} is {value}, {side} the threshold of {result.threshold:g}.")
    if page and result.failures:  # the terminal gets them as the error
        failures = [(name, shorten(" ".join(cause.split()), 140)) for name, cause in result.failures.items()]
        found += [Heading("Runs that failed, and are left out"), Grid([("run", "error"), *failures])]
    if result.flips:
        rows = [
            (f.row, f"{f.share:.0%}", _label(f.label), _label(f.target)) for f in result.flips[: _FLIPS_SHOWN[page]]
        ]
        found.append(Heading(f"The rows whose label flips most ({len(result.flips)} flip at all; see rows.csv)"))
        found.append(Grid([("row", "runs that disagree", "usual label", "target"), *rows]))
    return [*found, Picture("scores", partial(_draw, result), (7, 3))] if result.score else found


def _seeds(result: Audit) -> str:
    if result.deterministic is None:
        return "No seed was run twice, so seed variance cannot be told from nondeterminism."
    if result.deterministic and not any(estimate.value for estimate in result.metrics.values()):
        return "One seed gave the same result twice."
    if result.deterministic:
        return "One seed gave the same result twice, so the differences come from the seed."
    return "One seed gave two different results: about that much remains even with a fixed seed."


def _label(label: object) -> str:
    if isinstance(label, float):
        return f"{label:.15g}"
    return "-" if label is None else shorten(" ".join(str(label).split()), 40)


def _draw(result: Audit, figure: Any) -> None:
    axes, seeded, name = figure.subplots(), bool(result.config["study"]["train"]), result.score_name
    axes.plot(result.seeds if seeded else range(len(result.scores)), result.scores, "o", color=MEASURED, markersize=4)
    axes.axhline(result._quality[1].value, color=MEASURED, linewidth=1, label="mean")
    axes.set(xlabel="seed" if seeded else "run", ylabel=name, title=f"Each run's {name}")
    axes.locator_params(axis="x", integer=True)
    axes.grid(alpha=0.25)
    figure.legend(loc="outside right upper", fontsize=8)
