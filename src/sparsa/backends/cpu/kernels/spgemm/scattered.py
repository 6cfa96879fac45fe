"""SpGEMM where the columns of `b` lie anywhere, as in graphs.

Products are lined up in a short queue and then added in by one flat loop. Short rows go through
the queue many at a time, and are sorted by counting, for each column, those below it.
"""

import numpy as np

from sparsa.backends.cpu.kernels.spgemm.flags import drain, upper_levels, workspace
from sparsa.backends.cpu.kernels.spgemm.product import LOOKAHEAD, Product
from sparsa.backends.cpu.runtime.buffers import Buffer, prefetch, share, tail
from sparsa.backends.cpu.runtime.interrupts import allow_interrupt
from sparsa.backends.cpu.runtime.kernel import inline, kernel
from sparsa.backends.cpu.runtime.loops import for_each
from sparsa.backends.cpu.simd.access import load_some, store
from sparsa.backends.cpu.simd.arithmetic import add, fma
from sparsa.backends.cpu.simd.bits import SLACK
from sparsa.backends.cpu.simd.comparing import rank
from sparsa.backends.cpu.simd.vectors import Shape, shape_for, size, splat
from sparsa.dense.dtypes import index_dtype
from sparsa.host.memory import scratch
from sparsa.primitives.layouts import Layout
from sparsa.tuning import GUSTAVSON_QUEUE, GUSTAVSON_SCANNED, GUSTAVSON_SHORT_ROW


class Scattered:
    """The two passes."""

    def __init__(self, product: Product) -> None:
        p = self.product = product
        columns = p.b.indices.astype(p.index, copy=False)
        queues = scratch(p.threads, 3 * (p.queued + 2 * SLACK), p.index)
        self.operands = (
            p.weights,
            p.a.indptr,
            p.spans,
            columns,
            p.threads,
            queues,
            shape_for(p.index, p.lanes),
        )

    def count(self, counts: np.ndarray) -> None:
        """Write the length of each output row."""
        p = self.product
        stamps = scratch(p.threads, p.columns, index_dtype(p.a.count), zeroed=True)
        _count(
            p.a.count,
            p.weights,
            p.work,
            *self.operands,
            p.columns,
            stamps,
            counts,
            threads=p.threads,
        )

    def fill(self, result: Layout, values: np.ndarray | None, longest: int) -> None:
        """Write the indices of `result`, and its `values`."""
        p = self.product
        _fill(
            *(p.a.count, p.weights, 2 * p.work, *self.operands),
            *(p.a_values, p.b_values, result.indptr, result.indices, values),
            None if values is None else scratch(p.threads, p.queued + 2 * SLACK, p.dtype),
            *workspace(p, longest, values is not None),
            *(shape_for(p.dtype, p.lanes), shape_for(p.index, 2 * p.lanes)),
            threads=p.threads,
        )


@inline
def _short_rows(weights: Buffer, i: int, last: int) -> int:
    """Where the run of short rows from `i` on ends, or no longer fits the queue."""
    limit, most = weights[i] + GUSTAVSON_QUEUE, GUSTAVSON_SHORT_ROW
    while i < last and weights[i + 1] - weights[i] <= most and weights[i + 1] < limit:
        i += 1
    return i


@inline
def _line_up(
    p: int,
    q: int,
    stop: int,
    spans: Buffer,
    b_indices: Buffer,
    queue: Buffer,
    shape: Shape,
    a_values: Buffer,
    b_values: Buffer,
    products: Buffer | None,
    value_shape: Shape,
) -> tuple[int, int, int]:
    """Queue the products of the entries of `a` from `p` to `stop`, the first from `q` on.

    Copying a vector at a time, whatever a row's length, avoids a mispredicted loop for each entry.
    Returns how many are queued, and the `p` and `q` to go on from.
    """
    n = 0
    while p < stop and n < GUSTAVSON_QUEUE:
        count = spans[2 * p + 1] - q
        store(queue, n, size(shape), load_some(b_indices, q, count, splat(shape, 0)))
        prefetch(b_indices, spans[2 * (p + LOOKAHEAD)])
        if products is not None:
            nothing = splat(value_shape, 0)
            terms = fma(a_values[p], load_some(b_values, q, count, nothing), nothing)
            store(products, n, size(shape), terms)
            prefetch(b_values, spans[2 * (p + LOOKAHEAD)])
        if count > size(shape):
            n, q = n + size(shape), q + size(shape)
        else:
            n, p = n + count, p + 1
            q = spans[2 * p]
    return n, p, q


