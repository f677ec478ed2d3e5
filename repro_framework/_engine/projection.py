"""Projection on a ball around the reference start."""

import numpy as np

from .._interfaces.arrays import Array, HostArray, namespace
from .backend import Backend


def squared_lengths(rows: Array) -> Array:
    # Not vecdot: on long rows BLAS wakes its threads for each, which takes milliseconds on a busy machine.
    return np.einsum("ij,ij->i", rows, rows) if isinstance(rows, np.ndarray) else namespace(rows).sum(rows**2, axis=1)


class Ball:
    def __init__(self, centre: HostArray, radius: float, backend: Backend) -> None:
        self._centre = backend.upload(centre) if centre.any() else None
        self._radius, self._backend = radius, backend
        self._moved = backend.upload(np.asarray(False))

    @property
    def acted(self) -> bool:
        """Whether any point has been moved."""
        return bool(self._backend.download(self._moved))

    def project(self, x: Array) -> Array:
        xp = namespace(x)
        offset = x if self._centre is None else x - self._centre
        length = xp.sqrt(squared_lengths(offset))[:, None]
        outside = length > self._radius
        if isinstance(x, np.ndarray) and not outside.any():  # on a GPU, asking would stall the queue
            return x
        self._moved = self._moved | xp.any(outside)
        pulled = offset * (self._radius / xp.maximum(length, self._radius))
        return pulled if self._centre is None else xp.where(outside, self._centre + pulled, x)
