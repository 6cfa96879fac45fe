"""The transpose of a sparse matrix times a dense one, on one thread and without transposing.

Transposing takes several times as long as the product, which does not pay for a matrix that is
used once. Several threads would each need a private copy of the result, so they use `spmm` instead.
"""

import numpy as np

from sparsa.backends.cpu.kernels.copying import contiguous
from sparsa.backends.cpu.kernels.csr import Csr
from sparsa.backends.cpu.kernels.precision import (
    columns_need_double,
)
from sparsa.backends.cpu.kernels.products.locality import LOOKAHEAD
from sparsa.backends.cpu.runtime.buffers import Buffer
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.backends.cpu.simd.access import load_some, prefetch_vector, store
from sparsa.backends.cpu.simd.arithmetic import fma
from sparsa.backends.cpu.simd.vectors import Shape, splat, strip_for
from sparsa.host.memory import empty
from sparsa.host.threads import get_num_threads
from sparsa.primitives.layouts import Layout


def spmm_transposed(layout: Layout, values: np.ndarray, x: np.ndarray) -> np.ndarray:
    if get_num_threads() > 1 or x.dtype.char not in "fd":
        return NotImplemented
    width = x.shape[1]
    shape = strip_for(x.dtype, width)
    if shape.vector.size < width:  # a product this wide repays the transposing
        return NotImplemented
    if columns_need_double(layout, x.dtype):
        return NotImplemented
    out = empty((layout.shape[1], width), x.dtype)
    out.fill(0)
    work = layout.nnz * (2 + width * x.itemsize // 32)
    a = Csr(layout.indptr, layout.indices, contiguous(values))
    _scatter(layout.count, layout.indptr, work, a, contiguous(x), out, width, shape, threads=1)
    return out


@kernel
def _scatter(
    first: int, last: int, thread: int, a: Csr, x: Buffer, out: Buffer, width: int, shape: Shape
) -> None:
    """Row `i` of `x` stays in registers while it is scaled and added to each row `j` of `out`."""
    zeros = splat(shape, 0)
    for i in range(first, last):
        row = load_some(x, i * width, width, zeros)
        for p in range(a.indptr[i], a.indptr[i + 1]):
            if p + LOOKAHEAD < len(a.indices):
                prefetch_vector(out, a.indices[p + LOOKAHEAD] * width, shape)
            at = a.indices[p] * width
            store(out, at, width, fma(a.values[p], row, load_some(out, at, width, zeros)))
