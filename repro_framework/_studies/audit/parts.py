"""What one training run hands back, brought into one form."""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

import numpy as np

from ..._interfaces.arrays import HostArray
from ..._interfaces.errors import InputError

PartName: TypeAlias = Literal["parameters", "predictions", "labels"]
Parts: TypeAlias = dict[str, HostArray]

NAMES = ("parameters", "predictions", "labels", "losses", "score", "targets")


class Unusable(Exception):
    """A run's return value cannot be compared."""


def names_its_parts(returned: Any) -> bool:
    return isinstance(returned, Mapping) and any(name in returned for name in NAMES)


def parts_of(returned: Any, returns: PartName | None) -> Parts:
    """A mapping names its parts. Anything else is of the kind `returns`: unset, parameters if floats, else labels."""
    if names_its_parts(returned):
        if unknown := [str(name) for name in returned if name not in NAMES]:
            raise Unusable(f"It returned the key {unknown[0]}. The keys are: {', '.join(NAMES)}.")
        parts = {name: _flat(value) if name == "parameters" else _array(value) for name, value in returned.items()}
    elif returns in ("predictions", "labels"):
        parts = {returns: _array(returned)}
    else:
        values = _flat(returned)
        parts = {"parameters" if returns or values.dtype.kind == "f" else "labels": values}
    return {name: _checked(name, values) for name, values in parts.items()}


def targets_of(y: Any) -> HostArray:
    try:
        return parts_of({"targets": y}, None)["targets"]
    except Unusable:
        raise InputError("The targets must be one finite number or one word for each row.") from None


def _array(value: Any) -> HostArray:
    if hasattr(value, "detach"):  # a PyTorch tensor, which may need gradients or be on a GPU
        value = value.detach().cpu()
        value = (value.double() if value.is_floating_point() else value).numpy()
    array = np.array(value)  # a copy, since training may reuse its buffers
    if array.dtype.kind == "O" and array.ndim and all(isinstance(item, str) for item in array.flat):
        return array.astype(str)
    if array.dtype.kind not in "fiubUS":
        raise Unusable(f"It returned {type(value).__name__}. Return an array of weights, predictions or labels.")
    return array


def _flat(value: Any) -> HostArray:
    """Weights may come layer by layer, in a list or a mapping, whose order must not matter."""
    layers = [value[name] for name in sorted(value, key=str)] if isinstance(value, Mapping) else value
    if isinstance(layers, list | tuple) and not all(map(np.isscalar, layers)):
        return np.concatenate([_flat(layer) for layer in layers])
    return _array(layers).ravel()


def _checked(name: str, values: HostArray) -> HostArray:
    if name not in ("parameters", "score") and values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    dimensions = {"score": (0,), "predictions": (1, 2)}.get(name, (1,))
    if values.ndim not in dimensions or not values.size:
        wanted = "one number" if name == "score" else "one entry for each row, and at least one row"
        raise Unusable(f"Its {name} have shape {values.shape}, and must be {wanted}.")
    if name not in ("labels", "targets"):
        if values.dtype.kind in "US":
            raise Unusable(f"Its {name} are text. Return text as labels.")
        values = values.astype(float)
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise Unusable(f"Its {name} hold NaN or infinity, so the training diverged.")
    return values
