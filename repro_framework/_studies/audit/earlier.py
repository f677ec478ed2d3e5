"""Reads a baseline: an earlier audit, saved runs, or one fitted model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._interfaces.errors import InputError
from .assessment import Assessor, Gathered
from .derived import scored
from .inputs import Rows, saved_runs, saved_tables
from .result import Audit
from .training import tables
from .training.calls import run_of
from .training.parts import Unusable
from .training.run import Run
from .training.saved import ROWS


def with_baseline(assessor: Assessor, first: Run, new_rows: Rows, given: Any, paths: Sequence[str]) -> Assessor:
    """The baseline is a Python caller's object, `given`, or else in `paths`. `first` is one of the new runs."""
    options, targets = assessor.options, first.parts.get("targets", assessor.targets)
    if options.align:
        raise InputError("A baseline is compared as it is, so it cannot be used with align or a clusterer.")
    count = first.row_count
    contents, numbers, is_matched = _from_files(paths, assessor, new_rows) if paths else _from_python(given, new_rows)
    runs = Gathered()
    for name, content in contents:
        is_stacked = (
            np.ndim(content) > 1 and len(content) != count == content.shape[1] if hasattr(content, "shape") else False
        )
        for place, one in enumerate(content if is_stacked else [content]):
            one = {key: part for key, part in one.items() if key != "parameters"} if isinstance(one, Mapping) else one
            has_floats = not isinstance(one, Mapping) and np.asarray(one).dtype.kind == "f"
            try:
                runs.add(f"{name}[{place}]", run_of(one, "predictions" if has_floats else None))
            except Unusable as failure:
                raise InputError(f"The baseline {name} cannot be used. {failure}") from None
    if runs.failures or not runs.finished:
        raise InputError(f"The baseline cannot be used. {next(iter(runs.failures.values()), 'It has no runs.')}")
    earlier = list(runs.finished.values())
    parts = earlier[0].parts
    if "labels" in parts or "predictions" not in parts:  # its own decisions stand
        options = replace(options, unit=None, cutoff=None)
    fits = all(len(values) == count for values in parts.values() if values.ndim)
    is_checked = is_matched or "targets" in parts or (numbers is not None and assessor.numbers is not None)
    notes = (
        ()
        if is_checked
        else (("Only the number of the baseline's rows could be checked, and not that they are the same."),)
    )
    return replace(
        assessor,
        earlier=scored([run.parts for run in earlier], earlier[0], targets if fits else None, options),
        earlier_numbers=numbers,
        notes=(*assessor.notes, *notes),
    )


def _from_python(given: Any, new_rows: Rows) -> tuple[Iterable[tuple[Any, Any]], Any, bool]:
    """The runs by name, the numbers of their rows if known, and whether those are known to be the new ones."""
    if isinstance(given, Audit):
        parts = {name: values for name, values in given.outputs.items() if name != "parameters"}
        targets = {name: values for name, values in given._beside.items() if name != ROWS}
        runs = ({name: values[n] for name, values in parts.items()} | targets for n in range(len(given.seeds)))
        return enumerate(runs), given._beside.get(ROWS), False
    if hasattr(given, "predict"):
        if new_rows.split is None:
            raise InputError("A fitted model can be the baseline only of an estimator. Give its predictions instead.")
        part = "labels" if hasattr(given, "classes_") else "predictions"
        return [(0, {part: given.predict(new_rows.split.held_out_X)})], None, True
    is_one = isinstance(given, Mapping) or hasattr(given, "shape") or all(map(np.isscalar, given))
    return enumerate([given] if is_one else given), None, False


def _from_files(
    paths: Sequence[str], assessor: Assessor, new_rows: Rows
) -> tuple[Iterable[tuple[Any, Any]], Any, bool]:
    options = assessor.options
    frames = saved_tables(paths, "study.baseline", options)
    if not frames:
        contents, rows = saved_runs(paths, "study.baseline", options, False)
        return contents, rows.numbers, False
    columns = set(frames[paths[0]])
    runs = tables.runs_of(frames, options)[0]  # which refuses a table whose columns are unclear by themselves
    if new_rows.frame is not None and set(new_rows.frame) == columns:
        frames = tables.in_one_order({"": new_rows.frame} | frames, options.id)
    elif options.id in columns and assessor.ids is not None:
        frames = {
            path: tables.in_order_of(frame, str(options.id), assessor.ids, path) for path, frame in frames.items()
        }
    else:
        return runs.items(), None, False
    runs = tables.runs_of(frames, options)[0]
    return [(path, runs[path]) for path in paths], None, options.id in columns
