"""The keys of data=file, which each format's reader is given."""

from dataclasses import dataclass
from typing import Literal

from repro_framework import Dataset, option


@dataclass(frozen=True, kw_only=True)
class FileOptions(Dataset):
    path: str | None = option(None, "the file")
    target: str | int | None = option(None, "the column to predict; unset, the last")
    ignore: tuple[str | int, ...] = option((), "columns to leave out, such as an id")
    text: tuple[str | int, ...] = option((), "columns to encode as categories, whatever they hold")
    encoding: str = option("utf-8", "the text encoding, such as cp1252 or utf-16")
    decimal: Literal["point", "comma"] | None = option(None, "point or comma; unset, as the numbers show")
    header: bool | None = option(None, "whether a row names the columns; if false, they are 1, 2, 3, ...")
