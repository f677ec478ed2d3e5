"""The settings among which study=tune chooses."""

from collections.abc import Container
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Literal, cast, get_args, get_origin

import numpy as np

from .._interfaces.errors import InputError
from .._interfaces.fields import field_types
from .._interfaces.oracle import Oracle
from .._measurement.keys import with_values
from .._measurement.preparation import prepare
from .._measurement.spec import Spec

NOTCHES = 8  # in a doubling, of T or of the step
_PART_EPOCHS = 8  # beyond so many epochs, stopping within one saves little


@dataclass(frozen=True)
class Family:
    """Settings that differ only in T, which takes the values in `ladder`, and in the step if `first_step` is given."""

    settings: tuple[tuple[str, Any], ...]
    ladder: tuple[int, ...]
    first_step: float | None


def families(base: Spec, budget: int, held: Container[str]) -> list[Family]:
    """Each sampling scheme with each kind of output, under a constant step and under the method's own schedule."""
    free = {key: None for key in ("algo.step", "algo.output") if key not in held}
    own = with_values(base, free)
    ladder = _admitted(own, _geometric(budget))
    plan = prepare(replace(own, T=ladder[-1]))[0].plan
    weighted = plan.weights is not None and np.ptp(plan.weights) > 0
    outputs = [None] * bool(weighted) + ["last", "mean"] if "algo.output" in free else [base.algo.output]
    steps: list[tuple[dict[str, Any], float | None]] = [({"algo.step": base.algo.step}, None)]
    if "algo.step" in free:
        # The walk starts low. Among steps that are far too large, projection and averaging make false optima.
        smallest = float(np.min(plan.steps[len(plan.steps) // 2 :]))
        steps = [({}, smallest)] + [({"algo.step": None}, None)] * bool(np.ptp(plan.steps) > 0)
    found = []
    for sampling, (step, first_step), output in product(_samplings(replace(own, T=ladder[-1]), held), steps, outputs):
        settings = tuple((step | {"algo.output": output} | sampling).items())
        found += [Family(settings, rungs, first_step) for rungs in _ladders(with_values(own, sampling), ladder)]
    return found


def sampling_schemes(oracle: Oracle) -> tuple[Any, ...]:
    """The choices of its key `sampling`, its own first. A key of that name that takes a number lists none."""
    kind = field_types(cast(type, type(oracle))).get("sampling")
    return (cast(Any, oracle).sampling, *get_args(kind)) if get_origin(kind) is Literal else ()


def _samplings(base: Spec, held: Container[str]) -> list[dict[str, Any]]:
    """The oracle's sampling schemes, if it has such a key and they draw differently on this cost."""
    if not (schemes := sampling_schemes(base.oracle)):
        return [{}]
    f = prepare(base)[0].function
    by_draws: dict[object, dict[str, Any]] = {}
    for scheme in schemes[:1] if "oracle.sampling" in held else schemes:
        oracle = with_values(base, {"oracle.sampling": scheme}).oracle
        by_draws.setdefault(tuple(oracle.draws(f).items()), {"oracle.sampling": scheme})
    return list(by_draws.values())[::-1]


def _ladders(spec: Spec, ladder: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Reshuffled runs agree best at the end of an epoch, when all have seen the same rows, so those T stand apart."""
    spec = replace(spec, T=ladder[-1])
    draws = spec.oracle.draws(prepare(spec)[0].function).values()
    epoch = max((draw.count / draw.size for draw in draws if draw.distribution == "shuffled_rows"), default=1.0)
    if not 2 <= epoch <= ladder[-1]:
        return [ladder]
    whole = tuple(T for n in _geometric(int(ladder[-1] / epoch)) if (T := round(n * epoch)) >= ladder[0])
    return [rungs for rungs in (whole, tuple(T for T in ladder if _PART_EPOCHS * epoch > T)) if rungs]


def _geometric(most: int) -> list[int]:
    return sorted({min(round(2 ** (notch / NOTCHES)), most) for notch in range(NOTCHES * most.bit_length() + 1)})


def _admitted(spec: Spec, values: list[int]) -> tuple[int, ...]:
    admitted, refusal = [], None
    for T in values:
        try:
            prepare(replace(spec, T=T))
            admitted.append(T)
        except InputError as error:
            refusal = error
    if not admitted:
        raise InputError(f"No T up to study.budget={values[-1]} can be run. {refusal}")
    return tuple(admitted)
