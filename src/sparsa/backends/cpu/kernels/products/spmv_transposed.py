"""The transpose of a sparse matrix times a vector, without transposing the matrix.

Reading `values` in the transpose's order would miss the cache at nearly every entry. Instead each
thread goes through a block of entries in stored order and adds them into private sums, which are
then added up.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.precision import (
    columns_need_double,
    double_of,
)
from sparsa.backends.cpu.kernels.structure.indptr import csr_to_coo
from sparsa.backends.cpu.runtime.buffers import Array, Buffer, tail
from sparsa.backends.cpu.runtime.interrupts import allow_interrupt
from sparsa.backends.cpu.runtime.kernel import inline, kernel, threads_for
from sparsa.backends.cpu.runtime.loops import for_each
from sparsa.backends.cpu.simd.access import load, store
from sparsa.backends.cpu.simd.arithmetic import add, fma
from sparsa.backends.cpu.simd.vectors import Shape, shape_for, size, splat
from sparsa.dense.dtypes import accumulator
from sparsa.host.memory import allocator
from sparsa.host.threads import get_num_threads
from sparsa.primitives.layouts import Layout
from sparsa.tuning import INTERRUPT_STRETCH


class _Entries(NamedTuple):
    """The pattern that is transposed. If its rows are short, each entry is told its row."""

    indptr: Array
    rows: Array
    indices: Array


class _Block(NamedTuple):
    """The work of one thread. Kernels read blocks as the rows of an array."""

    start: int  # its range of entries, or of rows if the entries have no `rows`
    stop: int
    low: int  # the range of columns that it reaches, in whole vectors
    high: int
    origin: int  # where its sum for column 0 would be


_BLOCK_WORDS = len(_Block._fields)


def plan_scattering(
    layout: Layout, dtype: np.dtype
) -> Callable[[np.ndarray, np.ndarray], np.ndarray] | None:
    """If `layout` is a transpose, its product as a function of the values and the vector."""
    source = layout.source
    if source is None or source.order is not None:
        return None
    nnz, columns, indptr = source.nnz, layout.count, source.indptr
    rows = None if nnz > tuning.SPMV_TRANSPOSED_ROW * source.count else csr_to_coo(indptr, nnz)
    entries, is_widened = _Entries(indptr, rows, source.indices), columns_need_double(source, dtype)
    exact = double_of(dtype) if is_widened else accumulator(dtype)
    shape, collected = shape_for(exact), exact if is_widened else dtype
    allocate = allocator(columns * dtype.itemsize)
    vectors = -(-columns // shape.vector.size)
    divided: dict[int, tuple[np.ndarray, int]] = {}

    def product(values: np.ndarray, x: np.ndarray) -> np.ndarray:
        threads = get_num_threads()
        if threads not in divided:
            divided[threads] = _divide(entries, columns, shape.vector.size)
        blocks, length = divided[threads]
        sums = allocate((length,), exact)
        _scatter(len(blocks), None, 2 * nnz, blocks, entries, values, x, sums, shape)
        if len(blocks) == 1 and length >= columns and exact is dtype:
            return sums[:columns]
        out = allocate((columns,), collected)
        _collect(vectors, None, length // 8, blocks, sums, out, shape)
        return out if collected is dtype else out.astype(dtype)

    return product


def _divide(entries: _Entries, columns: int, lanes: int) -> tuple[np.ndarray, int]:
    """The blocks, and the length of all their sums together."""
    indptr, indices, by_rows = entries.indptr, entries.indices, entries.rows is None
    nnz = len(indices)
    count = min(threads_for(nnz), nnz // (columns + 1) + 1 + (2 * nnz > columns))
    if count == 1:
        length = -(-columns // lanes) * lanes
        whole = _Block(0, len(indptr) - 1 if by_rows else nnz, 0, length, 0)
        return np.array([whole], np.int64), length
    cuts = [nnz * k // count for k in range(count + 1)]
    if by_rows:
        cuts = np.searchsorted(indptr, cuts).tolist()
    blocks, length = [], 0
    for start, stop in itertools.pairwise(cuts):
        reached = indices[indptr[start] : indptr[stop]] if by_rows else indices[start:stop]
        if len(reached):
            low, high = int(reached.min()) & -lanes, (int(reached.max()) & -lanes) + lanes
            blocks.append(_Block(start, stop, low, high, length - low))
            length += high - low
    return np.array(blocks, np.int64), length


@inline
def _block(blocks: Buffer, b: int) -> _Block:
    row = tail(blocks, b * _BLOCK_WORDS)
    return _Block(row[0], row[1], row[2], row[3], row[4])


@inline
def _add_entry(
    p: int, j: int, rows: Buffer, values: Buffer, x: Buffer, sums: Buffer, at: int
) -> None:
    sums[at + j] = fma(values[p], x[rows[p]], sums[at + j])


@inline
def add_scaled(p: int, j: int, weight: float, values: Buffer, sums: Buffer, at: int) -> None:
    """Add `weight` times entry `p` into column `j` of the dense `sums`, which start `at`."""
    sums[at + j] = fma(values[p], weight, sums[at + j])


@kernel
def _scatter(
    first: int,
    last: int,
    thread: int,
    blocks: Buffer,
    entries: _Entries,
    values: Buffer,
    x: Buffer,
    sums: Buffer,
    shape: Shape,
) -> None:
    indptr, rows, indices = entries.indptr, entries.rows, entries.indices
    for b in range(first, last):
        block = _block(blocks, b)
        at = block.origin
        for j in range(block.low, block.high, size(shape)):
            store(sums, at + j, size(shape), splat(shape, 0))
        if rows is None:
            for i in range(block.start, block.stop):
                for_each(add_scaled, indices, indptr[i], indptr[i + 1], (x[i], values, sums, at))
                allow_interrupt(indptr[i + 1] - indptr[i])
        else:
            for p in range(block.start, block.stop, INTERRUPT_STRETCH):
                stop = min(p + INTERRUPT_STRETCH, block.stop)
                for_each(_add_entry, indices, p, stop, (rows, values, x, sums, at))
                allow_interrupt(stop - p)


@kernel
def _collect(
    first: int, last: int, thread: int, blocks: Buffer, sums: Buffer, out: Buffer, shape: Shape
) -> None:
    """Add up the sums of all blocks. The items are vectors of `out`."""
    for j in range(first * size(shape), last * size(shape), size(shape)):
        result = splat(shape, 0)
        for b in range(len(blocks) // _BLOCK_WORDS):
            block = _block(blocks, b)
            if block.low <= j < block.high:
                result = add(result, load(sums, block.origin + j, shape))
        store(out, j, len(out) - j, result)
