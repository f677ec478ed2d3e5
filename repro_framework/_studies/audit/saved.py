"""Runs that were saved as files."""

from glob import glob
from pathlib import Path
from typing import Any

import numpy as np

from ..._interfaces.errors import InputError
from .parts import NAMES


def saved_runs(files: str | tuple[str, ...], targets: str | None) -> dict[str, Any]:
    paths, patterns = [], [files] if isinstance(files, str) else files
    for pattern in patterns:
        matches = [pattern] if Path(pattern).exists() else sorted(glob(pattern))  # noqa: PTH207
        if not matches:
            raise InputError(f"study.files names {pattern}, which matches no file. Check the path.")
        paths += [path for path in matches if not targets or not Path(path).samefile(targets)]
    saved = {path: load_array(path, "study.files") for path in dict.fromkeys(paths)}
    # One file that a pattern happens to match is one run, whose rows must not pass for runs.
    if len(saved) == 1 and paths[0] in patterns:
        saved = _unstacked(*saved.popitem())
    if files and len(saved) < 2:
        raise InputError("study.files must give two or more runs: one file each, or one file with a row for each.")
    return saved


def load_array(path: str, key: str) -> Any:
    try:
        stored = np.load(path, allow_pickle=False)
        if isinstance(stored, np.ndarray):
            return stored
        with stored:
            return dict(stored) if len(stored) > 1 or stored.files[0] in NAMES else stored[stored.files[0]]
    except OSError as error:
        raise InputError(f"{key} names {path}, which cannot be read: {error.strerror or error}.") from None
    except Exception:  # a damaged archive or header can raise nearly anything
        raise InputError(
            f"{key} names {path}, which is not a .npy or .npz file of numbers or words. "
            "Python objects are never loaded: save plain arrays with numpy.save."
        ) from None


def _unstacked(path: str, stored: Any) -> dict[str, Any]:
    """One file in which each array has a row for each run, as an audit's own outputs.npz does."""
    arrays = stored if isinstance(stored, dict) else {"": stored}
    counts = {array.shape[:1] for array in arrays.values()}
    if not arrays.keys() <= {"", *NAMES} or len(counts) != 1 or max(array.ndim for array in arrays.values()) < 2:
        return {}
    rows = ({name: array[run] for name, array in arrays.items()} for run in range(counts.pop()[0]))
    return {f"{path}[{run}]": row.get("", row) for run, row in enumerate(rows)}
