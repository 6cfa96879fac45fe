"""SpGEMM that is computed only at the entries of a mask."""

import numpy as np

from sparsa.backends.cpu.kernels.precision import in_double
from sparsa.backends.cpu.kernels.products.spmv_transposed import add_scaled
from sparsa.backends.cpu.kernels.spgemm.product import Product, needs_double, prefetch_met
from sparsa.backends.cpu.kernels.structure.searching import search
from sparsa.backends.cpu.runtime.buffers import Buffer, share, through, zero
from sparsa.backends.cpu.runtime.interrupts import allow_interrupt
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.backends.cpu.runtime.loops import for_each
from sparsa.backends.cpu.simd.arithmetic import fma
from sparsa.host.memory import empty, scratch
from sparsa.primitives.layouts import Layout
from sparsa.tuning import MASKED_SEARCH_COST


def masked_spgemm(
    a: Layout, a_values: np.ndarray, b: Layout, b_values: np.ndarray, mask: Layout
) -> np.ndarray:
    if needs_double(a, a_values):
        return in_double(a_values.dtype, masked_spgemm, a, a_values, b, b_values, mask)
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
        *(mask.indptr, mask.indices, mask.order, out, sums, threads, columns, product.heavy),
        threads=threads,
    )
    return out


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
    heavy: bool,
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
            if q_stop - q <= MASKED_SEARCH_COST * (stop - start):
                for_each(add_scaled, b_indices, q, q_stop, (weight, b_values, sums, 0))
                if heavy:
                    allow_interrupt(q_stop - q)
                continue
            if heavy:
                allow_interrupt(MASKED_SEARCH_COST * (stop - start))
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
