"""Selecting listed columns, by a join of the entries with that list.

A table leads from each column to its places in the list. It is a hash table with linear probing if
a slot for every column would take longer to clear than the look-ups take.
"""

from typing import NamedTuple

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.csr import Csr
from sparsa.backends.cpu.kernels.structure.indptr import running_total
from sparsa.backends.cpu.kernels.structure.searching import AHEAD, count_below
from sparsa.backends.cpu.kernels.structure.take_rows import extents
from sparsa.backends.cpu.runtime.buffers import Array, Buffer, prefetch, share, tail
from sparsa.backends.cpu.runtime.kernel import inline, kernel, threads_for
from sparsa.backends.cpu.simd.bits import lowest
from sparsa.backends.cpu.simd.vectors import Shape, shape_for
from sparsa.dense.dtypes import INT64, index_dtype
from sparsa.host.memory import empty, require, scratch
from sparsa.tuning import COLUMN_RANKED

VALUE_BYTES = 4  # that the caller will gather for each entry, if it is single precision
GOLDEN = 0x9E3779B97F4A7C15 - 2**64  # the multiplier of Fibonacci hashing


class _Rows(NamedTuple):
    """Selected row `i` has `indptr[i + 1] - indptr[i]` entries, from `indices[starts[i]]` on."""

    starts: Array
    indptr: Array
    indices: Array


class _Table(NamedTuple):
    """A linked list of the places of each column. Places count from 1, so that 0 ends a list."""

    heads: Array  # the first place, indexed by column or by hash
    keys: Array  # the listed columns, if `heads` is indexed by hash; otherwise None
    shift: int  # that leaves the bits of a hash
    links: Array  # for each place, the next one
    lengths: Array  # for each place, the length of the list from there on


class _Scratch(NamedTuple):
    """The space in which each thread sorts the entries of a row."""

    bitmaps: Array
    columns: Array
    places: Array
    threads: int


