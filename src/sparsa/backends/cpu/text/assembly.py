"""From the entries of a matrix, in any order, to compressed rows.

A general sort goes through keys and a permutation, which are larger than the result. This one moves
each entry, and its mirror image, straight to its row, and needs little more than the result.
"""

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.runtime.buffers import Buffer
from sparsa.backends.cpu.runtime.kernel import kernel, threads_for
from sparsa.dense.dtypes import index_dtype
from sparsa.host.memory import require
from sparsa.primitives.layouts import is_increasing

# What an entry at (i, j) off the diagonal also puts at (j, i).
NOTHING, SAME, NEGATED, CONJUGATED = range(4)

# For Shell's sort. Rows shorter than the second gap get a plain insertion sort.
GAPS = np.array([1] + [int(7 * 2.3**k) | 1 for k in range(1, 40)])


def compressed_rows(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray | None, count: int, mirror: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `indptr`, `indices` and `values` of `count` rows, sorted and with repeats summed.

    Without `values`, every entry is 1.0.
    """
    given = len(rows)
    blocks = min(threads_for(given), given // (tuning.ASSEMBLY_ENTRIES_PER_CURSOR * count + 1) + 1)
    bounds = np.arange(blocks + 1) * given // blocks
    cursors = np.zeros((blocks, count), index_dtype(2 * given if mirror else given))
    indptr = np.zeros(count + 1, cursors.dtype)
    entries = bounds, rows, columns, mirror, cursors, count
    _count(blocks, None, 2 * given, *entries)
    _accumulate(1, None, 0, cursors, blocks, indptr)

    nnz = int(indptr[-1])
    require(nnz * (columns.itemsize + (8 if values is None else values.itemsize)), "the matrix")
    indices = np.empty(nnz, columns.dtype)
    placed = None if values is None else np.empty(nnz, values.dtype)
    _place(blocks, None, 4 * nnz, *entries, values, indices, placed)
    del cursors, entries
    if placed is None:
        placed = np.ones(nnz)

    repeats = np.zeros(1, np.int64)
    # Most files are ordered by row or by column, and then the sort need not even be compiled.
    if not is_increasing(indptr, indices):
        _sort(count, indptr, 8 * nnz, indptr, indices, placed, GAPS, repeats)
    if repeats[0]:
        _sum_repeats(1, None, 0, indptr, indices, placed)
        for array in (indices, placed):
            array.resize(int(indptr[-1]), refcheck=False)
    return indptr, indices, placed


@kernel
def _count(
    first: int,
    last: int,
    thread: int,
    bounds: Buffer,
    rows: Buffer,
    columns: Buffer,
    mirror: int,
    counts: Buffer,
    count: int,
) -> None:
    for block in range(first, last):
        for p in range(bounds[block], bounds[block + 1]):
            counts[block * count + rows[p]] += 1
            if mirror:
                counts[block * count + columns[p]] += rows[p] != columns[p]


@kernel
def _accumulate(
    first: int, last: int, thread: int, counts: Buffer, blocks: int, indptr: Buffer
) -> None:
    """Turn each block's count for each row into the place where its entries start."""
    count, p = len(indptr) - 1, 0
    for i in range(count):
        for block in range(blocks):
            counts[block * count + i], p = p, p + counts[block * count + i]
        indptr[i + 1] = p


@kernel
def _place(
    first: int,
    last: int,
    thread: int,
    bounds: Buffer,
    rows: Buffer,
    columns: Buffer,
    mirror: int,
    cursors: Buffer,
    count: int,
    values: Buffer | None,
    indices: Buffer,
    placed: Buffer,
) -> None:
    for block in range(first, last):
        for p in range(bounds[block], bounds[block + 1]):
            i, j = rows[p], columns[p]
            q = cursors[block * count + i]
            cursors[block * count + i], indices[q] = q + 1, j
            if values is not None:
                placed[q] = values[p]
            if (mirror != NOTHING) & (i != j):
                q = cursors[block * count + j]
                cursors[block * count + j], indices[q] = q + 1, i
                if values is not None:
                    value = values[p].conjugate() if mirror == CONJUGATED else values[p]
                    placed[q] = -value if mirror == NEGATED else value


@kernel
def _sort(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    indices: Buffer,
    values: Buffer,
    gaps: Buffer,
    repeats: Buffer,
) -> None:
    """Sort each row in place, and set `repeats` if a row has a column twice."""
    repeated = False
    for i in range(first, last):
        start, stop, level = indptr[i], indptr[i + 1], 0
        while gaps[level + 1] < stop - start:
            level += 1
        while level >= 0:
            gap = gaps[level]
            for p in range(start + gap, stop):
                j, value, q = indices[p], values[p], p
                while q - gap >= start:
                    if indices[q - gap] <= j:
                        repeated |= indices[q - gap] == j
                        break
                    indices[q], values[q] = indices[q - gap], values[q - gap]
                    q -= gap
                indices[q], values[q] = j, value
            level -= 1
    if repeated:
        repeats[0] = 1


@kernel
def _sum_repeats(
    first: int, last: int, thread: int, indptr: Buffer, indices: Buffer, values: Buffer
) -> None:
    """Close up sorted rows in place. Sums carry their rounding errors along."""
    p = q = 0
    for i in range(1, len(indptr)):
        stop = indptr[i]
        while p < stop:
            j, total = indices[p], values[p]
            error = total - total
            p += 1
            while (p < stop) & (indices[p - (p == stop)] == j):
                before, total = total, total + values[p]
                added = total - before
                error += (before - (total - added)) + (values[p] - added)
                p += 1
            indices[q], values[q] = j, total + error if (error == error) & (error != 0) else total
            q += 1
        indptr[i] = q
