"""Products that are computed only at the entries of a mask."""

import numpy as np

from sparsa.backends.cpu.kernels.copying import aligned_rows, contiguous
from sparsa.backends.cpu.kernels.rows import search
from sparsa.backends.cpu.kernels.spgemm import count_products, in_layout_order, scratch_threads
from sparsa.backends.cpu.kernels.spmm import CACHED_BYTES, LOOKAHEAD, strip_for
from sparsa.backends.cpu.memory import empty
from sparsa.backends.cpu.runtime.buffers import Buffer, tail, through, zero
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.backends.cpu.runtime.vectors import (
    Shape,
    fma,
    fold,
    load_some,
    prefetch_vector,
    shape_for,
    size,
    splat,
    total,
)
from sparsa.dtypes import accumulator
from sparsa.layout import Layout

SEARCH_COST = 16  # one binary search, in steps of walking along a row


def sddmm(layout: Layout, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    width, dtype = x.shape[1], x.dtype
    out = empty((layout.nnz,), dtype)
    x, y = contiguous(x), aligned_rows(y, layout.nnz)
    shape = strip_for(dtype, width)
    whole = width <= shape.vector.size
    work = (layout.nnz + layout.count) * (3 + width * dtype.itemsize // 64)
    entries = layout.indptr, layout.indices, layout.order
    operands = x, y, out, width, y.shape[1], y.nbytes > CACHED_BYTES, whole
    _sddmm(
        layout.count, layout.indptr, work, *entries, *operands, shape if whole else shape_for(dtype)
    )
    return out


def masked_spgemm(
    a: Layout, a_values: np.ndarray, b: Layout, b_values: np.ndarray, mask: Layout
) -> np.ndarray:
    out = empty((mask.nnz,), a_values.dtype)
    weights = count_products(a, b) + mask.indptr
    work, columns = 2 * int(weights[-1]) + a.count, b.shape[1]
    threads = scratch_threads(work, columns, a.nnz + b.nnz + mask.nnz)
    sums = np.zeros((threads, columns), accumulator(out.dtype))
    _masked_spgemm(
        a.count,
        weights,
        work,
        *(a.indptr, a.indices, in_layout_order(a, a_values)),
        *(b.indptr, b.indices, in_layout_order(b, b_values)),
        *(mask.indptr, mask.indices, mask.order, out, sums, columns),
        threads=threads,
    )
    return out


@kernel
def _sddmm(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    indices: Buffer,
    order: Buffer | None,
    x: Buffer,
    y: Buffer,
    out: Buffer,
    width: int,
    stride: int,
    far: bool,
    whole: bool,
    shape: Shape,
) -> None:
    """out[p] = x[i] . y[j]. If a row fits the vector `whole`, x[i] stays in registers."""
    nothing = splat(shape, 0)
    final = len(indices) - 1
    for i in range(first, last):
        own = load_some(x, i * width, width, nothing)
        for p in range(indptr[i], indptr[i + 1]):
            if far:
                ahead = p + LOOKAHEAD if p + LOOKAHEAD < final else final
                prefetch_vector(y, indices[ahead] * stride, shape)
            j = indices[p]
            if whole:
                out[through(order, p)] = total(fold(own, load_some(y, j * stride, width, nothing)))
                continue
            sums = nothing
            for k in range(0, width, size(shape)):
                left = load_some(x, i * width + k, width - k, nothing)
                sums = fma(left, load_some(y, j * stride + k, width - k, nothing), sums)
            out[through(order, p)] = total(sums)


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
    scratch: Buffer,
    columns: int,
) -> None:
    """Only the mask's columns of the accumulator are cleared and read; the rest may hold anything."""
    sums = tail(scratch, thread * columns)
    for i in range(first, last):
        start, stop = indptr[i], indptr[i + 1]
        if start == stop:
            continue
        for r in range(start, stop):
            sums[indices[r]] = zero(sums)
        for p in range(a_indptr[i], a_indptr[i + 1]):
            k, weight = a_indices[p], a_values[p]
            q, q_stop = b_indptr[k], b_indptr[k + 1]
            if q_stop - q <= SEARCH_COST * (stop - start):
                for r in range(q, q_stop):
                    sums[b_indices[r]] = fma(weight, b_values[r], sums[b_indices[r]])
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
