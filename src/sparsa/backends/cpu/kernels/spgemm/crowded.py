"""SpGEMM where so much of `b` is stored that multiplying its zeros costs less than skipping them.

The pattern of `b` becomes a bit for each position, so a row of the product's is an OR of its rows.
The values come from SpMM, with one narrow strip of the columns of `b` at a time made dense.
"""

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.copying import full
from sparsa.backends.cpu.kernels.products.spmm import plan_spmm
from sparsa.backends.cpu.kernels.spgemm.product import Product
from sparsa.backends.cpu.runtime.buffers import Buffer, share
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.backends.cpu.simd.access import load, store
from sparsa.backends.cpu.simd.arithmetic import either
from sparsa.backends.cpu.simd.bits import list_bits_before, ones
from sparsa.backends.cpu.simd.vectors import Shape, part_for, shape_for, size, splat
from sparsa.dense.dtypes import INT64
from sparsa.host.memory import empty, scratch
from sparsa.primitives.layouts import Layout


def crowded(
    a: Layout, a_values: np.ndarray | None, b: Layout, b_values: np.ndarray | None
) -> "Crowded | None":
    """This method, if it pays and no infinity in `a` would meet an absent zero."""
    row = b.shape[1] * (4 if a_values is None else max(a_values.itemsize, 4))
    if (
        b.count * row >= tuning.PANEL_BYTES_PER_ENTRY * b.nnz
        or a.nnz <= tuning.PANEL_LONG_ROW * max(a.count, b.count)
        or a.nnz * b.nnz <= tuning.PANEL_PRODUCTS * b.count
        or b.shape[1] < 2
        or not (a_values is None or np.isfinite(a_values).all())
    ):
        return None
    product = Product(a, a_values, b, b_values, spanned=False)
    # The rows that `a` meets may be far emptier than the rest.
    pays = a.nnz * row < 2 * tuning.PANEL_BYTES_PER_ENTRY * product.total
    return Crowded(product) if pays else None


class Crowded:
    """The two passes."""

    def __init__(self, product: Product) -> None:
        a, b, words, threads = product.a, product.b, -(-product.columns // 64), product.threads
        shape = part_for(INT64, words)
        words += -words % shape.vector.size
        bitmap = full((b.count, words), 0, INT64)
        _pack(b.count, b.indptr, b.nnz + b.count, b.indptr, b.indices, bitmap, words)
        self.product, self.work = product, a.nnz * (1 + words // 8) + a.count * words
        rows = scratch(threads, words, INT64)
        self.operands = a.indptr, a.indices, bitmap, words, threads, rows, shape

    def count(self, counts: np.ndarray) -> None:
        """Write the length of each output row."""
        p = self.product
        _unite(p.a.count, p.a.indptr, self.work, *self.operands, counts, None, threads=p.threads)

    def fill(self, result: Layout, values: np.ndarray | None, longest: int) -> None:
        """Write the indices of `result`, and its `values`."""
        p, rows, work = self.product, (result.indptr, result.indices), self.work + result.nnz
        _unite(p.a.count, p.a.indptr, work, *self.operands, *rows, threads=p.threads)
        if values is None:
            return
        a, b, dtype, width = p.a, p.b, values.dtype, _strip_width(p.b, values.itemsize)
        strip, sums = empty((1, b.count, width), dtype), empty((1, a.count, width), dtype)
        multiply = plan_spmm(Layout(a.indptr, a.indices, b.count), 1, width, dtype)
        entries = b.indptr[:-1].copy(), b.indptr, b.indices, p.b_values, strip, shape_for(dtype)
        results = result.indptr[:-1].copy(), *rows, values, sums
        for start in range(0, p.columns, width):
            _spread(
                b.count,
                None,
                2 * b.nnz * width // p.columns + strip.nbytes // 32,
                *entries,
                start,
                width,
            )
            multiply(p.a_values, strip, sums)
            _pick(
                a.count,
                None,
                2 * result.nnz * width // p.columns + 16 * a.count,
                *results,
                start,
                width,
            )


def _strip_width(b: Layout, itemsize: int) -> int:
    """A power of two, and never all the columns: no operand is made dense as a whole."""
    room = max(tuning.PANEL_FREE_BYTES, 2 * b.nnz * (itemsize + b.indices.itemsize)) // b.count
    most = min(tuning.PANEL_STRIP_BYTES // itemsize, room // itemsize or 1, b.shape[1] - 1)
    return 1 << most.bit_length() - 1


@kernel
def _pack(
    first: int, last: int, thread: int, indptr: Buffer, indices: Buffer, bitmap: Buffer, words: int
) -> None:
    for k in range(first, last):
        before, bits = -1, 0
        for q in range(indptr[k], indptr[k + 1]):
            word = indices[q] >> 6
            before, bits = word, bits & -(word == before) | 1 << (indices[q] & 63)
            bitmap[k * words + word] = bits


@kernel
def _unite(
    first: int,
    last: int,
    thread: int,
    a_indptr: Buffer,
    a_indices: Buffer,
    bitmap: Buffer,
    words: int,
    threads: int,
    rows: Buffer,
    shape: Shape,
    indptr: Buffer,
    indices: Buffer | None,
) -> None:
    """List the columns of each output row or, without `indices`, only count them into `indptr`."""
    row = share(rows, thread, threads)
    for i in range(first, last):
        for t in range(0, words, size(shape)):
            found = splat(shape, 0)
            for p in range(a_indptr[i], a_indptr[i + 1]):
                found = either(found, load(bitmap, a_indices[p] * words + t, shape))
            store(row, t, size(shape), found)
        q = 0 if indices is None else indptr[i]
        for t in range(words):
            if indices is not None:
                list_bits_before(indices, q, indptr[last], row[t], 64 * t)
            q += ones(row[t])
        if indices is None:
            indptr[i] = q


@kernel
def _spread(
    first: int,
    last: int,
    thread: int,
    cursors: Buffer,
    indptr: Buffer,
    indices: Buffer,
    values: Buffer,
    strip: Buffer,
    shape: Shape,
    start: int,
    width: int,
) -> None:
    """Fill `strip` with `width` columns from `start` on, which the `cursors` have come to."""
    for t in range(first * width, last * width, size(shape)):
        store(strip, t, last * width - t, splat(shape, 0))
    for k in range(first, last):
        q, stop = cursors[k], indptr[k + 1]
        while q < stop and indices[q] < start + width:
            strip[k * width + indices[q] - start] = values[q]
            q += 1
        cursors[k] = q


@kernel
def _pick(
    first: int,
    last: int,
    thread: int,
    cursors: Buffer,
    indptr: Buffer,
    indices: Buffer,
    values: Buffer,
    strip: Buffer,
    start: int,
    width: int,
) -> None:
    """The reverse of `_spread`."""
    for i in range(first, last):
        p, stop = cursors[i], indptr[i + 1]
        while p < stop and indices[p] < start + width:
            values[p] = strip[i * width + indices[p] - start]
            p += 1
        cursors[i] = p
