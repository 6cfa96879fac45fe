"""The commonest sums, maxima and minima, handed straight to a primitive or to the values' library.

Setting up `Lines` takes longer than reducing some ten thousand entries, and gives the same results.
"""

import functools
import math
from typing import Any

import numpy as np

from sparsa import arrays, dtypes, primitives
from sparsa.layout import Groups, Keyed
from sparsa.tensor import SparseTensor

FEW_ELEMENTS = 1 << 16  # up to here, the values' own library sums them all sooner

_KINDS: dict[np.ufunc, str] = {np.add: "sum", np.maximum: "max", np.minimum: "min"}


def directly(ufunc: np.ufunc, a: SparseTensor, axis: Any) -> Any:
    """`a` reduced to a number, to its last axis or to the rows of a matrix; otherwise None."""
    pattern, values, fill, shape, transposed, conjugated = a.storage
    kind, nnz = _KINDS.get(ufunc), pattern.nnz
    if kind is None or conjugated or not nnz:
        return None
    if axis is None:
        return _overall(ufunc, a) if pattern.ndim else None
    if values.ndim > 1 or (kind == "sum" and (fill or fill.dtype.kind not in "fc")):
        return None
    if type(axis) is not int and not (type(axis) is tuple and {*map(type, axis)} == {int}):
        return None
    kept, shape = _kept(axis, len(shape), transposed), pattern.shape
    groups: Groups
    if kept == len(shape) - 1 and shape[-1] <= nnz:
        groups = Keyed(pattern.column(kept), shape[-1])
    elif kept == 0 and len(shape) == 2 and shape[0] <= nnz:
        groups = pattern.matrix
    else:
        return None
    length = min(math.prod(shape) // groups.count, dtypes.INT64_MAX)
    return primitives.segment_reduce(kind, groups, values, 0 if kind == "sum" else fill, length)


@functools.lru_cache(maxsize=256)
def _kept(axis: int | tuple[int, ...], ndim: int, transposed: bool) -> int | None:
    """The axis of the pattern that is left, if the axes `axis` are valid and leave just one."""
    axes = (axis,) if isinstance(axis, int) else axis
    left = set(range(ndim)) - {k + ndim if k < 0 else k for k in axes}
    if len(left) != 1 or len(axes) != ndim - 1:
        return None
    (kept,) = left
    return 2 * ndim - 3 - kept if transposed and kept >= ndim - 2 else kept


def _overall(ufunc: np.ufunc, a: SparseTensor) -> Any:
    _, values, fill, shape, _, _ = a.storage
    count = math.prod(values.shape)
    if not count or fill.dtype in dtypes.HALF:  # NumPy works on bfloat16 in its own precision
        return None
    if ufunc is np.add:
        accurate = arrays.is_row_major(values)  # NumPy adds in pairs only along memory
        return values.sum() if accurate and not fill and count <= FEW_ELEMENTS else None
    result = values.max() if ufunc is np.maximum else values.min()
    return arrays.apply(ufunc, result, fill) if count < math.prod(shape) else result
