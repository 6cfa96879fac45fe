"""Top-k SpGEMM, which keeps the `k` largest entries of each output row as soon as it is summed.

A row is summed in a dense accumulator, and its sums then pass through the heap of `ranking`.

A sum of 0 may belong to a column that the row never reached, and telling the two apart takes a flag
for each column. A positive sum needs none. So a row with many products is first tried without
flags, and is summed again with them only if fewer than `k` of its sums are positive.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from sparsa.backends.cpu.kernels.copying import WORDS
from sparsa.backends.cpu.kernels.csr import Csr
from sparsa.backends.cpu.kernels.precision import widened
from sparsa.backends.cpu.kernels.spgemm.problem import Operands, Problem, needs_double, prefetch_row
from sparsa.backends.cpu.kernels.spgemm.ranking import (
    BLOCK,
    Entries,
    push_all,
    write_best_of_few,
    write_by_column,
)
from sparsa.backends.cpu.kernels.spgemm.spa import add_product
from sparsa.backends.cpu.kernels.structure.indptr import running_total
from sparsa.backends.cpu.runtime.buffers import Array, Buffer, share, tail, zero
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


class _Plan(NamedTuple):
    """The constants of the kernel."""

    bounds: (
        Array  # the floor; the least positive value that reaches it; a blank that beats no value
    )
    counting: Array  # 0, 1, 2 and so on, as the columns of a stretch of the accumulator
    heavy: bool
    block: Shape
    part: Shape
    scan: Shape | None  # None if sums are wider than values, and must be rounded before comparing
    index: Shape
    few: Shape
    few_columns: Shape


class _Scratch(NamedTuple):
    """The space of one thread, or that of all threads. `sums` and `flags` are 0 between rows."""

    sums: Array
    flags: Array
    queue: Entries  # sums on their way to the heap
    heap: Entries


def topk_spgemm(
    a: Layout, a_values: np.ndarray, b: Layout, b_values: np.ndarray, k: int, floor: Any
) -> tuple[Layout, np.ndarray]:
    dtype = a_values.dtype
    if needs_double(a, a_values):
        a_values, b_values = widened(a_values), widened(b_values)
    problem = Problem(a, a_values, b, b_values, with_spans=False)
    weights, index = problem.weights, problem.index
    longest, counts = min(k, problem.columns, problem.heaviest), empty((a.count,), index)
    _bound_lengths(a.count, None, a.count, weights, longest, counts)
    indptr = running_total(counts)
    most = indptr.item(-1)
    require(most * (index.itemsize + dtype.itemsize), f"matmul_topk: up to {most:,} entries")
    indices, values = empty((most,), index), empty((most,), dtype)
    plan = _plan(floor, dtype, problem.dtype, index, problem.heavy)
    space, out = _allocate_scratch(problem, longest, dtype), Csr(indptr, indices, values)
    # Each sum may have to sift through the whole heap, and Ctrl-C must be answered even then.
    work = problem.work * max(2, int(longest).bit_length() - 3)
    _topk(
        a.count, weights, work, problem.operands, plan, space, out, counts, threads=problem.threads
    )
    word = WORDS[dtype.itemsize]
    _compact(1, None, 0, indptr, counts, indices, values.view(word), plan.index, shape_for(word))
    nnz = indptr.item(-1)
    indices, values = indices[:nnz], values[:nnz]
    if 2 * nnz < most:  # or the result would hold on to far more memory than it needs
        indices, values = indices.copy(), values.copy()
    return Layout(indptr, indices, problem.columns), values


@functools.lru_cache(maxsize=16, typed=True)
def _plan(floor: Any, dtype: np.dtype, sum_dtype: np.dtype, index: np.dtype, heavy: bool) -> _Plan:
    if is_floating(dtype):
        positive, blank = np.nextafter(*np.arange(2).astype(dtype)), np.nan
    else:
        positive, blank = 1, 0 if dtype.kind == "b" else np.iinfo(dtype).min
    return _Plan(
        bounds=np.array([floor, max(floor, positive), blank], dtype),
        counting=np.arange(TOPK_QUEUE, dtype=index),
        heavy=heavy,
        block=shape_for(dtype, BLOCK),
        part=shape_for(dtype),
        scan=shape_for(dtype) if dtype == sum_dtype else None,
        index=shape_for(index),
        few=shape_for(dtype, TOPK_FEW_PRODUCTS),
        few_columns=shape_for(index, TOPK_FEW_PRODUCTS),
    )


def _allocate_scratch(problem: Problem, k: int, dtype: np.dtype) -> _Scratch:
    threads, index = problem.threads, problem.index
    queued = min(TOPK_QUEUE, problem.heaviest) + BLOCK
    # The space after the values of the heap serves to estimate the first cutoff.
    heap_values = scratch(threads, k + 2 * TOPK_ESTIMATED + BLOCK, dtype)
    return _Scratch(
        scratch(threads, problem.columns + BLOCK, problem.dtype, zeroed=True),
        scratch(threads, problem.columns, BYTE, zeroed=True),
        Entries(scratch(threads, queued, dtype), scratch(threads, queued, index)),
        Entries(heap_values, scratch(threads, k + BLOCK, index)),
    )


@kernel
def _bound_lengths(
    first: int, last: int, thread: int, weights: Buffer, k: int, out: Buffer
) -> None:
    for i in range(first, last):
        out[i] = min(weights[i + 1] - weights[i], k)


@kernel
def _compact(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    counts: Buffer,
    indices: Buffer,
    words: Buffer,
    index_shape: Shape,
    shape: Shape,
) -> None:
    """Close the gaps, in place, after rows that kept fewer entries than they had room for."""
    q = 0
    for i in range(len(counts)):
        p, n = indptr[i], counts[i]
        if p != q:
            move(indices, p, indices, q, n, index_shape)
            move(words, p, words, q, n, shape)
        indptr[i] = q
        q += n
    indptr[len(counts)] = q


@inline
def _add_and_flag(q: int, j: int, scale: Any, values: Buffer, sums: Buffer, flags: Buffer) -> None:
    sums[j], flags[j] = fma(values[q], scale, sums[j]), 1


@inline
def _queue_few(a: Csr, i: int, b: Csr, space: _Scratch) -> int:
    """Sum output row `i`, and queue for each of its few products the sum in that column.

    Returns a bit for each product that is the first in its column.
    """
    sums, flags, queue = space.sums, space.flags, space.queue
    firsts = n = 0
    for p in range(a.indptr[i], a.indptr[i + 1]):
        prefetch_row(a, p, b)
        for q in range(b.indptr[a.indices[p]], b.indptr[a.indices[p] + 1]):
            j = queue.columns[n] = b.indices[q]
            firsts, n = firsts | (1 - flags[j]) << n, n + 1
            _add_and_flag(q, j, a.values[p], b.values, sums, flags)
    for t in range(n):
        j = queue.columns[t]
        queue.values[t], sums[j], flags[j] = sums[j], zero(sums), 0
    return firsts


@inline
def _accumulate_row(a: Csr, i: int, b: Csr, space: _Scratch, flagged: int, heavy: bool) -> None:
    for p in range(a.indptr[i], a.indptr[i + 1]):
        prefetch_row(a, p, b)
        start, stop, scale = b.indptr[a.indices[p]], b.indptr[a.indices[p] + 1], a.values[p]
        if heavy:
            allow_interrupt(stop - start)
        if flagged:
            arguments = scale, b.values, space.sums, space.flags
            for_each(_add_and_flag, b.indices, start, stop, arguments)
        else:
            for_each(add_product, b.indices, start, stop, (scale, b.values, space.sums))


@inline
def _select_by_scanning(columns: int, k: int, space: _Scratch, plan: _Plan) -> int:
    """Fill the heap with positive sums by reading all `columns`. Returns its size."""
    n, positive, block = 0, plan.bounds[1], plan.block
    for base in range(0, columns, TOPK_QUEUE):
        length, sums = min(columns - base, TOPK_QUEUE), tail(space.sums, base)
        stretch = Entries(sums, plan.counting)
        n, steps = push_all(stretch, length, base, positive, space.heap, n, k, block, plan.scan)
        if plan.heavy:
            allow_interrupt(steps)
        for t in range(0, length, BLOCK):
            store(sums, t, BLOCK, splat(block, 0))
    return n


@inline
def _queue_flagged(q: int, j: int, offset: int, space: _Scratch, blank: Any) -> None:
    """Move the sum in column `j` to the queue or, if it has gone, queue a blank in column -1."""
    value, flag, queue = space.sums[j], space.flags[j], space.queue
    queue.values[offset + q], queue.columns[offset + q] = value if flag else blank, j | (flag - 1)
    space.sums[j], space.flags[j] = zero(space.sums), 0


@inline
def _queue_sum(q: int, j: int, values: Buffer, sums: Buffer) -> None:
    values[q], sums[j] = sums[j], zero(sums)


@inline
def _select_by_revisiting(
    operands: Operands, i: int, k: int, space: _Scratch, plan: _Plan, flagged: int
) -> int:
    """Fill the heap by visiting the column of each product of row `i`. Returns its size."""
    a, b, queue = operands.a, operands.b, space.queue
    floor, blank = plan.bounds[0 if flagged else 1], plan.bounds[2]
    n, queued, left = 0, 0, operands.weights[i + 1] - operands.weights[i]
    for p in range(a.indptr[i], a.indptr[i + 1]):
        q, stop = b.indptr[a.indices[p]], b.indptr[a.indices[p] + 1]
        while q < stop:
            count, offset = min(stop - q, TOPK_QUEUE - queued), queued - q
            if flagged:
                for_each(_queue_flagged, b.indices, q, q + count, (offset, space, blank))
            else:
                move(b.indices, q, queue.columns, queued, count, plan.index)
                values = tail(queue.values, offset)
                for_each(_queue_sum, b.indices, q, q + count, (values, space.sums))
            q, queued, left = q + count, queued + count, left - count
            if queued == TOPK_QUEUE or left == 0:
                store(queue.values, queued, BLOCK, splat(plan.block, blank))
                n, steps = push_all(
                    queue, queued, 0, floor, space.heap, n, k, plan.block, plan.part
                )
                if plan.heavy:
                    allow_interrupt(steps)
                queued = 0
    return n


@inline
def _entries_of(entries: Entries, thread: int, threads: int) -> Entries:
    return Entries(share(entries.values, thread, threads), share(entries.columns, thread, threads))


@kernel
def _topk(
    first: int,
    last: int,
    thread: int,
    operands: Operands,
    plan: _Plan,
    spaces: _Scratch,
    out: Csr,
    counts: Buffer,
) -> None:
    """Write each row into the room that `out` has for it, and its length to `counts`."""
    a, b, threads, columns = operands.a, operands.b, operands.threads, operands.columns
    sums, flags = share(spaces.sums, thread, threads), share(spaces.flags, thread, threads)
    queue = _entries_of(spaces.queue, thread, threads)
    space = _Scratch(sums, flags, queue, _entries_of(spaces.heap, thread, threads))
    floor = plan.bounds[0]
    only_positive = floor > zero(sums)
    for i in range(first, last):
        start, products = out.indptr[i], operands.weights[i + 1] - operands.weights[i]
        k, n = out.indptr[i + 1] - start, 0
        row = Entries(tail(out.values, start), tail(out.indices, start))
        if products <= TOPK_FEW_PRODUCTS:
            eligible = _queue_few(a, i, b, space)
            eligible &= reaching(load(queue.values, 0, plan.few), splat(plan.few, floor))
            counts[i] = write_best_of_few(queue, eligible, k, row, plan.few, plan.few_columns)
            continue
        needs_flags = products <= TOPK_HOPEFUL * k and not only_positive
        for flagged in range(int(needs_flags), 2):
            _accumulate_row(a, i, b, space, flagged, plan.heavy)
            if plan.scan is not None and not flagged and products * TOPK_SCANNED > columns:
                n = _select_by_scanning(columns, k, space, plan)
            else:
                n = _select_by_revisiting(operands, i, k, space, plan, flagged)
            if n == k or only_positive:
                break
        counts[i] = n
        write_by_column(space.heap, n, row, sums, queue.columns, plan.heavy, plan.index)
