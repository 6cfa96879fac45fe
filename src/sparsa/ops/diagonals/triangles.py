"""The lower and upper triangles of matrices."""

import math
import operator
from typing import Any

from sparsa import primitives
from sparsa.core.axes import as_integer
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays
from sparsa.host import memory
from sparsa.ops.align.patterns import broadcast_pattern
from sparsa.ops.align.sampling import sample
from sparsa.ops.convert import asarray, filtered, resplit
from sparsa.ops.diagonals.geometry import clamped, compared
from sparsa.ops.shape.reshaping import broadcast_to

__all__ = ["tril", "triu"]


def tril(m: Any, k: int = 0) -> SparseTensor:
    """Keep the lower triangle of each matrix, and make the rest 0.

    Parameters
    ----------
    m : SparseTensor or array_like, shape (..., rows, columns)
        As in NumPy, a vector is first repeated as the rows of a square matrix.
    k : int, default 0
        The highest diagonal that is kept. Positive ones lie above the main diagonal.

    Returns
    -------
    SparseTensor, shape (..., rows, columns)
        Its fill value is 0. If `m` has another, the whole triangle is therefore stored.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.tril(sparsa.asarray([[1, 2], [3, 4]])).to_dense()
    array([[1, 0],
           [3, 4]])
    """
    return _triangle(asarray(m), as_integer(k, "k", "tril"), True, "tril")


def triu(m: Any, k: int = 0) -> SparseTensor:
    """Keep the upper triangle of each matrix, and make the rest 0.

    Parameters
    ----------
    m : SparseTensor or array_like, shape (..., rows, columns)
        As in NumPy, a vector is first repeated as the rows of a square matrix.
    k : int, default 0
        The lowest diagonal that is kept. Positive ones lie above the main diagonal.

    Returns
    -------
    SparseTensor, shape (..., rows, columns)
        Its fill value is 0. If `m` has another, the whole triangle is therefore stored.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.triu(sparsa.asarray([[1, 2], [3, 4]]), 1).to_dense()
    array([[0, 2],
           [0, 0]])
    """
    return _triangle(asarray(m), as_integer(k, "k", "triu"), False, "triu")


def _triangle(a: SparseTensor, k: int, lower: bool, operation: str) -> SparseTensor:
    if not a.ndim:
        raise TypeError(f"{operation}: the tensor has no axes")
    if a.ndim == 1:
        a = broadcast_to(a, a.shape * 2)
    k = clamped(k, *a.shape[-2:])
    if a.fill_value != 0:
        pattern = _whole_triangle(a, k, lower, operation)
        return SparseTensor._from_parts(pattern, arrays.copy(sample(a, pattern, a.ndim)))
    if len(a.dense_shape) >= 2:
        pattern, values = a._parts()
        return SparseTensor._from_parts(
            pattern, getattr(arrays.namespace(values), operation)(values, k=k)
        )
    pattern, values = resplit(a, a.ndim)._parts()
    chosen = compared(pattern, a.ndim - 2, a.ndim - 1, operator.le if lower else operator.ge, k)
    return SparseTensor._from_parts(*filtered(pattern, values, chosen))


def _whole_triangle(a: SparseTensor, k: int, lower: bool, operation: str) -> Pattern:
    """The pattern of every position in a triangle of `a`, stored or not."""
    height, width = a.shape[-2:]
    first, stop = (max(-k, 0), height) if lower else (0, min(height, width - k))
    count = stop - first if a.size else 0
    # Row `i` of a lower triangle has `min(i + k + 1, width)` positions. An upper one mirrors that.
    below = _stairs(height + k + lower - 1, width) - _stairs(k + lower - 1, width)
    nnz = math.prod(a.shape[:-2]) * (below if lower else height * width - below)
    size = nnz * (4 * a.ndim + 4 + 2 * a.itemsize)
    memory.require(size, f"{operation}: {nnz:,} entries, as the fill is {a.fill_value},")
    rows = arrays.wide(arrays.arange(count, a._storage.pattern._sample)) + first
    xp = arrays.namespace(rows)
    edges = xp.clip(rows + k, 0, max(width - 1, 0))
    starts, counts = (edges * 0, edges + 1) if lower else (edges, width - edges)
    indptr, columns = primitives.ranges(starts, counts, width)
    rows = primitives.take(rows, primitives.csr_to_coo(indptr, len(columns)))
    return broadcast_pattern(Pattern._from_sorted_coo([rows, columns], (height, width)), a.shape)[0]


def _stairs(steps: int, widest: int) -> int:
    """The sum of `min(n, widest)` for `n` from 1 to `steps`."""
    rising = max(min(steps, widest), 0)
    return rising * (rising + 1) // 2 + max(steps - widest, 0) * widest
