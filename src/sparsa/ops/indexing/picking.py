"""Finding the entries of a pattern that some selectors pick, and where they go."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import TypeGuard

import numpy as np

from sparsa import primitives, tuning
from sparsa.core.axes import Shape, shifted, unravel
from sparsa.core.pattern import Pattern, is_hypersparse
from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.ops.align.numbering import renumbered
from sparsa.ops.align.patterns import locate
from sparsa.ops.indexing.selectors import AllBut, Picks, Selector, Span, is_increasing, listed
from sparsa.primitives.layouts import Layout


def find_entry(pattern: Pattern, position: Sequence[int]) -> tuple[int, int]:
    """The range of the entry at `position`, or the empty one where that entry would go."""
    start, stop, axes = 0, pattern.nnz, range(pattern.ndim)
    if pattern.ndim > 1 and pattern.compressed:
        row, indptr = 0, pattern.matrix.indptr
        for i, length in zip(position, pattern.shape[:-1], strict=False):
            row = row * length + i
        start, stop, axes = indptr.item(row), indptr.item(row + 1), axes[-1:]
    for axis in axes:
        start, stop = _between(
            pattern.column(axis), position[axis], position[axis] + 1, start, stop
        )
    return start, stop


def slab(pattern: Pattern, i: int) -> tuple[Pattern, slice]:
    """The pattern at position `i` of the first of several axes, and the range of its entries."""
    shape = pattern.shape[1:]
    if not pattern.compressed:
        first, *others = pattern.columns
        entries = slice(*_between(first, i, i + 1, 0, len(first)))
        return Pattern.of_sorted([column[entries] for column in others], shape), entries
    matrix, rows = pattern.matrix, math.prod(shape[:-1])
    entries = slice(matrix.indptr.item(i * rows), matrix.indptr.item((i + 1) * rows))
    if len(shape) == 1:
        return Pattern.of_sorted([matrix.indices[entries]], shape), entries
    indptr = matrix.indptr[i * rows : (i + 1) * rows + 1] - entries.start
    return Pattern.of_rows(indptr, matrix.indices[entries], shape), entries


def pick(
    pattern: Pattern, values: Array, selectors: Sequence[Selector], shapes: Sequence[Shape]
) -> tuple[Pattern, Array]:
    """The entries that `selectors`, none of them empty, pick; each becomes axes of its shape.

    `values` is anything with a row per entry. Its rows are shared if they lie together.
    """
    shape = sum(shapes, ())
    if shape == pattern.shape and all(selector.whole for selector in selectors):
        return pattern, values
    if _goes_by_rows(pattern, selectors):
        last = selectors[-1]
        if _is_steady(last):
            across = last.picked
        else:
            (across,) = listed(last, pattern.sample)
        indptr, indices, values = submatrix(
            pattern.matrix, values, _rows(pattern, selectors[:-1]), across
        )
        if len(shapes[-1]) == 1 and not is_hypersparse(len(indptr), len(indices) + pattern.nnz):
            return Pattern.of_rows(indptr, indices, shape), values
        rows = primitives.csr_to_coo(indptr, len(indices))
        columns = [*unravel(rows, sum(shapes[:-1], ())), *unravel(indices, shapes[-1])]
        return Pattern.of_sorted(columns, shape, len(indices)), values

    first, ordered = selectors[0], True
    if len(selectors) == 1 and isinstance(first, Picks):
        found, values = look_up(pattern, values, first.coords)
        numbers = [found]
    else:
        numbers, values, ordered = _pick_entries(pattern, values, selectors)
    columns = [
        column for flat, own in zip(numbers, shapes, strict=True) for column in unravel(flat, own)
    ]
    if ordered:
        return Pattern.of_sorted(columns, shape, len(values)), values
    pattern, order = Pattern.of_entries(columns, shape, len(values))
    return pattern, primitives.take(values, order)


def submatrix(
    matrix: Layout, values: Array, rows: Array | range, columns: Array | range
) -> tuple[Array, Array, Array]:
    """The `indptr`, `indices` and values of these rows by these columns. A range has step 1."""
    indptr, indices, width = matrix.indptr, matrix.indices, matrix.shape[1]
    whole = isinstance(columns, range) and len(columns) == width
    chosen = None
    if isinstance(rows, range):
        indptr = indptr[rows.start : rows.stop + 1]
        start, stop = indptr.item(0), indptr.item(-1)
        if whole:
            return indptr - start, indices[start:stop], values[start:stop]
        listing = not isinstance(columns, range) and not is_hypersparse(width, stop - start)
        if listing and is_increasing(columns):  # no entry passes another
            numbers = renumbered(indices[start:stop], columns, width)
            kept, indptr = primitives.select(numbers >= 0, indptr - start)
            return indptr, primitives.take(numbers, kept), primitives.take(values[start:stop], kept)
    else:
        chosen = rows
    if isinstance(columns, range):
        window = None if whole else (columns.start, columns.stop)
        return primitives.take_rows(indptr, indices, values, chosen, window)
    indptr, indices, places = primitives.take_columns(indptr, indices, chosen, columns, width)
    return indptr, indices, primitives.take(values, places)


def look_up(pattern: Pattern, values: Array, coords: Sequence[Array]) -> tuple[Array, Array]:
    """Which of the positions `coords` are stored, and their values."""
    places = locate(pattern, coords, len(coords[0]))
    found = primitives.nonzero(places >= 0)
    return found, primitives.take(values, primitives.take(places, found))


def _goes_by_rows(pattern: Pattern, selectors: Sequence[Selector]) -> bool:
    """Whether the selectors pick whole rows of the CSR form, not too many, and columns of those."""
    last, rows, given = selectors[-1], 1, pattern.nnz
    if len(selectors) < 2 or last.axes[0] != pattern.ndim - 1 or not pattern.has_rows:
        return False
    if not pattern.compressed and _suits_a_scan(selectors, pattern.shape):
        return False
    for selector in selectors:
        if isinstance(selector, AllBut):
            return False
        rows *= 1 if selector is last else selector.size
        given += selector.size if isinstance(selector, Picks) else 0
    if isinstance(last, Span) and last.picked.step != 1 and is_hypersparse(last.size, given):
        return False
    return not is_hypersparse(rows, given) or rows <= pattern.matrix.count


def _suits_a_scan(selectors: Sequence[Selector], shape: Shape) -> bool:
    """Whether the selectors keep the order after the first axis, and a good part of the rows."""
    first, *middle, last = selectors
    wide = [_is_steady(s) and tuning.SLICE_SCAN_RATIO * s.size >= shape[s.axes[0]] for s in middle]
    return len(first.axes) == 1 and _is_steady(last) and all(wide)


def _is_steady(selector: Selector) -> TypeGuard[Span]:
    """Whether it picks neighbouring positions, in order."""
    return isinstance(selector, Span) and selector.picked.step == 1


def _rows(pattern: Pattern, selectors: Sequence[Selector]) -> Array | range:
    """The rows of the CSR form that `selectors`, which cover all axes but the last, pick."""
    shape, start, count = pattern.shape, 0, 1
    for selector in selectors:
        if not _is_steady(selector):
            break
        if count > 1 and not selector.whole:
            break
        start = start * shape[selector.axes[0]] + selector.picked.start
        count *= selector.size
    else:
        return range(start, start + count)
    like, rows = pattern.sample, None
    for selector in selectors:
        offsets = None
        for axis, coordinate in zip(selector.axes, listed(selector, like), strict=True):
            stride = math.prod(shape[axis + 1 : -1])
            term = coordinate if stride == 1 else coordinate * stride
            offsets = term if offsets is None else offsets + term
        if rows is not None:
            offsets = arrays.namespace(rows).reshape(rows[:, None] + offsets, (-1,))
        rows = offsets
    return rows


def _pick_entries(
    pattern: Pattern, values: Array, selectors: Sequence[Selector]
) -> tuple[list[Array], Array, bool]:
    """Each selector's number for each picked entry, their values, and whether they are in order."""
    numbers: dict[int, Array] = {}
    entries, start, stop = None, 0, pattern.nnz  # `entries` count from `start`
    # The entries are sorted, so bisection finds those under leading integers and the next slice.
    for k, selector in enumerate(selectors):
        if selector.whole and selector.size > 1:
            break
        most = stop // tuning.SLICE_SCAN_RATIO
        if isinstance(selector, Span) and (_is_steady(selector) or k or selector.size > most):
            column = pattern.column(k)
            start, stop = _between(column, *selector.bounds, start, stop)
            if selector.size == 1:
                continue
        elif len(selector.axes) == 1 and not isinstance(selector, AllBut):
            (wanted,) = listed(selector, pattern.sample)
            entries, numbers[k] = _runs(pattern, k, start, stop, wanted)
        break

    def column_of(axis: int) -> Array:
        return primitives.take(pattern.column(axis)[start:stop], entries)

    ordered, bisected = True, k
    for k, selector in enumerate(selectors):
        if k in numbers or selector.whole or (k <= bisected and _is_steady(selector)):
            continue
        found, own = selector.find([column_of(axis) for axis in selector.axes])
        entries = found if entries is None else primitives.take(entries, found)
        numbers = {k: primitives.take(earlier, found) for k, earlier in numbers.items()} | {k: own}
        ordered &= selector.increasing
    for k, selector in enumerate(selectors):
        if k not in numbers:
            assert isinstance(selector, Span)
            column, low = column_of(selector.axes[0]), selector.picked.start
            numbers[k] = shifted(column, -low, selector.size) if len(column) else column
    values = primitives.take(values[start:stop], entries)
    return [numbers[k] for k in range(len(selectors))], values, ordered


