"""The sum, maximum or minimum over all axes, over all but the last, or along a matrix's rows.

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
    if values.ndim > 1 or (kind == "sum" and not isinstance(fill, np.inexact)):
        return None  # a sum of integers needs a wider dtype
    if type(axis) is int and -2 <= axis < 2 == len(shape):
        kept = ~axis
    elif type(axis) is tuple and _are_all_but_last(axis, len(shape)) and not storage.is_lazy:
        kept = -1
    else:
        return None
    if not 0 < shape[kept] <= nnz:  # a long result may be better made from its entries
        return None
    pattern, values, axes = storage.as_stored()
    groups = _columns(pattern) if axes[kept] else pattern._csr
    if kind != "sum":
        length = min(math.prod(shape) // shape[kept], dtypes.INT64_MAX)
        return primitives.segment_reduce(kind, groups, values, fill, length)
    sums = primitives.segment_reduce(kind, groups, values, 0)
    return sums if is_known_finite(sums) else reported(sums, a, False)


def _are_all_but_last(axes: tuple[Any, ...], ndim: int) -> bool:
    return ndim > 1 and {*map(type, axes)} == {int} and axes == tuple(range(ndim - 1))


def _columns(pattern: Pattern) -> Groups:
    return pattern._cached("columns", lambda: Keyed(pattern._sample, pattern.shape[-1]))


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
