"""Reads study.methods, whose entries are words of the command line: "adam algo.step=0.01,0.1"."""

import json
import math
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from itertools import product
from typing import Any

from .._interfaces.algorithm import Algorithm
from .._interfaces.errors import InputError
from .._interfaces.fields import as_typed, is_default, shorten
from .._measurement.config import construct
from .._measurement.spec import Spec
from .._registry import installed

MOST_ENTRIES = 64
EXAMPLE = """For example, 'study.methods=[gd,adam,"gd algo.step=0.01,0.1"]'."""

_JSON_WORD = re.compile(r"true|false|null|-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?")


@dataclass(frozen=True)
class Entry:
    """`method` is None where the entry keeps the command's own."""

    method: str | None
    settings: Mapping[str, Any]

    @property
    def words(self) -> list[str]:
        return [f"{key}={as_typed(value)}" for key, value in self.settings.items()]

    def applied_to(self, base: Spec) -> Spec:
        """The command's own algo keys hold for every method that has them, unless the entry sets them."""
        registry = installed()
        algo = type(base.algo) if self.method is None else registry.find("algo", self.method)
        inherited = fields(algo if algo is type(base.algo) else Algorithm)
        changed = {}
        for group, cls, keys in (("algo", algo, inherited), ("oracle", type(base.oracle), fields(base.oracle))):
            given = {key.name: getattr(getattr(base, group), key.name) for key in keys}
            values = {key.name: given[key.name] for key in keys if not is_default(key, given[key.name])}
            values |= {key.partition(".")[2]: v for key, v in self.settings.items() if key.startswith(f"{group}.")}
            changed[group] = construct(cls, values, group, registry)
        return replace(base, **changed)


def entries_of(text: str) -> list[Entry]:
    """One entry for each combination of the values that commas separate."""
    try:
        words = shlex.split(text)
    except ValueError:
        raise InputError(f"A quote is not closed. {EXAMPLE}") from None
    if not words:
        raise InputError(f"An entry is empty. {EXAMPLE}")
    if "=" not in words[0]:
        words[0] = f"algo={words[0]}"
    choices: dict[str, list[Any]] = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not equals:
            raise InputError(f"After the method's name, write settings as key=value. {EXAMPLE}")
        if key != "algo" and not key.startswith(("algo.", "oracle.")):
            raise InputError(
                f"An entry may set only algo and the keys under algo and oracle, so that all meet one problem at "
                f"equal oracle calls. Set {shorten(key)} outside study.methods."
            )
        if key == "oracle.adversary":
            raise InputError("Every entry meets the same adversary. Set oracle.adversary outside study.methods.")
        choices[key] = value.split(",") if key == "algo" else _values(word, value)
    if math.prod(map(len, choices.values())) > MOST_ENTRIES:
        raise InputError(f"It makes more than {MOST_ENTRIES} settings. List fewer values.")
    combinations = (dict(zip(choices, values, strict=True)) for values in product(*choices.values()))
    return [Entry(settings.pop("algo", None), settings) for settings in combinations]


def _values(word: str, text: str) -> list[Any]:
    quoted = re.sub(r"[^\[\],]+", lambda item: item[0] if _JSON_WORD.fullmatch(item[0]) else json.dumps(item[0]), text)
    try:
        values: list[Any] = json.loads(f"[{quoted}]")
    except (ValueError, RecursionError):
        values = []
    if not values:
        raise InputError(f"{shorten(word)} lacks a value or a bracket. {EXAMPLE}")
    return values
