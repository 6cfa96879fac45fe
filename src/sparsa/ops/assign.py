"""Assignment: `a[key] = value`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsa import arrays, dtypes, primitives
from sparsa.arrays import Array
from sparsa.axes import Shape, with_rank
from sparsa.layout import Groups
from sparsa.ops.align import broadcast_pattern, locate, merge
from sparsa.ops.casting import as_assigned
from sparsa.ops.convert import resplit
from sparsa.ops.index import getitem, lifted
from sparsa.ops.keys import Selection, as_element, as_items, as_selection
from sparsa.ops.operands import same_fill, together
from sparsa.ops.picking import find_entry
from sparsa.ops.sampling import sample
from sparsa.ops.selectors import Picks, Selector, marked
from sparsa.pattern import Pattern
from sparsa.tensor import SparseTensor

NAME = "assignment"


def setitem(a: SparseTensor, key: Any, value: Any) -> None:
    """`a[key] = value`. It rebinds `a`, which keeps its dtype, its fill and its sparse axes.

    A number equal to the fill removes the selected entries, and a sparse value with the same fill
    puts its own in their place. Any other value is stored at every selected position.
    """
    items = as_items(key, a, NAME)
    selection = as_selection(items, a.shape, NAME)
    position = as_element(items, a.shape, NAME)
    spelled_out = isinstance(value, list | tuple)
    value = as_assigned(value, arrays.dtype_of(a), NAME, element=position is not None)
    value = arrays.beside(value, a.storage.values) if spelled_out else value
    if value.ndim > 1 and len(items) == 1 and _is_full_mask(items[0], a.ndim):
        raise TypeError(
            f"{NAME}: through a mask of all axes the value can have one axis, "
            f"but it has shape {tuple(value.shape)}"
        )
    value = _fitted(value, selection.shape)
    target, (a, value) = a, together([a, value], NAME)
    if 0 in selection.shape:
        return
    if position and not a.dense_shape and not _absent_is(value, a.fill_value):
        target.rebind(_with_entry(a, position, value))
    elif a.ndim:
        target.rebind(_assigned(a, selection, value))
    else:
        target.rebind(getitem(_assigned(*lifted(a, selection), value), (0, ...)))


def overwritten(
    pattern: Pattern, values: Array, new: Pattern, written: Array
) -> tuple[Pattern, Array]:
    """The entries of both patterns, and new values for them: those `written` on `new` win."""
    values, written = arrays.unify(values, written, operation=NAME)
    if pattern.has_rows and new.nnz <= pattern.nnz:
        places = locate(pattern, new.columns, new.nnz)
        if not new.nnz or places.min() >= 0:
            # Joining one part is a copy that all threads share.
            return pattern, primitives.put(written, places, primitives.interleave([values], None))
    merged, left, right = merge(pattern, new, union=True)
    if right is None:
        return pattern, arrays.copy(written)
    # The same pattern object, where that will do, keeps what has been derived from it.
    pattern = pattern if merged.nnz == pattern.nnz else merged
    return pattern, primitives.put(
        written, primitives.nonzero(right >= 0), primitives.take(values, left, 0)
    )


def _is_full_mask(item: Any, ndim: int) -> bool:
    return hasattr(item, "dtype") and item.dtype.kind == "b" and item.ndim == ndim


def _fitted(value: Any, shape: Shape) -> Any:
    """`value`, which must broadcast to `shape`, without the leading axes that it has beyond it."""
    own, extra = tuple(value.shape), value.ndim - len(shape)
    pairs = zip(with_rank(own, len(shape)), with_rank(shape, len(own)), strict=True)
    if any(n not in (1, length) for n, length in pairs):
        raise ValueError(f"{NAME}: could not broadcast a value of shape {own} into shape {shape}")
    return value[(0,) * extra + (...,)] if extra > 0 else value


def _with_entry(a: SparseTensor, position: list[int], value: Array) -> SparseTensor:
    """`a` with one more entry, or with one replaced. Splicing it in is cheaper than a merge."""
    pattern, values = a.parts()
    start, stop = find_entry(pattern, position)

    def spliced(x: Array, new: Array) -> Array:
        return primitives.interleave([x[:start], new, x[stop:]], None)

    def column(axis: int) -> Array:
        dtype = dtypes.index_dtype(position[axis])
        new = arrays.full((1,), position[axis], dtype, pattern.sample)
        return spliced(pattern.column(axis), new)

    if start == stop and a.ndim == 2 and pattern.has_rows:
        indptr, row = arrays.wide(pattern.indptr), position[0]
        indptr = arrays.namespace(indptr).concat([indptr[: row + 1], indptr[row + 1 :] + 1])
        pattern = Pattern.of_rows(indptr, column(1), a.shape)
    elif start == stop:
        pattern = Pattern.of_sorted([column(axis) for axis in range(a.ndim)], a.shape)
    return SparseTensor.of(
        pattern, spliced(values, arrays.beside(value[None], values)), a.fill_value
    )


def _assigned(a: SparseTensor, selection: Selection, value: Any) -> SparseTensor:
    selectors, shape = list(selection.selectors), selection.shape
    # Dense axes that are replaced whole stay dense. The others are sparse for the time being.
    split, rank = a.ndim, len(shape)
    while split > a.sparse_ndim and (last := selectors[-1]).whole:
        if last.axes != (split - 1,) or last.dims != tuple(range(rank - len(last.dims), rank)):
            break
        split, rank = split - 1, rank - len(selectors.pop().dims)
    pattern, values = resplit(a, split).parts()
    xp, fill = arrays.namespace(values), a.fill_value

    if _absent_is(value, fill):
        pattern, kept = pattern.subset(~_covered(pattern, selectors))
        values = primitives.take(values, kept)
        if not isinstance(value, SparseTensor) or not value.nnz:
            return resplit(SparseTensor.of(pattern, values, fill), a.sparse_ndim)
        value = resplit(getitem(value, (None,) * (len(shape) - value.ndim) + (...,)), rank)
        region, written = value.parts()
        region, origin = broadcast_pattern(region, shape[:rank])
        written = primitives.take(written, origin)
    else:
        size = math.prod(shape) * a.dtype.itemsize
        primitives.require(size, f"{NAME}: storing every element of shape {shape}")
        region, _ = broadcast_pattern(
            Pattern.of_sorted([], (), 1), shape[:rank], like=pattern.sample
        )
        written = sample(arrays.beside(value, values), region, len(shape))
    primitives.require(region.nnz * math.prod(shape[rank:]) * a.dtype.itemsize, NAME)
    written = xp.broadcast_to(written, (region.nnz, *shape[rank:]))
    written = xp.reshape(written, (region.nnz, *a.shape[split:]))

    pattern, values = overwritten(
        pattern, values, *_targets(region, written, selectors, pattern.shape)
    )
    return resplit(SparseTensor.of(pattern, values, fill), a.sparse_ndim)


def _absent_is(value: Any, fill: Any) -> bool:
    """Whether `value` is `fill` wherever it stores nothing. A number stores nothing."""
    if isinstance(value, SparseTensor):
        value = value.fill_value
    return arrays.is_number(value) and same_fill(value, fill)


def _covered(pattern: Pattern, selectors: Sequence[Selector]) -> Array:
    """Whether `selectors` pick each entry."""
    covered = arrays.full((pattern.nnz,), True, np.dtype(bool), pattern.sample)
    for selector in selectors:
        if not selector.whole:
            covered = covered & selector.covers([pattern.column(axis) for axis in selector.axes])
    return covered


def _targets(
    region: Pattern, written: Array, selectors: Sequence[Selector], shape: Shape
) -> tuple[Pattern, Array]:
    """Where in a tensor of `shape` the entries of the selected `region` go, and their values."""
    columns: dict[int, Array] = {}
    final = None
    for selector in selectors:
        numbers = region.flat(selector.dims)
        columns.update(zip(selector.axes, selector.coordinates(numbers), strict=True))
        if isinstance(selector, Picks) and (lasts := _lasts(selector)) is not None:
            own = primitives.take(lasts, numbers)
            final = own if final is None else final & own
    kept = None if final is None else primitives.nonzero(final)
    written = primitives.take(written, kept)
    coords = [primitives.take(columns[axis], kept) for axis in range(len(shape))]
    pattern, order = Pattern.of_entries(coords, shape, len(written))
    return pattern, primitives.take(written, order)


def _lasts(picks: Picks) -> Array | None:
    """Whether each pick is the last of its position, and so wins; None if none is repeated."""
    _, origin = Pattern.of_entries(picks.coords, picks.lengths, picks.size)
    if not isinstance(origin, Groups):
        return None
    ends = origin.indptr[1:] - 1
    lasts = ends if origin.order is None else primitives.take(origin.order, ends)
    return marked(lasts, picks.size)
