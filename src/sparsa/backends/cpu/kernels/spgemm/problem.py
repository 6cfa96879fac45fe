"""What every SpGEMM method starts from: the operands, and the work that each output row takes."""

from typing import Any, NamedTuple

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.copying import row_by_row
from sparsa.backends.cpu.kernels.csr import Csr
from sparsa.backends.cpu.kernels.precision import is_single
from sparsa.backends.cpu.kernels.structure.indptr import accumulate
from sparsa.backends.cpu.kernels.structure.long_rows import has_long_sums
from sparsa.backends.cpu.runtime.buffers import Array, Buffer, prefetch
from sparsa.backends.cpu.runtime.kernel import inline, kernel, threads_for
from sparsa.backends.cpu.simd.bits import SLACK
from sparsa.backends.cpu.simd.vectors import PART_BYTES
from sparsa.dense.dtypes import FLOAT32, INT64, accumulator, index_dtype
from sparsa.host.memory import empty, require
from sparsa.primitives.layouts import Layout
from sparsa.tuning import GUSTAVSON_QUEUE

LOOKAHEAD = 8  # entries of `a` by which the rows of `b` are prefetched


class Operands(NamedTuple):
    """The part of a `Problem` that kernels read."""

    a: Csr
    b: Csr
    weights: Array  # output row `i` takes `weights[i + 1] - weights[i]` products
    spans: Array  # for each entry of `a`, the start and stop of the row of `b` that it scales
    columns: int
    threads: int


class Problem:
    """`a @ b`, with its products counted. Without values, only the pattern is wanted.

    Sums have the type `dtype`, and column numbers the type `index`. The costliest row takes
    `heaviest` products. If that makes the problem `heavy`, kernels answer Ctrl-C within a row.
    """

    def __init__(
        self, a: Layout, a_values: Any, b: Layout, b_values: Any, with_spans: bool
    ) -> None:
        self.rows, self.columns = a.count, b.shape[1]
        self.value_dtype = None if a_values is None else a_values.dtype
        self.dtype = FLOAT32 if a_values is None else accumulator(a_values.dtype)
        self.index = index_dtype(self.columns + SLACK)
        self.weights = weights = empty((a.count + 1,), INT64)
        spans = empty((a.nnz + LOOKAHEAD + 1, 2), b.indptr.dtype) if with_spans else None
        work = 2 * a.nnz + 4 * a.count
        _count_products(a.count, a.indptr, work, a.indptr, a.indices, b.indptr, weights, spans)
        self.products, self.heaviest = accumulate(weights)
        self.heavy = self.heaviest > tuning.SPGEMM_HEAVY_ROW
        self.work = 2 * self.products + 8 * a.nnz + 32 * a.count
        # Each thread has a dense row of sums, and all these must stay small beside the operands.
        most = max(2, (2 * (a.nnz + b.nnz) + tuning.SPGEMM_FREE_SUMS) // (self.columns + 1))
        self.threads = min(threads_for(self.work), most, a.count or 1)
        self.a = Csr(a.indptr, a.indices, row_by_row(a, a_values))
        self.b = Csr(b.indptr, b.indices.astype(self.index, copy=False), row_by_row(b, b_values))
        self.operands = Operands(self.a, self.b, weights, spans, self.columns, self.threads)

    @property
    def patterns(self) -> Operands:
        """`operands` without values, so that a symbolic kernel is compiled once for all dtypes."""
        a, b, *rest = self.operands
        return Operands(Csr(a.indptr, a.indices), Csr(b.indptr, b.indices), *rest)

    @property
    def lanes(self) -> int:
        return lanes_for(self.dtype, self.columns)

    @property
    def queued(self) -> int:
        """The most products that the queue of `gustavson` holds."""
        return min(self.products, GUSTAVSON_QUEUE)


def lanes_for(dtype: np.dtype, columns: int) -> int:
    """How many lanes a vector can have, if it must hold sums in `dtype` or column numbers."""
    return PART_BYTES // max(dtype.itemsize, index_dtype(columns + SLACK).itemsize)


def allocate_result(indptr: np.ndarray, index: np.dtype, dtype: np.dtype | None) -> Csr:
    """A matrix with this `indptr` and unwritten entries. It has values if they have a `dtype`."""
    nnz = indptr.item(-1)
    itemsize = index.itemsize + (0 if dtype is None else dtype.itemsize)
    require(nnz * itemsize, f"matmul: a product with {nnz:,} entries")
    return Csr(indptr, empty((nnz,), index), None if dtype is None else empty((nnz,), dtype))


def needs_double(a: Layout, values: np.ndarray) -> bool:
    """Whether the rows of `a` are too long to be summed in the precision of `values`."""
    return has_long_sums(a) and is_single(values.dtype)


@inline
def prefetch_row(a: Csr, p: int, b: Csr) -> None:
    """Prefetch the row of `b` that is needed a few entries after position `p` of `a`."""
    if p + LOOKAHEAD < len(a.indices):
        q = b.indptr[a.indices[p + LOOKAHEAD]]
        prefetch(b.indices, q)
        if b.values is not None:
            prefetch(b.values, q)
            prefetch(b.values, q + 8)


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
