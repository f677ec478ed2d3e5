"""Dates as numbers: the days since 1970."""

import re
from collections.abc import Iterable

import pandas as pd

from repro_framework import Array

_TIME = r"(?:,?[ T]\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?(?: ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?))?)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR = r"(?:1[7-9]|2[01])\d\d"
_YEAR_LAST = re.compile(rf"(\d\d?)[-/.](\d\d?)[-/.]{_YEAR}")
_FORMS = (
    rf"{_YEAR}[-/.]\d\d?[-/.]\d\d?",
    rf"{_YEAR}-(?:0\d|1[0-2])",
    _YEAR_LAST.pattern,
    rf"\d\d?[- ]{_MONTH}[- ]{_YEAR}",
    rf"{_MONTH} \d\d?,? {_YEAR}",
)
DATE_LIKE = re.compile(rf"(?:{'|'.join(_FORMS)}){_TIME}", re.IGNORECASE)
"""The forms that name their century, so that their meaning does not depend on today's date."""


def possible_orders(texts: Iterable[str]) -> set[str]:
    """How dates such as 01/02/2024 can be read: "day first", "month first", both or neither. {""} if there is none."""
    pairs = {(int(found[1]), int(found[2])) for found in map(_YEAR_LAST.match, texts) if found}
    if all(first == second for first, second in pairs):
        return {""}
    months = {"day first": max(second for _, second in pairs), "month first": max(first for first, _ in pairs)}
    return {order for order, largest in months.items() if largest <= 12}


def parse_days(texts: pd.Series, order: str) -> Array:
    """NaN for a text that is no date. A time without a zone is taken as UTC."""
    texts = texts.where(texts.map(DATE_LIKE.fullmatch).notna())
    # With the year in front, pandas never swaps the day and the month.
    year_first = r"\3-\2-\1" if order == "day first" else r"\3-\1-\2"
    texts = texts.astype(object).str.replace(r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})", year_first, regex=True)
    return days(pd.to_datetime(texts, format="mixed", utc=True, errors="coerce"))


def days(moments: pd.Series) -> Array:
    """Of dates, times with a date, or durations."""
    if moments.dtype.kind != "m":
        moments = pd.to_datetime(moments, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
    return pd.to_timedelta(moments).dt.total_seconds().to_numpy(dtype=float) / 86_400
