"""A program written against a release keeps working.

surface.txt has one line for each thing that is promised. Lines are added, and never changed or removed.
"""

import dataclasses
import inspect
from pathlib import Path

from omegaconf import OmegaConf

import repro_framework
import repro_framework_plugins
from repro_framework._app.cli import _COMMANDS
from repro_framework._app.composition import CONFIG_DIR
from repro_framework._app.help import keys_of
from repro_framework._interfaces.fields import format_value
from repro_framework._measurement.result import Curves
from repro_framework._registry import installed
from repro_framework._registry.hooks import Hooks
from repro_framework._studies.attribute.report import Source
from repro_framework._studies.audit.breakdown import Flip
from repro_framework._studies.certify.report import Certified, Stop
from repro_framework._studies.compare.report import Method, Pair
from repro_framework._studies.scaling.fit import Point
from repro_framework._studies.tune.report import Choice

PINNED = set(Path(__file__).with_name("surface.txt").read_text().splitlines())
# These are read, and not made.
NAMES = ("Result", "Audit", "Fit", "Attribution", "Standings", "Tuning", "Certificate")
PARTS = (Curves, Flip, Point, Source, Method, Pair, Choice, Certified, Stop)
RESULTS = (*(getattr(repro_framework, name) for name in NAMES), *PARTS)


def signature(name, function):
    """The arguments that must be given, and then each optional one, with its place if it has one."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    required = [p for p in parameters if p.default is p.empty]
    written = (str(p.replace(annotation=p.empty)) + "=" * (p.kind is p.KEYWORD_ONLY) for p in required)
    yield f"{name}({', '.join(written)})"
    for place, p in enumerate(parameters):
        if p not in required:
            yield f"{name} takes {p.name}={p.default!r}" + f" at {place}" * (p.kind is not p.KEYWORD_ONLY)


def members(name, cls):
    own = [base for base in cls.__mro__ if base.__module__.startswith("repro_framework")]
    yield from (f"{name} is a {base.__name__}" for base in own[1:] if base.__name__ in repro_framework.__all__)
    if required := sorted(getattr(cls, "__abstractmethods__", ())):
        yield f"{name} needs {', '.join(required)}"
    if dataclasses.is_dataclass(cls) and cls not in (*RESULTS, repro_framework.StudyResult):
        yield from signature(name, cls)
    declared = [base for base in own if base is cls or base.__name__ not in repro_framework.__all__ or cls in RESULTS]
    for member in {key for base in declared for key in (*vars(base), *inspect.get_annotations(base))}:
        value = getattr(cls, member, None)
        if not member.startswith("_"):
            yield from signature(f"{name}.{member}", value) if inspect.isroutine(value) else [f"{name}.{member}"]


def python_api():
    for name in repro_framework.__all__:
        value = getattr(repro_framework, name)
        yield name
        if inspect.isfunction(value):
            yield from signature(name, value)
        elif inspect.isclass(value):
            yield from members(name, value)
    for cls in RESULTS:
        yield from members(cls.__name__, cls)
    for name in repro_framework_plugins.__all__:
        cls = getattr(repro_framework_plugins, name)
        if inspect.isfunction(cls):
            yield from signature(f"repro_framework_plugins.{name}", cls)
            continue
        if inspect.isabstract(cls):
            lines = members(f"repro_framework_plugins.{name}", cls)
            yield from (line for line in lines if " takes data=" not in line)  # its repr grows with Dataset's keys
            continue
        yield f"repro_framework_plugins.{name} is {cls.group}={cls.name}"
        yield next(signature(f"repro_framework_plugins.{name}", cls))


def command_line():
    yield from (f"command {name}" for name in _COMMANDS)
    for name in (name for name in vars(Hooks) if not name.startswith("_")):
        yield from signature(f"hook {name}", getattr(Hooks, name))
    top = OmegaConf.to_container(OmegaConf.load(CONFIG_DIR / "config.yaml"))
    yield from (f"key {key}={format_value(value)}" for key, value in top.items() if key not in ("defaults", "hydra"))
    choices = [entry for entry in top["defaults"] if isinstance(entry, dict)]
    yield from (f"default {k}={format_value(v)}" for entry in choices for k, v in entry.items() if "hydra" not in k)
    yield from (f"option {path.parent.name}={path.stem}" for path in CONFIG_DIR.glob("*/*.yaml"))
    for name, study in installed().studies().items():
        yield f"option study={name}"
        keys = [f"study.{key.name}={format_value(key.default)}" for key in dataclasses.fields(study)]
        yield from (f"study={name} takes {key}" for key in keys)
    for group in ("oracle", "fn", "algo", "metric", "data"):
        for name, entry in installed().options(group).items():
            if entry.component.__module__.startswith("repro_framework_plugins"):
                yield f"option {group}={name}"
                yield from (f"{group}={name} takes {key}" for key, _ in keys_of(entry.component))


def surface():
    return {*python_api(), *command_line()}


def test_every_promise_is_kept():
    assert sorted(PINNED - surface()) == []


def test_nothing_becomes_public_unnoticed():
    """If these lines are meant as promises, add them to surface.txt."""
    assert sorted(surface() - PINNED) == []
