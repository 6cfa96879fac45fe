"""The largest entries of each row of a sparse product, chosen as soon as the row is summed.

A row's products are added into dense sums. The best so far wait in a heap whose root is the worst
of them. A heap's branches are hard to predict, so a bar that is compared with whole vectors of sums
keeps nearly all others away from it.
"""

import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.extending import intrinsic

from sparsa.backends.cpu.kernels.rows import running_total
from sparsa.backends.cpu.kernels.spgemm.product import Product, move, prefetch_met
from sparsa.backends.cpu.kernels.spmv_transposed import add_scaled
from sparsa.backends.cpu.memory import empty, require, scratch
from sparsa.backends.cpu.runtime.bits import exceeds, ones
from sparsa.backends.cpu.runtime.buffers import (
    I64,
    Buffer,
    Emitted,
    share,
    tail,
    zero,
)
from sparsa.backends.cpu.runtime.kernel import inline, kernel
from sparsa.backends.cpu.runtime.loops import for_each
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
from sparsa.dtypes import HALF, is_floating
from sparsa.layout import Layout

BLOCK = 64  # sums that are compared with the bar at once: one for each bit of a word
FEW = 32  # products, up to which a row is ranked by comparing all pairs, with no heap
QUEUE = 2048  # sums that are lined up to be compared, few enough to stay in the nearest cache
ESTIMATED = 128  # the greatest `k` for which a first bar saves more than it costs
HOPEFUL = 4  # products for each of the `k`, from which enough sums are likely to be positive
SCANNED = 8  # columns per product, up to which reading all sums beats revisiting the products
RANKED = 256  # entries, up to which comparing all pairs of columns beats a heap sort

_COUNTING = np.arange(QUEUE, dtype=np.int32)


def topk_spgemm(
    a: Layout, a_values: np.ndarray, b: Layout, b_values: np.ndarray, k: int, floor: Any
) -> tuple[Layout, np.ndarray]:
    dtype = a_values.dtype
    product = Product(a, a_values, b, b_values, spanned=False)
    weights, threads, columns, index = product.weights, product.threads, b.shape[1], product.index
    longest, counts = min(k, columns, product.heaviest), empty((a.count,), index)
    _reserve(a.count, None, a.count, weights, longest, counts)
    starts = running_total(counts)
    most = starts.item(-1)
    require(most * (index.itemsize + dtype.itemsize), f"matmul_topk: up to {most:,} entries")
    indices, values = empty((most,), index), empty((most,), dtype)
    queued = min(QUEUE, product.heaviest) + BLOCK
    # Each sum may have to sink through the whole heap, and Ctrl-C must be answered even then.
    work = product.work * max(2, int(longest).bit_length() - 3)
    _topk(
        *(a.count, weights, work, weights),
        *(a.indptr, a.indices, product.a_values),
        *(b.indptr, b.indices.astype(index, copy=False), product.b_values),
        *(starts, counts, indices, values, _bounds(floor, dtype), threads, columns),
        scratch(threads, columns + BLOCK, product.dtype, zeroed=True),
        scratch(threads, columns, np.dtype(np.uint8), zeroed=True),
        scratch(threads, queued, dtype),
        scratch(threads, queued, index),
        scratch(threads, longest + 2 * ESTIMATED + BLOCK, dtype),
        scratch(threads, longest + BLOCK, index),
        _COUNTING.astype(index, copy=False),
        *(dtype in HALF, shape_for(dtype, BLOCK), shape_for(dtype), shape_for(index)),
        *(shape_for(dtype, FEW), shape_for(index, FEW)),
        threads=threads,
    )
    word = np.dtype(f"i{dtype.itemsize}")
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


def _compare(builder: ir.IRBuilder, vector: Vector, a: ir.Value, b: ir.Value) -> ir.Value:
    if vector.floating:
        return builder.fcmp_ordered(">=", a, b)
    signed = getattr(vector.element, "signed", False)
    return builder.icmp_signed(">=", a, b) if signed else builder.icmp_unsigned(">=", a, b)


@intrinsic
def _greater(_: Any, a: Vector, b: Vector) -> Emitted:
    """The greater of two real numbers in each lane; `b` where either is NaN."""
    return lanewise(lambda at, kind, x, y: at.select(_compare(at, kind, x, y), x, y), a, b)