@inline
def _is_new(p: int, j: int, stamps: Buffer, stamp: int) -> bool:
    new = stamps[j] != stamp
    stamps[j] = stamp
    return new


@kernel
def _count(
    first: int,
    last: int,
    thread: int,
    weights: Buffer,
    a_indptr: Buffer,
    spans: Buffer,
    b_indices: Buffer,
    threads: int,
    queues: Buffer,
    shape: Shape,
    columns: int,
    all_stamps: Buffer,
    counts: Buffer,
) -> None:
    """A column's stamp names the last row that reached it, so stamps never need clearing."""
    stamps, queue = share(all_stamps, thread, threads), share(queues, thread, threads)
    p = a_indptr[first]
    q, n, used = spans[2 * p], 0, 0
    for i in range(first, last):
        count, left = 0, weights[i + 1] - weights[i]
        while left:
            if used == n:
                if count == columns:
                    p = a_indptr[i + 1]
                    q = spans[2 * p]
                    break
                n, p, q = _line_up(
                    p, q, a_indptr[last], spans, b_indices, queue, shape, None, None, None, None
                )
                used = 0
                allow_interrupt(n)
            some = left if left < n - used else n - used
            count += for_each(_is_new, queue, used, used + some, (stamps, i + 1))
            used, left = used + some, left - some
        counts[i] = count


@inline
def _enter(
    p: int,
    j: int,
    flags: Buffer,
    middle: Buffer | None,
    top: Buffer,
    queue: Buffer | None,
    ranked: Buffer,
    products: Buffer | None,
    sums: Buffer,
) -> None:
    flags[j] = 1
    if middle is not None:
        middle[j >> 6] = top[j >> 12] = 1
    if queue is not None:
        ranked[j] = queue[p]
    if products is not None:
        sums[j] = add(products[p], sums[j])


@kernel
def _fill(
    first: int,
    last: int,
    thread: int,
    weights: Buffer,
    a_indptr: Buffer,
    spans: Buffer,
    b_indices: Buffer,
    threads: int,
    queues: Buffer,
    shape: Shape,
    a_values: Buffer,
    b_values: Buffer,
    indptr: Buffer,
    indices: Buffer,
    values: Buffer | None,
    all_products: Buffer,
    all_sums: Buffer,
    all_flags: Buffer,
    all_lists: Buffer,
    all_notes: Buffer,
    counting: Buffer,
    line: Shape,
    value_shape: Shape,
    rank_shape: Shape,
) -> None:
    own = share(queues, thread, threads)
    queue, ranks, ranked = share(own, 0, 3), share(own, 1, 3), share(own, 2, 3)
    products = share(all_products, thread, threads)
    sums, flags = share(all_sums, thread, threads), share(all_flags, thread, threads)
    lists, notes = share(all_lists, thread, threads), share(all_notes, thread, threads)
    middle, top = upper_levels(flags, counting)
    i = first
    while i < last:
        end = _short_rows(weights, i, last)
        short, end = end > i, end if end > i else i + 1
        p, stop, length = a_indptr[i], a_indptr[end], weights[end] - weights[i]
        q, lines = spans[2 * p], len(counting) - 1
        scanned = (length >> 6) + 1 if short else lines if length > GUSTAVSON_SCANNED * lines else 0
        while p < stop:
            n, p, q = _line_up(
                p,
                q,
                stop,
                spans,
                b_indices,
                queue,
                shape,
                a_values,
                b_values,
                products,
                value_shape,
            )
            allow_interrupt(n)
            if short:
                # Equal columns of a row get one rank, which then stands in for the column.
                for row in range(i, end):
                    low, high = weights[row] - weights[i], weights[row + 1] - weights[i]
                    rank(queue, low, high, ranks, rank_shape)
                for_each(_enter, ranks, 0, n, (flags, None, None, queue, ranked, products, sums))
            elif scanned:
                for_each(_enter, queue, 0, n, (flags, None, None, None, None, products, sums))
            else:
                for_each(_enter, queue, 0, n, (flags, middle, top, None, None, products, sums))
        start, count = indptr[i], indptr[end] - indptr[i]
        row_indices = tail(indices, start)
        drain(
            scanned,
            count,
            row_indices,
            tail(values, start),
            sums,
            flags,
            lists,
            notes,
            counting,
            line,
        )
        if short:
            for t in range(count):
                row_indices[t] = ranked[row_indices[t]]
        i = end
