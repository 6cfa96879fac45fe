"""One-phase SpGEMM, for output rows whose many products fall on a few columns that lie together.

A symbolic phase would take nearly as long as the numeric one, while the result is cheap to copy. So
each row is computed at once into a staging area, whose size is estimated from a sample, and is then
copied to the result. A row that does not fit in the staging area is computed a second time.
"""

from typing import NamedTuple

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.csr import Csr
from sparsa.backends.cpu.kernels.spgemm.problem import Operands, Problem, prefetch_row
from sparsa.backends.cpu.kernels.spgemm.sampling import Sample
from sparsa.backends.cpu.kernels.spgemm.spa import drain_columns
from sparsa.backends.cpu.runtime.buffers import Array, Buffer, share
from sparsa.backends.cpu.runtime.interrupts import allow_interrupt
from sparsa.backends.cpu.runtime.kernel import inline, kernel
from sparsa.backends.cpu.simd.access import move, store
from sparsa.backends.cpu.simd.arithmetic import fma
from sparsa.backends.cpu.simd.bits import SLACK, list_bits, ones, set_flags
from sparsa.backends.cpu.simd.vectors import Shape, shape_for, splat
from sparsa.dense.dtypes import BYTE, INT64
from sparsa.host.memory import empty, scratch
from sparsa.tuning import ONE_PHASE_STRETCH

UNIT = 256  # the staging area has room for `quota` entries for every so many products


class _Scratch(NamedTuple):
    """A sparse accumulator with a single level of flags, in one thread or in each of them."""

    sums: Array
    flags: Array
    masks: Array  # for each line of 64 flags that has any set: those as bits, and its first column
    stamps: Array  # for each stretch of columns: the last wide row that reached it
    columns: Array  # of the current row, in order
    line: Shape


