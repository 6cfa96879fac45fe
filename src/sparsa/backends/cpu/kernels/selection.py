"""Picking entries out: listed rows, a window of columns, listed columns."""

import numpy as np

from sparsa.backends.cpu.kernels.copying import as_words, contiguous
from sparsa.backends.cpu.kernels.rows import running_total
from sparsa.backends.cpu.memory import allocator, empty, scratch
from sparsa.backends.cpu.runtime.bits import exceeds, ones
from sparsa.backends.cpu.runtime.buffers import Buffer, prefetch, share, tail, through
from sparsa.backends.cpu.runtime.kernel import inline, kernel, threads_for
from sparsa.backends.cpu.runtime.vectors import (
    PART_BYTES,
    Shape,
    add,
    load_some,
    shape_for,
    size,
    splat,
    store,
    total,
)
from sparsa.dtypes import INT32, INT32_MAX, INT64, index_dtype
from sparsa.layout import Layout

AHEAD = 24  # rows between asking for one and reading it, which is about one trip to memory
SCANNED = 32  # entries, up to which counting those below a column beats bisection
TOGETHER = 32  # searches that are under way at once
NEAR = 255  # entries
RANKED = 48  # entries, up to which comparing all pairs of a row beats flagging its columns
DIRECT = 4  # slots per look-up, up to which clearing a slot for each column beats hashing
SPARE = 8  # hash slots per key, so that most look-ups of a missing key end at the first
GOLDEN = 0x9E3779B97F4A7C15 - 2**64  # multiplying by it spreads any regular keys over the top bits

_WORDS: dict[int, np.dtype] = {4: INT32, 8: INT64}


def take_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray | None,
    window: tuple[int, int] | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    starts, new_indptr, nnz = _extents(indptr, indices, rows, window)
    new_indices = empty((nnz,), indices.dtype)
    new_values = empty((nnz, *values.shape[1:]), values.dtype)
    if nnz:
        source = target = None
        width, word, count = 0, indices.dtype, len(starts)
        if values.ndim == 1 and values.itemsize in _WORDS:
            width, word = 1, _WORDS[values.itemsize]
            source, target = contiguous(values).view(word), new_values.view(word)
        elif new_values.size:
            source, width = as_words(contiguous(values))
            word = source.dtype
            target = new_values.ravel().view(word)
        work, low = nnz * (1 + width) // 4 + 4 * count, window[0] if window else 0
        moved = indices, new_indices, low, source, target, width
        shapes = shape_for(indices.dtype), shape_for(word)
        _copy_rows(count, new_indptr, work, starts, new_indptr, *moved, *shapes)
    return new_indptr, new_indices, new_values


