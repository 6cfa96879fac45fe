"""Binary search for columns in sorted rows."""

from typing import NamedTuple

import numpy as np

from sparsa.backends.cpu.kernels.copying import contiguous
from sparsa.backends.cpu.runtime.buffers import Array, Buffer, prefetch, through
from sparsa.backends.cpu.runtime.kernel import inline, kernel
from sparsa.backends.cpu.simd.access import load_some
from sparsa.backends.cpu.simd.arithmetic import add, total
from sparsa.backends.cpu.simd.comparing import exceeds
from sparsa.backends.cpu.simd.vectors import PART_BYTES, Shape, shape_for, size, splat
from sparsa.dense.dtypes import INT32_MAX, index_dtype
from sparsa.host.memory import empty
from sparsa.primitives.layouts import Layout
from sparsa.tuning import SEARCH_BATCH, SEARCH_NEAR, SEARCH_SCANNED

AHEAD = 24  # rows between prefetching one and reading it, which is about one trip to memory


class _Ranges(NamedTuple):
    """Range `k` has the positions from `starts[k]` up to `stops[k]`."""

    starts: Array
    stops: Array


def locate(layout: Layout, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    out, indices = empty(rows.shape, index_dtype(layout.nnz)), layout.indices
    wanted = contiguous(rows), contiguous(columns), out, shape_for(indices.dtype)
    _locate(len(out), None, 6 * len(out), layout.indptr, indices, layout.order, *wanted)
    return out


def equal_ranges(
    indices: np.ndarray, starts: np.ndarray, stops: np.ndarray, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    dtype, count = index_dtype(len(indices)), len(wanted)
    ranges = _Ranges(*[contiguous(x.astype(dtype, copy=False)) for x in (starts, stops)])
    out = _Ranges(empty((count,), dtype), empty((count,), dtype))
    arguments = indices, ranges, contiguous(wanted), out, empty((count,), dtype)
    _equal_ranges(count, None, 32 * count, *arguments, shape_for(indices.dtype))
    return out.starts, out.stops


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
    counts = exceeds(bound, load_some(indices, start, stop - start, bound))
    for p in range(start + size(shape), stop, size(shape)):
        counts = add(counts, exceeds(bound, load_some(indices, p, stop - p, bound)))
    return total(counts)


@inline
def lower_bound(indices: Buffer, start: int, stop: int, j: int, shape: Shape) -> int:
    """`search`, which is faster for comparing the last few candidates in vectors of `shape`."""
    if j > INT32_MAX and size(shape) * 4 == PART_BYTES:  # `j` does not fit in a lane of 32 bits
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
            ahead = rows[k + AHEAD]
            prefetch(indices, (indptr[ahead] + indptr[ahead + 1]) >> 1)
            prefetch(indices, indptr[ahead])
        start, stop, j = indptr[rows[k]], indptr[rows[k] + 1], columns[k]
        p = lower_bound(indices, start, stop, j, shape)
        out[k] = -1
        if start < stop:
            # Whether the entry is stored cannot be predicted, so nothing branches on it.
            p -= p == stop
            out[k] = through(order, p) | -(indices[p] != j)


@kernel
def _equal_ranges(
    first: int,
    last: int,
    thread: int,
    indices: Buffer,
    ranges: _Ranges,
    wanted: Buffer,
    out: _Ranges,
    high: Buffer,
    shape: Shape,
) -> None:
    """A batch of searches takes each step together, so that their trips to memory overlap.

    Each batch finds its lower bounds and then its upper bounds. `high` is scratch space.
    """
    starts, stops = ranges.starts, ranges.stops
    for base in range(first, last, SEARCH_BATCH):
        end = min(base + SEARCH_BATCH, last)
        for upper in range(2):
            low, longest = out.stops if upper else out.starts, 0
            for k in range(base, end):
                start, stop, previous = starts[k], stops[k], base - 1
                # An upper bound mostly lies near the lower one. If the wanted numbers are sorted,
                # a lower bound mostly lies near the last one of the previous batch.
                if upper:
                    start = out.starts[k]
                elif base > first and starts[previous] == start and stops[previous] == stop:
                    start = out.starts[previous] if wanted[previous] <= wanted[k] else start
                near = start + (SEARCH_SCANNED // 2 if upper else SEARCH_NEAR)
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
                        # A mask replaces a branch, which would be mispredicted half the time.
                        below = (indices[middle] - wanted[k] - upper) >> 63
                        start += (middle + 1 - start) & below
                        low[k], high[k] = start, middle + ((stop - middle) & below)
                        prefetch(indices, (start + high[k]) >> 1)
            for k in range(base, end):
                low[k] = lower_bound(indices, low[k], high[k], wanted[k] + upper, shape)
