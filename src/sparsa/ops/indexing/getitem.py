"""Indexing: `a[key]`, `take` and `compress`."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsa import primitives
from sparsa.core.axes import Shape, as_axis, as_integer, ravel, unravel
from sparsa.core.lazy import Storage
from sparsa.core.pattern import Pattern, is_hypersparse
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes, traits
from sparsa.dense.arrays import Array
from sparsa.host import memory
from sparsa.ops.align import gathering
from sparsa.ops.convert import asarray, resplit, to_dense
from sparsa.ops.create import without_entries
from sparsa.ops.indexing.keys import (
    Selection,
    as_element,
    as_items,
    as_position,
    as_selection,
    checked,
    is_basic,
    sliced,
)
from sparsa.ops.indexing.picking import find_entry, look_up, pick, slab, submatrix
from sparsa.ops.indexing.selectors import AllBut, Picks, Selector, Span, listed
from sparsa.ops.operands import as_operand
from sparsa.ops.shape.transposing import transpose
from sparsa.ops.views import as_copy, as_view

__all__ = ["compress", "take"]


def getitem(a: SparseTensor, key: Any, operation: str = "index") -> SparseTensor | Array:
    """`a[key]`: a scalar for an integer on each axis, and otherwise a sparse tensor."""
    storage, items = a._storage, as_items(key, a, operation)
    shape = storage.shape
    if items and type(items[0]) is not int:
        if len(shape) == 2 and (matrix := _of_matrix(a, storage, items, operation)) is not None:
            return matrix
    elif len(items) == 1 and storage.pattern.ndim > 1 and not storage.is_lazy:
        pattern, entries = slab(storage.pattern, as_position(items[0], 0, shape[0], operation))
        row = SparseTensor._from_parts(pattern, storage.values[entries], storage.fill)
        return as_view(row, a) if type(key) is int or is_basic(key, items) else as_copy(row, a)
    elif (position := as_element(items, shape, operation)) is not None:
        return _element(storage, position)
    selection = as_selection(items, shape, operation)
    result = _select(a, selection) if shape else _select(*lifted(a, selection))
    return as_view(result, a) if is_basic(key, items) else as_copy(result, a)


def take(
    a: Any, indices: Any, axis: int | None = None, out: None = None, mode: str = "raise"
) -> SparseTensor | Array:
    """Take the slices of a tensor at some indices along an axis.

    Parameters
    ----------
    a : SparseTensor or array_like
        The tensor to read.
    indices : array_like of int
        Of any shape. They may repeat, and negative ones count from the end.
    axis : int, optional
        By default, `indices` count the elements of `a` in row-major order.
    out : None
        Must be None, because a sparse result cannot be written into an array.
    mode : {"raise", "wrap", "clip"}, default "raise"
        What an index outside the axis does. With "clip", a negative one reads position 0.

    Returns
    -------
    SparseTensor or scalar
        Its shape is that of `a`, with the shape of `indices` in the place of `axis`. A result
        without axes is a scalar.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.take(sparsa.asarray([[0, 1], [2, 0]]), [1, 1, 0], axis=0).to_dense()
    array([[2, 0],
           [2, 0],
           [0, 1]])
    """
    a = _source(a, out, "take")
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"take: mode is {mode!r}, but it must be 'raise', 'wrap' or 'clip'")
    positions = arrays.as_plain(to_dense(as_operand(indices, "take")), "take")
    # Like NumPy, read a list as integers whatever it holds, but cast an array only within its kind.
    if positions.dtype.kind not in "biu" and hasattr(indices, "dtype"):
        raise TypeError(f"take: indices have dtype {positions.dtype}, but they must be integers")
    positions = (
        positions if positions.dtype.kind == "u" else positions.astype(dtypes.INT64, copy=False)
    )
    axis = None if axis is None else as_axis(axis, a.ndim, "take")
    length = a.size if axis is None else a.shape[axis]
    if mode != "raise" and length:
        exact = positions.astype(
            object if length > dtypes.INT64_MAX else f"{positions.dtype.kind}8"
        )
        positions = exact % length if mode == "wrap" else np.clip(exact, 0, length - 1)
        positions = arrays.as_plain(positions, "take")
    result = _along(a, positions, axis, "take")
    return as_copy(result, a) if isinstance(result, SparseTensor) and not positions.ndim else result


def compress(condition: Any, a: Any, axis: int | None = None, out: None = None) -> SparseTensor:
    """Take the slices of a tensor along an axis at which a condition holds.

    Parameters
    ----------
    condition : SparseTensor or array_like of bool, shape (n,)
        Which slices to keep. If it is shorter than the axis, the remaining slices are left out.
    a : SparseTensor or array_like
        The tensor to read.
    axis : int, optional
        By default, `condition` runs over the elements of `a` in row-major order.
    out : None
        Must be None, because a sparse result cannot be written into an array.

    Returns
    -------
    SparseTensor
        Along `axis` it has one slice for each true element of `condition`.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.compress([False, True], sparsa.asarray([[0, 1], [2, 0]]), axis=1).to_dense()
    array([[1],
           [0]])
    """
    a, condition = _source(a, out, "compress"), as_operand(condition, "compress")
    if condition.ndim != 1:
        raise ValueError(f"compress: condition has shape {condition.shape}, but must have one axis")
    axis = None if axis is None else as_axis(axis, a.ndim, "compress")
    (mask,) = as_items(condition != 0, a, "compress")
    if not isinstance(mask, SparseTensor):
        return _along(a, primitives.nonzero(mask), axis, "compress")
    (selector,), _ = as_selection([mask], mask.shape, "compress")
    if isinstance(selector, AllBut) and axis is not None and mask.shape[0] <= a.shape[axis]:
        before = (slice(None),) * axis
        return getitem(getitem(a, (*before, slice(mask.shape[0]))), (*before, mask), "compress")
    return _along(a, listed(selector, a._storage.pattern._sample)[0], axis, "compress")


def lifted(a: SparseTensor, selection: Selection) -> tuple[SparseTensor, Selection]:
    """Give a 0-d tensor and a selection from it one axis of length 1, which a selector needs."""
    pattern, values = a._parts()
    line = SparseTensor._from_parts(pattern._reshaped((1,)), values, a.fill_value)
    only = Span(0, 1, range(1), tuple(range(len(selection.shape))))
    return line, Selection([only], selection.shape)


def item(a: SparseTensor, key: tuple[Any, ...]) -> Any:
    """See `SparseTensor.item`."""
    key = key[0] if len(key) == 1 and isinstance(key[0], tuple) else key
    position = [as_integer(i, "index", "item") for i in key]
    if len(position) == 1:
        flat = position.pop()
        if not -a.size <= flat < a.size:
            raise IndexError(f"item: index {flat} is out of bounds for size {a.size}")
        for length in reversed(a.shape):
            flat, i = divmod(flat, length)
            position.insert(0, i)
    if len(position) != a.ndim:
        raise ValueError(f"item: {len(position)} indices for shape {a.shape}")
    return a[tuple(position)].item()


def _source(a: Any, out: Any, operation: str) -> SparseTensor:
    if out is not None:
        raise TypeError(f"{operation}: out is not supported, because the result is sparse")
    a = asarray(as_operand(a, operation))
    return a if a.ndim else getitem(a, None)


def _along(a: SparseTensor, indices: Array, axis: int | None, operation: str) -> Any:
    """`a` at `indices` on `axis`. If `axis` is None, they are row-major positions in all of `a`."""
    if axis is not None:
        return getitem(a, (*(slice(None),) * axis, indices), operation)
    if a.size <= dtypes.INT64_MAX:
        flat = checked(indices, 0, a.size, operation)
        return getitem(a, tuple(unravel(flat, a.shape)), operation)
    # No 64-bit index is out of range, but a negative one needs Python's integers to resolve.
    flat, key = indices.astype(object) % a.size, []
    for length in reversed(a.shape):
        key.append(np.asarray(flat % length, dtypes.INT64))
        flat = flat // length
    return getitem(a, tuple(reversed(key)), operation)


def _element(storage: Storage, position: list[int]) -> Array:
    """The element at `position`, as a scalar of the values' library."""
    pattern, values = storage.pattern, storage.values
    if is_lazy := storage.is_lazy:
        position = [position[axis] for axis in storage.axes()]
    p, stop = find_entry(pattern, position)
    within = position[pattern.ndim :]
    if p < stop:
        value = values[(p, *within)]
        return storage.as_viewed(value) if is_lazy else value
    if not traits.in_framework(values):
        return storage.fill
    # Gathering position -1 gives the fill, and keeps it in the framework's graph.
    return primitives.take(values, arrays.arange(1, values) - 1, storage.fill)[(0, *within)]


