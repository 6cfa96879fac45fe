"""Differences, ranges and weighted means along axes."""

import math
from typing import Any

import numpy as np

from sparsa.core.axes import Axes, Shape, as_axes, as_axis, as_integer, replaced
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes, traits
from sparsa.dense.arrays import Array
from sparsa.ops.casting import cast
from sparsa.ops.convert import stored_in_full, to_dense
from sparsa.ops.create import nothing_stored
from sparsa.ops.elementwise.general import call
from sparsa.ops.operands import as_operand, is_sparse, together, values_of
from sparsa.ops.outputs import deliver
from sparsa.ops.products.network import labelled_product
from sparsa.ops.reduce import means, totals
from sparsa.ops.shape.joining import concatenate
from sparsa.ops.shape.reshaping import expanded, stretched

__all__: list[str] = []  # users reach these functions only through NumPy's


def diff(
    a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None
) -> SparseTensor | Array:
    """`np.diff`: each element minus the one before it along `axis`, repeated `n` times."""
    a, n = as_operand(a, "diff"), as_integer(n, "n", "diff")
    if n < 0:
        raise ValueError(f"diff: n is {n}, but it must not be negative")
    if not n:
        return a[...]
    axis = as_axis(axis, a.ndim, "diff")
    edge = replaced(tuple(a.shape), axis, 1)
    parts = [as_operand(x, "diff") for x in (prepend, a, append) if x is not None]
    if len(parts) > 1:
        a = concatenate([x if x.ndim else _everywhere(x, edge, a) for x in parts], axis)
    ufunc = np.not_equal if arrays.dtype_of(a).kind == "b" else np.subtract
    before = [slice(None)] * axis
    for _ in range(min(n, a.shape[axis] + 1)):
        a = call(ufunc, a[(*before, slice(1, None))], a[(*before, slice(-1))])
    return a


def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> SparseTensor | Array:
    """`np.ptp`: the greatest element along `axis` minus the least."""
    extremes = (extreme(a, axis, keepdims=keepdims) for extreme in (totals.max, totals.min))
    return deliver(call(np.subtract, *extremes), out, "ptp", "same_kind")


def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    """`np.average`: the mean under `weights`, which have the shape of `a` or of its axes `axis`.

    With `returned`, the result is the pair of that mean and the sum of the weights.
    """
    a = as_operand(a, "average")
    axes = as_axes(axis, a.ndim, "average")
    if weights is None:
        mean = means.mean(a, axis, keepdims=keepdims)
        total = arrays.dtype_of(mean).type(math.prod(a.shape[k] for k in axes))
    else:
        weights = as_operand(weights, "average")
        if axis is None and tuple(weights.shape) != tuple(a.shape):
            raise TypeError(
                f"average: weights of shape {tuple(weights.shape)} need an axis of {tuple(a.shape)}"
            )
        a, weights = together([a, weights], "average")
        mean, total = _weighted(a, weights, axes)
        if keepdims:
            mean, total = expanded(mean, axes), expanded(total, axes) if total.ndim else total
    if not returned:
        return mean
    shape = tuple(mean.shape)
    return mean, total if tuple(total.shape) == shape else _everywhere(total, shape, mean)


def _weighted(a: Any, weights: Any, axes: Axes) -> tuple[Any, Any]:
    labels = tuple(range(a.ndim))
    weight_labels = labels if tuple(weights.shape) == tuple(a.shape) else axes
    if tuple(weights.shape) != tuple(a.shape[k] for k in weight_labels):
        raise ValueError(
            f"average: weights have shape {tuple(weights.shape)}, "
            f"which fits neither shape {tuple(a.shape)} nor its axes {axes}"
        )
    dtype = arrays.common_dtype([values_of(a), values_of(weights)], "average")
    if arrays.dtype_of(a).kind in "biu":
        dtype = dtypes.promoted(dtype, dtypes.FLOAT64)
    weights = cast(weights, dtype)
    total = totals.sum(weights, tuple(map(weight_labels.index, axes)))
    # A framework's values may be traced, and it does not treat a division by 0 as an error.
    if traits.reports_errors(values_of(total)) and not totals.all(total):
        raise ZeroDivisionError("average: the weights sum to 0")
    kept = tuple(k for k in labels if k not in axes)
    # A contraction, because the product of a nonzero fill with dense weights would be dense.
    sums = labelled_product([a, weights], (labels, weight_labels), kept, "average")
    return call(np.divide, sums, total), total


def _everywhere(x: Any, shape: Shape, like: Any) -> Any:
    """The 0-d `x` at every position of `shape`: as a fill, if it is a number and `like` sparse."""
    if is_sparse(like) and arrays.is_number(x):
        number = stored_in_full(arrays.asarray_like(np.asarray(x), like._storage.values))
        return nothing_stored(number, shape, like.sparse_ndim, x[()])
    x = stretched(arrays.asarray_like(x, values_of(like)), shape)
    return x if is_sparse(like) and is_sparse(x) else arrays.copy(to_dense(x))
