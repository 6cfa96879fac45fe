"""Masked SpGEMM, which computes `a @ b` only at the entries of a mask.

Each row of `b` is added whole to a dense row of sums, as in Gustavson's method. If it is much
longer than the row of the mask, it is searched for the mask's columns instead.
"""

import numpy as np

from sparsa.backends.cpu.kernels.csr import Csr
from sparsa.backends.cpu.kernels.precision import in_double
from sparsa.backends.cpu.kernels.spgemm.problem import Operands, Problem, needs_double, prefetch_row
from sparsa.backends.cpu.kernels.spgemm.spa import add_product
from sparsa.backends.cpu.kernels.structure.searching import search
from sparsa.backends.cpu.runtime.buffers import Buffer, share, through, zero
from sparsa.backends.cpu.runtime.interrupts import allow_interrupt
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.backends.cpu.runtime.loops import for_each
from sparsa.host.memory import empty, scratch
from sparsa.primitives.layouts import Layout
from sparsa.tuning import MASKED_SEARCH_COST


def masked_spgemm(
    a: Layout, a_values: np.ndarray, b: Layout, b_values: np.ndarray, mask: Layout
) -> np.ndarray:
    if needs_double(a, a_values):
        return in_double(a_values.dtype, masked_spgemm, a, a_values, b, b_values, mask)
    out = Csr(mask.indptr, mask.indices, empty((mask.nnz,), a_values.dtype))
    problem = Problem(a, a_values, b, b_values, with_spans=False)
    weights, work = problem.weights + mask.indptr, problem.work + mask.nnz
    sums = scratch(problem.threads, problem.columns, problem.dtype, zeroed=True)
    arguments = problem.operands, out, mask.order, sums, problem.heavy
    _masked_spgemm(a.count, weights, work, *arguments, threads=problem.threads)
    return out.values


@kernel
def _masked_spgemm(
    first: int,
    last: int,
    thread: int,
    operands: Operands,
    out: Csr,
    order: Buffer | None,
    all_sums: Buffer,
    heavy: bool,
) -> None:
    """Only the sums in the mask's columns are cleared and read. The others may hold anything."""
    a, b, sums = operands.a, operands.b, share(all_sums, thread, operands.threads)
    for i in range(first, last):
        start, stop = out.indptr[i], out.indptr[i + 1]
        if start == stop:
            continue
        for r in range(start, stop):
            sums[out.indices[r]] = zero(sums)
        for p in range(a.indptr[i], a.indptr[i + 1]):
            prefetch_row(a, p, b)
            k, scale = a.indices[p], a.values[p]
            q, q_stop = b.indptr[k], b.indptr[k + 1]
            if q_stop - q <= MASKED_SEARCH_COST * (stop - start):
                for_each(add_product, b.indices, q, q_stop, (scale, b.values, sums))
                if heavy:
                    allow_interrupt(q_stop - q)
                continue
            if heavy:
                allow_interrupt(MASKED_SEARCH_COST * (stop - start))
            is_full = q_stop - q == operands.columns
            for r in range(start, stop):
                j = out.indices[r]
                q = b.indptr[k] + j if is_full else search(b.indices, q, q_stop, j)
                if q < q_stop and b.indices[q] == j:
                    add_product(q, j, scale, b.values, sums)
        for r in range(start, stop):
            out.values[through(order, r)] = sums[out.indices[r]]
