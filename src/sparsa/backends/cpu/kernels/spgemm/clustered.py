"""SpGEMM where the columns of `b` lie close together, as in meshes and bands.

A row of `b` is seen as blocks: the number of an aligned vector of columns, above a bit for each of
its lanes. Where a row of `a` repeats the columns of the one before, so does that of the product.
"""

import numpy as np

from sparsa.backends.cpu.kernels.spgemm.flags import drain, emit, upper_levels, workspace
from sparsa.backends.cpu.kernels.spgemm.product import Product
from sparsa.backends.cpu.kernels.structure.similar_rows import follows
from sparsa.backends.cpu.runtime.buffers import Buffer, share, tail
from sparsa.backends.cpu.runtime.interrupts import allow_interrupt
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.backends.cpu.simd.access import load, load_packed, store
from sparsa.backends.cpu.simd.arithmetic import fma
from sparsa.backends.cpu.simd.bits import ones
from sparsa.backends.cpu.simd.comparing import blend
from sparsa.backends.cpu.simd.vectors import Shape, shape_for, size, splat
from sparsa.dense.dtypes import BYTE, INT64
from sparsa.host.memory import empty, scratch
from sparsa.primitives.layouts import Layout

LANE_BITS = 0xFFFF


class Clustered:
    """The two passes."""

    def __init__(self, product: Product) -> None:
        a, b = product.a, product.b
        blocks, ends = empty((b.nnz + 1,), INT64), empty((b.count,), b.indptr.dtype)
        shift = product.lanes.bit_length() - 1
        _block(b.count, b.indptr, 2 * (b.nnz + b.count), b.indptr, b.indices, blocks, ends, shift)
        self.product, shape = product, shape_for(a.indices.dtype)
        self.operands = a.indptr, a.indices, product.spans, ends, blocks, product.threads, shape

    def count(self, counts: np.ndarray) -> None:
        """Write the length of each output row."""
        p = self.product
        stamps = scratch(p.threads, p.columns // p.lanes + 1, INT64, zeroed=True)
        _count(p.a.count, p.weights, p.work, *self.operands, stamps, counts, threads=p.threads)

    def fill(self, result: Layout, values: np.ndarray | None, longest: int) -> None:
        """Write the indices of `result`, and its `values`."""
        p = self.product
        _fill(
            *(p.a.count, p.weights, p.work, *self.operands),
            *(p.a_values, p.b_values, result.indptr, result.indices, values),
            *workspace(p, longest, values is not None),
            *(shape_for(p.dtype, p.lanes), shape_for(BYTE, p.lanes)),
            threads=p.threads,
        )


@kernel
def _block(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    indices: Buffer,
    blocks: Buffer,
    ends: Buffer,
    shift: int,
) -> None:
    """Row i becomes blocks[indptr[i]:ends[i]]."""
    for i in range(first, last):
        q, block = indptr[i] - 1, -1
        for p in range(indptr[i], indptr[i + 1]):
            number = indices[p] >> shift
            new = number != block >> 16
            q += new
            block = (number << 16 if new else block) | 1 << indices[p] - (number << shift)
            blocks[q] = block
        ends[i] = q + 1


@kernel
def _count(
    first: int,
    last: int,
    thread: int,
    a_indptr: Buffer,
    a_indices: Buffer,
    spans: Buffer,
    b_ends: Buffer,
    blocks: Buffer,
    threads: int,
    index_shape: Shape,
    all_stamps: Buffer,
    counts: Buffer,
) -> None:
    """A stamp holds the lanes seen so far below the number of the row, so it needs no clearing."""
    stamps = share(all_stamps, thread, threads)
    for i in range(first, last):
        if i > first and follows(a_indptr, a_indices, i, 0, index_shape):
            counts[i] = counts[i - 1]
            continue
        count, stamp = 0, i << 16
        upcoming = spans[2 * a_indptr[i]]
        for p in range(a_indptr[i], a_indptr[i + 1]):
            place, upcoming = upcoming, spans[2 * p + 2]
            following = blocks[place]
            end = b_ends[a_indices[p]]
            allow_interrupt(end - place)
            for q in range(place, end):
                block, following = following, blocks[q + 1]
                old = stamps[block >> 16]
                old = old if old & ~LANE_BITS == stamp else stamp
                count += ones(block & LANE_BITS & ~old)
                stamps[block >> 16] = old | block & LANE_BITS
        counts[i] = count


@kernel
def _fill(
    first: int,
    last: int,
    thread: int,
    a_indptr: Buffer,
    a_indices: Buffer,
    spans: Buffer,
    b_ends: Buffer,
    blocks: Buffer,
    threads: int,
    index_shape: Shape,
    a_values: Buffer,
    b_values: Buffer,
    indptr: Buffer,
    indices: Buffer,
    values: Buffer | None,
    all_sums: Buffer,
    all_flags: Buffer,
    all_lists: Buffer,
    all_notes: Buffer,
    counting: Buffer,
    line: Shape,
    shape: Shape,
    flag_shape: Shape,
) -> None:
    sums, flags = share(all_sums, thread, threads), share(all_flags, thread, threads)
    lists, notes = share(all_lists, thread, threads), share(all_notes, thread, threads)
    middle, top = upper_levels(flags, counting)
    for i in range(first, last):
        start, count = indptr[i], indptr[i + 1] - indptr[i]
        if count == 0:
            continue
        known = i > first and follows(a_indptr, a_indices, i, 0, index_shape)
        upcoming = spans[2 * a_indptr[i]]
        for p in range(a_indptr[i], a_indptr[i + 1]):
            place, upcoming = upcoming, spans[2 * p + 2]
            following = blocks[place]
            if values is not None:
                weight = a_values[p]
            end = b_ends[a_indices[p]]
            allow_interrupt(end - place)
            for q in range(place, end):
                block, following = following, blocks[q + 1]
                j = (block >> 16) * size(shape)
                if not known:
                    flagged = blend(block, splat(flag_shape, 1), load(flags, j, flag_shape))
                    store(flags, j, size(shape), flagged)
                    middle[j >> 6] = top[j >> 12] = 1
                if values is not None:
                    old = load(sums, j, shape)
                    new = fma(weight, load_packed(b_values, place, block, old), old)
                    store(sums, j, size(shape), blend(block, new, old))
                    place += ones(block & LANE_BITS)
        row, row_values = tail(indices, start), tail(values, start)
        if known:
            emit(tail(indices, start - count), count, row, row_values, sums)
        else:
            drain(0, count, row, row_values, sums, flags, lists, notes, counting, line)
