"""From the traces of two runs of one seed to the first statement that got equal values and made different ones."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from .inside.repro_tracer import RETURNED, header

_INCIDENTAL = re.compile(
    r"(time|perf_counter|monotonic|process_time|default_timer)(_ns)?|(utc)?now|today|(str[fp]|c|local|gm|getm)time"
    r"|getpid|get_ident|uuid\d|token_hex|id|mk[ds]?temp|\w*Temporary\w+|getrusage|memory_\w+|l?stat"
)
_UNWRITTEN = re.compile(r"(new_)?empty(_like)?")  # memory that holds whatever was there
_LOGS = re.compile(r"p?print|debug|info|warn(ing)?|error|log(_\w+)?|add_scalars?|set_(postfix|description)")
_COLLECTS = ("append", "extend", "add", "update", "insert")


@dataclass(frozen=True)
class FirstDifference:
    """The `file` and `line` of the statement, and the `name` of the variable that differs after it."""

    file: str
    line: int
    name: str


def first_difference(first: Mapping[str, Any], second: Mapping[str, Any]) -> FirstDifference | None:
    """None if the runs had already parted where a difference first shows, as between two sampled visits."""
    code = _Code({key.rsplit("|", 3)[0] for key in first["records"]})
    passed: dict[tuple[str, str], FirstDifference] = {}  # by kind and name: where a harmless difference arose
    clocks: set[str] = set()  # the user's own functions that return one
    keys = [key for key in first["records"] if key in second["records"]]
    changes = [list(map(_differing, first["records"][key], second["records"][key])) for key in keys]
    last = {
        leaf: (key, leaf in after)
        for key, (_, after) in zip(keys, changes, strict=True)
        for leaf in first["records"][key][1]
    }

    def has_no_effect(tag: tuple[str, str]) -> bool:
        """It was read, and only by assignments that made equal values of it, as len() does of a list in any order."""
        effects = []
        for key, (stale, differing) in zip(keys, changes, strict=True):
            file, line, callee, _ = key.rsplit("|", 3)
            reader = code.statements[file, int(line)]
            if tag in map(_tag, stale) and tag[1] in reader.reads and reader.feeds != set():
                is_plain = (
                    isinstance(reader.node, ast.Assign | ast.AugAssign | ast.Return) and tag[1] not in reader.writes
                )
                effects.append(not is_plain or any(callee or _tag(leaf) != tag for leaf in differing))
        return bool(effects) and not any(effects)

    for key, (stale, differing) in zip(keys, changes, strict=True):
        file, line, callee, _ = key.rsplit("|", 3)
        statement = code.statements[file, int(line)]
        if any(_tag(leaf) not in passed and code.matters(leaf) for leaf in stale):
            return code.timed_branch(first["visits"], second["visits"])
        read = [tag for tag in map(_tag, stale) if tag in passed and (tag[0] == "array" or tag[1] in statement.words)]
        is_clocked = any(_INCIDENTAL.fullmatch(name) or name in clocks for name in statement.calls)
        for leaf in (leaf for leaf in differing if callee or leaf not in stale):
            kind, name = tag = _tag(leaf)
            here = FirstDifference(file, int(line), leaf.partition(" ")[2])
            origin = next((passed[tag] for tag in read if tag[0] == "number"), here)
            last_seen, still_differs = last[leaf]
            is_overwritten = not (still_differs or statement.is_loop or last_seen.startswith(f"{file}|{line}|"))
            is_harmless = (
                (kind != "array" and (is_clocked or bool(read) or tag in passed))
                or any(tag[0] == "array" for tag in read)
                or any(map(_UNWRITTEN.fullmatch, statement.calls))
                or not code.matters(leaf)
                or has_no_effect(tag)
                or (is_overwritten and name != RETURNED and leaf in first["records"][last_seen][0])
            )
            if not is_harmless:
                return origin
            passed.setdefault(tag, origin)
            if name == RETURNED:
                clocks.add(statement.function)
                del passed[tag]
    return None


def _differing(first: Mapping[str, int], second: Mapping[str, int]) -> list[str]:
    return [leaf for leaf, content in first.items() if second.get(leaf, content) != content]


def _tag(leaf: str) -> tuple[str, str]:
    """Its kind and its last name, by which it is known under any owner."""
    kind, _, path = leaf.partition(" ")
    return kind, re.split(r"[.\[]", path)[-1].rstrip("]")


class _Statement:
    def __init__(self, node: ast.stmt, function: str) -> None:
        self.node, self.function, self.is_loop, nodes = node, function, isinstance(node, ast.For), list(header(node))
        named = [part for part in nodes if isinstance(part, ast.Name | ast.Attribute)]
        self.reads = {_name(part) for part in named if isinstance(part.ctx, ast.Load)}
        self.writes = {_name(part) for part in named if isinstance(part.ctx, ast.Store)}
        self.calls = {_name(part.func) for part in nodes if isinstance(part, ast.Call)}
        self.words = self.reads | self.writes | {part.value for part in nodes if isinstance(part, ast.Constant)}

    @cached_property
    def feeds(self) -> set[str] | None:
        """The names that get what it reads, or None if that may go anywhere."""
        node = self.node
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign):
            return {_name(target) for target in getattr(node, "targets", None) or [getattr(node, "target", node)]}
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            called = node.value.func
            if _LOGS.fullmatch(_name(called)):
                return set()
            if isinstance(called, ast.Attribute) and called.attr in _COLLECTS:
                return {_name(called.value)}
        return None


def _name(node: ast.AST) -> str:
    """Empty if it has no one name."""
    if isinstance(node, ast.Subscript):
        return _name(node.value)
    return str(getattr(node, "id", None) or getattr(node, "attr", ""))


class _Code:
    def __init__(self, files: set[str]) -> None:
        self.statements: dict[tuple[str, int], _Statement] = {}
        self._all: list[_Statement] = []
        for file in files:
            self._add(file, ast.parse(Path(file).read_bytes()), "")
        self._written = {name for statement in self._all for name in statement.writes}
        self._known: dict[str, bool] = {}

    def _add(self, file: str, node: ast.AST, function: str) -> None:
        if isinstance(node, ast.stmt):
            self._all.append(_Statement(node, function))
            self.statements.setdefault((file, node.lineno), self._all[-1])
        for child in ast.iter_child_nodes(node):
            self._add(file, child, node.name if isinstance(node, ast.FunctionDef) else function)

    def matters(self, leaf: str) -> bool:
        """False only if the code shows that it goes nowhere but to a log."""
        variable, *attributes = re.sub(r"\[\w+]", "", leaf.partition(" ")[2]).split(".")
        name = next((name for name in reversed(attributes) if name in self._written), variable)
        if name not in self._known:
            self._known[name] = name == RETURNED or self._escapes(name, set())
        return self._known[name]

    def _escapes(self, name: str, seen: set[str]) -> bool:
        seen.add(name)
        for statement in self._all:
            if name in statement.reads:
                if statement.feeds is None or "" in statement.feeds:
                    return True
                if any(self._escapes(target, seen) for target in statement.feeds - seen):
                    return True
        return False

    def timed_branch(self, first: Mapping[str, int], second: Mapping[str, int]) -> FirstDifference | None:
        """A loop that the clock ends, and that went round a different number of times."""
        for (file, line), statement in self.statements.items():
            node, place = statement.node, f"{file}|{line}"
            leaves = isinstance(node, ast.If) and isinstance(node.body[-1], ast.Break | ast.Return)
            is_timed = (leaves or isinstance(node, ast.While)) and any(map(_INCIDENTAL.fullmatch, statement.calls))
            if is_timed and first.get(place) != second.get(place):
                return FirstDifference(file, line, "the number of rounds")
        return None
