"""Finds the table in a text file as people save them: its separator, its header and its decimal mark."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from repro_framework import InputError

from ..limits import MOST_BYTES, MOST_NUMBERS
from .cells import MISSING, NUMBER_LIKE
from .options import FileOptions
from .sheet import Sheet

_SEPARATORS = "\t;,|"  # the comma after the semicolon, since it may be a decimal mark
_HEAD_ROWS = 500
_EXACTLY: dict[str, Any] = {"float_precision": "round_trip"} if pd.__version__ < "3.1" else {}  # then the default
_MARKED = re.compile(r"[-+]?\d*[.,]\d+(?:[eE][-+]?\d+)?")
_THOUSANDS = r"[-+]?[1-9]\d{0,2}%s\d{3}"
_ALIGNED_NUMBERS = re.compile(r"[-+.\d]+(?: {2,}[-+.\d]+)+")
_TOTAL = re.compile(r"(?:grand )?totals?:?|sum:?", re.IGNORECASE)


@dataclass(frozen=True)
class _Layout:
    separator: str
    rows: list[list[str]]  # the first few, stripped
    top: int  # the index of the table's first row

    @property
    def misfits(self) -> int:
        """How many rows are above the table, or are not split."""
        return sum(any(row) and (index < self.top or len(row) == 1) for index, row in enumerate(self.rows))


@contextmanager
def _cells_of_any_length() -> Iterator[None]:
    before = csv.field_size_limit(MOST_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(before)


@_cells_of_any_length()
def read_delimited(text: str, file: FileOptions, separators: str = _SEPARATORS) -> Sheet:
    """Its rows are numbered as a spreadsheet counts them."""
    layouts = [layout for separator in separators if (layout := _layout(text[:5_000_000], separator, file))]
    layout = min(layouts, key=lambda layout: layout.misfits, default=None)
    if separators == _SEPARATORS and _wants_spaces(layout, text, file):
        text = _with_spaces(text)
        layout = _layout(text[:5_000_000], " ", file)
    if layout is None:
        raise InputError(
            f"data.path={file.path} holds no table of two or more columns. Separate them by commas, semicolons, tabs "
            "or spaces."
        )
    lines, columns = text.count("\n"), max(map(len, layout.rows))
    if lines * columns > MOST_NUMBERS:  # before pandas, which would need far more memory than the file has bytes
        raise InputError(
            f"data.path={file.path} has {lines} lines and {columns} columns, past the limit of {MOST_NUMBERS:.0e} "
            "cells. Use a sample."
        )
    has_header = _has_header(layout, file)
    notes = _notes_on_first_rows(layout, file)
    first, body = layout.rows[layout.top], layout.rows[layout.top + has_header :]
    cells = [cell for row in body for cell in row]
    if layout.separator != "," and len(layout.rows) == _HEAD_ROWS and not any(map(_MARKED.fullmatch, cells)):
        cells = _marked_cells(text, layout.separator)  # the first rows hold whole numbers only, and settle nothing
    decimal = _decimal_mark(cells, layout.separator, file)
    numbered = range(1, min(len(first), max(map(_width, body), default=0)) + 1)  # the first row may end in gaps
    names = first if has_header else [str(column) for column in numbered]
    width = columns + 1  # room for a trailing separator
    names = [*names, *[""] * (width - len(names))]
    as_text = {str(name).strip().casefold() for name in file.text}
    try:
        frame = pd.read_csv(
            io.BytesIO(text.encode()),
            sep=layout.separator,
            decimal=decimal,
            skiprows=layout.top + has_header,
            header=None,
            names=range(width),
            dtype={column: str for column, name in enumerate(names) if name.casefold() in as_text},
            keep_default_na=False,
            na_values=[""],
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
            **_EXACTLY,
        )
    except pd.errors.EmptyDataError:
        frame = pd.DataFrame(columns=range(width))
    except pd.errors.ParserError as error:
        cause = str(error).rpartition("error: ")[2].strip()
        cause = re.sub(r"(?<=starting at row )\d+", lambda row: str(int(row[0]) + 1), cause)  # counted from 0
        raise InputError(
            f"data.path={file.path} is not a regular table: {cause}. Fix that row, or its quotes."
        ) from None
    frame = frame.set_axis(range(layout.top + has_header + 1, layout.top + has_header + 1 + len(frame)))
    if '"' in text:
        notes += _check_line_breaks(frame, layout, file)
    frame, footer = _without_footer(frame.dropna(how="all"), _width(names))
    if footer:
        notes.append(f"These rows below the table were taken as its total or its notes, and left out: {footer}.")
    _refuse_short_rows(frame, text, layout.separator, names, file)
    return Sheet(_named(frame, names, file), str(file.path), tuple(notes), decimal)


def _wants_spaces(layout: _Layout | None, text: str, file: FileOptions) -> bool:
    """Spaces separate the columns only where nothing else does, since text is full of them."""
    if layout is None:
        return True
    crowded = sum(bool(row and _ALIGNED_NUMBERS.fullmatch(row[0])) for row in layout.rows)
    if layout.separator == "\t" and crowded > len(layout.rows) / 2:  # as with a tab before a last column of names
        return True
    if not isinstance(file.target, str) or file.header is False or _names_target(layout.rows[layout.top], file):
        return False
    spaced = _layout(_with_spaces(text[:5_000_000]), " ", file)  # the commas may be decimal marks, or in quotes
    return spaced is not None and spaced.top < layout.top and _names_target(spaced.rows[spaced.top], file)


def _with_spaces(text: str) -> str:
    return "\n".join(line.strip() for line in text.replace("\t", " ").split("\n"))


def _without_footer(frame: pd.DataFrame, width: int) -> tuple[pd.DataFrame, str]:
    """The table, and the numbers of the rows below it. With their gaps filled, those would pass for examples."""
    end = len(frame)
    while end > max(1, len(frame) - 10):
        cells = frame.iloc[end - 1, :width].dropna()
        first = str(cells.iloc[0]).strip() if len(cells) else ""
        is_remark = width > 2 and list(cells.index) == [0] and not NUMBER_LIKE.fullmatch(first)
        is_total = 0 < len(cells) < width and (_TOTAL.fullmatch(first) or _ends_in_sums(frame.iloc[:end]))
        if not (is_remark or is_total) or (frame[cells.index[0]] == cells.iloc[0]).sum() > 1:
            break
        end -= 1
    return frame.iloc[:end], ", ".join(map(str, frame.index[end:]))


def _ends_in_sums(frame: pd.DataFrame) -> bool:
    numbers = frame.select_dtypes("number")
    last = numbers.iloc[-1].dropna()
    return len(frame) > 3 and (last != 0).sum() > 1 and np.allclose(numbers.iloc[:-1][last.index].sum(), last, atol=0)


def _refuse_short_rows(frame: pd.DataFrame, text: str, separator: str, names: list[str], file: FileOptions) -> None:
    """Nothing shows which cell such a row lacks, so its values may stand in the wrong columns."""
    ignored = {str(name).strip().casefold() for name in file.ignore}
    last = max((column for column, name in enumerate(names) if name and name.casefold() not in ignored), default=0)
    if not (suspects := set(frame.index[frame[last].isna()])):
        return
    rows = enumerate(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True), 1)
    if short := [(row, len(cells)) for row, cells in rows if row in suspects and len(cells) <= last]:
        others = f" (and {len(short) - 1} more rows are short)" if len(short) > 1 else ""
        raise InputError(
            f"Row {short[0][0]} of {file.path} has {short[0][1]} cells, and the table has {_width(names)} columns"
            f"{others}. Write NA for each missing value, or remove the row."
        )


def _check_line_breaks(frame: pd.DataFrame, layout: _Layout, file: FileOptions) -> list[str]:
    """Two stray quotes make one cell of all the rows between them. Refuse that where it is plain, or else note it."""
    broken = [
        (row, cell) for row, cells in enumerate(layout.rows[: layout.top + 1], 1) for cell in cells if "\n" in cell
    ]
    for _, cells in frame.select_dtypes(exclude=["number", "bool"]).items():
        broken += [(row, cell) for row, cell in zip(frame.index, cells, strict=True) if "\n" in str(cell)]
    broken = sorted(set(broken))
    separators_in_a_row = max(_width(layout.rows[layout.top]) - 1, 1)
    for row, cell in broken:
        # Commas and line breaks are both ordinary in a quoted address. A row's worth of tabs is not.
        if layout.separator == "\t" and cell.count("\t") >= separators_in_a_row:
            raise InputError(
                f"In {file.path}, a quote that opens in row {row} closes only in a later row, which would make one "
                'cell of the rows between. Remove the quotes, or write a cell such as "a as """a".'
            )
    if not broken:
        return []
    return [
        f"A quoted cell in row {broken[0][0]} runs over several lines, which were read as one row ({len(broken)} such "
        "cells in all). If the lines are rows of their own, remove the stray quotes."
    ]


