"""Combining patterns: broadcasting, union, intersection and look-up.

A function that makes a pattern also returns the origin of each of its entries, as positions for
`primitives.take`. None there means that the entries are the same.
"""

import math
from collections.abc import Callable, Sequence

from sparsa import primitives, tuning
from sparsa.core.axes import Axes, Shape, broadcast_shapes, ravel, unravel, with_rank
from sparsa.core.pattern import Pattern, is_hypersparse
from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.host import memory
from sparsa.ops.align.numbering import number, renumbered
from sparsa.primitives.layouts import Groups, Layout


def full_pattern(shape: Shape, like: Array) -> Pattern:
    """The pattern of every position of `shape`, on the device of `like`."""
    if len(shape) < 2:
        return Pattern._from_sorted_coo(
            [arrays.arange(n, like) for n in shape], shape, math.prod(shape)
        )
    rows, width, like = math.prod(shape[:-1]), shape[-1], arrays.arange(0, like)
    if is_hypersparse(rows, rows * width):
        return Pattern._from_sorted_coo([like] * len(shape), shape, 0)
    starts, counts = (arrays.full((rows,), n, dtypes.index_dtype(n), like) for n in (0, width))
    return Pattern._from_csr(*primitives.ranges(starts, counts, width), shape)


def broadcast_pattern(
    pattern: Pattern,
    shape: Shape,
    leading: int | None = None,
    like: Array | None = None,
    payload: int = 0,
) -> tuple[Pattern, Array | None]:
    """`pattern` broadcast to `shape`, and the origin of each entry.

    `leading` of the new axes go in front, by default all of them, and the others go behind. The
    result is on the device of `like`, which matters for a pattern without axes. The check of memory
    includes `payload` more bytes for each entry, which the caller will need.
    """
    if shape == pattern.shape:
        return pattern, None
    leading = len(shape) - pattern.ndim if leading is None else leading
    kept = {
        axis + leading: pattern._coordinate(axis)
        for axis, length in enumerate(pattern.shape)
        if length == shape[axis + leading] != 1
    }
    # Form the Cartesian product of the entries and the broadcast axes. It is already in row-major
    # order unless a broadcast axis lies between two kept ones.
    new = [axis for axis in range(len(shape)) if axis not in kept]
    slot = min(kept, default=len(shape))
    grid = [shape[axis] for axis in new]
    grid.insert(slot, pattern.nnz)
    nnz, like = math.prod(grid), pattern._sample if like is None else like
    _require_entries(nnz, shape, payload)
    digits = unravel(arrays.arange(nnz, like), grid)
    positions = None if nnz == pattern.nnz else digits[slot]
    columns = [
        primitives.take(kept[axis], positions)
        if axis in kept
        else digits[new.index(axis) + (axis > slot)]
        for axis in range(len(shape))
    ]
    if all(shape[axis] == 1 for axis in new if slot < axis < max(kept, default=0)):
        return Pattern._from_sorted_coo(columns, shape, nnz), positions
    result, order = Pattern._from_coo(columns, shape, nnz)
    return result, order if positions is None else primitives.take(positions, order)


def merge(a: Pattern, b: Pattern, union: bool) -> tuple[Pattern, Array | None, Array | None]:
    """The union or intersection of two patterns of one shape, and its origins in `a` and in `b`.

    An origin is -1 where that pattern lacks the entry.
    """
    if a == b:
        return a, None, None
    first, second, restore = as_matrices(a, b)
    merged, left, right = primitives.merge(first, second, union)
    return restore(merged), left, right


