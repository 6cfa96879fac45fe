"""Taking a diagonal out of a tensor."""

import operator
from typing import Any

from sparsa import primitives
from sparsa.core.axes import as_axes, as_integer, as_shape, replaced
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays
from sparsa.dense.arrays import Array
from sparsa.ops.convert import asarray, resplit, with_fill
from sparsa.ops.diagonals.geometry import (
    clamped,
    compared,
    diagonal_coords,
    diagonal_length,
    laid_along,
)
from sparsa.ops.shape.transposing import moveaxis
from sparsa.ops.views import as_view

__all__ = ["diag", "diagonal", "trace"]


def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> SparseTensor:
    """Take a diagonal of a tensor.

    Parameters
    ----------
    a : SparseTensor or array_like
        It must have at least two axes.
    offset : int, default 0
        How much greater the index on `axis2` is than the index on `axis1`.
    axis1, axis2 : int, default 0 and 1
        The two axes of the matrices whose diagonals are taken.

    Returns
    -------
    SparseTensor
        It has the other axes of `a`, followed by the diagonal. As in NumPy, it is a view that
        cannot be assigned to.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.diagonal(sparsa.asarray([[1, 2], [0, 0]])).to_dense()
    array([1, 0])
    """
    return _diagonal(asarray(a), offset, axis1, axis2, "diagonal")


def trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
) -> SparseTensor | Array:
    """Sum the elements on a diagonal of a tensor.

    Parameters
    ----------
    a : SparseTensor or array_like
        It must have at least two axes.
    offset : int, default 0
        How much greater the index on `axis2` is than the index on `axis1`.
    axis1, axis2 : int, default 0 and 1
        The two axes of the matrices whose diagonals are summed.
    dtype : dtype, optional
        The dtype of the sum, as in `sum`.
    out : array or SparseTensor, optional
        Where to write the result, as in `sum`.

    Returns
    -------
    scalar, array or SparseTensor
        The `sum` over the last axis of the `diagonal`, which is a scalar for a matrix.

    Examples
    --------
    >>> import sparsa
    >>> float(sparsa.trace(sparsa.eye(3)))
    3.0
    """
    line = _diagonal(asarray(a), offset, axis1, axis2, "trace")
    return line.sum(axis=-1 if line.ndim > 1 else None, dtype=dtype, out=out)


def diag(v: Any, k: int = 0) -> SparseTensor:
    """Take a diagonal of a matrix, or make a matrix that has a vector as its diagonal.

    Parameters
    ----------
    v : SparseTensor or array_like, shape (n,) or (rows, columns)
        A vector or a matrix.
    k : int, default 0
        The diagonal. Positive ones lie above the main diagonal.

    Returns
    -------
    SparseTensor
        For a matrix, its `diagonal`. For a vector, a square matrix with `n + abs(k)` rows and fill
        value 0.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.diag([1, 2]).to_dense()
    array([[1, 0],
           [0, 2]])
    """
    a, k = asarray(v), as_integer(k, "k", "diag")
    if a.ndim == 2:
        return _diagonal(a, k, 0, 1, "diag")
    if a.ndim != 1:
        raise ValueError(f"diag: shape {a.shape} must have one or two axes")
    shape = as_shape((a.shape[0] + abs(k),) * 2, "diag")
    pattern, values = with_fill(resplit(a, 1), 0, "diag")._parts()
    return SparseTensor._from_parts(laid_along(pattern, k, shape), arrays.copy(values))


def line_of(x: Any, i: int, j: int, k: int = 0) -> Any:
    """Diagonal `k` of axes `i < j` of a tensor or an array. It replaces `i`, and `j` is dropped.

    Unless `k` is 0, those axes must be both sparse or both dense.
    """
    if not isinstance(x, SparseTensor):
        xp = arrays.namespace(x)
        line = xp.linalg.diagonal(xp.moveaxis(x, (i, j), (-2, -1)), offset=k)
        return arrays.copy(xp.moveaxis(line, -1, i))
    pattern, values = x._parts()
    if j < (split := pattern.ndim):
        on_line, kept = pattern._cached(
            ("diagonal", i, j, k), lambda: _entries_on(pattern, i, j, k)
        )
        return SparseTensor._from_parts(on_line, primitives.take(values, kept), x.fill_value)
    if i >= split:
        values = line_of(values, i - split + 1, j - split + 1, k)
    else:
        xp, length = arrays.namespace(values), x.shape[j]
        values = xp.moveaxis(values, j - split + 1, 1)
        values = xp.reshape(values, (pattern.nnz * length, *values.shape[2:]))
        entries = arrays.wide(arrays.arange(pattern.nnz, pattern._sample))
        values = primitives.take(values, entries * length + pattern._coordinate(i))
    return SparseTensor._from_parts(pattern, values, x.fill_value)


def _diagonal(a: SparseTensor, offset: Any, axis1: Any, axis2: Any, operation: str) -> SparseTensor:
    if len(shape := a.shape) < 2:
        raise ValueError(f"{operation}: shape {shape} has fewer than two axes")
    i, j = as_axes((axis1, axis2), len(shape), operation)
    k = clamped(as_integer(offset, "offset", operation), shape[i], shape[j])
    source = a
    if i > j:
        i, j, k = j, i, -k
    if a._storage.axes()[i] == j:  # a lazy transpose has the diagonals of its source
        a, k = a.mT, -k
    line = line_of(resplit(a, j + 1) if i < a.sparse_ndim <= j else a, i, j, k)
    return as_view(line if i == len(shape) - 2 else moveaxis(line, i, -1), source)


def _entries_on(pattern: Pattern, i: int, j: int, k: int) -> tuple[Pattern, Array]:
    """The pattern that `line_of` gives for two sparse axes, and the origin of each entry."""
    length = diagonal_length(pattern._lengths((i, j)), k)
    if pattern.ndim == 2 and length < pattern.nnz and (matrix := pattern._csr_if_small):
        wanted = diagonal_coords(arrays.arange(length, pattern._sample), k, pattern.shape)
        places = primitives.locate(matrix, *wanted)
        columns = [primitives.nonzero(places >= 0)]
        kept = primitives.take(places, columns[0])
    else:
        kept = primitives.nonzero(compared(pattern, i, j, operator.eq, k))
        sources = [j if axis == i and k < 0 else axis for axis in range(pattern.ndim) if axis != j]
        columns = [primitives.take(pattern._coordinate(axis), kept) for axis in sources]
    shape = replaced(pattern.shape[:j], i, length) + pattern.shape[j + 1 :]
    return Pattern._from_sorted_coo(columns, shape), kept
