"""The variables that we set for our own libraries, and that must not reach a user's training."""

import os
from collections.abc import Mapping

_changed: dict[str, tuple[str | None, str]] = {}  # the user's value, and ours


def set_own_variables(values: Mapping[str, str]) -> None:
    for name, value in values.items():
        if os.environ.get(name) != value:
            _changed[name] = users_environment().get(name), value
            os.environ[name] = value


def users_environment() -> dict[str, str]:
    theirs = {name: before for name, (before, ours) in _changed.items() if os.environ.get(name) == ours}
    return {name: value for name, value in {**os.environ, **theirs}.items() if value is not None}
