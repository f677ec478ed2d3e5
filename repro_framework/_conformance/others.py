"""What any component's definition and a Dataset must do."""

import inspect
from dataclasses import fields
from typing import Any, ClassVar, cast, get_origin

import numpy as np

from .._interfaces.arrays import is_sparse
from .._interfaces.component import Component, summary
from .._interfaces.dataset import Dataset
from .._interfaces.errors import InputError
from .._interfaces.fields import field_types, is_default
from .fixtures import NotApplicable, require


def definition(component: Component) -> None:
    cls, keys = type(component), {field.name for field in fields(component)}
    for name, kind in field_types(cast(type, cls)).items():
        is_key = name in keys or ClassVar in (kind, get_origin(kind))
        require(is_key, f"{name} is annotated, but is no config key. Put @dataclass(frozen=True) above {cls.__name__}.")
    for key in keys:
        require(key not in ("name", "group", "defaults"), f"{key} cannot be a config key. Remove its annotation.")
        is_method = inspect.isroutine(vars(cls).get(key))
        require(not is_method, f"{key} is a config key, so it cannot be a method. An Algorithm's method is update.")
    require(summary(cls), f"Give {cls.__name__} a docstring. Its first line is the description in --help.")


def rows(data: Dataset) -> None:
    try:
        table, again = data.load(), data.load()
    except InputError as error:
        if all(is_default(key, getattr(data, key.name)) for key in fields(data)):  # such as data=file without a path
            raise NotApplicable(str(error)) from None
        raise
    features, targets = table.features, table.targets
    matching = np.ndim(features) == 2 and np.shape(targets) == np.shape(features)[:1]
    require(
        matching,
        f"load() gives shapes {np.shape(features)} and {np.shape(targets)}. Return (rows, columns) and (rows,).",
    )
    both: list[Any] = [features, again.features]
    values, others = (one.tocsr().data if is_sparse(one) else one for one in both)
    if not np.isfinite(values).all():  # its split may fill the gaps
        parts = [part.features.data if is_sparse(part.features) else part.features for part in data.split(table)]
        finite = all(np.isfinite(part).all() for part in parts)
        require(finite, "load() gives features that are NaN or infinite. Fix or drop those rows.")
    same = np.array_equal(values, others, equal_nan=True) and np.array_equal(targets, again.targets)
    require(same, "load() gives other rows each time. Use a generator with a fixed seed.")
