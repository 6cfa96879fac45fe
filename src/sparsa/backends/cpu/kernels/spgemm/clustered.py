"""SpGEMM where the columns of `b` lie close together, as in meshes and bands.

A row of `b` is seen as blocks: the number of an aligned vector of columns, above a bit for each of
its lanes.
"""

import numpy as np

from sparsa.backends.cpu.kernels.planning import sample
from sparsa.backends.cpu.kernels.spgemm.bits import blend, load_packed, ones
from sparsa.backends.cpu.kernels.spgemm.flags import BYTE, drain, upper_levels, workspace
from sparsa.backends.cpu.kernels.spgemm.product import Product
from sparsa.backends.cpu.memory import empty, scratch
from sparsa.backends.cpu.runtime import machine
from sparsa.backends.cpu.runtime.buffers import Buffer, share, tail
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.backends.cpu.runtime.vectors import Shape, fma, load, shape_for, size, splat, store
from sparsa.dtypes import INT64
from sparsa.layout import Layout

ENTRIES_PER_BLOCK = 2.6  # from which a block costs less than its entries
LANE_BITS = 0xFFFF


def is_clustered(product: Product) -> bool:
    """Whether blocks would pay. Only AVX-512 deals values out to lanes in one instruction."""
    b = product.b
    if not machine.AVX512 or product.dtype.itemsize < 4 or b.nnz < max(8 * b.count, 2048):
        return False
    numbers = sample(b.indices) // product.lanes
    return numbers.size > ENTRIES_PER_BLOCK * np.count_nonzero(numbers[:, 1:] != numbers[:, :-1])


class Clustered:
    """The two passes."""

    def __init__(self, product: Product) -> None:
        a, b = product.a, product.b
        blocks, ends = empty((b.nnz + 1,), INT64), empty((b.count,), b.indptr.dtype)
        shift = product.lanes.bit_length() - 1
        _block(b.count, b.indptr, 2 * (b.nnz + b.count), b.indptr, b.indices, blocks, ends, shift)
        self.product = product
        self.operands = a.indptr, a.indices, b.indptr, ends, blocks, product.threads

    def count(self) -> np.ndarray:
        """The length of each output row."""
        p = self.product
        counts = empty((p.a.count,), p.index)
        stamps = scratch(p.threads, p.columns // p.lanes + 1, INT64, zeroed=True)
        _count(p.a.count, p.weights, p.work, *self.operands, stamps, counts, threads=p.threads)
        return counts

    def fill(
        self,
        a_values: np.ndarray | None,
        b_values: np.ndarray | None,
        result: Layout,
        values: np.ndarray | None,
        longest: int,
    ) -> None:
        """Write the indices of `result`, and its `values`."""
        p = self.product
        _fill(
            *(p.a.count, p.weights, p.work, *self.operands),
            *(a_values, b_values, result.indptr, result.indices, values),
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
    b_indptr: Buffer,
    b_ends: Buffer,
    blocks: Buffer,
    threads: int,
    all_stamps: Buffer,
    counts: Buffer,
) -> None:
    """A stamp holds the lanes seen so far below the number of the row, so it needs no clearing."""
    stamps = share(all_stamps, thread, threads)
    for i in range(first, last):
        count, stamp = 0, i << 16
        for p in range(a_indptr[i], a_indptr[i + 1]):
            k = a_indices[p]
            following = blocks[b_indptr[k]]
            for q in range(b_indptr[k], b_ends[k]):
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
    b_indptr: Buffer,
    b_ends: Buffer,
    blocks: Buffer,
    threads: int,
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
        for p in range(a_indptr[i], a_indptr[i + 1]):
            k = a_indices[p]
            place = b_indptr[k]
            following = blocks[place]
            if values is not None:
                weight = a_values[p]
            for q in range(place, b_ends[k]):
                block, following = following, blocks[q + 1]
                j = (block >> 16) * size(shape)
                flagged = blend(block, splat(flag_shape, 1), load(flags, j, flag_shape))
                store(flags, j, size(shape), flagged)
                middle[j >> 6] = top[j >> 12] = 1
                if values is not None:
                    old = load(sums, j, shape)
                    new = fma(weight, load_packed(b_values, place, block, shape), old)
                    store(sums, j, size(shape), blend(block, new, old))
                    place += ones(block & LANE_BITS)
        drain(
            0,
            count,
            tail(indices, start),
            tail(values, start),
            sums,
            flags,
            lists,
            notes,
            counting,
            line,
        )
