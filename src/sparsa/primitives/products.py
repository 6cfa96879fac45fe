"""Primitives that multiply matrices. A sparse matrix is a `Layout` and `values` of shape (nnz,).

Only stored entries take part, and the result has the operands' dtype.
"""

from sparsa import backends
from sparsa.arrays import Array
from sparsa.layout import Layout


def spmv(layout: Layout, values: Array, x: Array) -> Array:
    """out[i] = sum of values[p] * x[j] over the entries p = (i, j)."""
    return backends.of(x).spmv(layout, values, x)


def spmm(layout: Layout, values: Array, x: Array, out: Array | None = None) -> Array:
    """out[h, i] = sum of values[p] * x[h, j] over the entries p = (i, j).

    `x` is (heads, columns, width), with heads and width at least 1. `out`, if given, is row-major
    and overlaps no operand.
    """
    return backends.of(x).spmm(layout, values, x, out)


def sddmm(layout: Layout, x: Array, y: Array) -> Array:
    """out[p] = x[i] . y[j] for each entry p = (i, j). The rows of `x` and `y` are not empty."""
    return backends.of(x).sddmm(layout, x, y)


def spgemm(a: Layout, a_values: Array, b: Layout, b_values: Array) -> tuple[Layout, Array]:
    """The layout and values of `a @ b`; only the layout if the values are None."""
    return backends.of(a_values).spgemm(a, a_values, b, b_values)


def masked_spgemm(a: Layout, a_values: Array, b: Layout, b_values: Array, mask: Layout) -> Array:
    """The values of `a @ b` at the entries of `mask`."""
    return backends.of(a_values).masked_spgemm(a, a_values, b, b_values, mask)
