"""The settings among which study=tune chooses."""

from collections.abc import Container
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from ..._interfaces.errors import InputError
from ..._measurement.keys import with_values
from ..._measurement.preparation import prepare
from ..._measurement.spec import Spec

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
    outputs = [*([None] if weighted else []), "last", "mean"] if "algo.output" in free else [base.algo.output]
    steps: list[tuple[dict[str, Any], float | None]] = [({"algo.step": base.algo.step}, None)]
    if "algo.step" in free:
        # The walk starts low. Among steps that are far too large, projection and averaging make false optima.
        smallest = float(np.min(plan.steps[len(plan.steps) // 2 :]))
        steps = [({}, smallest), *([({"algo.step": None}, None)] if np.ptp(plan.steps) > 0 else [])]
    found = []
    for sampling, (step, first_step), output in product(
        _oracle_settings(replace(own, T=ladder[-1]), held), steps, outputs
    ):
        settings = tuple((step | {"algo.output": output} | sampling).items())
        found += [Family(settings, rungs, first_step) for rungs in _ladders(with_values(own, sampling), ladder)]
    return found


def _oracle_settings(base: Spec, held: Container[str]) -> list[dict[str, Any]]:
    """The values of the keys that the oracle offers. Where a random oracle draws nothing, its own stand for all."""
    offered = {f"oracle.{key}": (getattr(base.oracle, key), *values) for key, values in base.oracle.tunable().items()}
    choices = (values[:1] if key in held else dict.fromkeys(values) for key, values in offered.items())
    settings = [dict(zip(offered, values, strict=True)) for values in product(*choices)]
    f = prepare(base)[0].function
    drawless = [setting for setting in settings if not with_values(base, setting).oracle.draws(f)]
    return [setting for setting in settings if not (base.oracle.random and setting in drawless[1:])][::-1]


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
