"""Moving and repeating the elements of one tensor along its axes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sparsa import arrays, dtypes, primitives
from sparsa.arrays import Array
from sparsa.axes import (
    as_axes,
    as_axis,
    as_integer,
    as_integers,
    as_shape,
    holding,
    replaced,
    shifted,
    unravel,
)
from sparsa.ops.convert import asarray, resplit
from sparsa.ops.create import from_entries
from sparsa.ops.indexing.getitem import getitem
from sparsa.ops.operands import same_fill
from sparsa.ops.shape.joining import joined
from sparsa.ops.shape.reshaping import at_least, nothing_stored, ravel, reshape, swapaxes
from sparsa.pattern import Pattern
from sparsa.tensor import SparseTensor

MODES = ("constant", "edge", "reflect", "symmetric", "wrap")
FEW_COPIES = 16  # up to here, joining the copies one by one is faster than sorting their entries
FEW_PLACES = 4096  # so many are listed in less time than sorting any entries takes to start


def flip(m: Any, axis: Any = None) -> SparseTensor:
    """`m` reversed along these axes; by default, along all."""
    a = asarray(m)
    axes = as_axes(axis, a.ndim, "flip")
    if axes == (0,):
        return a[::-1]
    pattern, values = a.parts()
    split, xp = pattern.ndim, arrays.namespace(values)
    dense_axes = tuple(k - split + 1 for k in axes if k >= split)
    if dense_axes:
        values = primitives.contiguous(xp.flip(values, axis=dense_axes))
    if len(dense_axes) == len(axes):
        return SparseTensor.of(pattern, values, a.fill_value)
    # Reversing each run of entries that agree before axis `k` flips every axis from `k` on.
    order = None
    for k in reversed(range(split)):
        if (k in axes) != (k - 1 in axes):
            indptr = pattern.runs(k)
            _, mirror = primitives.ranges(indptr[1:] - 1, indptr[1:] - indptr[:-1], pattern.nnz, -1)
            order = mirror if order is None else primitives.take(order, mirror)

    def mirrored(k: int, column: Array) -> Array:
        return shifted(column, pattern.shape[k] - 1, pattern.shape[k], -1) if k in axes else column

    flipped = _reordered(pattern, order, min(axes), mirrored)
    return SparseTensor.of(flipped, primitives.take(values, order), a.fill_value)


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
    """`a` with its elements moved `shift` places along `axis`, coming round at the end.

    Both may be sequences, which are broadcast. By default the flattened tensor is rolled.

    Examples
    --------
    >>> import sparsa
    >>> roll(sparsa.asarray([1, 0, 2]), 1).to_dense()
    array([2, 1, 0])
    """
    a = asarray(a)
    if type(shift) is not int and np.ndim(shift) > 1:
        raise ValueError(f"roll: shift has shape {np.shape(shift)}, but may have at most one axis")
    shifts = as_integers(shift, "shift", "roll")
    if axis is None:
        if a.size <= dtypes.INT64_MAX:
            return reshape(roll(ravel(a), shifts, 0), a.shape)
        return _roll_flat(a, sum(shifts))
    axes = [as_axis(k, a.ndim, "roll") for k in as_integers(axis, "axis", "roll")]
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise ValueError(f"roll: {len(shifts)} shifts were given, and {len(axes)} axes")
    totals = [0] * a.ndim
    for k in range(len(axes) if len(shifts) == 1 else len(shifts)):
        totals[axes[k % len(axes)]] += shifts[k % len(shifts)]
    totals = [total % (length or 1) for total, length in zip(totals, a.shape, strict=True)]
    pattern, values = a.parts()
    for k, total in enumerate(totals[pattern.ndim :]):
        if total:
            values = arrays.namespace(values).roll(values, total, axis=k + 1)
    for k, total in enumerate(totals[: pattern.ndim]):
        if total:
            pattern, order = _rolled_along(pattern, k, total)
            values = primitives.take(values, order)
    return SparseTensor.of(pattern, values, a.fill_value)


def tile(A: Any, reps: Any) -> SparseTensor:
    """`A` laid side by side, `reps` times along each of the last axes."""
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
        if count > FEW_COPIES:
            a = _continued(a, axis, 0, shape[axis] - a.shape[axis], "wrap", "tile")
        elif count > 1:
            a = joined([a] * count, axis, a.fill_value, "tile")
    return a


def repeat(a: Any, repeats: Any, axis: int | None = None) -> SparseTensor:
    """Each element of `a` repeated along `axis`; by default, along the flattened tensor.

    `repeats` is one count for all, or a count for each position of the axis.

    Examples
    --------
    >>> import sparsa
    >>> repeat(sparsa.asarray([1, 0, 2]), [2, 1, 0]).to_dense()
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
    column = a.pattern.column(axis)
    if uniform:
        firsts = shifted(column, 0, total, counts.item())
        each = arrays.full((a.nnz,), counts[0], dtypes.index_dtype(counts.item()), column)
    else:
        firsts, each = (primitives.take(x, column) for x in (np.cumsum(counts) - counts, counts))
    return _spread(a, axis, total, [(firsts, each)], 1, "repeat")


