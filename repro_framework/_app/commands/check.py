"""`check`: the conformance suite, on the chosen components or on all."""

from dataclasses import replace
from typing import Any

from ..._conformance.suite import outcomes
from ..._interfaces.component import Component
from ..._interfaces.errors import InputError
from ..._measurement.keys import construct
from ..._registry import COMPONENT_GROUPS, Registry
from ..._results.render import paragraph
from ..composition import parse_value


def check_components(args: list[str], registry: Registry) -> int:
    components, failed = _chosen(args, registry) or _by_default(registry), 0
    for component in components:
        results = list(outcomes(component))
        failures = [result for result in results if result.verdict == "failed"]
        passed = ", ".join(result.check for result in results if result.verdict == "passed")
        print(f"{'FAILED' if failures else 'ok':8}{component}" + (f"  (passed: {passed})" if passed else ""))
        for result in failures or (result for result in results if result.verdict == "skipped"):
            print(paragraph(f"{result.check} {result.verdict}: {result.message}", " " * 10))
        failed += bool(failures)
    print(f"\n{len(components) - failed} of {len(components)} components conform.")
    return int(bool(failed or (registry.failures and not args)))


def _by_default(registry: Registry) -> list[Component]:
    """Those of the loose files if any were given, and otherwise all."""
    entries = [entry for group in COMPONENT_GROUPS for entry in registry.options(group).values()]
    loose = [entry for entry in entries if entry.origin in registry.files.values()]
    return [entry.component() for entry in loose or entries]


def _chosen(args: list[str], registry: Registry) -> list[Component]:
    choices: list[tuple[str, str]] = []
    values: dict[str, dict[str, Any]] = {}
    for word in args:
        key, equals, text = word.partition("=")
        group, *_, field = key.split(".") if "." in key else (key, "")
        if not equals or group not in COMPONENT_GROUPS:
            raise InputError(f"check takes options and their keys, as in: check algo=gd algo.step=0.1. Got {word}.")
        if field:
            values.setdefault(group, {})[field] = parse_value(word)
        else:
            choices += [(group, name) for name in text.strip("[]").split(",")]
    if lacking := sorted(values.keys() - {group for group, _ in choices}):
        raise InputError(f"check has keys for {lacking[0]}, but no option. Add {lacking[0]}=NAME.")
    chosen = [construct(registry.find(group, name), values.get(group, {}), group) for group, name in choices]
    data = next((component for component in chosen if component.group == "data"), None)
    return [replace(one, data=data) if data and hasattr(one, "data") else one for one in chosen]