def _of_matrix(
    a: SparseTensor, storage: Storage, items: list[Any], operation: str
) -> SparseTensor | None:
    """A shortcut for slices, index vectors and masks on a matrix, or None for any other key.

    On a small matrix, building selectors would take longer than the indexing itself.
    """
    pattern, values, shape = storage.pattern, storage.values, storage.shape
    if (
        storage.is_lazy
        or values.ndim > 1
        or len(items) > 2
        or (matrix := pattern._csr_if_small) is None
    ):
        return None
    picked: list[Any] = [range(shape[0]), range(shape[1])]
    advanced = []
    is_grid = len(items) == 2 and type(items[0]) is not slice and _is_grid(*items)
    for axis, item in enumerate([item.ravel() for item in items] if is_grid else items):
        if type(item) is slice:
            span = picked[axis] = sliced(item, shape[axis], operation)
            if span.step != 1:
                if len(span) < 2 or is_hypersparse(shape[axis], pattern.nnz):
                    return None
                picked[axis] = np.arange(span.start, span.stop, span.step)
            continue
        if not traits.is_plain(item) or item.ndim != 1:
            return None
        if (is_mask := item.dtype.kind == "b") and len(item) != shape[axis]:
            return None
        picked[axis] = primitives.nonzero(item) if is_mask else item
        advanced.append(axis)
    lengths = len(picked[0]), len(picked[1])
    paired = len(advanced) == 2 and not is_grid
    if 0 in lengths or (paired and lengths[0] != lengths[1]):
        return None
    for axis in advanced:
        picked[axis] = checked(picked[axis], axis, shape[axis], operation)
    rows, columns = picked
    if paired:
        hits, values = look_up(pattern, values, picked)
        pattern = Pattern._from_sorted_coo([hits], lengths[:1])
    elif lengths != shape or not type(rows) is type(columns) is range:
        indptr, indices, values = submatrix(matrix, values, rows, columns)
        pattern = Pattern._from_csr(indptr, indices, lengths)
    result = SparseTensor._from_parts(pattern, values, storage.fill)
    # An index vector has gathered the values into a new array, so that result is a copy already.
    return result if advanced else as_view(result, a)


