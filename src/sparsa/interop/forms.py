"""What the libraries have in common: arrays of their own, and what they cannot hold."""

from collections.abc import Collection
from typing import Any

import numpy as np

from sparsa import primitives
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.ops.convert import resplit
from sparsa.ops.views import note_sharing


def apart(a: SparseTensor, source: Array, share: bool) -> SparseTensor:
    """`a`, whose values may lie in those of its `source`, with its own unless it may `share`."""
    pattern, values = a._parts()
    if not share and arrays.overlap(values, source):
        values = arrays.copy(values)
    return SparseTensor._from_parts(pattern, values, a.fill_value)


def taken_from(x: Any, source: Array, a: SparseTensor, share: bool) -> SparseTensor:
    """`apart`, for a tensor `a` that was read from the array `x`, whose values are `source`."""
    a = apart(a, source, share)
    if share:
        note_sharing(a, x, source)
    return a


def as_matrices(a: SparseTensor, operation: str) -> SparseTensor:
    """`a` with the two sparse axes that a compressed form needs."""
    if a.ndim < 2:
        raise ValueError(
            f"{operation}: a compressed form needs two axes, but the shape is {a.shape}"
        )
    return resplit(a, max(a.sparse_ndim, 2))


def elements(a: SparseTensor, operation: str) -> tuple[Pattern, np.ndarray]:
    """The parts of `a` for a library without dense axes. The values are NumPy's."""
    pattern, values = resplit(a, a.ndim)._parts()
    return pattern, writable(values, operation)


def writable(values: Any, operation: str) -> np.ndarray:
    """`values` as a row-major NumPy array that may be written to, with no copy if they can be."""
    values = dtypes.with_plain_booleans(arrays.as_numpy(values, operation))
    return values if values.flags.c_contiguous and values.flags.writeable else arrays.copy(values)


def owned_coords(pattern: Pattern, axis: int = 0, dtype: np.dtype = dtypes.INT64) -> Array:
    """A copy of `coords`, or for `axis` 1 of its transpose, which the pattern does not keep."""
    if not pattern.ndim:
        return np.empty((pattern.nnz, 0) if axis else (0, pattern.nnz), dtype)
    joined = primitives.concatenate(pattern._coordinates).reshape(pattern.ndim, pattern.nnz)
    return arrays.astype(primitives.contiguous(joined.T) if axis else joined, dtype)


def require_format(format: Any, formats: Collection[str], operation: str) -> None:
    """Refuse a `format` that a library does not have."""
    if not isinstance(format, str) or format not in formats:
        raise ValueError(
            f"{operation}: format is {format!r}, but it must be one of {', '.join(formats)}"
        )


def require_dtype(a: SparseTensor, names: str, operation: str, form: str) -> None:
    """Refuse a tensor whose dtype is not among the `names` that `form` can hold."""
    if (dtype := arrays.dtype_of(a).name) not in names.split():
        raise TypeError(
            f"{operation}: {form} cannot hold {dtype}; "
            f"use astype with one of {', '.join(names.split())}"
        )


def require_countable(a: SparseTensor, operation: str) -> None:
    """Refuse a shape for a library that numbers all elements in 64 bits."""
    if a.size > dtypes.INT64_MAX:
        raise ValueError(
            f"{operation}: shape {a.shape} has 2**63 elements or more, "
            "which that library cannot number; pass a slice, or coords and values"
        )
