"""Upper bounds for the two methods that accelerate a regularised cost. docs/acceleration.md has the proofs.

Both bound each run's distance to the minimiser of f(x) + (r/2)|x - x0|^2, which the gradients' errors do not move.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from repro_framework import Bounds, Case, Theorem

from ..algorithms.momentum import Regularized, distance_to_optimum, steps_to_guarantee
from ..algorithms.restarted import ROUND_END, Restarted, next_weight
from .upper import SLACK, attempt, constant_step, need


@dataclass(frozen=True, kw_only=True)
class RestartedBound(Theorem):
    """The deviation of algo=restarted, which falls to O(R^4 delta^2/eps^2). The proof is ours, and is unrefereed."""

    def bounds(self, case: Case) -> Bounds:
        return _answer(case, Restarted, "the restart theorem (unrefereed)", _restarted)


@dataclass(frozen=True, kw_only=True)
class RegularizedBound(Theorem):
    """The deviation of algo=regularized (Zhang, Yang, Karbasi and He, NeurIPS 2023, Theorems 3.3 and 3.5)."""

    def bounds(self, case: Case) -> Bounds:
        number = "3.3" if case.setting.error == "init" else "3.5"
        return _answer(case, Regularized, f"Zhang et al.'s Theorem {number}", _regularized)


def restarted_distance(distance: float, r: float, step: float, delta: float, updates: int) -> float:
    """Return how far algo=restarted can end from the regularised minimiser.

    Args:
        distance: From the start to that minimiser.
        r, step: The method's strength, and its step of at most 1/(L + r).
        delta: The longest that a gradient's error can be.
        updates: The steps taken, which need not end a round.
    """
    total = 0.0
    for update in range(1, updates + 1):
        total += next_weight(total)
        is_last = r * step * total >= ROUND_END
        if is_last or update == updates:
            distance = (distance + 2 * step * total * delta) / math.sqrt(max(r * step * total, 1.0))
            total = 0.0
    return distance


def _answer(case: Case, method: type, name: str, bound: Callable[[Case], float]) -> Bounds:
    if type(case.algorithm) is not method:  # a subclass may have changed the rule
        return Bounds()

    def checked(case: Case) -> float:
        constants = case.function.constants
        need(case.oracle.within_delta, f"an error within delta, which that of {case.oracle} need not be")
        need(constants.convex and constants.L, "a convex cost that declares L")
        need(constants.R is not None, "a bound R on the distance to an optimum")
        need(case.plan.weights is None, "algo.output=last")
        need(case.plan.radius is None, "no projection")
        found = bound(case)
        need(math.isfinite(found), "an algo.strength at which its bound does not overflow")
        return found

    return attempt(name, checked, case)


def _restarted(case: Case) -> float:
    assert isinstance(case.algorithm, Restarted)
    setting, constants, r = case.setting, case.function.constants, case.algorithm.strength or 0.0
    step = constant_step(case.plan)
    need(step * ((constants.L or 0.0) + r) <= SLACK, "a step of at most 1/(L + strength)")
    at_start = setting.delta if setting.error == "init" else 0.0
    distance = restarted_distance((constants.R or 0.0) + at_start, r, step, setting.delta - at_start, setting.updates)
    # Each start has a minimiser of its own, and those are no further apart than the starts.
    return _between_runs(case) * (at_start + distance) * (at_start + distance)


def _regularized(case: Case) -> float:
    assert isinstance(case.algorithm, Regularized)
    setting, constants, r = case.setting, case.function.constants, case.algorithm.strength or 0.0
    L, R, delta = constants.L or 0.0, constants.R or 0.0, setting.delta
    own = replace(case.algorithm, momentum=None).resolved(setting, constants)
    need(math.isclose(case.algorithm.momentum or 0.0, own.momentum or 0.0, rel_tol=1e-12), "its own momentum")
    need(math.isclose(constant_step(case.plan), own.default_plan(setting, constants).steps[0]), "its own step")
    if setting.error == "init":
        need(delta > 0, "delta above 0")
        needed = steps_to_guarantee(L, r, distance_to_optimum(setting, constants), delta)
        need(setting.updates >= needed, f"T of at least {needed}")
        return 16 * delta**2
    # An error of delta makes the cost look 2(L + r)-smooth and (r/2)-strongly convex, up to `lost` in each step.
    rate, lost = math.sqrt(r / (L + r)) / 2, delta**2 * (1 / r + 1 / (2 * (L + r)))
    need(rate > 0, "a larger algo.strength")
    gap = (1 - rate) ** setting.updates * (L / 2 + 3 * r / 4) * R**2 + lost / rate
    return _between_runs(case) * 2 * gap / r


def _between_runs(case: Case) -> int:
    """From the squared distance between a run and one fixed point, to the deviation."""
    return 2 if case.setting.error == "stochastic" and not case.oracle.adversarial else 4
