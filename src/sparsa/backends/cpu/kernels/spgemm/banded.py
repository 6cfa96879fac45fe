"""SpGEMM of banded matrices and stencils.

Most output rows then have the columns of the previous row, each plus one. Such rows form *runs*.
Only the leading row of a run is computed by a general method. The others take its columns, and
their values are computed a tile of rows at a time, with one row in each lane of a vector.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.copying import row_by_row
from sparsa.backends.cpu.kernels.csr import Csr
from sparsa.backends.cpu.kernels.spgemm.problem import allocate_result
from sparsa.backends.cpu.kernels.structure.indptr import ranges, running_total
from sparsa.backends.cpu.kernels.structure.similar_rows import likeness, run_ends
from sparsa.backends.cpu.runtime.buffers import Array, Buffer, share, tail
from sparsa.backends.cpu.runtime.interrupts import allow_interrupt
from sparsa.backends.cpu.runtime.kernel import inline, kernel, threads_for
from sparsa.backends.cpu.simd.access import load, load_some, move, store
from sparsa.backends.cpu.simd.arithmetic import add, fma
from sparsa.backends.cpu.simd.tiles import QUAD, load_columns, transpose_tile
from sparsa.backends.cpu.simd.vectors import Shape, shape_for, size, splat
from sparsa.dense.dtypes import INT32, INT32_MAX, INT64
from sparsa.host.memory import empty, scratch
from sparsa.primitives.layouts import Layout
from sparsa.tuning import BANDED_TALLEST_RUN


class _Runs(NamedTuple):
    """Run `r` has the output rows `starts[r]:starts[r + 1]`. The first is row `r` of `leaders`."""

    starts: Array
    leaders: Csr


class _Tile(NamedTuple):
    """The sums of a tile of output rows, in one thread or in each of them."""

    sums: Array  # a vector for each entry of the leading row
    slots: Array  # for each column of the leading row, which of its entries that is
    shape: Shape


def banded_spgemm(
    a: Layout, a_values: np.ndarray, b: Layout, b_values: np.ndarray, general: Callable[..., Any]
) -> tuple[Layout, np.ndarray] | None:
    """`spgemm`, or None if this method does not pay. `general` is the `spgemm` for leading rows."""
    dtype, columns = a_values.dtype, b.shape[1]
    if (
        dtype.char not in "fd"
        or columns > INT32_MAX
        or any(likeness(x).shifted <= tuning.SHIFTED_SHARE for x in (a, b))
    ):
        return None
    shape = shape_for(dtype)
    starts = _run_starts(a, b, shape.vector.size)
    if tuning.BANDED_ROWS_PER_RUN * (len(starts) - 1) > a.count:
        return None
    left = Csr(a.indptr, a.indices, row_by_row(a, a_values))
    right = Csr(b.indptr, b.indices.astype(INT32, copy=False), row_by_row(b, b_values))
    leaders = _multiply_rows(left, starts[:-1], right, columns, general)
    lengths = leaders.indptr[1:] - leaders.indptr[:-1]
    out = allocate_result(running_total(np.repeat(lengths, starts[1:] - starts[:-1])), INT32, dtype)
    work = 2 * len(out.indices) + a.nnz * (b.nnz // b.count) // 2
    threads = threads_for(work)
    sums = scratch(threads, int(lengths.max()) * shape.vector.size, dtype)
    tiles = _Tile(sums, scratch(threads, columns, INT32), shape)
    arguments = left, right, _Runs(starts, leaders), out, tiles, threads, shape_for(INT32)
    _fill_runs(len(lengths), out.indptr[starts], work, *arguments, threads=threads)
    return Layout(out.indptr, out.indices, columns), out.values


def _run_starts(a: Layout, b: Layout, shortest: int) -> np.ndarray:
    """The `starts` of the runs of `a @ b`. A run has one row, or at least `shortest`."""
    starts, count = empty((a.count + 1,), INT64), np.empty(1, INT64)
    a_ends = run_ends(a.indptr, a.indices, 1, 2)
    b_ends = a_ends if b is a else run_ends(b.indptr, b.indices, 1, 2)
    _find_runs(1, None, 0, Csr(a.indptr, a.indices), a_ends, b_ends, shortest, starts, count)
    return starts[: count.item() + 1]


def _multiply_rows(
    a: Csr, rows: np.ndarray, b: Csr, columns: int, general: Callable[..., Any]
) -> Csr:
    """`a[rows] @ b`."""
    starts, right = a.indptr[rows], Layout(b.indptr, b.indices, columns)
    indptr, places = ranges(starts, a.indptr[rows + 1] - starts, len(a.indices))
    left = Layout(indptr, a.indices[places], right.count)
    layout, values = general(left, a.values[places], right, b.values)
    return Csr(layout.indptr, layout.indices.astype(INT32, copy=False), values)


@kernel
def _find_runs(
    first: int,
    last: int,
    thread: int,
    a: Csr,
    a_ends: Buffer,
    b_ends: Buffer,
    shortest: int,
    starts: Buffer,
    count: Buffer,
) -> None:
    """A run lasts while the rows of `a` shift by one, and so do all rows of `b` that they scale."""
    n = i = 0
    while i < len(a_ends):
        height = min(a_ends[i] - i, BANDED_TALLEST_RUN)
        for p in range(a.indptr[i], a.indptr[i + 1] if height >= shortest else 0):
            height = min(height, b_ends[a.indices[p]] - a.indices[p])
        starts[n], n, i = i, n + 1, i + (height if height >= shortest else 1)
    starts[n], count[0] = i, n


@inline
def _add_rows(scales: Any, b: Csr, k: int, offset: int, tile: _Tile) -> None:
    """Add the rows of `b` from `k + offset` on to `tile`, one in each lane, times `scales`."""
    length, lanes = b.indptr[k + 1] - b.indptr[k], size(tile.shape)
    columns, values = tail(b.indices, b.indptr[k]), tail(b.values, b.indptr[k + offset])
    for q in range(0, length, QUAD):
        w, x, y, z = load_columns(values, q, length, tile.shape)
        for r in range(q, min(q + QUAD, length)):
            at = tile.slots[columns[r]] * lanes
            store(tile.sums, at, lanes, fma(w, scales, load(tile.sums, at, tile.shape)))
            w, x, y = x, y, z


@kernel
def _fill_runs(
    first: int,
    last: int,
    thread: int,
    a: Csr,
    b: Csr,
    runs: _Runs,
    out: Csr,
    tiles: _Tile,
    threads: int,
    index_shape: Shape,
) -> None:
    sums, slots = share(tiles.sums, thread, threads), share(tiles.slots, thread, threads)
    leaders, shape, lanes = runs.leaders, tiles.shape, size(tiles.shape)
    tile = _Tile(sums, slots, shape)
    for run in range(first, last):
        i, leader = runs.starts[run], leaders.indptr[run]
        height, length = runs.starts[run + 1] - i, leaders.indptr[run + 1] - leader
        for row in range(height):
            for t in range(0, length, size(index_shape)):
                columns = load_some(leaders.indices, leader + t, length - t, splat(index_shape, 0))
                store(out.indices, out.indptr[i + row] + t, length - t, add(columns, row))
        if height == 1:
            move(leaders.values, leader, out.values, out.indptr[i], length, shape)
            continue
        for t in range(length):
            slots[leaders.indices[leader + t]] = t
        start, stop = a.indptr[i], a.indptr[i + 1]
        for row in range(0, height, lanes):
            top = min(row, height - lanes)  # the last tile overlaps the one before it
            for t in range(length):
                store(sums, t * lanes, lanes, splat(shape, 0))
            for p in range(start, stop):
                k = a.indices[p]
                scales = load_columns(a.values, p + top * (stop - start), stop - start, shape)[0]
                _add_rows(scales, b, k, top, tile)
                allow_interrupt((b.indptr[k + 1] - b.indptr[k]) * QUAD)
            for t in range(0, length, lanes):
                target = out.indptr[i + top] + t
                transpose_tile(
                    sums, t * lanes, lanes, out.values, target, length, length - t, lanes, shape
                )