def pad(
    array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = None
) -> SparseTensor:
    """`array` with a border around it. The fill stays.

    Parameters
    ----------
    array : tensor
    pad_width : int, (before, after), such a pair for each axis, or a dict from axes to either
    mode : {"constant", "edge", "reflect", "symmetric", "wrap"}
        What the border holds, as in NumPy. It may be wider than the axis.
    constant_values : number, (before, after) or such a pair for each axis
        By default 0. A border that differs from the fill is stored in full.

    Examples
    --------
    >>> import sparsa
    >>> pad(sparsa.asarray([1, 0, 2]), (2, 1), "reflect").to_dense()
    array([2, 0, 1, 0, 2, 0])
    """
    a = asarray(array)
    if mode not in MODES:
        raise ValueError(f"pad: mode is {mode!r}, but it must be in {MODES}")
    if mode != "constant" and constant_values is not None:
        raise ValueError(f"pad: mode {mode!r} takes no constant_values")
    widths = _widths(pad_width, a.ndim)
    as_shape([n + sum(pair) for n, pair in zip(a.shape, widths, strict=True)], "pad")
    constants = _pairs(0 if constant_values is None else constant_values, a.ndim, "constant_values")
    result = a
    for axis, (before, after) in enumerate(widths):
        if not (before or after):
            continue
        if mode == "constant":
            result = _bordered(result, axis, (before, after), constants[axis])
        elif not a.shape[axis]:
            raise ValueError(f"pad: axis {axis} is empty, so mode {mode!r} cannot extend it")
        else:
            result = _continued(result, axis, before, after, mode, "pad")
    return result.copy() if result.storage.values is a.storage.values else result


def _reordered(
    pattern: Pattern, order: Array, first: int, moved: Callable[[int, Array], Array]
) -> Pattern:
    """The entries in an `order` that keeps the axes before `first`, with the rest `moved`."""
    tail = [moved(k, primitives.take(pattern.column(k), order)) for k in range(first, pattern.ndim)]
    if pattern.compressed and len(tail) == 1:
        return Pattern.of_rows(pattern.matrix.indptr, tail[0], pattern.shape)
    return Pattern.of_sorted([*map(pattern.column, range(first)), *tail], pattern.shape)


def _rolled_along(pattern: Pattern, axis: int, shift: int) -> tuple[Pattern, Array]:
    """In each run of entries that agree before `axis`, the two ends change places."""
    indptr, length, xp = pattern.runs(axis), pattern.shape[axis], arrays.namespace(pattern.sample)
    _, ranks = primitives.select(pattern.column(axis) >= length - shift, indptr)
    passing = ranks[1:] - ranks[:-1]
    cuts = indptr[1:] - passing
    starts = xp.stack([cuts, indptr[:-1]], axis=1).ravel()
    counts = xp.stack([passing, cuts - indptr[:-1]], axis=1).ravel()
    _, order = primitives.ranges(starts, counts, pattern.nnz)

    def moved(k: int, column: Array) -> Array:
        return _rolled(column, shift, length) if k == axis else column

    return _reordered(pattern, order, axis, moved), order


def _rolled(indices: Array, shift: int, length: int) -> Array:
    """`(indices + shift) % length`, for a `shift` below `length`, without overflow."""
    if not shift:
        return indices
    return arrays.evaluate(_wrapped, holding(indices, length), length - shift, length)


def _wrapped(indices: Array, back: int, length: int) -> Array:
    moved = indices - back
    return np.where(moved < 0, moved + length, moved)


def _roll_flat(a: SparseTensor, shift: int) -> SparseTensor:
    """`roll` of a tensor that has too many elements for one axis."""
    pattern, values = resplit(a, a.ndim).parts()
    flat = _rolled(pattern.flat(tuple(range(a.ndim))), shift % a.size, a.size)
    columns = [arrays.wide(column) for column in unravel(flat, a.shape)]
    return from_entries(columns, values, a.shape, a.fill_value)


def _exact_sum(counts: Array) -> int:
    if len(counts) and int(counts.max()) * len(counts) > dtypes.INT64_MAX:
        return sum(counts.tolist())
    return int(counts.sum())


def _pairs(given: Any, ndim: int, name: str) -> np.ndarray:
    table = arrays.as_constant(given, f"pad: {name}")
    if not table.ndim:
        return np.full((ndim, 2), table)
    try:
        return np.broadcast_to(table, (ndim, 2))
    except ValueError:
        raise ValueError(
            f"pad: {name} has shape {table.shape}, but it must broadcast to {(ndim, 2)}"
        ) from None


