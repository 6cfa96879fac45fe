"""Selecting listed rows, or a window of their columns."""

import math
from typing import NamedTuple

import numpy as np

from sparsa.backends.cpu.kernels.copying import WORDS, as_words, contiguous
from sparsa.backends.cpu.kernels.csr import Csr
from sparsa.backends.cpu.kernels.structure.indptr import running_total
from sparsa.backends.cpu.kernels.structure.searching import AHEAD, lower_bound
from sparsa.backends.cpu.runtime.buffers import Array, Buffer, prefetch, through
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.backends.cpu.simd.access import load_some, store
from sparsa.backends.cpu.simd.arithmetic import add
from sparsa.backends.cpu.simd.vectors import Shape, shape_for, size, splat
from sparsa.dense.dtypes import INT64
from sparsa.host.memory import allocator, empty, require


class _Window(NamedTuple):
    """The columns from `low` up to `high`, of a matrix with these `indices`."""

    indices: Array
    low: int
    high: int
    shape: Shape


def take_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray | None,
    window: tuple[int, int] | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    starts, new_indptr, nnz = extents(indptr, indices, rows, window)
    # One check covers both arrays, since memory that is allocated but unwritten counts as free.
    entry = indices.itemsize + values.itemsize * math.prod(values.shape[1:])
    require(nnz * entry, "a selection of rows")
    new_indices = empty((nnz,), indices.dtype)
    new_values = empty((nnz, *values.shape[1:]), values.dtype)
    if nnz:
        count = len(starts)
        if values.ndim == 1 and values.itemsize in (4, 8):
            width, word = 1, WORDS[values.itemsize]
            source, target = contiguous(values).view(word), new_values.view(word)
        else:
            source, width = as_words(contiguous(values))
            word = source.dtype
            target = new_values.ravel().view(word)
        work, low = nnz * (1 + width) // 4 + 4 * count, window[0] if window else 0
        a, out = Csr(indptr, indices, source), Csr(new_indptr, new_indices, target)
        shapes = shape_for(indices.dtype), shape_for(word)
        _copy_rows(count, new_indptr, work, a, starts, out, low, width, *shapes)
    return new_indptr, new_indices, new_values


def extents(
    indptr: np.ndarray, indices: np.ndarray, rows: np.ndarray | None, window: tuple[int, int] | None
) -> tuple[np.ndarray, np.ndarray, int]:
    """Where each selected row starts in `indices`, and the `indptr` and `nnz` of the selection."""
    if rows is None and window is None:
        base = indptr.item(0)
        return indptr[:-1], indptr - base if base else indptr, indptr.item(-1) - base
    count = len(indptr) - 1 if rows is None else len(rows)
    rows = None if rows is None else np.ascontiguousarray(rows, INT64)
    allocate = allocator(count * indptr.itemsize)
    starts, counts = allocate((count,), indptr.dtype), allocate((count,), indptr.dtype)
    if window is None:
        _measure(count, None, 2 * count, indptr, rows, None, starts, counts)
    else:
        bounds = _Window(indices, *window, shape_for(indices.dtype))
        _measure(count, None, 8 * count, indptr, rows, bounds, starts, counts)
    new_indptr = running_total(counts)
    return starts, new_indptr, new_indptr.item(-1)


@kernel
def _measure(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    rows: Buffer | None,
    window: _Window | None,
    starts: Buffer,
    counts: Buffer,
) -> None:
    for k in range(first, last):
        i = through(rows, k)
        start, stop = indptr[i], indptr[i + 1]
        if window is not None:
            end = lower_bound(window.indices, start, stop, window.high, window.shape)
            start, stop = lower_bound(window.indices, start, stop, window.low, window.shape), end
        starts[k], counts[k] = start, stop - start


@kernel
def _copy_rows(
    first: int,
    last: int,
    thread: int,
    a: Csr,
    starts: Buffer,
    out: Csr,
    low: int,
    width: int,
    index_shape: Shape,
    shape: Shape,
) -> None:
    """Copy rows from their `starts`, subtracting `low` from columns. A value is `width` words."""
    shift = splat(index_shape, -low)
    for i in range(first, last):
        p, q, n = starts[i], out.indptr[i], out.indptr[i + 1] - out.indptr[i]
        ahead = starts[i + AHEAD if i + AHEAD < last else i]
        prefetch(a.indices, ahead)
        prefetch(a.values, ahead * width)
        if n == 0:
            continue
        for k in range(0, n, size(index_shape)):
            prefetch(a.indices, ahead + k + size(index_shape))
            columns = add(load_some(a.indices, p + k, n - k, splat(index_shape, 0)), shift)
            store(out.indices, q + k, n - k, columns)
        for k in range(0, n * width, size(shape)):
            prefetch(a.values, ahead * width + k + size(shape))
            words = load_some(a.values, p * width + k, n * width - k, splat(shape, 0))
            store(out.values, q * width + k, n * width - k, words)
