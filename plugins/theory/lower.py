"""Lower bounds, which hold on the hard instances for every accurate method with fixed coefficients."""

import math
from dataclasses import dataclass

import numpy as np

from repro_framework import Bounds, Case, Theorem

from ..algorithms.gradient_descent import is_gradient_descent
from ..instances.finite_sum import TiltedLadders
from ..instances.instance import Instance
from ..instances.nonsmooth import Ladder, Plateau
from ..instances.smooth import Ramp, Trough
from ..instances.smooth_sc import Bowl, Chains
from ..oracles.inexact import Global, Init, Nonstochastic, Stochastic
from .finite_sum import is_theorem_6_2
from .precondition import Unmet, need
from .span import Coefficients, coefficients, is_fixed_span


@dataclass(frozen=True, kw_only=True)
class LowerBounds(Theorem):
    """The deviation that accuracy forces (Appendices C and D)."""

    def bounds(self, case: Case) -> Bounds:
        f = case.function
        if not isinstance(f, Instance) or type(f) not in _BOUNDS:
            return Bounds(lower_note="lower bounds are proved on the instances of Table 1 only")
        try:
            own = case.oracle in (Stochastic(), Global(), Nonstochastic(), Init()) or is_theorem_6_2(case)
            need(own and f.hard_for == case.setting.error, "the error of its proof")
            need(case.setting.delta > 0, "delta above 0")
            need(case.accurate, "eps-accurate runs")
            need(not case.projected, "a projection that never acts")
            fixed = is_gradient_descent(case.algorithm) or is_fixed_span(case.algorithm, case.plan)
            need(fixed, "a method that adds up one gradient a step with fixed coefficients")
            return Bounds(lower=_BOUNDS[type(f)](case), lower_note=f"Theorem {f.theorem}")
        except Unmet as unmet:
            return Bounds(lower_note=f"Theorem {f.theorem} needs {unmet}")


def _ramp(case: Case) -> float:
    ratio = (case.setting.delta / case.setting.eps) ** 2
    return ratio / (128 * case.setting.updates) if case.setting.error == "stochastic" else ratio / 64


def _trough(case: Case) -> float:
    return 4 * case.setting.delta**2


def _bowl(case: Case) -> float:
    square = (case.setting.delta * _travel(case)) ** 2
    return 2 * square / case.setting.updates if case.setting.error == "stochastic" else 4 * square


def _chains(case: Case) -> float:
    assert isinstance(case.function, Chains)
    unreached = case.function.q ** (2 * case.setting.updates)
    return 4 * case.setting.delta**2 * unreached / (1 + unreached)


def _ladder(case: Case) -> float:
    # The first gradient's kick is the same in all runs, and on the shifted ladder so may be the second's.
    shared = 2 if case.function.constants.mu else 1
    need(case.setting.updates > shared, f"T above {shared}")
    travel = _travel(case)
    left = max(0.0, travel - float(_descending(case).output[:shared].sum()))
    kicks = left**2 / (case.setting.updates - shared)
    return kicks if case.setting.error == "stochastic" else 2 * kicks + 2 * (case.setting.delta * travel) ** 2


def _plateau(case: Case) -> float:
    n, delta = case.setting.updates, case.setting.delta
    lift = _descending(case).least_start * delta / math.sqrt(2 * n)
    need(lift > np.finfo(float).tiny, "steps below 1/mu that do not erase the inexact start")
    return _travel(case) ** 2 / n + (0.0 if case.function.constants.mu else 2 * delta**2)


def _travel(case: Case) -> float:
    """The least sum of output coefficients with which the drive term gets within eps of its minimum."""
    eps, mu = case.setting.eps, case.function.constants.mu
    return max(0.0, 1 / mu - math.sqrt(2 * eps / mu)) if mu else 1 / (4 * eps)


def _descending(case: Case) -> Coefficients:
    found = coefficients(case.algorithm, case.plan, case.function.constants.mu)
    need(found.descends, "coefficients that are never negative, and never 0 on the latest gradient")
    return found


_BOUNDS = {
    Ramp: _ramp,
    Trough: _trough,
    Bowl: _bowl,
    Chains: _chains,
    Ladder: _ladder,
    TiltedLadders: _ladder,
    Plateau: _plateau,
}
