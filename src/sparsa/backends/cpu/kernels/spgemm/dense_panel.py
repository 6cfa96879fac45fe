"""SpGEMM on dense panels, for a `b` so full that multiplying its zeros beats skipping them.

The pattern of `b` becomes a bitmap, so the pattern of an output row is the OR of some of its rows.
For the values, one narrow panel of the columns of `b` at a time is made dense and given to SpMM.
"""

from typing import NamedTuple

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.copying import full
from sparsa.backends.cpu.kernels.csr import Csr
from sparsa.backends.cpu.kernels.products.spmm import plan_spmm
from sparsa.backends.cpu.kernels.spgemm.problem import Problem
from sparsa.backends.cpu.runtime.buffers import Array, Buffer, share
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.backends.cpu.simd.access import load, store
from sparsa.backends.cpu.simd.arithmetic import either
from sparsa.backends.cpu.simd.bits import list_bits_before, ones
from sparsa.backends.cpu.simd.vectors import Shape, part_for, shape_for, size, splat
from sparsa.dense.dtypes import INT64
from sparsa.host.memory import empty, scratch
from sparsa.primitives.layouts import Layout


def plan_dense_panel(
    a: Layout, a_values: np.ndarray | None, b: Layout, b_values: np.ndarray | None
) -> "DensePanel | None":
    """This method, if it pays. `a` must be finite, since infinity times an absent zero is NaN."""
    row_bytes = b.shape[1] * (4 if a_values is None else max(a_values.itemsize, 4))
    if (
        b.count * row_bytes >= tuning.PANEL_BYTES_PER_ENTRY * b.nnz
        or a.nnz <= tuning.PANEL_LONG_ROW * max(a.count, b.count)
        or a.nnz * b.nnz <= tuning.PANEL_PRODUCTS * b.count
        or b.shape[1] < 2
        or not (a_values is None or np.isfinite(a_values).all())
    ):
        return None
    problem = Problem(a, a_values, b, b_values, with_spans=False)
    # The rows of `b` that `a` refers to may be far emptier than the rest.
    pays = a.nnz * row_bytes < 2 * tuning.PANEL_BYTES_PER_ENTRY * problem.products
    return DensePanel(problem) if pays else None


class _Bitmap(NamedTuple):
    """The pattern of `b`, with `width` words to a row."""

    words: Array
    width: int
    shape: Shape


