"""Typed results to JSON and back, for result.json and for the journal."""

import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

Record: TypeAlias = dict[str, Any]

NOT_STORED = {"stored": "never"}
"""The metadata of a field that is no part of the JSON."""

STORED_IF_SET = {"stored": "if set"}

_Type = TypeVar("_Type")


def to_jsonable(value: Any, strict: bool = True) -> Any:
    """Strict JSON has no NaN or infinity, so they become null."""
    if is_dataclass(value) and not isinstance(value, type):
        stored = {field: getattr(value, field.name) for field in fields(value) if field.metadata != NOT_STORED}
        value = {field.name: item for field, item in stored.items() if item or field.metadata != STORED_IF_SET}
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): to_jsonable(item, strict) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_jsonable(item, strict) for item in value]
    if strict and isinstance(value, float) and not math.isfinite(value):
        return None
    return value if isinstance(value, str | int | float | None) else repr(value)


def from_jsonable(value: Any, kind: type[_Type]) -> _Type:
    """Fields that `kind` lacks are passed over, and a null where a number must stand becomes NaN."""
    return cast(_Type, _converter().structure(value, kind))


@cache
def _converter() -> Any:
    from cattrs import Converter

    converter = Converter(detailed_validation=False, structure_fallback_factory=lambda kind: lambda value, _: value)
    converter.register_structure_hook(float, lambda value, _: math.nan if value is None else value + 0)  # refuses text
    converter.register_structure_hook(np.ndarray, lambda value, _: np.asarray(value))
    return converter
