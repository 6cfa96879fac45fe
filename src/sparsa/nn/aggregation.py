"""Combining the features of each node's neighbours."""

import math
from typing import Any

import numpy as np

from sparsa import arrays, dtypes, frameworks, primitives
from sparsa.arrays import Array
from sparsa.axes import Shape, broadcast_shapes, with_rank
from sparsa.layout import Layout
from sparsa.ops.operands import as_operand
from sparsa.pattern import Pattern
from sparsa.tensor import SparseTensor

REDUCTIONS = ("sum", "mean", "max", "min")


def aggregate(a: Any, x: Any, reduce: str = "sum") -> Array:
    """For each row `i` of `a`, the terms `a[i, j] * x[j]` of its stored entries, combined.

    Neither this nor its gradient makes an array of edges by features.

    Parameters
    ----------
    a : SparseTensor or Pattern
        `(..., targets, sources)`, or `(..., targets, sources, heads)` with the heads as a dense
        axis. The edges of a pattern weigh 1, and a stored False is no edge.
    x : (..., sources, features) array, or (..., sources, heads, features) if `a` has heads
        Leading axes and heads broadcast against those of `a`.
    reduce : {"sum", "mean", "max", "min"}
        The mean divides by the row's number of edges. A row without edges gives zeros. Of equal
        maxima or minima, the one from the lowest source gets the gradient.

    Returns
    -------
    (..., targets, features) or (..., targets, heads, features) array

    Examples
    --------
    >>> import sparsa
    >>> a = sparsa.coo([[0, 0, 2], [1, 2, 0]], [1.0, 2.0, 1.0], (3, 3))
    >>> aggregate(a, np.array([[1.0], [-3.0], [-2.0]]), "max")
    array([[-3.],
           [ 0.],
           [ 1.]])
    """
    if reduce not in REDUCTIONS:
        raise ValueError(f"aggregate: reduce is {reduce!r}, but must be one of {REDUCTIONS}")
    x = as_operand(x, "aggregate")
    if isinstance(x, SparseTensor):
        raise TypeError("aggregate: x is sparse, but must be dense; use a @ x, or x.to_dense()")
    a = _edges(a, x, reduce)
    pattern, values, _, _, transposed, conjugated = a.storage
    batch, result = _shapes(a.shape, a.sparse_ndim, tuple(x.shape))
    frameworks.common((values, x), "aggregate")
    values, x = arrays.promote(arrays.conj(values) if conjugated else values, x)
    xp, rank, tail = arrays.namespace(x), len(batch), result[len(batch) + 1 :]
    if reduce in ("max", "min") and arrays.dtype_of(x).kind == "c":
        raise TypeError(f"aggregate: a has dtype {a.dtype} and x {x.dtype}, but {reduce} is real")

    # A batch axis of `a` joins the rows and, if `x` has it too, the columns. Others widen `x`.
    own = with_rank(pattern.shape[:-2], rank)
    given = with_rank(x.shape, len(result))
    ragged = [axis for axis in range(rank) if own[axis] != 1]
    shared = [axis for axis in ragged if given[axis] != 1]
    missing, last = rank + 2 - pattern.ndim, pattern.ndim - 1
    layout = pattern.layout(
        (*(axis - missing for axis in ragged), last - (not transposed)),
        (*(axis - missing for axis in shared), last - transposed),
    )
    heads = math.prod(a.dense_shape)
    free = [axis for axis in range(rank) if axis not in ragged]
    order = (*ragged, rank, *range(rank + 1, len(result) - 1), *free, len(result) - 1)
    width = math.prod(batch[axis] for axis in free) * (tail[-1] if heads != 1 else math.prod(tail))
    if heads != 1:
        x = _unless_same(xp.broadcast_to, x, (*given[: rank + 1], *tail))
    if order != tuple(range(len(result))):
        x = xp.permute_dims(_unless_same(xp.reshape, x, with_rank(x.shape, len(result))), order)
    out = _combine(reduce, layout, values, x, heads, width)
    out = xp.reshape(out, tuple(result[axis] for axis in order))
    return xp.permute_dims(out, tuple(map(order.index, range(len(order))))) if free else out


def _unless_same(function: Any, x: Array, shape: Shape) -> Array:
    return x if tuple(x.shape) == shape else function(x, shape)


def _edges(a: Any, x: Array, reduce: str) -> SparseTensor:
    if isinstance(a, Pattern):
        return SparseTensor.of(a, arrays.full((a.nnz,), 1, arrays.dtype_of(x), x))
    a = as_operand(a, "aggregate")
    if not isinstance(a, SparseTensor):
        raise TypeError("aggregate: a must be a sparse tensor or a pattern; from_dense makes one")
    if a.fill_value != 0:
        raise ValueError(f"aggregate: the fill value of a is {a.fill_value}, but must be 0")
    values = a.storage.values
    # In a sum, a False that is not known yet can stay as a weight of 0.
    unknown = reduce == "sum" and (own := frameworks.of(values)) and own.is_traced(values)
    if arrays.dtype_of(a).kind != "b" or unknown or arrays.as_numpy(values, "aggregate").all():
        return a
    return a.prune()


def _shapes(a: Shape, split: int, x: Shape) -> tuple[Shape, Shape]:
    """The batch axes, and the shape of the result."""
    shapes, headed = f"a of shape {a} and x of shape {x}", len(a) - split
    if split < 2 or headed > 1:
        raise ValueError(
            f"aggregate: a of shape {a} has {split} sparse axes, but needs at least two, "
            "followed by at most one dense axis"
        )
    if len(x) < 2 + headed or x[-2 - headed] != a[split - 1]:
        ending = f"({a[split - 1]}, {'heads, ' * headed}features)"
        raise ValueError(f"aggregate: {shapes} do not match: x must end in {ending}")
    batch = broadcast_shapes([a[: split - 2], x[: -2 - headed]], f"aggregate of {shapes}, batches")
    heads = broadcast_shapes([a[split:], x[-1 - headed : -1]], f"aggregate of {shapes}, heads")
    return batch, (*batch, a[split - 2], *heads, x[-1])


def _combine(reduce: str, layout: Layout, values: Array, x: Array, heads: int, width: int) -> Array:
    """The result's elements, in any shape, given those of `x` as (columns, heads, width)."""
    xp, dtype = arrays.namespace(x), arrays.dtype_of(x)
    if reduce == "mean":
        dtype = dtypes.FLOAT64 if dtype.kind in "biu" else dtype
        exact = dtypes.accumulator(dtype)
        values, x = arrays.astype(values, exact), arrays.astype(x, exact)
        sums = xp.reshape(
            _combine("sum", layout, values, x, heads, width), (layout.count, heads * width)
        )
        counts = np.maximum(primitives.segment_sizes(layout), 1).astype(exact)
        return arrays.astype(sums / arrays.beside(counts[:, None], sums), dtype)
    if reduce == "sum" and heads == 1 and width:
        values = _unless_same(xp.reshape, values, (layout.nnz,))
        if width == 1:
            return primitives.spmv(layout, values, xp.reshape(x, (layout.shape[1],)))
        return primitives.spmm(layout, values, xp.reshape(x, (1, layout.shape[1], width)))
    values = _unless_same(xp.reshape, values, (layout.nnz, heads))
    x = _unless_same(xp.reshape, x, (layout.shape[1], heads, width))
    if reduce == "sum":
        return primitives.head_spmm(layout, values, x)
    return primitives.extreme_spmm(reduce, layout, values, x)
