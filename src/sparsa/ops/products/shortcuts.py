"""Products of plain matrices and vectors, handed straight to the primitives.

Sorting out the labels of the general route takes several times as long as a small product. Each
function returns None for operands that it cannot take, and so leaves errors to the general route.
"""

import functools
from typing import Any

from sparsa import primitives
from sparsa.core.axes import Shape
from sparsa.core.lazy import Storage
from sparsa.core.pattern import Pattern, is_hypersparse
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, destinations, traits
from sparsa.dense.arrays import Array
from sparsa.dense.traits import PLAIN_TYPES
from sparsa.ops.operands import values_of
from sparsa.ops.products.factors import Labels
from sparsa.primitives.layouts import Layout


def times_dense(a: Storage, x: Any, out: Any) -> Array | None:
    """`a @ x`: a matrix times a dense vector or matrix, or a batch times an equal batch.

    The result is `out` itself if the kernel could write into that.
    """
    values = a.values
    promoted = type(x) is type(values) in PLAIN_TYPES and x.dtype is values.dtype
    if not (promoted or traits.is_dense(x)):
        return None
    rank = x.ndim
    if rank == 1:
        fits = x.shape == a.shape[1:] != (0,)
    elif rank == 2:
        fits = x.shape[:1] == a.shape[1:] and 0 not in x.shape
    else:
        fits = rank and x.shape[:-1] == a.shape[:-2] + a.shape[-1:] and 0 not in x.shape
        fits = fits and arrays.is_row_major(x)
    if not fits or (layout := a.plain_layout()) is None:
        return None
    if not promoted:
        values, x = arrays.promote(values, arrays.as_array(x, "matmul"))
    if rank > 2:
        product = primitives.spmm(layout, values, x.reshape(-1, x.shape[-1]))
        return product.reshape(*a.shape[:-1], x.shape[-1])
    if out is None or rank == 1:
        return primitives.spmm(layout, values, x)
    if not destinations.can_receive(out, (layout.count, x.shape[1]), x, values):
        return primitives.spmm(layout, values, x)
    primitives.spmm(layout, values, x, 0, None, out)
    return out


def times_sparse(a: Any, b: SparseTensor, out: Any) -> SparseTensor | Array | None:
    """`a @ b`: a vector or matrix, dense or sparse, times a sparse matrix."""
    if type(a) is not SparseTensor:
        return _dense_times_sparse(a, b._storage, out)
    if (matrices := as_matrices(a, b)) is None:
        return None
    product, values = primitives.spgemm(*matrices)
    shape = a.shape[:-1] + b.shape[1:]
    for pattern in (a._storage.pattern, b._storage.pattern):
        # A diagonal matrix only scales the other operand, whose pattern and plans then serve again.
        if product is pattern._csr and pattern.shape == shape:
            return SparseTensor._from_parts(pattern, values)
    return from_matrix(product, values, shape)


def _dense_times_sparse(x: Any, b: Storage, out: Any) -> Array | None:
    """`x @ b`, as `(b.T @ x.T).T`."""
    if not (traits.is_dense(x) and x.ndim < 3 and len(b.shape) == 2 == b.pattern.ndim):
        return None
    if x.ndim < 2:
        return times_dense(b.mT(), x, None)
    target = out.T if traits.is_output(out) else None
    product = times_dense(b.mT(), x.T, target)
    if product is None:
        return None
    return out if product is target else product.T


def as_matrices(a: SparseTensor, b: SparseTensor) -> tuple[Layout, Array, Layout, Array] | None:
    """The layout and values of the vector or matrix `a`, and then those of the matrix `b`."""
    first, second = a._storage, b._storage
    if len(second.shape) != 2 or len(first.shape) > 2 or first.shape[-1:] != second.shape[:1]:
        return None
    if is_hypersparse(max(first.shape + second.shape), first.pattern.nnz + second.pattern.nnz):
        return None
    if (left := first.plain_layout()) is None or (right := second.plain_layout()) is None:
        return None
    x, y = arrays.promote(first.values, second.values)
    return left, x, right, y


def from_matrix(layout: Layout, values: Array, shape: Shape) -> SparseTensor:
    """The product of what `as_matrices` gave, as a tensor."""
    return SparseTensor._from_parts(Pattern._from_csr(layout.indptr, layout.indices, shape), values)


def sampled(x: Any, y: Any, mask: Any) -> SparseTensor | None:
    """`x @ y` at the entries of `mask`, for dense matrices `x` and `y`: an SDDMM."""
    if type(mask) is SparseTensor:
        values, fill = values_of(mask), mask.fill_value
        operation = "matmul, an operand and the mask's values"
        arrays.require_one_device((values_of(x), values), operation)
        if fill or values.ndim > 1 or fill.dtype.kind == "b":
            return None
        mask = mask.pattern
    if type(mask) is not Pattern or not (traits.is_dense(x) and traits.is_dense(y)):
        return None
    if not (x.ndim == y.ndim == 2 and 0 < len(y) == x.shape[1]):
        return None
    if (len(x), y.shape[1]) != mask.shape:
        return None
    x, y = arrays.promote(arrays.as_array(x, "matmul"), arrays.as_array(y, "matmul"))
    mask = mask._on_device(arrays.device_of(x))
    return SparseTensor._from_parts(mask, primitives.sddmm(mask._csr, x, y.T))


def labelled(operands: Any, labels: tuple[Labels, ...], out: Labels) -> SparseTensor | Array | None:
    """The product of labelled operands, if it is a matrix product of two or of their transposes."""
    if (recipe := _as_matmul(labels, out)) is None:
        return None
    first, transpose_a, transpose_b = recipe
    a, b = operands[first], operands[1 - first]
    if transpose_a or transpose_b:
        if any(type(x) is SparseTensor and x.dense_shape for x in operands):
            return None  # such a transpose would not be lazy
        a, b = a.T if transpose_a else a, b.T if transpose_b else b
    if type(b) is SparseTensor:
        return times_sparse(a, b, None)
    return times_dense(a._storage, b, None) if type(a) is SparseTensor else None


@functools.lru_cache(maxsize=256)
def _as_matmul(labels: tuple[Labels, ...], out: Labels) -> tuple[int, bool, bool] | None:
    """Which operand comes first in the matrix product, and whether it and the other are transposed.

    None unless there are two vectors or matrices, and one axis of each is summed over.
    """
    if len(labels) != 2 or max(map(len, labels)) > 2:
        return None
    for first, (a, b) in enumerate((labels, labels[::-1])):
        for inner in set(a) & set(b):
            i, j = a.index(inner), b.index(inner)
            if inner not in out and out == a[:i] + a[i + 1 :] + b[:j] + b[j + 1 :]:
                return first, i < len(a) - 1, j > 0
    return None
