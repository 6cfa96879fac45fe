"""SDDMM: a product of dense matrices that is computed only at the entries of a mask."""

import functools
from typing import NamedTuple

import numpy as np

from sparsa.backends.cpu.kernels.copying import contiguous
from sparsa.backends.cpu.kernels.precision import (
    in_double,
    needs_double,
)
from sparsa.backends.cpu.kernels.products.locality import (
    LOOKAHEAD,
    aligned_rows,
    is_distant,
    prefetch_row,
)
from sparsa.backends.cpu.kernels.products.segmented import Segmented, segmented
from sparsa.backends.cpu.kernels.structure.long_rows import segments_of
from sparsa.backends.cpu.runtime.buffers import Buffer, through
from sparsa.backends.cpu.runtime.kernel import inline, kernel
from sparsa.backends.cpu.simd.access import load, load_some
from sparsa.backends.cpu.simd.arithmetic import add, fma, partial_dot, total
from sparsa.backends.cpu.simd.vectors import Shape, part_for, size, splat, strip_for
from sparsa.host.memory import empty
from sparsa.primitives.layouts import Layout


class SddmmPlan(NamedTuple):
    """How `sddmm_rows` takes dot products of this `width`."""

    width: int
    shape: Shape  # of the first strip of x[i], which stays in registers
    part: Shape  # for what is left after the last whole strip
    fits: bool  # the first strip is all of x[i]
    distant: bool  # the rows of `y` would miss the cache, so they are prefetched


@functools.lru_cache(maxsize=1024)
def plan_sddmm(dtype: np.dtype, width: int, distant: bool) -> SddmmPlan:
    shape = strip_for(dtype, width)
    return SddmmPlan(width, shape, part_for(dtype, width), width <= shape.vector.size, distant)


def matrix_sddmm(layout: Layout, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    width, dtype = x.shape[1], x.dtype
    if needs_double(dtype, dot=width):
        return in_double(dtype, matrix_sddmm, layout, x, y)
    out = empty((layout.nnz,), dtype)
    x, y = contiguous(x), aligned_rows(y, layout.nnz)
    a = segmented(layout, segments_of(layout))
    plan = plan_sddmm(dtype, width, is_distant(layout, y.nbytes))
    work = (layout.nnz + layout.count) * (3 + width * dtype.itemsize // 64)
    _sddmm(len(a.indptr) - 1, a.indptr, work, a, x, y, y.shape[1], out, plan)
    return out


def _dot_products(
    first: int,
    last: int,
    thread: int,
    a: Segmented,
    x: Buffer,
    y: Buffer,
    stride: int,
    out: Buffer,
    plan: SddmmPlan,
) -> None:
    """out[p] = x[i] . y[j] for each entry p = (i, j). The rows of `y` lie `stride` apart."""
    indices, width, shape, part = a.indices, plan.width, plan.shape, plan.part
    zeros = splat(shape, 0)
    for segment in range(first, last):
        x_row = through(a.rows, segment) * width
        strip = load_some(x, x_row, width, zeros)
        for p in range(a.indptr[segment], a.indptr[segment + 1]):
            if plan.distant and p + LOOKAHEAD < len(indices):
                prefetch_row(y, indices[p + LOOKAHEAD] * stride, min(width, size(shape)), shape)
            y_row = indices[p] * stride
            sums = partial_dot(strip, load_some(y, y_row, width, zeros))
            if not plan.fits:
                k = size(shape)
                while k + size(shape) <= width:
                    dot = partial_dot(load(x, x_row + k, shape), load(y, y_row + k, shape))
                    sums = add(sums, dot)
                    k += size(shape)
                while k < width:
                    left = load_some(x, x_row + k, width - k, splat(part, 0))
                    sums = fma(left, load_some(y, y_row + k, width - k, splat(part, 0)), sums)
                    k += size(part)
            out[through(a.order, p)] = total(sums)


_sddmm, sddmm_rows = kernel(_dot_products), inline(_dot_products)
