"""Softmax and its gradient, with absent entries as minus infinity."""

import math
from typing import Any

from sparsa import primitives
from sparsa.core.axes import as_axis
from sparsa.core.pattern import Pattern, is_hypersparse
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.ops.align.sampling import sample
from sparsa.ops.operands import as_operand, as_sparse, together
from sparsa.primitives.layouts import Groups

__all__ = ["softmax", "softmax_grad"]


def softmax(a: SparseTensor, axis: int = -1) -> SparseTensor:
    """Softmax over the stored entries along `axis`; absent entries count as minus infinity.

    A stored 0 is an ordinary logit. A line that holds only minus infinity gives zeros.

    Examples
    --------
    >>> import sparsa
    >>> softmax(sparsa.coo([[0, 0], [0, 2]], [0.0, 0.0], (2, 3))).to_dense()
    array([[0.5, 0. , 0.5],
           [0. , 0. , 0. ]])
    """
    pattern, values = as_sparse(a, "softmax").parts()
    dtype = arrays.dtype_of(values)
    if dtype.kind == "c":
        raise TypeError(f"softmax: dtype {dtype} is complex, but logits must be real")
    if not dtypes.is_floating(dtype):
        values = arrays.astype(values, dtypes.FLOAT64)
    axis = as_axis(axis, a.ndim, "softmax")
    if axis < pattern.ndim:
        return SparseTensor.of(pattern, primitives.segment_softmax(_lines(pattern, axis), values))
    lines, (flat,) = _dense_lines(pattern, axis, values)
    result = primitives.segment_softmax(lines, flat)
    return SparseTensor.of(pattern, arrays.namespace(values).reshape(result, values.shape))


def softmax_grad(y: SparseTensor, g: Any, axis: int = -1) -> SparseTensor:
    """The gradient `y * (g - sum(y * g, axis))` of the logits, on the pattern of `y`.

    `y` is the result of `softmax`. Its gradient `g` is dense, or sparse with any pattern.
    """
    y, g = together([as_sparse(y, "softmax_grad"), as_operand(g, "softmax_grad")], "softmax_grad")
    pattern, weights = y.parts()
    if tuple(g.shape) != y.shape:
        raise ValueError(f"softmax_grad: y has shape {y.shape}, but g has shape {tuple(g.shape)}")
    axis = as_axis(axis, y.ndim, "softmax_grad")
    if not dtypes.is_floating(arrays.dtype_of(weights)):
        raise TypeError(f"softmax_grad: y has dtype {y.dtype}, but a softmax is real floats")
    weights, slopes = arrays.promote(weights, sample(g, pattern, y.ndim))
    if axis < pattern.ndim:
        lines = _lines(pattern, axis)
        return SparseTensor.of(pattern, primitives.segment_softmax_grad(lines, weights, slopes))
    lines, flat = _dense_lines(pattern, axis, weights, slopes)
    result = primitives.segment_softmax_grad(lines, *flat)
    return SparseTensor.of(pattern, arrays.namespace(result).reshape(result, weights.shape))


def _dense_lines(pattern: Pattern, axis: int, *values: Array) -> tuple[Groups, list[Array]]:
    """Arrays of values with the dense `axis` merged into their first, and its lines as groups."""
    shape, axis = tuple(values[0].shape), axis - pattern.ndim + 1
    count, length = math.prod(shape[:axis]), shape[axis]
    indptr = arrays.wide(arrays.arange(count + 1, pattern.sample)) * length
    flat = [arrays.namespace(x).reshape(x, (count * length, *shape[axis + 1 :])) for x in values]
    return Groups(indptr, None, count * length), flat


def _lines(pattern: Pattern, axis: int) -> Groups:
    """The entries that differ only along `axis`, grouped."""
    shape = pattern.shape
    crowded = not is_hypersparse(math.prod(shape[:axis] + shape[axis + 1 :]), pattern.nnz // 8)
    if axis == len(shape) - 1 and (crowded or pattern.compressed):
        return pattern.matrix
    others = tuple(other for other in range(len(shape)) if other != axis)
    return pattern.groups(others, crowded)[0]
