"""Hashes the variables that each statement of the user's files names, before and after its 1st, 2nd, 4th ... visit."""

import ast
import inspect
import json
import os
import random
import re
import sys
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path, PurePath
from types import FrameType, FunctionType, ModuleType
from typing import Any

RETURNED = "the returned value"
_MOST_OBJECTS, _MOST_KEYS, _DEEPEST = 50_000, 50, 12
_TIMINGS = re.compile(r"time|elapsed|duration", re.IGNORECASE)  # such as a search's mean_fit_time
_NO_DATA = ("logging", "threading", "multiprocessing", "tqdm", "_io", "matplotlib", "mlflow", "wandb", "builtins")


def header(statement: ast.AST) -> Iterator[ast.AST]:
    """Its nodes, without those of the statements inside it."""
    yield statement
    for child in ast.iter_child_nodes(statement):
        if not isinstance(child, ast.stmt | ast.ExceptHandler):
            yield from header(child)


class Tracer:
    def __init__(self, is_users: Callable[[str], bool]) -> None:
        self.is_users, self.records = is_users, dict[str, Any]()
        self.visits: Counter[str] = Counter()
        self.stack: list[_Frame] = []
        self._files: dict[str, dict[int, tuple[str, frozenset[str]]]] = {}
        self._process = os.getpid()
        sys.settrace(self._enter)

    def save(self, folder: Path) -> None:
        sys.settrace(None)
        if os.getpid() == self._process:
            (folder / "trace.json").write_text(json.dumps({"records": self.records, "visits": self.visits}))

    def is_sampled(self, place: str) -> bool:
        self.visits[place] += 1
        return self.visits[place].bit_count() == 1

    def hashes(self, variables: dict[str, Any], words: frozenset[str]) -> dict[str, int]:
        found = _Hashes(self.is_users, words)
        for name, value in variables.items():
            found.add(name, value)
        return found.leaves

    def _enter(self, frame: FrameType, event: str, argument: object) -> Any:
        code = frame.f_code
        if code.co_filename not in self._files:
            self._files[code.co_filename] = self._statements(code.co_filename)
        if not self._files[code.co_filename] or (code.co_name[0] == "<" and code.co_name != "<module>"):
            return None
        caller = self.stack[-1] if self.stack and code.co_flags & inspect.CO_OPTIMIZED else None
        if caller and caller.before is not None and self.is_sampled(call := f"{caller.place}|{code.co_name}"):
            # What differs in the arguments was made by the caller's statement.
            given = {name: frame.f_locals.get(name) for name in inspect.getargs(code).args if name != "self"}
            self.records[f"{call}|{self.visits[call]}"] = (caller.before, self.hashes(given, frozenset()))
        self.stack.append(_Frame(self, self._files[code.co_filename]))
        return self.stack[-1].step

    def _statements(self, file: str) -> dict[int, tuple[str, frozenset[str]]]:
        """For each line, the place of its statement and the names in that."""
        found: dict[int, tuple[str, frozenset[str]]] = {}
        with suppress(OSError, SyntaxError, ValueError):
            for statement in ast.walk(ast.parse(Path(file).read_bytes())) if self.is_users(file) else ():
                if isinstance(statement, ast.stmt):
                    nodes = list(header(statement))
                    names = {getattr(node, "id", None) or getattr(node, "attr", "") for node in nodes}
                    names |= {statement.name} if isinstance(statement, ast.FunctionDef) else set()
                    for line in {node.lineno for node in nodes if hasattr(node, "lineno")}:
                        place, known = found.get(line, (f"{Path(file).absolute()}|{statement.lineno}", frozenset()))
                        found[line] = place, known | names
        return found


class _Frame:
    def __init__(self, tracer: Tracer, statements: dict[int, tuple[str, frozenset[str]]]) -> None:
        self._tracer, self._statements = tracer, statements
        self.place, self._names, self._visit = "", frozenset[str](), 0
        self.before: dict[str, int] | None = None

    def step(self, frame: FrameType, event: str, argument: object) -> Any:
        place, names = self._statements.get(frame.f_lineno, (self.place, self._names))
        if event == "return" or (event == "line" and place != self.place):
            if self.before is not None:
                after = self._hashes(frame, {RETURNED: argument} if event == "return" else {})
                self._tracer.records[f"{self.place}||{self._visit}"] = (self.before, after)
            self.place, self._names, self.before = place, names, None
            if event == "return":
                self._tracer.stack.pop()
            elif self._tracer.is_sampled(place):
                self.before, self._visit = self._hashes(frame, {}), self._tracer.visits[place]
        return self.step

    def _hashes(self, frame: FrameType, more: dict[str, object]) -> dict[str, int]:
        scopes = (frame.f_globals, frame.f_locals)
        named = {name: scope[name] for name in sorted(self._names) for scope in scopes if name in scope}
        return self._tracer.hashes(named | more, self._names)


