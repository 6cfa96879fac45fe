"""The size of a sparse product's work, and how it is shared out."""

from typing import Any

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.copying import row_by_row
from sparsa.backends.cpu.kernels.precision import is_single
from sparsa.backends.cpu.kernels.structure.indptr import accumulate
from sparsa.backends.cpu.kernels.structure.long_rows import has_long_sums
from sparsa.backends.cpu.runtime.buffers import Buffer, prefetch
from sparsa.backends.cpu.runtime.kernel import inline, kernel, threads_for
from sparsa.backends.cpu.simd.bits import SLACK
from sparsa.backends.cpu.simd.vectors import PART_BYTES
from sparsa.dense.dtypes import FLOAT32, INT64, accumulator, index_dtype
from sparsa.host.memory import empty, require
from sparsa.primitives.layouts import Layout
from sparsa.tuning import GUSTAVSON_QUEUE

LOOKAHEAD = 8  # entries of `a` by which rows of `b` are prefetched


class Product:
    """`a @ b`, to be summed in `dtype`. The values, if there are any, lie row by row.

    `weights` is the running total of scalar products over its rows, and `heaviest` the most in one.
    Kernels whose loops a call of `allow_interrupt` would slow make it only if that row is `heavy`.
    If `spanned`, `spans` holds where the row of `b` starts and stops that each entry of `a` meets.
    """

    def __init__(self, a: Layout, a_values: Any, b: Layout, b_values: Any, spanned: bool) -> None:
        self.a, self.b, self.columns = a, b, b.shape[1]
        self.a_values, self.b_values = row_by_row(a, a_values), row_by_row(b, b_values)
        self.dtype = FLOAT32 if a_values is None else accumulator(a_values.dtype)
        self.weights = weights = empty((a.count + 1,), INT64)
        self.spans = empty((a.nnz + LOOKAHEAD + 1, 2), b.indptr.dtype) if spanned else None
        arguments = a.indptr, a.indices, b.indptr, weights, self.spans
        _count_products(a.count, a.indptr, 2 * a.nnz + 4 * a.count, *arguments)
        self.total, self.heaviest = accumulate(weights)
        self.heavy = self.heaviest > tuning.SPGEMM_HEAVY_ROW
        self.work = 2 * self.total + 8 * a.nnz + 32 * a.count
        self.queued = min(self.total, GUSTAVSON_QUEUE)
        # Each thread has dense sums of its own, which must stay small beside the operands.
        affordable = max(2, (2 * (a.nnz + b.nnz) + tuning.SPGEMM_FREE_SUMS) // (self.columns + 1))
        self.threads = min(threads_for(self.work), affordable, a.count or 1)
        self.index = index_dtype(self.columns + SLACK)
        self.lanes = lanes_for(self.dtype, self.columns)


def lanes_for(dtype: np.dtype, columns: int) -> int:
    """How many sums in `dtype`, and as many column numbers, fit one part of a vector."""
    return PART_BYTES // max(dtype.itemsize, index_dtype(columns + SLACK).itemsize)


def result_for(
    indptr: np.ndarray, columns: int, index: np.dtype, dtype: np.dtype | None
) -> tuple[Layout, Any]:
    """Room for a product with this `indptr`, and for its values if they have a `dtype`."""
    nnz = indptr.item(-1)
    itemsize = index.itemsize + (0 if dtype is None else dtype.itemsize)
    require(nnz * itemsize, f"matmul: a product with {nnz:,} entries")
    values = None if dtype is None else empty((nnz,), dtype)
    return Layout(indptr, empty((nnz,), index), columns), values


def needs_double(a: Layout, values: np.ndarray) -> bool:
    """Whether the rows of `a` are too long to be summed in the precision of `values`."""
    return has_long_sums(a) and is_single(values.dtype)


@inline
def prefetch_met(
    p: int, a_indices: Buffer, indptr: Buffer, indices: Buffer, values: Buffer | None
) -> None:
    """Prefetch the start of the row of `b` that is met a few entries of `a` after `p`."""
    if p + LOOKAHEAD < len(a_indices):
        q = indptr[a_indices[p + LOOKAHEAD]]
        prefetch(indices, q)
        if values is not None:
            prefetch(values, q)
            prefetch(values, q + 8)


@kernel
def _count_products(
    first: int,
    last: int,
    thread: int,
    a_indptr: Buffer,
    a_indices: Buffer,
    b_indptr: Buffer,
    out: Buffer,
    spans: Buffer | None,
) -> None:
    for i in range(first, last):
        products = 0
        for p in range(a_indptr[i], a_indptr[i + 1]):
            start, stop = b_indptr[a_indices[p]], b_indptr[a_indices[p] + 1]
            if spans is not None:
                spans[2 * p], spans[2 * p + 1] = start, stop
            products += stop - start
        out[i + 1] = products
