"""The transpose of a sparse matrix times a vector, without transposing the matrix.

Reading `values` in the transpose's order would miss the cache at nearly every entry. Instead each
thread goes through a block of entries as they lie and adds them into sums of its own.
"""

import itertools
from collections.abc import Callable

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.products.locality import narrowed
from sparsa.backends.cpu.kernels.structure.indptr import csr_to_coo
from sparsa.backends.cpu.kernels.structure.long_rows import has_long_columns
from sparsa.backends.cpu.runtime.buffers import Buffer, tail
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


def plan_scattering(
    layout: Layout, dtype: np.dtype
) -> Callable[[np.ndarray, np.ndarray], np.ndarray] | None:
    """The product with `layout` as a function of values and vector, if it can be done this way."""
    source = layout.source
    if source is None or source.order is not None:
        return None
    nnz, columns, indptr, indices = source.nnz, layout.count, source.indptr, source.indices
    exact = given = accumulator(dtype)
    if exact.char in "fF" and has_long_columns(source):
        exact = np.promote_types(exact, np.float64)
    rows = None if nnz > tuning.SPMV_TRANSPOSED_ROW * source.count else csr_to_coo(indptr, nnz)
    if nnz > tuning.SPMV_NARROWED_ENTRIES:
        indices = narrowed(indices, columns)
        rows = None if rows is None else narrowed(rows, source.count)
    shape, collected = shape_for(exact), dtype if exact == given else exact
    allocate = allocator(columns * dtype.itemsize)
    stretches = -(-columns // shape.vector.size)
    divided: dict[int, tuple[np.ndarray, int]] = {}

    def plan(values: np.ndarray, x: np.ndarray) -> np.ndarray:
        threads = get_num_threads()
        if threads not in divided:
            divided[threads] = _divide(indptr, indices, columns, rows is None, shape.vector.size)
        blocks, length = divided[threads]
        sums = allocate((length,), exact)
        _scatter(len(blocks), None, 2 * nnz, blocks, indptr, rows, indices, values, x, sums, shape)
        if len(blocks) == 1 and length >= columns and exact is dtype:
            return sums[:columns]
        out = allocate((columns,), collected)
        _collect(stretches, None, length // 8, blocks, sums, out, shape)
        return out if collected is dtype else out.astype(dtype)

    return plan


def _divide(
    indptr: np.ndarray, indices: np.ndarray, columns: int, by_rows: bool, lanes: int
) -> tuple[np.ndarray, int]:
    """The blocks, and the length of all their sums.

    A block is five numbers: its range of rows or entries, the range of columns that it reaches, in
    whole vectors, and where its sum for column 0 would be.
    """
    nnz = len(indices)
    count = min(threads_for(nnz), nnz // (columns + 1) + 1 + (2 * nnz > columns))
    if count == 1:
        length = -(-columns // lanes) * lanes
        return np.array([(0, len(indptr) - 1 if by_rows else nnz, 0, length, 0)], np.int64), length
    cuts = [nnz * k // count for k in range(count + 1)]
    if by_rows:
        cuts = np.searchsorted(indptr, cuts).tolist()
    blocks, length = [], 0
    for start, stop in itertools.pairwise(cuts):
        own = indices[indptr[start] : indptr[stop]] if by_rows else indices[start:stop]
        if len(own):
            low, high = int(own.min()) // lanes * lanes, (int(own.max()) // lanes + 1) * lanes
            blocks.append((start, stop, low, high, length - low))
            length += high - low
    return np.array(blocks, np.int64), length


@inline
def _add_entry(
    p: int, j: int, rows: Buffer, values: Buffer, x: Buffer, sums: Buffer, at: int
) -> None:
    sums[at + j] = fma(values[p], x[rows[p]], sums[at + j])


@inline
def add_scaled(p: int, j: int, weight: float, values: Buffer, sums: Buffer, at: int) -> None:
    """One entry of a scaled sparse row goes into dense `sums`, whose column 0 is `at`."""
    sums[at + j] = fma(values[p], weight, sums[at + j])


@kernel
def _scatter(
    first: int,
    last: int,
    thread: int,
    blocks: Buffer,
    indptr: Buffer,
    rows: Buffer | None,
    indices: Buffer,
    values: Buffer,
    x: Buffer,
    sums: Buffer,
    shape: Shape,
) -> None:
    for b in range(first, last):
        block = tail(blocks, 5 * b)
        at = block[4]
        for j in range(block[2], block[3], size(shape)):
            store(sums, at + j, size(shape), splat(shape, 0))
        if rows is None:
            for i in range(block[0], block[1]):
                for_each(add_scaled, indices, indptr[i], indptr[i + 1], (x[i], values, sums, at))
                allow_interrupt(indptr[i + 1] - indptr[i])
        else:
            for p in range(block[0], block[1], INTERRUPT_STRETCH):
                stop = min(p + INTERRUPT_STRETCH, block[1])
                for_each(_add_entry, indices, p, stop, (rows, values, x, sums, at))
                allow_interrupt(stop - p)


@kernel
def _collect(
    first: int, last: int, thread: int, blocks: Buffer, sums: Buffer, out: Buffer, shape: Shape
) -> None:
    for j in range(first * size(shape), last * size(shape), size(shape)):
        result = splat(shape, 0)
        for b in range(0, len(blocks), 5):
            if blocks[b + 2] <= j < blocks[b + 3]:
                result = add(result, load(sums, blocks[b + 4] + j, shape))
        store(out, j, len(out) - j, result)
