"""Chooses the program for a worst deviation, and takes the best that the programs prove."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..._interfaces.errors import InputError
from . import lipschitz, with_optimum
from .formulation import PepProblem, Unsolved, WorstCase
from .smooth import smooth_worst_case


def worst_deviation(pep: PepProblem, R: float | None = None) -> WorstCase:
    """Over the costs with an optimum within `R` of the reference start, or else at any distance."""
    try:
        anywhere = _at_any_distance(pep)
    except Unsolved as reason:
        if R is None or (found := _within(pep, R)) is None:
            raise InputError(
                f"study=certify gives no number, since the solve did not converge: {reason}. Lower T or algo.step."
            ) from None
        return found
    if R is None or not anywhere.value or (anywhere.exact and _optimum_is_within(anywhere, R)):
        return anywhere
    found = _within(pep, R)
    if found is not None and (found.exact or found.value < anywhere.value):
        return replace(found, value=min(found.value, anywhere.value))
    return WorstCase(anywhere.value, exact=False)


def _at_any_distance(pep: PepProblem) -> WorstCase:
    found = (smooth_worst_case if pep.L else lipschitz.lipschitz_worst_case)(pep)
    # The programs know only that a projection is on a convex set. Its width is a bound too.
    width = (2 * pep.spread * (pep.method.radius or np.inf)) ** 2
    return found if found.value <= width else WorstCase(width, exact=False)


def _within(pep: PepProblem, R: float) -> WorstCase | None:
    if len(pep.method.queries) <= lipschitz.MOST_EXACT:
        with suppress(Unsolved):
            return with_optimum.worst_deviation(pep, R)
    return None


def _optimum_is_within(found: WorstCase, R: float) -> bool:
    return found.witness is not None and bool(np.linalg.norm(found.witness.points[0]) <= R)
