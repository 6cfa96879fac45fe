"""SpGEMM of bands and stencils, where a row of the product is mostly the one before, shifted.

Only the leading row of each such run is multiplied in the usual way. The others take its columns,
and are summed a vector of rows at a time.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.copying import row_by_row
from sparsa.backends.cpu.kernels.spgemm.product import result_for
from sparsa.backends.cpu.kernels.structure.indptr import ranges, running_total
from sparsa.backends.cpu.kernels.structure.similar_rows import likeness, run_ends
from sparsa.backends.cpu.runtime.buffers import Buffer, share, tail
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


def shifted_spgemm(
    a: Layout, a_values: np.ndarray, b: Layout, b_values: np.ndarray, usual: Callable[..., Any]
) -> tuple[Layout, np.ndarray] | None:
    """`spgemm`, with the `usual` one for the leading rows; None unless those are few."""
    dtype, columns = a_values.dtype, b.shape[1]
    if (
        dtype.char not in "fd"
        or columns > INT32_MAX
        or any(likeness(x).shifted <= tuning.SHIFTED_SHARE for x in (a, b))
    ):
        return None
    tile, leaders, count = shape_for(dtype), empty((a.count + 1,), INT64), np.empty(1, INT64)
    ends = run_ends(a.indptr, a.indices, 1, 2)
    others = ends if b is a else run_ends(b.indptr, b.indices, 1, 2)
    _lead(1, None, 0, a.indptr, a.indices, ends, others, tile.vector.size, leaders, count)
    if tuning.BANDED_ROWS_PER_RUN * count.item() > a.count:
        return None
    a_values, b_values = row_by_row(a, a_values), row_by_row(b, b_values)
    b = Layout(b.indptr, b.indices, columns)
    leaders = leaders[: count.item() + 1]
    starts = a.indptr[leaders[:-1]]
    indptr, places = ranges(starts, a.indptr[leaders[:-1] + 1] - starts, a.nnz, 1)
    led, led_values = usual(
        Layout(indptr, a.indices[places], b.count), a_values[places], b, b_values
    )
    lengths = led.indptr[1:] - led.indptr[:-1]
    indptr = running_total(np.repeat(lengths, leaders[1:] - leaders[:-1]))
    result, values = result_for(indptr, columns, INT32, dtype)
    work = 2 * result.nnz + a.nnz * (b.nnz // b.count) // 2
    threads = threads_for(work)
    _replay(
        *(led.count, indptr[leaders], work, leaders, a.indptr, a.indices, a_values),
        *(b.indptr, b.indices.astype(INT32, copy=False), b_values),
        *(led.indptr, led.indices.astype(INT32, copy=False), led_values),
        *(indptr, result.indices, values, threads, scratch(threads, columns, INT32)),
        *(scratch(threads, int(lengths.max()) * tile.vector.size, dtype), shape_for(INT32), tile),
        threads=threads,
    )
    return result, values


@kernel
def _lead(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    indices: Buffer,
    a_ends: Buffer,
    b_ends: Buffer,
    least: int,
    leaders: Buffer,
    count: Buffer,
) -> None:
    """A run lasts while the row of `a` shifts, and so does each row of `b` that it meets."""
    n = i = 0
    while i < len(a_ends):
        height = min(a_ends[i] - i, BANDED_TALLEST_RUN)
        for p in range(indptr[i], indptr[i + 1] if height >= least else 0):
            height = min(height, b_ends[indices[p]] - indices[p])
        leaders[n], n, i = i, n + 1, i + (height if height >= least else 1)
    leaders[n], count[0] = i, n


@inline
def _add_row(
    weights: Any,
    length: int,
    indices: Buffer,
    values: Buffer,
    slots: Buffer,
    sums: Buffer,
    tile: Shape,
) -> None:
    """Add a `tile` of rows of `b`, each times its weight, to the sums in their `slots`."""
    for q in range(0, length, QUAD):
        w, x, y, z = load_columns(values, q, length, tile)
        for r in range(q, min(q + QUAD, length)):
            at = slots[indices[r]] * size(tile)
            store(sums, at, size(tile), fma(w, weights, load(sums, at, tile)))
            w, x, y = x, y, z


@kernel
def _replay(
    first: int,
    last: int,
    thread: int,
    leaders: Buffer,
    a_indptr: Buffer,
    a_indices: Buffer,
    a_values: Buffer,
    b_indptr: Buffer,
    b_indices: Buffer,
    b_values: Buffer,
    led_indptr: Buffer,
    led_indices: Buffer,
    led_values: Buffer,
    indptr: Buffer,
    indices: Buffer,
    values: Buffer,
    threads: int,
    all_slots: Buffer,
    all_sums: Buffer,
    shape: Shape,
    tile: Shape,
) -> None:
    slots, sums, lanes = (
        share(all_slots, thread, threads),
        share(all_sums, thread, threads),
        size(tile),
    )
    for run in range(first, last):
        i, led = leaders[run], led_indptr[run]
        height, length = leaders[run + 1] - i, led_indptr[run + 1] - led
        for row in range(height):
            for t in range(0, length, size(shape)):
                columns = load_some(led_indices, led + t, length - t, splat(shape, 0))
                store(indices, indptr[i + row] + t, length - t, add(columns, row))
        if height == 1:
            move(led_values, led, values, indptr[i], length, tile)
            continue
        for t in range(length):
            slots[led_indices[led + t]] = t
        start, stop = a_indptr[i], a_indptr[i + 1]
        for row in range(0, height, lanes):
            top = min(row, height - lanes)  # the last tile overlaps the one before it
            for t in range(length):
                store(sums, t * lanes, lanes, splat(tile, 0))
            for p in range(start, stop):
                weights = load_columns(a_values, p + top * (stop - start), stop - start, tile)[0]
                k = a_indices[p]
                own, met = tail(b_indices, b_indptr[k]), tail(b_values, b_indptr[k + top])
                _add_row(weights, b_indptr[k + 1] - b_indptr[k], own, met, slots, sums, tile)
                allow_interrupt((b_indptr[k + 1] - b_indptr[k]) * QUAD)
            for t in range(0, length, lanes):
                target = indptr[i + top] + t
                transpose_tile(
                    sums, t * lanes, lanes, values, target, length, length - t, lanes, tile
                )