def _widths(given: Any, ndim: int) -> list[tuple[int, ...]]:
    if isinstance(given, dict):
        named = {as_axis(k, ndim, "pad"): _widths(width, 1)[0] for k, width in given.items()}
        return [named.get(axis, (0, 0)) for axis in range(ndim)]
    widths = [
        as_integers(pair, "a width", "pad") for pair in _pairs(given, ndim, "pad_width").tolist()
    ]
    if any(min(pair) < 0 for pair in widths):
        raise ValueError(f"pad: pad_width is {given}, but no width can be negative")
    return widths


def _bordered(a: SparseTensor, axis: int, widths: tuple[int, int], constants: Any) -> SparseTensor:
    fills = np.empty(2, arrays.dtype_of(a))
    fills[0], fills[1] = constants
    blank = all(not n or same_fill(a.fill_value, x) for n, x in zip(widths, fills, strict=True))
    if blank and axis < a.sparse_ndim:
        pattern, values = a.parts()
        pattern = pattern.embedded(axis, widths[0], a.shape[axis] + sum(widths))
        return SparseTensor.of(pattern, values, a.fill_value)
    before, after = (
        nothing_stored(a, replaced(a.shape, axis, width), a.sparse_ndim, fill)
        for width, fill in zip(widths, fills, strict=True)
    )
    return joined([before, a, after], axis, a.fill_value, "pad")


def _continued(
    a: SparseTensor, axis: int, before: int, after: int, mode: Any, operation: str
) -> SparseTensor:
    """`a` padded on one axis, which is not empty, with copies of its own elements."""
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

        if a.nnz + length < FEW_PLACES:
            return border(-before, n + after)[0]
        parts = [*border(-before, 0), a, *border(n, n + after)]
        return joined(parts, axis, a.fill_value, operation)
    column = arrays.wide(a.pattern.column(axis))
    xp = arrays.namespace(column)
    if mode == "edge":
        firsts = xp.where(column == 0, column, column + before)
        ends = xp.where(column == n - 1, length, column + (before + 1))
        return _spread(a, axis, length, [(firsts, ends - firsts)], 1, operation)
    column = holding(column, period)
    images = [column] if mode == "wrap" else [column, (-column - (mode == "symmetric")) % period]
    runs: list[tuple[Array, Array]] = []
    for image in images:
        firsts = _rolled(image, before % period, period)
        counts = (length - 1 - firsts) // period + 1
        if runs:  # The two ends of the axis are their own reflections.
            counts = counts * (image != column)
        runs.append((arrays.wide(firsts * (counts > 0)), arrays.wide(counts)))
    return _spread(a, axis, length, runs, min(period, length), operation)


def _spread(
    a: SparseTensor,
    axis: int,
    length: int,
    runs: Sequence[tuple[Array, Array]],
    step: int,
    operation: str,
) -> SparseTensor:
    """Copy entries along a sparse `axis`, which then has `length` places.

    For each of the `runs`, entry `p` goes to `counts[p]` places, `step` apart from `firsts[p]`.
    """
    pattern, values = a.parts()
    xp = arrays.namespace(pattern.sample)
    firsts, counts = (
        xp.stack(x, axis=1).ravel() if len(x) > 1 else x[0] for x in zip(*runs, strict=True)
    )
    _require_entries(a, _exact_sum(counts), operation)
    indptr, places = primitives.ranges(firsts, counts, length, step)
    origin, shape = primitives.expand(indptr, len(places)), replaced(pattern.shape, axis, length)
    if len(runs) > 1:
        origin = origin // len(runs)
    elif step == 1 and pattern.compressed and axis == pattern.ndim - 1:
        pattern = Pattern.of_rows(primitives.take(indptr, pattern.matrix.indptr), places, shape)
        return SparseTensor.of(pattern, primitives.take(values, origin), a.fill_value)
    columns = [
        places if k == axis else primitives.take(pattern.column(k), origin)
        for k in range(pattern.ndim)
    ]
    pattern, order = Pattern.of_entries(columns, shape, len(origin))
    values = primitives.take(values, primitives.take(origin, order))
    return SparseTensor.of(pattern, values, a.fill_value)


def _can_list(count: int, a: SparseTensor, axis: int, length: int, operation: str) -> bool:
    """Whether to list `count` places of an `axis` that grows to `length`, rather than `_spread`.

    Gathering needs no sort, but a list of places must not outgrow the entries.
    """
    if axis < a.sparse_ndim and count > a.nnz * length // a.shape[axis] + FEW_PLACES:
        return False
    primitives.require(32 * count, f"{operation}: an axis of length {length:,}")
    return True


def _gathered(a: SparseTensor, axis: int, sources: np.ndarray, operation: str) -> SparseTensor:
    return getitem(a, (*[slice(None)] * axis, sources), operation)


def _require_entries(a: SparseTensor, nnz: int, operation: str) -> None:
    size = nnz * (math.prod(a.dense_shape) * a.dtype.itemsize + 4 * a.sparse_ndim)
    primitives.require(size, f"{operation}: {nnz:,} entries")
