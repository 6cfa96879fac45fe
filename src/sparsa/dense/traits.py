"""What an array can do, for operations that must ask without naming its library or device."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsa.dense import arrays, devices, frameworks
from sparsa.dense.arrays import Array

PLAIN_TYPES = devices.PLAIN
"""The types for which `is_plain` holds, for operations so small that even a call shows."""


def is_dense(x: object) -> bool:
    """Whether `x` is a dense array of a library that values can belong to."""
    return type(x) is np.ndarray or frameworks.is_dense(x)


def is_plain(x: object) -> bool:
    """Whether `x` is an array that acts as NumPy's do, on any device, as indices must."""
    return type(x) in devices.PLAIN


def in_framework(x: object) -> bool:
    """Whether `x` follows a framework's rules of promotion, and may have a gradient."""
    return type(x) is not np.ndarray and frameworks.of(x) is not None


def is_mutable(x: object) -> bool:
    """Whether `x` is of a kind whose elements are cheap to read and safe to write in place."""
    return type(x) is np.ndarray


def is_output(x: object) -> bool:
    """Whether `x` is a dense array that may be given as `out=`."""
    return isinstance(x, np.ndarray)


def reports_errors(x: object) -> bool:
    """Whether work on `x` warns of floating-point errors, as `np.errstate` asks."""
    return isinstance(x, (np.ndarray, np.generic))


def are_alike(x: Array, y: Array) -> bool:
    """Whether two arrays have one type and lie on one device."""
    return type(x) is type(y) and arrays.device_of(x) == arrays.device_of(y)


def has_matmul(x: Array) -> bool:
    """Whether the library of `x` multiplies such matrices. On a GPU it takes floating ones only."""
    return arrays.dtype_of(x).kind not in "biu" or arrays.device_of(x) is None


def as_result(x: Any) -> Array:
    """`x`, or the scalar that NumPy returns in place of an array without axes."""
    return x[()] if type(x) is np.ndarray and not x.ndim else x


def require_one_library(operands: Sequence[object], operation: str) -> None:
    """Refuse to mix the arrays of two frameworks."""
    frameworks.common(operands, operation)
