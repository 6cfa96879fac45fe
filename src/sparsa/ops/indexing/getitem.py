"""Indexing: `a[key]`, `take` and `compress`."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsa import primitives
from sparsa.core.axes import Shape, as_axis, as_integer, ravel, unravel
from sparsa.core.pattern import Pattern, is_hypersparse
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, devices, dtypes
from sparsa.dense.arrays import Array
from sparsa.host import memory
from sparsa.ops.align import gathering
from sparsa.ops.convert import asarray, resplit, to_dense
from sparsa.ops.create import without_entries
from sparsa.ops.indexing.keys import (
    BASIC,
    Selection,
    as_element,
    as_items,
    as_position,
    as_selection,
    checked,
    sliced,
)
from sparsa.ops.indexing.picking import find_entry, look_up, pick, slab, submatrix
from sparsa.ops.indexing.selectors import AllBut, Picks, Selector, Span, listed
from sparsa.ops.operands import as_operand
from sparsa.ops.shape.transposing import transpose
from sparsa.ops.views import as_copy, as_view

__all__ = ["compress", "take"]


def getitem(a: SparseTensor, key: Any, operation: str = "index") -> Any:
    """`a[key]`: a NumPy scalar for an integer on each axis, and otherwise a sparse tensor."""
    items = as_items(key, a, operation)
    result = _indexed(a, items, operation)
    if not isinstance(result, SparseTensor):
        return result
    # NumPy copies for any array, even one without axes, which is an integer among the `items`.
    parts = key if isinstance(key, tuple) else (key,)
    is_basic = BASIC.issuperset(map(type, items)) and np.ndarray not in map(type, parts)
    return as_view(result, a) if is_basic else as_copy(result, a)


def _indexed(a: SparseTensor, items: list[Any], operation: str) -> Any:
    shape = a.shape
    if len(items) == 1 and type(items[0]) is int:
        pattern, values, fill, _, transposed, conjugated = a.storage
        if pattern.ndim > 1 and not (transposed or conjugated):
            pattern, entries = slab(pattern, as_position(items[0], 0, shape[0], operation))
            return SparseTensor.of(pattern, values[entries], fill)
    if (position := as_element(items, shape, operation)) is not None:
        return _element(a, position)
    if len(shape) == 2 and (result := _of_matrix(a, items, operation)) is not None:
        return result
    if not shape:
        return _select(*lifted(a, as_selection(items, shape, operation)))
    return _select(a, as_selection(items, shape, operation))


def take(
    a: Any, indices: Any, axis: int | None = None, out: None = None, mode: str = "raise"
) -> Any:
    """The slices of `a` at `indices` along `axis`.

    Parameters
    ----------
    a : sparse or dense array
    indices : integers of any shape, which takes the place of `axis`
    axis : int, optional
        By default, `indices` count the elements in row-major order.
    out : None
        A sparse result cannot be written into an array.
    mode : {"raise", "wrap", "clip"}
        What an index outside the axis does. With "clip", a negative one reads position 0.

    Examples
    --------
    >>> take(asarray([[0, 1], [2, 0]]), [1, 1, 0], axis=0).to_dense()
    array([[2, 0],
           [2, 0],
           [0, 1]])
    """
    a = _source(a, out, "take")
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"take: mode is {mode!r}, but it must be 'raise', 'wrap' or 'clip'")
    given = arrays.as_plain(to_dense(as_operand(indices, "take")), "take")
    # Like NumPy, read a list as integers whatever it holds, but cast an array only within its kind.
    if given.dtype.kind not in "biu" and hasattr(indices, "dtype"):
        raise TypeError(f"take: indices have dtype {given.dtype}, but they must be integers")
    given = given if given.dtype.kind == "u" else given.astype(dtypes.INT64, copy=False)
    axis = None if axis is None else as_axis(axis, a.ndim, "take")
    length = a.size if axis is None else a.shape[axis]
    if mode != "raise" and length:
        exact = given.astype(object if length > dtypes.INT64_MAX else f"{given.dtype.kind}8")
        given = exact % length if mode == "wrap" else np.clip(exact, 0, length - 1)
        given = arrays.as_plain(given, "take")
    result = _along(a, given, axis, "take")
    return as_copy(result, a) if isinstance(result, SparseTensor) and not given.ndim else result


def compress(condition: Any, a: Any, axis: int | None = None, out: None = None) -> SparseTensor:
    """The slices of `a` along `axis` at which `condition` holds.

    Parameters
    ----------
    condition : 1-D booleans, sparse or dense
        Where it is shorter than the axis, the rest is left out.
    a : sparse or dense array
    axis : int, optional
        By default, `condition` runs over the elements in row-major order.
    out : None
        A sparse result cannot be written into an array.

    Examples
    --------
    >>> compress([False, True], asarray([[0, 1], [2, 0]]), axis=1).to_dense()
    array([[1],
           [0]])
    """
    a, condition = _source(a, out, "compress"), as_operand(condition, "compress")
    if condition.ndim != 1:
        raise ValueError(f"compress: condition has shape {condition.shape}, but must have one axis")
    axis = None if axis is None else as_axis(axis, a.ndim, "compress")
    (mask,) = as_items(condition != 0, a, "compress")
    if type(mask) is np.ndarray:
        return _along(a, primitives.nonzero(mask), axis, "compress")
    (selector,), _ = as_selection([mask], mask.shape, "compress")
    if isinstance(selector, AllBut) and axis is not None and mask.shape[0] <= a.shape[axis]:
        before = (slice(None),) * axis
        return getitem(getitem(a, (*before, slice(mask.shape[0]))), (*before, mask), "compress")
    return _along(a, listed(selector, a.storage.pattern.sample)[0], axis, "compress")


def lifted(a: SparseTensor, selection: Selection) -> tuple[SparseTensor, Selection]:
    """A 0-d tensor and a selection from it, given one axis for the new axes to belong to."""
    pattern, values = a.parts()
    line = SparseTensor.of(pattern.reshaped((1,)), values, a.fill_value)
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


def _along(a: SparseTensor, indices: np.ndarray, axis: int | None, operation: str) -> Any:
    """`a` at `indices` on `axis`, or at those row-major positions."""
    if axis is not None:
        return getitem(a, (*(slice(None),) * axis, indices), operation)
    if a.size <= dtypes.INT64_MAX:
        flat = checked(indices, 0, a.size, operation)
        return getitem(a, tuple(unravel(flat, a.shape)), operation)
    # No 64-bit index is out of range, but counting from the end takes Python's integers.
    flat, key = indices.astype(object) % a.size, []
    for length in reversed(a.shape):
        key.append(np.asarray(flat % length, dtypes.INT64))
        flat = flat // length
    return getitem(a, tuple(reversed(key)), operation)


def _element(a: SparseTensor, position: list[int]) -> Any:
    pattern, values, fill, _, transposed, conjugated = a.storage
    if transposed:
        position[-2:] = position[:-3:-1]
    p, stop = find_entry(pattern, position)
    if p == stop:
        if type(values) is np.ndarray:
            return fill
        values, p, conjugated = (
            primitives.take(values, arrays.arange(1, values) - 1, fill),
            0,
            False,
        )
    value = values[(p, *position[pattern.ndim :])]
    return arrays.conj(value) if conjugated else value


def _of_matrix(a: SparseTensor, items: list[Any], operation: str) -> SparseTensor | None:
    """`a[items]` for plain slices, lists and masks, where selectors would cost the most."""
    pattern, values, fill, shape, transposed, conjugated = a.storage
    if transposed or conjugated or values.ndim > 1 or len(items) > 2 or not pattern.has_rows:
        return None
    lines: list[Any] = [range(shape[0]), range(shape[1])]
    lists, crossed = [], len(items) == 2 and _is_grid(*items)
    items = [item.ravel() for item in items] if crossed else items
    for axis, item in enumerate(items):
        if type(item) is slice:
            line = lines[axis] = sliced(item, shape[axis], operation)
            if line.step != 1:
                if len(line) < 2 or is_hypersparse(shape[axis], pattern.nnz):
                    return None
                lines[axis] = np.arange(line.start, line.stop, line.step)
        elif type(item) not in devices.PLAIN or item.ndim != 1:
            return None
        elif item.dtype.kind != "b" or len(item) == shape[axis]:
            lines[axis] = primitives.nonzero(item) if item.dtype.kind == "b" else item
            lists.append(axis)
        else:
            return None
    lengths = len(lines[0]), len(lines[1])
    paired = len(lists) == 2 and not crossed
    if 0 in lengths or (paired and lengths[0] != lengths[1]):
        return None
    for axis in lists:
        lines[axis] = checked(lines[axis], axis, shape[axis], operation)
    if paired:
        found, values = look_up(pattern, values, lines)
        pattern = Pattern.of_sorted([found], lengths[:1])
    elif lengths != shape or not all(type(line) is range for line in lines):
        indptr, indices, values = submatrix(pattern.matrix, values, lines[0], lines[1])
        pattern = Pattern.of_rows(indptr, indices, lengths)
    return SparseTensor.of(pattern, values, fill)


def _is_grid(rows: Any, columns: Any) -> bool:
    """Whether these are a column and a row of indices, as `np.ix_` makes them."""
    return (
        type(rows) is type(columns) is np.ndarray
        and rows.shape[1:] == (1,)
        and columns.shape[:-1] in ((), (1,))
        and "b" not in (rows.dtype.kind, columns.dtype.kind)
    )


def _select(a: SparseTensor, selection: Selection) -> SparseTensor:
    selectors, shape = selection
    for selector in selectors:
        if isinstance(selector, AllBut) and selector.axes[-1] >= a.sparse_ndim:
            a = resplit(a, selector.axes[-1] + 1)
    if a.storage.transposed and _narrows_columns(selectors, a.shape):
        # The columns of a view are the rows of its source, where their cost follows those taken.
        down, across = map(copy.copy, selectors[-2:])
        down.axes, across.axes = across.axes, down.axes
        a, selectors = a.mT, [*selectors[:-2], across, down]
    pattern, values, fill, _, transposed, conjugated = a.storage
    split = pattern.ndim
    sparse = [selector for selector in selectors if selector.axes[0] < split]
    # The result is built with its axes in the order of the selectors, and put right at the end.
    dims = [dim for selector in selectors for dim in selector.dims]
    shapes = [tuple([shape[dim] for dim in selector.dims]) for selector in selectors]
    if 0 in shape:
        none = values[:0].reshape((0, *sum(shapes[len(sparse) :], ())))
        pattern, values = without_entries(none, sum(shapes, ())).parts()
    elif transposed:
        # The transposed pattern is kept, so from the second time on only picked values are moved.
        pattern, order = pattern.permuted((*range(split - 2), split - 1, split - 2))
        pattern, places = pick(
            pattern, _places(pattern) if order is None else order, sparse, shapes
        )
        values = primitives.take(values, places)
    elif values.ndim == 1:
        pattern, values = pick(pattern, values, sparse, shapes)
    else:
        pattern, values = _pick_blocks(pattern, values, selectors, shapes, len(sparse))
    result = SparseTensor.of(pattern, arrays.conj(values) if conjugated else values, fill)
    if dims == sorted(dims):
        return result
    return transpose(result, [dims.index(dim) for dim in range(len(dims))])


def _narrows_columns(selectors: Sequence[Selector], shape: Shape) -> bool:
    """Whether the last two axes each have a selector, and the last one picks the smaller share."""
    if len(selectors) < 2:
        return False
    down, across = selectors[-2:]
    return (
        down.axes + across.axes == (len(shape) - 2, len(shape) - 1)
        and not any(isinstance(selector, AllBut) for selector in (down, across))
        and across.size * shape[-2] < down.size * shape[-1]
    )


def _places(pattern: Pattern) -> Array:
    return pattern.derived("places", lambda: arrays.arange(pattern.nnz, pattern.sample))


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
                numbers = pattern.flat(tuple(range(first, first + len(shapes[k]))))
                for axis, column in zip(selector.axes, selector.coordinates(numbers), strict=True):
                    if axis >= split:
                        key[axis - split + 1] = column
    values = gathering.index(values, key)

    left = sorted(axis for selector in dense for axis in selector.axes)
    order = [left.index(axis) + 1 for selector in dense for axis in selector.axes]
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
