"""The commonest sums, maxima and minima, handed straight to a primitive or to the values' library.

Setting up `Lines` takes longer than reducing some ten thousand entries, and gives the same results.
"""

import functools
import math
from typing import Any

import numpy as np

from sparsa import primitives, tuning
from sparsa.core.axes import Shape
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes
from sparsa.primitives.layouts import Groups, Keyed

_KINDS: dict[np.ufunc, str] = {np.add: "sum", np.maximum: "max", np.minimum: "min"}


def directly(ufunc: np.ufunc, a: SparseTensor, axis: Any) -> Any:
    """`a` reduced to a number, to its last axis or to the rows of a matrix; otherwise None."""
    pattern, values, fill, shape, transposed, conjugated = a.storage
    kind = _KINDS.get(ufunc)
    if kind is None or conjugated or not (nnz := len(values)):
        return None
    if axis is None:
        return _overall(ufunc, a) if pattern.ndim else None
    if values.ndim > 1 or (kind == "sum" and (fill or fill.dtype.kind not in "fc")):
        return None
    if type(axis) is not int and not (type(axis) is tuple and {*map(type, axis)} == {int}):
        return None
    by_rows, count, length = _kept(axis, shape, transposed)
    groups: Groups
    if count > nnz:
        return None
    if by_rows:
        groups = pattern.matrix
    elif kind == "sum" or nnz <= tuning.LIBRARY_REDUCED_ELEMENTS:
        groups = Keyed(pattern.sample, count)
    else:
        return None  # the sizes of the groups are worth keeping
    return primitives.segment_reduce(kind, groups, values, 0 if kind == "sum" else fill, length)


@functools.lru_cache(maxsize=256)
def _kept(axis: int | tuple[int, ...], shape: Shape, transposed: bool) -> tuple[bool, Any, int]:
    """Whether the rows of the pattern are left and not its last axis, how many, and how long.

    There are infinitely many if `axis` is not valid or leaves anything else.
    """
    axes, ndim = (axis,) if isinstance(axis, int) else axis, len(shape)
    left = set(range(ndim)) - {k + ndim if k < 0 else k for k in axes}
    if len(left) == 1 and len(axes) == ndim - 1 and shape[kept := left.pop()]:
        is_last = kept == ndim - 1 - transposed
        if is_last or ndim == 2:
            return not is_last, shape[kept], min(math.prod(shape) // shape[kept], dtypes.INT64_MAX)
    return False, math.inf, 0


def _overall(ufunc: np.ufunc, a: SparseTensor) -> Any:
    _, values, fill, shape, _, _ = a.storage
    count = math.prod(values.shape)
    if not count or fill.dtype in dtypes.HALF:  # NumPy works on bfloat16 in its own precision
        return None
    if type(values) is np.ndarray:
        # NumPy adds in pairs only along memory.
        large = count > tuning.LIBRARY_REDUCED_ELEMENTS
        if large or not values.flags.c_contiguous or (ufunc is np.add and fill):
            return None
        result = ufunc.reduce(values, None)
    elif ufunc is np.add:
        return values.sum() if arrays.is_row_major(values) and not fill else None
    else:
        result = values.max() if ufunc is np.maximum else values.min()
    return (
        result
        if ufunc is np.add or count == math.prod(shape)
        else arrays.apply(ufunc, result, fill)
    )