def _notes_on_first_rows(layout: _Layout, file: FileOptions) -> list[str]:
    """Name each row that is left out of the data on a guess."""
    notes = []
    titles = [str(row) for row, cells in enumerate(layout.rows[: layout.top], 1) if any(cells)]
    if titles:
        notes.append(f"These rows above the table were taken as its title, and left out: {', '.join(titles)}.")
    first = layout.rows[layout.top]
    over_numbers = [name for name in _cells_over_numbers(layout) if name]
    worded = [name for name in over_numbers if not NUMBER_LIKE.fullmatch(name) and name.lower() not in MISSING]
    if file.header is None and not _names_target(first, file) and len(worded) <= len(over_numbers) / 2:
        notes.append(
            f"Row {layout.top + 1} was taken as the columns' names. If it is data, set data.header=false; "
            "data.header=true confirms it."
        )
    return notes


def _cells_over_numbers(layout: _Layout) -> list[str]:
    """Those cells of the table's first row that have a number below them."""
    first, *rest = (row for row in layout.rows[layout.top :] if any(row))
    return [name for name, cell in zip(first, rest[0] if rest else (), strict=False) if NUMBER_LIKE.fullmatch(cell)]


def _names_target(row: list[str], file: FileOptions) -> bool:
    return isinstance(file.target, str) and file.target.strip().casefold() in map(str.casefold, row)


