"""The largest entries of each row of a sparse product, chosen as soon as the row is summed.

A row's products are added into dense sums. The best so far wait in a heap whose root is the worst
of them, and the root's value is the bar that spares nearly all other sums a second look.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.extending import intrinsic

from sparsa.backends.cpu.kernels.copying import take
from sparsa.backends.cpu.kernels.rows import ranges, running_total
from sparsa.backends.cpu.kernels.spgemm.bits import exceeds, ones
from sparsa.backends.cpu.kernels.spgemm.product import Product, in_layout_order
from sparsa.backends.cpu.kernels.spmv_transposed import add_scaled
from sparsa.backends.cpu.memory import empty, require, scratch
from sparsa.backends.cpu.runtime.buffers import I64, Buffer, Emitted, prefetch, share, tail, zero
from sparsa.backends.cpu.runtime.kernel import inline, kernel
from sparsa.backends.cpu.runtime.loops import for_each
from sparsa.backends.cpu.runtime.vectors import (
    Shape,
    Vector,
    add,
    fma,
    load,
    shape_for,
    size,
    splat,
    store,
)
from sparsa.dtypes import HALF, accumulator
from sparsa.layout import Layout

BLOCK = 64  # sums that are compared with the bar at once: one for each bit of a word
SCANNED = 16  # columns per product, up to which reading all sums beats revisiting the products
RANKED = 256  # entries, up to which comparing all pairs of columns beats a heap sort
LOOKAHEAD = 4  # entries of `a` by which rows of `b` are prefetched


def topk_spgemm(
    a: Layout, a_values: np.ndarray, b: Layout, b_values: np.ndarray, k: int, floor: Any
) -> tuple[Layout, np.ndarray]:
    dtype = a_values.dtype
    product = Product(a, b, accumulator(dtype))
    weights, threads, columns, index = product.weights, product.threads, b.shape[1], product.index
    room = np.minimum(weights[1:] - weights[:-1], min(k, columns))
    starts, longest = running_total(room), int(room.max(initial=0))
    most = int(starts[-1])
    require(most * (index.itemsize + dtype.itemsize), f"matmul_topk: up to {most:,} entries")
    indices, values, counts = empty((most,), index), empty((most,), dtype), empty(room.shape, index)
    _topk(
        *(a.count, weights, 2 * product.work, weights),
        *(a.indptr, a.indices, in_layout_order(a, a_values)),
        *(b.indptr, b.indices, in_layout_order(b, b_values)),
        *(starts, counts, indices, values, np.array([floor], dtype), threads, columns),
        scratch(threads, columns + BLOCK, product.dtype, zeroed=True),
        scratch(threads, columns, np.dtype(np.uint8), zeroed=True),
        scratch(threads, longest + 1, dtype),
        scratch(threads, longest + BLOCK, index),
        scratch(threads, RANKED + BLOCK, index),
        *(dtype in HALF, shape_for(product.dtype, BLOCK), shape_for(index)),
        threads=threads,
    )
    if counts.sum(dtype=np.int64) < most:
        starts, places = ranges(starts[:-1], counts, most)
        indices, values = take(indices, places), take(values, places)
    return Layout(starts, indices, columns), values


@intrinsic
def _above(_: Any, a: Vector, b: Vector) -> Emitted:
    """The lanes where the real `a` is greater than `b`, as the bits of a word."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        signed = getattr(a.element, "signed", False)
        compare = builder.icmp_signed if signed else builder.icmp_unsigned
        compare = builder.fcmp_ordered if a.floating else compare
        bits = I64(0)
        for k, pair in enumerate(zip(*(cgutils.unpack_tuple(builder, v) for v in args))):  # noqa: B905
            found = builder.bitcast(compare(">", *pair), ir.IntType(a.lanes))
            bits = builder.or_(bits, builder.shl(builder.zext(found, I64), I64(k * a.lanes)))
        return bits

    return types.int64(a, b), emit


@inline
def _worse(value: Any, j: int, other: Any, other_j: int) -> bool:
    return (value < other) | ((value == other) & (j > other_j))


@inline
def _sink(best: Buffer, where: Buffer, n: int, at: int, value: Any, j: int) -> None:
    """Put an entry in the vacant node `at` of a heap of `n`, or as far below as it belongs."""
    while 2 * at + 1 < n:
        left = 2 * at + 1
        right = left + (left + 1 < n)
        child = left + _worse(best[right], where[right], best[left], where[left])
        if _worse(value, j, best[child], where[child]):
            break
        best[at], where[at], at = best[child], where[child], child
    best[at], where[at] = value, j


