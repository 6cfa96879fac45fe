"""A linear layer with sparse weights: a batch of dense rows times the transpose of a sparse matrix.

The batch is taken in panels of rows. Each panel is transposed, so that one entry multiplies all its
rows with a few vector instructions. The result is transposed back in tiles, while it is still in
the first cache.
"""

from typing import NamedTuple

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.copying import contiguous, gather, row_by_row, scatter
from sparsa.backends.cpu.kernels.csr import Csr
from sparsa.backends.cpu.kernels.precision import (
    needs_double,
)
from sparsa.backends.cpu.kernels.products.sddmm import matrix_sddmm
from sparsa.backends.cpu.kernels.products.spmm import stacked_spmm
from sparsa.backends.cpu.kernels.products.spmv import spmv
from sparsa.backends.cpu.kernels.structure.long_rows import has_long_sums
from sparsa.backends.cpu.runtime.buffers import Array, Buffer, prefetch, share, tail
from sparsa.backends.cpu.runtime.kernel import inline, kernel, threads_for
from sparsa.backends.cpu.simd.access import load, store
from sparsa.backends.cpu.simd.arithmetic import fma, partial_dot, total
from sparsa.backends.cpu.simd.tiles import transpose_tile
from sparsa.backends.cpu.simd.vectors import MAX_PARTS, Shape, shape_for, size, splat, strip_for
from sparsa.dense.arrays import astype
from sparsa.dense.dtypes import FLOAT64, accumulator, is_floating
from sparsa.host.memory import empty, scratch
from sparsa.primitives.layouts import Layout
from sparsa.tuning import SMALLEST_BLOCK


class _Panels(NamedTuple):
    """The rows from `start` to `stop` of a batch, as transposed panels in `data`."""

    data: Array
    start: int
    stop: int
    columns: int
    shape: Shape  # a lane for each row of a panel
    side: Shape  # of the square tiles that are transposed


class _Sampled(NamedTuple):
    """dots[p] = y[:, i] . x[:, j] for each entry p = (i, j), which is the gradient of a weight."""

    y: Array
    dots: Array


