"""A report's blocks as terminal text and as one self-contained page, and flat rows as CSV."""

import base64
import csv
import io
import math
import textwrap
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

from .._interfaces.study import Block, Grid, Heading, Picture

_WIDTH = 110


def number(value: float | None) -> str:
    return "n/a" if value is None or not math.isfinite(value) else f"{value:.4g}"


def paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(text, _WIDTH, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False)


def columns(rows: Sequence[Sequence[str]], indent: str = "  ") -> str:
    """Rows of equally many cells, aligned."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join((indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in rows)


def as_text(title: str, blocks: Sequence[Block]) -> str:
    text, gap = title, "\n\n"
    for block in blocks:
        if isinstance(block, Grid):
            between = [[""] * len(block.rows[0])] if _is_tall(block) else []
            split = (zip_longest(*(cell.split("\n") for cell in row), fillvalue="") for row in _cells(block))
            text += gap + columns([line for lines in split for line in (*lines, *between)]).rstrip("\n")
        elif not isinstance(block, Picture):
            text += gap + (block.text if isinstance(block, Heading) else paragraph(block))
        gap = "\n" if isinstance(block, Heading) else "\n\n"
    return text


def as_html(blocks: Sequence[Block], images: Mapping[str, bytes], **parts: object) -> str:
    """`parts` are the template's title, warnings and footer, and whether it is a `whole` page."""
    from jinja2 import Template

    template = Template(Path(__file__).with_name("page.html").read_text(encoding="utf-8"), autoescape=True)
    encoded = {name: base64.b64encode(image).decode() for name, image in images.items()}
    return str(template.render(blocks=blocks, images=encoded, cells=_cells, is_tall=_is_tall, **parts))


def as_png(picture: Picture) -> bytes:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    image = io.BytesIO()
    with rc_context({"text.parse_math": False}):  # a user's name may hold dollar signs
        picture.draw(figure := Figure(figsize=picture.size, dpi=100, layout="constrained"))
        figure.savefig(image, format="png")
    return image.getvalue()


def as_csv(rows: Sequence[Mapping[str, Any]]) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)))
    writer.writerow({key: _inert(key) for key in writer.fieldnames})
    writer.writerows({key: _inert(value) for key, value in row.items()} for row in rows)
    return text.getvalue().encode()


def _cells(grid: Grid) -> list[list[str]]:
    return [[str(cell) if isinstance(cell, str | int) else number(cell) for cell in row] for row in grid.rows]


def _is_tall(grid: Grid) -> bool:
    return any("\n" in cell for row in _cells(grid) for cell in row)


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if is_formula else cell
