"""SpGEMM on bitmask blocks, for a `b` whose columns lie in clusters, as they do in meshes.

Each row of `b` is compressed into blocks. A block stands for an aligned run of as many columns as a
vector has lanes. It is one word: the number of the run, above 16 bits that tell which of its
columns are stored. One vector operation then adds a whole block to the sparse accumulator.

Where a row of `a` has the same columns as the previous one, so does the output row, and its pattern
is copied.
"""

from typing import NamedTuple

import numpy as np

from sparsa.backends.cpu.kernels.csr import Csr
from sparsa.backends.cpu.kernels.spgemm.problem import Operands, Problem
from sparsa.backends.cpu.kernels.spgemm.spa import (
    Spa,
    allocate_spas,
    drain,
    drain_columns,
    spa_of,
    upper_levels,
)
from sparsa.backends.cpu.kernels.structure.similar_rows import follows
from sparsa.backends.cpu.runtime.buffers import Array, Buffer, share, tail
from sparsa.backends.cpu.runtime.interrupts import allow_interrupt
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.backends.cpu.simd.access import load, load_packed, store
from sparsa.backends.cpu.simd.arithmetic import fma
from sparsa.backends.cpu.simd.bits import ones
from sparsa.backends.cpu.simd.comparing import blend
from sparsa.backends.cpu.simd.vectors import Shape, shape_for, size, splat
from sparsa.dense.dtypes import BYTE, INT64
from sparsa.host.memory import empty, scratch

MASK = 0xFFFF  # the bits of a block that tell its columns


class _Blocks(NamedTuple):
    """Row `k` of `b` has the blocks `words[b.indptr[k]:ends[k]]`."""

    words: Array
    ends: Array


class Bitmask:
    """The symbolic and the numeric phase."""

    def __init__(self, problem: Problem) -> None:
        b = Csr(problem.b.indptr, problem.b.indices)
        rows, nnz = len(b.indptr) - 1, len(b.indices)
        self.problem, self.index_shape = problem, shape_for(problem.a.indices.dtype)
        self.blocks = _Blocks(empty((nnz + 1,), INT64), empty((rows,), b.indptr.dtype))
        _compress(rows, b.indptr, 2 * (nnz + rows), b, self.blocks, problem.lanes.bit_length() - 1)

    def count(self, indptr: np.ndarray) -> None:
        problem, threads = self.problem, self.problem.threads
        stamps = scratch(threads, problem.columns // problem.lanes + 1, INT64, zeroed=True)
        arguments = problem.patterns, self.blocks, stamps, indptr, self.index_shape
        _count(problem.rows, problem.weights, problem.work, *arguments, threads=threads)

    def fill(self, out: Csr, longest: int) -> None:
        problem, lanes = self.problem, self.problem.lanes
        shapes = self.index_shape, shape_for(problem.dtype, lanes), shape_for(BYTE, lanes)
        arguments = problem.operands, self.blocks, allocate_spas(problem, longest), out, *shapes
        _fill(problem.rows, problem.weights, problem.work, *arguments, threads=problem.threads)


@kernel
def _compress(first: int, last: int, thread: int, b: Csr, blocks: _Blocks, shift: int) -> None:
    """Turn the rows of `b` into blocks of `1 << shift` columns."""
    for k in range(first, last):
        q, block = b.indptr[k] - 1, -1
        for p in range(b.indptr[k], b.indptr[k + 1]):
            number = b.indices[p] >> shift
            new = number != block >> 16
            q += new
            block = (number << 16 if new else block) | 1 << b.indices[p] - (number << shift)
            blocks.words[q] = block
        blocks.ends[k] = q + 1


@kernel
def _count(
    first: int,
    last: int,
    thread: int,
    operands: Operands,
    blocks: _Blocks,
    all_stamps: Buffer,
    indptr: Buffer,
    index_shape: Shape,
) -> None:
    """Each run of columns has a stamp: the last row that reached it, above the mask seen so far."""
    a, spans, stamps = operands.a, operands.spans, share(all_stamps, thread, operands.threads)
    for i in range(first, last):
        if i > first and follows(a.indptr, a.indices, i, 0, index_shape):
            indptr[i + 1] = indptr[i]
            continue
        count, stamp = 0, i << 16
        next_start = spans[2 * a.indptr[i]]
        for p in range(a.indptr[i], a.indptr[i + 1]):
            start, next_start = next_start, spans[2 * p + 2]
            next_block, stop = blocks.words[start], blocks.ends[a.indices[p]]
            allow_interrupt(stop - start)
            for q in range(start, stop):
                block, next_block = next_block, blocks.words[q + 1]
                seen = stamps[block >> 16]
                seen = seen if seen & ~MASK == stamp else stamp
                count += ones(block & MASK & ~seen)
                stamps[block >> 16] = seen | block & MASK
        indptr[i + 1] = count


@kernel
def _fill(
    first: int,
    last: int,
    thread: int,
    operands: Operands,
    blocks: _Blocks,
    spas: Spa,
    out: Csr,
    index_shape: Shape,
    shape: Shape,
    flag_shape: Shape,
) -> None:
    """Starts and blocks are read one step early, so that no load waits for the stores before it."""
    a, b, spans = operands.a, operands.b, operands.spans
    spa = spa_of(spas, thread, operands.threads)
    middle, top = upper_levels(spa)
    for i in range(first, last):
        start, count = out.indptr[i], out.indptr[i + 1] - out.indptr[i]
        if count == 0:
            continue
        repeats = i > first and follows(a.indptr, a.indices, i, 0, index_shape)
        next_place = spans[2 * a.indptr[i]]
        for p in range(a.indptr[i], a.indptr[i + 1]):
            place, next_place = next_place, spans[2 * p + 2]
            next_block, stop = blocks.words[place], blocks.ends[a.indices[p]]
            if out.values is not None:
                scale = a.values[p]
            allow_interrupt(stop - place)
            for q in range(place, stop):
                block, next_block = next_block, blocks.words[q + 1]
                j = (block >> 16) * size(shape)
                if not repeats:
                    flags = blend(block, splat(flag_shape, 1), load(spa.flags, j, flag_shape))
                    store(spa.flags, j, size(shape), flags)
                    middle[j >> 6] = top[j >> 12] = 1
                if out.values is not None:
                    old = load(spa.sums, j, shape)
                    new = fma(scale, load_packed(b.values, place, block, old), old)
                    store(spa.sums, j, size(shape), blend(block, new, old))
                    place += ones(block & MASK)
        if repeats:
            drain_columns(tail(out.indices, start - count), count, spa.sums, out, start)
        else:
            drain(spa, count, out, start)
