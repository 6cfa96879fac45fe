"""SpGEMM where so much of `b` is stored that multiplying its zeros costs less than skipping them.

A strip of its columns at a time is made dense. One SpMM of booleans then gives the result's pattern
there, and another its values.
"""

import numpy as np

from sparsa.backends.cpu.kernels.copying import contiguous
from sparsa.backends.cpu.kernels.rows import running_total, search
from sparsa.backends.cpu.kernels.spgemm.product import row_by_row
from sparsa.backends.cpu.kernels.spgemm.survey import BYTE
from sparsa.backends.cpu.kernels.spmm import cached_width, plan_spmm
from sparsa.backends.cpu.memory import empty, require
from sparsa.backends.cpu.runtime.bits import ones
from sparsa.backends.cpu.runtime.buffers import Buffer
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.backends.cpu.runtime.lanes import unequal
from sparsa.backends.cpu.runtime.vectors import Shape, load_some, shape_for, size, splat
from sparsa.dtypes import INT32, INT64
from sparsa.layout import Layout

BOOL = np.dtype(bool)
LONG_ROW = 8  # entries of `a`, from which a row pays for being gone through several times
BYTES_PER_ENTRY = 100  # of dense `b`, up to which this is the fastest method
LEAST_PRODUCTS = 100_000  # pay for its several launches


def is_crowded(a: Layout, a_values: np.ndarray | None, b: Layout) -> bool:
    """Whether this method pays, and no infinity in `a` would meet an absent zero."""
    itemsize = 4 if a_values is None else max(a_values.itemsize, 4)
    return (
        b.count * b.shape[1] * itemsize < BYTES_PER_ENTRY * b.nnz
        and a.nnz > LONG_ROW * max(a.count, b.count)
        and a.nnz * b.nnz > LEAST_PRODUCTS * b.count
        and b.shape[1] < 2**31
        and (a_values is None or bool(np.isfinite(a_values).all()))
    )


def crowded_spgemm(
    a: Layout, a_values: np.ndarray | None, b: Layout, b_values: np.ndarray | None
) -> tuple[Layout, np.ndarray | None]:
    """`spgemm`, by this method."""
    columns, dtype = b.shape[1], BOOL if a_values is None else a_values.dtype
    width = min(columns, cached_width(b.count, dtype))
    padded, strips = (width + 7) & -8, range(0, columns, width)

    def times_strip(left: np.ndarray, right: np.ndarray, start: int) -> np.ndarray:
        x = empty((1, b.count, padded), left.dtype)
        x.view(np.uint8).fill(0)
        work = 2 * b.nnz // len(strips) + 16 * b.count
        _spread(b.count, b.indptr, work, b.indptr, b.indices, right, x, start, width, padded)
        return plan_spmm(a, 1, padded, x.dtype)(left, x, None)

    stored, counts = np.ones(max(a.nnz, b.nnz), BOOL), np.zeros(a.count, INT64)
    reached = [times_strip(stored, stored, start).view(INT64) for start in strips]
    for words in reached:
        _count(a.count, None, words.size + 4 * a.count, words, padded // 8, counts)
    indptr = running_total(counts)
    nnz, cursors = indptr.item(-1), indptr[:-1].copy()
    require(nnz * (4 + dtype.itemsize), f"matmul: a product with {nnz:,} entries")
    indices, values, sums = empty((nnz,), INT32), None, None
    if a_values is not None:
        a_values, b_values, values = (
            contiguous(a_values),
            row_by_row(b, b_values),
            empty((nnz,), dtype),
        )
    for start, words in zip(strips, reached, strict=True):
        if a_values is not None and b_values is not None:
            sums = times_strip(a_values, b_values, start)
        work = 2 * nnz // len(strips) + 16 * a.count
        _keep(
            a.count,
            indptr,
            work,
            words.view(np.uint8),
            sums,
            start,
            padded,
            cursors,
            indices,
            values,
            shape_for(BYTE),
        )
    return Layout(indptr, indices, columns), values


@kernel
def _spread(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    indices: Buffer,
    values: Buffer,
    out: Buffer,
    start: int,
    width: int,
    stride: int,
) -> None:
    """Write the entries in the `width` columns from `start` on into the dense `out`."""
    for k in range(first, last):
        q, stop = indptr[k], indptr[k + 1]
        q = search(indices, q, stop, start) if start else q
        while q < stop and indices[q] < start + width:
            out[k * stride + indices[q] - start] = values[q]
            q += 1


@kernel
def _count(first: int, last: int, thread: int, words: Buffer, width: int, counts: Buffer) -> None:
    for i in range(first, last):
        for t in range(i * width, (i + 1) * width):
            counts[i] += ones(words[t])


@kernel
def _keep(
    first: int,
    last: int,
    thread: int,
    flags: Buffer,
    sums: Buffer,
    start: int,
    stride: int,
    cursors: Buffer,
    indices: Buffer,
    values: Buffer | None,
    line: Shape,
) -> None:
    """Append the flagged `sums` of a strip to their rows."""
    for i in range(first, last):
        p = cursors[i]
        for base in range(0, stride, size(line)):
            at = i * stride + base
            bits = unequal(load_some(flags, at, stride - base, splat(line, 0)), splat(line, 0))
            while bits:
                k = ones(~bits & (bits - 1))
                indices[p] = start + base + k
                if values is not None:
                    values[p] = sums[at + k]
                p, bits = p + 1, bits & (bits - 1)
        cursors[i] = p
