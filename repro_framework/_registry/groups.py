"""The config's groups, and their default options."""

from typing import Any

GROUPS = {
    "study": "what to find out",
    "oracle": "the source of error",
    "fn": "the cost",
    "algo": "the method",
    "metric": "what is compared: one option, or a list",
    "data": "for the costs that are fitted to data, where auto is the bundled set that suits the cost",
    "backend": "where the arrays live",
}

DEFAULTS: dict[str, Any] = {
    "study": "measure",
    "oracle": "stochastic",
    "fn": "smooth",
    "algo": "paper",
    "metric": ("parameter", "prediction", "loss"),
    "data": "auto",
    "backend": "numpy",
}
