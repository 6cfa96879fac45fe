"""Products of plain matrices, handed straight to the primitives.

Working out the labels of `contraction.contract` takes longer than a product of 100,000 entries.
Each function returns None for any operands that are not plain, mismatched ones included.
"""

from typing import Any

import numpy as np

from sparsa import primitives
from sparsa.core.axes import Shape
from sparsa.core.lazy import Storage
from sparsa.core.pattern import Pattern, is_hypersparse
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, frameworks
from sparsa.dense.arrays import Array
from sparsa.ops.operands import values_of
from sparsa.primitives.layouts import Layout


def times_dense(a: Any, transpose: bool, x: Array, out: Any) -> Array | None:
    """`a @ x`, or `a.mT @ x`. The result is `out` if that could be written to directly."""
    if type(a) is not SparseTensor:
        return None
    pattern, values, fill, shape, transposed, conjugated = a.storage
    lengths, rank = x.shape, x.ndim
    if values.ndim != 1 or conjugated or fill or 0 in lengths:
        return None
    if len(shape) == 2 and 0 < rank < 3 and (layout := pattern.rows) is not None:
        layout = layout.T if transposed != transpose else layout
        if lengths[0] != layout.shape[1]:
            return None
    elif rank > 2 and not transpose and out is None and lengths[:-1] == shape[:-2] + shape[-1:]:
        return _batches_times_dense(pattern, values, transposed, x, shape)
    else:
        return None
    if x.dtype is not values.dtype or type(values) is not np.ndarray:
        values, x = arrays.promote(values, arrays.as_array(x, "matmul"))
    if rank == 1:
        return primitives.spmm(layout, values, x)
    if (
        type(out) is type(x) is np.ndarray
        and (out.shape, out.dtype) == ((layout.count, x.shape[1]), x.dtype)
        and out.flags.carray
        and not (np.may_share_memory(out, x) or np.may_share_memory(out, values))
    ):
        primitives.spmm(layout, values, x, 0, None, out)
        return out
    return primitives.spmm(layout, values, x)


def block_times_dense(a: SparseTensor, transpose: bool, x: np.ndarray) -> np.ndarray | None:
    """`times_dense` for a block of Dask's: a matrix with NumPy's values.

    Dask may use a block too briefly to transpose it.
    """
    pattern, values, fill, shape, transposed, conjugated = a.storage
    if x.ndim != 2 or len(x) != shape[0 if transpose else 1] or not x.size:
        return None
    if x.shape[1] == 1 or transposed == transpose or conjugated or fill or not pattern.has_rows:
        return None
    values, x = arrays.promote(values, arrays.as_array(x, "matmul"))
    return primitives.spmm_transposed(pattern.matrix, values, x)


def _batches_times_dense(
    pattern: Pattern, values: Array, transposed: bool, x: Array, shape: Shape
) -> Array | None:
    if not pattern.has_rows or not arrays.is_row_major(x):
        return None
    n = len(shape)
    layout = pattern.derived(
        "block diagonal", lambda: pattern.layout((*range(n - 1),), (*range(n - 2), n - 1))
    )
    values, x = arrays.promote(values, arrays.as_array(x, "matmul"))
    product = primitives.spmm(
        layout.T if transposed else layout, values, x.reshape(-1, x.shape[-1])
    )
    return product.reshape(*shape[:-1], x.shape[-1])


def times_sparse(a: Any, b: Any, out: Any) -> Any:
    """`a @ b`, for a sparse `b`."""
    if type(a) is not SparseTensor and _is_array(a) and a.ndim < 3:
        target = out.T if type(out) is np.ndarray else None
        product = times_dense(b, True, a.T if a.ndim == 2 else a, target)
        if product is None or product.ndim == 1:
            return product
        return out if product is target else product.T
    if (matrices := as_matrices(a, b)) is None:
        return None
    product, values = primitives.spgemm(*matrices)
    shape = a.shape[:-1] + b.shape[1:]
    for own in (a.storage.pattern, b.storage.pattern):
        # Where a diagonal has only scaled an operand, the result shares what that has derived.
        if product is own.matrix and own.shape == shape:
            return SparseTensor.of(own, values)
    return of_matrix(product, values, shape)


def as_matrices(a: Any, b: Any) -> tuple[Layout, Array, Layout, Array] | None:
    """The layout and values of the tensor `a`, a vector or matrix, and those of the matrix `b`."""
    if type(a) is not SparseTensor or type(b) is not SparseTensor:
        return None
    first, second = a.storage, b.storage
    if len(second.shape) != 2 or len(first.shape) > 2 or first.shape[-1:] != second.shape[:1]:
        return None
    if is_hypersparse(max(first.shape + second.shape), first.pattern.nnz + second.pattern.nnz):
        return None
    left, right = _layout(first), _layout(second)
    if left is None or right is None:
        return None
    x, y = arrays.promote(first.values, second.values)
    return left, x, right, y


def of_matrix(layout: Layout, values: Array, shape: Shape) -> SparseTensor:
    """The way back from `as_matrices`."""
    return SparseTensor.of(Pattern.of_rows(layout.indptr, layout.indices, shape), values)


def over(a: Any, i: int, b: Any, j: int) -> Any:
    """The product of vectors or matrices, summed over axis `i` of `a` and axis `j` of `b`."""
    m, n = len(a.shape), len(b.shape)
    if not (0 < m < 3 and 0 < n < 3 and -m <= i < m and -n <= j < n):
        return None
    flipped = m == 2 and i % 2 == 0
    if type(b) is np.ndarray:
        return times_dense(a, flipped, b.T if j % n else b, None)
    if _has_dense_axes(a) or _has_dense_axes(b):
        return None
    b = b.T if j % n else b
    if _is_array(b):
        return times_dense(a, flipped, b, None)
    return times_sparse(a.T if flipped else a, b, None)


def _has_dense_axes(x: Any) -> bool:
    return type(x) is SparseTensor and x.storage.values.ndim > 1


def _is_array(x: Any) -> bool:
    return type(x) is np.ndarray or frameworks.is_dense(x)


def _layout(storage: Storage) -> Layout | None:
    pattern, values, fill, _, transposed, conjugated = storage
    if values.ndim != 1 or conjugated or fill:
        return None
    return pattern.matrix.T if transposed else pattern.matrix


def sampled(x: Any, y: Any, mask: Any) -> SparseTensor | None:
    """`x @ y` at the entries of `mask`, for dense `x` and `y`."""
    if type(mask) is SparseTensor:
        _, values, fill, *_ = mask.storage
        arrays.require_one_device(
            (values_of(x), values), "matmul, an operand and the mask's values"
        )
        mask = None if fill or values.ndim > 1 or fill.dtype.kind == "b" else mask.pattern
    if type(mask) is not Pattern or not (_is_array(x) and _is_array(y)):
        return None
    if (
        not x.ndim == y.ndim == 2
        or (len(x), y.shape[1]) != mask.shape
        or not 0 < len(y) == x.shape[1]
    ):
        return None
    x, y = arrays.promote(arrays.as_array(x, "matmul"), arrays.as_array(y, "matmul"))
    mask = mask.on(arrays.device_of(x))
    return SparseTensor.of(mask, primitives.sddmm(mask.matrix, x, y.T))
