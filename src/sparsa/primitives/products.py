"""Primitives that multiply matrices. A sparse matrix is a `Layout` and `values` of shape (nnz,).

Only stored entries take part, and the result has the operands' dtype.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from sparsa import arrays, backends, frameworks
from sparsa.arrays import Array
from sparsa.layout import Layout
from sparsa.primitives.combining import apply_at, apply_rows
from sparsa.primitives.gradients import differentiable
from sparsa.primitives.values import take


def spmv(layout: Layout, values: Array, x: Array) -> Array:
    """out[i] = sum of values[p] * x[j] over the entries p = (i, j)."""
    if type(x) in backends.PLAIN:
        return backends.of(x).spmv(layout, values, x)
    return differentiable(
        partial(spmv, layout),
        (values, x),
        (layout.count,),
        lambda g, values, x: sddmm(layout, g[:, None], x[:, None]),
        lambda g, values, x: spmv(layout.T, values, g),
        kept=(0, 1),
    )


def spmm(layout: Layout, values: Array, x: Array, out: Array | None = None) -> Array:
    """out[h, i] = sum of values[p] * x[h, j] over the entries p = (i, j).

    `x` is (heads, columns, width) or (columns, width), with heads and width at least 1. `out`, for
    NumPy alone, is row-major and overlaps no operand.
    """
    if type(x) in backends.PLAIN:
        if x.ndim == 2 and type(x) is np.ndarray:
            one_head = None if out is None else out[None]
            return backends.of(x).spmm(layout, values, x[None], one_head)[0]
        return backends.of(x).spmm(layout, values, x, out)
    *heads, _, width = x.shape
    return differentiable(
        partial(spmm, layout),
        (values, x),
        (*heads, layout.count, width),
        lambda g, values, x: sddmm(layout, _side_by_side(g), _side_by_side(x)),
        lambda g, values, x: spmm(layout.T, values, g),
        kept=(0, 1),
    )


def _side_by_side(x: Array) -> Array:
    if x.ndim == 2:
        return x
    xp, (heads, rows, width) = arrays.namespace(x), x.shape
    return xp.reshape(xp.permute_dims(x, (1, 0, 2)), (rows, heads * width))


def sddmm(layout: Layout, x: Array, y: Array) -> Array:
    """out[p] = x[i] . y[j] for each entry p = (i, j). The rows of `x` and `y` are not empty."""
    if type(x) in backends.PLAIN:
        return backends.of(x).sddmm(layout, x, y)
    return differentiable(
        partial(sddmm, layout),
        (x, y),
        (layout.nnz,),
        lambda g, x, y: spmm(layout, g, y),
        lambda g, x, y: spmm(layout.T, g, x),
        kept=(0, 1),
    )


def spgemm(a: Layout, a_values: Array, b: Layout, b_values: Array) -> tuple[Layout, Array]:
    """The layout and values of `a @ b`; only the layout if the values are None."""
    if a_values is not None and (_is_diagonal(b) or _is_diagonal(a)):
        return _scaled(a, take(a_values, a.order), b, take(b_values, b.order))
    own = frameworks.of(a_values)
    if own is None:
        return backends.of(a.indptr, b.indptr).spgemm(a, a_values, b, b_values)
    if own.is_traced(a_values) or own.is_traced(b_values):
        product, _ = spgemm(a, None, b, None)
        return product, masked_spgemm(a, a_values, b, b_values, product)
    product, values = spgemm(a, own.to_plain(a_values), b, own.to_plain(b_values))
    return product, product_on(product, lambda *_: values, a, a_values, b, b_values)


def masked_spgemm(a: Layout, a_values: Array, b: Layout, b_values: Array, mask: Layout) -> Array:
    """The values of `a @ b` at the entries of `mask`."""
    if type(a_values) in backends.PLAIN:
        return backends.of(a_values).masked_spgemm(a, a_values, b, b_values, mask)
    return product_on(mask, lambda x, y: masked_spgemm(a, x, b, y, mask), a, a_values, b, b_values)


def product_on(
    mask: Layout,
    forward: Callable[..., Array],
    a: Layout,
    a_values: Array,
    b: Layout,
    b_values: Array,
) -> Array:
    """`masked_spgemm` of a framework's arrays, where `forward` gives the numbers."""
    return differentiable(
        forward,
        (a_values, b_values),
        (mask.nnz,),
        lambda g, x, y: masked_spgemm(mask, g, b.T, y, a),
        lambda g, x, y: masked_spgemm(a.T, x, mask, g, b),
        kept=(0, 1),
    )


def scattered_spmm(layout: Layout, values: np.ndarray, x: np.ndarray) -> np.ndarray | None:
    """out[j] = sum of values[p] * x[i] over the entries p = (i, j), or None if `spmm` is better.

    `layout` has no `order`, and `x` is (rows, width), with both at least 1.
    """
    return backends.of(x).scattered_spmm(layout, values, x)


def _is_diagonal(layout: Layout) -> bool:
    """Whether it is the whole diagonal of a square matrix, which only scales the other operand."""
    if layout.shape != (layout.nnz, layout.nnz):
        return False
    if "diagonal" not in layout.plans:
        steps = arrays.arange(layout.nnz + 1, layout.indptr)
        found = (layout.indices == steps[:-1]).all() and (layout.indptr == steps).all()
        layout.plans["diagonal"] = bool(found)
    return layout.plans["diagonal"]


@np.errstate(all="ignore")
def _scaled(a: Layout, x: Array, b: Layout, y: Array) -> tuple[Layout, Array]:
    """`spgemm` where one operand is a diagonal, of values that lie in the layouts' own order."""
    if _is_diagonal(b):
        own, values = a, apply_at(np.multiply, x, y, a.indices)
    else:
        own, values = b, apply_rows(np.multiply, y, x, b.indptr)
    return own if own.order is None else Layout(own.indptr, own.indices, own.shape[1]), values