class DensePanel:
    """The symbolic and the numeric phase."""

    def __init__(self, problem: Problem) -> None:
        a, b, width = problem.a, problem.b, -(-problem.columns // 64)
        shape, inner = part_for(INT64, width), len(b.indptr) - 1
        width += -width % shape.vector.size
        bitmap = _Bitmap(full((inner, width), 0, INT64), width, shape)
        _set_bits(inner, b.indptr, len(b.indices) + inner, b.indptr, b.indices, bitmap)
        self.problem, self.work = problem, len(a.indices) * (1 + width // 8) + problem.rows * width
        unions = scratch(problem.threads, width, INT64)
        self.arguments = Csr(a.indptr, a.indices), bitmap, unions, problem.threads

    def count(self, indptr: np.ndarray) -> None:
        self._unite_rows(self.work, indptr, None)

    def fill(self, out: Csr, longest: int) -> None:
        self._unite_rows(self.work + len(out.indices), out.indptr, out.indices)
        if out.values is None:
            return
        a, b, dtype = self.problem.a, self.problem.b, out.values.dtype
        rows, inner, columns = self.problem.rows, len(b.indptr) - 1, self.problem.columns
        width, shape = _panel_width(b, columns), shape_for(dtype)
        panel, sums = empty((1, inner, width), dtype), empty((1, rows, width), dtype)
        multiply = plan_spmm(Layout(a.indptr, a.indices, inner), 1, width, dtype)
        b_cursors, out_cursors = b.indptr[:-1].copy(), out.indptr[:-1].copy()
        scatter_work = 2 * len(b.indices) * width // columns + panel.nbytes // 32
        gather_work = 2 * len(out.indices) * width // columns + 16 * rows
        for start in range(0, columns, width):
            _scatter_panel(inner, None, scatter_work, b, b_cursors, panel, start, width, shape)
            multiply(a.values, panel, sums)
            _gather_panel(rows, None, gather_work, out, out_cursors, sums, start, width)

    def _unite_rows(self, work: int, indptr: np.ndarray, indices: np.ndarray | None) -> None:
        problem, arguments = self.problem, (*self.arguments, indptr, indices)
        _unite(problem.rows, problem.a.indptr, work, *arguments, threads=problem.threads)


def _panel_width(b: Csr, columns: int) -> int:
    """A power of two below the number of `columns`, so that `b` is never made dense as a whole."""
    itemsize, rows = b.values.itemsize, len(b.indptr) - 1
    row_bytes = max(tuning.PANEL_FREE_BYTES, 2 * (b.values.nbytes + b.indices.nbytes)) // rows
    most = min(tuning.PANEL_ROW_BYTES // itemsize, row_bytes // itemsize or 1, columns - 1)
    return 1 << most.bit_length() - 1


@kernel
def _set_bits(
    first: int, last: int, thread: int, indptr: Buffer, indices: Buffer, bitmap: _Bitmap
) -> None:
    for k in range(first, last):
        previous, bits = -1, 0
        for q in range(indptr[k], indptr[k + 1]):
            word = indices[q] >> 6
            previous, bits = word, bits & -(word == previous) | 1 << (indices[q] & 63)
            bitmap.words[k * bitmap.width + word] = bits


@kernel
def _unite(
    first: int,
    last: int,
    thread: int,
    a: Csr,
    bitmap: _Bitmap,
    unions: Buffer,
    threads: int,
    indptr: Buffer,
    indices: Buffer | None,
) -> None:
    """List the columns of each output row or, without `indices`, only count them into `indptr`."""
    row, width, shape = share(unions, thread, threads), bitmap.width, bitmap.shape
    for i in range(first, last):
        for t in range(0, width, size(shape)):
            union = splat(shape, 0)
            for p in range(a.indptr[i], a.indptr[i + 1]):
                union = either(union, load(bitmap.words, a.indices[p] * width + t, shape))
            store(row, t, size(shape), union)
        q = 0 if indices is None else indptr[i]
        for t in range(width):
            if indices is not None:
                list_bits_before(indices, q, indptr[last], row[t], 64 * t)
            q += ones(row[t])
        if indices is None:
            indptr[i + 1] = q


@kernel
def _scatter_panel(
    first: int,
    last: int,
    thread: int,
    b: Csr,
    cursors: Buffer,
    panel: Buffer,
    start: int,
    width: int,
    shape: Shape,
) -> None:
    """Write `width` columns of `b` from `start` on to `panel`. Row `k` resumes at `cursors[k]`."""
    for t in range(first * width, last * width, size(shape)):
        store(panel, t, last * width - t, splat(shape, 0))
    for k in range(first, last):
        q, stop = cursors[k], b.indptr[k + 1]
        while q < stop and b.indices[q] < start + width:
            panel[k * width + b.indices[q] - start] = b.values[q]
            q += 1
        cursors[k] = q


@kernel
def _gather_panel(
    first: int,
    last: int,
    thread: int,
    out: Csr,
    cursors: Buffer,
    panel: Buffer,
    start: int,
    width: int,
) -> None:
    """The reverse of `_scatter_panel`: read the values of `out` in those columns from `panel`."""
    for i in range(first, last):
        p, stop = cursors[i], out.indptr[i + 1]
        while p < stop and out.indices[p] < start + width:
            out.values[p] = panel[i * width + out.indices[p] - start]
            p += 1
        cursors[i] = p
