"""Methods that act coordinate by coordinate, whose one rule serves every engine."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from .algorithm import Algorithm, Gradients, State
from .arrays import Array
from .errors import ContractError


@dataclass(frozen=True, kw_only=True)
class CoordinateMethod(Algorithm):
    """A method that takes one gradient a step, and treats each coordinate by itself. It runs compiled.

    A subclass needs only `update_coordinates`. Its state may hold arrays of the shape of `x`, and plain numbers that
    all runs share, such as a count of the steps. `update_numbers` changes those.
    """

    @property
    def takes_full_gradients(self) -> bool:
        """Whether a step asks for the whole cost's gradient, and not for a sample's."""
        return False

    def update_numbers(self, state: Any, step_size: float) -> Mapping[str, float]:
        """Return, by name, the plain numbers of `state` that change in this step of `step_size`.

        It runs before `update_coordinates`, which sees the new values. Any Python will do, but read no array.
        """
        return {}

    @abstractmethod
    def update_coordinates(self, state: Any, gradient: Callable[[Array], Array], step_size: float) -> State:
        """Return the state with its new arrays, as in `dataclasses.replace(state, x=...)`. Change no argument.

        Use arithmetic and the entry-by-entry functions of `namespace`, with `where` in place of `if` on arrays.
        A condition on plain numbers belongs in `update_numbers`.

        Args:
            state: What `init` or the last step returned, with this step's numbers.
            gradient: Gives the oracle's answer at a point of shape (runs, d). Call it once.
            step_size: This step's size, from the plan.
        """

    def update(self, state: Any, gradients: Gradients, step_size: float) -> State:
        """Return the next `state`: the numbers, then the arrays, on one of the `gradients` and with `step_size`."""
        if numbers := self.update_numbers(state, step_size):
            state = with_numbers(self, state, numbers)
        gradient = gradients.full_gradient if self.takes_full_gradients else gradients.sample().gradient
        following = self.update_coordinates(state, gradient, step_size)
        for name, number in numbers.items():
            if getattr(following, name, None) is not number:
                raise ContractError(
                    f"update_coordinates of {self} lost state.{name}, which update_numbers had set. "
                    "Return dataclasses.replace(state, x=...), with the new arrays alone."
                )
        return following

    def count_updates(self, calls: int, full_cost: int) -> int:
        """Return how many updates fit in `calls` oracle calls, when a full gradient costs `full_cost`."""
        return calls // full_cost if self.takes_full_gradients else calls


def with_numbers(method: CoordinateMethod, state: Any, numbers: Mapping[str, float]) -> Any:
    try:
        return replace(state, **numbers)
    except TypeError as error:
        raise ContractError(
            f"update_numbers of {method} must return a dict whose keys are fields of {type(state).__name__}: {error}."
        ) from None
