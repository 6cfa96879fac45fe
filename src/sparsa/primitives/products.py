"""The primitives that multiply matrices. A sparse matrix is a `Layout` and its `values`.

Only stored entries take part, and all operands have the dtype of the result.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from sparsa.dense import arrays
from sparsa.dense.arrays import Array
from sparsa.primitives.backend import Backend
from sparsa.primitives.declaration import (
    Call,
    Derivative,
    Keeps,
    Spec,
    all_batched,
    fusion,
    primitive,
)
from sparsa.primitives.layouts import Layout
from sparsa.primitives.values import total

# SpMM


def _spmm_result(layout: Layout, values: Spec, x: Spec, axis: int, *_: Any) -> Spec:
    return Spec((*x.shape[:axis], layout.count, *x.shape[axis + 1 :]), x.dtype)


def _spmm_reverse(
    needed: Sequence[bool],
    g: Array,
    y: None,
    layout: Layout,
    values: Array,
    x: Array,
    *options: Any,
) -> list[Array]:
    axis, of_values, of_x = options[0], None, None
    if needed[0] and needed[1]:
        of_values, of_x = spmm_grad(layout, g, values, x, axis)
    elif needed[0]:
        of_values = sddmm(layout, _as_rows(g, axis), _as_rows(x, axis))
    elif needed[1]:
        of_x = spmm(layout.T, values, g, axis)
    return [of_values, of_x, total(g) if any(needed[2:]) else None]


def _spmm_forward(
    t: Sequence[Array], y: Array, layout: Layout, values: Array, x: Array, axis: int, *_: Any
) -> Array:
    return spmm(layout, t[0], x, axis, *t[2:]) + spmm(layout, values, t[1], axis)


def _spmm_batched(
    call: Call, batched: Sequence[bool], values: Array, x: Array, *bias: Array
) -> Any:
    """A batch of dense operands widens the product, and a batch of values gives it heads."""
    layout, _, spec, axis, *_ = call.arguments
    xp, rank = arrays.namespace(x), len(spec.shape)
    if any(batched[2:]) or 0 in (*values.shape, *x.shape):
        return NotImplemented
    if not batched[0] and values.ndim == 1:
        if rank == 1:
            return spmm(layout, values, x.T).T
        product = spmm(layout, values, xp.reshape(x, (-1, *spec.shape[axis:])), 1, *bias)
        return xp.reshape(product, (len(x), *call.results[0].shape))
    if axis:
        return NotImplemented
    values, x = (xp.moveaxis(z, 0, 1) for z in all_batched(batched, (values, x)))
    size, values = x.shape[1], xp.reshape(values, (layout.nnz, -1))
    product = spmm(layout, values, xp.reshape(x, (len(x), values.shape[1], -1)))
    return xp.moveaxis(xp.reshape(product, (layout.count, size, *spec.shape[1:])), 1, 0)


spmm: Callable[..., Array] = primitive(
    Backend.spmm,
    """Sparse times dense: the sum of `values[p] * x[j]` over the entries `p = (i, j)` of row `i`.

    `j` runs along the `axis` of `x`, and `i` takes its place in the result.

    ============  =======================  ======  ============================================
    `values`      `x`                      `axis`  Use
    ============  =======================  ======  ============================================
    (nnz,)        (columns,)               0       SpMV
    (nnz,)        (columns, width)         0       SpMM; `out` may be given
    (nnz,)        (batch, columns, width)  1       One matrix times a stack
    (nnz,)        (batch, columns)         1       A linear layer; `bias` may be given
    (nnz, heads)  (columns, heads, width)  0       A weight for each head on each entry
    ============  =======================  ======  ============================================

    `batch` is at least 1, and so is `width` unless there are heads. A linear layer has at least one
    entry. Its `bias` has a number for each row, which is added before the sum is rounded. `out` is
    a row-major NumPy array that overlaps no operand.
    """,
    operands=("values", "x", "bias"),
    results=_spmm_result,
    derivative=Derivative(Keeps.OPERANDS, _spmm_reverse, _spmm_forward),
    batching=_spmm_batched,
)


# SDDMM


def _sddmm_batched(call: Call, batched: Sequence[bool], x: Array, y: Array) -> Array:
    """The batch joins the heads."""
    layout, spec, _ = call.arguments
    xp, (x, y) = arrays.namespace(x), all_batched(batched, (x, y))
    size, heads = len(x), spec.shape[1:-1]
    shape = size * math.prod(heads), spec.shape[-1]
    dots = sddmm(layout, *(xp.reshape(xp.moveaxis(z, 0, 1), (z.shape[1], *shape)) for z in (x, y)))
    return xp.moveaxis(xp.reshape(dots, (layout.nnz, size, *heads)), 1, 0)


sddmm: Callable[..., Array] = primitive(
    Backend.sddmm,
    """Sampled dense times dense: the dot product of `x[i]` and `y[j]` for each entry `p = (i, j)`.

    Operands of shape (rows, width), with a width of at least 1, give a result of shape (nnz,).
    Those of shape (rows, heads, width) give (nnz, heads).
    """,
    operands=("x", "y"),
    results=lambda layout, x, y: Spec((layout.nnz, *x.shape[1:-1]), x.dtype),
    derivative=Derivative(
        Keeps.OPERANDS,
        lambda needed, g, _, layout, x, y: [
            spmm(layout, g, y) if needed[0] else None,
            spmm(layout.T, g, x) if needed[1] else None,
        ],
        lambda t, _, layout, x, y: sddmm(layout, t[0], y) + sddmm(layout, x, t[1]),
    ),
    batching=_sddmm_batched,
)


def _as_rows(x: Array, axis: int) -> Array:
    """A dense operand or a result of `spmm`, in the shape that `sddmm` takes."""
    if not axis:
        return x[:, None] if x.ndim == 1 else x
    if x.ndim == 2:
        return x.T
    xp, (batch, rows, width) = arrays.namespace(x), x.shape
    return xp.reshape(xp.permute_dims(x, (1, 0, 2)), (rows, batch * width))


@fusion(
    operands=("g", "values", "x"),
    several=True,
    results=lambda layout, g, values, x, axis: [values, x],
)
def spmm_grad(layout: Layout, g: Array, values: Array, x: Array, axis: int) -> tuple[Array, Array]:
    """The gradients of `values` and `x` in `spmm`, given that of its result, `g`."""
    return sddmm(layout, _as_rows(g, axis), _as_rows(x, axis)), spmm(layout.T, values, g, axis)


@fusion(operands=("values", "x"))
def spmm_transposed(layout: Layout, values: Array, x: Array) -> Array:
    """The transpose times a matrix `x`, for a `layout` that is used too briefly to transpose it.

    `layout` has no `order`, and no length of `x` is 0.
    """
    return spmm(layout.T, values, x)


# Masked SpGEMM

masked_spgemm: Callable[..., Array] = primitive(
    Backend.masked_spgemm,
    """The values of the sparse product `a @ b` at the entries of `mask`.""",
    operands=("a_values", "b_values"),
    results=lambda a, x, b, y, mask: Spec((mask.nnz,), x.dtype),
    derivative=Derivative(
        Keeps.OPERANDS,
        lambda needed, g, _, a, x, b, y, mask: [
            masked_spgemm(mask, g, b.T, y, a) if needed[0] else None,
            masked_spgemm(a.T, x, mask, g, b) if needed[1] else None,
        ],
        lambda t, _, a, x, b, y, mask: (
            masked_spgemm(a, t[0], b, y, mask) + masked_spgemm(a, x, b, t[1], mask)
        ),
    ),
)
