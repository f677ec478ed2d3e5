"""What a running study has finished, on disk, so that `resume` can go on from there even after SIGKILL."""

import hashlib
import json
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from .._interfaces.theorem import Bounds, Term
from .._measurement.config import to_config
from .._measurement.preparation import prepare
from .._measurement.result import Curves, Result
from .._measurement.run import Progress, run
from .._measurement.spec import Spec
from .._measurement.statistics import Estimate
from .._registry.files import digest
from .console import warn
from .folder import BEGUN, Arrays, RunFolder, WriteError, whole_or_nothing
from .record import Record, strict


class Journal:
    """An entry is named by a hash of all that it depends on, so one made with other code or data is never found."""

    def __init__(self, folder: RunFolder, record: Record, *, resume: bool) -> None:
        self._path, self.recalled = folder.journal, 0
        self._has_warned = False
        if not resume:
            shutil.rmtree(self._path, ignore_errors=True)
        self._earlier = len(list(self._path.glob("*.npz")))
        self._path.mkdir(exist_ok=True)
        RunFolder(self._path, BEGUN).write(record)
        environment = {key: record["environment"][key] for key in ("python", "packages", "plugins")}
        self._context = json.dumps(strict([record["config"], record["inputs"], environment]))

    def entry(self, key: object, produce: Callable[[], Arrays]) -> Arrays:
        name = hashlib.sha256((self._context + json.dumps(strict(key))).encode()).hexdigest()[:32]
        path = self._path / f"{name}.npz"
        with suppress(OSError, ValueError, EOFError, BadZipFile), np.load(path, allow_pickle=False) as stored:
            arrays = dict(stored)
            self.recalled += 1
            return arrays
        arrays = produce()
        try:
            with whole_or_nothing(path) as file:
                np.savez(file, allow_pickle=False, **arrays)
        except WriteError as error:
            if not self._has_warned:
                warn(f"{error} The study goes on, but resume would have to repeat this part.")
            self._has_warned = True
        return arrays

    def training(self, seed: int, train: Callable[[], Arrays]) -> Arrays:
        """A user's training may read anything. So the first one recalled is made again, and must be the same."""
        recalled, parts = self.recalled, self.entry(seed, train)
        if (recalled, self.recalled) != (0, 1):
            return parts
        self.recalled = 0  # if it fails now, the next is tried
        again = train()
        if again.keys() == parts.keys() and all(np.array_equal(again[name], parts[name]) for name in parts):
            self.recalled = 1
            return parts
        for path in self._path.glob("*.npz"):
            path.unlink()
        return self.entry(seed, lambda: again)

    def measure(self, spec: Spec, progress: Progress) -> Result:
        code = [_source_hash(type(part).__module__) for part in (spec.fn, spec.oracle, spec.algo, *spec.metric)]
        key = [to_config(spec), code, _costs_hash(spec)]
        return _unpacked(self.entry(key, lambda: _packed(run(spec, progress))), spec)

    def notes(self) -> list[str]:
        if not self._earlier:
            return []
        note = f"Resumed with {self.recalled} of the {self._earlier} results that were already finished."
        return [note + " The rest were damaged, or would not come out the same now." * (self.recalled < self._earlier)]


def _costs_hash(spec: Spec) -> str:
    """A plugin may read its rows from a file that no key names."""
    content = hashlib.sha256()
    for problem in prepare(spec):
        for value in vars(problem.function).values():
            if isinstance(value, np.ndarray) and not value.dtype.hasobject:
                content.update(value.tobytes())
    return content.hexdigest()


@cache
def _source_hash(module: str) -> str:
    """A plugin under development changes without a new version. This covers its package, or the files beside it."""
    top = sys.modules[module.partition(".")[0]]
    if not (file := getattr(top, "__file__", None) or getattr(sys.modules[module], "__file__", None)):
        return ""
    sources = Path(file).parent.glob("**/*.py" if hasattr(top, "__path__") else "*.py")
    return hashlib.sha256("".join(digest(path) for path in sorted(sources) if path.is_file()).encode()).hexdigest()


def _packed(result: Result) -> Arrays:
    """Not as in result.json, which cannot tell NaN from infinity."""
    values = {key.name: getattr(result, key.name) for key in fields(result) if key.name not in ("outputs", "config")}
    text = json.dumps(values, default=lambda v: asdict(v) if is_dataclass(v) and not isinstance(v, type) else v.item())
    return {"outputs": result.outputs, "fields": np.frombuffer(text.encode(), np.uint8)}


def _unpacked(arrays: Arrays, spec: Spec) -> Result:
    values: dict[str, Any] = json.loads(arrays["fields"].tobytes())
    bounds = values["bounds"]
    terms = {"terms": tuple(Term(**term) for term in bounds["terms"]), "cap": bounds["cap"] and Term(**bounds["cap"])}
    values |= {key: values[key] and Estimate(**values[key]) for key in ("gap", "objective")}
    values |= {key: tuple(values[key]) for key in ("warnings", "notes")}
    values["metrics"] = {name: Estimate(**estimate) for name, estimate in values["metrics"].items()}
    values["curves"] = Curves(**{name: tuple(curve) for name, curve in values["curves"].items()})
    values["bounds"] = Bounds(**bounds | terms)
    return Result(**values, config=to_config(spec), outputs=arrays["outputs"])
