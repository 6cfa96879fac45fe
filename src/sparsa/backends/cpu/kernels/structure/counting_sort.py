"""Counting sort, which is also how a matrix is transposed.

The entries are cut into one block for each thread. Each block counts its keys. A prefix sum over
keys and blocks turns those counts into cursors, and each block then scatters its entries.
"""

from typing import NamedTuple

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.copying import WORDS, contiguous, gather
from sparsa.backends.cpu.kernels.structure.searching import search
from sparsa.backends.cpu.runtime.buffers import Array, Buffer, prefetch, share, tail, through
from sparsa.backends.cpu.runtime.interrupts import allow_interrupt
from sparsa.backends.cpu.runtime.kernel import inline, kernel, threads_for
from sparsa.backends.cpu.runtime.loops import for_each
from sparsa.backends.cpu.simd.access import load_some, store
from sparsa.backends.cpu.simd.arithmetic import add, total
from sparsa.backends.cpu.simd.vectors import Shape, shape_for, size, splat
from sparsa.dense.dtypes import INT64, index_dtype
from sparsa.host.memory import APART, allocator, empty
from sparsa.primitives.layouts import Layout
from sparsa.tuning import BUCKET_CHUNK, INTERRUPT_STRETCH

STRIDE = BUCKET_CHUNK + APART  # of a block's scratch space, so that no cache line serves two blocks

_ONE_RANGE = np.zeros(1, INT64)  # the totals of a single range of keys, which are never read


class _Sort(NamedTuple):
    """A counting sort whose keys have been counted, and whose entries have yet to move."""

    keys: Array
    order: Array  # None stands for the positions themselves
    blocks: int
    cursors: Array  # for each block and key, where the next such entry goes
    sorted_payload: Array
    sorted_order: Array


