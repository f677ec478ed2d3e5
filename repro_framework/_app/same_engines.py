"""Repeats each stored measurement on the engine that made it, since the engines may differ in the last bits."""

from dataclasses import replace
from typing import Any

from .._measurement.description import title
from .._measurement.keys import to_config
from .._measurement.result import Result
from .._measurement.run import Progress
from .._measurement.spec import Spec
from .._results.base import StudyResult
from .._results.codec import to_jsonable
from .._results.provenance import flatten
from .._studies.journal import Journal


class SameEngines(Journal):
    """An engine that can no longer run a measurement gives way to the array engine, as it does when it is asked for."""

    def __init__(self, stored: StudyResult, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        measurements = (part for part in (stored, *stored.rows) if isinstance(part, Result))
        self._engines = [(flatten(to_jsonable(part.config)), part.engine) for part in measurements]

    def measure(self, spec: Spec, progress: Progress) -> Result:
        settings = flatten(to_jsonable(to_config(spec)))
        for stored, engine in self._engines:
            # An earlier version stored fewer keys.
            if all(stored[key] == settings[key] for key in stored.keys() & settings.keys()):
                return replace(super().measure(replace(spec, engine=engine), progress), title=title(spec))
        return super().measure(spec, progress)
