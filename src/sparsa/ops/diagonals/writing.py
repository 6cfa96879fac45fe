"""Assigning to a diagonal."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from sparsa import primitives
from sparsa.core.axes import as_integer, broadcasts_to, holding
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays
from sparsa.dense.arrays import Array
from sparsa.host import memory
from sparsa.ops.convert import resplit, stored_in_full, to_dense, with_fill
from sparsa.ops.create import nothing_stored
from sparsa.ops.diagonals.geometry import (
    clamped,
    compared,
    diagonal_length,
    laid_along,
)
from sparsa.ops.indexing.writing import as_assigned, overwritten
from sparsa.ops.operands import same_fill
from sparsa.ops.shape.reshaping import broadcast_to
from sparsa.ops.views import require_no_view
from sparsa.ops.writes import commit, is_alone, lock_of

__all__ = ["fill_diagonal", "setdiag"]


def setdiag(a: SparseTensor, values: Any, k: int = 0) -> None:
    """Assign to a diagonal of each matrix, in place.

    No other tensor changes, even if it shares values with `a`.

    Parameters
    ----------
    a : SparseTensor, shape (..., rows, columns)
        The tensor to change. It must not be a view.
    values : SparseTensor, array_like or number
        It is broadcast to the leading axes of `a`, followed by the length of the diagonal. A single
        number that equals the fill value removes the entries of the diagonal.
    k : int, default 0
        The diagonal. Positive ones lie above the main diagonal.

    Examples
    --------
    >>> import sparsa
    >>> a = sparsa.zeros((2, 3))
    >>> sparsa.setdiag(a, [4, 5], 1)
    >>> a.to_dense()
    array([[0., 4., 0.],
           [0., 0., 5.]])
    """
    _check_target(a, "setdiag")
    with lock_of(a):
        commit(a, _with_diagonal(a, values, k), "setdiag")


def _with_diagonal(a: SparseTensor, values: Any, k: int) -> SparseTensor:
    k = clamped(as_integer(k, "k", "setdiag"), *a.shape[-2:])
    shape = (*a.shape[:-2], diagonal_length(a.shape, k))
    source = as_assigned(values, arrays.dtype_of(a), "setdiag")
    alone = source is not a and is_alone(a)
    if not broadcasts_to(source.shape, shape):
        raise ValueError(
            f"setdiag: values has shape {tuple(source.shape)}, but the diagonal has shape {shape}"
        )
    if not isinstance(source, SparseTensor) and not (
        arrays.is_number(source) and same_fill(source[()], a.fill_value)
    ):
        _require_entries(a, math.prod(shape), "setdiag")
    if arrays.is_number(source):
        source = nothing_stored(a, shape, len(shape), source[()])
    else:
        source = source if isinstance(source, SparseTensor) else stored_in_full(source)
        source = resplit(broadcast_to(source, shape), len(shape))
    pattern, new = with_fill(source, a.fill_value, "setdiag")._parts()

    def off_diagonal(stored: Pattern) -> Array:
        return compared(stored, a.ndim - 2, a.ndim - 1, operator.ne, k)

    whole = pattern.nnz == math.prod(shape)
    return _replaced(
        a, laid_along(pattern, k, a.shape), new, None if whole else off_diagonal, alone
    )


def fill_diagonal(a: SparseTensor, val: Any, wrap: bool = False) -> None:
    """Assign to the positions whose indices are all equal, in place.

    No other tensor changes, even if it shares values with `a`.

    Parameters
    ----------
    a : SparseTensor
        The tensor to change: a matrix, or a tensor whose axes all have one length. It must not be a
        view.
    val : SparseTensor, array_like or number
        It is flattened, and repeated as often as needed. A single number that equals the fill value
        removes the entries of the diagonal.
    wrap : bool, default False
        In a tall matrix, skip one row after the diagonal ends and then start it again.

    Examples
    --------
    >>> import sparsa
    >>> a = sparsa.zeros((2, 2), int)
    >>> sparsa.fill_diagonal(a, 7)
    >>> a.to_dense()
    array([[7, 0],
           [0, 7]])
    """
    _check_target(a, "fill_diagonal")
    with lock_of(a):
        commit(a, _with_filled_diagonal(a, val, wrap), "fill_diagonal")


def _with_filled_diagonal(a: SparseTensor, val: Any, wrap: bool) -> SparseTensor:
    if a.ndim > 2 and len(set(a.shape)) > 1:
        raise ValueError(f"fill_diagonal: the axes of shape {a.shape} must have one length")
    source, n = to_dense(as_assigned(val, arrays.dtype_of(a), "fill_diagonal")), a.shape[-1]
    if not a.size or 0 in source.shape:
        return a
    wrap, alone = wrap and a.shape[0] > n, is_alone(a)
    count = -(-a.size // (n + 1)) if wrap else min(a.shape)
    if arrays.is_number(source) and same_fill(source[()], a.fill_value):
        count = 0
    _require_entries(a, count, "fill_diagonal")
    steps = arrays.wide(arrays.arange(count, a._storage.pattern._sample))
    columns = [steps + steps // n, steps % n] if wrap else [steps] * a.ndim
    source = arrays.namespace(source).reshape(source, (-1,))

    def off_diagonal(pattern: Pattern) -> Array:
        first, *others = pattern._coordinates
        first = holding(first, n + 1) % (n + 1) if wrap else first
        return functools.reduce(operator.or_, [first != other for other in others])

    new = primitives.take(source, steps % len(source))
    return _replaced(
        a, Pattern._from_sorted_coo(columns, a.shape), new, None if count else off_diagonal, alone
    )


def _require_entries(a: SparseTensor, count: int, operation: str) -> None:
    """Check that there is memory to list `count` new entries, to locate them and to insert them."""
    memory.require(3 * count * (4 * a.ndim + a.itemsize), f"{operation}: {count:,} entries")


def _check_target(a: Any, operation: str) -> None:
    if not isinstance(a, SparseTensor):
        raise TypeError(f"{operation}: expected a SparseTensor, not {type(a).__name__}")
    if a.ndim < 2:
        raise ValueError(f"{operation}: shape {a.shape} has fewer than two axes")
    require_no_view(a, operation)


def _replaced(
    a: SparseTensor,
    pattern: Pattern,
    new: Array,
    off_diagonal: Callable[[Pattern], Array] | None,
    alone: bool,
) -> SparseTensor:
    """`a` with the values `new` on `pattern`.

    If there is a function `off_diagonal`, only the old entries for which it is true are kept.
    """
    old, values = resplit(a, a.ndim)._parts()
    if off_diagonal is not None:
        old, kept = old._subset(off_diagonal(old))
        values = primitives.take(values, kept)
        del kept
    result = SparseTensor._from_parts(*overwritten(old, values, pattern, new, alone), a.fill_value)
    return resplit(result, a.sparse_ndim)
