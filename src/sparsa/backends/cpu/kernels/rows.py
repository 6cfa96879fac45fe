"""Between row numbers and `indptr`, and sorting entries into rows."""

import numpy as np

from sparsa.backends.cpu.memory import empty
from sparsa.backends.cpu.runtime.buffers import Buffer, prefetch, tail, through
from sparsa.backends.cpu.runtime.kernel import inline, kernel, threads_for
from sparsa.backends.cpu.runtime.loops import for_each
from sparsa.backends.cpu.runtime.vectors import Shape, add, load, shape_for, size, splat, store
from sparsa.dtypes import index_dtype

CHUNK = 512  # entries whose destinations are worked out, and prefetched, before any is moved


def running_total(counts: np.ndarray) -> np.ndarray:
    """The `indptr` of groups with these `counts`."""
    indptr = empty((len(counts) + 1,), index_dtype(int(counts.sum(dtype=np.int64))))
    indptr[0] = 0
    np.cumsum(counts, dtype=indptr.dtype, out=indptr[1:])
    return indptr


def tally(keys: np.ndarray, count: int) -> np.ndarray:
    """How often each number below `count` is among `keys`."""
    counts = empty((count,), index_dtype(len(keys)))
    _count_keys(1, None, len(keys), np.array([0, len(keys)]), keys, counts, count)
    return counts


def compress(rows: np.ndarray, count: int) -> np.ndarray:
    indptr = empty((count + 1,), index_dtype(len(rows)))
    _compress(count + 1, None, len(rows) + count, np.ascontiguousarray(rows), indptr)
    return indptr


def expand(indptr: np.ndarray, nnz: int) -> np.ndarray:
    count = len(indptr) - 1
    out = empty((nnz,), index_dtype(count - 1))
    _runs(count, indptr, nnz // 4 + count, indptr, None, None, out, shape_for(out.dtype))
    return out


def ranges(starts: np.ndarray, counts: np.ndarray, bound: int) -> tuple[np.ndarray, np.ndarray]:
    indptr = running_total(counts)
    out = empty((int(indptr[-1]),), index_dtype(bound - 1))
    shape = shape_for(out.dtype)
    steps = np.arange(shape.vector.size, dtype=out.dtype)
    work = len(out) // 4 + len(counts)
    _runs(len(counts), indptr, work, indptr, np.ascontiguousarray(starts), steps, out, shape)
    return indptr, out


def bucket(
    keys: np.ndarray, count: int, payload: np.ndarray, order: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A counting sort, in which each block of entries has counters of its own."""
    keys, payload, nnz = np.ascontiguousarray(keys), np.ascontiguousarray(payload), len(keys)
    blocks = min(threads_for(2 * nnz), nnz // (count + 1) + 1)
    bounds = np.array([block * nnz // blocks for block in range(blocks + 1)])
    cursors = empty((blocks, count), index_dtype(nnz))
    indptr = empty((count + 1,), cursors.dtype)
    moved = empty((nnz,), payload.dtype)
    new_order = empty((nnz,), cursors.dtype if order is None else order.dtype)
    _count_keys(blocks, None, 2 * nnz, bounds, keys, cursors, count)
    _start_buckets(1, None, 0, cursors, indptr, blocks, count)
    results = moved, new_order, np.empty((blocks, CHUNK), cursors.dtype)
    _place(blocks, None, 4 * nnz, bounds, keys, payload, order, cursors, count, *results)
    return indptr, moved, new_order


@inline
def search(indices: Buffer, start: int, stop: int, j: int) -> int:
    """The first place from `start` to `stop` where the sorted `indices` are at least `j`."""
    while start < stop:
        middle = (start + stop) >> 1
        below = indices[middle] < j
        start, stop = middle + 1 if below else start, stop if below else middle
    return start


@inline
def _mark_end(p: int, i: int, indptr: Buffer) -> None:
    indptr[i + 1] = p + 1


@kernel
def _compress(first: int, last: int, thread: int, rows: Buffer, indptr: Buffer) -> None:
    """indptr[i] = how many of the sorted `rows` are below i."""
    p = search(rows, 0, len(rows), first)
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
    """Fill group i of `out` with i, or, given `starts`, with the numbers from starts[i] on."""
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
                run = add(run, size(shape))


@inline
def _tally(p: int, key: int, counts: Buffer) -> None:
    counts[key] += 1


@kernel
def _count_keys(
    first: int, last: int, thread: int, bounds: Buffer, keys: Buffer, counts: Buffer, count: int
) -> None:
    for block in range(first, last):
        own = tail(counts, block * count)
        for j in range(count):
            own[j] = 0
        for_each(_tally, keys, bounds[block], bounds[block + 1], (own,))


@kernel
def _start_buckets(
    first: int, last: int, thread: int, counts: Buffer, indptr: Buffer, blocks: int, count: int
) -> None:
    p = 0
    for j in range(count):
        indptr[j] = p
        for block in range(blocks):
            counts[block * count + j], p = p, p + counts[block * count + j]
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
    moved[q], new_order[q] = payload[base + p], through(order, base + p)


@kernel
def _place(
    first: int,
    last: int,
    thread: int,
    bounds: Buffer,
    keys: Buffer,
    payload: Buffer,
    order: Buffer | None,
    cursors: Buffer,
    count: int,
    moved: Buffer,
    new_order: Buffer,
    scratch: Buffer,
) -> None:
    for block in range(first, last):
        cursor, places = tail(cursors, block * count), tail(scratch, block * CHUNK)
        for p in range(bounds[block], bounds[block + 1], CHUNK):
            n = CHUNK if p + CHUNK < bounds[block + 1] else bounds[block + 1] - p
            for_each(_reserve, tail(keys, p), 0, n, (cursor, places, moved, new_order))
            for_each(_move, places, 0, n, (p, payload, order, moved, new_order))