def take_columns(
    indptr: np.ndarray,
    indices: np.ndarray,
    rows: np.ndarray | None,
    columns: np.ndarray,
    width: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    starts, weights, entries = extents(indptr, indices, rows, None)
    count, wanted, index = len(starts), len(columns), index_dtype(len(columns))
    source, table = _Rows(starts, weights, indices), _build_table(columns, width, entries)
    counts = empty((count,), index)
    _count_matches(count, weights, entries + 4 * count, source, table, counts)
    new_indptr = running_total(counts)
    nnz = new_indptr.item(-1)
    require(nnz * (index.itemsize + indptr.itemsize + VALUE_BYTES), "a selection of columns")
    new_indices, places = empty((nnz,), index), empty((nnz,), indptr.dtype)
    if nnz:
        work = entries + 8 * nnz
        threads = threads_for(work)
        space = _Scratch(
            scratch(threads, wanted // 64 + wanted // 4096 + 2, INT64, zeroed=True),
            scratch(threads, COLUMN_RANKED, index),
            scratch(threads, max(wanted, COLUMN_RANKED), places.dtype),
            threads,
        )
        out, shape = Csr(new_indptr, new_indices, places), shape_for(index)
        _list_matches(count, weights, work, source, table, out, space, shape, threads=threads)
    return new_indptr, new_indices, places


def match(keys: np.ndarray, wanted: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    # Each key is taken as a row with one entry.
    indptr = np.arange(len(keys) + 1, dtype=index_dtype(len(keys)))
    _, numbers, places = take_columns(indptr, np.ascontiguousarray(keys), None, wanted, count)
    return places, numbers


def _build_table(columns: np.ndarray, width: int, lookups: int) -> _Table:
    count, dtype = len(columns), index_dtype(len(columns))
    columns = np.ascontiguousarray(columns, INT64)
    bits = (tuning.COLUMN_HASH_SLOTS * count).bit_length()
    hashed = width > tuning.COLUMN_TABLE_RATIO * lookups + (1 << bits)
    heads = empty((1 << bits if hashed else width,), dtype)
    heads.fill(0)
    links, lengths = empty((count + 1,), dtype), empty((count + 1,), dtype)
    table = _Table(heads, columns if hashed else None, 64 - bits, links, lengths)
    _insert_all(1, None, 0, columns, table)
    return table


@inline
def _slot(table: _Table, j: int) -> int:
    """Where in `heads` column `j` is, or would be."""
    if table.keys is None:
        return j
    mask = len(table.heads) - 1
    slot = (j * GOLDEN >> table.shift) & mask
    while table.heads[slot] != 0 and table.keys[table.heads[slot] - 1] != j:
        slot = (slot + 1) & mask
    return slot


@kernel
def _insert_all(first: int, last: int, thread: int, columns: Buffer, table: _Table) -> None:
    table.lengths[0] = 0
    for k in range(len(columns), 0, -1):
        slot = _slot(table, columns[k - 1])
        head = table.heads[slot]
        table.heads[slot], table.links[k], table.lengths[k] = k, head, table.lengths[head] + 1


@kernel
def _count_matches(
    first: int, last: int, thread: int, rows: _Rows, table: _Table, counts: Buffer
) -> None:
    for i in range(first, last):
        prefetch(rows.indices, rows.starts[i + AHEAD if i + AHEAD < last else i])
        n, start = 0, rows.starts[i]
        for p in range(start, start + rows.indptr[i + 1] - rows.indptr[i]):
            n += table.lengths[table.heads[_slot(table, rows.indices[p])]]
        counts[i] = n


@inline
def _rank_sort(
    n: int, columns: Buffer, places: Buffer, old_columns: Buffer, old_places: Buffer, shape: Shape
) -> None:
    """Sort `n` distinct `columns` with their `places`, by counting the columns below each."""
    for q in range(n):
        old_columns[q], old_places[q] = columns[q], places[q]
    for q in range(n):
        rank = count_below(old_columns, 0, n, old_columns[q], shape)
        columns[rank], places[rank] = old_columns[q], old_places[q]


@inline
def _bitmap_sort(
    n: int, columns: Buffer, places: Buffer, width: int, bitmap: Buffer, place_of: Buffer
) -> None:
    """Sort `n` distinct `columns` with their `places`, by setting a bit for each and reading those.

    The `bitmap` has a second level with a bit for each word of the first. It is left clear.
    """
    upper = tail(bitmap, width // 64 + 1)
    for q in range(n):
        j = columns[q]
        place_of[j] = places[q]
        bitmap[j >> 6] |= 1 << (j & 63)
        upper[j >> 12] |= 1 << (j >> 6 & 63)
    q = 0
    for top in range(width // 4096 + 1):
        words, upper[top] = upper[top], 0
        while words:
            w = top * 64 + lowest(words)
            words &= words - 1
            bits, bitmap[w] = bitmap[w], 0
            while bits:
                j = w * 64 + lowest(bits)
                bits &= bits - 1
                columns[q], places[q] = j, place_of[j]
                q += 1


@kernel
def _list_matches(
    first: int,
    last: int,
    thread: int,
    rows: _Rows,
    table: _Table,
    out: Csr,
    space: _Scratch,
    shape: Shape,
) -> None:
    """The values of `out` are the positions that its entries come from."""
    bitmap = share(space.bitmaps, thread, space.threads)
    spare_columns = share(space.columns, thread, space.threads)
    spare_places = share(space.places, thread, space.threads)
    for i in range(first, last):
        n = out.indptr[i + 1] - out.indptr[i]
        if n == 0:
            continue
        columns, places = tail(out.indices, out.indptr[i]), tail(out.values, out.indptr[i])
        start, stop = rows.starts[i], rows.starts[i] + rows.indptr[i + 1] - rows.indptr[i]
        q, previous, ordered = 0, 0, True
        while q < n:
            # A loop with no branch and no store first finds which of the next 64 entries match.
            hits = 0
            for p in range(start, min(start + 64, stop)):
                hits |= (table.heads[_slot(table, rows.indices[p])] != 0) << (p - start)
            while hits:
                p = start + lowest(hits)
                hits &= hits - 1
                k = table.heads[_slot(table, rows.indices[p])]
                while k:
                    columns[q], places[q] = k - 1, p
                    ordered &= k > previous
                    q, previous, k = q + 1, k, table.links[k]
            start += 64
        if not ordered and n <= COLUMN_RANKED:
            _rank_sort(n, columns, places, spare_columns, spare_places, shape)
        elif not ordered:
            _bitmap_sort(n, columns, places, len(table.links) - 1, bitmap, spare_places)