class _Hashes:
    """`leaves` has a hash for each "kind path", such as "array self.weights" or "number log[seconds]".

    Of a library's object only the arrays and generators count: the rest of it is mostly clocks, handles and counters.
    """

    def __init__(self, is_users: Callable[[str], bool], words: frozenset[str]) -> None:
        self.leaves: dict[str, int] = {}
        self._is_users, self._words, self._left = is_users, words, 0
        self._seen: dict[int, object] = {}

    def add(self, name: str, value: object) -> None:
        self._seen, self._left = {}, _MOST_OBJECTS
        self._walk(name, value, 0, False)

    def _leaf(self, kind: str, path: str, content: Any) -> None:
        content = content.encode(errors="replace") if isinstance(content, str) else content
        self.leaves[f"{kind} {path}"] = zlib.crc32(content, self.leaves.get(f"{kind} {path}", 0))

    def _walk(self, path: str, value: Any, depth: int, in_library: bool) -> None:
        self._left -= 1
        if self._left < 0 or depth > _DEEPEST or value is None:
            return
        if isinstance(value, str | bytes | bytearray | PurePath):
            if not in_library or len(str(value)) > 1000:  # a booster's state is one long text
                self._leaf("array" if in_library else "text", path, re.sub(r"0x[0-9a-f]{6,}", "", repr(value)))
        elif isinstance(value, int | float | complex) or type(value).__module__ == "datetime":
            if not in_library:
                self._leaf("number", path, repr(value))
        elif id(value) not in self._seen:
            self._seen[id(value)] = value
            with suppress(Exception):  # what cannot be read is not compared
                for suffix, part, is_library in self._parts(path, value, in_library):
                    self._walk(path if in_library else path + suffix, part, depth + 1, in_library or is_library)

    def _parts(self, path: str, value: Any, in_library: bool) -> Iterator[tuple[str, object, bool]]:
        kind = type(value)
        package = kind.__module__.partition(".")[0]
        if isinstance(value, list | tuple):
            yield from (("", item, False) for item in value)
        elif isinstance(value, set | frozenset):
            yield from (("", item, False) for item in sorted(value, key=repr))
        elif isinstance(value, dict):
            for key, item in value.items():
                if not (in_library and isinstance(key, str) and _TIMINGS.search(key)):
                    is_named = len(value) <= _MOST_KEYS and isinstance(key, str) and key.isidentifier()
                    yield from (("", key, False), (f"[{key}]" if is_named else "", item, False))
        elif isinstance(value, ModuleType | type | FunctionType):
            file = value.__code__.co_filename if isinstance(value, FunctionType) else self._file_of(value)
            if self._is_users(file):
                yield "", getattr(value, "__defaults__", None), False
                yield from ((f".{key}", item, False) for key, item in vars(value).items() if key in self._words)
        elif (state := _generator_state(value)) is not None:
            self._leaf("array", path, repr(state))
        elif package == "pandas" and hasattr(value, "index"):
            yield from (("", part, False) for part in (sys.modules["pandas"].util.hash_pandas_object(value).values,))
            self._leaf("array", path, repr(list(getattr(value, "columns", ()))))
        elif hasattr(kind, "__array__"):
            self._array(path, value.detach().cpu().double() if package == "torch" else value, in_library)
        elif self._is_users(self._file_of(kind)):
            yield from ((f".{key}", item, False) for key, item in vars(value).items())
        elif package in ("argparse", "types"):
            yield "", vars(value), False
        elif package not in _NO_DATA:
            is_opaque = not hasattr(value, "__dict__") or kind.__name__ == "Booster"
            yield "", value.__getstate__() if is_opaque else vars(value), True

    def _array(self, path: str, value: Any, in_library: bool) -> None:
        numpy = sys.modules["numpy"]
        array = numpy.asarray(value)
        if array.ndim == 0 and in_library:
            return
        for part in [array[name] for name in array.dtype.names] if array.dtype.names else [array]:  # not the padding
            if part.dtype.hasobject:
                self._leaf("array", path, re.sub(r"0x[0-9a-f]{6,}", "", repr(part.tolist())))
            else:
                self._leaf("array" if array.ndim else "number", path, numpy.ascontiguousarray(part).view("u1"))

    def _file_of(self, value: Any) -> str:
        module = value if isinstance(value, ModuleType) else sys.modules.get(value.__module__)
        return vars(module).get("__file__") or "<none>" if module else "<none>"


def _generator_state(value: Any) -> object:
    kind = type(value)
    if isinstance(value, random.Random):
        return value.getstate()
    if kind.__module__.startswith("numpy.random") and kind.__name__ == "Generator":
        return value.bit_generator.state
    if kind.__module__.startswith(("numpy.random", "torch")) and kind.__name__ in ("RandomState", "Generator"):
        state = value.get_state()
        return (state[1].tolist(), state[2]) if isinstance(state, tuple) else state.tolist()
    return None
