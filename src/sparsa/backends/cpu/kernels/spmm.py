"""A sparse matrix times a stack of dense matrices."""

import functools

import numpy as np

from sparsa.backends.cpu.kernels.copying import aligned_rows, contiguous
from sparsa.backends.cpu.kernels.schedule import in_row_order
from sparsa.backends.cpu.memory import empty
from sparsa.backends.cpu.runtime.buffers import Buffer, prefetch, tail, through
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.backends.cpu.runtime.vectors import (
    MAX_PARTS,
    Shape,
    fma,
    load_some,
    prefetch_vector,
    shape_for,
    size,
    splat,
    store,
)
from sparsa.dtypes import accumulator
from sparsa.layout import Layout

LOOKAHEAD = 12  # entries: about one memory latency of work
CACHED_BYTES = 1 << 20  # an operand this small stays near the core without prefetching


def spmm(layout: Layout, values: np.ndarray, x: np.ndarray, out: np.ndarray | None) -> np.ndarray:
    heads, _, width = x.shape
    dtype = x.dtype
    if out is None:
        out = empty((heads, layout.count, width), dtype)
    schedule = in_row_order(layout)
    spill = empty((heads, schedule.spills, width), accumulator(dtype)) if schedule.spills else None
    x = aligned_rows(x, heads * layout.nnz)
    shape = strip_for(dtype, width)
    count = len(schedule.starts)
    _spmm(
        count,
        schedule.weights,
        heads * (layout.nnz + 2 * count) * (2 + width * dtype.itemsize // 64),
        schedule.weights,
        schedule.targets,
        layout.indices,
        layout.order,
        contiguous(values),
        x,
        out,
        spill,
        heads,
        width,
        x.shape[2],
        x.nbytes > heads * CACHED_BYTES,
        shape,
    )
    if spill is not None:
        schedule.finish(spill, out)
    return out


@functools.lru_cache(maxsize=1024)
def strip_for(dtype: np.dtype, width: int) -> Shape:
    """The vector that covers a row of `width` in the fewest strips, with the least overlap."""
    lanes = shape_for(dtype).vector.lanes
    strips = -(-width // (lanes * MAX_PARTS))
    return shape_for(dtype, -(-width // strips))


@kernel
def _spmm(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    targets: Buffer | None,
    indices: Buffer,
    order: Buffer | None,
    values: Buffer,
    xs: Buffer,
    outs: Buffer,
    spills: Buffer | None,
    heads: int,
    width: int,
    stride: int,
    far: bool,
    shape: Shape,
) -> None:
    """A strip of the output row stays in registers while the sparse row is read."""
    nothing = splat(shape, 0)
    count = width if width < size(shape) else size(shape)
    final = len(indices) - 1
    for head in range(heads):
        for strip in range(0, width, count):
            # The last strip overlaps the one before it, so that all are equally wide.
            k = strip if strip + count < width else width - count
            x = tail(xs, head * (len(xs) // heads) + k)
            out = tail(outs, head * (len(outs) // heads) + k)
            for segment in range(first, last):
                sums = nothing
                for p in range(indptr[segment], indptr[segment + 1]):
                    if far:
                        ahead = p + LOOKAHEAD if p + LOOKAHEAD < final else final
                        prefetch_vector(x, indices[ahead] * stride, shape)
                        if order is not None:
                            prefetch(values, order[ahead])
                    row = load_some(x, indices[p] * stride, count, nothing)
                    sums = fma(values[through(order, p)], row, sums)
                i = through(targets, segment)
                if spills is not None:
                    if i < 0:
                        store(spills, head * (len(spills) // heads) + ~i * width + k, count, sums)
                        continue
                store(out, i * width, count, sums)
