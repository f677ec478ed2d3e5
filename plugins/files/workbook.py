"""Excel workbooks. A sheet has titles, totals and headers as a CSV file does, so it is read as one."""

import csv
import io
import warnings
import zipfile
import zlib
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl

from repro_framework import InputError

from ..limits import MOST_NUMBERS
from .delimited import read_delimited
from .options import FileOptions
from .problems import listing
from .sheet import Sheet
from .unpacking import members

_HEAD_ROWS = 10


def read_workbook(path: Path, file: FileOptions) -> Sheet:
    members(path)  # which checks what it unpacks to
    try:
        # Not pandas.read_excel, which turns #DIV/0! into a gap. The warnings are about styles.
        with (
            warnings.catch_warnings(action="ignore"),
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            visible = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
            first, *others = sorted(visible, key=lambda sheet: not _names_target(sheet, file))
            rows = _rows(first, path)
    except InputError:
        raise
    except (KeyError, ValueError, TypeError, SyntaxError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"data.path={path} is not a readable Excel workbook: {error}") from None
    text, width = io.StringIO(), max(map(len, rows), default=0)
    _check_size(len(rows) * width, path)
    csv.writer(text, lineterminator="\n").writerows([*row, *[None] * (width - len(row))] for row in rows)
    which = f"Only the sheet {first.title} was read, and not {listing(sheet.title for sheet in others)}."
    try:
        sheet = read_delimited(text.getvalue(), file, separators=",")
    except InputError as error:
        raise InputError(f"{error} {which}" if others else str(error)) from None
    return replace(sheet, notes=(which, *sheet.notes)) if others else sheet


def _names_target(sheet: Any, file: FileOptions) -> bool:
    sheet.reset_dimensions()  # some programs declare wrong ones
    top = islice(sheet.iter_rows(values_only=True), _HEAD_ROWS)
    filled = ([cell for cell in row if cell is not None] for row in top)
    names = {str(cell).strip().casefold() for row in filled if len(row) > 1 for cell in row}
    return file.target is not None and file.header is not False and str(file.target).strip().casefold() in names


def _rows(sheet: Any, path: Path) -> list[tuple[object, ...]]:
    sheet.reset_dimensions()
    rows, cells = [], 0
    for row in sheet.iter_rows(values_only=True):
        rows.append(row)
        cells += len(row) + 1
        _check_size(cells, path)
    return rows


def _check_size(cells: int, path: Path) -> None:
    if cells > MOST_NUMBERS:
        raise InputError(f"data.path={path} is past the limit of {MOST_NUMBERS:.0e} cells. Use a sample.")
