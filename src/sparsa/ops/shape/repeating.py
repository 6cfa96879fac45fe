"""Copying the elements of one tensor along its axes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsa import primitives, tuning
from sparsa.core.axes import as_axis, as_shape, holding, replaced, shifted
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.host import memory
from sparsa.ops.convert import asarray
from sparsa.ops.create import nothing_stored
from sparsa.ops.indexing.getitem import getitem
from sparsa.ops.shape.flipping import rolled
from sparsa.ops.shape.joining import joined
from sparsa.ops.shape.reshaping import at_least, ravel

__all__ = ["repeat", "tile"]


def tile(A: Any, reps: Any) -> SparseTensor:
    """Repeat a whole tensor along its axes.

    Parameters
    ----------
    A : SparseTensor or array_like
        The tensor to repeat.
    reps : int or tuple of int
        How many copies lie along each axis. The shorter of `reps` and `A.shape` gets leading ones.

    Returns
    -------
    SparseTensor
        Each of its lengths is that of `A` times the number of copies.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.tile(sparsa.asarray([1, 0]), (2, 2)).to_dense()
    array([[1, 0, 1, 0],
           [1, 0, 1, 0]])
    """
    counts = as_shape(reps, "tile")
    a = at_least(asarray(A), len(counts))
    counts = (1,) * (a.ndim - len(counts)) + counts
    shape = as_shape([n * count for n, count in zip(a.shape, counts, strict=True)], "tile")
    if 0 in shape:
        return nothing_stored(a, shape, a.sparse_ndim, a.fill_value)
    if max(counts, default=1) == 1:
        return a.copy()
    _require_entries(a, a.nnz * math.prod(counts), "tile")
    for axis, count in reversed(list(enumerate(counts))):
        if count > tuning.JOINED_COPIES:
            a = continued(a, axis, 0, shape[axis] - a.shape[axis], "wrap", "tile")
        elif count > 1:
            a = joined([a] * count, axis, a.fill_value, "tile")
    return a


def repeat(a: Any, repeats: Any, axis: int | None = None) -> SparseTensor:
    """Repeat each element of a tensor along an axis.

    Parameters
    ----------
    a : SparseTensor or array_like
        The tensor whose elements are repeated.
    repeats : int, or array_like of int with shape (a.shape[axis],)
        One count for all positions of the axis, or a count for each.
    axis : int, optional
        By default, the tensor is flattened first.

    Returns
    -------
    SparseTensor
        Its length on `axis` is the sum of the counts of all positions.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.repeat(sparsa.asarray([1, 0, 2]), [2, 1, 0]).to_dense()
    array([1, 1, 0])
    """
    a = asarray(a)
    if axis is None or not a.ndim:
        a = ravel(a)
    axis = as_axis(0 if axis is None else axis, a.ndim, "repeat")
    counts, length = arrays.as_numpy(repeats, "repeat"), a.shape[axis]
    if counts.size and counts.dtype.kind not in "biu":
        raise TypeError(f"repeat: repeats has dtype {counts.dtype}, but counts must be integers")
    if counts.shape not in ((), (1,), (length,)):
        raise ValueError(f"repeat: repeats has shape {counts.shape}, but the axis has {length}")
    if counts.min(initial=0) < 0:
        raise ValueError(f"repeat: a count is {counts.min()}, but none can be negative")
    uniform = counts.size == 1
    total = int(counts.item()) * length if uniform else _exact_sum(counts)
    shape = as_shape(replaced(a.shape, axis, total), "repeat")
    if 0 in shape:
        return nothing_stored(a, shape, a.sparse_ndim, a.fill_value)
    counts = counts.astype(dtypes.INT64).ravel()
    if axis != a.sparse_ndim - 1 and _can_list(max(length, total), a, axis, total, "repeat"):
        return _gathered(a, axis, np.repeat(np.arange(length), counts), "repeat")
    column = a.pattern._coordinate(axis)
    if uniform:
        firsts = shifted(column, 0, total, counts.item())
        each = arrays.full((a.nnz,), counts[0], dtypes.index_dtype(counts.item()), column)
    else:
        firsts, each = (primitives.take(x, column) for x in (np.cumsum(counts) - counts, counts))
    return _spread(a, axis, total, [(firsts, each)], 1, "repeat")


def continued(
    a: SparseTensor, axis: int, before: int, after: int, mode: Any, operation: str
) -> SparseTensor:
    """`a` padded along a nonempty `axis` with copies of its elements, in one of `pad`'s modes."""
    n = a.shape[axis]
    length = before + n + after
    mode = "edge" if n == 1 else mode
    period = {"edge": n, "wrap": n, "symmetric": 2 * n, "reflect": 2 * n - 2}[mode]
    if period <= dtypes.INT64_MAX and _can_list(before + after, a, axis, length, operation):

        def border(start: int, stop: int) -> list[SparseTensor]:
            places = np.arange(start, stop)
            places = np.clip(places, 0, n - 1) if mode == "edge" else places % period
            places = np.where(places < n, places, period - (mode == "symmetric") - places)
            return [_gathered(a, axis, places, operation)] if start < stop else []

        if a.nnz + length < tuning.LISTED_PLACES:
            return border(-before, n + after)[0]
        parts = [*border(-before, 0), a, *border(n, n + after)]
        return joined(parts, axis, a.fill_value, operation)
    column = arrays.wide(a.pattern._coordinate(axis))
    xp = arrays.namespace(column)
    if mode == "edge":
        firsts = xp.where(column == 0, column, column + before)
        ends = xp.where(column == n - 1, length, column + (before + 1))
        return _spread(a, axis, length, [(firsts, ends - firsts)], 1, operation)
    # The padded axis is periodic, so each entry and its mirror image recur `period` apart.
    column = holding(column, period)
    images = [column] if mode == "wrap" else [column, (-column - (mode == "symmetric")) % period]
    runs: list[tuple[Array, Array]] = []
    for image in images:
        firsts = rolled(image, before % period, period)
        counts = (length - 1 - firsts) // period + 1
        if runs:  # The two ends of the axis are their own reflections.
            counts = counts * (image != column)
        runs.append((arrays.wide(firsts * (counts > 0)), arrays.wide(counts)))
    return _spread(a, axis, length, runs, min(period, length), operation)


