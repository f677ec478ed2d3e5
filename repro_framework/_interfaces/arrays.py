"""The array types, and how a component finds the library that its arrays belong to."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import standard_numpy

Array: TypeAlias = Any
"""An array of the running backend. Use it only through operators and `namespace`."""

HostArray: TypeAlias = NDArray[Any]


def namespace(x: Array) -> Any:
    """Return the Python array API namespace of the array `x`, conventionally named `xp`."""
    if isinstance(x, np.ndarray):
        return standard_numpy
    from array_api_compat import array_namespace

    return array_namespace(x)


def is_sparse(x: object) -> bool:
    """Whether it is a SciPy sparse matrix, without the time that importing SciPy takes."""
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(x))
