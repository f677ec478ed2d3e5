"""Keeps the last few costs, since a study measures one problem many times. They are found by their content."""

import hashlib
from collections.abc import Callable, Hashable

from repro_framework import Dataset, Function

from ..files.file import File
from .datasets import BreastCancer, Diabetes, Digits
from .targets import Examples

_MOST_KEPT = 2
_kept: list[tuple[Hashable, Function]] = []  # the most recently used first


def cached(
    settings: Hashable, data: Dataset, read: Callable[[], Examples], build: Callable[[Examples], Function]
) -> Function:
    """`build(read())`, or an earlier result for the same settings and rows."""
    # Only these exact classes are known to give rows that follow from their keys and a file's bytes.
    if type(data) in (BreastCancer, Diabetes, Digits):
        return _find((settings, data), lambda: build(read()))
    if type(data) is File and (content := data.digest()) is not None:
        return _find((settings, data, content), lambda: build(read()))
    examples = read()
    return _find((settings, _digest(examples)), lambda: build(examples))


def _find(key: Hashable, build: Callable[[], Function]) -> Function:
    function = dict(_kept).get(key)
    if function is None:
        function = build()
    _kept[:] = [(key, function), *(entry for entry in _kept if entry[0] != key)][:_MOST_KEPT]
    return function


def _digest(examples: Examples) -> bytes:
    digest = hashlib.sha256(repr((examples.description, examples.training.notes)).encode())
    for table in (examples.training, examples.held_out):
        for array in (table.features, table.targets):
            digest.update(repr(array.shape).encode())
            digest.update(array.ravel().data)
    return digest.digest()
