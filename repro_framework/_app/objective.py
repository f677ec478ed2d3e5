"""What a job returns to a sweeper that optimises, such as Optuna's."""

import math
from collections.abc import Sequence
from typing import Any

from .._interfaces.errors import InputError
from .record import Record
from .table import first_metric, quality


def objectives(record: Record, sweeper: Any) -> float | list[float]:
    """The deviation. If the sweeper has two directions, the gap or what stands in for it comes second.

    A method that never moves has no deviation, so where that is the only objective, inaccurate runs get the worst
    value. So does a job that failed or diverged.
    """
    wanted = sweeper.get("direction") or "minimize"
    directions = wanted if isinstance(wanted, Sequence) and not isinstance(wanted, str) else [wanted]
    worst = [-math.inf if "maximize" in str(direction) else math.inf for direction in directions]
    values: list[float | None] = [None] * len(worst)
    if record["status"] == "finished" and record.get("worst_case"):
        values = [record["worst_case"]["value"], quality(record["rows"][0])[1]["value"]]
    elif record["status"] == "finished" and record.get("metrics"):
        deviation = record["metrics"][record.get("gate") or first_metric(record)[0]]["value"]
        if len(worst) > 1 or record["accurate"] is not False:
            values = [deviation, quality(record)[1]["value"]]
    elif record["status"] == "finished" and "direction" in sweeper:
        raise InputError(f"study={record['study']} gives no one deviation for the sweeper to optimise. Leave it out.")
    if len(worst) > len(values):
        raise InputError("A job has two objectives, its deviation and its gap. Shorten hydra.sweeper.direction.")
    found = [bad if value is None else value for bad, value in zip(worst, values, strict=False)]
    return found[0] if len(found) == 1 else found