def _exact_sum(counts: Array) -> int:
    """The sum of `counts` as a Python integer, even if it would overflow int64."""
    if len(counts) and int(counts.max()) * len(counts) > dtypes.INT64_MAX:
        return sum(counts.tolist())
    return int(counts.sum())


def _spread(
    a: SparseTensor,
    axis: int,
    length: int,
    runs: Sequence[tuple[Array, Array]],
    step: int,
    operation: str,
) -> SparseTensor:
    """Copy each entry to several positions of the sparse `axis`, whose new length is `length`.

    Each of the `runs` is a pair `(firsts, counts)`. It copies entry `p` to `counts[p]` positions,
    which start at `firsts[p]` and lie `step` apart.
    """
    pattern, values = a._parts()
    xp = arrays.namespace(pattern._sample)
    firsts, counts = (
        xp.stack(x, axis=1).ravel() if len(x) > 1 else x[0] for x in zip(*runs, strict=True)
    )
    _require_entries(a, _exact_sum(counts), operation)
    indptr, places = primitives.ranges(firsts, counts, length, step)
    origin = primitives.csr_to_coo(indptr, len(places))
    shape = replaced(pattern.shape, axis, length)
    if len(runs) > 1:
        origin = origin // len(runs)
    elif step == 1 and pattern._is_csr and axis == pattern.ndim - 1:
        pattern = Pattern._from_csr(primitives.take(indptr, pattern._csr.indptr), places, shape)
        return SparseTensor._from_parts(pattern, primitives.take(values, origin), a.fill_value)
    columns = [
        places if k == axis else primitives.take(pattern._coordinate(k), origin)
        for k in range(pattern.ndim)
    ]
    pattern, order = Pattern._from_coo(columns, shape, len(origin))
    values = primitives.take(values, primitives.take(origin, order))
    return SparseTensor._from_parts(pattern, values, a.fill_value)


def _can_list(count: int, a: SparseTensor, axis: int, length: int, operation: str) -> bool:
    """Whether to gather by a list of `count` positions, instead of calling `_spread`.

    Gathering needs no sort, but the list must not be much longer than the number of entries that
    the result has once `axis` has grown to `length`.
    """
    if axis < a.sparse_ndim and count > a.nnz * length // a.shape[axis] + tuning.LISTED_PLACES:
        return False
    memory.require(32 * count, f"{operation}: an axis of length {length:,}")
    return True


def _gathered(a: SparseTensor, axis: int, sources: Array, operation: str) -> SparseTensor:
    return getitem(a, (*[slice(None)] * axis, sources), operation)


def _require_entries(a: SparseTensor, nnz: int, operation: str) -> None:
    size = nnz * (math.prod(a.dense_shape) * a.dtype.itemsize + 4 * a.sparse_ndim)
    memory.require(size, f"{operation}: {nnz:,} entries")
