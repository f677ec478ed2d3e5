"""What a job is asked to do."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._interfaces.dataset import Dataset
from .._measurement.spec import Spec
from .journal import Journal


@dataclass
class Request:
    """`study` is None for a single measurement. `warnings` and `notes` are about settings that will have no effect."""

    spec: Spec
    study: Any
    data: Dataset | None
    config: dict[str, Any]
    title: str
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    journal: Journal | None = None
    training_directory: Path = Path()
