"""Making tensors from indices and values, or from nothing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsa import primitives
from sparsa.core.axes import MAX_RANK, Shape, as_integer, as_shape, refuse_rank, unravel
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.core.validation import checked_coords, checked_indices, checked_indptr
from sparsa.dense import arrays, coercion, placement, traits
from sparsa.dense.arrays import Array
from sparsa.ops.align.patterns import full_pattern
from sparsa.ops.operands import as_fill, as_operand, values_of
from sparsa.primitives.layouts import Groups, is_increasing

__all__ = ["coo", "csr", "zeros", "zeros_like"]


def coo(coords: Any, values: Any, shape: Any = None, *, fill_value: Any = 0) -> SparseTensor:
    """Make a tensor from the coordinates of its entries.

    The entries may come in any order, and duplicates are summed. The inputs are copied.

    Parameters
    ----------
    coords : array_like of int, shape (sparse_ndim, nnz)
        The position of each entry.
    values : array_like, shape (nnz, *dense_shape), or a number
        The value of each entry. A single number is stored at every entry.
    shape : tuple of int, optional
        The lengths of all axes, the dense ones included. By default, the least that hold `coords`.
    fill_value : number, default 0
        What absent positions read as.

    Returns
    -------
    SparseTensor
        Its values belong to the same library as `values`.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.coo([[0, 0, 0], [2, 0, 2]], [2, 5, -3], (1, 3)).to_dense()
    array([[ 5,  0, -1]])
    """
    values = arrays.as_array(values, "coo")
    fill = as_fill(fill_value, arrays.dtype_of(values), "coo")
    return _unshared(from_coords(coords, values, shape, "coo", fill), values)


def csr(indptr: Any, indices: Any, values: Any, shape: Any) -> SparseTensor:
    """Make a tensor from compressed sparse rows.

    The columns of a row may come in any order, and duplicates are summed. The inputs are copied.

    Parameters
    ----------
    indptr : array_like of int
        Where each row starts. The rows run over all sparse axes but the last. With batch axes,
        `indptr` either runs on through the batches or, as in TensorFlow and Paddle, restarts at 0
        in each. Its length tells which.
    indices : array_like of int, shape (nnz,)
        The coordinate of each entry on the last sparse axis.
    values : array_like, shape (nnz, *dense_shape), or a number
        The value of each entry. A single number is stored at every entry.
    shape : tuple of int
        The lengths of all axes, the dense ones included.

    Returns
    -------
    SparseTensor
        Its fill value is 0, and its values belong to the same library as `values`.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.csr([0, 1, 2], [1, 0], [3, 4], (2, 2)).to_dense()
    array([[0, 3],
           [4, 0]])
    """
    values = arrays.as_array(values, "csr")
    return _unshared(from_rows(indptr, indices, values, shape, "csr"), values)


def from_coords(
    coords: Any, values: Array, shape: Any, operation: str, fill: Any = 0
) -> SparseTensor:
    """`coo`, except that it does not copy `values` if the entries are already in order."""
    shape = None if shape is None else _sparse_shape(shape, values, operation)
    columns, shape = checked_coords(coords, shape, operation)
    if (ndim := len(shape) + values.ndim - 1) > MAX_RANK:
        refuse_rank(ndim, operation)
    nnz = len(columns[0]) if columns else np.shape(coords)[-1]
    values = _one_per_entry(values, nnz, columns[0] if columns else None, operation)
    return from_entries(columns, values, shape, fill, borrowed=True)


def from_rows(indptr: Any, indices: Any, values: Array, shape: Any, operation: str) -> SparseTensor:
    """`csr`, except that it does not copy `values` if the entries are already in order."""
    shape = _sparse_shape(shape, values, operation)
    if not shape:
        raise ValueError(f"{operation}: there must be at least one sparse axis")
    limit = f"the last sparse axis has length {shape[-1]}"
    indices = checked_indices(indices, shape[-1], f"{operation}: indices", limit)
    values = _one_per_entry(values, len(indices), indices, operation)
    indptr = checked_indptr(indptr, shape, len(indices), operation)
    if _is_canonical(indptr, indices):
        return SparseTensor._from_parts(Pattern._from_csr(indptr, indices, shape), values)
    rows = primitives.csr_to_coo(indptr, len(indices))
    return from_entries([*unravel(rows, shape[:-1]), indices], values, shape)


def from_entries(
    columns: Sequence[Array], values: Array, shape: Shape, fill: Any = 0, borrowed: bool = False
) -> SparseTensor:
    """A tensor from valid coordinates in any order. Duplicates are summed.

    `columns` holds one array for each sparse axis, and `shape` their lengths. If `columns` are
    `borrowed`, the pattern does not keep them.
    """
    columns = placement.on_device_of(values, columns)
    pattern, origin = Pattern._from_coo(columns, shape, len(values), borrowed)
    if isinstance(origin, Groups):
        # A separate gather overlaps its loads, which the branches of a segmented sum would prevent.
        values = primitives.take(values, origin.order)
        runs = Groups(origin.indptr, None, origin.nnz)
        return SparseTensor._from_parts(pattern, primitives.segment_sum(runs, values), fill)
    return SparseTensor._from_parts(pattern, primitives.take(values, origin), fill)


def on_pattern(pattern: Pattern, values: Any, fill_value: Any, operation: str) -> SparseTensor:
    """A tensor that holds `values` without a copy, once they are checked against `pattern`."""
    if not isinstance(pattern, Pattern):
        raise TypeError(f"{operation}: expected a Pattern, not {type(pattern).__name__}")
    values = coercion.as_shared_array(values, operation)
    _check_length(values, pattern.nnz, operation)
    if (ndim := pattern.ndim + values.ndim - 1) > MAX_RANK:
        refuse_rank(ndim, operation)
    return SparseTensor._from_parts(
        pattern, values, as_fill(fill_value, arrays.dtype_of(values), operation)
    )


def zeros(shape: Any, dtype: Any = float, *, sparse_ndim: int | None = None) -> SparseTensor:
    """Make a tensor of zeros that stores no entries.

    Parameters
    ----------
    shape : int or tuple of int
        The lengths of all axes.
    dtype : dtype, default float
        A dtype of PyTorch's gives a tensor with PyTorch's values.
    sparse_ndim : int, optional
        How many leading axes are sparse. By default, all are.

    Returns
    -------
    SparseTensor

    Examples
    --------
    >>> import sparsa
    >>> a = sparsa.zeros((1000, 1000, 3), sparse_ndim=2)
    >>> a.nnz, a.dense_shape
    (0, (3,))
    """
    shape = as_shape(shape, "zeros")
    split = as_split(sparse_ndim, shape, "zeros")
    return without_entries(arrays.cast(np.empty((0, *shape[split:])), dtype, "zeros"), shape)


def zeros_like(a: Any, dtype: Any = None, *, shape: Any = None) -> SparseTensor:
    """Make a tensor of zeros that resembles `a` and stores no entries.

    Parameters
    ----------
    a : SparseTensor or array_like
        The model. The result has its library and device, and by default its shape, dtype and sparse
        axes.
    dtype : dtype, optional
        Overrides the dtype of `a`.
    shape : int or tuple of int, optional
        Overrides the shape of `a`. All axes are then sparse.

    Returns
    -------
    SparseTensor

    Examples
    --------
    >>> import sparsa
    >>> sparsa.zeros_like(sparsa.eye(2), int).to_dense()
    array([[0, 0],
           [0, 0]])
    """
    a = as_operand(a, "zeros_like")
    split = a.sparse_ndim if isinstance(a, SparseTensor) and shape is None else None
    if split is not None and dtype is None:
        return nothing_stored(a, a.shape, split, 0)
    dtype = arrays.dtype_of(a) if dtype is None else dtype
    blank = zeros(tuple(a.shape) if shape is None else shape, dtype, sparse_ndim=split)
    return SparseTensor._from_parts(blank.pattern, arrays.asarray_like(blank.values, values_of(a)))


def as_split(sparse_ndim: int | None, shape: Shape, operation: str) -> int:
    """The number of sparse axes of `shape`: `sparse_ndim` after a check, or all for None."""
    if sparse_ndim is None:
        return len(shape)
    split = as_integer(sparse_ndim, "sparse_ndim", operation)
    if not 0 <= split <= len(shape):
        raise ValueError(f"{operation}: sparse_ndim is {sparse_ndim}, but the shape is {shape}")
    return split


def without_entries(values: Array, shape: Shape, fill: Any = 0) -> SparseTensor:
    """A tensor of `shape` with no entries. The empty array `values` has its dense axes."""
    sparse = shape[: len(shape) + 1 - values.ndim]
    pattern = Pattern._from_sorted_coo([arrays.arange(0, values)] * len(sparse), sparse, 0)
    return SparseTensor._from_parts(pattern, values, fill)


def as_one_entry(x: Array, fill: Any = 0) -> SparseTensor:
    """Dense `x` as the single entry of a tensor without sparse axes."""
    return SparseTensor._from_parts(full_pattern((), x), x[None], fill)


def nothing_stored(like: SparseTensor, shape: Shape, split: int, fill: Any) -> SparseTensor:
    """A tensor that is `fill` everywhere, with the dtype and the device of `like`."""
    values = arrays.full((0, *shape[split:]), 0, arrays.dtype_of(like), like._storage.values)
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
        if traits.is_plain(values):  # a plain number goes to where the indices are
            values = arrays.as_array(arrays.asarray_like(values, indices), operation)
        return arrays.copy(arrays.namespace(values).broadcast_to(values, (nnz,)))
    _check_length(values, nnz, operation)
    return values


def _check_length(values: Array, nnz: int, operation: str) -> None:
    if values.ndim == 0 or len(values) != nnz:
        raise ValueError(
            f"{operation}: values has shape {tuple(values.shape)}, but there are {nnz} entries"
        )


def _is_canonical(indptr: Array, indices: Array) -> bool:
    """Whether each row is known to be sorted and free of duplicates. Only the host checks that."""
    on_host = arrays.device_of(indptr) is None and arrays.device_of(indices) is None
    return on_host and is_increasing(indptr, indices)


def _unshared(a: SparseTensor, values: Array) -> SparseTensor:
    """`a`, copied if it still holds the caller's `values`, which happens if they were in order."""
    return a.copy() if a.values is values else a
