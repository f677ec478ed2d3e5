"""Looks for the errors that drive two runs furthest apart. What it finds is a lower bound on the worst case.

A candidate is a direction u and a sign s_k for each gradient. Two runs meet the errors +delta s_k u and -delta s_k u,
and the direction in which their outputs differ is the next u. On a quadratic this is power iteration. The signs come
from a quadratic model of the cost, and then from leaving out the error in one part of the run at a time.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._engine.backend import Backend
from .._engine.choice import Engine
from .._engine.loop import Callbacks, SimulationResult
from .._engine.problem import Batch, Problem, SignSchedule
from .._engine.seeding import generator
from .._engine.streams import Streams
from .._interfaces.arrays import HostArray
from .adversary import Error, work_of_a_run
from .quadratic_model import Guess, guesses, helpful_signs
from .spec import Spec

_RANDOM_STARTS = 4  # a single one can linger near the second-best direction and stop there
_GROWTH = 2e-4  # the relative gain of a round that counts as growing
_STILL_GAINING = 1e-2  # the gain of the last round, above which the user is told that the search was cut short
_TIE = 1 + 1e-9  # the earlier of two candidates so close wins, so that rounding does not choose
_MOST_ROUNDS = 60
_CATCHING_UP = 3  # the rounds in which a candidate must be able to reach the leader, at its present pace
_WORK, _FEWEST_RUNS = 2 * 10**10, 48  # the budget, in multiplications and at the least in runs
_MOST_SLOTS = 2048
_MOST_PARTS, _FEWEST_PARTS = 64, 8  # of a run, for the signs that are found on the cost itself
_SIGN_ROUNDS = 3


@dataclass(frozen=True)
class Search:
    """`errors` holds the best of each kind. It has not `settled` if its budget ended while it was still gaining."""

    errors: list[Error]
    settled: bool
    seconds: float


@dataclass(eq=False)
class _Candidate:
    """`direction` is the next to try. `best` has moved the outputs apart by `difference`, of square `reached`."""

    direction: HostArray
    signs: HostArray
    best: HostArray
    difference: HostArray
    reached: float = 0.0
    gain: float = 0.0

    @classmethod
    def of(cls, guess: Guess) -> "_Candidate":
        return cls(guess.direction, guess.signs, guess.direction, np.zeros_like(guess.direction))

    @property
    def varies(self) -> bool:
        return bool(np.ptp(self.signs))

    def record(self, difference: HostArray) -> None:
        square = float(np.nan_to_num(difference @ difference, nan=np.inf, posinf=np.inf))
        self.gain = 0.0
        if square <= np.finfo(float).tiny:  # the runs have merged
            return
        if square > self.reached * _TIE:
            self.gain = square / self.reached - 1 if self.reached else np.inf
            self.best, self.difference, self.reached = self.direction, difference, square
        if square < np.inf:
            self.direction = difference / np.sqrt(square)


def search(
    problem: Problem, spec: Spec, engine: Engine, backend: Backend, progress: Callable[[str, float], None]
) -> Search:
    runs = _Runs(problem, spec.seed, engine, backend, progress)
    d, at_start = len(problem.function.start), problem.setting.error == "init"
    random = np.stack([generator(spec.seed, start, "search").standard_normal(d) for start in range(_RANDOM_STARTS)])
    random /= np.linalg.norm(random, axis=1, keepdims=True)
    exact = runs.simulate(np.zeros(1), random[:1])
    runs.slots = slots = _slots(1 if at_start else max(1, exact.evaluations))

    starts = guesses(problem, exact.outputs[0], random[0], slots, spec.engine)
    starts += [Guess(direction, np.ones(slots.max() + 1)) for direction in random]
    candidates = [_Candidate.of(guess) for guess in starts]
    runs.climb(candidates, keep=0 if at_start else runs.left // 3)
    for _ in range(0 if at_start else _SIGN_ROUNDS):
        leader = _leader(candidates)
        if (signs := runs.better_signs(leader)) is None:
            break
        candidates.append(_Candidate.of(Guess(leader.best, signs)))
        runs.climb(candidates[-1:], keep=runs.left // 2)
        if candidates[-1].reached <= leader.reached * (1 + _STILL_GAINING):
            break

    constant, leader = _leader([candidate for candidate in candidates if not candidate.varies]), _leader(candidates)
    errors = [Error("start" if at_start else "constant", constant.best)]
    if leader.reached > constant.reached * _TIE:
        errors.append(Error("varying", leader.best, slots, leader.signs))
    return Search(errors, leader.gain <= _STILL_GAINING or leader.reached == np.inf, runs.seconds)


class _Runs:
    """Makes the search's runs, and counts those that are `left`. All share one run's draws."""

    def __init__(
        self, problem: Problem, seed: int, engine: Engine, backend: Backend, progress: Callable[[str, float], None]
    ) -> None:
        self._problem, self._seed, self._engine, self._backend = problem, seed, engine, backend
        self._progress, self._passes = progress, 0
        self.left = max(_FEWEST_RUNS, _WORK // work_of_a_run(problem))
        self.seconds = 0.0
        self.slots = np.zeros(1, dtype=int)

    def simulate(self, signs: HostArray, directions: HostArray, by_slot: HostArray | None = None) -> SimulationResult:
        problem, schedule = self._problem, None if by_slot is None else SignSchedule(self.slots, by_slot)
        self._passes += 1
        self.left -= len(signs)
        wanted = problem.oracle.draws(problem.function)
        draws = Streams(wanted, self._seed, [0] * len(signs), problem.setting.T, self._backend)
        watch = Callbacks(progress=partial(self._progress, f"searching for a harmful error, round {self._passes}"))
        done = self._engine.simulate(Batch(signs, draws, directions, schedule), watch)
        self.seconds += done.seconds
        return done

    def climb(self, candidates: list[_Candidate], keep: int) -> None:
        """Turn their directions until none gains, or only `keep` runs are left. As those dwindle, the best go on."""
        for _ in range(_MOST_ROUNDS):
            signs = np.repeat([1.0, -1.0], len(candidates))
            by_slot = None
            if any(candidate.varies for candidate in candidates):
                by_slot = signs[:, None] * np.tile([candidate.signs for candidate in candidates], (2, 1))
            directions = np.tile([candidate.direction for candidate in candidates], (2, 1))
            plus, minus = np.split(self.simulate(signs, directions, by_slot).outputs, 2)
            for candidate, difference in zip(candidates, plus - minus, strict=True):
                candidate.record(difference)
            if _leader(candidates).reached == np.inf or self.left - keep < 2:
                return
            if self._problem.function.constants.L:  # gains only shrink on a smooth cost, while kinks can surprise
                most = _leader(candidates).reached
                candidates = [one for one in candidates if one.reached * (1 + _CATCHING_UP * one.gain) * _TIE >= most]
            if (affordable := max(1, (self.left - keep) // 8)) < len(candidates):
                candidates = sorted(candidates, key=lambda one: -float(f"{one.reached:.9g}"))[:affordable]
            if not any(candidate.gain > _GROWTH for candidate in candidates):
                return

    def better_signs(self, leader: _Candidate) -> HostArray | None:
        """The leader's signs, reversed in each part of the run whose error brings the outputs closer."""
        if not 0 < leader.reached < np.inf or self.left < _FEWEST_PARTS:
            return None
        slot = np.arange(len(leader.signs))
        most = min(_MOST_PARTS, max(_FEWEST_PARTS, self.left // 8))
        part = 2 * _grouped(slot[-1] // 2 + 1, most // 2)[slot // 2] + slot % 2
        by_slot = leader.signs * (part != np.arange(-1, part.max() + 1)[:, None])  # the first row leaves none out
        outputs = self.simulate(np.ones(len(by_slot)), np.tile(leader.best, (len(by_slot), 1)), by_slot).outputs
        flips = helpful_signs(np.nan_to_num((outputs[0] - outputs[1:]) @ leader.difference))
        return leader.signs * flips[part] if flips.min() < 0 else None


def _leader(candidates: list[_Candidate]) -> _Candidate:
    most = max(candidate.reached for candidate in candidates)
    return next(candidate for candidate in candidates if candidate.reached * _TIE >= most)


def _slots(gradients: int) -> HostArray:
    """For each gradient, the slot whose sign it takes. Slot 0 is the last gradient's.

    In a long run, early gradients share their slots in blocks. A block has one for its even and one for its odd
    gradients, since a step that overshoots answers most to alternating signs.
    """
    age = np.arange(gradients)[::-1]
    return np.asarray(2 * _grouped(age[0] // 2 + 1, _MOST_SLOTS // 2)[age // 2] + age % 2)


def _grouped(count: int, most: int) -> HostArray:
    """Each of so many items' place in at most `most` groups: the first few alone, and the rest in equal shares."""
    items, alone = np.arange(count), most // 2
    if count <= most:
        return items
    return np.where(items < alone, items, alone + (items - alone) * (most - alone) // (count - alone))