def project(
    layout: Layout, values: np.ndarray, x: np.ndarray, bias: np.ndarray | None, y: np.ndarray | None
) -> tuple[np.ndarray, ...]:
    """`x @ a.T + bias` and, with a `y`, also `y.T @ x` at the entries of `a`."""
    (batch, columns), rows, dtype = x.shape, layout.count, accumulator(x.dtype)
    if batch <= tuning.LINEAR_SMALL_BATCH or not is_floating(dtype) or has_long_sums(layout):
        return _by_products(layout, values, x, bias, y)
    side = shape_for(dtype)
    lanes = side.vector.size
    shape = strip_for(dtype, -(-batch // lanes) * lanes, MAX_PARTS // 2)
    width, tiles = shape.vector.size, -(-rows // lanes)
    fitting = tuning.LINEAR_PANEL_BYTES // (columns * width * dtype.itemsize)
    together = min(fitting or 1, -(-batch // width))
    least = SMALLEST_BLOCK // dtype.itemsize  # `empty` aligns no smaller array
    data = empty((max(together * columns * width, least),), dtype)
    work = together * (layout.nnz + 8 * rows) * (1 + width // lanes // 2)
    threads = threads_for(work)
    room = scratch(threads, max(lanes * width, least // threads + 1), dtype)

    out = empty((batch, rows), x.dtype)
    exact = FLOAT64 if needs_double(dtype, terms=batch) else dtype
    sampled = None if y is None else _Sampled(contiguous(y), empty((layout.nnz,), exact))
    a = Csr(layout.indptr, layout.indices, astype(row_by_row(layout, values), dtype))
    bias = np.zeros(rows, dtype) if bias is None else np.ascontiguousarray(bias, dtype)
    x, costs = contiguous(x), np.append(layout.indptr[:-1:lanes], layout.indptr[-1])
    for start in range(0, batch, together * width):
        panels = _Panels(data, start, min(start + together * width, batch), columns, shape, side)
        _pack(-(-columns // lanes), None, together * columns * width // 4, x, panels)
        _project(tiles, costs, work, a, bias, panels, out, sampled, room, threads, threads=threads)
    if sampled is None:
        return (out,)
    return out, astype(_in_values_order(layout, sampled.dots), x.dtype)


def _by_products(
    layout: Layout, values: np.ndarray, x: np.ndarray, bias: np.ndarray | None, y: np.ndarray | None
) -> tuple[np.ndarray, ...]:
    """`project` by SpMV or SpMM, and SDDMM."""
    # A bias must be added before half precision is rounded.
    rounded, dtype = x.dtype, x.dtype if bias is None else accumulator(x.dtype)
    values, x = astype(values, dtype), contiguous(astype(x, dtype).T)
    if x.shape[1] == 1:
        out = spmv(layout, values, x[:, 0])[None]
    else:
        out = contiguous(stacked_spmm(layout, values, x[None], None)[0].T)
    if bias is not None:
        out += bias
    results = [out] if y is None else [out, matrix_sddmm(layout, astype(y, dtype).T, x)]
    return tuple(astype(result, rounded) for result in results)


def _in_values_order(layout: Layout, placed: np.ndarray) -> np.ndarray:
    """Undo `row_by_row`. It gathers, as threads that scatter would share cache lines."""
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
    """Write up to `side` of the `columns` of `x` as vectors of `shape`, with 0 after `rows`."""
    if rows < size(shape):
        for j in range(min(columns, size(side))):
            store(out, j * size(shape), size(shape), splat(shape, 0))
    for b in range(0, min(rows, size(shape)), size(side)):
        transpose_tile(x, b * stride, stride, out, b, size(shape), rows - b, columns, side)


@kernel
def _pack(first: int, last: int, thread: int, x: Buffer, panels: _Panels) -> None:
    """Fill the `panels` from `x`. The items are tiles of columns."""
    data, start, stop, columns, shape, side = panels
    for b in range(start, stop, size(shape)):
        for j in range(first * size(side), last * size(side), size(side)):
            source = tail(x, b * columns + j)
            panel = tail(data, (b - start) * columns + j * size(shape))
            _transpose_in(source, columns, stop - b, columns - j, panel, shape, side)


@kernel
def _project(
    first: int,
    last: int,
    thread: int,
    a: Csr,
    bias: Buffer,
    panels: _Panels,
    out: Buffer,
    sampled: _Sampled | None,
    room: Buffer,
    threads: int,
) -> None:
    """The items are tiles of rows of `a`. A thread's `tile` holds first `y`, then the result."""
    data, start, stop, columns, shape, side = panels
    rows, width, lanes = len(bias), size(shape), size(side)
    tile = share(room, thread, threads)
    for b in range(start, stop, width):
        panel, count = tail(data, (b - start) * columns), min(stop - b, width)
        for top in range(first * lanes, last * lanes, lanes):
            corner = b * rows + top
            if sampled is not None:
                _transpose_in(tail(sampled.y, corner), rows, count, rows - top, tile, shape, side)
            for i in range(top, min(top + lanes, rows)):
                for k in range(i - top, count, lanes):
                    prefetch(out, corner + k * rows)
                    if sampled is not None:
                        prefetch(sampled.y, corner + k * rows + lanes)
                sums, y_column = splat(shape, bias[i]), load(tile, (i - top) * width, shape)
                for p in range(a.indptr[i], a.indptr[i + 1]):
                    x_column = load(panel, a.indices[p] * width, shape)
                    sums = fma(a.values[p], x_column, sums)
                    if sampled is not None:
                        dot = total(partial_dot(y_column, x_column))
                        sampled.dots[p] = sampled.dots[p] + dot if b else dot
                store(tile, (i - top) * width, width, sums)
            for k in range(0, count, lanes):
                target = corner + k * rows
                transpose_tile(tile, k, width, out, target, rows, rows - top, count - k, side)
