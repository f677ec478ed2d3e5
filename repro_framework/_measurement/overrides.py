"""The command line's grammar, which is Hydra's: reading one key=value, and writing one."""

import json
import re
from collections.abc import Mapping
from typing import Any

from .._interfaces.errors import InputError
from .._interfaces.fields import format_value


def parse_override(word: str) -> Any:
    """Hydra's Override."""
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException

    try:
        return OverridesParser.create().parse_overrides([word])[0]
    except HydraException:
        raise InputError(f"Cannot read {word}. Write key=value, and quote a value with special characters.") from None


def format_overrides(settings: Mapping[str, Any]) -> list[str]:
    """Words that read back as these settings."""
    needs_quotes = (key for key, value in settings.items() if isinstance(value, str) and re.search(r"[^\w./-]", value))
    quoted = {key: json.dumps(settings[key], ensure_ascii=False) for key in needs_quotes}
    return [f"{key}={quoted.get(key) or format_value(value)}" for key, value in settings.items()]
