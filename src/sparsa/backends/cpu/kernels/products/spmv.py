"""SpMV: a sparse matrix times a vector.

The method, and with it the order of each sum, depends on the pattern alone.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.copying import contiguous, full
from sparsa.backends.cpu.kernels.products.segmented import Segmented, segmented
from sparsa.backends.cpu.kernels.products.spmv_transposed import plan_scattering
from sparsa.backends.cpu.kernels.structure.long_rows import cut_segments, segments_of
from sparsa.backends.cpu.kernels.structure.similar_rows import Likeness, likeness, run_ends
from sparsa.backends.cpu.runtime.buffers import (
    Array,
    Buffer,
    prefetch,
    prefetch_once,
    tail,
    through,
    zero,
)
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

Product = Callable[[np.ndarray, np.ndarray], np.ndarray]


class _Plan(NamedTuple):
    """How `_spmv` goes through the rows."""

    shape: Shape  # four lanes, each with an entry of one row
    # Row lengths vary too much to be predicted, so the last few entries take one more vector.
    uneven: bool = False
    streamed: bool = False  # the matrix is prefetched in a way that leaves the cache to `x`
    repeats: Array = None  # the `run_ends` of rows that have the columns of the row before
    shifts: Array = None  # the same for rows that have those columns plus 1, as in a stencil
    tile: Any = None  # a `Shape` with a lane for each of several shifted rows


def spmv(layout: Layout, values: np.ndarray, x: np.ndarray) -> np.ndarray:
    product = layout.plans.get(x.dtype)
    if not (values.flags.c_contiguous and x.flags.c_contiguous):
        values, x = contiguous(values), contiguous(x)
    if product is None:
        if layout.nnz + layout.count < tuning.SPMV_UNPLANNED and layout.source is None:
            product = _plan_small(layout, x.dtype)
        else:
            require(layout.count * x.itemsize, "the product of a matrix and a vector")
            product = plan_scattering(layout, x.dtype) or _plan_gathering(layout, x.dtype)
        layout.plans[x.dtype] = product
    return product(values, x)


@functools.cache
def _default_plan(dtype: np.dtype) -> _Plan:
    return _Plan(shape_for(dtype, QUAD))


def _plan_small(layout: Layout, dtype: np.dtype) -> Product:
    """The product with a matrix that is too small to repay a look at its structure."""
    a, plan = Segmented(layout.indptr, layout.indices, layout.order), _default_plan(dtype)
    count = layout.count

    def product(values: np.ndarray, x: np.ndarray) -> np.ndarray:
        out = np.empty(count, dtype)
        _spmv(count, None, 0, a, values, x, out, None, plan)
        return out

    return product


def _plan_gathering(layout: Layout, dtype: np.dtype) -> Product:
    """The product with `layout`, row by row, as a function of the values and the vector."""
    skips_empty = layout.count > 2 * layout.nnz + tuning.SPMV_PREDICTED_ROWS
    segments = cut_segments(layout.indptr, occupied=True) if skips_empty else segments_of(layout)
    a, spills, shape = segmented(layout, segments), segments.spills, (layout.count,)
    plan = _plan(a, likeness(layout), dtype, skips_empty)
    indptr, count = a.indptr, len(a.indptr) - 1
    work, ends = layout.nnz + 4 * count, plan.repeats if plan.shifts is None else plan.shifts
    allocate, calls = allocator(layout.count * dtype.itemsize, aligned=False), itertools.count()

    def product(values: np.ndarray, x: np.ndarray) -> np.ndarray:
        # Runs are sought at the second call, as one product would not repay that. No bit changes.
        if ends is not None and next(calls) == 1:
            shift, least = (1, plan.tile.vector.size) if plan.tile else (0, 2)
            ends[:] = run_ends(indptr, a.indices, shift, least)
        out = full(shape, 0, dtype) if skips_empty else allocate(shape, dtype)
        spill = np.empty(spills, accumulator(dtype)) if spills else None
        _spmv(count, indptr, work, a, values, x, out, spill, plan)
        if spill is not None:
            segments.finish(spill[None, :, None], out[None, :, None])
        return out

    return product


def _plan(a: Segmented, like: Likeness, dtype: np.dtype, skips_empty: bool) -> _Plan:
    count, nnz, shape = len(a.indptr) - 1, len(a.indices), shape_for(dtype, QUAD)
    is_plain = a.order is None and a.targets is None
    if is_plain and like.shifted > tuning.SHIFTED_SHARE and dtype.kind != "c":
        tile = shape_for(dtype, 8 if dtype.itemsize > 4 else 16)
        return _Plan(shape, shifts=np.zeros(count, index_dtype(count)), tile=tile)
    streamed = a.order is None and nnz * (dtype.itemsize + 4) > tuning.SPMV_STREAMED_BYTES
    repeated = like.repeated > tuning.REPEATED_SHARE and nnz > tuning.SPMV_REPEATED_ROW * count
    if is_plain and repeated:
        return _Plan(shape, True, streamed, repeats=np.zeros(count, index_dtype(count)))
    varied = skips_empty or like.uneven > tuning.UNEVEN_SHARE
    return _Plan(shape, streamed or (varied and count > tuning.SPMV_PREDICTED_ROWS), streamed)


@inline
def _shifted_rows(length: int, indices: Buffer, values: Buffer, x: Buffer, tile: Shape) -> Vector:
    """The sums of a `tile` of rows of this `length`. Each diagonal meets a stretch of `x`.

    The terms are added in the order that `_spmv` uses for a single row.
    """
    a = b = c = sums0 = sums1 = sums2 = sums3 = splat(tile, 0)
    for q in range(0, length, QUAD):
        for k in range(QUAD):
            prefetch(values, (length + q + k) * size(tile) + 2 * LOOKAHEAD)
        a, b, c, d = load_columns(values, q, length, tile)
        if q + QUAD <= length:
            sums0 = fma(a, load(x, indices[q], tile), sums0)
            sums1 = fma(b, load(x, indices[q + 1], tile), sums1)
            sums2 = fma(c, load(x, indices[q + 2], tile), sums2)
            sums3 = fma(d, load(x, indices[q + 3], tile), sums3)
    sums = add(add(sums0, sums2), add(sums1, sums3))
    for q in range(length & -QUAD, length):
        sums, a, b = fma(a, load(x, indices[q], tile), sums), b, c
    return sums


@inline
def _repeated_rows(
    p: int, stop: int, more: int, indices: Buffer, values: Buffer, x: Buffer, shape: Shape
) -> tuple[Any, Any, Any]:
    """The sums of the row from `p` to `stop`, of the next, and of the one `more` rows further on.

    All three have the same columns, so they share each gather from `x`.
    """
    second, third = stop - p, more * (stop - p)
    a = b = c = zeros = splat(shape, 0)
    while p + size(shape) < stop:
        xs = gather(x, indices, p, shape)
        a, b = fma(load(values, p, shape), xs, a), fma(load(values, p + second, shape), xs, b)
        c = fma(load(values, p + third, shape), xs, c)
        p += size(shape)
    q = stop - size(shape)
    xs = gather(x, indices, q, shape)
    a = add(a, last_lanes(fma(load(values, q, shape), xs, zeros), stop - p))
    b = add(b, last_lanes(fma(load(values, q + second, shape), xs, zeros), stop - p))
    c = add(c, last_lanes(fma(load(values, q + third, shape), xs, zeros), stop - p))
    return total(a), total(b), total(c)


@kernel
def _spmv(
    first: int,
    last: int,
    thread: int,
    a: Segmented,
    values: Buffer,
    x: Buffer,
    out: Buffer,
    spill: Buffer | None,
    plan: _Plan,
) -> None:
    """out[i] = the sum of values[p] * x[j] over the entries p = (i, j)."""
    indptr, indices, order, shape, tile = a.indptr, a.indices, a.order, plan.shape, plan.tile
    lanes, zeros = size(shape), splat(shape, 0)
    segment, p = first, indptr[first]
    while segment < last:
        stop = indptr[segment + 1]
        if plan.shifts is not None:
            end = plan.shifts[segment]
            if end:
                for row in range(segment, min(end, last), size(tile)):
                    top = min(row, end - size(tile))  # the last tile overlaps the one before it
                    band, shifted_x = tail(values, indptr[top]), tail(x, top - segment)
                    rows = _shifted_rows(stop - p, tail(indices, p), band, shifted_x, tile)
                    store(out, top, size(tile), rows)
                segment, p = end, indptr[end]
                continue
        if plan.repeats is not None:
            more = min(plan.repeats[segment] - segment - 1, 2)
            if more > 0 and stop >= lanes:
                three = _repeated_rows(p, stop, more, indices, values, x, shape)
                out[segment], out[segment + 1], out[segment + more] = three
                segment, p = segment + more + 1, stop + more * (stop - p)
                continue
        sums, result = zeros, zero(out)
        if plan.uneven and stop >= lanes:
            while p + lanes < stop:
                if plan.streamed:
                    prefetch_once(values, p + LOOKAHEAD)
                    prefetch_once(indices, p + LOOKAHEAD)
                sums = fma(gather(values, order, p, shape), gather(x, indices, p, shape), sums)
                p += lanes
            # The last vector ends where the row does. Lanes that reach back too far are dropped.
            q = stop - lanes
            terms = fma(gather(values, order, q, shape), gather(x, indices, q, shape), zeros)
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
        i = through(a.targets, segment)
        if spill is None or i >= 0:
            out[i] = result
        else:
            spill[~i] = result
        segment += 1
