"""Gustavson's SpGEMM, the general method, for columns that lie anywhere, as they do in graphs.

Products are first copied into a short queue, and one flat loop then adds them to the sparse
accumulator. This avoids a mispredicted loop over each short row of `b`.

Short output rows go through the queue many at a time. Each of their columns is replaced by its rank
within the row, so all of them fit one small stretch of the accumulator and are drained together.
"""

from typing import NamedTuple

import numpy as np

from sparsa.backends.cpu.kernels.csr import Csr
from sparsa.backends.cpu.kernels.spgemm.problem import LOOKAHEAD, Operands, Problem
from sparsa.backends.cpu.kernels.spgemm.spa import Spa, allocate_spas, drain, spa_of, upper_levels
from sparsa.backends.cpu.runtime.buffers import Array, Buffer, prefetch, share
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
from sparsa.tuning import GUSTAVSON_QUEUE, GUSTAVSON_SHORT_ROW


class _Queue(NamedTuple):
    """Products that wait for the accumulator, in one thread or in each of them."""

    columns: Array
    index_shape: Shape
    values: Array = None
    value_shape: Shape | None = None


class Gustavson:
    """The symbolic and the numeric phase."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.length = problem, problem.queued + 2 * SLACK
        columns = scratch(problem.threads, self.length, problem.index)
        self.queues = _Queue(columns, shape_for(problem.index, problem.lanes))

    def count(self, indptr: np.ndarray) -> None:
        problem, threads = self.problem, self.problem.threads
        stamps = scratch(threads, problem.columns, index_dtype(problem.rows), zeroed=True)
        arguments = problem.patterns, self.queues, stamps, indptr
        _count(problem.rows, problem.weights, problem.work, *arguments, threads=threads)

    def fill(self, out: Csr, longest: int) -> None:
        problem, threads, queues = self.problem, self.problem.threads, self.queues
        lanes = problem.lanes
        if out.values is not None:
            values = scratch(threads, self.length, problem.dtype)
            queues = _Queue(*queues[:2], values, shape_for(problem.dtype, lanes))
        ranks = (
            scratch(threads, 2 * self.length, problem.index),
            shape_for(problem.index, 2 * lanes),
        )
        arguments = problem.operands, queues, allocate_spas(problem, longest), *ranks, out
        _fill(problem.rows, problem.weights, 2 * problem.work, *arguments, threads=threads)


@inline
def _queue_of(queues: _Queue, thread: int, threads: int) -> _Queue:
    columns, values = share(queues.columns, thread, threads), share(queues.values, thread, threads)
    return _Queue(columns, queues.index_shape, values, queues.value_shape)


@inline
def _enqueue(operands: Operands, p: int, q: int, stop: int, queue: _Queue) -> tuple[int, int, int]:
    """Fill the `queue` with the products of the entries of `a` from `p` to `stop`.

    The first is that with entry `q` of `b`. Each step copies one vector, whatever the length of the
    row of `b`. Returns how many products are queued, and the `p` and `q` to continue from.
    """
    a, b, spans = operands.a, operands.b, operands.spans
    n, lanes = 0, size(queue.index_shape)
    while p < stop and n < GUSTAVSON_QUEUE:
        count = spans[2 * p + 1] - q
        store(queue.columns, n, lanes, load_some(b.indices, q, count, splat(queue.index_shape, 0)))
        prefetch(b.indices, spans[2 * (p + LOOKAHEAD)])
        if queue.values is not None:
            zeros = splat(queue.value_shape, 0)
            terms = fma(a.values[p], load_some(b.values, q, count, zeros), zeros)
            store(queue.values, n, lanes, terms)
            prefetch(b.values, spans[2 * (p + LOOKAHEAD)])
        if count > lanes:
            n, q = n + lanes, q + lanes
        else:
            n, p = n + count, p + 1
            q = spans[2 * p]
    return n, p, q


@inline
def _is_new(t: int, j: int, stamps: Buffer, stamp: int) -> bool:
    new = stamps[j] != stamp
    stamps[j] = stamp
    return new


@kernel
def _count(
    first: int,
    last: int,
    thread: int,
    operands: Operands,
    queues: _Queue,
    all_stamps: Buffer,
    indptr: Buffer,
) -> None:
    """The stamp of a column names the last row that reached it, so stamps never need clearing."""
    a, weights, spans = operands.a, operands.weights, operands.spans
    stamps = share(all_stamps, thread, operands.threads)
    queue = _queue_of(queues, thread, operands.threads)
    p = a.indptr[first]
    q, queued, used = spans[2 * p], 0, 0
    for i in range(first, last):
        count, left = 0, weights[i + 1] - weights[i]
        while left:
            if used == queued:
                if count == operands.columns:  # the row is full, so its other products add nothing
                    p = a.indptr[i + 1]
                    q = spans[2 * p]
                    break
                queued, p, q = _enqueue(operands, p, q, a.indptr[last], queue)
                used = 0
                allow_interrupt(queued)
            n = min(left, queued - used)
            count += for_each(_is_new, queue.columns, used, used + n, (stamps, i + 1))
            used, left = used + n, left - n
        indptr[i + 1] = count


@inline
def _end_of_short_rows(weights: Buffer, i: int, last: int) -> int:
    """The first row from `i` on that is not short, or that would overflow the queue."""
    limit, most = weights[i] + GUSTAVSON_QUEUE, GUSTAVSON_SHORT_ROW
    while i < last and weights[i + 1] - weights[i] <= most and weights[i + 1] < limit:
        i += 1
    return i


@inline
def _accumulate(t: int, j: int, queue: _Queue, spa: Spa, column_of_rank: Buffer | None) -> None:
    """Add queued product `t` at `j`, which is its column or, given `column_of_rank`, its rank."""
    middle, top = upper_levels(spa)
    spa.flags[j] = middle[j >> 6] = top[j >> 12] = 1
    if column_of_rank is not None:
        column_of_rank[j] = queue.columns[t]
    if queue.values is not None:
        spa.sums[j] = add(queue.values[t], spa.sums[j])


@kernel
def _fill(
    first: int,
    last: int,
    thread: int,
    operands: Operands,
    queues: _Queue,
    spas: Spa,
    all_ranks: Buffer,
    rank_shape: Shape,
    out: Csr,
) -> None:
    a, weights, threads = operands.a, operands.weights, operands.threads
    queue, spa = _queue_of(queues, thread, threads), spa_of(spas, thread, threads)
    ranks = share(all_ranks, 2 * thread, 2 * threads)
    column_of_rank = share(all_ranks, 2 * thread + 1, 2 * threads)
    i = first
    while i < last:
        # Each round does the rows from `i` to `end`: several short ones, or a single long one.
        end = _end_of_short_rows(weights, i, last)
        short, end = end > i, max(end, i + 1)
        p, stop = a.indptr[i], a.indptr[end]
        q = operands.spans[2 * p]
        while p < stop:
            n, p, q = _enqueue(operands, p, q, stop, queue)
            allow_interrupt(n)
            if short:
                for row in range(i, end):
                    low, high = weights[row] - weights[i], weights[row + 1] - weights[i]
                    rank(queue.columns, low, high, ranks, rank_shape)
                for_each(_accumulate, ranks, 0, n, (queue, spa, column_of_rank))
            else:
                for_each(_accumulate, queue.columns, 0, n, (queue, spa, None))
        drain(spa, out.indptr[end] - out.indptr[i], out, out.indptr[i])
        if short:
            for p in range(out.indptr[i], out.indptr[end]):
                out.indices[p] = column_of_rank[out.indices[p]]
        i = end