@intrinsic
def _reaching(_: Any, a: Vector, b: Vector) -> Emitted:
    """The lanes where the real `a` is at least `b`, as the bits of a word."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        bits, (left, right) = I64(0), (cgutils.unpack_tuple(builder, arg) for arg in args)
        for k in range(a.parts):
            found = builder.bitcast(_compare(builder, a, left[k], right[k]), ir.IntType(a.lanes))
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
def _first_bar(sums: Buffer, length: int, k: int, floor: Any, tops: Buffer, part: Shape) -> Any:
    """`floor`, or more if `k` of `sums` reach more: the `k`th of the maxima of about 2k strides."""
    width, bar = (2 * k + size(part) - 1) & -size(part), floor
    for lane in range(0, width, size(part)):
        top = splat(part, floor)
        for t in range(lane, length, width):
            top = _greater(load(sums, t, part), top)
        store(tops, lane, size(part), top)
    for u in range(width):
        own, count = tops[u], 0
        for lane in range(0, width, size(part)):
            count += ones(_reaching(load(tops, lane, part), splat(part, own)))
        bar = own if (count >= k) & (own > bar) else bar
    return bar


@inline
def _select(
    sums: Buffer,
    columns: Buffer,
    offset: int,
    length: int,
    floor: Any,
    best: Buffer,
    where: Buffer,
    n: int,
    k: int,
    block: Shape,
    part: Shape,
) -> int:
    """`_offer` the `sums` that stand a chance. Their `columns` follow `offset`; -1 is a blank."""
    bar = best[0] if n == k else floor
    if n < k and k <= ESTIMATED and 2 * k < length:
        bar = _first_bar(sums, length, k, floor, tail(best, k), part)
    for base in range(0, length, BLOCK):
        bits = _reaching(load(sums, base, block), splat(block, bar))
        while bits:
            t = base + ones(~bits & (bits - 1))
            bits &= bits - 1
            if t < length and columns[t] >= 0:
                n = _offer(best, where, n, k, sums[t], offset + columns[t])
        if n == k:
            bar = best[0]
    return n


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


@inline
def _keep_best(lanes: int, k: int, lined_up: Any, indices: Buffer, values: Buffer) -> int:
    """Write out the best `k` of those sums whose `lanes` are set, and return how many there are."""
    queue, owners, shape, index_shape = lined_up
    sums, columns = load(queue, 0, shape), load(owners, 0, index_shape)
    kept, waiting = lanes, lanes if ones(lanes) > k else 0
    while waiting:
        t = ones(~waiting & (waiting - 1))
        waiting &= waiting - 1
        own, left = splat(shape, queue[t]), ~_reaching(columns, splat(index_shape, owners[t]))
        better = ~_reaching(own, sums) | (_reaching(sums, own) & left)
        kept ^= (ones(lanes & better) >= k) << t
    waiting = kept
    while waiting:
        t = ones(~waiting & (waiting - 1))
        waiting &= waiting - 1
        place = ones(kept & ~_reaching(columns, splat(index_shape, owners[t])))
        indices[place], values[place] = owners[t], queue[t]
    return ones(kept)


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
    half: bool,
    block: Shape,
    part: Shape,
    index_shape: Shape,
    few: Shape,
    few_columns: Shape,
) -> None:
    """Sums in `half` precision must be compared as they will be stored; the queue rounds them."""
    sums, flags = share(all_sums, thread, threads), share(all_flags, thread, threads)
    queue, owners = share(queues, thread, threads), share(all_owners, thread, threads)
    best, where = share(all_best, thread, threads), share(all_where, thread, threads)
    floor, positive, blank, nothing = bounds[0], bounds[1], bounds[2], zero(sums)
    for i in range(first, last):
        k, n, start, stop = starts[i + 1] - starts[i], 0, a_indptr[i], a_indptr[i + 1]
        products = weights[i + 1] - weights[i]
        row_indices, row_values = tail(indices, starts[i]), tail(values, starts[i])
        if products <= FEW:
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
            lanes = firsts & _reaching(load(queue, 0, few), splat(few, floor))
            lined_up = queue, owners, few, few_columns
            counts[i] = _keep_best(lanes, k, lined_up, row_indices, row_values)
            continue
        # A positive sum was surely reached, so flags are needed only if too few are positive.
        for flagged in range(int(products <= HOPEFUL * k and floor <= nothing), 2 if k else 0):
            for p in range(start, stop):
                prefetch_met(p, a_indices, b_indptr, b_indices, b_values)
                q, end, weight = b_indptr[a_indices[p]], b_indptr[a_indices[p] + 1], a_values[p]
                if flagged:
                    for_each(_add_and_flag, b_indices, q, end, (weight, b_values, sums, flags))
                else:
                    for_each(add_scaled, b_indices, q, end, (weight, b_values, sums, 0))
            n, queued, left, bar = 0, 0, products, floor if flagged else positive
            if not (half or flagged) and products * SCANNED > columns:
                left = 0
                for base in range(0, columns, QUEUE):
                    some, part_sums = min(columns - base, QUEUE), tail(sums, base)
                    n = _select(
                        part_sums, counting, base, some, bar, best, where, n, k, block, part
                    )
                    for t in range(0, some, BLOCK):
                        store(part_sums, t, BLOCK, splat(block, 0))
            for p in range(start, stop if left else start):
                q, end = b_indptr[a_indices[p]], b_indptr[a_indices[p] + 1]
                while q < end:
                    some = min(end - q, QUEUE - queued)
                    if flagged:
                        lined = (queued - q, sums, flags, queue, owners, blank)
                        for_each(_collect, b_indices, q, q + some, lined)
                    else:
                        move(b_indices, q, owners, queued, some, index_shape)
                        for_each(_take_sum, b_indices, q, q + some, (tail(queue, queued - q), sums))
                    q, queued, left = q + some, queued + some, left - some
                    if queued == QUEUE or left == 0:
                        store(queue, queued, BLOCK, splat(block, blank))
                        n = _select(queue, owners, 0, queued, bar, best, where, n, k, block, part)
                        queued = 0
            if n == k or floor > nothing:
                break
        counts[i] = n
        if n <= RANKED:
            for t in range(0, n, size(index_shape)):
                some, below = load(where, t, index_shape), splat(index_shape, 0)
                for u in range(n):
                    below = add(below, exceeds(some, where[u]))
                store(owners, t, size(index_shape), below)
            for t in range(n):
                row_indices[owners[t]], row_values[owners[t]] = where[t], best[t]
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
