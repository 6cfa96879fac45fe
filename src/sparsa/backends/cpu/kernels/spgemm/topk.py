"""The largest entries of each row of a sparse product, chosen as soon as the row is summed."""

import functools
from typing import Any

import numpy as np

from sparsa.backends.cpu.kernels.copying import WORDS
from sparsa.backends.cpu.kernels.precision import widened
from sparsa.backends.cpu.kernels.products.spmv_transposed import add_scaled
from sparsa.backends.cpu.kernels.spgemm.product import Product, needs_double, prefetch_met
from sparsa.backends.cpu.kernels.spgemm.ranking import (
    BLOCK,
    keep_best_of_few,
    offer_all,
    write_in_order,
)
from sparsa.backends.cpu.kernels.structure.indptr import running_total
from sparsa.backends.cpu.runtime.buffers import Buffer, share, tail, zero
from sparsa.backends.cpu.runtime.interrupts import allow_interrupt
from sparsa.backends.cpu.runtime.kernel import inline, kernel
from sparsa.backends.cpu.runtime.loops import for_each
from sparsa.backends.cpu.simd.access import load, move, store
from sparsa.backends.cpu.simd.arithmetic import fma
from sparsa.backends.cpu.simd.comparing import reaching
from sparsa.backends.cpu.simd.vectors import Shape, shape_for, splat
from sparsa.dense.dtypes import BYTE, is_floating
from sparsa.host.memory import empty, require, scratch
from sparsa.primitives.layouts import Layout
from sparsa.tuning import TOPK_ESTIMATED, TOPK_FEW_PRODUCTS, TOPK_HOPEFUL, TOPK_QUEUE, TOPK_SCANNED

_COUNTING = np.arange(TOPK_QUEUE, dtype=np.int32)


def topk_spgemm(
    a: Layout, a_values: np.ndarray, b: Layout, b_values: np.ndarray, k: int, floor: Any
) -> tuple[Layout, np.ndarray]:
    dtype = a_values.dtype
    if needs_double(a, a_values):
        a_values, b_values = widened(a_values), widened(b_values)
    product = Product(a, a_values, b, b_values, spanned=False)
    weights, threads, columns, index = product.weights, product.threads, b.shape[1], product.index
    longest, counts = min(k, columns, product.heaviest), empty((a.count,), index)
    _reserve(a.count, None, a.count, weights, longest, counts)
    starts = running_total(counts)
    most = starts.item(-1)
    require(most * (index.itemsize + dtype.itemsize), f"matmul_topk: up to {most:,} entries")
    indices, values = empty((most,), index), empty((most,), dtype)
    queued = min(TOPK_QUEUE, product.heaviest) + BLOCK
    # Each sum may have to sink through the whole heap, and Ctrl-C must be answered even then.
    work = product.work * max(2, int(longest).bit_length() - 3)
    _topk(
        *(a.count, weights, work, weights),
        *(a.indptr, a.indices, product.a_values),
        *(b.indptr, b.indices.astype(index, copy=False), product.b_values),
        *(starts, counts, indices, values, _bounds(floor, dtype), threads, columns),
        scratch(threads, columns + BLOCK, product.dtype, zeroed=True),
        scratch(threads, columns, BYTE, zeroed=True),
        scratch(threads, queued, dtype),
        scratch(threads, queued, index),
        scratch(threads, longest + 2 * TOPK_ESTIMATED + BLOCK, dtype),
        scratch(threads, longest + BLOCK, index),
        _COUNTING.astype(index, copy=False),
        product.heavy,
        shape_for(dtype, BLOCK),
        shape_for(dtype) if dtype == product.dtype else None,
        shape_for(dtype),
        shape_for(index),
        *(shape_for(dtype, TOPK_FEW_PRODUCTS), shape_for(index, TOPK_FEW_PRODUCTS)),
        threads=threads,
    )
    word = WORDS[dtype.itemsize]
    shapes = shape_for(index), shape_for(word)
    _close_up(1, None, 0, starts, counts, indices, values.view(word), *shapes)
    nnz = starts.item(-1)
    indices, values = indices[:nnz], values[:nnz]
    if 2 * nnz < most:  # or the result would hold on to far more than it needs
        indices, values = indices.copy(), values.copy()
    return Layout(starts, indices, columns), values


@functools.lru_cache(maxsize=16, typed=True)
def _bounds(floor: Any, dtype: np.dtype) -> np.ndarray:
    """`floor`; the least positive value that reaches it; and a blank that beats no value."""
    if is_floating(dtype):
        return np.array(
            [floor, max(floor, np.nextafter(*np.arange(2).astype(dtype))), np.nan], dtype
        )
    return np.array([floor, max(floor, 1), 0 if dtype.kind == "b" else np.iinfo(dtype).min], dtype)


@inline
def _collect(
    q: int, j: int, at: int, sums: Buffer, flags: Buffer, queue: Buffer, owners: Buffer, blank: Any
) -> None:
    """Line up the sum of column `j`, or a blank if that has been done, and clear it."""
    value, flag = sums[j], flags[j]
    queue[at + q], owners[at + q] = value if flag else blank, j | (flag - 1)
    sums[j], flags[j] = zero(sums), 0


@inline
def _take_sum(q: int, j: int, queue: Buffer, sums: Buffer) -> None:
    queue[q], sums[j] = sums[j], zero(sums)


