"""What stands between a method and an oracle: it builds the queries, counts the calls and measures the error."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._interfaces.algorithm import BoundSample
from .._interfaces.arrays import Array, HostArray, namespace
from .._interfaces.errors import ContractError
from .._interfaces.function import Function, HardInstance
from .._interfaces.oracle import Oracle, Query
from .._interfaces.setting import ErrorKind
from .backend import Backend, Stopwatch, squared_lengths
from .problem import Batch, Problem


class CountedGradients:
    """The engine's `Gradients`. During the updates in `watched`, each answer is compared with the exact gradient."""

    def __init__(
        self, problem: Problem, f: Function, batch: Batch, backend: Backend, watched: Container[int], clock: Stopwatch
    ) -> None:
        self.update = 0
        self.calls = 0
        self.evaluations = 0
        self._problem, self._oracle, self._f = problem, problem.oracle, f
        self._backend, self._watched, self._clock = backend, watched, clock
        self._draws = batch.draws
        self._sign = backend.upload(batch.signs[:, None])
        self._direction = None if batch.directions is None else backend.upload(batch.directions)
        self._proof = f if isinstance(f, HardInstance) and self._oracle.adversarial else None
        self._slots = None if batch.schedule is None else batch.schedule.slots
        self._signs_by_slot: Array = None if batch.schedule is None else backend.upload(batch.schedule.signs.T.copy())
        self._shape = (len(batch.signs), f.start.shape[0])
        self._full_cost = problem.oracle.full_cost(problem.function)
        self._drawing_cost = int(problem.oracle.whole_samples)
        self._offsets: list[Array] = []
        self._errors: list[Array] = []

    def start(self) -> Array:
        reference = self._f.start + namespace(self._sign).zeros_like(self._sign)
        x = self._checked(self._oracle.start(self._f, self._query(reference, self._sign, self._draws.once)), "start")
        with self._clock.paused():
            self._offsets.append(squared_lengths(x - self._f.start))
        return x

    def sample(self) -> BoundSample:
        self._charge(self._drawing_cost)
        return BoundSample(partial(self._sample_gradient, self.update, self._draws.next()))

    def full_gradient(self, x: Array) -> Array:
        query = self._next_query(x, self.update, self._draws.next())
        return self._ask(self._oracle.full_gradient, x, query, self._full_cost)

    def _sample_gradient(self, update: int, draws: Mapping[str, Array], x: Array) -> Array:
        return self._ask(self._oracle.gradient, x, self._next_query(x, update, draws), 1 - self._drawing_cost)

    def note_errors(self, squares: Array) -> None:
        self._errors.append(squares)

    def error_squares(self) -> tuple[float, ...]:
        """The squared size of the start's error, and of the gradients' if any was watched.

        Stochastic errors are bounded in mean square (Definition 2.2), and the others each by itself.
        """
        summary: Callable[[HostArray], float] = np.mean if self._problem.setting.error == "stochastic" else np.max
        squares = (np.array([self._backend.download(row) for row in rows]) for rows in (self._offsets, self._errors))
        return tuple(float(summary(square)) for square in squares if square.size)

    def _next_query(self, x: Array, update: int, draws: Mapping[str, Array]) -> Query:
        sign = self._sign
        if self._slots is not None:  # a method with a line search may take more gradients than were foreseen
            sign = self._signs_by_slot[int(self._slots[min(self.evaluations, len(self._slots) - 1)]), :][:, None]
        self.evaluations += 1
        return self._query(x, sign, draws, update)

    def _query(self, x: Array, sign: Array, draws: Mapping[str, Array], update: int = 0) -> Query:
        direction = self._direction
        if direction is None and self._proof is not None:
            direction = namespace(x).broadcast_to(self._proof.worst_error(x, update), self._shape)
        return Query(update=update, delta=self._problem.setting.delta, sign=sign, direction=direction, draws=draws)

    def _charge(self, calls: int) -> None:
        self.calls += calls
        if self.calls > self._problem.setting.T:
            raise ContractError(
                f"{self._problem.algorithm} asked for more than T={self._problem.setting.T} oracle calls. "
                "Override its count_updates to say how many updates fit in T calls."
            )

    def _ask(self, answer: Callable[[Function, Array, Query], Array], x: Array, query: Query, cost: int) -> Array:
        self._charge(cost)
        gradient = self._checked(answer(self._f, x, query), "gradient")
        if self.update in self._watched:
            with self._clock.paused():
                self.note_errors(squared_lengths(gradient - self._f.gradient(x)))
        return gradient

    def _checked(self, array: Array, what: str) -> Array:
        if getattr(array, "shape", None) != self._shape:
            raise ContractError(
                f"The {what} from {self._oracle} on {type(self._f).__name__} has shape "
                f"{getattr(array, 'shape', None)}. It must be (runs, d) = {self._shape}."
            )
        return array


@dataclass(frozen=True, kw_only=True)
class WithExactBaseline(Oracle):
    """For an oracle that is neither random nor adversarial: `inner` in the rows of sign 1, exact in those of 0."""

    inner: Oracle

    @property
    def error(self) -> ErrorKind:
        return self.inner.error

    @property
    def whole_samples(self) -> bool:
        return self.inner.whole_samples

    def start(self, f: Function, query: Query) -> Array:
        return _choose(query, self.inner.start(f, query), f.start)

    def gradient(self, f: Function, x: Array, query: Query) -> Array:
        return _choose(query, self.inner.gradient(f, x, query), f.gradient(x))

    def full_gradient(self, f: Function, x: Array, query: Query) -> Array:
        return _choose(query, self.inner.full_gradient(f, x, query), f.gradient(x))

    def full_cost(self, f: Function) -> int:
        return self.inner.full_cost(f)

    def __str__(self) -> str:
        return str(self.inner)


def _choose(query: Query, inexact: Array, exact: Array) -> Array:
    return namespace(query.sign).where(query.sign == 0, exact, inexact)
