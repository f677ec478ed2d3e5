"""Measurements as flat rows, for spreadsheets and MLflow."""

import csv
import io
import re
from pathlib import Path

from .._interfaces.fields import as_typed
from .._measurement.config import flatten
from .folder import whole_or_nothing
from .record import Record
from .table import quality


def flat_settings(record: Record) -> Record:
    return {key: as_typed(v) if isinstance(v, list | tuple) else v for key, v in flatten(record["config"]).items()}


def flat_numbers(record: Record) -> Record:
    row = {key: record.get(key) for key in ("status", "aggregate", "accurate")}
    if record.get("adversary"):
        row["adversary"] = record["adversary"]
    if "metrics" in record:
        for name, estimate in [*record["metrics"].items(), quality(record)]:
            row |= {name: estimate["value"], f"{name}_low": estimate["low"], f"{name}_high": estimate["high"]}
        row |= {f"{side}_bound": record["bounds"][side] for side in ("lower", "upper")}
        row |= {
            re.sub(r"\W", "_", name.lower()): value for name, value in record["bounds"].get("references", {}).items()
        }
        row |= {
            key: record.get(key)
            for key in ("within_bounds", "optimum", "oracle_calls", "observed_delta", "run_seconds")
        }
    if worst := record.get("worst_case"):
        row |= {"worst_case": worst["value"], "worst_case_method": worst["method"]}
    for index, fit in enumerate(record.get("fits", ())):
        name = (
            "slope" if len(record["fits"]) == 1 else f"slope/{index:02}_{fit['oracle']}_{fit['fn']}_{fit['variable']}"
        )
        row |= {name: fit["slope"], f"{name}_expected": fit["expected"]}
    return row


def write_csv(path: Path, rows: list[Record]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)))
    writer.writerow({key: _as_text(key) for key in writer.fieldnames})
    writer.writerows({key: _as_text(value) for key, value in row.items()} for row in rows)
    with whole_or_nothing(path) as file:
        file.write(text.getvalue().encode())


def _as_text(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return (
        f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")) else cell
    )
