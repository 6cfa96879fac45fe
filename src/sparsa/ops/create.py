"""Making tensors from indices and values, or from nothing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsa import primitives
from sparsa.core.axes import MAX_RANK, Shape, as_integer, as_shape, refuse_rank, unravel
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.core.validation import checked_coords, checked_indices, checked_indptr
from sparsa.dense import arrays, devices
from sparsa.dense.arrays import Array
from sparsa.ops.align.patterns import full_pattern
from sparsa.ops.operands import as_fill, as_operand, values_of
from sparsa.primitives.layouts import Groups, is_increasing

__all__ = ["coo", "csr", "zeros", "zeros_like"]


def coo(coords: Any, values: Any, shape: Any = None, *, fill_value: Any = 0) -> SparseTensor:
    """A tensor from the coordinates of its entries, in any order. Duplicates are summed.

    Parameters
    ----------
    coords : (sparse_ndim, nnz) integers
    values : (nnz, *dense_shape) array, or one number for all entries
    shape : tuple of int, optional
        The lengths of all axes, the dense ones included. By default, the least that fits.
    fill_value : number
        What absent positions read as.

    Examples
    --------
    >>> coo([[0, 0, 0], [2, 0, 2]], [2, 5, -3], (1, 3)).to_dense()
    array([[ 5,  0, -1]])
    """
    values = arrays.as_array(values, "coo")
    fill = as_fill(fill_value, arrays.dtype_of(values), "coo")
    return _unshared(from_coords(coords, values, shape, "coo", fill), values)


def csr(indptr: Any, indices: Any, values: Any, shape: Any) -> SparseTensor:
    """A tensor from compressed rows, whose columns may be unsorted. Duplicates are summed.

    Parameters
    ----------
    indptr : integers
        Where each row starts, over all sparse axes but the last. It either runs on through the
        batches or, as in TensorFlow and Paddle, restarts at 0 in each; its length tells which.
    indices : (nnz,) integers
    values : (nnz, *dense_shape) array, or one number for all entries
    shape : tuple of int
        The lengths of all axes, the dense ones included.

    Examples
    --------
    >>> csr([0, 1, 2], [1, 0], [3, 4], (2, 2)).to_dense()
    array([[0, 3],
           [4, 0]])
    """
    values = arrays.as_array(values, "csr")
    return _unshared(from_rows(indptr, indices, values, shape, "csr"), values)


def from_coords(
    coords: Any, values: Array, shape: Any, operation: str, fill: Any = 0
) -> SparseTensor:
    """`coo`, which shares `values` where they are already in order."""
    shape = None if shape is None else _sparse_shape(shape, values, operation)
    columns, shape = checked_coords(coords, shape, operation)
    if (ndim := len(shape) + values.ndim - 1) > MAX_RANK:
        refuse_rank(ndim, operation)
    nnz = len(columns[0]) if columns else np.shape(coords)[-1]
    values = _one_per_entry(values, nnz, columns[0] if columns else None, operation)
    return from_entries(columns, values, shape, fill, borrowed=True)


def from_rows(indptr: Any, indices: Any, values: Array, shape: Any, operation: str) -> SparseTensor:
    """`csr`, which shares `values` where they are already in order."""
    shape = _sparse_shape(shape, values, operation)
    if not shape:
        raise ValueError(f"{operation}: there must be at least one sparse axis")
    limit = f"the last sparse axis has length {shape[-1]}"
    indices = checked_indices(indices, shape[-1], f"{operation}: indices", limit)
    values = _one_per_entry(values, len(indices), indices, operation)
    indptr = checked_indptr(indptr, shape, len(indices), operation)
    if type(indptr) is type(indices) is np.ndarray and is_increasing(indptr, indices):
        return SparseTensor.of(Pattern.of_rows(indptr, indices, shape), values)
    rows = primitives.csr_to_coo(indptr, len(indices))
    return from_entries([*unravel(rows, shape[:-1]), indices], values, shape)


def from_entries(
    columns: Sequence[Array], values: Array, shape: Shape, fill: Any = 0, borrowed: bool = False
) -> SparseTensor:
    """A tensor from valid coordinates on sparse axes of `shape`, in any order, summing repeats."""
    if devices.ON_DEVICE:
        columns = [arrays.to_device(column, arrays.device_of(values)) for column in columns]
    pattern, origin = Pattern.of_entries(columns, shape, len(values), borrowed)
    if isinstance(origin, Groups):
        # Gathering first lets many loads be under way at once, which the sums' branches prevent.
        runs, values = (
            Groups(origin.indptr, None, origin.nnz),
            primitives.take(values, origin.order),
        )
        return SparseTensor.of(pattern, primitives.segment_sum(runs, values), fill)
    return SparseTensor.of(pattern, primitives.take(values, origin), fill)


def on_pattern(pattern: Pattern, values: Any, fill_value: Any, operation: str) -> SparseTensor:
    """A tensor with exactly these `values`, checked against `pattern`."""
    if not isinstance(pattern, Pattern):
        raise TypeError(f"{operation}: expected a Pattern, not {type(pattern).__name__}")
    if isinstance(values, np.ndarray) and not values.dtype.isnative:
        raise TypeError(f"{operation}: values must be in native byte order, not {values.dtype.str}")
    values = arrays.as_array(values, operation)
    _check_length(values, pattern.nnz, operation)
    if (ndim := pattern.ndim + values.ndim - 1) > MAX_RANK:
        refuse_rank(ndim, operation)
    return SparseTensor.of(pattern, values, as_fill(fill_value, arrays.dtype_of(values), operation))


def zeros(shape: Any, dtype: Any = float, *, sparse_ndim: int | None = None) -> SparseTensor:
    """A tensor with nothing stored. The first `sparse_ndim` axes, by default all, are sparse."""
    shape = as_shape(shape, "zeros")
    split = as_split(sparse_ndim, shape, "zeros")
    return without_entries(arrays.cast(np.empty((0, *shape[split:])), dtype, "zeros"), shape)


def zeros_like(a: Any, dtype: Any = None, *, shape: Any = None) -> SparseTensor:
    """A tensor with nothing stored, with the shape, dtype and sparse axes of `a`."""
    a = as_operand(a, "zeros_like")
    split = a.sparse_ndim if isinstance(a, SparseTensor) and shape is None else None
    if split is not None and dtype is None:
        return nothing_stored(a, a.shape, split, 0)
    dtype = arrays.dtype_of(a) if dtype is None else dtype
    blank = zeros(tuple(a.shape) if shape is None else shape, dtype, sparse_ndim=split)
    return SparseTensor.of(blank.pattern, arrays.asarray_like(blank.values, values_of(a)))


def as_split(sparse_ndim: int | None, shape: Shape, operation: str) -> int:
    """How many axes of `shape` are sparse: `sparse_ndim`, checked, or all for None."""
    if sparse_ndim is None:
        return len(shape)
    split = as_integer(sparse_ndim, "sparse_ndim", operation)
    if not 0 <= split <= len(shape):
        raise ValueError(f"{operation}: sparse_ndim is {sparse_ndim}, but the shape is {shape}")
    return split


def without_entries(values: Array, shape: Shape, fill: Any = 0) -> SparseTensor:
    """The tensor of `shape` that stores nothing. Its `values` tell the dense axes."""
    sparse = shape[: len(shape) + 1 - values.ndim]
    pattern = Pattern.of_sorted([arrays.arange(0, values)] * len(sparse), sparse, 0)
    return SparseTensor.of(pattern, values, fill)


def as_one_entry(x: Array, fill: Any = 0) -> SparseTensor:
    """Dense `x` as the single entry of a tensor without sparse axes."""
    return SparseTensor.of(full_pattern((), x), x[None], fill)


def nothing_stored(like: SparseTensor, shape: Shape, split: int, fill: Any) -> SparseTensor:
    """A tensor that is `fill` everywhere, with the dtype and the device of `like`."""
    values = arrays.full((0, *shape[split:]), 0, arrays.dtype_of(like), like.storage.values)
    return without_entries(values, shape, fill)


def _sparse_shape(shape: Any, values: Array, operation: str) -> Shape:
    shape, dense_shape = as_shape(shape, operation), tuple(values.shape[1:])
    split = len(shape) - len(dense_shape)
    if split < 0 or shape[split:] != dense_shape:
        raise ValueError(
            f"{operation}: values has shape {tuple(values.shape)}, "
            f"so shape {shape} must end with {dense_shape}"
        )
    return shape[:split]


def _one_per_entry(values: Array, nnz: int, indices: Array, operation: str) -> Array:
    if values.ndim == 0:
        if type(values) is np.ndarray and type(indices) in devices.ON_DEVICE:
            values = arrays.as_array(arrays.asarray_like(values, indices), operation)
        return arrays.copy(arrays.namespace(values).broadcast_to(values, (nnz,)))
    _check_length(values, nnz, operation)
    return values


def _check_length(values: Array, nnz: int, operation: str) -> None:
    if values.ndim == 0 or len(values) != nnz:
        raise ValueError(
            f"{operation}: values has shape {tuple(values.shape)}, but there are {nnz} entries"
        )


def _unshared(a: SparseTensor, given: Array) -> SparseTensor:
    """`a` with values of its own, so that sharing never depends on the order of the input."""
    return a.copy() if a.values is given else a
