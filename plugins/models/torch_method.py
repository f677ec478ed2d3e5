"""A PyTorch optimizer as a method."""

import copy
import inspect
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, cast

import numpy as np
import torch

from repro_framework import Algorithm, Array, Constants, Gradients, InputError, Plan, Setting, State, option

from .model import USE_AUDIT
from .naming import first_line, wrapper_class
from .torch_model import in_float64, tensor

# These treat each coordinate by itself, so one optimizer can step all runs. Any other may take a norm, which would
# mix the runs, so each run gets its own.
_BY_COORDINATE = ("ASGD", "Adadelta", "Adagrad", "Adam", "AdamW", "Adamax", "NAdam", "RAdam", "RMSprop", "Rprop", "SGD")
_NO_KEYS = ("lr", "foreach", "fused", "capturable", "differentiable", *dir(Algorithm))


@dataclass(frozen=True)
class TorchState(State):
    """The `optimizers` are made in the first update, which tells the shapes of the parameters."""

    optimizers: tuple[Any, ...] = ()


@dataclass(frozen=True, kw_only=True)
class TorchMethod(Algorithm):
    """A subclass has a field for each of the optimizer's plain arguments, and holds the others in `other_options`."""

    step: float | None = option(None, "the learning rate; unset, the optimizer's own", above=0, maximum=1e12)

    host_only = True
    optimizer_class: ClassVar[Any]
    other_options: ClassVar[Mapping[str, Any]]
    default_step: ClassVar[float]

    def __post_init__(self) -> None:
        super().__post_init__()
        self._optimizer([torch.zeros((2, 2), dtype=torch.float64)], self.step or self.default_step)

    def default_plan(self, setting: Setting, constants: Constants) -> Plan:
        return Plan(steps=np.full(setting.updates, self.default_step))

    def init(self, x0: Array) -> State:
        return TorchState(x0)

    def update(self, state: TorchState, gradients: Gradients, step_size: float) -> State:
        x, gradient = tensor(state.x), tensor(gradients.sample().gradient(state.x))
        if any(self.optimizer_class is getattr(torch.optim, name) for name in _BY_COORDINATE):
            groups = [([x], [gradient])]
        else:
            shapes = gradients.parameter_shapes
            groups = [(_split(own, shapes), _split(slope, shapes)) for own, slope in zip(x, gradient, strict=True)]
        with in_float64():
            if state.optimizers:
                optimizers = [_copy(old, new) for old, (new, _) in zip(state.optimizers, groups, strict=True)]
            else:
                optimizers = [self._optimizer(parameters, step_size) for parameters, _ in groups]
            random_state = torch.get_rng_state()
            for optimizer, group in zip(optimizers, groups, strict=True):
                self._step(optimizer, *group, step_size)
        if not torch.equal(random_state, torch.get_rng_state()):
            raise InputError(
                f"The optimizer of {self} draws random numbers, and only an oracle may, or the seed would not fix the "
                f"result. oracle=stochastic adds noise to the gradients. {USE_AUDIT}"
            )
        stepped = [np.concatenate([part.detach().numpy().ravel() for part in parameters]) for parameters, _ in groups]
        return TorchState(np.reshape(stepped, state.x.shape), tuple(optimizers))

    def _optimizer(self, parameters: list[Any], step_size: float) -> Any:
        options = {key.name: getattr(self, key.name) for key in fields(self) if key.name not in _NO_KEYS}
        try:
            return self.optimizer_class(parameters, lr=step_size, **options, **self.other_options)
        except Exception as error:
            raise InputError(f"The optimizer of {self} refuses its arguments. {first_line(error)}.") from error

    def _step(self, optimizer: Any, parameters: list[Any], gradients: list[Any], step_size: float) -> None:
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient
        for group in optimizer.param_groups:
            # As a scheduler would. An optimizer that adapts its own rate keeps it while the step stays the same.
            if group.get("planned_lr", step_size) != step_size:
                group["lr"] = step_size
            group["planned_lr"] = step_size
        try:
            optimizer.step()
        except Exception as error:
            raise InputError(
                f"The optimizer of {self} failed in a step. {first_line(error)}. A method sees dense gradients only, "
                f"and never the cost's value. {USE_AUDIT}"
            ) from error


def _split(point: Any, shapes: Sequence[tuple[int, ...]]) -> list[Any]:
    parts = point.split([math.prod(shape) for shape in shapes])
    return [part.reshape(shape).clone() for part, shape in zip(parts, shapes, strict=True)]


def _copy(optimizer: Any, parameters: list[Any]) -> Any:
    """The optimizer as it stands, but for these parameters. A state must not change, and a step works in place."""
    old = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    copies = {id(before): after for before, after in zip(old, parameters, strict=True)}
    for own in optimizer.state.values():  # deepcopy takes far longer for a tensor
        for value in own.values() if isinstance(own, dict) else ():
            if isinstance(value, torch.Tensor) and id(value) not in copies:
                copies[id(value)] = value.detach().clone()
    copies[id(optimizer)] = twin = object.__new__(type(optimizer))
    vars(twin).update(copy.deepcopy(vars(optimizer), copies))  # a copy of the optimizer itself drops its attributes
    return twin


def torch_method(cls: Any, name: str | None, options: dict[str, Any]) -> Algorithm:
    if not (isinstance(cls, type) and issubclass(cls, torch.optim.Optimizer)):
        raise InputError(f"from_torch_optimizer takes a class, such as torch.optim.Adam; got {cls!r:.80}.")
    closure = inspect.signature(cast(Any, cls).step).parameters.get("closure")
    if closure is not None and closure.default is closure.empty:
        raise InputError(f"{cls.__name__} needs the cost's value, and a method sees gradients only. {USE_AUDIT}")
    defaults = {key: argument.default for key, argument in inspect.signature(cls).parameters.items()}
    step = options.pop("lr", None)
    if not isinstance(default_step := defaults.get("lr") if step is None else step, int | float):
        raise InputError(f"Give from_torch_optimizer the learning rate of {cls.__name__} as a number: lr=0.01.")
    plain = {key: value for key, value in defaults.items() if key not in _NO_KEYS and _is_plain(value)}
    values = {key: options.pop(key) for key in plain if key in options and _is_plain(options[key])}
    keys = [
        (key, _type_of(default, values.get(key, default)), option(default, f"the argument {key} of {cls.__name__}"))
        for key, default in plain.items()
        if key not in options
    ]
    members = {"optimizer_class": cls, "other_options": options, "default_step": float(default_step)}
    summary = f"{cls.__name__} in PyTorch {torch.__version__}."
    method = wrapper_class(TorchMethod, name, f"torch_{cls.__name__.lower()}", summary, members, keys)
    return cast(Algorithm, method(step=step, **values))


def _is_plain(value: object) -> bool:
    """Whether it can be written on the command line."""
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, bool | int | str) or (isinstance(value, float) and math.isfinite(value))


def _type_of(default: object, given: object) -> Any:
    """A signature's default of 0 may stand for a float or an integer, so either is passed on as it is."""
    values = (default, given)
    if all(isinstance(value, bool) for value in values):
        return bool
    if all(isinstance(value, int | float) and not isinstance(value, bool) for value in values):
        return float if isinstance(default, float) else int | float
    if all(isinstance(value, tuple | list) for value in values):
        floats = all(isinstance(item, float) for item in cast(tuple[object, ...], default))
        return tuple[float, ...] if floats and default else tuple[Any, ...]
    return Any
