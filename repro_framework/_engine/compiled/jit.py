"""Compiles a loop together with the formulas that it calls, and keeps the result on disk.

Numba's cache notices edits only to the loop's own file. So each loop is cached under a name made from the code of all
that it reaches. That also keeps processes that compile different loops at once out of each other's index files.

FunctionCache, `_cache`, `_nrt` and `no_cfunc_wrapper` are private to Numba, so pyproject.toml bounds its version.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any, TypeVar

import numba
from llvmlite.binding import get_host_cpu_name
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

_Function = TypeVar("_Function", bound=Callable[..., Any])

_known: set[object] = set()
_loops: dict[str, Any] = {}


class _ForgivingCache(FunctionCache):
    """Numba's own fails the run on a full disk or a damaged file, where compiling again would do."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)  # type: ignore[no-untyped-call]
        except Exception:
            with suppress(OSError):
                self.flush()  # type: ignore[no-untyped-call]
            return None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(Exception):
            super().save_overload(*arguments)  # type: ignore[no-untyped-call]


def compiled(loop: Callable[..., Any]) -> Any:
    """`loop`, compiled on its first call. It counts no references, so it can make no list or array."""
    reached = list(_dependencies(loop, set()))
    code = [_fingerprint(item) for item in reached]
    name = hashlib.sha256(repr([code, get_host_cpu_name()]).encode()).hexdigest()[:20]
    if name not in _loops:
        for item in reached[1:]:
            if isinstance(item, FunctionType):
                _register(item)
        loop.__qualname__ = f"{loop.__name__}_{name}"
        options: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
        _loops[name] = numba.njit(nogil=True, **options)(loop)
        with suppress(RuntimeError):  # there is no folder to write to
            _loops[name]._cache = _ForgivingCache(loop)  # type: ignore[no-untyped-call]
    return _loops[name]


def in_any_order(formula: _Function) -> _Function:
    """Lets the compiler reorder this formula's sums. The order is then fixed, and the same for every run."""
    _register(formula, fastmath={"reassoc", "contract"})
    return formula


def _register(formula: Callable[..., Any], **options: Any) -> None:
    if formula not in _known:
        _known.add(formula)
        register_jitable(error_model="numpy", forceinline=True, _nrt=False, **options)(formula)


def _dependencies(item: object, seen: set[int]) -> Iterator[object]:
    """`item`, and the functions and constants that it names, at any depth."""
    yield item
    if isinstance(item, FunctionType) and id(item) not in seen:
        seen.add(id(item))
        named = [item.__globals__[name] for name in item.__code__.co_names if name in item.__globals__]
        for value in (*named, *(cell.cell_contents for cell in item.__closure__ or ())):
            yield from _dependencies(value, seen)


def _fingerprint(item: object) -> object:
    if isinstance(item, FunctionType):
        return _fingerprint(item.__code__), item.__defaults__
    if isinstance(item, CodeType):
        return item.co_code, item.co_names, item.co_varnames, [_fingerprint(constant) for constant in item.co_consts]
    return item
