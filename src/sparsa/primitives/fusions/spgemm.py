"""The product of two sparse matrices, whose layout a kernel finds along with its values."""

from typing import Any

import numpy as np

from sparsa.dense import arrays
from sparsa.dense.arrays import Array
from sparsa.primitives.declaration import fusion, with_derivative
from sparsa.primitives.fusions.elementwise import apply_at, apply_rows
from sparsa.primitives.fusions.selection import select
from sparsa.primitives.layouts import Layout
from sparsa.primitives.products import masked_spgemm
from sparsa.primitives.structure import counting_sort, spgemm_symbolic
from sparsa.primitives.values import gather, scatter, take


def spgemm(a: Layout, x: Array, b: Layout, y: Array) -> tuple[Layout, Array]:
    """The layout and values of `a @ b`, where `a` has the values `x` and `b` has `y`."""
    if _is_diagonal(b) or _is_diagonal(a):
        return _scaled(a, take(x, a.order), b, take(y, b.order))
    if type(x) is np.ndarray or arrays.is_traced(x) or arrays.is_traced(y):
        return _spgemm(a, x, b, y)
    product, values = _spgemm(a, arrays.as_plain(x, "matmul"), b, arrays.as_plain(y, "matmul"))
    return product, with_derivative(values, "masked_spgemm", a, x, b, y, product)


def topk_spgemm(
    a: Layout, x: Array, b: Layout, y: Array, k: int, floor: Any
) -> tuple[Layout, Array]:
    """The fusion of this name, with the derivative of the product at the entries that it keeps."""
    x_plain, y_plain = arrays.as_plain(x, "matmul_topk"), arrays.as_plain(y, "matmul_topk")
    kept, values = _topk_spgemm(a, x_plain, b, y_plain, k, floor)
    return kept, with_derivative(values, "masked_spgemm", a, x, b, y, kept)


@fusion(operands=("x", "y"), several=True, structure=1)
def _spgemm(a: Layout, x: Array, b: Layout, y: Array) -> tuple[Layout, Array]:
    """The symbolic and the numeric phase of `a @ b`."""
    product = spgemm_symbolic(a, b)
    return product, masked_spgemm(a, x, b, y, product)


@fusion(operands=("x", "y"), several=True, structure=1)
def _topk_spgemm(
    a: Layout, x: Array, b: Layout, y: Array, k: int, floor: Any
) -> tuple[Layout, Array]:
    """The `k` largest entries in each row of `a @ b`, among those that are at least `floor`.

    Values are real, `floor` is a number that their dtype holds, and `k` is at least 1. Of equal
    entries the lower column wins.
    """
    product, values = _spgemm(a, x, b, y)
    eligible, _ = select(values >= floor)
    descending = eligible[::-1][np.argsort(values[eligible][::-1], stable=True)][::-1]
    rows = gather(product.ids, descending)
    indptr, ranked, order = counting_sort(rows, product.count, descending)
    ranks = arrays.arange(len(ranked), ranked) - gather(indptr, gather(rows, order))
    kept, indptr = select(scatter(ranks < k, ranked, product.nnz, False), product.indptr)
    return Layout(indptr, gather(product.indices, kept), product.shape[1]), gather(values, kept)


def _is_diagonal(layout: Layout) -> bool:
    """Whether it is the whole diagonal of a square matrix, which only scales the other operand."""
    if layout.shape != (layout.nnz, layout.nnz):
        return False
    if "diagonal" not in layout.plans:
        steps = arrays.arange(layout.nnz + 1, layout.indptr)
        is_diagonal = (layout.indices == steps[:-1]).all() and (layout.indptr == steps).all()
        layout.plans["diagonal"] = bool(is_diagonal)
    return bool(layout.plans["diagonal"])


@np.errstate(all="ignore")
def _scaled(a: Layout, x: Array, b: Layout, y: Array) -> tuple[Layout, Array]:
    """`spgemm` where one operand is a diagonal, of values that lie in the layouts' own order."""
    if _is_diagonal(b):
        other, values = a, apply_at(np.multiply, x, y, a.indices)
    else:
        other, values = b, apply_rows(np.multiply, y, x, b.indptr)
    if other.order is not None:
        other = Layout(other.indptr, other.indices, other.shape[1])
    return other, values