@inline
def _add_and_flag(p: int, j: int, weight: Any, values: Buffer, sums: Buffer, flags: Buffer) -> None:
    sums[j], flags[j] = fma(values[p], weight, sums[j]), 1


@kernel
def _reserve(first: int, last: int, thread: int, weights: Buffer, k: int, counts: Buffer) -> None:
    for i in range(first, last):
        products = weights[i + 1] - weights[i]
        counts[i] = products if products < k else k


@kernel
def _close_up(
    first: int,
    last: int,
    thread: int,
    starts: Buffer,
    counts: Buffer,
    indices: Buffer,
    words: Buffer,
    index_shape: Shape,
    shape: Shape,
) -> None:
    """Move the rows together, in place, where they kept fewer entries than they had room for."""
    q = 0
    for i in range(len(counts)):
        p, n = starts[i], counts[i]
        if p != q:
            move(indices, p, indices, q, n, index_shape)
            move(words, p, words, q, n, shape)
        starts[i] = q
        q += n
    starts[len(counts)] = q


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
    bounds: Buffer,
    threads: int,
    columns: int,
    all_sums: Buffer,
    all_flags: Buffer,
    queues: Buffer,
    all_owners: Buffer,
    all_best: Buffer,
    all_where: Buffer,
    counting: Buffer,
    heavy: bool,
    block: Shape,
    scan: Shape | None,
    part: Shape,
    index_shape: Shape,
    few: Shape,
    few_columns: Shape,
) -> None:
    """Sums must be compared as they will be stored. Wider ones get no `scan`: the queue rounds."""
    sums, flags = share(all_sums, thread, threads), share(all_flags, thread, threads)
    queue, owners = share(queues, thread, threads), share(all_owners, thread, threads)
    best, where = share(all_best, thread, threads), share(all_where, thread, threads)
    floor, positive, blank, nothing = bounds[0], bounds[1], bounds[2], zero(sums)
    for i in range(first, last):
        k, n, start, stop = starts[i + 1] - starts[i], 0, a_indptr[i], a_indptr[i + 1]
        products = weights[i + 1] - weights[i]
        row_indices, row_values = tail(indices, starts[i]), tail(values, starts[i])
        if products <= TOPK_FEW_PRODUCTS:
            firsts = 0  # the products that are the first in their column
            for p in range(start, stop):
                prefetch_met(p, a_indices, b_indptr, b_indices, b_values)
                for q in range(b_indptr[a_indices[p]], b_indptr[a_indices[p] + 1]):
                    j = owners[n] = b_indices[q]
                    firsts, n = firsts | (1 - flags[j]) << n, n + 1
                    _add_and_flag(q, j, a_values[p], b_values, sums, flags)
            for t in range(n):
                j = owners[t]
                queue[t], sums[j], flags[j] = sums[j], nothing, 0
            lanes = firsts & reaching(load(queue, 0, few), splat(few, floor))
            lined_up = queue, owners, few, few_columns
            counts[i] = keep_best_of_few(lanes, k, lined_up, row_indices, row_values)
            continue
        # A positive sum was surely reached, so flags are needed only if too few are positive.
        for flagged in range(int(products <= TOPK_HOPEFUL * k and floor <= nothing), 2 if k else 0):
            for p in range(start, stop):
                prefetch_met(p, a_indices, b_indptr, b_indices, b_values)
                q, end, weight = b_indptr[a_indices[p]], b_indptr[a_indices[p] + 1], a_values[p]
                if heavy:
                    allow_interrupt(end - q)
                if flagged:
                    for_each(_add_and_flag, b_indices, q, end, (weight, b_values, sums, flags))
                else:
                    for_each(add_scaled, b_indices, q, end, (weight, b_values, sums, 0))
            n, queued, left, bar = 0, 0, products, floor if flagged else positive
            if scan is not None and not flagged and products * TOPK_SCANNED > columns:
                left = 0
                for base in range(0, columns, TOPK_QUEUE):
                    some, part_sums = min(columns - base, TOPK_QUEUE), tail(sums, base)
                    n, steps = offer_all(
                        part_sums, counting, base, some, bar, best, where, n, k, block, scan
                    )
                    if heavy:
                        allow_interrupt(steps)
                    for t in range(0, some, BLOCK):
                        store(part_sums, t, BLOCK, splat(block, 0))
            for p in range(start, stop if left else start):
                q, end = b_indptr[a_indices[p]], b_indptr[a_indices[p] + 1]
                while q < end:
                    some = min(end - q, TOPK_QUEUE - queued)
                    if flagged:
                        lined = (queued - q, sums, flags, queue, owners, blank)
                        for_each(_collect, b_indices, q, q + some, lined)
                    else:
                        move(b_indices, q, owners, queued, some, index_shape)
                        for_each(_take_sum, b_indices, q, q + some, (tail(queue, queued - q), sums))
                    q, queued, left = q + some, queued + some, left - some
                    if queued == TOPK_QUEUE or left == 0:
                        store(queue, queued, BLOCK, splat(block, blank))
                        n, steps = offer_all(
                            queue, owners, 0, queued, bar, best, where, n, k, block, part
                        )
                        if heavy:
                            allow_interrupt(steps)
                        queued = 0
            if n == k or floor > nothing:
                break
        counts[i] = n
        write_in_order(n, best, where, row_indices, row_values, sums, owners, heavy, index_shape)
