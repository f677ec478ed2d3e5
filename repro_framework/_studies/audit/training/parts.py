"""What one training run hands back, brought into one form. Numbers keep their precision."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, TypeAlias

import numpy as np

from ...._interfaces.arrays import HostArray
from ...._interfaces.errors import InputError

PartName: TypeAlias = Literal["parameters", "predictions", "labels"]
Parts: TypeAlias = dict[str, Any]

NAMES = ("parameters", "predictions", "labels", "losses", "score", "targets")
_LARGEST = 1e100  # the square of a difference of squares must not overflow


class Unusable(Exception):
    """A run failed, or what it returned cannot be compared."""


def names_its_parts(returned: Any) -> bool:
    return isinstance(returned, Mapping) and any(name in returned for name in NAMES)


def parts_of(returned: Any, returns: PartName | None) -> Parts:
    """A mapping names its parts. Anything else is of the kind `returns`: unset, parameters if floats, else labels.

    Parameters keep their shape if they are one array, and are otherwise joined into a flat one.
    """
    if names_its_parts(returned):
        if unknown := [str(name) for name in returned if name not in NAMES]:
            raise Unusable(f"It returned the key {unknown[0]}. The keys are: {', '.join(NAMES)}.")
        given = {name: value for name, value in returned.items() if value is not None}
        parts = {name: _weights(value) if name == "parameters" else _array(value) for name, value in given.items()}
    elif returns in ("predictions", "labels"):
        parts = {returns: _array(returned)}
    else:
        values = _weights(returned)
        parts = {"parameters": values} if returns or values.dtype.kind == "f" else {"labels": values.ravel()}
    return {name: _checked(name, values) for name, values in parts.items()}


def targets_of(y: Any) -> HostArray:
    try:
        return np.asarray(parts_of({"targets": y}, None)["targets"])
    except Unusable:
        raise InputError("The targets must be finite numbers or words, with one entry for each row.") from None


def _array(value: Any) -> HostArray:
    if hasattr(value, "detach"):  # a PyTorch tensor, which may need gradients or be on a GPU
        value = value.detach().cpu()
        value = (value.float() if "bfloat16" in str(value.dtype) or "float8" in str(value.dtype) else value).numpy()
    try:
        array = np.array(value.toarray() if hasattr(value, "toarray") else value)  # a copy: buffers may be reused
    except ValueError:
        raise Unusable(
            "It returned rows of different lengths. Join them into one, or pad the targets with -100."
        ) from None
    if array.dtype.kind == "O" and array.ndim and all(isinstance(item, str) for item in array.flat):
        return array.astype(str)
    if array.dtype.type.__module__.startswith("ml_dtypes"):  # bfloat16 and the like, which .npy cannot hold
        return array.astype(np.float32)
    if array.dtype.kind not in "fiubUS":
        raise Unusable(f"It returned {type(value).__name__}. Return an array of weights, predictions or labels.")
    return array


def _weights(value: Any) -> HostArray:
    """Tied weights count once, and a counter among real numbers, such as num_batches_tracked, not at all."""
    leaves = list(_leaves(value))
    layers = [_array(leaf) for leaf in {_place(leaf, index): leaf for index, leaf in enumerate(leaves)}.values()]
    if any(layer.dtype.kind == "f" for layer in layers):
        layers = [layer for layer in layers if layer.dtype.kind == "f" or layer.size > 1]
    if not layers:
        raise Unusable(f"It returned {type(value).__name__}. Return an array of weights, predictions or labels.")
    return layers[0] if len(layers) == 1 else np.concatenate([layer.ravel() for layer in layers])


def _leaves(value: Any) -> Iterator[Any]:
    """Weights may come layer by layer, in a list or a mapping, whose order must not matter."""
    value = value.state_dict() if hasattr(value, "state_dict") else value
    value = list(value) if isinstance(value, Iterator) else value
    if isinstance(value, list) and value and all(isinstance(v, tuple) and isinstance(v[0], str) for v in value):
        value = dict(value)  # named_parameters()
    layers = [value[name] for name in sorted(value, key=str)] if isinstance(value, Mapping) else value
    if isinstance(layers, list | tuple) and not all(map(np.isscalar, layers)):
        for layer in layers:
            yield from _leaves(layer)
    elif layers is not None:
        yield layers


def _place(layer: Any, index: int) -> object:
    """Equal for two views of the same memory."""
    if hasattr(layer, "data_ptr"):
        return layer.data_ptr(), layer.numel()
    return (layer.ctypes.data, layer.size) if isinstance(layer, np.ndarray) and layer.size > 1 else index


def _checked(name: str, values: HostArray) -> HostArray:
    if name not in ("parameters", "score") and values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    values = np.atleast_1d(values) if name == "parameters" else values
    if (values.ndim == 0) != (name == "score") or not values.size:
        wanted = "one number" if name == "score" else "one entry for each row, and at least one row"
        raise Unusable(f"Its {name} have shape {values.shape}, and must be {wanted}.")
    if name not in ("labels", "targets") and values.dtype.kind != "f":
        if values.dtype.kind in "US":
            raise Unusable(f"Its {name} are text. Return text as labels.")
        values = values.astype(float)
    if values.dtype.kind == "f":
        # The logarithm of a probability of 0 is no divergence, if the row has another class.
        has_classes = name == "predictions" and values.ndim > 1 and np.isfinite(values.max(axis=-1)).all()
        judged = values[values != -np.inf] if has_classes else values
        size = max(float(judged.max()), -float(judged.min()))
        if not np.isfinite(size):
            raise Unusable(f"Its {name} hold NaN or infinity, so the training diverged.")
        if size > _LARGEST:
            raise Unusable(f"Its {name} reach {size:.0e}, so the training diverged.")
    return values
