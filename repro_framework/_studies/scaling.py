"""The scaling study. study=table1, finite_sum and information are presets of it, with several series each."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from .._interfaces.errors import InputError, unknown_key
from .._interfaces.fields import check_fields, option
from .._measurement.api import spec_of
from .._measurement.result import Result
from .._measurement.spec import Spec
from .._measurement.statistics import Estimate
from .fit import Fit, log_half_width
from .runner import Runner
from .series import Series


def scaling(vary: str = "T", values: Sequence[float] | None = None, **measurement: Any) -> Fit:
    """Measure at several values of the numeric key `vary`, such as "T" or "fn.mu", and fit the deviation's exponent.

    The other arguments are those of `measure`. Without `values`, four around the key's own value are used.
    Points that are inaccurate, diverged or too small to measure are left out, and `Fit.warnings` names them.
    """
    return Series(vary=vary, values=values).run(spec_of(**measurement), Runner())  # type: ignore[arg-type]


@dataclass(frozen=True)
class Ratio:
    """The second series' deviation over the first's, and the same ratio of the theory's reference values."""

    value: float
    measured: Estimate
    predicted: float | None


@dataclass(frozen=True)
class Findings:
    fits: list[Fit]
    ratios: list[Ratio]

    @property
    def rows(self) -> list[Result]:
        return list(dict.fromkeys(point.result for fit in self.fits for point in fit.points))


@dataclass(frozen=True, kw_only=True)
class ScalingStudy:
    vary: str = option("T", "the numeric key to vary")
    values: tuple[float, ...] | None = option(
        None, "its values; unset, four around the key's own", hint="Write them as a list: study.values=[1,2,4]."
    )
    series: tuple[Mapping[str, Any], ...] = option(({},), "for presets: several series, each with its own settings")
    ratio: bool = option(False, "for presets: divide the second series by the first")

    def __post_init__(self) -> None:
        check_fields(self, "study.")

    def check(self, base: Spec) -> None:
        """Refuse bad input before any work."""
        grids = [(series.vary, list(series.specs(base))) for series in self._series()]
        if not grids or (self.ratio and grids[1:] != grids[:1]):
            raise InputError("study.series must hold at least one series, and with study.ratio two on the same grid.")

    def overridden(self, base: Spec) -> set[str]:
        """The keys on which the user's own value has no effect, since every series sets them."""
        own = [{*series.set, *([series.vary] if series.values else [])} for series in self._series()]
        shared = {f"study.{key}" for key in ("vary", "values") if all(key in entry for entry in self.series)}
        return set.intersection(*own) | shared

    def run(self, base: Spec, runner: Runner) -> Findings:
        n = len(self.series)
        fits = [series.run(base, runner, i / n, (i + 1) / n) for i, series in enumerate(self._series())]
        return Findings(fits, _ratios(*fits) if self.ratio else [])

    def _series(self) -> list[Series]:
        keys = [field.name for field in fields(Series)]
        for key in (key for entry in self.series for key in entry if key not in keys):
            raise unknown_key(key, keys, owner="a series in study.series")
        return [Series(**{"vary": self.vary, "values": self.values, **entry}) for entry in self.series]


def _ratios(first: Fit, second: Fit) -> list[Ratio]:
    ratios = []
    for below, above in zip(first.points, second.points, strict=True):
        if below.left_out or above.left_out:
            continue
        a, b = above.result, below.result
        ratio = a.deviation.value / b.deviation.value
        factor = math.exp(math.hypot(log_half_width(a.deviation), log_half_width(b.deviation)))
        shared = [name for name in a.bounds.references if name in b.bounds.references and first.metric == "parameter"]
        predicted = a.bounds.references[shared[0]] / b.bounds.references[shared[0]] if shared else None
        ratios.append(Ratio(below.value, Estimate(ratio, ratio / factor, ratio * factor), predicted))
    return ratios
