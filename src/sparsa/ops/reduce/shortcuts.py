"""The sum, maximum or minimum of a whole tensor, or along an axis of a matrix.

Setting up `Fibers` takes as long as reducing some thousands of entries, and gives the same results.
"""

import math
from typing import Any

import numpy as np

from sparsa import primitives
from sparsa.core.lazy import Storage
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes, reductions
from sparsa.dense.arrays import Array
from sparsa.dense.float_errors import is_known_finite
from sparsa.ops.reduce.reporting import reported
from sparsa.primitives.layouts import Groups, Keyed

_KINDS: dict[np.ufunc, str] = {np.add: "sum", np.maximum: "max", np.minimum: "min"}


def shortcut(ufunc: np.ufunc, a: SparseTensor, axis: Any) -> Array | None:
    """`ufunc.reduce(a, axis)`, or None if that needs the general route."""
    storage, kind = a._storage, _KINDS.get(ufunc)
    values, fill, shape = storage.values, storage.fill, storage.shape
    if kind is None or (kind == "sum" and fill) or not (nnz := len(values)):
        return None
    if axis is None:
        return _of_all(ufunc, storage)
    if type(axis) is not int or not -2 <= axis < 2 or len(shape) != 2 or values.ndim > 1:
        return None
    # A sum of integers needs a wider dtype, and a long result may be better made from its entries.
    if (kind == "sum" and not isinstance(fill, np.inexact)) or shape[~axis] > nnz:
        return None
    pattern, values, axes = storage.as_stored()
    groups = pattern._csr if axes[axis] else _columns(pattern)
    if kind != "sum":
        return primitives.segment_reduce(kind, groups, values, fill, shape[axis])
    sums = primitives.segment_reduce(kind, groups, values, 0)
    return sums if is_known_finite(sums) else reported(sums, a, False)


def _columns(pattern: Pattern) -> Groups:
    return pattern._cached("columns", lambda: Keyed(pattern._sample, pattern.shape[1]))


def _of_all(ufunc: np.ufunc, storage: Storage) -> Array | None:
    pattern, values, _ = storage.as_stored()
    fill, count = storage.fill, math.prod(values.shape)
    # NumPy would accumulate bfloat16 in its own precision.
    if not count or not pattern.ndim or fill.dtype in dtypes.HALF:
        return None
    if (result := reductions.reduce_all(ufunc, values)) is None:
        return None
    if ufunc is np.add or count == math.prod(storage.shape):
        return result
    return arrays.apply(ufunc, result, fill)
