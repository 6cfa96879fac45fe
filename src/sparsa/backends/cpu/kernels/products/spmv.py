"""A sparse matrix times a vector.

Which kernel runs, and so the order of each sum, depends on the pattern alone.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.copying import contiguous, full
from sparsa.backends.cpu.kernels.products.locality import narrowed
from sparsa.backends.cpu.kernels.products.spmv_transposed import plan_scattering
from sparsa.backends.cpu.kernels.structure.long_rows import cut_segments, segments_of
from sparsa.backends.cpu.kernels.structure.similar_rows import likeness, run_ends
from sparsa.backends.cpu.runtime.buffers import Buffer, prefetch, prefetch_once, tail, through, zero
from sparsa.backends.cpu.runtime.kernel import inline, kernel
from sparsa.backends.cpu.simd.access import gather, load, store
from sparsa.backends.cpu.simd.arithmetic import add, fma, total
from sparsa.backends.cpu.simd.comparing import last_lanes
from sparsa.backends.cpu.simd.tiles import QUAD, load_columns
from sparsa.backends.cpu.simd.vectors import Shape, Vector, shape_for, size, splat
from sparsa.dense.dtypes import accumulator, index_dtype
from sparsa.host.memory import allocator, require
from sparsa.primitives.layouts import Layout

LOOKAHEAD = 256  # entries: more than one memory latency of work

Plan = Callable[[np.ndarray, np.ndarray], np.ndarray]


def spmv(layout: Layout, values: np.ndarray, x: np.ndarray) -> np.ndarray:
    plan = layout.plans.get(x.dtype)
    if not (values.flags.c_contiguous and x.flags.c_contiguous):
        values, x = contiguous(values), contiguous(x)
    if plan is None:
        count = layout.count
        if layout.nnz + count < tuning.SPMV_UNPLANNED and layout.source is None:
            out, rows = (
                np.empty(count, x.dtype),
                (layout.indptr, None, layout.indices, layout.order),
            )
            _spmv(count, None, 0, *rows, values, x, out, None, *_unplanned(x.dtype))
            return out
        require(count * x.itemsize, "the product of a matrix and a vector")
        plan = plan_scattering(layout, x.dtype) or _plan_gathering(layout, x.dtype)
        layout.plans[x.dtype] = plan
    return plan(values, x)


@functools.cache
def _unplanned(dtype: np.dtype) -> tuple[Any, ...]:
    return None, None, False, False, shape_for(dtype, QUAD), None


def _plan_gathering(layout: Layout, dtype: np.dtype) -> Plan:
    rows, nnz, itemsize = (layout.count,), layout.nnz, dtype.itemsize
    hollow, like = layout.count > 2 * nnz + tuning.SPMV_PREDICTED_ROWS, likeness(layout)
    segments = cut_segments(layout.indptr, occupied=True) if hollow else segments_of(layout)
    indptr, spills, indices, order = segments.indptr, segments.spills, layout.indices, layout.order
    count, plain = len(indptr) - 1, order is None and segments.targets is None
    shifted = plain and like.shifted > tuning.SHIFTED_SHARE and dtype.kind != "c"
    repeated = plain and like.repeated > tuning.REPEATED_SHARE
    repeated = repeated and nnz > tuning.SPMV_REPEATED_ROW * count
    streamed = order is None and not shifted and nnz * (itemsize + 4) > tuning.SPMV_STREAMED_BYTES
    varied = count > tuning.SPMV_PREDICTED_ROWS and (hollow or like.uneven > tuning.UNEVEN_SHARE)
    uneven = not shifted and (repeated or streamed or varied)
    long = nnz > tuning.SPMV_LONG_ROW * count and itemsize < 16 and not shifted
    tile = shape_for(dtype, 8 if itemsize > 4 else 16) if shifted else None
    ends = np.zeros(count, index_dtype(count)) if shifted or repeated else None
    if nnz > tuning.SPMV_NARROWED_ENTRIES and not shifted:
        indices = narrowed(indices, layout.shape[1])
    structure = count, indptr, nnz + 4 * count, indptr, segments.targets, indices, order
    runs = (None, ends) if shifted else (ends, None)
    options = *runs, streamed, uneven, shape_for(dtype, 8 if long else QUAD), tile
    allocate = allocator(layout.count * itemsize, aligned=False)
    calls, whole = itertools.count(), layout.indices

    def plan(values: np.ndarray, x: np.ndarray) -> np.ndarray:
        # A matrix that is used once would not earn the search for runs back. They change no bit.
        if ends is not None and next(calls) == 1:
            ends[:] = run_ends(indptr, whole, int(shifted), tile.vector.size if tile else 2)
        out = full(rows, 0, dtype) if hollow else allocate(rows, dtype)
        spill = np.empty(spills, accumulator(dtype)) if spills else None
        _spmv(*structure, values, x, out, spill, *options)
        if spill is not None:
            segments.finish(spill[None, :, None], out[None, :, None])
        return out

    return plan


@inline
def _shifted_rows(length: int, indices: Buffer, values: Buffer, x: Buffer, tile: Shape) -> Vector:
    """The sums of a `tile` of rows of this `length`. Each diagonal meets a stretch of `x`."""
    a = b = c = w = y = z = result = splat(tile, 0)
    for q in range(0, length, QUAD):
        for k in range(QUAD):
            prefetch(values, (length + q + k) * size(tile) + 2 * LOOKAHEAD)
        a, b, c, d = load_columns(values, q, length, tile)
        if q + QUAD <= length:
            result, w = (
                fma(a, load(x, indices[q], tile), result),
                fma(b, load(x, indices[q + 1], tile), w),
            )
            y, z = (
                fma(c, load(x, indices[q + 2], tile), y),
                fma(d, load(x, indices[q + 3], tile), z),
            )
    result = add(add(result, y), add(w, z))
    for q in range(length & -QUAD, length):
        result, a, b = fma(a, load(x, indices[q], tile), result), b, c
    return result


@inline
def _repeated_rows(
    p: int,
    stop: int,
    second: int,
    third: int,
    indices: Buffer,
    values: Buffer,
    x: Buffer,
    shape: Shape,
) -> tuple[Any, Any, Any]:
    """The sums of the row from `p` to `stop`, and of two whose values lie that much further on."""
    a = b = c = nothing = splat(shape, 0)
    while p + size(shape) < stop:
        met = gather(x, indices, p, shape)
        a, b = fma(load(values, p, shape), met, a), fma(load(values, p + second, shape), met, b)
        c = fma(load(values, p + third, shape), met, c)
        p += size(shape)
    q = stop - size(shape)
    met = gather(x, indices, q, shape)
    a = add(a, last_lanes(fma(load(values, q, shape), met, nothing), stop - p))
    b = add(b, last_lanes(fma(load(values, q + second, shape), met, nothing), stop - p))
    c = add(c, last_lanes(fma(load(values, q + third, shape), met, nothing), stop - p))
    return total(a), total(b), total(c)


@kernel
def _spmv(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    targets: Buffer | None,
    indices: Buffer,
    order: Buffer | None,
    values: Buffer,
    x: Buffer,
    out: Buffer,
    spill: Buffer | None,
    repeats: Buffer | None,
    shifts: Buffer | None,
    streamed: bool,
    uneven: bool,
    shape: Shape,
    tile: Shape,
) -> None:
    """Where row lengths are `uneven`, a loop over a row's last few entries would be mispredicted.

    One more vector then ends where the row does, less the lanes that reach back too far.
    `repeats` and `shifts` are the `run_ends` of such rows.
    """
    lanes, nothing = size(shape), splat(shape, 0)
    segment, p = first, indptr[first]
    while segment < last:
        stop = indptr[segment + 1]
        if shifts is not None:
            end = shifts[segment]
            if end:
                for row in range(segment, min(end, last), size(tile)):
                    top = min(row, end - size(tile))  # the last tile overlaps the one before it
                    own, met = tail(values, indptr[top]), tail(x, top - segment)
                    store(
                        out,
                        top,
                        size(tile),
                        _shifted_rows(stop - p, tail(indices, p), own, met, tile),
                    )
                segment, p = end, indptr[end]
                continue
        if repeats is not None:
            more = min(repeats[segment] - segment - 1, 2)
            if more > 0 and stop >= lanes:
                out[segment], out[segment + 1], out[segment + more] = _repeated_rows(
                    p, stop, stop - p, more * (stop - p), indices, values, x, shape
                )
                segment, p = segment + more + 1, stop + more * (stop - p)
                continue
        sums, result = nothing, zero(out)
        if uneven and stop >= lanes:
            while p + lanes < stop:
                if streamed:
                    prefetch_once(values, p + LOOKAHEAD)
                    prefetch_once(indices, p + LOOKAHEAD)
                sums = fma(gather(values, order, p, shape), gather(x, indices, p, shape), sums)
                p += lanes
            q = stop - lanes
            terms = fma(gather(values, order, q, shape), gather(x, indices, q, shape), nothing)
            result, p = total(add(sums, last_lanes(terms, stop - p))), stop
        else:
            if p + lanes <= stop:
                while p + lanes <= stop:
                    sums = fma(gather(values, order, p, shape), gather(x, indices, p, shape), sums)
                    p += lanes
                result = total(sums)
            while p < stop:
                result = fma(values[through(order, p)], x[indices[p]], result)
                p += 1
        i = through(targets, segment)
        if spill is None or i >= 0:
            out[i] = result
        else:
            spill[~i] = result
        segment += 1
