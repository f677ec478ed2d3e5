"""Predictions that were saved as CSV or Parquet, one file a run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...._interfaces.arrays import HostArray
from ...._interfaces.errors import InputError
from ...._interfaces.fields import shorten
from ..options import TrainingOptions
from .parts import Parts

_PARTS = ("predictions", "labels", "losses", "targets")


def read_table(path: str | Path, key: str) -> Any:
    """A data frame, whose columns are numbered if the file names none."""
    import pandas as pd

    try:
        if Path(path).suffix.lower() in (".parquet", ".pq"):
            frame = pd.read_parquet(path)
            frame = frame if isinstance(frame.index, pd.RangeIndex) else frame.reset_index()
        else:
            frame = _delimited(Path(path))
    except (OSError, ValueError) as error:
        raise InputError(
            f"{key} names {path}, which cannot be read as a table: {shorten(str(error).strip(), 200)}"
        ) from None
    frame = frame.rename(columns=lambda name: str(name).strip())
    frame = frame.drop(
        columns=[name for name in frame if str(name).startswith("Unnamed: ") and frame[name].isna().all()]
    )
    if frame.shape[1] > 1 and Path(path).suffix.lower() not in (".parquet", ".pq"):  # a spreadsheet's empty rows
        frame = frame.dropna(how="all")
    if frame.empty or frame.columns.has_duplicates:
        raise InputError(f"{key} names {path}, which has no rows, or two columns of one name.")
    return frame.reset_index(drop=True)


def column_of(frame: Any, name: str, path: object) -> HostArray:
    import pandas as pd

    if name not in frame:
        raise InputError(f"{path} has no column {name}. It has: {shorten(', '.join(frame.columns), 200)}.")
    cells = frame[name]
    if cells.isna().any():
        raise InputError(f"{path}: column {name} has a missing value in data row {cells.isna().argmax() + 1}.")
    if pd.api.types.is_numeric_dtype(cells):
        return np.asarray(cells.to_numpy())
    if isinstance(cells.iloc[0], np.ndarray):  # a list in each cell
        return np.stack(cells.to_list())
    words = cells.astype(str).str.strip()
    if (is_nan := words.str.fullmatch("[-+]?(nan|inf(inity)?)", case=False)).all() or (
        is_nan.any() and pd.to_numeric(words[~is_nan], errors="coerce").notna().all()
    ):
        return np.asarray(words.to_numpy(dtype=float))  # which fails the run, as divergence
    if words.str.fullmatch(r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?\s?%?|\[.*\]").mean() > 0.5:
        odd = words[pd.to_numeric(words, errors="coerce").isna()]
        if len(odd):
            raise InputError(
                f"{path}: column {name} has {odd.iloc[0]!r} in data row {odd.index[0] + 1}. Save plain numbers."
            )
        return np.asarray(words.to_numpy(dtype=float))
    return np.asarray(words.to_numpy(dtype=str))


def in_one_order(frames: Mapping[str, Any], identifier: str | None) -> dict[str, Any]:
    """Rows are matched by the column `identifier`; unset, by one whose values name each row once in every file."""
    first = next(iter(frames.values()))
    for path, frame in frames.items():
        if set(frame.columns) != set(first.columns) or len(frame) != len(first):
            raise InputError(
                f"{path} has {len(frame)} rows and the columns {shorten(', '.join(frame.columns))}; the first file has "
                f"{len(first)} and {shorten(', '.join(first.columns))}. All runs must be for the same rows."
            )
    named = [name for name in first if first[name].dtype.kind != "f"]
    unique = [name for name in named if not isinstance(first[name].iloc[0], np.ndarray) and first[name].is_unique]
    candidates = (
        [str(identifier)] if identifier in first else unique if len(first) > 10 and len(first.columns) > 1 else []
    )
    is_index = {name: name.startswith("Unnamed: ") for name in candidates}  # it may only count the rows
    for name in sorted(candidates, key=is_index.__getitem__)[: max(1, sum(not index for index in is_index.values()))]:
        if any(not frame[name].is_unique or set(frame[name]) != set(first[name]) for frame in frames.values()):
            column_of(first, name, next(iter(frames)))  # it may be numbers with a stray word among them
            raise InputError(f"The column {name} does not name the same rows, once each, in all the files.")
        if not all(frame[name].equals(first[name]) for frame in frames.values()):
            return {path: frame.set_index(name).loc[first[name]].reset_index() for path, frame in frames.items()}
    return dict(frames)


def in_order_of(frame: Any, name: str, ids: Any, path: str) -> Any:
    places = {str(value): place for place, value in enumerate(column_of(frame, name, path).tolist())}
    wanted = list(map(str, ids.tolist()))
    if len(places) != len(frame) or places.keys() != set(wanted):
        raise InputError(f"{path} was scored on other rows: its column {name} does not name the new runs' rows.")
    return frame.iloc[[places[value] for value in wanted]].reset_index(drop=True)


def runs_of(frames: Mapping[str, Any], options: TrainingOptions) -> tuple[dict[str, Parts], str]:
    """Each file's parts, and a note on what was read."""
    first, columns = next(iter(frames.values())), options.columns
    others = (options.targets, options.id, getattr(options, "groups", None))
    names = list(columns) or [name for name in first if name not in others and not name.startswith("Unnamed: ")]
    cells = {path: {name: column_of(frame, name, path) for name in names} for path, frame in frames.items()}
    own = next(iter(cells.values()))
    roles = {name: name for name in names if name in _PARTS and not columns}
    rest = [name for name in names if name not in roles]
    if not columns and len(rest) > 1:  # such as the run's seed
        rest = [n for n in rest if own[n].dtype.kind == "f" or any(len(set(run[n].flat)) > 1 for run in cells.values())]
    if not columns and len(frames) == 1:
        rest = [name for name in rest if own[name].dtype.kind == "f" or len(set(own[name].flat)) < len(first)] or rest
    elif not columns and len(rest) + len(roles) > 1:  # identifiers and true values are the same in every file
        varying = [name for name in rest if any(not np.array_equal(run[name], own[name]) for run in cells.values())]
        empty = [name for name in rest if own[name].dtype.kind == "f" and not own[name].any() and varying[1:]]
        rest = [name for name in rest if name in varying + empty]
    for name in rest:
        roles[name] = "predictions" if any(run[name].dtype.kind == "f" for run in cells.values()) else "labels"
    by_role = {role: [name for name in roles if roles[name] == role] for role in roles.values()}
    is_ambiguous = not columns and len(by_role.get("labels", ())) > 1
    if not columns and len(frames) == 1 and len(by_role) > 1 and "labels" in map(roles.get, rest):
        is_ambiguous = True  # one file cannot show whether these are the labels or the true values
    if not columns and len(several := by_role.get("predictions", ())) > 1:
        is_ambiguous = is_ambiguous or not np.allclose(sum(own[name] for name in several), 1, atol=0.02)
    if is_ambiguous or not by_role.keys() & {"predictions", "labels", "losses"}:
        raise InputError(
            f"Cannot tell which columns hold the predictions, among {shorten(', '.join(first.columns), 200)}. "
            "Name them, in the classes' sorted order: 'study.columns=[NAME]'."
        )
    runs = {
        path: {
            role: run[ours[0]] if len(ours) == 1 else np.column_stack([run[n] for n in ours])
            for role, ours in by_role.items()
        }
        for path, run in cells.items()
    }
    if options.targets in first:  # each run's own, so that one with other rows is noticed
        runs = {
            path: run | {"targets": column_of(frames[path], str(options.targets), path)} for path, run in runs.items()
        }
    read = "; ".join(f"{shorten(', '.join(ours), 60)} as {role}" for role, ours in by_role.items())
    return runs, f"Of the files' columns, it read {read}. study.columns and study.targets choose others."


