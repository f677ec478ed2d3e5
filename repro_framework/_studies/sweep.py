"""A sweep's summary. It is no Study, since Hydra runs its jobs, but it is a result like theirs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

from .._interfaces.study import Block, Grid, Picture
from .._measurement.result import Deviations, Result
from .._results.base import StudyResult
from .._results.codec import NOT_STORED, Record
from .._results.folder import SWEEP
from .._results.render import number
from .plotting import drawable, plain_log_ticks
from .wording import THEORY, cells_of, quality_value, table_of

_MOST_CURVES = 10  # as many as there are colours


@dataclass(frozen=True, kw_only=True, eq=False)
class Sweep(StudyResult):
    """By each job's folder, `jobs` has what was swept and `results` what it found."""

    jobs: Mapping[str, str]
    results: Mapping[str, StudyResult] = field(default_factory=dict, repr=False, metadata=NOT_STORED)

    _FILES: ClassVar[Mapping[str, str]] = {"record": SWEEP, "rows": "summary.csv", "plots": "plots"}

    def numbers(self) -> dict[str, Any]:
        """Return nothing: the numbers are the jobs' own."""
        return {}

    def _csv_rows(self) -> list[Record]:
        swept, jobs = swept_keys(self.results), self.results.items()
        return [{"job": n, **swept[n], "status": job.status, **job.numbers(), "error": job.error} for n, job in jobs]

    def _blocks(self, page: bool) -> list[Block]:
        measured = [job for job in self.results.values() if isinstance(job, Deviations) and job.metrics]
        table, curves = [], {}
        for name, swept in swept_keys(self.results).items():
            job, cells = self.results[name], {"job": name} | swept
            if isinstance(job, Deviations) and job.metrics:
                cells |= cells_of(job, measured)
                if isinstance(job, Result) and job._metric == job.bounds.metric:
                    bounds = {f"theory: {THEORY[side]}": getattr(job.bounds, side) for side in THEORY}
                    cells |= {heading: number(bound) for heading, bound in bounds.items() if bound is not None}
                if isinstance(job, Result) and job.curves.calls and job._metric == measured[0]._metric:
                    curves[self.jobs[name] or name] = job
                cells |= {job._quality[0]: quality_value(job), " ": job._verdict}
            else:
                cells |= {"finding": job.headline()} if job._has_findings else {" ": job.status}
            table.append(cells)
        pictures = [Picture("sweep", partial(_draw, curves), (10, 5))] if 0 < len(curves) <= _MOST_CURVES else []
        return [f"Sweep of {len(table)} jobs:", Grid(table_of(table)), *pictures]


def swept_keys(results: Mapping[str, StudyResult]) -> dict[str, dict[str, str]]:
    """For each job, the overrides in which the jobs differ."""
    given = {name: dict(word.partition("=")[::2] for word in job.overrides) for name, job in results.items()}
    keys = [key for key in next(iter(given.values()), ()) if len({own.get(key) for own in given.values()}) > 1]
    return {name: {key: own.get(key, "") for key in keys} for name, own in given.items()}


def _draw(curves: Mapping[str, Result], figure: Any) -> None:
    axes = figure.subplots()
    for label, job in curves.items():
        axes.plot(job.curves.calls, drawable(job.curves.deviation), label=f"{label}: {job._verdict}")
    if any((drawable(job.curves.deviation) > 0).any() for job in curves.values()):
        axes.set_yscale("log", nonpositive="mask")
        plain_log_ticks(axes.yaxis)
    axes.set(xlabel="oracle calls", ylabel=f"{next(iter(curves.values()))._metric} deviation of the output so far")
    axes.grid(alpha=0.25)
    figure.legend(loc="outside right upper", fontsize=9, frameon=False)