def _is_grid(rows: Any, columns: Any) -> bool:
    """Whether these are a column and a row of indices, as `np.ix_` makes them."""
    return (
        traits.is_plain(rows)
        and traits.is_plain(columns)
        and rows.shape[1:] == (1,)
        and columns.shape[:-1] in ((), (1,))
        and "b" not in (rows.dtype.kind, columns.dtype.kind)
    )


def _select(a: SparseTensor, selection: Selection) -> SparseTensor:
    """The general route, which takes any selection from a tensor with at least one axis."""
    selectors, shape = selection
    for selector in selectors:
        if isinstance(selector, AllBut) and selector.axes[-1] >= a.sparse_ndim:
            a = resplit(a, selector.axes[-1] + 1)
    storage = a._storage
    is_swapped = storage.is_lazy and storage.axes()[-1] != a.ndim - 1
    if is_swapped and _narrows_columns(selectors, a.shape):
        # The columns of a lazy transpose are the rows of its source, which are cheaper to pick.
        rows, columns = map(copy.copy, selectors[-2:])
        rows.axes, columns.axes = columns.axes, rows.axes
        storage, selectors, is_swapped = storage.mT(), [*selectors[:-2], columns, rows], False
    pattern, values = storage.pattern, storage.values
    sparse = [selector for selector in selectors if selector.axes[0] < pattern.ndim]
    # The result is built with its axes in the order of the selectors, and transposed at the end.
    dims = [dim for selector in selectors for dim in selector.dims]
    shapes = [tuple([shape[dim] for dim in selector.dims]) for selector in selectors]
    if 0 in shape:
        empty = values[:0].reshape((0, *sum(shapes[len(sparse) :], ())))
        pattern, values = without_entries(empty, sum(shapes, ()))._parts()
    elif is_swapped:
        # The pattern keeps its transpose, so a later call moves only the values that it picks.
        pattern, order = pattern._permuted(storage.axes())
        places = _places(pattern) if order is None else order
        pattern, places = pick(pattern, places, sparse, shapes)
        values = primitives.take(values, places)
    elif values.ndim == 1:
        pattern, values = pick(pattern, values, sparse, shapes)
    else:
        pattern, values = _pick_blocks(pattern, values, selectors, shapes, len(sparse))
    values = storage.as_viewed(values) if storage.is_lazy else values
    result = SparseTensor._from_parts(pattern, values, storage.fill)
    if dims == sorted(dims):
        return result
    return transpose(result, [dims.index(dim) for dim in range(len(dims))])


