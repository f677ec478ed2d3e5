"""The two products that a model takes with its rows, whether those are dense or sparse."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from repro_framework import Array


def is_sparse(features: Any) -> bool:
    return hasattr(features, "nnz") or isinstance(features, SparseBatch)


@dataclass(frozen=True)
class SparseBatch:
    """Each run's sampled rows, of `shape` (runs, batch, columns), as the blocks of one block-diagonal matrix."""

    blocks: Any
    shape: tuple[int, int, int]
    ndim = 3

    @classmethod
    def of(cls, features: Any, rows: Array) -> "SparseBatch":
        from scipy.sparse import csr_array

        (runs, batch), columns = rows.shape, features.shape[1]
        picked = features[rows.ravel()]
        offsets = np.repeat(np.arange(runs) * columns, np.diff(picked.indptr[::batch]))
        blocks = csr_array((picked.data, picked.indices + offsets, picked.indptr), (runs * batch, runs * columns))
        return cls(blocks, (runs, batch, columns))


def scores_of(features: Any, weights: Array) -> Array:
    """features @ weights, of shape (runs, rows, k), for weights of shape (runs, columns, k)."""
    if not is_sparse(features):
        return features @ weights
    runs, columns, k = weights.shape
    if isinstance(features, SparseBatch):
        return (features.blocks @ weights.reshape(-1, k)).reshape(runs, -1, k)
    return (features @ weights.transpose(1, 0, 2).reshape(columns, -1)).reshape(-1, runs, k).transpose(1, 0, 2)


def sum_of_rows(slopes: Array, features: Any) -> Array:
    """slopes @ features, of shape (runs, k, columns), for slopes of shape (runs, k, rows)."""
    if not is_sparse(features):
        return slopes @ features
    runs, k, rows = slopes.shape
    if isinstance(features, SparseBatch):
        return (features.blocks.T @ slopes.mT.reshape(-1, k)).reshape(runs, -1, k).mT
    return (slopes.reshape(-1, rows) @ features).reshape(runs, k, -1)
