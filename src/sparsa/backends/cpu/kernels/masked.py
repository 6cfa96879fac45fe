"""Products that are computed only at the entries of a mask."""

import numpy as np

from sparsa.backends.cpu.kernels.copying import aligned_rows, contiguous
from sparsa.backends.cpu.kernels.planning import is_distant, segments_of
from sparsa.backends.cpu.kernels.rows import search
from sparsa.backends.cpu.kernels.spgemm.product import Product, needs_double, prefetch_met
from sparsa.backends.cpu.kernels.spmm import LOOKAHEAD, prefetch_row, strip_for
from sparsa.backends.cpu.kernels.spmv_transposed import add_scaled
from sparsa.backends.cpu.memory import empty, scratch
from sparsa.backends.cpu.runtime.buffers import Buffer, share, through, zero
from sparsa.backends.cpu.runtime.kernel import inline, kernel
from sparsa.backends.cpu.runtime.loops import for_each
from sparsa.backends.cpu.runtime.vectors import (
    Shape,
    add,
    fma,
    fold,
    load,
    load_some,
    shape_for,
    size,
    splat,
    total,
)
from sparsa.layout import Layout

SEARCH_COST = 16  # one binary search, in steps of walking along a row


def sddmm(layout: Layout, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    width, dtype = x.shape[1], x.dtype
    out = empty((layout.nnz,), dtype)
    x, y = contiguous(x), aligned_rows(y, layout.nnz)
    shape = strip_for(dtype, width)
    part = shape_for(dtype, shape.vector.lanes)
    work = (layout.nnz + layout.count) * (3 + width * dtype.itemsize // 64)
    segments = segments_of(layout)
    entries = segments.indptr, segments.rows, layout.indices, layout.order
    operands = (
        x,
        y,
        out,
        width,
        y.shape[1],
        is_distant(layout, y.nbytes),
        width <= shape.vector.size,
    )
    _sddmm(len(segments.indptr) - 1, segments.indptr, work, *entries, *operands, shape, part)
    return out


def masked_spgemm(
    a: Layout, a_values: np.ndarray, b: Layout, b_values: np.ndarray, mask: Layout
) -> np.ndarray:
    if double := needs_double(a, a_values):
        exact = masked_spgemm(a, a_values.astype(double), b, b_values.astype(double), mask)
        return exact.astype(a_values.dtype)
    out = empty((mask.nnz,), a_values.dtype)
    product = Product(a, a_values, b, b_values, spanned=False)
    weights, threads, columns = product.weights + mask.indptr, product.threads, product.columns
    sums = scratch(threads, columns, product.dtype, zeroed=True)
    _masked_spgemm(
        a.count,
        weights,
        product.work + mask.nnz,
        *(a.indptr, a.indices, product.a_values),
        *(b.indptr, b.indices, product.b_values),
        *(mask.indptr, mask.indices, mask.order, out, sums, threads, columns),
        threads=threads,
    )
    return out


def _dot_products(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    rows: Buffer | None,
    indices: Buffer,
    order: Buffer | None,
    x: Buffer,
    y: Buffer,
    out: Buffer,
    width: int,
    stride: int,
    distant: bool,
    whole: bool,
    shape: Shape,
    part: Shape,
) -> None:
    """out[p] = x[i] . y[j]. If it fits `shape` as a `whole`, x[i] stays in registers."""
    nothing = splat(shape, 0)
    for segment in range(first, last):
        i = through(rows, segment)
        own = load_some(x, i * width, width, nothing)
        for p in range(indptr[segment], indptr[segment + 1]):
            if distant and p + LOOKAHEAD < len(indices):
                prefetch_row(y, indices[p + LOOKAHEAD] * stride, min(width, size(shape)), shape)
            row = indices[p] * stride
            sums = fold(own, load_some(y, row, width, nothing))
            if not whole:
                k = size(shape)
                while k + size(shape) <= width:
                    sums = add(sums, fold(load(x, i * width + k, shape), load(y, row + k, shape)))
                    k += size(shape)
                while k < width:
                    left = load_some(x, i * width + k, width - k, splat(part, 0))
                    sums = fma(left, load_some(y, row + k, width - k, splat(part, 0)), sums)
                    k += size(part)
            out[through(order, p)] = total(sums)


_sddmm, sddmm_rows = kernel(_dot_products), inline(_dot_products)


@kernel
def _masked_spgemm(
    first: int,
    last: int,
    thread: int,
    a_indptr: Buffer,
    a_indices: Buffer,
    a_values: Buffer,
    b_indptr: Buffer,
    b_indices: Buffer,
    b_values: Buffer,
    indptr: Buffer,
    indices: Buffer,
    order: Buffer | None,
    out: Buffer,
    all_sums: Buffer,
    threads: int,
    columns: int,
) -> None:
    """Only the mask's columns of the sums are cleared and read; the rest may hold anything."""
    sums = share(all_sums, thread, threads)
    for i in range(first, last):
        start, stop = indptr[i], indptr[i + 1]
        if start == stop:
            continue
        for r in range(start, stop):
            sums[indices[r]] = zero(sums)
        for p in range(a_indptr[i], a_indptr[i + 1]):
            prefetch_met(p, a_indices, b_indptr, b_indices, b_values)
            k, weight = a_indices[p], a_values[p]
            q, q_stop = b_indptr[k], b_indptr[k + 1]
            if q_stop - q <= SEARCH_COST * (stop - start):
                for_each(add_scaled, b_indices, q, q_stop, (weight, b_values, sums, 0))
                continue
            for r in range(start, stop):
                j = indices[r]
                q = (
                    b_indptr[k] + j
                    if q_stop - b_indptr[k] == columns
                    else search(b_indices, q, q_stop, j)
                )
                if q < q_stop and b_indices[q] == j:
                    sums[j] = fma(weight, b_values[q], sums[j])
        for r in range(start, stop):
            out[through(order, r)] = sums[indices[r]]
