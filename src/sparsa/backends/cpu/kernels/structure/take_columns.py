"""Picking out listed columns, through a table from each column to its places in the list."""

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.structure.indptr import running_total
from sparsa.backends.cpu.kernels.structure.searching import AHEAD, count_below
from sparsa.backends.cpu.kernels.structure.take_rows import extents
from sparsa.backends.cpu.runtime.buffers import Buffer, prefetch, share, tail
from sparsa.backends.cpu.runtime.kernel import inline, kernel, threads_for
from sparsa.backends.cpu.simd.bits import lowest
from sparsa.backends.cpu.simd.vectors import Shape, shape_for
from sparsa.dense.dtypes import INT64, index_dtype
from sparsa.host.memory import empty, require, scratch
from sparsa.tuning import COLUMN_RANKED

VALUE_BYTES = 4  # that the caller will gather for each entry, if it is single precision
GOLDEN = 0x9E3779B97F4A7C15 - 2**64  # multiplying by it spreads any regular keys over the top bits


def take_columns(
    indptr: np.ndarray,
    indices: np.ndarray,
    rows: np.ndarray | None,
    columns: np.ndarray,
    width: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    starts, weights, entries = extents(indptr, indices, rows, None)
    count, wanted = len(starts), len(columns)
    table = _table(columns, width, entries)
    counts = empty((count,), index_dtype(wanted))
    source = starts, weights, indices
    _count_hits(count, weights, entries + 4 * count, *source, *table, counts)
    new_indptr = running_total(counts)
    nnz = new_indptr.item(-1)
    require(nnz * (counts.itemsize + indptr.itemsize + VALUE_BYTES), "a selection of columns")
    new_indices, places = empty((nnz,), counts.dtype), empty((nnz,), indptr.dtype)
    if nnz:
        work = entries + 8 * nnz
        threads = threads_for(work)
        flags = scratch(threads, wanted // 64 + wanted // 4096 + 2, INT64, zeroed=True)
        slots = scratch(threads, max(wanted, COLUMN_RANKED), places.dtype)
        _list_hits(
            *(count, weights, work, *source, *table, new_indptr, new_indices, places),
            *(threads, flags, slots, scratch(threads, COLUMN_RANKED, counts.dtype)),
            shape_for(counts.dtype),
            threads=threads,
        )
    return new_indptr, new_indices, places


def match(keys: np.ndarray, wanted: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    # Each key is a row of one entry.
    lines = np.arange(len(keys) + 1, dtype=index_dtype(len(keys)))
    _, numbers, places = take_columns(lines, np.ascontiguousarray(keys), None, wanted, count)
    return places, numbers


def _table(columns: np.ndarray, width: int, lookups: int) -> tuple:
    """What leads from a column to its places in `columns`, counted from 1 so that 0 is none.

    `heads` has the first place, `chain` the one after each, and `copies` how many there are from
    each on. `heads` is indexed by column, or, where there are `keys`, by hash.
    """
    count, dtype = len(columns), index_dtype(len(columns))
    columns = np.ascontiguousarray(columns, INT64)
    bits = (tuning.COLUMN_HASH_SLOTS * count).bit_length()
    hashed = width > tuning.COLUMN_TABLE_RATIO * lookups + (1 << bits)
    heads = empty((1 << bits if hashed else width,), dtype)
    heads.fill(0)
    chain, copies = empty((count + 1,), dtype), empty((count + 1,), dtype)
    table = heads, columns if hashed else None, 64 - bits, chain, copies
    _fill_table(1, None, 0, columns, *table)
    return table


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
def _sort_by_rank(
    n: int, columns: Buffer, places: Buffer, old_columns: Buffer, old_places: Buffer, shape: Shape
) -> None:
    """Sort `n` distinct `columns`, and their `places`, by counting those below each."""
    for q in range(n):
        old_columns[q], old_places[q] = columns[q], places[q]
    for q in range(n):
        rank = count_below(old_columns, 0, n, old_columns[q], shape)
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
            w = top * 64 + lowest(words)
            words &= words - 1
            bits, flags[w] = flags[w], 0
            while bits:
                k = w * 64 + lowest(bits)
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
                p = start + lowest(hits)
                hits &= hits - 1
                k = heads[_slot(indices[p], heads, keys, shift)]
                while k:
                    columns[q], places[q] = k - 1, p
                    ordered &= k > previous
                    q, previous, k = q + 1, k, chain[k]
            start += 64
        if not ordered and n <= COLUMN_RANKED:
            _sort_by_rank(n, columns, places, spare, slots, shape)
        elif not ordered:
            _sort_by_flags(n, columns, places, len(chain) - 1, flags, slots)
