"""SpMM: a sparse matrix times a stack of dense matrices."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.copying import contiguous
from sparsa.backends.cpu.kernels.products.locality import (
    LOOKAHEAD,
    aligned_rows,
    is_distant,
    prefetch_row,
    staggered_rows,
)
from sparsa.backends.cpu.kernels.products.segmented import Segmented, segmented
from sparsa.backends.cpu.kernels.products.spmv import spmv
from sparsa.backends.cpu.kernels.structure.long_rows import segments_of
from sparsa.backends.cpu.kernels.structure.similar_rows import likeness
from sparsa.backends.cpu.runtime.buffers import (
    Buffer,
    prefetch,
    prefetch_once,
    share,
    tail,
    through,
)
from sparsa.backends.cpu.runtime.kernel import inline, kernel
from sparsa.backends.cpu.simd.access import flush, load_some, store, stream
from sparsa.backends.cpu.simd.arithmetic import add, fma
from sparsa.backends.cpu.simd.comparing import blend
from sparsa.backends.cpu.simd.vectors import (
    MAX_PARTS,
    PART_BYTES,
    Shape,
    Vector,
    size,
    splat,
    strip_for,
)
from sparsa.dense.dtypes import accumulator
from sparsa.host.memory import ALIGNMENT, allocator, empty
from sparsa.primitives.layouts import Layout

ROWS_AHEAD = 4  # about one memory latency of work

Product = Callable[[np.ndarray, np.ndarray, np.ndarray | None], np.ndarray]


class SpmmPlan(NamedTuple):
    """How `spmm_rows` multiplies by a stack of `heads` matrices of this `width`."""

    heads: int
    width: int
    shape: Shape  # of the strip of a row of the result that stays in registers
    distant: bool  # the rows of `x` would miss the cache, so they are prefetched
    interleaved: bool  # four sums take turns, so that no addition waits for the one before
    # Row lengths vary too much to be predicted. So after each four entries three more are always
    # read, and those that belong to the next row are dropped.
    uneven: bool
    weighing: bool  # each head has its own values, and entries whose value is 0 take no part
    # Rows move steadily through a large `x`, so only the last entry of each misses the cache.
    advancing: bool = False
    # Every other row is read backwards, and so starts with what the row before has left in cache.
    zigzag: bool = False
    streamed: bool = False  # the result is written past the cache, in whole aligned lines


class _Terms(NamedTuple):
    """What `_add_term` reads. It takes `length` elements of each row of `x`."""

    a: Segmented
    values: Buffer
    x: Buffer
    stride: int
    length: int
    plan: SpmmPlan


def stacked_spmm(
    layout: Layout, values: np.ndarray, x: np.ndarray, out: np.ndarray | None
) -> np.ndarray:
    # Programs repeat one shape, and planning takes as long as a small product.
    shape, dtype, product = layout.plans.get("spmm", (None, None, None))
    if shape != x.shape or dtype is not x.dtype:
        if x.shape[::2] == (1, 1):
            column = spmv(layout, values, x.reshape(-1))[None, :, None]
            if out is None:
                return column
            out[...] = column
            return out
        if out is None:
            # A result that cannot fit raises before any time is spent on a plan.
            out = empty((len(x), layout.count, x.shape[2]), x.dtype)
        product = plan_spmm(layout, len(x), x.shape[2], x.dtype)
        layout.plans["spmm"] = x.shape, x.dtype, product
    return product(values if values.flags.c_contiguous else contiguous(values), x, out)


def plan_spmm(
    layout: Layout, heads: int, width: int, dtype: np.dtype, weighing: bool = False
) -> Product:
    """The product with `layout` as a function of the values, `x` and `out`. See `SpmmPlan`."""
    segments = segments_of(layout)
    a, spills, row = segmented(layout, segments), segments.spills, width * dtype.itemsize
    indptr, count = a.indptr, len(a.indptr) - 1
    distant = is_distant(layout, layout.shape[1] * row)
    overflows = not distant and _overflows_first_cache(
        layout, count, strip_for(dtype, width), dtype
    )
    staggered = _staggered_strip(layout, count, width, dtype) if overflows else None
    shape = staggered or strip_for(dtype, width)
    interleaved = is_narrow(shape) and not distant
    uneven = interleaved and row <= tuning.SPMM_CHEAP_ROW_BYTES
    uneven = uneven and count > tuning.SPMM_PREDICTED_ROWS
    uneven = uneven and layout.order is None and likeness(layout).uneven > tuning.UNEVEN_SHARE
    is_large = layout.shape[1] * row > tuning.CACHED_OPERAND_BYTES
    advancing = is_large and not distant and layout.nnz > 0
    zigzag = overflows and not interleaved
    plan = SpmmPlan(heads, width, shape, distant, interleaved, uneven, weighing, advancing, zigzag)
    reads, work = heads * layout.nnz, heads * (layout.nnz + 4 * count) * (2 + row // 64)
    out_shape, out_bytes = (heads, layout.count, width), heads * layout.count * row
    allocate, strip = allocator(out_bytes), shape.vector.size * dtype.itemsize
    in_lines = (row | strip) % ALIGNMENT == 0 and strip <= row
    may_stream = in_lines and out_bytes > tuning.SPMM_STREAMED_BYTES

    def product(values: np.ndarray, x: np.ndarray, out: np.ndarray | None) -> np.ndarray:
        out = allocate(out_shape, dtype) if out is None else out
        spill = empty((heads, spills, width), accumulator(dtype)) if spills else None
        x = staggered_rows(x) if staggered else aligned_rows(x, reads)
        streamed = may_stream and out.ctypes.data % ALIGNMENT == 0
        chosen = plan._replace(streamed=True) if streamed else plan
        _spmm(count, indptr, work, a, values, x, x.shape[2], out, spill, chosen)
        if spill is not None:
            segments.finish(spill, out)
        return out

    return product


def _overflows_first_cache(layout: Layout, count: int, strip: Shape, dtype: np.dtype) -> bool:
    """Whether neighbouring rows read the same rows of `x`, but more than the first cache holds."""
    read_bytes = layout.nnz * strip.vector.size * dtype.itemsize
    return read_bytes > tuning.SPMM_NEAREST_BYTES * count and _rows_overlap(layout)


def _staggered_strip(layout: Layout, count: int, width: int, dtype: np.dtype) -> Shape | None:
    """The strip to use for `count` segments if `x` is worth staggering, and otherwise None.

    Neighbouring rows of a band or a mesh read the same rows of `x`. Those stay in the first cache
    only if the strips are narrow enough and do not all fall into the same few cache sets.
    """
    nnz, room = layout.nnz, tuning.SPMM_NEAREST_BYTES * count
    clashes = width * dtype.itemsize % tuning.SPMM_CLASHING_BYTES == 0
    is_reused = nnz > tuning.SPMM_STAGGERING_REUSE * layout.shape[1]
    if not (clashes and is_reused):
        return None
    parts = 8 if nnz * 8 * PART_BYTES <= room else 4  # fewer lose more than they save
    return strip_for(dtype, width, min(parts, MAX_PARTS))


def _rows_overlap(layout: Layout) -> bool:
    """Whether a row has many of the columns of the one before."""
    like = likeness(layout)
    dense = layout.nnz > tuning.OVERLAPPING_DENSITY * math.prod(layout.shape)
    return dense or like.repeated + like.shifted > tuning.REPEATED_SHARE


def is_narrow(shape: Shape) -> bool:
    """Whether four sums of this shape fit in registers."""
    return shape.vector.parts <= MAX_PARTS // 4


@inline
def _add_term(p: int, sums: Vector, terms: _Terms) -> Vector:
    value, zeros = terms.values[through(terms.a.order, p)], splat(terms.plan.shape, 0)
    if terms.plan.weighing and value == 0:
        return sums
    row = load_some(terms.x, terms.a.indices[p] * terms.stride, terms.length, zeros)
    return fma(value, row, sums)


@inline
def _add_term_before(stop: int, p: int, sums: Vector, terms: _Terms) -> Vector:
    # The mask has every lane or none. The compiler would turn a comparison into a branch.
    return blend((p - stop) >> 16, _add_term(p, sums, terms), sums)


def _multiply(
    first: int,
    last: int,
    thread: int,
    a: Segmented,
    all_values: Buffer,
    xs: Buffer,
    stride: int,
    outs: Buffer,
    spills: Buffer | None,
    plan: SpmmPlan,
) -> None:
    """outs[h, i] = the sum of values[p] * xs[h, j] over the entries p = (i, j).

    A strip of the output row stays in registers while the sparse row is read. The rows of `xs` lie
    `stride` apart.
    """
    indices, heads, width, shape = a.indices, plan.heads, plan.width, plan.shape
    zeros, count = splat(shape, 0), min(width, size(shape))
    ahead = LOOKAHEAD if size(shape) > 16 else 3 * LOOKAHEAD
    for head in range(heads):
        values = share(all_values, head, heads) if plan.weighing else all_values
        for strip in range(0, width, count):
            k = min(strip, width - count)
            x, out = tail(share(xs, head, heads), k), tail(share(outs, head, heads), k)
            terms, p = _Terms(a, values, x, stride, count, plan), a.indptr[first]
            for segment in range(first, last):
                stop, sums = a.indptr[segment + 1], zeros
                if plan.advancing and segment + ROWS_AHEAD < last:
                    q = max(a.indptr[segment + ROWS_AHEAD] - 1, 0)
                    prefetch_row(x, indices[q] * stride, count, shape)
                if plan.interleaved and (
                    stop + 4 <= len(indices) if plan.uneven else p + 4 <= stop
                ):
                    s1 = s2 = s3 = zeros
                    while p + 4 <= stop:
                        sums, s1 = _add_term(p, sums, terms), _add_term(p + 1, s1, terms)
                        s2, s3 = _add_term(p + 2, s2, terms), _add_term(p + 3, s3, terms)
                        p += 4
                    if plan.uneven:
                        sums = _add_term_before(stop, p, sums, terms)
                        s1 = _add_term_before(stop, p + 1, s1, terms)
                        s2, p = _add_term_before(stop, p + 2, s2, terms), stop
                    sums = add(add(sums, s1), add(s2, s3))
                if plan.zigzag and segment & 1:
                    for q in range(stop - 1, p - 1, -1):
                        sums = _add_term(q, sums, terms)
                    p = stop
                while p < stop:
                    if plan.distant and p + ahead < len(indices):
                        prefetch_row(x, indices[p + ahead] * stride, count, shape)
                        prefetch_once(indices, p + 8 * ahead)
                        if a.order is None:
                            prefetch_once(values, p + 8 * ahead)
                        else:
                            prefetch(values, a.order[p + ahead])
                    sums = _add_term(p, sums, terms)
                    p += 1
                i = through(a.targets, segment)
                if spills is not None and i < 0:
                    store(share(spills, head, heads), ~i * width + k, count, sums)
                elif plan.streamed:
                    stream(out, i * width, sums)
                else:
                    store(out, i * width, count, sums)
    if plan.streamed:
        flush()


_spmm, spmm_rows = kernel(_multiply), inline(_multiply)
