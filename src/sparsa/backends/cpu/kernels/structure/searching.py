"""Finding columns in sorted rows."""

import numpy as np

from sparsa.backends.cpu.kernels.copying import contiguous
from sparsa.backends.cpu.runtime.buffers import Buffer, prefetch, through
from sparsa.backends.cpu.runtime.kernel import inline, kernel
from sparsa.backends.cpu.simd.access import load_some
from sparsa.backends.cpu.simd.arithmetic import add, total
from sparsa.backends.cpu.simd.comparing import exceeds
from sparsa.backends.cpu.simd.vectors import PART_BYTES, Shape, shape_for, size, splat
from sparsa.dense.dtypes import INT32_MAX, index_dtype
from sparsa.host.memory import empty
from sparsa.primitives.layouts import Layout
from sparsa.tuning import SEARCH_BATCH, SEARCH_NEAR, SEARCH_SCANNED

AHEAD = 24  # rows between asking for one and reading it, which is about one trip to memory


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


@inline
def search(indices: Buffer, start: int, stop: int, j: int) -> int:
    """The first place from `start` to `stop` where the sorted `indices` are at least `j`."""
    while start < stop:
        middle = (start + stop) >> 1
        below = indices[middle] < j
        start, stop = middle + 1 if below else start, stop if below else middle
    return start


@inline
def count_below(indices: Buffer, start: int, stop: int, j: int, shape: Shape) -> int:
    """How many of `indices[start:stop]` are below `j`."""
    bound = splat(shape, j)
    found = exceeds(bound, load_some(indices, start, stop - start, bound))
    for p in range(start + size(shape), stop, size(shape)):
        found = add(found, exceeds(bound, load_some(indices, p, stop - p, bound)))
    return total(found)


@inline
def place_of(indices: Buffer, start: int, stop: int, j: int, shape: Shape) -> int:
    """The first place from `start` to `stop` where the sorted `indices` are at least `j`."""
    if j > INT32_MAX and size(shape) * 4 == PART_BYTES:
        return stop
    while stop - start > SEARCH_SCANNED:
        middle = (start + stop) >> 1
        below = indices[middle] < j
        start, stop = middle + 1 if below else start, stop if below else middle
    return start + count_below(indices, start, stop, j, shape)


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
        p = place_of(indices, start, stop, j, shape)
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
    for base in range(first, last, SEARCH_BATCH):
        end = base + SEARCH_BATCH if base + SEARCH_BATCH < last else last
        for beyond in range(2):
            low, longest = new_stops if beyond else new_starts, 0
            for k in range(base, end):
                start, stop, before = starts[k], stops[k], base - 1
                # A part is mostly short, and searches in order mostly end near the one before.
                if beyond:
                    start = new_starts[k]
                elif base > first and starts[before] == start and stops[before] == stop:
                    start = new_starts[before] if wanted[before] <= wanted[k] else start
                near = start + (SEARCH_SCANNED // 2 if beyond else SEARCH_NEAR)
                if near < stop and indices[near] > wanted[k]:
                    stop = near
                low[k], high[k], longest = start, stop, longest | stop - start
                prefetch(indices, (start + stop) >> 1)
            while longest > SEARCH_SCANNED:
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
                low[k] = place_of(indices, low[k], high[k], wanted[k] + beyond, shape)
