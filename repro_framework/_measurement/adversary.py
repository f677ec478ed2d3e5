"""Which errors an adversary tries: the proof's, or a search's as well."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from .._engine.problem import Batch, DrawSource, Problem, SignSchedule
from .._interfaces.arrays import HostArray
from .._interfaces.function import FiniteSum, Function, HardInstance
from .._interfaces.oracle import Oracle
from .._interfaces.setting import Setting

ErrorName: TypeAlias = Literal["proof", "constant", "varying", "start"]

ERROR_WORDS = {
    "proof": "the proof's error",
    "constant": "a searched constant bias",
    "varying": "a searched error that changes from step to step",
    "start": "a searched start",
}

_COORDINATE_COST = 50  # as so many rows, which a matrix product goes through far faster
_MOST_WORK_UNASKED = 10**10  # of one run. Past it, even the shortest search takes minutes.


@dataclass(frozen=True, eq=False)
class Error:
    """An adversary's error for delta = 1. The proof's has no `direction` here, since the cost gives it.

    If it varies, the k-th gradient is off by `signs[slots[k]] * direction`.
    """

    name: ErrorName
    direction: HostArray | None = None
    slots: HostArray | None = None
    signs: HostArray | None = None

    def batch(self, signs: HostArray, draws: DrawSource) -> Batch:
        """Runs that meet this error times each of `signs`."""
        directions = None if self.direction is None else np.tile(self.direction, (len(signs), 1))
        if self.slots is None or self.signs is None:
            return Batch(signs, draws, directions)
        return Batch(signs, draws, directions, SignSchedule(self.slots, np.outer(signs, self.signs)))


def brings_a_proof(f: Function, setting: Setting) -> bool:
    return isinstance(f, HardInstance) and f.hard_for == setting.error


def wants_search(problem: Problem) -> bool:
    """What the key oracle.adversary asks for."""
    oracle = problem.oracle
    if not oracle.adversarial or oracle.adversary == "proof":
        return False
    if oracle.adversary == "search" or not brings_a_proof(problem.function, problem.setting):
        return True
    # A proof about zero-mean noise says nothing of what a bias can do.
    proved = problem.algorithm.is_from_the_proofs and problem.setting.error != "stochastic"
    return not proved


def is_too_large_to_search(problem: Problem) -> bool:
    """Whether `auto` keeps to the proof's error, since a hard instance's search takes time T^2."""
    unasked = problem.oracle.adversary != "search" and brings_a_proof(problem.function, problem.setting)
    return unasked and work_of_a_run(problem) > _MOST_WORK_UNASKED


def with_one_search(oracle: Oracle) -> Oracle:
    """For a study that sets methods side by side, where `auto` would give some of them a weaker adversary."""
    return replace(oracle, adversary="search") if oracle.adversarial and oracle.adversary == "auto" else oracle


def work_of_a_pass(f: Function, rows: int | None = None) -> int:
    """Roughly the multiplications in one run's gradient over so many rows of the data, or over all."""
    if rows is None:
        rows = f.terms if isinstance(f, FiniteSum) else 0
    return (rows + _COORDINATE_COST) * len(f.start)


def work_of_a_run(problem: Problem) -> int:
    sampled = [draw.size for draw in problem.oracle.draws(problem.function).values() if draw.count]
    return problem.setting.T * work_of_a_pass(problem.function, max(sampled, default=None))
