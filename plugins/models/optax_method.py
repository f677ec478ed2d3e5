"""An optax transformation as a method. jax.vmap gives each run a state of its own, so norms stay within a run."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count
from typing import Any, ClassVar, cast

import jax
import numpy as np

from repro_framework import Algorithm, Array, Constants, Gradients, InputError, Plan, Setting, State, option

from .jax_support import as_point, as_tree, in_float64
from .model import USE_AUDIT
from .naming import first_line, wrapper_class

_SHARED_KEY = (
    "The transformation holds a random key, which is the same in all runs. The deviation leaves out what other keys "
    f"would add. {USE_AUDIT}"
)
_numbers = count(1)


@dataclass(frozen=True)
class OptaxState(State):
    """`inner` is made in the first update, which tells the shapes of the parameters."""

    inner: Any = None


@dataclass(frozen=True, kw_only=True)
class OptaxMethod(Algorithm):
    step: float | None = option(None, "multiplies the transformation's updates; unset, 1", above=0, maximum=1e12)

    host_only = True
    _after_step_size = " (a factor on the transformation's own learning rate)"
    transformation: ClassVar[Any]
    warnings: ClassVar[tuple[str, ...]]

    def default_plan(self, setting: Setting, constants: Constants) -> Plan:
        return Plan(steps=np.ones(setting.updates))

    def plan(self, setting: Setting, constants: Constants) -> Plan:
        warnings = self.warnings
        if self.step not in (None, 1):
            warnings += ("algo.step multiplies the transformation's own learning rate, and does not replace it.",)
        return replace(super().plan(setting, constants), warnings=warnings)

    def init(self, x0: Array) -> State:
        return OptaxState(x0)

    def update(self, state: OptaxState, gradients: Gradients, step_size: float) -> State:
        gradient, shapes = gradients.sample().gradient(state.x), gradients.parameter_shapes
        init, update = _vectorised(self.transformation, shapes, getattr(shapes, "structure", None))
        try:
            with in_float64():
                change, inner = update(gradient, init(state.x) if state.inner is None else state.inner, state.x)
        except Exception as error:
            raise InputError(
                f"The optax transformation of {self} failed on parameters of the shapes {tuple(shapes)}. "
                f"{first_line(error)}. A method sees gradients only, so one that needs the cost's value, as a line "
                f"search does, cannot run. {USE_AUDIT}"
            ) from error
        return OptaxState(state.x + step_size * np.asarray(change), inner)


@lru_cache(maxsize=64)
def _vectorised(
    transformation: Any, shapes: tuple[tuple[int, ...], ...], structure: Any
) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """`structure` tells apart two pytrees whose leaves have the same shapes."""

    def update(gradient: Any, inner: Any, point: Any) -> tuple[Any, Any]:
        changes, inner = transformation.update(as_tree(gradient, shapes), inner, as_tree(point, shapes))
        return as_point(changes), inner

    return jax.jit(jax.vmap(lambda point: transformation.init(as_tree(point, shapes)))), jax.jit(jax.vmap(update))


def optax_method(transformation: Any, name: str | None) -> Algorithm:
    if not all(callable(getattr(transformation, part, None)) for part in ("init", "update")):
        raise InputError(
            f"from_optax takes a GradientTransformation, such as optax.adam(0.01); got {transformation!r:.80}."
        )
    members = {"transformation": transformation, "warnings": (_SHARED_KEY,) if _holds_a_key(transformation) else ()}
    # A transformation has no name and no keys, so without the number a comparison could not tell two apart.
    default_name = f"optax_{next(_numbers)}"
    return cast(Algorithm, wrapper_class(OptaxMethod, name, default_name, "An optax transformation.", members)())


def _holds_a_key(transformation: Any) -> bool:
    try:
        leaves = jax.tree.leaves(jax.eval_shape(transformation.init, np.zeros(3, np.float32)))
    except Exception:  # it is written for one pytree
        return False
    is_old_key = (leaf.dtype == np.uint32 and leaf.shape == (2,) for leaf in leaves)
    return any(jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key) for leaf in leaves) or any(is_old_key)
