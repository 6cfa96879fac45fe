"""Between row numbers and `indptr`, and sorting entries into rows."""

import functools

import numpy as np

from sparsa.backends.cpu.memory import APART, allocator, empty
from sparsa.backends.cpu.runtime.buffers import Buffer, prefetch, share, tail, through
from sparsa.backends.cpu.runtime.kernel import inline, kernel, threads_for
from sparsa.backends.cpu.runtime.loops import for_each
from sparsa.backends.cpu.runtime.vectors import (
    Shape,
    add,
    load,
    load_some,
    shape_for,
    size,
    splat,
    store,
    total,
)
from sparsa.dtypes import INT32, INT64, index_dtype

CHUNK = 256  # entries whose destinations are worked out, and prefetched, before any is moved
LONG_ROW = 128  # entries on average, from which searching for a row's end beats reading them all
MANY_KEYS = 1 << 14  # whose starts are worth working out on several threads
STRIDE = CHUNK + APART  # of a block's scratch space, so that no two share a cache line
ALONE = 1 << 14  # entries that one thread scatters sooner than two can, with merging their shares

_NO_TOTALS = np.zeros(1, INT64)  # for a single part, which never reads or writes it


def blocks_for(nnz: int, count: int) -> int:
    """How many blocks to cut `nnz` entries into, where each has `count` results of its own."""
    return 1 if nnz < ALONE else min(threads_for(2 * nnz), nnz // (count + 1) + 1)


def running_total(counts: np.ndarray) -> np.ndarray:
    """The `indptr` of groups with these `counts`."""
    counts = np.ascontiguousarray(counts)
    for dtype in (INT32, INT64):
        indptr = empty((len(counts) + 1,), dtype)
        _accumulate(1, None, 0, counts, indptr)
        if indptr.item(-1) >= 0:
            return indptr
    raise MemoryError("the result would have more than 2**63 entries")


def tally(keys: np.ndarray, count: int) -> np.ndarray:
    """How often each number below `count` is among `keys`."""
    blocks = blocks_for(len(keys), 4 * count)
    counts = empty((blocks, count), index_dtype(len(keys)))
    _count_keys(blocks, None, 2 * len(keys), blocks, keys, counts, count, threads=blocks)
    return counts[0] if blocks == 1 else counts.sum(axis=0, dtype=counts.dtype)


def compress(rows: np.ndarray, count: int) -> np.ndarray:
    indptr = empty((count + 1,), index_dtype(len(rows)))
    _compress(count + 1, None, len(rows) + count, np.ascontiguousarray(rows), indptr)
    return indptr


def expand(indptr: np.ndarray, nnz: int) -> np.ndarray:
    count = len(indptr) - 1
    out = empty((nnz,), index_dtype(count - 1))
    _runs(count, indptr, nnz // 4 + count, indptr, None, None, out, shape_for(out.dtype))
    return out


def ranges(
    starts: np.ndarray, counts: np.ndarray, bound: int, step: int
) -> tuple[np.ndarray, np.ndarray]:
    indptr = running_total(counts)
    out = empty((int(indptr[-1]),), index_dtype(bound - 1))
    shape = shape_for(out.dtype)
    steps = _steps(shape.vector.size, step, out.dtype)
    work = len(out) // 4 + len(counts)
    _runs(len(counts), indptr, work, indptr, np.ascontiguousarray(starts), steps, out, shape)
    return indptr, out


@functools.lru_cache(maxsize=16)
def _steps(lanes: int, step: int, dtype: np.dtype) -> np.ndarray:
    """How far each lane is from the first, and the next vector. Only unused lanes can wrap."""
    return (np.arange(lanes + 1) * step).astype(dtype)


def bucket(
    keys: np.ndarray, count: int, payload: np.ndarray, order: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A counting sort, in which each block of entries has counters of its own."""
    keys, payload = np.ascontiguousarray(keys), np.ascontiguousarray(payload)
    blocks, cursors, indptr, moved, new_order = _prepared(keys, count, payload.dtype, order)
    arrays = (
        keys,
        payload,
        order,
        cursors,
        moved,
        new_order,
        np.empty(blocks * STRIDE, cursors.dtype),
    )
    _place(blocks, None, 4 * len(keys), blocks, *arrays, None, None, None, threads=blocks)
    return indptr, moved, new_order


def bucket_rows(
    indptr: np.ndarray, indices: np.ndarray, count: int, order: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`bucket` of the entries of a matrix by column, with their rows as the payload."""
    keys, nnz, height = np.ascontiguousarray(indices), len(indices), len(indptr) - 1
    blocks, cursors, starts, rows, new_order = _prepared(
        keys, count, index_dtype(height - 1), order
    )
    arrays = order, cursors, rows, new_order, np.empty(blocks * STRIDE, cursors.dtype)
    expanding = indptr, np.empty(blocks * STRIDE, rows.dtype), shape_for(rows.dtype)
    _place(blocks, None, 4 * nnz, blocks, keys, None, *arrays, *expanding, threads=blocks)
    return starts, rows, new_order


def _prepared(
    keys: np.ndarray, count: int, payload: np.dtype, order: np.ndarray | None
) -> tuple[int, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The number of blocks, where each puts its first entry of each key, and the results."""
    nnz = len(keys)
    blocks, index, allocate = blocks_for(nnz, count), index_dtype(nnz), allocator(8 * (nnz + count))
    cursors, indptr = allocate((blocks * count,), index), allocate((count + 1,), index)
    _count_keys(blocks, None, 2 * nnz, blocks, keys, cursors, count, threads=blocks)
    parts, totals, shape = 1, _NO_TOTALS, shape_for(index)
    if blocks > 1 and count > MANY_KEYS:
        parts, totals = blocks, np.empty(blocks, INT64)
        _start_buckets(parts, None, count, cursors, indptr, blocks, totals, 1, shape)
    _start_buckets(parts, None, 2 * count, cursors, indptr, blocks, totals, 0, shape, threads=parts)
    new_order = allocate((nnz,), index if order is None else order.dtype)
    return blocks, cursors, indptr, allocate((nnz,), payload), new_order


@inline
def search(indices: Buffer, start: int, stop: int, j: int) -> int:
    """The first place from `start` to `stop` where the sorted `indices` are at least `j`."""
    while start < stop:
        middle = (start + stop) >> 1
        below = indices[middle] < j
        start, stop = middle + 1 if below else start, stop if below else middle
    return start


@kernel
def _accumulate(first: int, last: int, thread: int, counts: Buffer, indptr: Buffer) -> None:
    """The running total, which ends in -1 if `indptr` is too narrow for it."""
    p = wrapped = indptr[0] = 0
    for i in range(len(counts)):
        p += np.int64(counts[i])  # type: ignore[assignment]
        indptr[i + 1], wrapped = p, wrapped | p
    if wrapped < 0 or indptr[len(counts)] != p:
        indptr[len(counts)] = -1


@inline
def _mark_end(p: int, i: int, indptr: Buffer) -> None:
    indptr[i + 1] = p + 1


@kernel
def _compress(first: int, last: int, thread: int, rows: Buffer, indptr: Buffer) -> None:
    """indptr[i] = how many of the sorted `rows` are below i."""
    p = search(rows, 0, len(rows), first)
    if len(rows) > LONG_ROW * len(indptr):
        for i in range(first, last):
            indptr[i] = search(rows, 0, len(rows), i)
        return
    # Mark where each row ends, then carry the marks over empty rows: neither loop branches on data.
    indptr[first] = p
    for i in range(first + 1, last):
        indptr[i] = 0
    for_each(_mark_end, rows, p, search(rows, p, len(rows), last - 1), (indptr,))
    p = 0
    for i in range(first, last):
        p = indptr[i] if indptr[i] > p else p
        indptr[i] = p


@kernel
def _runs(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    starts: Buffer | None,
    steps: Buffer | None,
    out: Buffer,
    shape: Shape,
) -> None:
    """Fill group i of `out` with i, or, given `starts`, with `steps` from starts[i]."""
    for i in range(first, last):
        start, stop = indptr[i], indptr[i + 1]
        run = splat(shape, through(starts, i))
        if steps is not None:
            run = add(run, load(steps, 0, shape))
        while True:
            store(out, start, stop - start, run)
            start += size(shape)
            if start >= stop:
                break
            if steps is not None:
                run = add(run, steps[size(shape)])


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
        for_each(_tally, keys, start, stop, (own,))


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
        for p in range(start, stop, CHUNK):
            n = CHUNK if p + CHUNK < stop else stop - p
            for_each(_reserve, tail(keys, p), 0, n, (cursor, places, moved, new_order))
            if indptr is not None:
                rows = share(all_rows, block, blocks)
                i = _expand_chunk(indptr, i, p, n, rows, shape)
                for_each(_move, places, 0, n, (p, rows, order, moved, new_order))
            if payload is not None:
                for_each(_move, places, 0, n, (p, tail(payload, p), order, moved, new_order))
