"""From named columns to numbers. Nothing is dropped, filled or retyped without a word."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from decimal import Decimal

import numpy as np
import pandas as pd

from repro_framework import Array, InputError, Table

from ..limits import LONGEST_LABEL, MOST_CATEGORIES, MOST_NUMBERS
from .options import FileOptions

NUMBER_LIKE = re.compile(r"[-+\u2212(]?[$€£¥]?\s?[-+\u2212]?(?=[.,]?\d)[\d.,'\u2019\s]+(?:[eE][-+]?\d+)?\s?[%$€£¥)-]?")
"""What a person would read as a number, which is more than can safely be converted."""

MISSING = ("na", "n/a", "#n/a", "nan", "null", "?")
_INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)*|__index_level_\d+__")  # what pandas calls one that it has read back
_PLAIN = (str, bytes, int, float, Decimal, np.bool_, np.integer, np.floating)


def to_table(
    frame: pd.DataFrame, file: FileOptions, notes: list[str], decimal: str = ".", categories: Collection[str] = ()
) -> Table:
    """It adds to the reader's `notes`. `categories` are the columns that the file declares as text or categories."""
    names = [str(name) for name in frame.columns]
    if frame.empty:
        raise InputError(f"data.path={file.path} has no rows of data.")
    ignored, as_text = (_positions(names, key, getattr(file, key)) for key in ("ignore", "text"))
    named = set() if file.target is None else _positions(names, "target", [file.target])
    for column, name in enumerate(names):
        if (name == "" and column == 0) or _INDEX_NAME.fullmatch(name):
            if column in ignored | named or (name != "" and column in as_text):
                continue
            place = f"Column {name}" if name else "The first column has no name and"
            labels = frame.iloc[:, column]
            if labels.is_unique or _are_whole_numbers(labels):
                ignored.add(column)
                notes.append(f"{place} looks like a saved index, so it was left out. To use it, give it a name.")
            else:
                notes.append(f"{place} may be a saved index, but was used since its values repeat. If so, remove it.")
    used = [column for column in range(len(names)) if column not in ignored]
    target = max(named or used, default=0)
    if file.target is None:
        notes.append(f"data.target is unset, so the last column, {names[target]}, is predicted.")
    if not (inputs := [column for column in used if column != target]):
        raise InputError(f"No column of {file.path} is left to predict from. Shorten data.ignore.")

    def cells(column: int) -> _Column:
        place = f"In {file.path}, column {names[column] or column + 1}"
        return _Column(frame.iloc[:, column], place, decimal, column in as_text, names[column] in categories)

    targets, values = cells(target).read_targets(), {column: cells(column).read() for column in inputs}
    if names[target] in categories and targets.dtype.kind == "f":
        notes.append(f"{names[target]} is stored as categories. A cost that predicts a number takes them as numbers.")
    for column in inputs:
        if _counts_rows(values[column]):
            notes.append(
                f"Column {names[column]} counts the rows, and is used as a feature. If it is an index or an id, "
                "name it in data.ignore."
            )
    codes = {
        c: _codes(v, names[c], c in as_text, names[c] in categories) for c, v in values.items() if v.dtype.kind != "f"
    }
    widths = {column: int(found.max()) + 1 for column, found in codes.items()}
    if (size := len(frame) * sum(widths.get(column, 1) for column in inputs)) > MOST_NUMBERS:
        widest = f", or add {names[max(widths, key=widths.__getitem__)]} to data.ignore" if widths else ""
        raise InputError(
            f"{file.path} makes {size:.3g} numbers once its text is encoded, past the limit of {MOST_NUMBERS:.0e}. "
            f"Use a sample{widest}."
        )
    if widths:
        listed = ", ".join(f"{names[column]} ({width} values)" for column, width in widths.items())
        notes.append(f"These text columns were encoded, with one 0/1 column for each value: {listed}.")
    blocks = [codes[c][:, None] == np.arange(widths[c]) if c in codes else values[c] for c in inputs]
    return Table(
        np.column_stack(blocks).astype(float, copy=False), targets, rows=frame.index.to_numpy(), notes=tuple(notes)
    )


def _are_whole_numbers(cells: pd.Series) -> bool:
    return cells.dtype.kind in "fiu" and bool((cells % 1 == 0).all())


def _counts_rows(values: Array) -> bool:
    return values.dtype.kind == "f" and len(values) > 4 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _positions(names: list[str], key: str, wanted: Iterable[str | int]) -> set[int]:
    positions = set()
    for name in (str(name).strip() for name in wanted):
        exact = [column for column, own in enumerate(names) if own == name]
        found = exact or [column for column, own in enumerate(names) if own.strip().casefold() == name.casefold()]
        if len(found) != 1:
            listing = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
            raise InputError(
                f"data.{key} names {name}, which matches {len(found)} columns. The columns are: {listing}."
            )
        positions.add(found[0])
    return positions


