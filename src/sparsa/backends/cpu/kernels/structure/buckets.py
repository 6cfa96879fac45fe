"""Counting entries by a key and sorting them by it, which is how a matrix is transposed."""

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.copying import WORDS, contiguous, gather
from sparsa.backends.cpu.kernels.structure.searching import search
from sparsa.backends.cpu.runtime.buffers import Buffer, prefetch, share, tail, through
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

STRIDE = BUCKET_CHUNK + APART  # of a block's scratch space, so that no two share a cache line

_NO_TOTALS = np.zeros(1, INT64)  # for a single part, which never reads or writes it


def blocks_for(nnz: int, count: int) -> int:
    """How many blocks to cut `nnz` entries into, where each has `count` results of its own."""
    if nnz < tuning.BUCKET_THREADED_ENTRIES:
        return 1
    return min(threads_for(2 * nnz), nnz // (count + 1) + 1)


def tally(keys: np.ndarray, count: int) -> np.ndarray:
    """How often each number below `count` is among `keys`."""
    blocks = blocks_for(len(keys), 4 * count)
    counts = empty((blocks, count), index_dtype(len(keys)))
    _count_keys(blocks, None, 2 * len(keys), blocks, keys, counts, count, threads=blocks)
    return counts[0] if blocks == 1 else counts.sum(axis=0, dtype=counts.dtype)


def counting_sort(
    keys: np.ndarray, count: int, payload: np.ndarray, order: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A counting sort, in which each block of entries has counters of its own."""
    keys, payload = np.ascontiguousarray(keys), np.ascontiguousarray(payload)
    blocks, cursors, indptr, moved, new_order = _prepared(keys, count, payload.dtype, order)
    places = np.empty(blocks * STRIDE, cursors.dtype)
    arrays = keys, payload, order, cursors, moved, new_order, places
    _place(blocks, None, 4 * len(keys), blocks, *arrays, None, None, None, threads=blocks)
    return indptr, moved, new_order


def csr_to_csc(
    indptr: np.ndarray, indices: np.ndarray, count: int, order: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`bucket` of the entries of a matrix by column, with their rows as the payload."""
    keys, nnz, height = np.ascontiguousarray(indices), len(indices), len(indptr) - 1
    blocks, cursors, starts, rows, new_order = _prepared(
        keys, count, index_dtype(height - 1), order
    )
    arrays = order, cursors, rows, new_order
    long = nnz > tuning.TRANSPOSE_LONG_ROW * height
    if nnz < tuning.TRANSPOSE_CACHED_ENTRIES // (1 if long else 4):
        _place_rows(blocks, None, 4 * nnz, blocks, keys, indptr, *arrays, threads=blocks)
    else:
        places = np.empty(blocks * STRIDE, cursors.dtype)
        expanding = places, indptr, np.empty(blocks * STRIDE, rows.dtype), shape_for(rows.dtype)
        _place(blocks, None, 4 * nnz, blocks, keys, None, *arrays, *expanding, threads=blocks)
    return starts, rows, new_order


def transpose(layout: Layout, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    matrix = layout.indptr, layout.indices, layout.shape[1]
    if values.ndim > 1 or values.itemsize not in (4, 8):
        indptr, indices, order = csr_to_csc(*matrix, None)
        return indptr, indices, gather(values, order)
    # Values the size of an index ride along in place of the order.
    words = contiguous(values).view(WORDS[values.itemsize])
    indptr, indices, words = csr_to_csc(*matrix, words)
    return indptr, indices, words.view(values.dtype)


def _prepared(
    keys: np.ndarray, count: int, payload: np.dtype, order: np.ndarray | None
) -> tuple[int, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The number of blocks, where each puts its first entry of each key, and the results."""
    nnz = len(keys)
    blocks, index, allocate = blocks_for(nnz, count), index_dtype(nnz), allocator(8 * (nnz + count))
    cursors, indptr = allocate((blocks * count,), index), allocate((count + 1,), index)
    _count_keys(blocks, None, 2 * nnz, blocks, keys, cursors, count, threads=blocks)
    parts, totals, shape = 1, _NO_TOTALS, shape_for(index)
    if blocks > 1 and count > tuning.BUCKET_THREADED_KEYS:
        parts, totals = blocks, np.empty(blocks, INT64)
        _start_buckets(parts, None, count, cursors, indptr, blocks, totals, 1, shape)
    _start_buckets(parts, None, 2 * count, cursors, indptr, blocks, totals, 0, shape, threads=parts)
    new_order = allocate((nnz,), index if order is None else order.dtype)
    return blocks, cursors, indptr, allocate((nnz,), payload), new_order


@inline
def _tally(p: int, key: int, counts: Buffer) -> None:
    counts[key] += 1


@kernel
def _count_keys(
    first: int, last: int, thread: int, blocks: int, keys: Buffer, counts: Buffer, count: int
) -> None:
    for block in range(first, last):
        own = tail(counts, block * count)
        for j in range(count):
            own[j] = 0
        start, stop = len(keys) * block // blocks, len(keys) * (block + 1) // blocks
        for p in range(start, stop, INTERRUPT_STRETCH):
            for_each(_tally, keys, p, min(p + INTERRUPT_STRETCH, stop), (own,))
            allow_interrupt(min(INTERRUPT_STRETCH, stop - p))


@kernel
def _start_buckets(
    first: int,
    last: int,
    thread: int,
    counts: Buffer,
    indptr: Buffer,
    blocks: int,
    totals: Buffer,
    summing: int,
    shape: Shape,
) -> None:
    """Sum the `counts` of each part of the keys or, given those `totals`, turn them into starts."""
    count = len(indptr) - 1
    for part in range(first, last):
        start, stop = count * part // len(totals), count * (part + 1) // len(totals)
        if summing:
            sums = nothing = splat(shape, 0)
            for block in range(blocks):
                for j in range(start, stop, size(shape)):
                    sums = add(sums, load_some(counts, block * count + j, stop - j, nothing))
            totals[part] = total(sums)
            continue
        p = 0
        for earlier in range(part):
            p += totals[earlier]
        for j in range(start, stop):
            indptr[j] = p
            for block in range(blocks):
                counts[block * count + j], p = p, p + counts[block * count + j]
        if part == len(totals) - 1:
            indptr[count] = p


@inline
def _reserve(
    p: int, key: int, cursor: Buffer, places: Buffer, moved: Buffer, order: Buffer
) -> None:
    places[p] = q = cursor[key]
    cursor[key] = q + 1
    prefetch(moved, q)
    prefetch(order, q)


@inline
def _move(
    p: int, q: int, base: int, payload: Buffer, order: Buffer, moved: Buffer, new_order: Buffer
) -> None:
    moved[q], new_order[q] = payload[p], through(order, base + p)


@inline
def _expand_chunk(indptr: Buffer, i: int, p: int, n: int, rows: Buffer, shape: Shape) -> int:
    """List the rows of `n` entries from `p` on, from row `i` on. Returns the last one."""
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
def _place(
    first: int,
    last: int,
    thread: int,
    blocks: int,
    keys: Buffer,
    payload: Buffer | None,
    order: Buffer | None,
    cursors: Buffer,
    moved: Buffer,
    new_order: Buffer,
    all_places: Buffer,
    indptr: Buffer | None,
    all_rows: Buffer,
    shape: Shape,
) -> None:
    """Move entries a chunk at a time. Given an `indptr`, their rows stand for the `payload`."""
    for block in range(first, last):
        cursor, places = share(cursors, block, blocks), share(all_places, block, blocks)
        start, stop = len(keys) * block // blocks, len(keys) * (block + 1) // blocks
        i = 0 if indptr is None else search(indptr, 1, len(indptr), start + 1) - 1
        for p in range(start, stop, BUCKET_CHUNK):
            n = BUCKET_CHUNK if p + BUCKET_CHUNK < stop else stop - p
            allow_interrupt(n)
            for_each(_reserve, tail(keys, p), 0, n, (cursor, places, moved, new_order))
            if indptr is not None:
                rows = share(all_rows, block, blocks)
                i = _expand_chunk(indptr, i, p, n, rows, shape)
                for_each(_move, places, 0, n, (p, rows, order, moved, new_order))
            if payload is not None:
                for_each(_move, places, 0, n, (p, tail(payload, p), order, moved, new_order))


@inline
def _put(
    p: int, key: int, i: int, cursor: Buffer, order: Buffer, rows: Buffer, new_order: Buffer
) -> None:
    q = cursor[key]
    cursor[key], rows[q], new_order[q] = q + 1, i, through(order, p)


@kernel
def _place_rows(
    first: int,
    last: int,
    thread: int,
    blocks: int,
    keys: Buffer,
    indptr: Buffer,
    order: Buffer | None,
    cursors: Buffer,
    rows: Buffer,
    new_order: Buffer,
) -> None:
    """`_place` in one step, row by row, for results that stay in cache."""
    for block in range(first, last):
        cursor = share(cursors, block, blocks)
        start, stop = len(keys) * block // blocks, len(keys) * (block + 1) // blocks
        i = search(indptr, 1, len(indptr), start + 1) - 1
        while start < stop:
            end = min(indptr[i + 1], stop)
            for_each(_put, keys, start, end, (i, cursor, order, rows, new_order))
            start, i = end, i + 1
