"""Message passing: scoring edges, and combining the features of each node's neighbours."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sparsa import primitives
from sparsa.core.axes import Axes, Shape, broadcast_shapes, with_rank
from sparsa.core.lazy import Storage
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes, traits
from sparsa.dense.arrays import Array
from sparsa.nn.operands import as_dense
from sparsa.ops.align.sampling import sample
from sparsa.ops.operands import as_operand
from sparsa.primitives.layouts import Layout

REDUCTIONS = ("sum", "mean", "max", "min")


def aggregate(a: Any, x: Any, reduce: str = "sum") -> Array:
    """Combine the features of each node's neighbours: one step of message passing.

    Row `i` of the result combines the terms `a[i, j] * x[j]` over the stored entries of row `i` of
    `a`. Neither this nor its gradient makes an array of edges by features.

    Parameters
    ----------
    a : SparseTensor or Pattern, shape (..., targets, sources) or (..., targets, sources, heads)
        The weighted edges. The heads, if there are any, are a dense axis. The edges of a pattern
        have weight 1, and a stored False is not an edge.
    x : array, shape (..., sources, features) or (..., sources, heads, features)
        The features, with heads if `a` has them. Leading axes and heads broadcast against those of
        `a`.
    reduce : {"sum", "mean", "max", "min"}, default "sum"
        How the terms are combined. The mean divides by the row's number of edges. Of equal maxima
        or minima, the one from the lowest source gets the gradient.

    Returns
    -------
    array, shape (..., targets, features) or (..., targets, heads, features)
        A target without edges gets zeros.

    Examples
    --------
    >>> import numpy as np
    >>> import sparsa
    >>> a = sparsa.coo([[0, 0, 2], [1, 2, 0]], [1.0, 2.0, 1.0], (3, 3))
    >>> sparsa.nn.aggregate(a, np.array([[1.0], [-3.0], [-2.0]]), "max")
    array([[-3.],
           [ 0.],
           [ 1.]])
    """
    if reduce not in REDUCTIONS:
        raise ValueError(f"aggregate: reduce is {reduce!r}, but must be one of {REDUCTIONS}")
    x = as_dense(x, "x", "aggregate")
    a = _edges(a, x, "aggregate", weighted=reduce == "sum")
    storage = a._storage
    if reduce == "sum" and _is_matrix_product(storage, x):
        layout, values = storage.as_csr()
        return primitives.spmm(layout, *arrays.promote(values, x))
    pattern, values, axes = storage.as_stored()
    plan = _plan(storage.shape, axes[: pattern.ndim], tuple(x.shape))
    traits.require_one_library((values, x), "aggregate")
    if reduce in ("max", "min") and "c" in (arrays.dtype_of(a).kind, arrays.dtype_of(x).kind):
        raise TypeError(
            f"aggregate: a has dtype {a.dtype} and x has {x.dtype}, but {reduce} needs real ones"
        )
    values, x = arrays.promote(values, x)
    xp, layout = arrays.namespace(x), pattern._layout(plan.rows, plan.columns)
    x = _unless_same(xp.broadcast_to, x, plan.operand)
    if plan.order is None:
        return _unless_same(xp.reshape, _combine(reduce, layout, values, x, plan), plan.result)
    out = _combine(reduce, layout, values, xp.permute_dims(x, plan.order), plan)
    out = xp.reshape(out, tuple(plan.result[axis] for axis in plan.order))
    return xp.permute_dims(out, tuple(map(plan.order.index, range(out.ndim))))


def edge_scores(a: Any, targets: Any, sources: Any) -> SparseTensor:
    """Score each edge `(i, j)` as `targets[i] + sources[j]`, as a graph attention network does.

    Parameters
    ----------
    a : SparseTensor or Pattern, with the sparse axes (..., targets, sources)
        The edges. A stored False is not an edge, and other values are ignored.
    targets : array, shape (..., targets, heads)
        The score of each node as a target. The leading axes broadcast to those of `a`.
    sources : array, shape (..., sources, heads)
        The score of each node as a source. The leading axes broadcast likewise.

    Returns
    -------
    SparseTensor, shape (..., targets, sources, heads)
        It has the pattern of the edges, with the heads as a dense axis.

    Examples
    --------
    >>> import sparsa
    >>> a = sparsa.Pattern([[0, 1], [1, 1]])
    >>> sparsa.nn.edge_scores(a, [[10, 20], [30, 40]], [[1, 2], [3, 4]]).values
    array([[13, 24],
           [33, 44]])
    """
    name = "edge_scores"
    targets, sources = as_dense(targets, "targets", name), as_dense(sources, "sources", name)
    pattern = a if isinstance(a, Pattern) else _edges(a, targets, name).pattern
    t, s, ndim = tuple(targets.shape), tuple(sources.shape), pattern.ndim + 1
    leading = (pair for z in (t, s) for pair in zip(z[-3::-1], pattern.shape[-3::-1], strict=False))
    if (
        not 2 <= min(len(t), len(s)) <= max(len(t), len(s)) < ndim
        or (t[-2], s[-2], t[-1]) != (*pattern.shape[-2:], s[-1])
        or any(m not in (1, n) for m, n in leading)
    ):
        raise ValueError(
            f"{name}: targets of shape {t} and sources of shape {s} do not match edges of shape "
            f"{pattern.shape}; they must be (..., targets, heads) and (..., sources, heads)"
        )
    traits.require_one_library((targets, sources), name)
    ends = targets[..., None, :], sources[..., None, :, :]
    return SparseTensor._from_parts(
        pattern, arrays.apply(np.add, *(sample(x, pattern, ndim) for x in ends))
    )


def _is_matrix_product(a: Storage, x: Array) -> bool:
    """Whether the sum is a single SpMM, which on a small graph is much faster without a plan."""
    fits = len(a.shape) == a.pattern.ndim == x.ndim == 2 and a.shape[1] == x.shape[0]
    return fits and x.shape[1] > 1 and type(x) is type(a.values)


def _unless_same(function: Callable[[Array, Shape], Array], x: Array, shape: Shape) -> Array:
    """`function(x, shape)`, skipped if `x` has that shape, to save a step in the backward pass."""
    return x if tuple(x.shape) == shape else function(x, shape)


def _edges(a: Any, like: Array, operation: str, weighted: bool = False) -> SparseTensor:
    """`a` as a tensor without False entries.

    Traced values cannot be read. If they are only used as weights (`weighted`), the False ones may
    stay, because they add nothing.
    """
    if isinstance(a, Pattern):
        return SparseTensor._from_parts(a, arrays.full((a.nnz,), 1, arrays.dtype_of(like), like))
    a = as_operand(a, operation)
    if not isinstance(a, SparseTensor):
        raise TypeError(
            f"{operation}: a must be a sparse tensor or a pattern; from_dense makes one"
        )
    if a.fill_value != 0:
        raise ValueError(f"{operation}: the fill value of a is {a.fill_value}, but must be 0")
    values = a._storage.values
    if arrays.dtype_of(values).kind != "b":
        return a
    unknown = weighted and arrays.is_traced(values)
    return a if unknown or arrays.as_plain(values, operation).all() else a.prune()


class _Plan(NamedTuple):
    """How `a` becomes one matrix, and `x` becomes (columns, heads, width)."""

    rows: Axes
    columns: Axes
    operand: Shape  # what `x` is broadcast to
    order: Axes | None  # the permutation of the axes of `x` and of the result, if they need one
    heads: int
    width: int
    result: Shape


@functools.lru_cache(maxsize=256)
def _plan(a: Shape, axes: Axes, x: Shape) -> _Plan:
    """The plan for these shapes. `axes` maps the sparse axes of `a` to those of its pattern."""
    split = len(axes)
    shapes, head_axes = f"a of shape {a} and x of shape {x}", len(a) - split
    if split < 2 or head_axes > 1:
        raise ValueError(
            f"aggregate: a of shape {a} has {split} sparse axes, but needs at least two, "
            "followed by at most one dense axis"
        )
    if len(x) < 2 + head_axes or x[-2 - head_axes] != a[split - 1]:
        ending = f"({a[split - 1]}, {'heads, ' * head_axes}features)"
        raise ValueError(f"aggregate: {shapes} do not match: x must end in {ending}")
    batch = broadcast_shapes(
        [a[: split - 2], x[: -2 - head_axes]], f"aggregate of {shapes}, batches"
    )
    tail = broadcast_shapes([a[split:], x[-1 - head_axes : -1]], f"aggregate of {shapes}, heads")
    rank, result = len(batch), (*batch, a[split - 2], *tail, x[-1])

    # A batch axis of `a` becomes part of the rows and, if `x` has it too, of the columns, which
    # makes the matrix block diagonal. A batch axis that only `x` has becomes part of its width.
    a_batch, x_shape = with_rank(a[: split - 2], rank), with_rank(x, len(result))
    ragged = [axis for axis in range(rank) if a_batch[axis] != 1]
    free = [axis for axis in range(rank) if a_batch[axis] == 1]
    missing, heads = rank + 2 - split, math.prod(a[split:])
    width = math.prod(batch[axis] for axis in free) * x[-1] * (math.prod(tail) if heads == 1 else 1)
    return _Plan(
        (*(axis - missing for axis in ragged), axes[-2]),
        (*(axis - missing for axis in ragged if x_shape[axis] != 1), axes[-1]),
        (*x_shape[: rank + 1], *tail, x[-1]),
        (*ragged, *range(rank, len(result) - 1), *free, len(result) - 1) if free else None,
        heads,
        width,
        result,
    )


def _combine(reduce: str, layout: Layout, values: Array, x: Array, plan: _Plan) -> Array:
    """The elements of the result, in order but not yet in its shape.

    `x` may have any shape whose elements are in the order (columns, heads, width).
    """
    xp, dtype, heads, width = arrays.namespace(x), arrays.dtype_of(x), plan.heads, plan.width
    if reduce == "mean":
        dtype = dtypes.FLOAT64 if dtype.kind in "biu" else dtype
        exact = dtypes.accumulator(dtype)
        values, x = arrays.astype(values, exact), arrays.astype(x, exact)
        sums = xp.reshape(_combine("sum", layout, values, x, plan), (layout.count, heads * width))
        counts = np.maximum(primitives.segment_sizes(layout), 1).astype(exact)
        means = arrays.apply(np.divide, sums, arrays.asarray_like(counts[:, None], sums))
        return arrays.astype(means, dtype)
    if reduce == "sum" and heads == 1 and width:
        values = _unless_same(xp.reshape, values, (layout.nnz,))
        if width == 1:
            return primitives.spmm(layout, values, xp.reshape(x, (layout.shape[1],)))
        return primitives.spmm(
            layout, values, _unless_same(xp.reshape, x, (layout.shape[1], width))
        )
    values = _unless_same(xp.reshape, values, (layout.nnz, heads))
    x = _unless_same(xp.reshape, x, (layout.shape[1], heads, width))
    if reduce == "sum":
        return primitives.spmm(layout, values, x)
    return primitives.extreme_spmm(reduce, layout, values, x)