class OnePhase:
    """`count` computes the rows, and `fill` copies them."""

    def __init__(self, problem: Problem, sample: Sample) -> None:
        self.problem, self.quota = problem, UNIT
        if problem.products > tuning.ONE_PHASE_ROOMY_PRODUCTS and sample.products:
            needed = int(tuning.ONE_PHASE_SPARE * UNIT * sample.entries / sample.products) + 1
            self.quota = min(needed, UNIT)
        threads, columns, lines = problem.threads, problem.columns, (problem.columns >> 6) + 1
        symbolic = problem.value_dtype is None
        self.places = empty((problem.rows,), INT64)
        self.scratch = _Scratch(
            None if symbolic else scratch(threads, columns, problem.dtype, zeroed=True),
            scratch(threads, 64 * lines, BYTE, zeroed=True),
            scratch(threads, 2 * lines + 2, INT64),
            scratch(threads, columns // ONE_PHASE_STRETCH + 1, INT64, zeroed=True),
            scratch(threads, min(columns, problem.heaviest) + SLACK, problem.index),
            shape_for(BYTE),
        )

    def count(self, indptr: np.ndarray) -> None:
        problem, length = self.problem, self.problem.products * self.quota // UNIT
        values = None if problem.value_dtype is None else empty((length,), problem.value_dtype)
        self.staged = Csr(indptr, empty((length,), problem.index), values)
        self._compute_rows(self.staged, self.quota)

    def fill(self, out: Csr, longest: int) -> None:
        rows, places = self.problem.rows, self.places
        value_shape = None if out.values is None else shape_for(out.values.dtype)
        arguments = self.staged, places, out, shape_for(out.indices.dtype), value_shape
        _copy_staged(rows, out.indptr, len(out.indices) // 2 + rows, *arguments)
        if self.quota < UNIT and places.min() < 0:
            self._compute_rows(out, 0)

    def _compute_rows(self, out: Csr, quota: int) -> None:
        problem = self.problem
        arguments = problem.operands, self.scratch, self.places, out, quota
        _compute(problem.rows, problem.weights, problem.work, *arguments, threads=problem.threads)


@inline
def _accumulate_row(a: Csr, i: int, b: Csr, spa: _Scratch) -> tuple[int, int]:
    """Add up output row `i`. Returns its first and its last column."""
    low, high = len(spa.flags), 0
    for p in range(a.indptr[i], a.indptr[i + 1]):
        q, stop = b.indptr[a.indices[p]], b.indptr[a.indices[p] + 1]
        prefetch_row(a, p, b)
        allow_interrupt(stop - q)
        if q < stop:
            j = b.indices[q]
            low = min(low, j)
            if spa.sums is not None:
                scale = a.values[p]
            while q < stop:
                j = b.indices[q]
                if spa.sums is not None:
                    spa.sums[j] = fma(b.values[q], scale, spa.sums[j])
                spa.flags[j] = 1
                q += 1
            high = max(high, j)
    return low, high


@inline
def _list_columns(operands: Operands, i: int, low: int, high: int, spa: _Scratch) -> int:
    """List and clear the flags of output row `i`, from `low` to `high`. Returns their number."""
    a, b, masks = operands.a, operands.b, spa.masks
    wide = high - low > ONE_PHASE_STRETCH * (operands.weights[i + 1] - operands.weights[i])
    step = len(spa.flags)
    # Wide rows are rare, or the sample would have ruled this method out. But scanning all the flags
    # of one could take very long, so the stretches that it does not reach are skipped.
    if wide:
        low, step = low & -ONE_PHASE_STRETCH, ONE_PHASE_STRETCH
        for p in range(a.indptr[i], a.indptr[i + 1]):
            for q in range(b.indptr[a.indices[p]], b.indptr[a.indices[p] + 1]):
                spa.stamps[b.indices[q] // ONE_PHASE_STRETCH] = i + 1
    n = count = 0
    while low <= high:
        if not wide or spa.stamps[low // ONE_PHASE_STRETCH] == i + 1:
            for base in range(low & -64, min(low + step, high + 1), 64):
                bits = set_flags(spa.flags, base)
                masks[n], masks[n + 1] = bits, base
                n += 2 * (bits != 0)
        low += step
    for t in range(0, n, 2):
        bits, base = masks[t], masks[t + 1]
        store(spa.flags, base, 64, splat(spa.line, 0))
        list_bits(spa.columns, count, bits, base)
        count += ones(bits)
    return count


@kernel
def _compute(
    first: int,
    last: int,
    thread: int,
    operands: Operands,
    spas: _Scratch,
    places: Buffer,
    out: Csr,
    quota: int,
) -> None:
    """With a `quota`, compute all rows into the staging area `out`, one after another.

    The length of row `i` goes to `out.indptr[i + 1]`, and its start to `places[i]`, or -1 if it did
    not fit. With a `quota` of 0, compute the rows that did not fit into the final result `out`.
    """
    weights, threads = operands.weights, operands.threads
    sums, flags = share(spas.sums, thread, threads), share(spas.flags, thread, threads)
    masks, stamps = share(spas.masks, thread, threads), share(spas.stamps, thread, threads)
    spa = _Scratch(sums, flags, masks, stamps, share(spas.columns, thread, threads), spas.line)
    place, limit = weights[first] * quota // UNIT, weights[last] * quota // UNIT
    for i in range(first, last):
        if not quota:
            if places[i] >= 0:
                continue
            place, limit = out.indptr[i], out.indptr[i + 1]
        count = 0
        if weights[i + 1] > weights[i]:
            low, high = _accumulate_row(operands.a, i, operands.b, spa)
            count = _list_columns(operands, i, low, high, spa)
        fits = place + count <= limit
        if quota:
            out.indptr[i + 1], places[i] = count, place if fits else -1
        if fits:
            drain_columns(spa.columns, count, sums, out, place)
            place += count
        elif out.values is not None:
            for t in range(count):
                sums[spa.columns[t]] = 0


@kernel
def _copy_staged(
    first: int,
    last: int,
    thread: int,
    staged: Csr,
    places: Buffer,
    out: Csr,
    index_shape: Shape,
    value_shape: Shape,
) -> None:
    """Copy the `staged` rows from their `places`. Those that lie together are copied in one go."""
    i = first
    while i < last:
        place, start = places[i], out.indptr[i]
        i += 1
        if place >= 0:
            while i < last and places[i] - place == out.indptr[i] - start:
                i += 1
            move(staged.indices, place, out.indices, start, out.indptr[i] - start, index_shape)
            if out.values is not None:
                move(staged.values, place, out.values, start, out.indptr[i] - start, value_shape)