def _narrows_columns(selectors: Sequence[Selector], shape: Shape) -> bool:
    """Whether the selectors keep a smaller fraction of the last axis than of the one before it."""
    if len(selectors) < 2:
        return False
    rows, columns = selectors[-2:]
    return (
        rows.axes + columns.axes == (len(shape) - 2, len(shape) - 1)
        and not any(isinstance(selector, AllBut) for selector in (rows, columns))
        and columns.size * shape[-2] < rows.size * shape[-1]
    )


def _places(pattern: Pattern) -> Array:
    """The numbers from 0 to `nnz - 1`, which `pick` carries along in the place of values."""
    return pattern._cached("places", lambda: arrays.arange(pattern.nnz, pattern._sample))


def _pick_blocks(
    pattern: Pattern, values: Array, selectors: Sequence[Selector], shapes: list[Shape], count: int
) -> tuple[Pattern, Array]:
    """`pick` for a tensor with dense axes. The first `count` selectors have a sparse axis."""
    split, xp = pattern.ndim, arrays.namespace(values)
    sparse, dense = selectors[:count], selectors[count:]
    key: list[Any] = [slice(None)] * values.ndim
    for selector in dense:
        if isinstance(selector, Span):
            picked = selector.picked
            stop = None if picked.stop < 0 else picked.stop
            key[selector.axes[0] - split + 1] = slice(picked.start, stop, picked.step)
    if all(selector.axes[-1] < split for selector in sparse):
        pattern, values = pick(pattern, values, sparse, shapes[:count])
    else:
        # Some arrays index sparse and dense axes together: take elements, not whole blocks.
        parts = [s.before(split) if isinstance(s, Picks) else s for s in sparse]
        pattern, key[0] = pick(pattern, _places(pattern), parts, shapes[:count])
        for k, selector in enumerate(sparse):
            if selector.axes[-1] >= split:
                first = sum(map(len, shapes[:k]))
                numbers = pattern._flat(tuple(range(first, first + len(shapes[k]))))
                for axis, column in zip(selector.axes, selector.coordinates(numbers), strict=True):
                    if axis >= split:
                        key[axis - split + 1] = column
    values = gathering.index(values, key)

    # Apply the index arrays that lie on dense axes alone.
    dense_axes = sorted(axis for selector in dense for axis in selector.axes)
    order = [dense_axes.index(axis) + 1 for selector in dense for axis in selector.axes]
    values = xp.permute_dims(values, (0, *order))
    for axis, selector in enumerate(dense, 1):
        if isinstance(selector, Picks):
            before, after = values.shape[:axis], values.shape[axis + len(selector.axes) :]
            size = math.prod((*before, selector.size, *after)) * arrays.dtype_of(values).itemsize
            memory.require(size, f"{selector.size:,} picks from each dense block")
            values = xp.reshape(values, (*before, math.prod(selector.lengths), *after))
            values = gathering.take(values, ravel(selector.coords, selector.lengths), axis)
    values = primitives.contiguous(values)
    return pattern, xp.reshape(values, (pattern.nnz, *sum(shapes[count:], ())))
