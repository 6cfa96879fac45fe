"""The sum, maximum or minimum of a whole tensor, or along an axis of a matrix.

Setting up `Fibers` takes as long as reducing some thousands of entries, and gives the same results.
"""

import math
from typing import Any

import numpy as np

from sparsa import primitives
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes, reductions
from sparsa.dense.arrays import Array
from sparsa.ops.reduce.reporting import reported
from sparsa.primitives.layouts import Groups, Keyed

_KINDS: dict[np.ufunc, str] = {np.add: "sum", np.maximum: "max", np.minimum: "min"}


def shortcut(ufunc: np.ufunc, a: SparseTensor, axis: Any) -> Array | None:
    """`ufunc.reduce(a, axis)`, or None if that needs the general route."""
    storage, kind = a.storage, _KINDS.get(ufunc)
    fill, shape = storage.fill, storage.shape
    if kind is None or (kind == "sum" and fill) or not len(storage.values):
        return None
    if axis is None:
        return _of_all(ufunc, a)
    if type(axis) is not int or not -2 <= axis < 2 or len(shape) != 2 or storage.values.ndim > 1:
        return None
    count = shape[~axis]
    # A sum of integers needs a wider dtype, and a long result may be better made from its entries.
    if (kind == "sum" and fill.dtype.kind not in "fc") or count > len(storage.values):
        return None
    pattern, values, axes = storage.as_stored()
    groups: Groups
    if axes[axis]:
        groups = pattern.matrix
    else:
        groups = pattern.derived("columns", lambda: Keyed(pattern.sample, count))
    if kind == "sum":
        return reported(primitives.segment_reduce(kind, groups, values, 0), a, False)
    return primitives.segment_reduce(kind, groups, values, fill, shape[axis])


def _of_all(ufunc: np.ufunc, a: SparseTensor) -> Array | None:
    storage = a.storage
    values, fill, count = storage.values, storage.fill, math.prod(storage.values.shape)
    # NumPy would accumulate bfloat16 in its own precision.
    if not count or not storage.pattern.ndim or fill.dtype in dtypes.HALF:
        return None
    if storage.nnz_to_conjugate() or (result := reductions.reduce_all(ufunc, values)) is None:
        return None
    if ufunc is np.add or count == math.prod(storage.shape):
        return result
    return arrays.apply(ufunc, result, fill)
