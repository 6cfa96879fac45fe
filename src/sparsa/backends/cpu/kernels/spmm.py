"""A sparse matrix times a stack of dense matrices."""

import functools

import numpy as np

from sparsa.backends.cpu.kernels.copying import aligned_rows, contiguous
from sparsa.backends.cpu.kernels.planning import is_distant, segments_of
from sparsa.backends.cpu.memory import ALIGNMENT, empty
from sparsa.backends.cpu.runtime.buffers import Buffer, prefetch, share, tail, through
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.backends.cpu.runtime.vectors import (
    MAX_PARTS,
    Shape,
    add,
    flush,
    fma,
    load_some,
    prefetch_vector,
    shape_for,
    size,
    splat,
    store,
    stream,
)
from sparsa.dtypes import accumulator
from sparsa.layout import Layout

LOOKAHEAD = 16  # entries: about one memory latency of work
STREAMED_BYTES = 12 << 20  # a larger result would only push the operand out of the cache


def spmm(layout: Layout, values: np.ndarray, x: np.ndarray, out: np.ndarray | None) -> np.ndarray:
    heads, _, width = x.shape
    dtype = x.dtype
    if out is None:
        out = empty((heads, layout.count, width), dtype)
    segments = segments_of(layout)
    spill = empty((heads, segments.spills, width), accumulator(dtype)) if segments.spills else None
    x = aligned_rows(x, heads * layout.nnz)
    shape = strip_for(dtype, width)
    count = len(segments.indptr) - 1
    _spmm(
        count,
        segments.indptr,
        heads * (layout.nnz + 2 * count) * (2 + width * dtype.itemsize // 64),
        segments.indptr,
        segments.targets,
        layout.indices,
        layout.order,
        contiguous(values),
        x,
        out,
        spill,
        heads,
        width,
        x.shape[2],
        is_distant(layout, x),
        shape.vector.parts <= MAX_PARTS // 4,
        out.nbytes > STREAMED_BYTES and _whole_lines(out, shape),
        shape,
    )
    if spill is not None:
        segments.finish(spill, out)
    return out


@functools.lru_cache(maxsize=1024)
def strip_for(dtype: np.dtype, width: int) -> Shape:
    """The vector that covers a row of `width` in the fewest strips, with the least overlap."""
    lanes = shape_for(dtype).vector.lanes
    strips = -(-width // (lanes * MAX_PARTS))
    return shape_for(dtype, -(-width // strips))


def _whole_lines(out: np.ndarray, shape: Shape) -> bool:
    row, strip = out.shape[2] * out.itemsize, shape.vector.size * out.itemsize
    return (out.ctypes.data | row | strip) % ALIGNMENT == 0 and strip <= row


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
    distant: bool,
    interleaved: bool,
    streamed: bool,
    shape: Shape,
) -> None:
    """A strip of the output row stays in registers while the sparse row is read.

    A narrow strip is `interleaved` over four sums, so that no addition waits for the one before.
    """
    nothing = splat(shape, 0)
    count = width if width < size(shape) else size(shape)
    for head in range(heads):
        for strip in range(0, width, count):
            # The last strip overlaps the one before it, so that all are equally wide.
            k = strip if strip + count < width else width - count
            x = tail(share(xs, head, heads), k)
            out = tail(share(outs, head, heads), k)
            p = indptr[first]
            for segment in range(first, last):
                stop, sums = indptr[segment + 1], nothing
                if interleaved and not distant and p + 4 <= stop:
                    s1 = s2 = s3 = nothing
                    while p + 4 <= stop:
                        sums = fma(
                            values[through(order, p)],
                            load_some(x, indices[p] * stride, count, nothing),
                            sums,
                        )
                        s1 = fma(
                            values[through(order, p + 1)],
                            load_some(x, indices[p + 1] * stride, count, nothing),
                            s1,
                        )
                        s2 = fma(
                            values[through(order, p + 2)],
                            load_some(x, indices[p + 2] * stride, count, nothing),
                            s2,
                        )
                        s3 = fma(
                            values[through(order, p + 3)],
                            load_some(x, indices[p + 3] * stride, count, nothing),
                            s3,
                        )
                        p += 4
                    sums = add(add(sums, s1), add(s2, s3))
                while p < stop:
                    if distant and p + LOOKAHEAD < len(indices):
                        prefetch_vector(x, indices[p + LOOKAHEAD] * stride, shape)
                        if order is not None:
                            prefetch(values, order[p + LOOKAHEAD])
                    row = load_some(x, indices[p] * stride, count, nothing)
                    sums = fma(values[through(order, p)], row, sums)
                    p += 1
                i = through(targets, segment)
                if spills is not None and i < 0:
                    store(share(spills, head, heads), ~i * width + k, count, sums)
                elif streamed:
                    stream(out, i * width, sums)
                else:
                    store(out, i * width, count, sums)
    if streamed:
        flush()