def _codes(values: Array, name: str, asked_for: bool, declared: bool) -> Array:
    """Each value's place among the column's different values, in sorted order."""
    codes, found = pd.factorize(values, sort=True)
    if len(found) > MOST_CATEGORIES or (not asked_for and len(found) > max(10, len(values) / 2)):
        force = f", or encode it all the same with data.text=[{name}]" if len(found) <= MOST_CATEGORIES else ""
        convert = " The file declares it as text or categories: if it holds numbers, save it as numbers."
        raise InputError(
            f"Column {name} holds {len(found)} different texts in {len(values)} rows, as an id or a date would. "
            f"Leave it out with data.ignore=[{name}]{force}.{convert if declared else ''}"
        )
    return codes


class _Column:
    def __init__(self, cells: pd.Series, place: str, decimal: str, as_text: bool, declared: bool) -> None:
        self._cells, self._place, self._decimal, self._as_text = cells, place, decimal, as_text
        self._declared = declared

    def read_targets(self) -> Array:
        """Floats, or an array of strings."""
        if self._declared and not self._as_text and self._cells.dtype.kind in "fiu":
            # As numbers the classes stay apart, and keep their order.
            return _Column(self._cells, self._place, self._decimal, as_text=False, declared=False).read()
        if (values := self.read()).dtype.kind == "f":
            return values
        self._refuse(
            [len(label) > LONGEST_LABEL for label in values],
            f"has a label of more than {LONGEST_LABEL} characters",
            "Name the column to predict with data.target, or shorten the labels.",
        )
        return values.astype(str)

    def read(self) -> Array:
        """Floats, or strings as objects."""
        cells, as_text = self._cells, self._as_text
        self._refuse(cells.isna(), "has a missing value", "Fill it in, or remove the row or the column.")
        if not as_text and not self._declared and cells.dtype.kind in "fiu":
            return self._finite(cells.to_numpy(dtype=float))
        if not as_text and not isinstance(first := cells.iloc[0], _PLAIN):
            kind = "list" if isinstance(first, np.ndarray) else type(first).__name__
            raise InputError(
                f"{self._place} holds a {kind} in each row. Turn it into columns of numbers, or name it in data.ignore."
            )
        texts = cells.astype(str)
        texts = texts.map({text: " ".join(unicodedata.normalize("NFKC", text).split()) for text in texts.unique()})
        self._refuse(texts == "", "has a missing value", "Fill it in, or remove the row or the column.")
        if as_text:
            return texts.to_numpy(dtype=object)
        keep = "If it is a category, name the column in data.text."
        self._refuse(texts.str.lower().isin(MISSING), "has the missing value {}", f"Fill it in or remove it. {keep}")
        number_like = texts.isin(
            [text for text in texts.unique() if not self._declared and NUMBER_LIKE.fullmatch(text)]
        )
        if number_like.mean() >= 0.5:
            texts = texts.str.replace("\u2212", "-")
            plain = texts.str.fullmatch(rf"[-+]?(\d+[{self._decimal}]?\d*|[{self._decimal}]\d+)([eE][-+]?\d+)?")
            fix = f"Write plain numbers such as -1234{self._decimal}5, or set data.decimal. {keep}"
            self._refuse(~plain, "holds numbers, but has {}", fix)
            return self._finite(texts.str.replace(self._decimal, ".").to_numpy(dtype=str).astype(float))
        self._refuse(number_like, "holds words, but has the number {}", f"Fix one or the other. {keep}")
        self._refuse(
            texts != texts.groupby(texts.str.lower().str.rstrip(".")).transform("first"),
            "spells one word two ways, as {}",
            f"Use one spelling and letter case. {keep}",
        )
        return texts.to_numpy(dtype=object)

    def _finite(self, numbers: Array) -> Array:
        self._refuse(~np.isfinite(numbers), "has the infinite value {}", "Fix it, or remove the row.")
        return numbers

    def _refuse(self, wrong: Array, what: str, fix: str) -> None:
        found = self._cells[np.asarray(wrong, dtype=bool)]
        if len(found):
            others = f" (and in {len(found) - 1} more)" if len(found) > 1 else ""
            raise InputError(
                f"{self._place} {what.format(repr(str(found.iloc[0])[:40]))} in row {found.index[0]}{others}. {fix}"
            )
