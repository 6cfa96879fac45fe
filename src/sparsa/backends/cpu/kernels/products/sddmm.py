"""A product of dense matrices that is computed only at the entries of a mask."""

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.copying import contiguous
from sparsa.backends.cpu.kernels.precision import in_double, is_single
from sparsa.backends.cpu.kernels.products.locality import (
    LOOKAHEAD,
    aligned_rows,
    is_distant,
    prefetch_row,
)
from sparsa.backends.cpu.kernels.structure.long_rows import segments_of
from sparsa.backends.cpu.runtime.buffers import Buffer, through
from sparsa.backends.cpu.runtime.kernel import inline, kernel
from sparsa.backends.cpu.simd.access import load, load_some
from sparsa.backends.cpu.simd.arithmetic import add, fma, fold, total
from sparsa.backends.cpu.simd.vectors import Shape, part_for, size, splat, strip_for
from sparsa.host.memory import empty
from sparsa.primitives.layouts import Layout


def matrix_sddmm(layout: Layout, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    width, dtype = x.shape[1], x.dtype
    if width > tuning.LONGEST_DOT and is_single(dtype):
        return in_double(dtype, matrix_sddmm, layout, x, y)
    out = empty((layout.nnz,), dtype)
    x, y = contiguous(x), aligned_rows(y, layout.nnz)
    shape, part = strip_for(dtype, width), part_for(dtype, width)
    work = (layout.nnz + layout.count) * (3 + width * dtype.itemsize // 64)
    segments = segments_of(layout)
    entries = segments.indptr, segments.rows, layout.indices, layout.order
    operands = x, y, out, width, y.shape[1]
    options = is_distant(layout, y.nbytes), width <= shape.vector.size, shape, part
    _sddmm(len(segments.indptr) - 1, segments.indptr, work, *entries, *operands, *options)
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
