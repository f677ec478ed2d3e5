"""What the job needs of a kind of study."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ..._measurement.run import Progress
from ..._studies.runner import Runner
from ..document import Block
from ..export import flat_numbers, flat_settings
from ..folder import Arrays
from ..record import Record, rows_field
from ..request import Request


def measurement_rows(record: Record) -> list[Record]:
    return [flat_settings(row) | flat_numbers(row) for row in record["rows"]]


@dataclass(frozen=True)
class Kind:
    """A kind of study.

    study: a dataclass whose fields are the keys under `study`. Its `check(spec)` refuses bad input, and its
        `overridden(spec)`, if it has one, names the keys that it sets itself. It may have its own `title(spec)`.
    work: fills in the record and the arrays to save.
    blocks: is told whether they are for the page.
    headline: its finding in a few words, for a sweep's table.
    """

    study: type
    work: Callable[[Request, Record, Arrays, Progress], None]
    blocks: Callable[[Record, bool], list[Block]]
    csv_rows: Callable[[Record], list[Record]] = measurement_rows
    headline: Callable[[Record], str] | None = None


@contextmanager
def keeping_rows(request: Request, record: Record, progress: Progress) -> Iterator[Runner]:
    """If the study stops early, its record gets the measurements that it finished."""
    assert request.journal is not None
    runner = Runner(progress, request.journal.measure)
    try:
        yield runner
    except BaseException:
        record |= rows_field(record, list(runner.finished.values()), runner.seconds)
        raise
