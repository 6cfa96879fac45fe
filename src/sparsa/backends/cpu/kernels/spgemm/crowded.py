"""SpGEMM where so much of `b` is stored that multiplying its zeros costs less than skipping them.

A strip of its columns at a time is made dense. One SpMM of booleans then gives the result's pattern
there, and another its values.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsa.backends.cpu.kernels.copying import contiguous
from sparsa.backends.cpu.kernels.products.spmm import plan_spmm
from sparsa.backends.cpu.kernels.spgemm.product import row_by_row
from sparsa.backends.cpu.kernels.structure.indptr import running_total
from sparsa.backends.cpu.memory import empty, require
from sparsa.backends.cpu.runtime.buffers import Buffer
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.backends.cpu.simd.access import load_some, store
from sparsa.backends.cpu.simd.bits import ones
from sparsa.backends.cpu.simd.comparing import unequal
from sparsa.backends.cpu.simd.vectors import Shape, shape_for, size, splat
from sparsa.dtypes import BOOL, BYTE, INT32, INT64
from sparsa.layout import Layout

STRIP_BYTES = 1 << 19  # stay in a core's own cache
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
    # A strip of booleans is as many bytes wide as one of values, and so holds several of those.
    lines = min(STRIP_BYTES, 6 * b.nnz) // (64 * b.count)
    wide = min(-(-columns * dtype.itemsize // 64), max(lines, 4)) * 64
    width = wide // dtype.itemsize
    wide = min(wide, (-(-columns // width) * width + 7) & -8)
    stored, counts = np.ones(max(a.nnz, b.nnz), BOOL), np.zeros(a.count, INT64)
    reached = list(_strips(a, stored, b, stored, wide))
    for flags in reached:
        _count(a.count, None, flags.size // 8 + 4 * a.count, flags.view(INT64), wide // 8, counts)
    indptr = running_total(counts)
    nnz, cursors = indptr.item(-1), indptr[:-1].copy()
    require(nnz * (4 + dtype.itemsize), f"matmul: a product with {nnz:,} entries")
    indices, values = empty((nnz,), INT32), None
    strips: Iterator[Any] = itertools.repeat(None)
    if a_values is not None:
        values = empty((nnz,), dtype)
        strips = _strips(a, contiguous(a_values), b, row_by_row(b, b_values), width)
    work = 2 * nnz * width // columns + 16 * a.count
    for start, sums in zip(range(0, columns, width), strips, strict=False):
        flags = reached[start // wide].view(BYTE).reshape(-1)[start % wide :]
        _keep(
            a.count,
            indptr,
            work,
            flags,
            wide,
            sums,
            start,
            width,
            cursors,
            indices,
            values,
            shape_for(BYTE),
        )
    return Layout(indptr, indices, columns), values


def _strips(a: Layout, a_values: Any, b: Layout, b_values: Any, width: int) -> Iterator[Any]:
    """The dense product, `width` columns at a time."""
    x, cursors = empty((1, b.count, width), a_values.dtype), b.indptr[:-1].copy()
    plan, work = plan_spmm(a, 1, width, x.dtype), 2 * b.nnz * width // b.shape[1] + x.nbytes // 32
    for start in range(0, b.shape[1], width):
        _spread(
            b.count,
            None,
            work,
            cursors,
            b.indptr,
            b.indices,
            b_values,
            x,
            start,
            width,
            shape_for(x.dtype),
        )
        yield plan(a_values, x, None)


@kernel
def _spread(
    first: int,
    last: int,
    thread: int,
    cursors: Buffer,
    indptr: Buffer,
    indices: Buffer,
    values: Buffer,
    out: Buffer,
    start: int,
    width: int,
    shape: Shape,
) -> None:
    """Make `out` the `width` columns from `start` on, whose entries the `cursors` have come to."""
    for t in range(first * width, last * width, size(shape)):
        store(out, t, last * width - t, splat(shape, 0))
    for k in range(first, last):
        q, stop = cursors[k], indptr[k + 1]
        while q < stop and indices[q] < start + width:
            out[k * width + indices[q] - start] = values[q]
            q += 1
        cursors[k] = q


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
    stride: int,
    sums: Buffer,
    start: int,
    width: int,
    cursors: Buffer,
    indices: Buffer,
    values: Buffer | None,
    line: Shape,
) -> None:
    """Append the flagged `sums` of a strip to their rows."""
    for i in range(first, last):
        p = cursors[i]
        for base in range(0, width, size(line)):
            bits = unequal(
                load_some(flags, i * stride + base, width - base, splat(line, 0)), splat(line, 0)
            )
            while bits:
                k = ones(~bits & (bits - 1))
                indices[p] = start + base + k
                if values is not None:
                    values[p] = sums[i * width + base + k]
                p, bits = p + 1, bits & (bits - 1)
        cursors[i] = p
