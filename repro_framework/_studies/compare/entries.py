"""Reads study.methods, whose entries are words of the command line: "adam algo.step=0.01,0.1"."""

import math
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from itertools import islice, product
from typing import Any

from ..._interfaces.algorithm import Algorithm
from ..._interfaces.errors import InputError
from ..._interfaces.fields import is_default, shorten
from ..._measurement.keys import construct
from ..._measurement.limits import MOST_ENTRIES
from ..._measurement.overrides import parse_override
from ..._measurement.spec import Spec
from ..._registry import installed

EXAMPLE = """For example, 'study.methods=[gd,adam,"gd algo.step=0.01,0.1"]'."""


@dataclass(frozen=True)
class Entry:
    """`method` is None where the entry keeps the command's own."""

    method: str | Algorithm | None
    settings: Mapping[str, Any]

    def applied_to(self, base: Spec) -> Spec:
        """The command's own algo keys hold for every method that has them, unless the entry sets them."""
        if isinstance(self.method, Algorithm):
            return replace(base, algo=self.method)
        algo = type(base.algo) if self.method is None else installed().find("algo", self.method)
        inherited = fields(algo if algo is type(base.algo) else Algorithm)
        changed = {}
        for group, cls, keys in (("algo", algo, inherited), ("oracle", type(base.oracle), fields(base.oracle))):
            given = {key.name: getattr(getattr(base, group), key.name) for key in keys}
            values = {key.name: given[key.name] for key in keys if not is_default(key, given[key.name])}
            values |= {key.partition(".")[2]: v for key, v in self.settings.items() if key.startswith(f"{group}.")}
            changed[group] = construct(cls, values, group)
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
        choices[key] = value.split(",") if key == "algo" else _values(word)
    if math.prod(map(len, choices.values())) > MOST_ENTRIES:
        raise InputError(f"It makes more than {MOST_ENTRIES} settings. List fewer values.")
    combinations = (dict(zip(choices, values, strict=True)) for values in product(*choices.values()))
    return [Entry(settings.pop("algo", None), settings) for settings in combinations]


def _values(word: str) -> list[Any]:
    text = word.partition("=")[2]
    if "." in text and set(text).isdisjoint(",[]") and text[-1].isalpha():
        return [text]  # a file's name, which may hold characters that Hydra takes only in quotes
    if not text or text.count("[") != text.count("]"):
        raise InputError(f"{shorten(word)} lacks a value or a bracket. {EXAMPLE}")
    override = parse_override(word)
    if override.is_interval_sweep():
        raise InputError(f"{shorten(word)} must list its values. {EXAMPLE}")
    values = override.sweep_iterator() if override.is_sweep_override() else [override.value()]
    return list(islice(values, MOST_ENTRIES + 1))
