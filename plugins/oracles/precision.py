"""Rounding to narrower floating-point formats. The values stay in float64, which holds them exactly."""

from typing import Literal

import numpy as np

from repro_framework import Array, namespace

Precision = Literal["float32", "float16", "bfloat16"]

# The bits after the point, and the least and greatest exponents of a normal number.
_FORMATS = {"float32": (23, -126, 127), "float16": (10, -14, 15), "bfloat16": (7, -126, 127)}


def to_nearest(x: Array, precision: Precision | Literal["float64"]) -> Array:
    """What a cast gives: ties go to even, and overflow to infinity."""
    if precision == "float64":
        return x
    xp = namespace(x)
    if isinstance(x, np.ndarray):  # far faster than the arithmetic, which other backends need for want of these types
        import ml_dtypes

        return x.astype(ml_dtypes.bfloat16 if precision == "bfloat16" else precision).astype(np.float64)
    spacing = _spacing(x, precision)
    return _overflowed(xp.round(x / spacing) * spacing, precision)


def stochastically(x: Array, precision: Precision, uniform: Array) -> Array:
    """To one of the two neighbours, with chances that make the mean x."""
    xp, spacing = namespace(x), _spacing(x, precision)
    below = xp.floor(x / spacing)
    return _overflowed(xp.where(uniform < x / spacing - below, below + 1, below) * spacing, precision)


def _spacing(x: Array, precision: Precision) -> Array:
    xp, (bits, least, greatest) = namespace(x), _FORMATS[precision]
    size = xp.minimum(xp.maximum(xp.abs(x), 2.0**least), 2.0**greatest)
    # The power of two at or below `size` (Rump's unit in the first place). Unlike log2 and pow, multiplication and
    # subtraction are rounded correctly on every device.
    scaled = (2.0**52 + 1) * size
    return (scaled - (1 - 2.0**-53) * scaled) * 2.0**-bits


def _overflowed(x: Array, precision: Precision) -> Array:
    xp = namespace(x)
    return xp.where(xp.abs(x) >= 2.0 ** (_FORMATS[precision][2] + 1), xp.copysign(xp.full_like(x, np.inf), x), x)
