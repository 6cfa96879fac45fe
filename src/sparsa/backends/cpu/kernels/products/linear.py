"""A batch of dense rows through a sparse matrix, a panel of the batch at a time.

A panel is transposed, so that an entry meets all its rows in a few vectors. The result is
transposed back in tiles while it is still in the first cache.
"""

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.copying import contiguous, gather, row_by_row, scatter
from sparsa.backends.cpu.kernels.products.sddmm import matrix_sddmm
from sparsa.backends.cpu.kernels.products.spmm import stacked_spmm
from sparsa.backends.cpu.kernels.products.spmv import spmv
from sparsa.backends.cpu.kernels.structure.long_rows import has_long_sums
from sparsa.backends.cpu.runtime.buffers import Buffer, prefetch, share, tail
from sparsa.backends.cpu.runtime.kernel import inline, kernel, threads_for
from sparsa.backends.cpu.simd.access import load, store
from sparsa.backends.cpu.simd.arithmetic import fma, fold, total
from sparsa.backends.cpu.simd.tiles import transpose_tile
from sparsa.backends.cpu.simd.vectors import MAX_PARTS, Shape, shape_for, size, splat, strip_for
from sparsa.dense.arrays import astype
from sparsa.dense.dtypes import FLOAT64, accumulator, is_floating
from sparsa.host.memory import empty, scratch
from sparsa.primitives.layouts import Layout
from sparsa.tuning import SMALLEST_BLOCK


def project(
    layout: Layout, values: np.ndarray, x: np.ndarray, bias: np.ndarray | None, y: np.ndarray | None
) -> tuple[np.ndarray, ...]:
    (batch, columns), rows, dtype = x.shape, layout.count, accumulator(x.dtype)
    if batch == 1 or not is_floating(dtype) or has_long_sums(layout):
        return _by_products(layout, values, x, bias, y)
    side = shape_for(dtype)
    lanes = side.vector.size
    shape = strip_for(dtype, -(-batch // lanes) * lanes, MAX_PARTS // 2)
    width, tiles = shape.vector.size, -(-rows // lanes)
    fitting = tuning.LINEAR_PANEL_BYTES // (columns * width * dtype.itemsize)
    together = min(fitting or 1, -(-batch // width))
    # Blocks of this size are aligned.
    least = SMALLEST_BLOCK // dtype.itemsize
    panels = empty((max(together * columns * width, least),), dtype)
    work = together * (layout.nnz + 8 * rows) * (1 + width // lanes // 2)
    threads = threads_for(work)
    room = scratch(threads, max(lanes * width, least // threads + 1), dtype)

    out = empty((batch, rows), x.dtype)
    # Each panel adds a term to them.
    exact = FLOAT64 if batch > tuning.LONGEST_SUM else dtype
    dots = None if y is None else empty((layout.nnz,), exact)
    x, values = contiguous(x), row_by_row(layout, values)
    offsets = np.zeros(rows, dtype) if bias is None else np.ascontiguousarray(bias, dtype)
    weights = np.append(layout.indptr[:-1:lanes], layout.indptr[-1])
    operands = layout.indptr, layout.indices, astype(values, dtype), offsets, panels
    results = None if y is None else contiguous(y), out, dots, room, threads
    for start in range(0, batch, together * width):
        span = start, min(start + together * width, batch), columns, shape, side
        _pack(-(-columns // lanes), None, together * columns * width // 4, x, panels, *span)
        _project(tiles, weights, work, *operands, *results, *span, threads=threads)
    if dots is None:
        return (out,)
    return out, astype(_in_values_order(layout, dots), x.dtype)


def _by_products(
    layout: Layout, values: np.ndarray, x: np.ndarray, bias: np.ndarray | None, y: np.ndarray | None
) -> tuple[np.ndarray, ...]:
    # A bias must be added before half precision is rounded.
    own, dtype = x.dtype, x.dtype if bias is None else accumulator(x.dtype)
    values, x = astype(values, dtype), contiguous(astype(x, dtype).T)
    if x.shape[1] == 1:
        out = spmv(layout, values, x[:, 0])[None]
    else:
        out = contiguous(stacked_spmm(layout, values, x[None], None)[0].T)
    if bias is not None:
        out += bias
    found = [out] if y is None else [out, matrix_sddmm(layout, astype(y, dtype).T, x)]
    return tuple(astype(result, own) for result in found)


def _in_values_order(layout: Layout, placed: np.ndarray) -> np.ndarray:
    """By a gather, since threads that scatter would write to the same cache lines."""
    if layout.order is None:
        return placed
    if "places" not in layout.plans:
        places = np.arange(layout.nnz, dtype=layout.order.dtype)
        layout.plans["places"] = scatter(places, layout.order, layout.nnz, None)
    return gather(placed, layout.plans["places"])


@inline
def _transpose_in(
    x: Buffer, stride: int, rows: int, columns: int, out: Buffer, shape: Shape, side: Shape
) -> None:
    """Up to a tile's `columns` of `x`, each as a vector of `shape` that is 0 after `rows`."""
    if rows < size(shape):
        for j in range(min(columns, size(side))):
            store(out, j * size(shape), size(shape), splat(shape, 0))
    for b in range(0, min(rows, size(shape)), size(side)):
        transpose_tile(x, b * stride, stride, out, b, size(shape), rows - b, columns, side)


@kernel
def _pack(
    first: int,
    last: int,
    thread: int,
    x: Buffer,
    panels: Buffer,
    start: int,
    stop: int,
    columns: int,
    shape: Shape,
    side: Shape,
) -> None:
    for b in range(start, stop, size(shape)):
        for j in range(first * size(side), last * size(side), size(side)):
            panel = tail(panels, (b - start) * columns + j * size(shape))
            _transpose_in(
                tail(x, b * columns + j), columns, stop - b, columns - j, panel, shape, side
            )


@kernel
def _project(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    indices: Buffer,
    values: Buffer,
    bias: Buffer,
    panels: Buffer,
    y: Buffer | None,
    out: Buffer,
    dots: Buffer | None,
    room: Buffer,
    threads: int,
    start: int,
    stop: int,
    columns: int,
    shape: Shape,
    side: Shape,
) -> None:
    rows, width, lanes = len(bias), size(shape), size(side)
    tile = share(room, thread, threads)
    for b in range(start, stop, width):
        panel, count = tail(panels, (b - start) * columns), min(stop - b, width)
        for top in range(first * lanes, last * lanes, lanes):
            corner = b * rows + top
            if y is not None:
                _transpose_in(tail(y, corner), rows, count, rows - top, tile, shape, side)
            for i in range(top, min(top + lanes, rows)):
                for k in range(i - top, count, lanes):
                    prefetch(out, corner + k * rows)
                    if y is not None:
                        prefetch(y, corner + k * rows + lanes)
                sums, own = splat(shape, bias[i]), load(tile, (i - top) * width, shape)
                for p in range(indptr[i], indptr[i + 1]):
                    row = load(panel, indices[p] * width, shape)
                    sums = fma(values[p], row, sums)
                    if dots is not None:
                        dot = total(fold(own, row))
                        dots[p] = dots[p] + dot if b else dot
                store(tile, (i - top) * width, width, sums)
            for k in range(0, count, lanes):
                transpose_tile(
                    tile, k, width, out, corner + k * rows, rows, rows - top, count - k, side
                )
