"""Softmax and its gradient, with absent entries as minus infinity."""

import math

from sparsa import primitives, tuning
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
    """Softmax over the stored entries along `axis`. Absent ones count as minus infinity.

    Parameters
    ----------
    a : SparseTensor
        Real logits. A stored 0 is a logit like any other, and the fill is ignored.
    axis : int, default -1
        The axis, sparse or dense, along which the result sums to 1.

    Returns
    -------
    SparseTensor
        It has the pattern of `a` and fill 0. Where all logits along `axis` are minus infinity, it
        is 0. Integer and boolean logits give float64.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.softmax(sparsa.coo([[0, 0], [0, 2]], [0.0, 0.0], (2, 3))).to_dense()
    array([[0.5, 0. , 0.5],
           [0. , 0. , 0. ]])
    """
    pattern, values = as_sparse(a, "softmax")._parts()
    dtype = arrays.dtype_of(values)
    if dtype.kind == "c":
        raise TypeError(f"softmax: dtype {dtype} is complex, but logits must be real")
    if not dtypes.is_floating(dtype):
        values = arrays.astype(values, dtypes.FLOAT64)
    axis = as_axis(axis, a.ndim, "softmax")
    if axis < pattern.ndim:
        return SparseTensor._from_parts(
            pattern, primitives.segment_softmax(_sparse_fibers(pattern, axis), values)
        )
    fibers, (flat,) = _dense_fibers(pattern, axis, values)
    result = primitives.segment_softmax(fibers, flat)
    return SparseTensor._from_parts(pattern, arrays.namespace(values).reshape(result, values.shape))


def softmax_grad(y: SparseTensor, g: SparseTensor | Array, axis: int = -1) -> SparseTensor:
    """The gradient of the logits of a softmax, `y * (g - sum(y * g, axis))`.

    Parameters
    ----------
    y : SparseTensor
        The result of `softmax`.
    g : SparseTensor or array
        The gradient of `y`. It has the same shape, and any pattern.
    axis : int, default -1
        The axis that was given to `softmax`.

    Returns
    -------
    SparseTensor
        The gradient, on the pattern of `y`.

    Examples
    --------
    >>> import numpy as np
    >>> import sparsa
    >>> y = sparsa.softmax(sparsa.coo([[0, 2]], [0.0, 0.0], (3,)))
    >>> sparsa.softmax_grad(y, np.array([1.0, 0, 0])).to_dense()
    array([ 0.25,  0.  , -0.25])
    """
    y, g = together([as_sparse(y, "softmax_grad"), as_operand(g, "softmax_grad")], "softmax_grad")
    pattern, weights = y._parts()
    if tuple(g.shape) != y.shape:
        raise ValueError(f"softmax_grad: y has shape {y.shape}, but g has shape {tuple(g.shape)}")
    axis = as_axis(axis, y.ndim, "softmax_grad")
    if not dtypes.is_floating(arrays.dtype_of(weights)):
        raise TypeError(f"softmax_grad: y has dtype {y.dtype}, but a softmax is real floats")
    weights, slopes = arrays.promote(weights, sample(g, pattern, y.ndim))
    if axis < pattern.ndim:
        fibers = _sparse_fibers(pattern, axis)
        return SparseTensor._from_parts(
            pattern, primitives.segment_softmax_grad(fibers, weights, slopes)
        )
    fibers, flat = _dense_fibers(pattern, axis, weights, slopes)
    result = primitives.segment_softmax_grad(fibers, *flat)
    return SparseTensor._from_parts(
        pattern, arrays.namespace(result).reshape(result, weights.shape)
    )


def _dense_fibers(pattern: Pattern, axis: int, *values: Array) -> tuple[Groups, list[Array]]:
    """The fibers along a dense `axis`, and the `values` with that axis merged into their first."""
    shape, axis = tuple(values[0].shape), axis - pattern.ndim + 1
    count, length = math.prod(shape[:axis]), shape[axis]
    indptr = arrays.wide(arrays.arange(count + 1, pattern._sample)) * length
    flat = [arrays.namespace(x).reshape(x, (count * length, *shape[axis + 1 :])) for x in values]
    return Groups(indptr, None, count * length), flat


def _sparse_fibers(pattern: Pattern, axis: int) -> Groups:
    """The fibers along a sparse `axis`. Where most would be empty, only the others get a group."""
    shape = pattern.shape
    count = math.prod(shape[:axis] + shape[axis + 1 :])
    complete = not is_hypersparse(count, pattern.nnz // tuning.KEYED_RESULT_COST)
    if axis == len(shape) - 1 and (complete or pattern._is_csr):
        return pattern._csr
    others = tuple(other for other in range(len(shape)) if other != axis)
    return pattern._groups(others, complete)[0]