def take_columns(
    indptr: np.ndarray,
    indices: np.ndarray,
    rows: np.ndarray | None,
    columns: np.ndarray,
    width: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    starts, weights, entries = _extents(indptr, indices, rows, None)
    count, wanted = len(starts), len(columns)
    table = _table(columns, width, entries)
    counts = empty((count,), index_dtype(wanted))
    source = starts, weights, indices
    _count_hits(count, weights, entries + 4 * count, *source, *table, counts)
    new_indptr = running_total(counts)
    nnz = new_indptr.item(-1)
    new_indices, places = empty((nnz,), counts.dtype), empty((nnz,), indptr.dtype)
    if nnz:
        work = entries + 8 * nnz
        threads = threads_for(work)
        flags = scratch(threads, wanted // 64 + wanted // 4096 + 2, INT64, zeroed=True)
        slots = scratch(threads, max(wanted, RANKED), places.dtype)
        _list_hits(
            *(count, weights, work, *source, *table, new_indptr, new_indices, places),
            *(threads, flags, slots, scratch(threads, RANKED, counts.dtype)),
            shape_for(counts.dtype),
            threads=threads,
        )
    return new_indptr, new_indices, places


def match(keys: np.ndarray, wanted: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    # Each key is a row of one entry.
    lines = np.arange(len(keys) + 1, dtype=index_dtype(len(keys)))
    _, numbers, places = take_columns(lines, np.ascontiguousarray(keys), None, wanted, count)
    return places, numbers


def locate(layout: Layout, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    out, indices = empty(rows.shape, index_dtype(layout.nnz)), layout.indices
    wanted = contiguous(rows), contiguous(columns), out, shape_for(indices.dtype)
    _locate(len(out), None, 6 * len(out), layout.indptr, indices, layout.order, *wanted)
    return out


def equal_ranges(
    indices: np.ndarray, starts: np.ndarray, stops: np.ndarray, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    dtype, count = index_dtype(len(indices)), len(wanted)
    given = (contiguous(x.astype(dtype, copy=False)) for x in (starts, stops))
    found = empty((count,), dtype), empty((count,), dtype)
    arrays = indices, *given, contiguous(wanted), *found, empty((count,), dtype)
    _bisect(count, None, 32 * count, *arrays, shape_for(indices.dtype))
    return found


def _extents(
    indptr: np.ndarray, indices: np.ndarray, rows: np.ndarray | None, window: tuple[int, int] | None
) -> tuple[np.ndarray, np.ndarray, int]:
    """Where each row starts within the `window`, and the `indptr` and size of them all in turn."""
    if rows is None and window is None:
        base = indptr.item(0)
        return indptr[:-1], indptr - base if base else indptr, indptr.item(-1) - base
    count = len(indptr) - 1 if rows is None else len(rows)
    rows = None if rows is None else np.ascontiguousarray(rows, INT64)
    allocate = allocator(count * indptr.itemsize)
    starts, counts = allocate((count,), indptr.dtype), allocate((count,), indptr.dtype)
    if window is None:
        _measure(count, None, 2 * count, indptr, rows, None, 0, 0, None, starts, counts)
    else:
        shape = shape_for(indices.dtype)
        _measure(count, None, 8 * count, indptr, rows, indices, *window, shape, starts, counts)
    new_indptr = running_total(counts)
    return starts, new_indptr, new_indptr.item(-1)


def _table(columns: np.ndarray, width: int, lookups: int) -> tuple:
    """What leads from a column to its places in `columns`, counted from 1 so that 0 is none.

    `heads` has the first place, `chain` the one after each, and `copies` how many there are from
    each on. `heads` is indexed by column, or, where there are `keys`, by hash.
    """
    count, dtype = len(columns), index_dtype(len(columns))
    columns = np.ascontiguousarray(columns, INT64)
    bits = (SPARE * count).bit_length()
    hashed = width > DIRECT * lookups + (1 << bits)
    heads = empty((1 << bits if hashed else width,), dtype)
    heads.fill(0)
    chain, copies = empty((count + 1,), dtype), empty((count + 1,), dtype)
    table = heads, columns if hashed else None, 64 - bits, chain, copies
    _fill_table(1, None, 0, columns, *table)
    return table


@inline
def _below(indices: Buffer, start: int, stop: int, j: int, shape: Shape) -> int:
    """How many of `indices[start:stop]` are below `j`."""
    bound = splat(shape, j)
    found = exceeds(bound, load_some(indices, start, stop - start, bound))
    for p in range(start + size(shape), stop, size(shape)):
        found = add(found, exceeds(bound, load_some(indices, p, stop - p, bound)))
    return total(found)


@inline
def _place_of(indices: Buffer, start: int, stop: int, j: int, shape: Shape) -> int:
    """The first place from `start` to `stop` where the sorted `indices` are at least `j`."""
    if j > INT32_MAX and size(shape) * 4 == PART_BYTES:
        return stop
    while stop - start > SCANNED:
        middle = (start + stop) >> 1
        below = indices[middle] < j
        start, stop = middle + 1 if below else start, stop if below else middle
    return start + _below(indices, start, stop, j, shape)


@kernel
def _measure(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    rows: Buffer | None,
    indices: Buffer | None,
    low: int,
    high: int,
    shape: Shape | None,
    starts: Buffer,
    counts: Buffer,
) -> None:
    for k in range(first, last):
        i = through(rows, k)
        start, stop = indptr[i], indptr[i + 1]
        if indices is not None:
            end = _place_of(indices, start, stop, high, shape)
            start, stop = _place_of(indices, start, stop, low, shape), end
        starts[k], counts[k] = start, stop - start


@kernel
def _locate(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    indices: Buffer,
    order: Buffer | None,
    rows: Buffer,
    columns: Buffer,
    out: Buffer,
    shape: Shape,
) -> None:
    for k in range(first, last):
        if k + 2 * AHEAD < last:
            prefetch(indptr, rows[k + 2 * AHEAD])
            coming = rows[k + AHEAD]
            prefetch(indices, (indptr[coming] + indptr[coming + 1]) >> 1)
            prefetch(indices, indptr[coming])
        start, stop, j = indptr[rows[k]], indptr[rows[k] + 1], columns[k]
        p = _place_of(indices, start, stop, j, shape)
        out[k] = -1
        if start < stop:
            # With no branch on whether the entry is there, which nothing could predict.
            p -= p == stop
            out[k] = through(order, p) | -(indices[p] != j)


@kernel
def _bisect(
    first: int,
    last: int,
    thread: int,
    indices: Buffer,
    starts: Buffer,
    stops: Buffer,
    wanted: Buffer,
    new_starts: Buffer,
    new_stops: Buffer,
    high: Buffer,
    shape: Shape,
) -> None:
    """Several searches take each step together, so that their trips to memory overlap."""
    for base in range(first, last, TOGETHER):
        end = base + TOGETHER if base + TOGETHER < last else last
        for beyond in range(2):
            low, longest = new_stops if beyond else new_starts, 0
            for k in range(base, end):
                start, stop, before = starts[k], stops[k], base - 1
                # A part is mostly short, and searches in order mostly end near the one before.
                if beyond:
                    start = new_starts[k]
                elif base > first and starts[before] == start and stops[before] == stop:
                    start = new_starts[before] if wanted[before] <= wanted[k] else start
                near = start + (SCANNED // 2 if beyond else NEAR)
                if near < stop and indices[near] > wanted[k]:
                    stop = near
                low[k], high[k], longest = start, stop, longest | stop - start
                prefetch(indices, (start + stop) >> 1)
            while longest > SCANNED:
                longest >>= 1
                for k in range(base, end):
                    start, stop = low[k], high[k]
                    if start < stop:
                        middle = (start + stop) >> 1
                        # Masks, since a branch would be mispredicted every other time.
                        below = (indices[middle] - wanted[k] - beyond) >> 63
                        start += (middle + 1 - start) & below
                        low[k], high[k] = start, middle + ((stop - middle) & below)
                        prefetch(indices, (start + high[k]) >> 1)
            for k in range(base, end):
                low[k] = _place_of(indices, low[k], high[k], wanted[k] + beyond, shape)


@kernel
def _copy_rows(
    first: int,
    last: int,
    thread: int,
    starts: Buffer,
    indptr: Buffer,
    indices: Buffer,
    new_indices: Buffer,
    low: int,
    values: Buffer | None,
    new_values: Buffer | None,
    width: int,
    index_shape: Shape,
    shape: Shape,
) -> None:
    shift = splat(index_shape, -low)
    for i in range(first, last):
        p, q, n = starts[i], indptr[i], indptr[i + 1] - indptr[i]
        coming = starts[i + AHEAD if i + AHEAD < last else i]
        prefetch(indices, coming)
        if values is not None:
            prefetch(values, coming * width)
        if n == 0:
            continue
        for k in range(0, n, size(index_shape)):
            prefetch(indices, coming + k + size(index_shape))
            run = add(load_some(indices, p + k, n - k, splat(index_shape, 0)), shift)
            store(new_indices, q + k, n - k, run)
        if values is not None:
            for k in range(0, n * width, size(shape)):
                prefetch(values, coming * width + k + size(shape))
                words = load_some(values, p * width + k, n * width - k, splat(shape, 0))
                store(new_values, q * width + k, n * width - k, words)


@inline
def _slot(j: int, heads: Buffer, keys: Buffer | None, shift: int) -> int:
    """Where in `heads` column `j` is, or would be."""
    if keys is None:
        return j
    s = (j * GOLDEN >> shift) & (len(heads) - 1)
    while heads[s] != 0 and keys[heads[s] - 1] != j:
        s = (s + 1) & (len(heads) - 1)
    return s


@kernel
def _fill_table(
    first: int,
    last: int,
    thread: int,
    columns: Buffer,
    heads: Buffer,
    keys: Buffer | None,
    shift: int,
    chain: Buffer,
    copies: Buffer,
) -> None:
    copies[0] = 0
    for k in range(len(columns), 0, -1):
        s = _slot(columns[k - 1], heads, keys, shift)
        chain[k], copies[k] = heads[s], copies[heads[s]] + 1
        heads[s] = k


@kernel
def _count_hits(
    first: int,
    last: int,
    thread: int,
    starts: Buffer,
    weights: Buffer,
    indices: Buffer,
    heads: Buffer,
    keys: Buffer | None,
    shift: int,
    chain: Buffer,
    copies: Buffer,
    counts: Buffer,
) -> None:
    for i in range(first, last):
        prefetch(indices, starts[i + AHEAD if i + AHEAD < last else i])
        n = 0
        for p in range(starts[i], starts[i] + weights[i + 1] - weights[i]):
            n += copies[heads[_slot(indices[p], heads, keys, shift)]]
        counts[i] = n


@inline
def _lowest(bits: int) -> int:
    return ones((bits & -bits) - 1)


@inline
def _sort_by_rank(
    n: int, columns: Buffer, places: Buffer, old_columns: Buffer, old_places: Buffer, shape: Shape
) -> None:
    """Sort `n` distinct `columns`, and their `places`, by counting those below each."""
    for q in range(n):
        old_columns[q], old_places[q] = columns[q], places[q]
    for q in range(n):
        rank = _below(old_columns, 0, n, old_columns[q], shape)
        columns[rank], places[rank] = old_columns[q], old_places[q]


@inline
def _sort_by_flags(
    n: int, columns: Buffer, places: Buffer, width: int, flags: Buffer, slots: Buffer
) -> None:
    """The same, through a bit for each column and one for each word of those, all left clear."""
    upper = tail(flags, width // 64 + 1)
    for q in range(n):
        k = columns[q]
        slots[k] = places[q]
        flags[k >> 6] |= 1 << (k & 63)
        upper[k >> 12] |= 1 << (k >> 6 & 63)
    q = 0
    for top in range(width // 4096 + 1):
        words, upper[top] = upper[top], 0
        while words:
            w = top * 64 + _lowest(words)
            words &= words - 1
            bits, flags[w] = flags[w], 0
            while bits:
                k = w * 64 + _lowest(bits)
                bits &= bits - 1
                columns[q], places[q] = k, slots[k]
                q += 1


@kernel
def _list_hits(
    first: int,
    last: int,
    thread: int,
    starts: Buffer,
    weights: Buffer,
    indices: Buffer,
    heads: Buffer,
    keys: Buffer | None,
    shift: int,
    chain: Buffer,
    copies: Buffer,
    indptr: Buffer,
    new_indices: Buffer,
    new_places: Buffer,
    threads: int,
    all_flags: Buffer,
    all_slots: Buffer,
    all_spares: Buffer,
    shape: Shape,
) -> None:
    flags, slots = share(all_flags, thread, threads), share(all_slots, thread, threads)
    spare = share(all_spares, thread, threads)
    for i in range(first, last):
        n = indptr[i + 1] - indptr[i]
        if n == 0:
            continue
        columns, places = tail(new_indices, indptr[i]), tail(new_places, indptr[i])
        start, stop = starts[i], starts[i] + weights[i + 1] - weights[i]
        q, previous, ordered = 0, 0, True
        while q < n:
            # Which of the next entries are wanted is found first, with no branch and no store.
            hits = 0
            for p in range(start, start + 64 if start + 64 < stop else stop):
                hits |= (heads[_slot(indices[p], heads, keys, shift)] != 0) << (p - start)
            while hits:
                p = start + _lowest(hits)
                hits &= hits - 1
                k = heads[_slot(indices[p], heads, keys, shift)]
                while k:
                    columns[q], places[q] = k - 1, p
                    ordered &= k > previous
                    q, previous, k = q + 1, k, chain[k]
            start += 64
        if not ordered and n <= RANKED:
            _sort_by_rank(n, columns, places, spare, slots, shape)
        elif not ordered:
            _sort_by_flags(n, columns, places, len(chain) - 1, flags, slots)