def _delimited(path: Path) -> Any:
    import pandas as pd

    with path.open(encoding="utf-8-sig") as file:
        lines = [line.strip("\r\n") for line, _ in zip(filter(str.strip, file), range(20), strict=False)] or [""]
    separator = next((mark for mark in "\t;," if mark in lines[0]), r"\s+" if path.suffix == ".txt" else ",")
    decimal = "," if separator != "," and "," in "".join(lines[1:]) and "." not in "".join(lines[1:]) else "."
    options: Any = {"sep": separator, "decimal": decimal, "encoding": "utf-8-sig"}
    options |= {"keep_default_na": False, "na_values": [""], "skipinitialspace": True}
    frame, bare = (pd.read_csv(path, header=header, **options) for header in (0, None))
    is_numbers = all(kind.kind in "if" for kind in bare.dtypes) and not bare.iloc[0].isna().any()
    # pandas names the columns of an array 0, 1, 2, ...
    is_numbered = list(frame.columns) == list(map(str, range(frame.shape[1])))
    is_numbered = is_numbered and (frame.shape[1] > 1 or bool((frame.dtypes == "float64").all()))
    is_a_label = frame.shape[1] == 1 and frame.columns[0] in set(frame.iloc[:, 0])
    return bare if (is_numbers and not is_numbered) or is_a_label else frame