def as_matrices(a: Pattern, b: Pattern) -> tuple[Layout, Layout, Callable[[Layout], Pattern]]:
    """Two patterns of one shape as CSR matrices of one shape, without reordering their entries.

    The third result turns a matrix of that shape back into a pattern.
    """
    if not (shape := a.shape):
        return a._csr, b._csr, lambda m: Pattern._from_sorted_coo([], (), m.nnz)
    count, last = math.prod(shape[:-1]), len(shape) - 1
    # Many short rows merge slowly, so trailing axes are then flattened into longer rows. For a CSR
    # pattern that pays only with still shorter rows, because its coordinates must be computed.
    nnz = a.nnz + b.nnz
    if (
        count <= tuning.MERGE_FREE_ROWS
        or count <= (nnz if a._is_csr or b._is_csr else nnz // tuning.MERGE_FLATTENED_ROW)
        or (last == 1 and a._has_indptr and b._has_indptr)
    ):
        return a._csr, b._csr, lambda m: Pattern._from_csr(m.indptr, m.indices, shape)
    most = max(nnz // tuning.MERGE_FLATTENED_ROW, tuning.MERGE_FREE_ROWS)
    split = max(k for k in range(last) if math.prod(shape[:k]) <= most)
    if math.prod(length or 1 for length in shape[split:]) <= dtypes.INT64_MAX:
        axes = tuple(range(split)), tuple(range(split, last + 1))

        def unflattened(m: Layout) -> Pattern:
            leading = unravel(m.ids, shape[:split]) if split else []
            return Pattern._from_sorted_coo(leading + unravel(m.indices, shape[split:]), shape)

        return a._layout(*axes), b._layout(*axes), unflattened
    # Flat positions would overflow. Use only the occupied rows, found by merging the leading axes.
    (a_groups, a_rows), (b_groups, b_rows) = (p._groups(tuple(range(last))) for p in (a, b))
    assert a_rows is not None and b_rows is not None
    rows, left, right = merge(a_rows, b_rows, union=True)

    def restored(m: Layout) -> Pattern:
        leading = [primitives.take(column, m.ids) for column in rows._coordinates]
        return Pattern._from_sorted_coo([*leading, m.indices], shape)

    return _by_rows(a, a_groups, left), _by_rows(b, b_groups, right), restored


def places_in(a: Pattern, b: Pattern) -> Array:
    """For each entry of `b`, the entry of `a` at the same position, or -1. They have one shape."""
    if a.nnz > tuning.MERGE_STEPS_PER_SEARCH * b.nnz:
        return locate(a, b._coordinates, b.nnz)
    _, left, right = primitives.merge(*as_matrices(a, b)[:2], False)
    return primitives.scatter(left, right, b.nnz, -1)


def join(
    a: Pattern, b: Pattern, shape: Shape, payload: int = 0
) -> tuple[Pattern, Array | None, Array | None]:
    """The intersection of two patterns that broadcast to `shape`, without broadcasting either.

    `payload` is as for `broadcast_pattern`.
    """
    a, b = (broadcast_pattern(p, with_rank(p.shape, len(shape)))[0] for p in (a, b))
    if a.shape == b.shape:
        return merge(a, b, union=False)
    if b.shape == shape:
        pattern, right, left = join(b, a, shape)
        return pattern, left, right
    shared = tuple(axis for axis in range(len(shape)) if a.shape[axis] == b.shape[axis])
    if a.shape == shape:
        right = _partners(b, a, shared)
        pattern, left = a._subset(right >= 0)
        return pattern, left, primitives.take(right, left)
    keys = number((a, shared), (b, shared))
    indptr, partners, _ = primitives.counting_sort(
        keys.numbers[1], keys.count, arrays.arange(b.nnz, b._sample)
    )
    starts = primitives.take(indptr, keys.numbers[0])
    counts = primitives.take(indptr[1:], keys.numbers[0]) - starts
    _require_entries(int(arrays.wide(counts).sum()), shape, payload)
    spans, places = primitives.ranges(starts, counts, b.nnz)
    left, right = primitives.csr_to_coo(spans, len(places)), primitives.take(partners, places)
    columns = [
        primitives.take(
            *((a._coordinate(axis), left) if a.shape[axis] == n else (b._coordinate(axis), right))
        )
        for axis, n in enumerate(shape)
    ]
    pattern, order = Pattern._from_coo(columns, shape, len(places))
    return pattern, primitives.take(left, order), primitives.take(right, order)


def _require_entries(nnz: int, shape: Shape, payload: int) -> None:
    size = nnz * (4 * len(shape) + 4 + payload)
    memory.require(size, f"broadcasting to {nnz:,} entries in {shape}")


def _partners(a: Pattern, b: Pattern, shared: Axes) -> Array:
    """`places_in` for an `a` that has length 1 on all axes but those `shared`."""
    if not is_hypersparse(count := math.prod(a.shape), b.nnz):
        return renumbered(b._flat(shared), a._flat(shared), count)
    zeros = arrays.full((b.nnz,), 0, dtypes.INT32, b._sample)
    return locate(a, [b._coordinate(k) if k in shared else zeros for k in range(a.ndim)], b.nnz)


def combine(a: Pattern, b: Pattern, union: bool) -> Pattern:
    """`a | b` or `a & b`."""
    shape = broadcast_shapes([a.shape, b.shape], "|" if union else "&")
    if not union:
        return join(a, b, shape)[0]
    return merge(broadcast_pattern(a, shape)[0], broadcast_pattern(b, shape)[0], union=True)[0]


def locate(pattern: Pattern, columns: Sequence[Array], count: int) -> Array:
    """The entry of `pattern` at each of the `count` positions in `columns`, or -1."""
    if pattern.ndim > 1 and _goes_by_rows(pattern, count):
        matrix = pattern._csr
        if count < tuning.BATCHED_SEARCHES or matrix.nnz < tuning.BATCHED_SEARCH_ROW * matrix.count:
            return primitives.locate(matrix, ravel(columns[:-1], pattern.shape[:-1]), columns[-1])
    return arrays.evaluate(_place_or_none, *ranges_at(pattern, columns, count))


def ranges_at(pattern: Pattern, columns: Sequence[Array], count: int) -> tuple[Array, Array]:
    """For each position, the range `(p, p + 1)` of its entry, or `(p, p)` where it would go."""
    axes = range(pattern.ndim)
    if pattern.ndim > 1 and _goes_by_rows(pattern, count):
        indptr, rows = pattern._csr.indptr, ravel(columns[:-1], pattern.shape[:-1])
        starts, stops, axes = (
            primitives.take(indptr, rows),
            primitives.take(indptr[1:], rows),
            axes[-1:],
        )
    else:
        dtype = dtypes.index_dtype(pattern.nnz)
        starts, stops = (arrays.full((count,), n, dtype, pattern._sample) for n in (0, pattern.nnz))
    for axis in axes:
        starts, stops = primitives.equal_ranges(
            pattern._coordinate(axis), starts, stops, columns[axis]
        )
    return starts, stops


def _goes_by_rows(pattern: Pattern, count: int) -> bool:
    """Whether the CSR form exists, or `count` searches are enough to pay for building it."""
    repaid = tuning.INDPTR_ENTRIES_PER_SEARCH * count + tuning.MERGE_FREE_ROWS
    return pattern._is_csr or (pattern._has_indptr and pattern.nnz < repaid)


def _place_or_none(starts: Array, stops: Array) -> Array:
    """`starts` where a range has one entry, and -1 where it is empty, without a branch."""
    return starts | (stops - starts - 1)


def _by_rows(pattern: Pattern, groups: Groups, origins: Array | None) -> Layout:
    """The matrix whose row `i` is group `origins[i]`, or empty for -1."""
    indptr = groups.indptr
    if origins is not None:
        _, before = primitives.select(origins >= 0, arrays.arange(len(origins) + 1, origins))
        indptr = primitives.take(indptr, before)
    return Layout(indptr, pattern.indices, pattern.shape[-1])
