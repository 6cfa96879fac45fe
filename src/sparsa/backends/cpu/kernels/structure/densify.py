"""Writing a sparse matrix out as a dense array."""

from typing import Any

import numpy as np

from sparsa.backends.cpu.kernels.copying import WORDS, contiguous
from sparsa.backends.cpu.runtime.buffers import Buffer, tail
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.backends.cpu.simd.access import store
from sparsa.backends.cpu.simd.vectors import Shape, shape_for, size, splat
from sparsa.host.memory import empty
from sparsa.primitives.layouts import Layout


def densify(layout: Layout, values: np.ndarray, fill: Any) -> np.ndarray:
    if values.ndim > 1 or values.itemsize not in WORDS:
        return NotImplemented
    out, word = empty(layout.shape, values.dtype), WORDS[values.itemsize]
    words = contiguous(values).view(word), int(fill.view(word)), out.view(word), shape_for(word)
    work = layout.nnz + out.nbytes // 32
    _densify(layout.count, None, work, layout.indptr, layout.indices, layout.shape[1], *words)
    return out


@kernel
def _densify(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    indices: Buffer,
    width: int,
    values: Buffer,
    fill: int,
    out: Buffer,
    shape: Shape,
) -> None:
    """Each row gets its entries while it is still in cache from being filled."""
    run, whole = splat(shape, fill), width - width % size(shape)
    for i in range(first, last):
        row = tail(out, i * width)
        for j in range(0, whole, size(shape)):
            store(row, j, size(shape), run)
        store(row, whole, width - whole, run)
        for p in range(indptr[i], indptr[i + 1]):
            row[indices[p]] = values[p]
