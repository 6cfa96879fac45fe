"""Products that keep only their largest entries."""

import math
from typing import Any

import numpy as np

from sparsa import primitives
from sparsa.core.axes import as_integer, broadcast_shapes
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.ops.align.patterns import broadcast_pattern
from sparsa.ops.convert import resplit, stored_in_full
from sparsa.ops.create import zeros_like
from sparsa.ops.operands import as_operand
from sparsa.ops.products import shortcuts
from sparsa.ops.products.factors import Factor, Matrices, as_factor, shape_of
from sparsa.primitives.layouts import Layout

__all__ = ["matmul_topk"]


def matmul_topk(
    a: SparseTensor | Array, b: SparseTensor | Array, k: int, *, threshold: float | None = None
) -> SparseTensor:
    """The `k` largest stored entries in each row of `a @ b`, without ever holding the product.

    Only the entries that `a @ b` would store compete. So a negative entry or a stored 0 can be
    kept, and an absent position cannot. Of equal entries the lower column wins, and NaN is never
    kept.

    Parameters
    ----------
    a : (..., m, inner) or (inner,) SparseTensor or array
        Real, with fill 0. A dense array counts as storing every element.
    b : (..., inner, n) SparseTensor or array
        Likewise.
    k : int
        The most entries to keep in each row.
    threshold : float, optional
        Keep only entries that are strictly greater, as `sparse_dot_topn` does.

    Returns
    -------
    (..., m, n) SparseTensor
        As in any tensor, the entries of a row are in the order of their columns.

    Examples
    --------
    >>> import sparsa
    >>> a = sparsa.from_dense([[1, 2, 0], [0, 1, 1], [3, 0, 0]])
    >>> sparsa.matmul_topk(a, a.T, 2).to_dense()
    array([[5, 0, 3],
           [2, 2, 0],
           [3, 0, 9]])
    """
    a, b = _checked(a, "a"), _checked(b, "b")
    if (k := as_integer(k, "k", "matmul_topk")) < 0:
        raise ValueError(f"matmul_topk: k is {k}, but it must not be negative")
    if a.ndim < 1 or b.ndim < 2 or a.shape[-1] != b.shape[-2]:
        raise ValueError(
            f"matmul_topk: shapes {a.shape} and {b.shape} must be (..., rows, inner) "
            "and (..., inner, columns)"
        )
    if (plain := shortcuts.as_matrices(a, b)) is not None:
        shape = a.shape[:-1] + b.shape[1:]
        largest = _largest(*plain, k, threshold)
        return (
            shortcuts.from_matrix(*largest, shape) if largest else zeros_like(plain[1], shape=shape)
        )
    batch = broadcast_shapes([a.shape[:-2], b.shape[:-2]], "matmul_topk, batch axes")
    rows = (*range(-len(batch), 0), *("row",)[: a.ndim - 1])
    # Each row of the result is a row of `a`, so `a` is broadcast in full. `b` need not be.
    if a.shape[:-2] == batch:
        left = as_factor(a, (*rows, "inner"))
    else:
        pattern, values = resplit(a, a.ndim)._parts()
        pattern, origin = broadcast_pattern(pattern, batch + a.shape[-2:])
        left = Factor(pattern, primitives.take(values, origin), (*rows, "inner"))
    b_batch = (n if b.shape[n - 2] == batch[n] else ("broadcast", n) for n in range(2 - b.ndim, 0))
    right = as_factor(b, (*b_batch, "inner", "column"))
    x, y = arrays.promote(left.values, right.values)
    matrices = Matrices(left, right, out := (*rows, "column"))
    if largest := _largest(matrices.layouts[0], x, matrices.layouts[1], y, k, threshold):
        return SparseTensor._from_parts(matrices.pattern(largest[0], out)[0], largest[1])
    return zeros_like(x, shape=shape_of(out, matrices.lengths))


def _largest(
    a: Layout, x: Array, b: Layout, y: Array, k: int, threshold: Any
) -> tuple[Layout, Array] | None:
    """The layout and values of the largest entries, or None if no entry can qualify."""
    floor = _floor(threshold, arrays.dtype_of(x))
    return None if floor is None or not k else primitives.topk_spgemm(a, x, b, y, k, floor)


def _checked(x: Any, name: str) -> SparseTensor:
    x = as_operand(x, "matmul_topk")
    x = x if isinstance(x, SparseTensor) else stored_in_full(x)
    if arrays.dtype_of(x).kind == "c":
        raise TypeError(f"matmul_topk: {name} has dtype {x.dtype}, whose values have no order")
    if x.fill_value != 0:
        raise ValueError(f"matmul_topk: the fill value of {name} is {x.fill_value}, but must be 0")
    return x


def _floor(threshold: Any, dtype: np.dtype) -> Any:
    """The least value of `dtype` that is above `threshold`, or None if there is none."""
    if threshold is not None:
        if not arrays.is_number(threshold) or np.asarray(threshold).dtype.kind in "cSUMm":
            raise TypeError(f"matmul_topk: threshold is {threshold!r}, but must be a real number")
        if threshold != threshold:
            raise ValueError("matmul_topk: threshold is NaN, which nothing exceeds")
        threshold = np.asarray(threshold).item()
    if dtypes.is_floating(dtype):
        if threshold is None:
            return -math.inf
        with np.errstate(all="ignore"):
            bound, top = dtype.type(float(threshold)), dtype.type(math.inf)
            return None if bound == top else np.nextafter(bound, top)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if threshold is None or threshold < low:
        return low
    return None if threshold >= high else math.floor(threshold) + 1