def _width(row: list[str]) -> int:
    return max((column + 1 for column, cell in enumerate(row) if cell), default=0)


def _layout(text: str, separator: str, file: FileOptions) -> _Layout | None:
    """None unless this separator splits most rows alike. Rows of one or two cells above the table are its title."""
    try:
        rows = [
            [cell.strip() for cell in row]
            for row in islice(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True), _HEAD_ROWS)
        ]
    except csv.Error:
        return None
    widths = [_width(row) for row in rows if any(row)]
    width = Counter(reversed(widths)).most_common(1)[0][0] if widths else 0
    if width < 2:
        return None
    filled = [sum(map(bool, row)) for row in rows]
    full = (i for i, n in enumerate(filled) if n >= min(width, 3) or (n, _width(rows[i])) == (width - 1, width))
    top = next(full, None)
    if top is None:
        return None
    if file.header is False:  # a short first row of numbers has missing values, and is no title
        top = next((i for i in range(top) if any(map(NUMBER_LIKE.fullmatch, rows[i]))), top)
    if file.target is not None and file.header is not False:  # a title of several cells may precede the header
        target = str(file.target).strip().casefold()
        naming = (
            i for i in range(top, min(top + 10, len(rows))) if filled[i] > 1 and target in map(str.casefold, rows[i])
        )
        header = next(naming, top)
        has_numbers = [any(map(NUMBER_LIKE.fullmatch, row)) for row in rows[header : header + 2]]
        if has_numbers == [False, True] or not any(_width(row) >= width for row in rows[top:header]):
            top = header
    return _Layout(separator, rows, top)


def _has_header(layout: _Layout, file: FileOptions) -> bool:
    if file.header is not None:
        return file.header
    first = layout.rows[layout.top]
    numbered = [cell for cell in first if NUMBER_LIKE.fullmatch(cell)]
    counts = any(numbered == [str(n + start) for n in range(len(numbered))] for start in (0, 1)) and len(numbered) > 2
    over_numbers = _cells_over_numbers(layout)
    if (
        counts
        or _names_target(first, file)
        or not over_numbers
        or not all(NUMBER_LIKE.fullmatch(name) for name in over_numbers if name)
    ):
        return True
    raise InputError(
        f"Row {layout.top + 1} of {file.path} holds numbers, so it may be data and not the columns' names. "
        "Say which with data.header=false or data.header=true."
    )


def _marked_cells(text: str, separator: str) -> list[str]:
    """The first few numbers, anywhere in the file, that have a point or a comma."""
    cell = rf'(?<=[\n{separator}])[ "]*({_MARKED.pattern})[ "]*(?=[\n{separator}]|$)'
    return [found[1] for found in islice(re.finditer(cell, text), _HEAD_ROWS)]


def _decimal_mark(cells: list[str], separator: str, file: FileOptions) -> str:
    if file.decimal is not None:
        return "." if file.decimal == "point" else ","
    with_mark = {mark: [cell for cell in cells if mark in cell and _MARKED.fullmatch(cell)] for mark in ".,"}
    # 1,234 could be either, and so could 1.234 where semicolons suggest a country of decimal commas.
    sure = [m for m, found in with_mark.items() if not all(re.fullmatch(_THOUSANDS % re.escape(m), c) for c in found)]
    if sure:
        return max(sure, key=lambda mark: len(with_mark[mark]))
    if doubtful := with_mark[","] or (with_mark["."] if separator == ";" else []):
        raise InputError(
            f"In {file.path}, {doubtful[0]} may have a decimal mark or a thousands separator. Set data.decimal=comma "
            "or data.decimal=point."
        )
    return "."


def _named(frame: pd.DataFrame, names: list[str], file: FileOptions) -> pd.DataFrame:
    """Only the first column may have values and no name, as a saved index does."""
    kept = []
    for column, name in enumerate(names):
        values = frame[column].dropna()
        if name or (column == 0 and len(values)):
            kept.append(column)
        elif len(values):
            raise InputError(
                f"Row {values.index[0]} of {file.path} has a value in column {column + 1}, which has no name. "
                "Name the column, or quote any value that holds the separator."
            )
    return frame[kept].set_axis([names[column] for column in kept], axis=1)
