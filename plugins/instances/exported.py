"""A worst case that study=certify saved, as a cost that brings its errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args
from zipfile import BadZipFile, ZipFile

import numpy as np

from repro_framework import (
    Array,
    Constants,
    ErrorKind,
    Function,
    FunctionClass,
    HardInstance,
    InputError,
    Setting,
    namespace,
    option,
)

from .envelope import Envelope

_MOST_BYTES, _MOST_POINTS = 10**7, 256
_SHAPES = {  # p points of the cost, n errors, and d dimensions
    **dict.fromkeys(("L", "mu", "curvature", "delta"), ""),
    **dict.fromkeys(("points", "gradients"), "pd"),
    **dict.fromkeys(("errors", "common"), "nd"),
    "values": "p",
    "asked_at": "2nd",
    "updates": "n",
}


@dataclass(frozen=True, kw_only=True)
class Exported(FunctionClass):
    """A worst case that study=certify saved: the cost, with the errors that attain it."""

    path: str | None = option(None, "a certificate's worst_case.npz or worst_gap.npz; unset, gd's worst case")

    defaults = {"T": 16}  # as in study=certify
    host_only = True  # each gradient is a solve that ends when it has converged, for which a GPU would have to wait

    def functions(self, setting: Setting) -> Sequence[Function]:
        if self.path is None:
            return [Interpolant(_worst_for_descent(setting), "gradient descent's worst case", setting)]
        path = Path(self.path).expanduser()
        return [Interpolant(_load(path), f"the worst case in {path.name}", setting)]


class Interpolant(HardInstance):
    """A cost with the saved `values` and `gradients` at the saved `points`, of which the first is its optimum.

    It is (curvature/2)|x - optimum|^2 plus an Envelope. Error k belongs to step `updates[k]`, near `asked_at[:, k]`.
    A run adds `errors[k]` times its sign, and `common[k]` whatever its sign.
    """

    def __init__(self, saved: Mapping[str, Array], description: str, setting: Setting) -> None:
        L, self.curvature, self.minimiser = float(saved["L"]), float(saved["curvature"]), saved["points"][0]
        offsets = saved["points"] - self.minimiser
        slopes = saved["gradients"] - self.curvature * offsets
        values = saved["values"] - self.curvature / 2 * np.square(offsets).sum(axis=1)
        self.envelope = Envelope(offsets, slopes, values, L - self.curvature or L)
        self.start, self.description = np.zeros(len(self.minimiser)), description
        self.optimum = float(saved["values"][0])
        self.constants = Constants(convex=True, L=L, mu=float(saved["mu"]), R=float(np.linalg.norm(self.minimiser)))
        self.hard_for = next(kind for kind in get_args(ErrorKind) if kind == str(saved["error"]))
        self.errors, self.common, self.asked_at = saved["errors"], saved["common"], saved["asked_at"]
        self.updates, self.order = saved["updates"], np.arange(len(saved["updates"]))
        self.last_update = int(saved["updates"].max())
        if (self.hard_for, float(saved["delta"])) != (setting.error, setting.delta):
            self.notes = (
                f"This cost is the worst case for {self.hard_for} error with delta={float(saved['delta']):g}. "
                "Under another error it need not be.",
            )

    def value(self, x: Array) -> Array:
        offset = x - self.minimiser
        return self.envelope.value(offset) + self.curvature / 2 * namespace(x).sum(offset * offset, axis=1)

    def gradient(self, x: Array) -> Array:
        return self.envelope.gradient(x - self.minimiser) + self.curvature * (x - self.minimiser)

    def worst_error(self, x: Array, update: int) -> Array:
        return self._nearest(x, update) @ self.errors

    def with_common_error(self, signed: Array, x: Array, update: int, sign: Array) -> Array:
        """Return the `signed` error plus the part that both signs share, no longer than 1. All are for delta = 1."""
        xp = namespace(x)
        error = signed + xp.abs(sign) * (self._nearest(x, update) @ self.common)
        return error / xp.maximum(xp.linalg.vector_norm(error, axis=1, keepdims=True), 1.0)

    def _nearest(self, x: Array, update: int) -> Array:
        """For each run, a 1 at the error of this step that was saved closest to `x`."""
        xp = namespace(x)
        distances = xp.min(xp.sum((x[:, None, None, :] - self.asked_at) ** 2, axis=3), axis=1)
        distances = xp.where(self.updates == min(update, self.last_update), distances, xp.inf)
        return xp.astype(xp.argmin(distances, axis=1)[:, None] == self.order, x.dtype)


def _worst_for_descent(setting: Setting) -> dict[str, Array]:
    """A flat direction for the error, and a Huber function on which steps of 1 leave the gap 1/(4T + 2)."""
    slope = 1 / (2 * setting.updates + 1)
    along = np.array([[0.0, 0.0], [0.0, -slope], [0.0, slope]])
    cost = {"points": along + np.array([0, 1]), "gradients": along, "values": np.square(along[:, 1]) / 2}
    errors = {"errors": np.eye(1, 2), "common": np.zeros((1, 2)), "asked_at": np.zeros((2, 1, 2))}
    numbers = {"L": 1.0, "mu": 0.0, "curvature": 0.0, "error": setting.error, "delta": setting.delta}
    return cost | errors | numbers | {"updates": np.zeros(1, dtype=int)}


def _load(path: Path) -> dict[str, Array]:
    try:
        with ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > _MOST_BYTES:
                raise ValueError
        with np.load(path, allow_pickle=False) as file:
            saved = {name: file[name].astype(float) for name in _SHAPES} | {"error": file["error"]}
        if not _is_consistent(saved):
            raise ValueError
    except (OSError, ValueError, TypeError, KeyError, EOFError, MemoryError, BadZipFile) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not a worst case that study=certify saved"
        raise InputError(
            f"fn.path={path} cannot be read: {cause}. Name the worst_case.npz in a certificate's run folder."
        ) from None
    return saved


def _is_consistent(saved: Mapping[str, Array]) -> bool:
    """It also checks what the cost will declare: its curvatures, its optimum, and errors no longer than 1."""
    (p, d), n = saved["points"].shape, len(saved["updates"])
    sizes = {"p": p, "d": d, "n": n, "2": 2}
    return bool(
        all(saved[name].shape == tuple(map(sizes.get, shape)) for name, shape in _SHAPES.items())
        and all(np.isfinite(saved[name]).all() for name in _SHAPES)
        and 0 < min(p, d, n) <= max(p, n) <= _MOST_POINTS
        and str(saved["error"]) in get_args(ErrorKind)
        and 0 <= saved["mu"] <= saved["curvature"] <= saved["L"] > 0
        and (saved["curvature"] < saved["L"] or p == 1)
        and not saved["gradients"][0].any()
        and np.linalg.norm(saved["errors"], axis=1).max() <= 1 + 1e-9
    )
