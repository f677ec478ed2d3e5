"""A training that is a command. It is split into arguments, and never given to a shell."""

import json
import re
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...._interfaces.errors import InputError
from ...._interfaces.fields import format_value
from .calls import SUFFIX, Description
from .parts import Unusable
from .processes import INSIDE
from .saved import SUFFIXES

_PLACEHOLDER = re.compile(r"\{([A-Za-z_]\w*)\}")
_EXAMPLE = """'study.command="python train.py --seed {seed} --out {out}"'"""


class Command:
    def __init__(self, text: str) -> None:
        try:
            self.arguments = shlex.split(text)
        except ValueError:
            raise InputError(f"study.command has a quote that is not closed. Write it as in {_EXAMPLE}.") from None
        self.placeholders = list(dict.fromkeys(_PLACEHOLDER.findall(text)))
        if operators := [word for word in self.arguments if word in ("|", "||", "&&", ";", ">", ">>", "<", "2>&1")]:
            raise InputError(
                f"study.command is not given to a shell, so {operators[0]} cannot work. Put it in a script."
            )
        if "out" not in self.placeholders:
            raise InputError(f"study.command must write its result to the folder {{out}}, as in {_EXAMPLE}.")
        if not shutil.which(self.arguments[0]):
            fix = "Put env before it." if "=" in self.arguments[0] else "Check the path, and that it is executable."
            raise InputError(f"study.command starts with {self.arguments[0]}, which is not a program. {fix}")
        self.is_script = bool(re.fullmatch(r"python[\d.]*", Path(self.arguments[0]).name)) and self._script() > 0

    def describe(self) -> Description:
        sources = [name.removesuffix(SUFFIX) for name in self.placeholders if name == "seed" or name.endswith(SUFFIX)]
        return Description(kind="command", sources=tuple(sources) or ("seed",))

    def filled(self, request: Mapping[str, Any], out: Path) -> list[str]:
        """A Python script that is to be cured or traced is started through our worker."""
        seeds = {source if source == "seed" else source + SUFFIX: seed for source, seed in request["seeds"].items()}
        values = {**seeds, **request["arguments"], "out": out}
        if unused := [name for name in request["arguments"] if name not in self.placeholders]:
            raise InputError(f"A variant sets {unused[0]}, and study.command has no {{{unused[0]}}}.")
        if missing := [name for name in self.placeholders if name not in values]:
            raise InputError(
                f"study.command has {{{missing[0]}}}, which nothing sets. Write its value, or set it in each variant."
            )
        words = [_PLACEHOLDER.sub(lambda found: format_value(values[found[1]]), word) for word in self.arguments]
        needs_worker = request["trace"] or request["global_seed"] is not None or request["threads"] == 1
        if self.is_script and needs_worker:
            words[self._script() : self._script()] = [str(INSIDE / "repro_worker.py"), json.dumps(request, default=str)]
        return words

    def files(self) -> list[str]:
        """Those that it names, and the Python files beside them."""
        named = [Path(word.rpartition("=")[2]).absolute() for word in self.arguments if len(word) < 250]
        beside = [other for path in named if path.suffix == ".py" for other in path.parent.glob("*.py")]
        return sorted(map(str, {*named, *beside}))

    def uses_torch(self) -> bool:
        sources = (Path(file) for file in self.files() if file.endswith(".py") and Path(file).is_file())
        return any(
            re.search(rb"(import|from) torch\b", path.read_bytes())
            for path in sources
            if path.name in str(self.arguments)
        )

    def _script(self) -> int:
        """Its place among the arguments, or 0."""
        place = next((n for n, word in enumerate(self.arguments[1:], 1) if word not in ("-u", "-O", "-B")), 0)
        return place if self.arguments[place].endswith(".py") else 0


def written_file(out: Path, read: str | None) -> Path:
    written = sorted(path for path in out.rglob("*") if path.is_file())
    found = sorted(out.glob(read)) if read else [path for path in written if path.suffix.lower() in SUFFIXES]
    if len(found) != 1:
        names = ", ".join(str(path.relative_to(out)) for path in written[:8]) or "nothing"
        raise Unusable(f"study.read must name one file that the command writes to {{out}}. It wrote {names}.")
    return found[0]