def blocks_for(nnz: int, count: int) -> int:
    """How many blocks to cut `nnz` entries into, if each block needs room for `count` results."""
    if nnz < tuning.BUCKET_THREADED_ENTRIES:
        return 1
    return min(threads_for(2 * nnz), nnz // (count + 1) + 1)


def tally(keys: np.ndarray, count: int) -> np.ndarray:
    """The histogram of `keys`, which are below `count`."""
    blocks = blocks_for(len(keys), 4 * count)
    counts = empty((blocks, count), index_dtype(len(keys)))
    _histogram(blocks, None, 2 * len(keys), blocks, keys, counts, count, threads=blocks)
    return counts[0] if blocks == 1 else counts.sum(axis=0, dtype=counts.dtype)


def counting_sort(
    keys: np.ndarray, count: int, payload: np.ndarray, order: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    indptr, sort = _count_keys(keys, count, payload.dtype, order)
    blocks, payload = sort.blocks, np.ascontiguousarray(payload)
    places = np.empty(blocks * STRIDE, indptr.dtype)
    _scatter(blocks, None, 4 * len(keys), sort, places, payload, None, None, None, threads=blocks)
    return indptr, sort.sorted_payload, sort.sorted_order


def csr_to_csc(
    indptr: np.ndarray, indices: np.ndarray, count: int, order: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A counting sort of the entries by column, with their rows as the payload."""
    nnz, height = len(indices), len(indptr) - 1
    index = index_dtype(height - 1)
    new_indptr, sort = _count_keys(indices, count, index, order)
    blocks, has_long_rows = sort.blocks, nnz > tuning.TRANSPOSE_LONG_ROW * height
    if nnz < tuning.TRANSPOSE_CACHED_ENTRIES // (1 if has_long_rows else 4):
        _scatter_rows(blocks, None, 4 * nnz, sort, indptr, threads=blocks)
    else:
        places, rows = np.empty(blocks * STRIDE, new_indptr.dtype), np.empty(blocks * STRIDE, index)
        arguments = sort, places, None, indptr, rows, shape_for(index)
        _scatter(blocks, None, 4 * nnz, *arguments, threads=blocks)
    return new_indptr, sort.sorted_payload, sort.sorted_order


def transpose(layout: Layout, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    matrix = layout.indptr, layout.indices, layout.shape[1]
    if values.ndim > 1 or values.itemsize not in (4, 8):
        indptr, indices, order = csr_to_csc(*matrix, None)
        return indptr, indices, gather(values, order)
    # Values of the size of an index are sorted in place of the order, which saves a gather.
    words = contiguous(values).view(WORDS[values.itemsize])
    indptr, indices, words = csr_to_csc(*matrix, words)
    return indptr, indices, words.view(values.dtype)


def _count_keys(
    keys: np.ndarray, count: int, payload: np.dtype, order: np.ndarray | None
) -> tuple[np.ndarray, _Sort]:
    """The `indptr` of the sorted `keys`, and all that `_scatter` needs."""
    keys, nnz = np.ascontiguousarray(keys), len(keys)
    blocks, index, allocate = blocks_for(nnz, count), index_dtype(nnz), allocator(8 * (nnz + count))
    cursors, indptr = allocate((blocks * count,), index), allocate((count + 1,), index)
    _histogram(blocks, None, 2 * nnz, blocks, keys, cursors, count, threads=blocks)
    ranges, totals, shape = 1, _ONE_RANGE, shape_for(index)
    if blocks > 1 and count > tuning.BUCKET_THREADED_KEYS:
        ranges, totals = blocks, np.empty(blocks, INT64)
        _prefix_sum(ranges, None, count, cursors, blocks, totals, indptr, 1, shape)
    _prefix_sum(ranges, None, 2 * count, cursors, blocks, totals, indptr, 0, shape, threads=ranges)
    new_order = allocate((nnz,), index if order is None else order.dtype)
    return indptr, _Sort(keys, order, blocks, cursors, allocate((nnz,), payload), new_order)


@inline
def _increment(p: int, key: int, counts: Buffer) -> None:
    counts[key] += 1


@kernel
def _histogram(
    first: int, last: int, thread: int, blocks: int, keys: Buffer, all_counts: Buffer, count: int
) -> None:
    for block in range(first, last):
        counts = tail(all_counts, block * count)
        for j in range(count):
            counts[j] = 0
        start, stop = len(keys) * block // blocks, len(keys) * (block + 1) // blocks
        for p in range(start, stop, INTERRUPT_STRETCH):
            for_each(_increment, keys, p, min(p + INTERRUPT_STRETCH, stop), (counts,))
            allow_interrupt(min(INTERRUPT_STRETCH, stop - p))


@kernel
def _prefix_sum(
    first: int,
    last: int,
    thread: int,
    counts: Buffer,
    blocks: int,
    totals: Buffer,
    indptr: Buffer,
    summing: int,
    shape: Shape,
) -> None:
    """Turn `counts` into cursors and write `indptr`, for equal ranges of keys with these `totals`.

    If there are several ranges, a first launch that is `summing` finds their totals.
    """
    count = len(indptr) - 1
    for r in range(first, last):
        start, stop = count * r // len(totals), count * (r + 1) // len(totals)
        if summing:
            sums = zeros = splat(shape, 0)
            for block in range(blocks):
                for j in range(start, stop, size(shape)):
                    sums = add(sums, load_some(counts, block * count + j, stop - j, zeros))
            totals[r] = total(sums)
            continue
        p = 0
        for earlier in range(r):
            p += totals[earlier]
        for j in range(start, stop):
            indptr[j] = p
            for block in range(blocks):
                counts[block * count + j], p = p, p + counts[block * count + j]
        if r == len(totals) - 1:
            indptr[count] = p


@inline
def _reserve(t: int, key: int, cursors: Buffer, places: Buffer, sort: _Sort) -> None:
    places[t] = q = cursors[key]
    cursors[key] = q + 1
    prefetch(sort.sorted_payload, q)
    prefetch(sort.sorted_order, q)


@inline
def _move(t: int, q: int, base: int, payload: Buffer, sort: _Sort) -> None:
    sort.sorted_payload[q], sort.sorted_order[q] = payload[t], through(sort.order, base + t)


@inline
def _list_rows(indptr: Buffer, i: int, p: int, n: int, rows: Buffer, shape: Shape) -> int:
    """Write the `rows` of the `n` entries from `p` on, which are `i` or later. Returns the last."""
    t = 0
    while True:
        end = indptr[i + 1] - p
        while True:
            store(rows, t, size(shape), splat(shape, i))
            t += size(shape)
            if t >= end or t >= n:
                break
        if end >= n:
            return i
        t, i = end, i + 1


@kernel
def _scatter(
    first: int,
    last: int,
    thread: int,
    sort: _Sort,
    all_places: Buffer,
    payload: Buffer | None,
    indptr: Buffer | None,
    all_rows: Buffer,
    shape: Shape,
) -> None:
    """Move the entries with their `payload` or, given an `indptr`, with their row numbers.

    The destinations of a chunk of entries are worked out and prefetched before any of them moves.
    """
    keys, blocks = sort.keys, sort.blocks
    for block in range(first, last):
        cursors, places = share(sort.cursors, block, blocks), share(all_places, block, blocks)
        start, stop = len(keys) * block // blocks, len(keys) * (block + 1) // blocks
        i = 0 if indptr is None else search(indptr, 1, len(indptr), start + 1) - 1
        for p in range(start, stop, BUCKET_CHUNK):
            n = min(BUCKET_CHUNK, stop - p)
            allow_interrupt(n)
            for_each(_reserve, tail(keys, p), 0, n, (cursors, places, sort))
            if indptr is not None:
                rows = share(all_rows, block, blocks)
                i = _list_rows(indptr, i, p, n, rows, shape)
                for_each(_move, places, 0, n, (p, rows, sort))
            if payload is not None:
                for_each(_move, places, 0, n, (p, tail(payload, p), sort))


@inline
def _move_now(p: int, key: int, i: int, cursors: Buffer, sort: _Sort) -> None:
    q = cursors[key]
    cursors[key], sort.sorted_payload[q], sort.sorted_order[q] = q + 1, i, through(sort.order, p)


@kernel
def _scatter_rows(first: int, last: int, thread: int, sort: _Sort, indptr: Buffer) -> None:
    """`_scatter` of row numbers without chunks, for results that fit in cache."""
    keys, blocks = sort.keys, sort.blocks
    for block in range(first, last):
        cursors = share(sort.cursors, block, blocks)
        start, stop = len(keys) * block // blocks, len(keys) * (block + 1) // blocks
        i = search(indptr, 1, len(indptr), start + 1) - 1
        while start < stop:
            end = min(indptr[i + 1], stop)
            for_each(_move_now, keys, start, end, (i, cursors, sort))
            start, i = end, i + 1
