"""A sparse matrix times a sparse matrix, row by row, with columns in order and no sort of entries.

A first pass counts each output row, so the result is allocated once, at its size. The second adds
a row's products into a dense accumulator and marks their columns in a bitmap, then reads the marked
columns out in order. Both passes see a row of `b` as blocks of 32 columns with a bit for each.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.extending import intrinsic

from sparsa.backends.cpu.kernels.copying import contiguous, take
from sparsa.backends.cpu.kernels.rows import running_total
from sparsa.backends.cpu.memory import empty, require
from sparsa.backends.cpu.runtime.buffers import I1, Buffer, Emitted, tail, zero
from sparsa.backends.cpu.runtime.kernel import kernel, threads_for
from sparsa.backends.cpu.runtime.vectors import (
    Shape,
    Vector,
    add,
    fma,
    lanewise,
    load,
    shape_for,
    size,
    splat,
    store,
)
from sparsa.dtypes import INT32, INT64, accumulator, index_dtype
from sparsa.layout import Layout

RANKED_BLOCKS = 96  # up to this many, comparing all pairs in vectors beats a walk through a bitmap
LOW = 0xFFFFFFFF
# Row b lists the set bits of the byte b.
BITS_OF_BYTE = np.argsort(1 - (np.arange(256)[:, None] >> np.arange(8) & 1), kind="stable")
_BITS = {dtype: BITS_OF_BYTE.astype(dtype) for dtype in (INT32, INT64)}


def spgemm(
    a: Layout, a_values: np.ndarray | None, b: Layout, b_values: np.ndarray | None
) -> tuple[Layout, np.ndarray | None]:
    rows, columns = a.count, b.shape[1]
    weights = count_products(a, b)
    work = 2 * int(weights[-1]) + 8 * (a.nnz + rows)
    threads = scratch_threads(work, columns, a.nnz + b.nnz)
    words = (columns >> 5) + 32

    blocks, ends = empty((b.nnz,), INT64), empty((b.count,), b.indptr.dtype)
    _block(b.count, b.indptr, 2 * (b.nnz + b.count), b.indptr, b.indices, blocks, ends)
    structure = a.indptr, a.indices, b.indptr, ends, blocks
    counts = empty((rows,), index_dtype(columns))
    _count(
        rows,
        weights,
        work,
        *structure,
        counts,
        np.zeros(threads * words, INT64),
        words,
        threads=threads,
    )
    indptr = running_total(counts)

    nnz, index = int(indptr[-1]), index_dtype(columns - 1)
    itemsize = index.itemsize + (0 if a_values is None else a_values.itemsize)
    require(nnz * itemsize, f"matmul: a product with {nnz:,} entries")
    indices = empty((nnz,), index)
    values = sums = None
    if a_values is not None and b_values is not None:
        a_values, b_values = in_layout_order(a, a_values), in_layout_order(b, b_values)
        values = empty((nnz,), a_values.dtype)
        sums = np.zeros((threads, words * 32), accumulator(values.dtype))
    longest = int(counts.max(initial=0)) + 32
    _fill(
        rows,
        weights,
        2 * work,
        *structure,
        *(a_values, b.indices, b_values, indptr, indices, values, sums),
        np.zeros((threads, words), np.uint32),
        np.zeros((threads, words // 32 + 32), INT64),
        np.empty((threads, 3, longest), index),
        *(words, longest, _BITS[index], shape_for(index), shape_for(index, 8)),
        threads=threads,
    )
    return Layout(indptr, indices, columns), values


def count_products(a: Layout, b: Layout) -> np.ndarray:
    """The running total, over the rows of `a @ b`, of the scalar products that they take."""
    weights = empty((a.count + 1,), INT64)
    weights[0] = 0
    _count_products(a.count, a.indptr, a.nnz + 4 * a.count, a.indptr, a.indices, b.indptr, weights)
    return np.cumsum(weights, out=weights)


def scratch_threads(work: int, columns: int, nnz: int) -> int:
    """Threads for `work`, few enough that their accumulators stay small beside `nnz` entries."""
    return min(threads_for(work), max(2, (2 * nnz + 2**22) // (columns + 1)))


def in_layout_order(layout: Layout, values: np.ndarray) -> np.ndarray:
    """`values` row by row, for kernels that read each of them many times."""
    return contiguous(values) if layout.order is None else take(values, layout.order)


@intrinsic
def ones(_: Any, word: Any) -> Emitted:
    """How many bits are set."""
    return types.int64(types.int64), lambda context, builder, _, args: builder.ctpop(args[0])


@intrinsic
def lowest(_: Any, word: Any) -> Emitted:
    """The number of the lowest set bit."""
    return types.int64(types.int64), lambda context, builder, _, args: builder.cttz(args[0], I1(1))


@intrinsic
def exceeds(_: Any, a: Vector, b: Any) -> Emitted:
    """1 in the lanes where the integer `a` is greater than `b`, else 0."""

    def rule(builder: ir.IRBuilder, vector: Vector, a: ir.Value, b: ir.Value) -> ir.Value:
        return builder.zext(builder.icmp_signed(">", a, b), a.type)

    return lanewise(rule, a, b)


@kernel
def _count_products(
    first: int,
    last: int,
    thread: int,
    a_indptr: Buffer,
    a_indices: Buffer,
    b_indptr: Buffer,
    out: Buffer,
) -> None:
    for i in range(first, last):
        products = 0
        for p in range(a_indptr[i], a_indptr[i + 1]):
            products += b_indptr[a_indices[p] + 1] - b_indptr[a_indices[p]]
        out[i + 1] = products


@kernel
def _block(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    indices: Buffer,
    blocks: Buffer,
    ends: Buffer,
) -> None:
    """Row i becomes blocks[indptr[i]:ends[i]]: a block's number above its 32 bits."""
    for i in range(first, last):
        q, block = indptr[i] - 1, -1
        for p in range(indptr[i], indptr[i + 1]):
            j = indices[p]
            new = j >> 5 != block >> 32
            q += new
            block = (j >> 5 << 32 if new else block) | 1 << (j & 31)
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
    counts: Buffer,
    scratch: Buffer,
    words: int,
) -> None:
    """Each word of the bitmap carries the row that wrote it, so it never needs clearing."""
    seen = tail(scratch, thread * words)
    for i in range(first, last):
        count, stamp = 0, i << 32
        for p in range(a_indptr[i], a_indptr[i + 1]):
            k = a_indices[p]
            for q in range(b_indptr[k], b_ends[k]):
                block = blocks[q]
                old = seen[block >> 32]
                old = old if old & ~LOW == stamp else stamp
                count += ones(block & LOW & ~old)
                seen[block >> 32] = old | block & LOW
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
    a_values: Buffer,
    b_indices: Buffer,
    b_values: Buffer,
    indptr: Buffer,
    indices: Buffer,
    values: Buffer | None,
    all_sums: Buffer,
    all_seen: Buffer,
    all_summaries: Buffer,
    all_lists: Buffer,
    words: int,
    longest: int,
    bits_of_byte: Buffer,
    shape: Shape,
    eight: Shape,
) -> None:
    seen = tail(all_seen, thread * words)
    summary = tail(all_summaries, thread * (words // 32 + 32))
    tops = (words >> 12) + 1
    top = tail(summary, (words >> 6) + 1)
    touched = tail(all_lists, 3 * thread * longest)
    ordered, columns = tail(touched, longest), tail(touched, 2 * longest)
    if values is not None:
        sums = tail(all_sums, thread * words * 32)
    for i in range(first, last):
        n = 0
        for p in range(a_indptr[i], a_indptr[i + 1]):
            k = a_indices[p]
            for q in range(b_indptr[k], b_ends[k]):
                block = blocks[q]
                old = seen[block >> 32]
                seen[block >> 32] = old | block
                touched[n] = block >> 32
                n += old == 0
            if values is not None:
                weight = a_values[p]
                for q in range(b_indptr[k], b_indptr[k + 1]):
                    j = b_indices[q]
                    sums[j] = fma(weight, b_values[q], sums[j])

        if n <= RANKED_BLOCKS:
            for t in range(0, n, size(shape)):
                some, ranks = load(touched, t, shape), splat(shape, 0)
                for u in range(n):
                    ranks = add(ranks, exceeds(some, touched[u]))
                store(columns, t, size(shape), ranks)
            for t in range(n):
                ordered[columns[t]] = touched[t]
        else:
            for t in range(n):
                word = touched[t]
                summary[word >> 6] |= 1 << (word & 63)
                top[word >> 12] |= 1 << (word >> 6 & 63)
            t = 0
            for u in range(tops):
                upper, top[u] = top[u], 0
                while upper:
                    v = u << 6 | lowest(upper)
                    upper &= upper - 1
                    lower, summary[v] = summary[v], 0
                    while lower:
                        ordered[t] = v << 6 | lowest(lower)
                        lower &= lower - 1
                        t += 1

        count = 0
        for t in range(n):
            word = ordered[t]
            bits, seen[word] = seen[word], 0
            store(columns, count, 8, add(load(bits_of_byte, (bits & 255) * 8, eight), word << 5))
            store(
                columns,
                count + ones(bits & 0xFF),
                8,
                add(load(bits_of_byte, (bits >> 8 & 255) * 8, eight), (word << 5) + 8),
            )
            store(
                columns,
                count + ones(bits & 0xFFFF),
                8,
                add(load(bits_of_byte, (bits >> 16 & 255) * 8, eight), (word << 5) + 16),
            )
            store(
                columns,
                count + ones(bits & 0xFFFFFF),
                8,
                add(load(bits_of_byte, (bits >> 24) * 8, eight), (word << 5) + 24),
            )
            count += ones(bits)
        start = indptr[i]
        for t in range(count):
            j = columns[t]
            indices[start + t] = j
            if values is not None:
                values[start + t], sums[j] = sums[j], zero(sums)