def _between(column: Array, low: int, high: int, start: int, stop: int) -> tuple[int, int]:
    """The part of `column[start:stop]`, which is sorted, that is from `low` and below `high`."""
    column = column.data if type(column) is np.ndarray else column  # whose items are quick to read
    start = bisect_left(column, low, start, stop)
    return start, bisect_left(column, high, start, stop)


def _runs(pattern: Pattern, axis: int, start: int, stop: int, wanted: Array) -> tuple[Array, Array]:
    """Where a range of entries, sorted on `axis`, has each of `wanted` in turn, and which it is."""
    searches = len(wanted) + pattern.nnz // tuning.INDPTR_ENTRIES_PER_SEARCH
    if not axis and not is_hypersparse(pattern.shape[0], searches):
        indptr = pattern.starts(1)
        starts = primitives.take(indptr, wanted)
        counts = primitives.take(indptr[1:], wanted) - starts
    else:
        column, dtype = pattern.column(axis)[start:stop], dtypes.index_dtype(stop)
        ends = (arrays.full((len(wanted),), end, dtype, column) for end in (0, stop - start))
        starts, stops = primitives.equal_ranges(column, next(ends), next(ends), wanted)
        counts = stops - starts
    indptr, places = primitives.ranges(starts, counts, stop - start)
    return places, primitives.csr_to_coo(indptr, len(places))
