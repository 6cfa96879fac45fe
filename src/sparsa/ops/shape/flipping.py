"""Reversing and rolling the elements of a tensor along its axes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sparsa import primitives
from sparsa.core.axes import as_axes, as_axis, as_integer, as_integers, holding, shifted, unravel
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.ops.convert import asarray, resplit
from sparsa.ops.create import from_entries
from sparsa.ops.shape.reshaping import ravel, reshape
from sparsa.ops.shape.transposing import swapaxes
from sparsa.ops.views import as_copy, as_view

__all__ = ["flip", "roll"]


def flip(m: Any, axis: Any = None) -> SparseTensor:
    """Reverse the order of the elements along some axes.

    Parameters
    ----------
    m : SparseTensor or array_like
        The tensor to reverse.
    axis : int or tuple of int, optional
        By default, all axes.

    Returns
    -------
    SparseTensor
        A view of `m`, with the same shape.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.flip(sparsa.asarray([[1, 0, 2]]), 1).to_dense()
    array([[2, 0, 1]])
    """
    a = asarray(m)
    axes = as_axes(axis, a.ndim, "flip")
    if axes == (0,):
        return a[::-1]
    pattern, values = a._parts()
    split, xp = pattern.ndim, arrays.namespace(values)
    dense_axes = tuple(k - split + 1 for k in axes if k >= split)
    if dense_axes:
        values = primitives.contiguous(xp.flip(values, axis=dense_axes))
    if len(dense_axes) == len(axes):
        return as_view(SparseTensor._from_parts(pattern, values, a.fill_value), a)
    # Reversing each run of entries that agree before axis `k` flips every axis from `k` on.
    order = None
    for k in reversed(range(split)):
        if (k in axes) != (k - 1 in axes):
            indptr = pattern._runs(k)
            _, mirror = primitives.ranges(indptr[1:] - 1, indptr[1:] - indptr[:-1], pattern.nnz, -1)
            order = mirror if order is None else primitives.take(order, mirror)

    def mirrored(k: int, column: Array) -> Array:
        return shifted(column, pattern.shape[k] - 1, pattern.shape[k], -1) if k in axes else column

    flipped = _reordered(pattern, order, min(axes), mirrored)
    return as_view(
        SparseTensor._from_parts(flipped, primitives.take(values, order), a.fill_value), a
    )


def flipud(m: Any) -> SparseTensor:
    """`m` reversed along its first axis."""
    return flip(m, 0)


def fliplr(m: Any) -> SparseTensor:
    """`m` reversed along its second axis."""
    return flip(m, 1)


def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> SparseTensor:
    """`m` turned `k` quarters, from the first of `axes` towards the second."""
    a, k = asarray(m), as_integer(k, "k", "rot90") % 4
    if len(axes := as_axes(axes, a.ndim, "rot90")) != 2:
        raise ValueError(f"rot90: axes is {axes}, but it must name two")
    a = flip(a, [(), axes[1], axes, axes[0]][k])
    return swapaxes(a, *axes) if k % 2 else a


def roll(a: Any, shift: Any, axis: Any = None) -> SparseTensor:
    """Shift the elements along some axes. Those that pass the end come back at the start.

    Parameters
    ----------
    a : SparseTensor or array_like
        The tensor to roll.
    shift : int or sequence of int
        How many places the elements move. It is broadcast against `axis`.
    axis : int or sequence of int, optional
        By default, the tensor is flattened, rolled and given its shape back.

    Returns
    -------
    SparseTensor
        It has the shape of `a`.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.roll(sparsa.asarray([1, 0, 2]), 1).to_dense()
    array([2, 1, 0])
    """
    a = asarray(a)
    if type(shift) is not int and np.ndim(shift) > 1:
        raise ValueError(f"roll: shift has shape {np.shape(shift)}, but may have at most one axis")
    shifts = as_integers(shift, "shift", "roll")
    if axis is None:
        if a.size <= dtypes.INT64_MAX:
            return as_copy(reshape(roll(ravel(a), shifts, 0), a.shape), a)
        return as_copy(_roll_flat(a, sum(shifts)), a)
    axes = [as_axis(k, a.ndim, "roll") for k in as_integers(axis, "axis", "roll")]
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise ValueError(f"roll: {len(shifts)} shifts were given, and {len(axes)} axes")
    totals = [0] * a.ndim
    for k in range(len(axes) if len(shifts) == 1 else len(shifts)):
        totals[axes[k % len(axes)]] += shifts[k % len(shifts)]
    totals = [total % (length or 1) for total, length in zip(totals, a.shape, strict=True)]
    pattern, values = a._parts()
    for k, total in enumerate(totals[pattern.ndim :]):
        if total:
            values = arrays.namespace(values).roll(values, total, axis=k + 1)
    for k, total in enumerate(totals[: pattern.ndim]):
        if total:
            pattern, order = _rolled_along(pattern, k, total)
            values = primitives.take(values, order)
    return as_copy(SparseTensor._from_parts(pattern, values, a.fill_value), a)


def rolled(indices: Array, shift: int, length: int) -> Array:
    """`(indices + shift) % length`, for a `shift` below `length`, without overflow."""
    if not shift:
        return indices
    return arrays.evaluate(_wrapped, holding(indices, length), length - shift, length)


def _reordered(
    pattern: Pattern, order: Array, first: int, moved: Callable[[int, Array], Array]
) -> Pattern:
    """`pattern` with its entries in `order`, and `moved(axis, column)` on the axes from `first` on.

    `order` must leave the coordinates on the earlier axes unchanged.
    """
    tail = [
        moved(k, primitives.take(pattern._coordinate(k), order)) for k in range(first, pattern.ndim)
    ]
    return Pattern._from_sorted_coo([*map(pattern._coordinate, range(first)), *tail], pattern.shape)


def _rolled_along(pattern: Pattern, axis: int, shift: int) -> tuple[Pattern, Array]:
    """The pattern rolled along `axis`, and the origin of each entry.

    Within each run of entries that agree on the earlier axes, those that pass the end move to the
    front. Nothing needs sorting.
    """
    indptr, length, xp = pattern._runs(axis), pattern.shape[axis], arrays.namespace(pattern._sample)
    _, ranks = primitives.select(pattern._coordinate(axis) >= length - shift, indptr)
    passing = ranks[1:] - ranks[:-1]
    cuts = indptr[1:] - passing
    starts = xp.stack([cuts, indptr[:-1]], axis=1).ravel()
    counts = xp.stack([passing, cuts - indptr[:-1]], axis=1).ravel()
    _, order = primitives.ranges(starts, counts, pattern.nnz)

    def moved(k: int, column: Array) -> Array:
        return rolled(column, shift, length) if k == axis else column

    return _reordered(pattern, order, axis, moved), order


def _wrapped(indices: Array, back: int, length: int) -> Array:
    moved = indices - back
    return np.where(moved < 0, moved + length, moved)


def _roll_flat(a: SparseTensor, shift: int) -> SparseTensor:
    """`roll` of a tensor that has too many elements for one axis."""
    pattern, values = resplit(a, a.ndim)._parts()
    flat = rolled(pattern._flat(tuple(range(a.ndim))), shift % a.size, a.size)
    columns = [arrays.wide(column) for column in unravel(flat, a.shape)]
    return from_entries(columns, values, a.shape, a.fill_value)
