"""Finding the entries of a pattern that a key selects, and their coordinates in the result."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import TypeGuard

from sparsa import primitives, tuning
from sparsa.core.axes import Shape, shifted, unravel
from sparsa.core.pattern import Pattern, is_hypersparse
from sparsa.dense import arrays, dtypes, traits
from sparsa.dense.arrays import Array
from sparsa.ops.align.numbering import renumbered
from sparsa.ops.align.patterns import locate
from sparsa.ops.indexing.selectors import AllBut, Picks, Selector, Span, is_increasing, listed
from sparsa.primitives.layouts import Layout


def find_entry(pattern: Pattern, position: Sequence[int]) -> tuple[int, int]:
    """The range `(p, p + 1)` of the entry at `position`, or `(p, p)` where it would be inserted."""
    start, stop, axes = 0, pattern.nnz, range(pattern.ndim)
    if pattern.ndim > 1 and pattern._is_csr:
        row, indptr = 0, pattern._csr.indptr
        for i, length in zip(position, pattern.shape[:-1], strict=False):
            row = row * length + i
        start, stop, axes = indptr.item(row), indptr.item(row + 1), axes[-1:]
    for axis in axes:
        start, stop = _between(
            pattern._coordinate(axis), position[axis], position[axis] + 1, start, stop
        )
    return start, stop


def slab(pattern: Pattern, i: int) -> tuple[Pattern, slice]:
    """The pattern of `a[i]`, for two or more sparse axes, and the slice of its entries."""
    shape = pattern.shape[1:]
    if not pattern._is_csr:
        first, *others = pattern._coordinates
        entries = slice(*_between(first, i, i + 1, 0, len(first)))
        return Pattern._from_sorted_coo([column[entries] for column in others], shape), entries
    matrix, rows = pattern._csr, math.prod(shape[:-1])
    entries = slice(matrix.indptr.item(i * rows), matrix.indptr.item((i + 1) * rows))
    if len(shape) == 1:
        return Pattern._from_sorted_coo([matrix.indices[entries]], shape), entries
    indptr = matrix.indptr[i * rows : (i + 1) * rows + 1] - entries.start
    return Pattern._from_csr(indptr, matrix.indices[entries], shape), entries


def pick(
    pattern: Pattern, values: Array, selectors: Sequence[Selector], shapes: Sequence[Shape]
) -> tuple[Pattern, Array]:
    """The pattern and values of the entries that `selectors` pick. No selector may be empty.

    Selector `k` becomes axes of the shape `shapes[k]`. `values` is any array with a row for each
    entry. If the picked rows are consecutive, the result is a slice of it.
    """
    shape = sum(shapes, ())
    if shape == pattern.shape and all(selector.whole for selector in selectors):
        return pattern, values
    if _goes_by_rows(pattern, selectors):
        last = selectors[-1]
        if _is_contiguous(last):
            picked_columns = last.picked
        else:
            (picked_columns,) = listed(last, pattern._sample)
        indptr, indices, values = submatrix(
            pattern._csr, values, _rows(pattern, selectors[:-1]), picked_columns
        )
        if len(shapes[-1]) == 1 and not is_hypersparse(len(indptr), len(indices) + pattern.nnz):
            return Pattern._from_csr(indptr, indices, shape), values
        rows = primitives.csr_to_coo(indptr, len(indices))
        columns = [*unravel(rows, sum(shapes[:-1], ())), *unravel(indices, shapes[-1])]
        return Pattern._from_sorted_coo(columns, shape, len(indices)), values

    first, ordered = selectors[0], True
    if len(selectors) == 1 and isinstance(first, Picks):
        hits, values = look_up(pattern, values, first.coords)
        numbers = [hits]
    else:
        numbers, values, ordered = _pick_entries(pattern, values, selectors)
    columns = [
        column
        for flat, lengths in zip(numbers, shapes, strict=True)
        for column in unravel(flat, lengths)
    ]
    if ordered:
        return Pattern._from_sorted_coo(columns, shape, len(values)), values
    pattern, order = Pattern._from_coo(columns, shape, len(values))
    return pattern, primitives.take(values, order)


def submatrix(
    matrix: Layout, values: Array, rows: Array | range, columns: Array | range
) -> tuple[Array, Array, Array]:
    """The `indptr`, `indices` and values of `matrix[rows][:, columns]`. Ranges have step 1."""
    indptr, indices, width = matrix.indptr, matrix.indices, matrix.shape[1]
    listed_rows: Array = rows
    if type(rows) is range:
        indptr, listed_rows = indptr[rows.start : rows.stop + 1], None
    if type(columns) is range:
        window = None if len(columns) == width else (columns.start, columns.stop)
        if window is None and listed_rows is None:  # whole rows in a run are a slice of the entries
            start, stop = indptr.item(0), indptr.item(-1)
            return indptr - start, indices[start:stop], values[start:stop]
        return primitives.take_rows(indptr, indices, values, listed_rows, window)
    if listed_rows is None:
        start, stop = indptr.item(0), indptr.item(-1)
        # Increasing columns keep the entries in order, so a look-up table and a filter suffice.
        if not is_hypersparse(width, stop - start) and is_increasing(columns):
            numbers = renumbered(indices[start:stop], columns, width)
            kept, indptr = primitives.select(numbers >= 0, indptr - start)
            return indptr, primitives.take(numbers, kept), primitives.take(values[start:stop], kept)
    indptr, indices, places = primitives.take_columns(indptr, indices, listed_rows, columns, width)
    return indptr, indices, primitives.take(values, places)


def look_up(pattern: Pattern, values: Array, coords: Sequence[Array]) -> tuple[Array, Array]:
    """The indices of those positions in `coords` that are stored, and their values."""
    places = locate(pattern, coords, len(coords[0]))
    hits = primitives.nonzero(places >= 0)
    return hits, primitives.take(values, primitives.take(places, hits))


def _goes_by_rows(pattern: Pattern, selectors: Sequence[Selector]) -> bool:
    """Whether to index the CSR form by rows and columns, instead of scanning the coordinates.

    The last axis must have a selector to itself, and the picked rows must be few enough to list.
    """
    last, rows, index_count = selectors[-1], 1, pattern.nnz
    if len(selectors) < 2 or last.axes[0] != pattern.ndim - 1 or not pattern._has_indptr:
        return False
    if not pattern._is_csr and _suits_a_scan(selectors, pattern.shape):
        return False
    for selector in selectors:
        if isinstance(selector, AllBut):
            return False
        rows *= 1 if selector is last else selector.size
        index_count += selector.size if isinstance(selector, Picks) else 0
    if isinstance(last, Span) and last.picked.step != 1 and is_hypersparse(last.size, index_count):
        return False
    return not is_hypersparse(rows, index_count) or rows <= pattern._csr.count


def _suits_a_scan(selectors: Sequence[Selector], shape: Shape) -> bool:
    """Whether all selectors but the first are contiguous slices, and the middle ones are wide."""
    first, *middle, last = selectors
    wide = [
        _is_contiguous(s) and tuning.SLICE_SCAN_RATIO * s.size >= shape[s.axes[0]] for s in middle
    ]
    return len(first.axes) == 1 and _is_contiguous(last) and all(wide)


def _is_contiguous(selector: Selector) -> TypeGuard[Span]:
    """Whether `selector` picks consecutive positions in increasing order."""
    return isinstance(selector, Span) and selector.picked.step == 1


def _rows(pattern: Pattern, selectors: Sequence[Selector]) -> Array | range:
    """The rows of the CSR form that are picked by `selectors`, one for each axis but the last."""
    shape, start, count = pattern.shape, 0, 1
    for selector in selectors:
        if not _is_contiguous(selector):
            break
        if count > 1 and not selector.whole:
            break
        start = start * shape[selector.axes[0]] + selector.picked.start
        count *= selector.size
    else:
        return range(start, start + count)
    like, rows = pattern._sample, None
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
    """Pick entries by their coordinates: binary search on the leading axes, a scan on the others.

    Returns each selector's number for each picked entry, the values of those entries, and whether
    they are in row-major order of the result.
    """
    numbers: dict[int, Array] = {}
    entries, start, stop = None, 0, pattern.nnz  # `entries` count from `start`
    # The entries are sorted, so the leading integers and one more selector need no scan.
    for k, selector in enumerate(selectors):
        if selector.whole and selector.size > 1:
            break
        most = stop // tuning.SLICE_SCAN_RATIO
        if isinstance(selector, Span) and (_is_contiguous(selector) or k or selector.size > most):
            column = pattern._coordinate(k)
            start, stop = _between(column, *selector.bounds, start, stop)
            if selector.size == 1:
                continue
        elif len(selector.axes) == 1 and not isinstance(selector, AllBut):
            (wanted,) = listed(selector, pattern._sample)
            entries, numbers[k] = _runs(pattern, k, start, stop, wanted)
        break

    def column_of(axis: int) -> Array:
        return primitives.take(pattern._coordinate(axis)[start:stop], entries)

    ordered, bisected = True, k
    for k, selector in enumerate(selectors):
        if k in numbers or selector.whole or (k <= bisected and _is_contiguous(selector)):
            continue
        hits, picked_numbers = selector.find([column_of(axis) for axis in selector.axes])
        entries = hits if entries is None else primitives.take(entries, hits)
        numbers = {k: primitives.take(earlier, hits) for k, earlier in numbers.items()} | {
            k: picked_numbers
        }
        ordered &= selector.increasing
    for k, selector in enumerate(selectors):
        if k not in numbers:
            assert isinstance(selector, Span)
            column, low = column_of(selector.axes[0]), selector.picked.start
            numbers[k] = shifted(column, -low, selector.size) if len(column) else column
    values = primitives.take(values[start:stop], entries)
    return [numbers[k] for k in range(len(selectors))], values, ordered


def _between(column: Array, low: int, high: int, start: int, stop: int) -> tuple[int, int]:
    """The range within the sorted `column[start:stop]` that has `low <= coordinate < high`."""
    if traits.is_mutable(column):
        column = column.data  # a memoryview gives Python's integers, which compare faster
    start = bisect_left(column, low, start, stop)
    return start, bisect_left(column, high, start, stop)


def _runs(pattern: Pattern, axis: int, start: int, stop: int, wanted: Array) -> tuple[Array, Array]:
    """The entries that have each `wanted` coordinate on `axis`, and which of `wanted` each matches.

    Only the entries from `start` to `stop` are searched. They must be sorted on `axis`, and the
    result counts them from `start`.
    """
    searches = len(wanted) + pattern.nnz // tuning.INDPTR_ENTRIES_PER_SEARCH
    if not axis and not is_hypersparse(pattern.shape[0], searches):
        indptr = pattern._starts(1)
        starts = primitives.take(indptr, wanted)
        counts = primitives.take(indptr[1:], wanted) - starts
    else:
        column, dtype = pattern._coordinate(axis)[start:stop], dtypes.index_dtype(stop)
        ends = (arrays.full((len(wanted),), end, dtype, column) for end in (0, stop - start))
        starts, stops = primitives.equal_ranges(column, next(ends), next(ends), wanted)
        counts = stops - starts
    indptr, places = primitives.ranges(starts, counts, stop - start)
    return places, primitives.csr_to_coo(indptr, len(places))
