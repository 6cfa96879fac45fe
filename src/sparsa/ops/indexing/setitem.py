"""Assignment: `a[key] = value`."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsa import primitives
from sparsa.core.axes import Shape, broadcasts_to, with_rank
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes, traits
from sparsa.dense.arrays import Array
from sparsa.host import memory
from sparsa.ops.align.patterns import broadcast_pattern, full_pattern, locate
from sparsa.ops.align.sampling import sample
from sparsa.ops.convert import resplit
from sparsa.ops.indexing.getitem import getitem, lifted
from sparsa.ops.indexing.keys import Selection, as_element, as_items, as_selection
from sparsa.ops.indexing.picking import find_entry
from sparsa.ops.indexing.selectors import Picks, Selector, marked
from sparsa.ops.indexing.writing import as_assigned, last_of_each, overwritten
from sparsa.ops.operands import same_fill, together
from sparsa.ops.views import require_no_view
from sparsa.ops.writes import commit, is_alone, lock_of

NAME = "assignment"


def setitem(a: SparseTensor, key: Any, value: Any) -> None:
    """`a[key] = value`. `a` keeps its dtype, its fill and its sparse axes.

    A number equal to the fill removes the selected entries, and a sparse value with the same fill
    replaces them with its entries. Any other value is stored at every selected position.
    """
    require_no_view(a, NAME)
    with lock_of(a):
        if (result := _with_assigned(a, key, value)) is not None:
            commit(a, result, NAME)


def _with_assigned(a: SparseTensor, key: Any, value: Any) -> SparseTensor | None:
    """What `a` becomes, or None if `key` selects nothing."""
    items = as_items(key, a, NAME)
    position = as_element(items, a.shape, NAME)
    if position and not a.dense_shape:
        value = as_assigned(value, a.fill_value.dtype, NAME, element=True)
        alone = is_alone(a)
        target, value = together([a, value], NAME)
        return _with_entry(target, position, value, alone)
    selection = as_selection(items, a.shape, NAME)
    is_literal = isinstance(value, list | tuple)
    value = as_assigned(value, arrays.dtype_of(a), NAME, element=position is not None)
    value = arrays.asarray_like(value, a._storage.values) if is_literal else value
    if value.ndim > 1 and len(items) == 1 and _is_full_mask(items[0], a.ndim):
        raise TypeError(
            f"{NAME}: through a mask of all axes the value can have one axis, "
            f"but it has shape {tuple(value.shape)}"
        )
    value = _fitted(value, selection.shape)
    alone = value is not a and is_alone(a)
    a, value = together([a, value], NAME)
    if 0 in selection.shape:
        return None
    if (result := _onto_stored(a, selection, value, alone)) is not None:
        return result
    if a.ndim:
        return _assigned(a, selection, value, alone)
    return getitem(_assigned(*lifted(a, selection), value, False), (0, ...))


def _is_full_mask(item: Any, ndim: int) -> bool:
    return hasattr(item, "dtype") and item.dtype.kind == "b" and item.ndim == ndim


def _fitted(value: Any, shape: Shape) -> Any:
    """`value` without any extra leading axes of length 1. It must broadcast to `shape`."""
    value_shape, extra = tuple(value.shape), value.ndim - len(shape)
    if not broadcasts_to(value_shape, with_rank(shape, len(value_shape))):
        raise ValueError(
            f"{NAME}: could not broadcast a value of shape {value_shape} into shape {shape}"
        )
    return value[(0,) * extra + (...,)] if extra > 0 else value


def _with_entry(a: SparseTensor, position: list[int], value: Array, alone: bool) -> SparseTensor:
    """`a` with one entry inserted, replaced or removed, by splicing its arrays.

    If the values are `alone` (see `is_alone`), a replaced one is written in place.
    """
    pattern, values = a._parts()
    start, stop = find_entry(pattern, position)
    count = 0 if _absent_is(value, a.fill_value) else 1
    growth = count - (stop - start)
    if not growth and (not count or (alone and traits.is_mutable(values))):
        if count:
            values[start] = value
        return SparseTensor._from_parts(pattern, values, a.fill_value)

    def spliced(x: Array, new: Array) -> Array:
        return primitives.concatenate([x[:start], new, x[stop:]])

    def column(axis: int) -> Array:
        dtype = dtypes.index_dtype(position[axis])
        return spliced(
            pattern._coordinate(axis), arrays.full((count,), position[axis], dtype, pattern._sample)
        )

    if growth and a.ndim == 2 and pattern._is_csr:
        indptr, row = pattern._csr.indptr, position[0]
        halves = indptr[: row + 1], indptr[row + 1 :]
        indptr = primitives.concatenate(halves, (0, growth), pattern.nnz + 1)
        pattern = Pattern._from_csr(indptr, column(1), a.shape)
    elif growth:
        pattern = Pattern._from_sorted_coo([*map(column, range(a.ndim))], a.shape)
    new = arrays.asarray_like(value[None], values) if count else values[:0]
    return SparseTensor._from_parts(pattern, spliced(values, new), a.fill_value)


def _onto_stored(
    a: SparseTensor, selection: Selection, value: Any, alone: bool
) -> SparseTensor | None:
    """A shortcut for index arrays that name only stored entries, or None for any other key.

    The pattern then stays, so one scatter into the values does the work and nothing is sorted.
    """
    picks = selection.selectors[0] if len(selection.selectors) == 1 else None
    if not isinstance(picks, Picks) or a.dense_shape or _absent_is(value, a.fill_value):
        return None
    if not (traits.is_mutable(value) and traits.is_mutable(a._storage.values)):
        return None
    pattern, values = a._parts()
    places = locate(pattern, picks.coords, picks.size)
    if np.count_nonzero(places < 0):
        return None
    values = values if alone else arrays.copy(values)
    values[places.reshape(selection.shape)] = value
    return SparseTensor._from_parts(pattern, values, a.fill_value)


def _assigned(a: SparseTensor, selection: Selection, value: Any, alone: bool) -> SparseTensor:
    """The general route: list the new entries within the selection, and insert them into `a`."""
    selectors, shape = list(selection.selectors), selection.shape
    # Dense axes that are replaced whole stay dense. The others are sparse until the end.
    split, rank = a.ndim, len(shape)
    while split > a.sparse_ndim and (last := selectors[-1]).whole:
        if last.axes != (split - 1,) or last.dims != tuple(range(rank - len(last.dims), rank)):
            break
        split, rank = split - 1, rank - len(selectors.pop().dims)
    pattern, values = resplit(a, split)._parts()
    xp, fill = arrays.namespace(values), a.fill_value

    is_sparse_value = _absent_is(value, fill)
    if is_sparse_value:
        # Clear the selection, and then insert only the entries that the value stores.
        pattern, kept = pattern._subset(~_covered(pattern, selectors))
        values = primitives.take(values, kept)
        if not isinstance(value, SparseTensor) or not value.nnz:
            return resplit(SparseTensor._from_parts(pattern, values, fill), a.sparse_ndim)
        if value.ndim < len(shape):
            value = getitem(value, (None,) * (len(shape) - value.ndim) + (...,))
        region, written = resplit(value, rank)._parts()
        region, origin = broadcast_pattern(region, shape[:rank])
        written = primitives.take(written, origin)
    else:
        # The new entries are listed, placed and merged, and each step makes arrays of their size.
        size = 3 * (math.prod(shape) * a.itemsize + 4 * math.prod(shape[:rank]) * rank)
        memory.require(size, f"{NAME}: storing every element of shape {shape}")
        region, value = full_pattern(shape[:rank], values), arrays.asarray_like(value, values)
        if isinstance(value, SparseTensor):
            written = sample(value, region, len(shape))
        else:
            written = xp.broadcast_to(value, shape).reshape((region.nnz, *shape[rank:]))
    memory.require(region.nnz * math.prod(shape[rank:]) * a.itemsize, NAME)
    if written.shape[1:] != shape[rank:]:
        written = xp.broadcast_to(written, (region.nnz, *shape[rank:]))
    written = written.reshape((region.nnz, *a.shape[split:]))

    new, written = _targets(region, written, selectors, pattern.shape, is_sparse_value)
    pattern, values = overwritten(pattern, values, new, written, alone)
    return resplit(SparseTensor._from_parts(pattern, values, fill), a.sparse_ndim)


def _absent_is(value: Any, fill: Any) -> bool:
    """Whether `value` is the number `fill`, or a sparse tensor with that fill value."""
    if isinstance(value, SparseTensor):
        value = value.fill_value
    return arrays.is_number(value) and same_fill(value, fill)


def _covered(pattern: Pattern, selectors: Sequence[Selector]) -> Array:
    """Whether `selectors` pick each entry."""
    covers = [s.covers([*map(pattern._coordinate, s.axes)]) for s in selectors if not s.whole]
    if not covers:
        return arrays.full((pattern.nnz,), True, np.dtype(bool), pattern._sample)
    return functools.reduce(operator.and_, covers)


def _targets(
    region: Pattern, written: Array, selectors: Sequence[Selector], shape: Shape, has_gaps: bool
) -> tuple[Pattern, Array]:
    """Map the entries of `region`, a pattern over the selection, to a tensor of `shape`.

    Returns their pattern there and their values. If a position is picked several times, the last
    pick wins, as in NumPy. With `has_gaps`, `region` may store nothing for that pick, and the
    position then gets no entry.
    """
    columns: dict[int, Array] = {}
    wins = None
    for selector in selectors:
        numbers = region._flat(selector.dims)
        columns.update(zip(selector.axes, selector.coordinates(numbers), strict=True))
        if has_gaps and isinstance(selector, Picks):
            _, lasts = last_of_each(selector.coords, selector.lengths, selector.size)
            if lasts is not None and len(lasts) < selector.size:
                is_last = primitives.take(marked(lasts, selector.size), numbers)
                wins = is_last if wins is None else wins & is_last
    kept = None if wins is None else primitives.nonzero(wins)
    written = primitives.take(written, kept)
    coords = [primitives.take(columns[axis], kept) for axis in range(len(shape))]
    pattern, lasts = last_of_each(coords, shape, len(written))
    return pattern, primitives.take(written, lasts)