@inline
def _offer(best: Buffer, where: Buffer, n: int, k: int, value: Any, j: int) -> int:
    """Keep an entry if it is among the best `k`; returns how many are kept, which was `n`."""
    if n < k:
        best[n], where[n] = value, j
        if n + 1 == k:
            for at in range(k // 2 - 1, -1, -1):
                _sink(best, where, k, at, best[at], where[at])
        return n + 1
    if _worse(best[0], where[0], value, j):
        _sink(best, where, k, 0, value, j)
    return n


@inline
def _add_and_flag(p: int, j: int, weight: Any, values: Buffer, sums: Buffer, flags: Buffer) -> None:
    sums[j], flags[j] = fma(values[p], weight, sums[j]), 1


@kernel
def _topk(
    first: int,
    last: int,
    thread: int,
    weights: Buffer,
    a_indptr: Buffer,
    a_indices: Buffer,
    a_values: Buffer,
    b_indptr: Buffer,
    b_indices: Buffer,
    b_values: Buffer,
    starts: Buffer,
    counts: Buffer,
    indices: Buffer,
    values: Buffer,
    floors: Buffer,
    threads: int,
    columns: int,
    all_sums: Buffer,
    all_flags: Buffer,
    all_best: Buffer,
    all_where: Buffer,
    all_ranks: Buffer,
    half: bool,
    block: Shape,
    index_shape: Shape,
) -> None:
    """Sums in `half` precision are compared as they will be stored: `best[k]` rounds them."""
    sums, flags = share(all_sums, thread, threads), share(all_flags, thread, threads)
    best, where = share(all_best, thread, threads), share(all_where, thread, threads)
    ranks, floor, nothing = share(all_ranks, thread, threads), floors[0], zero(sums)
    for i in range(first, last):
        k, n, start, stop = starts[i + 1] - starts[i], 0, a_indptr[i], a_indptr[i + 1]
        products = weights[i + 1] - weights[i]
        done = k == 0
        if products * SCANNED > columns and products > 2 * k:
            # A positive sum was surely reached, so flags are needed only if too few are positive.
            for p in range(start, stop):
                row = a_indices[p]
                rest = (a_values[p], b_values, sums, 0)
                for_each(add_scaled, b_indices, b_indptr[row], b_indptr[row + 1], rest)
            bars = splat(block, 0)
            for base in range(0, columns, BLOCK):
                bits = _above(load(sums, base, block), bars)
                while bits:
                    j = base + ones(~bits & (bits - 1))
                    bits &= bits - 1
                    best[k] = sums[j]
                    if best[k] >= floor and best[k] > nothing:
                        n = _offer(best, where, n, k, best[k], j)
                        if n == k:
                            bars = splat(block, best[0])
                store(sums, base, BLOCK, splat(block, 0))
            done = n == k or floor > nothing
        if not done:
            n, bar = 0, floor
            for p in range(start, stop):
                if p + LOOKAHEAD < len(a_indices):
                    prefetch(b_indices, b_indptr[a_indices[p + LOOKAHEAD]])
                    prefetch(b_values, b_indptr[a_indices[p + LOOKAHEAD]])
                row = a_indices[p]
                flagged = (a_values[p], b_values, sums, flags)
                for_each(_add_and_flag, b_indices, b_indptr[row], b_indptr[row + 1], flagged)
            for p in range(start, stop):
                row = a_indices[p]
                for q in range(b_indptr[row], b_indptr[row + 1]):
                    j = b_indices[q]
                    value = sums[j]
                    if half:
                        best[k] = value
                        value = best[k]
                    if (value >= bar) & (flags[j] != 0):
                        n = _offer(best, where, n, k, value, j)
                        if n == k:
                            bar = best[0]
                    sums[j], flags[j] = nothing, 0
        counts[i] = n
        row_indices, row_values = tail(indices, starts[i]), tail(values, starts[i])
        if n <= RANKED:
            for t in range(0, n, size(index_shape)):
                some, below = load(where, t, index_shape), splat(index_shape, 0)
                for u in range(n):
                    below = add(below, exceeds(some, where[u]))
                store(ranks, t, size(index_shape), below)
            for t in range(n):
                row_indices[ranks[t]], row_values[ranks[t]] = where[t], best[t]
        else:
            # Among equal values the root is the highest column, which makes this a heap sort.
            for t in range(n):
                sums[where[t]], best[t] = best[t], nothing
            for t in range(n // 2 - 1, -1, -1):
                _sink(best, where, n, t, nothing, where[t])
            for t in range(n - 1, -1, -1):
                j = where[0]
                row_indices[t], row_values[t], sums[j] = j, sums[j], nothing
                _sink(best, where, t, 0, nothing, where[t])
