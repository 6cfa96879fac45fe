"""A sparse matrix times a stack of dense matrices."""

import math
from collections.abc import Callable
from typing import Any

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

Plan = Callable[[np.ndarray, np.ndarray, np.ndarray | None], np.ndarray]


def stacked_spmm(
    layout: Layout, values: np.ndarray, x: np.ndarray, out: np.ndarray | None
) -> np.ndarray:
    # Programs repeat one shape, and working out the rest takes as long as a small product.
    shape, dtype, plan = layout.plans.get("spmm", (None, None, None))
    if shape != x.shape or dtype is not x.dtype:
        if x.shape[::2] == (1, 1):
            product = spmv(layout, values, x.reshape(-1))[None, :, None]
            if out is None:
                return product
            out[...] = product
            return out
        if out is None:
            out = empty((len(x), layout.count, x.shape[2]), x.dtype)  # fails first, if it must
        plan = plan_spmm(layout, len(x), x.shape[2], x.dtype)
        layout.plans["spmm"] = x.shape, x.dtype, plan
    return plan(values if values.flags.c_contiguous else contiguous(values), x, out)


def plan_spmm(
    layout: Layout, heads: int, width: int, dtype: np.dtype, weighing: bool = False
) -> Plan:
    """`spmm` for one shape of `x`. See `_multiply` about `weighing`."""
    segments = segments_of(layout)
    indptr, spills, row = segments.indptr, segments.spills, width * dtype.itemsize
    count, reads, result = len(indptr) - 1, heads * layout.nnz, (heads, layout.count, width)
    work = heads * (layout.nnz + 4 * count) * (2 + row // 64)
    structure = count, indptr, work, indptr, segments.targets, layout.indices, layout.order
    shape, staggered, options = _method(layout, count, width, dtype)
    size, strip = heads * layout.count * row, shape.vector.size * dtype.itemsize
    large = size > tuning.SPMM_STREAMED_BYTES and (row | strip) % ALIGNMENT == 0 and strip <= row
    allocate, options = allocator(size), (*options, weighing, shape)

    def plan(values: np.ndarray, x: np.ndarray, out: np.ndarray | None) -> np.ndarray:
        out = allocate(result, dtype) if out is None else out
        spill = empty((heads, spills, width), accumulator(dtype)) if spills else None
        x = staggered_rows(x) if staggered else aligned_rows(x, reads)
        streamed = large and out.ctypes.data % ALIGNMENT == 0
        _spmm(*structure, values, x, out, spill, heads, width, x.shape[2], streamed, *options)
        if spill is not None:
            segments.finish(spill, out)
        return out

    return plan


def _method(
    layout: Layout, count: int, width: int, dtype: np.dtype
) -> tuple[Shape, bool, tuple[Any, ...]]:
    """For `count` segments: the strip, whether to stagger `x`, and how `_multiply` is to read."""
    shape, row, nnz = strip_for(dtype, width), width * dtype.itemsize, layout.nnz
    distant = is_distant(layout, layout.shape[1] * row)
    advancing = layout.shape[1] * row > tuning.CACHED_OPERAND_BYTES and not distant
    # Neighbouring rows may meet the same rows of `x`, but more than the nearest cache holds.
    room = tuning.SPMM_NEAREST_BYTES * count
    overflowing = nnz * shape.vector.size * dtype.itemsize > room and not distant
    overflowing = overflowing and _rows_overlap(layout)
    staggered = overflowing and row % tuning.SPMM_CLASHING_BYTES == 0
    staggered = staggered and nnz > tuning.SPMM_STAGGERING_REUSE * layout.shape[1]
    if staggered:
        parts = 8 if nnz * 8 * PART_BYTES <= room else 4  # fewer lose more than they save
        shape = strip_for(dtype, width, min(parts, MAX_PARTS))
    interleaved = is_narrow(shape) and not distant
    uneven = interleaved and row <= tuning.SPMM_CHEAP_ROW_BYTES
    uneven = uneven and count > tuning.SPMM_PREDICTED_ROWS
    uneven = uneven and layout.order is None and likeness(layout).uneven > tuning.UNEVEN_SHARE
    zigzag = overflowing and not interleaved
    return shape, staggered, (distant, advancing, interleaved, uneven, zigzag)


def _rows_overlap(layout: Layout) -> bool:
    """Whether a row has many of the columns of the one before."""
    like = likeness(layout)
    dense = layout.nnz > tuning.OVERLAPPING_DENSITY * math.prod(layout.shape)
    return dense or like.repeated + like.shifted > tuning.REPEATED_SHARE


def is_narrow(shape: Shape) -> bool:
    """Whether four sums of this shape fit in registers."""
    return shape.vector.parts <= MAX_PARTS // 4


@inline
def _term(p: int, sums: Vector, operands: tuple[Any, ...]) -> Vector:
    indices, order, values, x, stride, count, nothing, weighing = operands
    value = values[through(order, p)]
    if weighing and value == 0:
        return sums
    return fma(value, load_some(x, indices[p] * stride, count, nothing), sums)


@inline
def _term_before(stop: int, p: int, sums: Vector, operands: tuple[Any, ...]) -> Vector:
    # Every lane or none. The compiler would make a branch of a comparison.
    return blend((p - stop) >> 16, _term(p, sums, operands), sums)


def _multiply(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    targets: Buffer | None,
    indices: Buffer,
    order: Buffer | None,
    all_values: Buffer,
    xs: Buffer,
    outs: Buffer,
    spills: Buffer | None,
    heads: int,
    width: int,
    stride: int,
    streamed: bool,
    distant: bool,
    advancing: bool,
    interleaved: bool,
    uneven: bool,
    zigzag: bool,
    weighing: bool,
    shape: Shape,
) -> None:
    """A strip of the output row stays in registers while the sparse row is read.

    Where rows are `advancing` through a large `x`, a row's last entry is the one to miss the cache.
    A narrow strip is `interleaved` over four sums, so that no addition waits for the one before.
    If rows are `uneven`, a loop over their last few entries would be mispredicted, so three more
    are always read, and those of the next row dropped.
    Going `zigzag`, a row starts with the rows of `x` that the one before has left in the cache.
    In `weighing`, each head has values of its own, and an entry whose value is 0 takes no part.
    """
    nothing = splat(shape, 0)
    count = min(width, size(shape))
    ahead = LOOKAHEAD if size(shape) > 16 else 3 * LOOKAHEAD
    for head in range(heads):
        values = share(all_values, head, heads) if weighing else all_values
        for strip in range(0, width, count):
            k = min(strip, width - count)
            x = tail(share(xs, head, heads), k)
            out = tail(share(outs, head, heads), k)
            p = indptr[first]
            operands = indices, order, values, x, stride, count, nothing, weighing
            for segment in range(first, last):
                stop, sums = indptr[segment + 1], nothing
                if advancing and segment + ROWS_AHEAD < last:
                    q = indptr[segment + ROWS_AHEAD] - 1
                    if q >= 0:
                        prefetch_row(x, indices[q] * stride, count, shape)
                if interleaved and (stop + 4 <= len(indices) if uneven else p + 4 <= stop):
                    s1 = s2 = s3 = nothing
                    while p + 4 <= stop:
                        sums, s1 = _term(p, sums, operands), _term(p + 1, s1, operands)
                        s2, s3 = _term(p + 2, s2, operands), _term(p + 3, s3, operands)
                        p += 4
                    if uneven:
                        sums = _term_before(stop, p, sums, operands)
                        s1 = _term_before(stop, p + 1, s1, operands)
                        s2, p = _term_before(stop, p + 2, s2, operands), stop
                    sums = add(add(sums, s1), add(s2, s3))
                if zigzag and segment & 1:
                    for q in range(stop - 1, p - 1, -1):
                        sums = _term(q, sums, operands)
                    p = stop
                while p < stop:
                    if distant and p + ahead < len(indices):
                        prefetch_row(x, indices[p + ahead] * stride, count, shape)
                        prefetch_once(indices, p + 8 * ahead)
                        if order is None:
                            prefetch_once(values, p + 8 * ahead)
                        else:
                            prefetch(values, order[p + ahead])
                    sums = _term(p, sums, operands)
                    p += 1
                i = through(targets, segment)
                if spills is not None and i < 0:
                    store(share(spills, head, heads), ~i * width + k, count, sums)
                elif streamed:
                    stream(out, i * width, sums)
                else:
                    store(out, i * width, count, sums)
    if streamed:
        flush()


_spmm, spmm_rows = kernel(_multiply), inline(_multiply)
