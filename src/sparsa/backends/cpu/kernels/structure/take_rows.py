"""Picking out listed rows, or a window of their columns."""

import math

import numpy as np

from sparsa.backends.cpu.kernels.copying import WORDS, as_words, contiguous
from sparsa.backends.cpu.kernels.structure.indptr import running_total
from sparsa.backends.cpu.kernels.structure.searching import AHEAD, place_of
from sparsa.backends.cpu.runtime.buffers import Buffer, prefetch, through
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.backends.cpu.simd.access import load_some, store
from sparsa.backends.cpu.simd.arithmetic import add
from sparsa.backends.cpu.simd.vectors import Shape, shape_for, size, splat
from sparsa.dense.dtypes import INT64
from sparsa.host.memory import allocator, empty, require


def take_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray | None,
    window: tuple[int, int] | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    starts, new_indptr, nnz = extents(indptr, indices, rows, window)
    # Both at once: memory that is allocated but not yet written to still counts as free.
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
        moved = indices, new_indices, low, source, target, width
        shapes = shape_for(indices.dtype), shape_for(word)
        _copy_rows(count, new_indptr, work, starts, new_indptr, *moved, *shapes)
    return new_indptr, new_indices, new_values


def extents(
    indptr: np.ndarray, indices: np.ndarray, rows: np.ndarray | None, window: tuple[int, int] | None
) -> tuple[np.ndarray, np.ndarray, int]:
    """Where each row starts within the `window`, and the `indptr` and size of them all in turn."""
    if rows is None and window is None:
        base = indptr.item(0)
        return indptr[:-1], indptr - base if base else indptr, indptr.item(-1) - base
    count = len(indptr) - 1 if rows is None else len(rows)
    rows = None if rows is None else np.ascontiguousarray(rows, INT64)
    allocate = allocator(count * indptr.itemsize)
    starts, counts = allocate((count,), indptr.dtype), allocate((count,), indptr.dtype)
    if window is None:
        _measure(count, None, 2 * count, indptr, rows, None, 0, 0, None, starts, counts)
    else:
        shape = shape_for(indices.dtype)
        _measure(count, None, 8 * count, indptr, rows, indices, *window, shape, starts, counts)
    new_indptr = running_total(counts)
    return starts, new_indptr, new_indptr.item(-1)


@kernel
def _measure(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    rows: Buffer | None,
    indices: Buffer | None,
    low: int,
    high: int,
    shape: Shape | None,
    starts: Buffer,
    counts: Buffer,
) -> None:
    for k in range(first, last):
        i = through(rows, k)
        start, stop = indptr[i], indptr[i + 1]
        if indices is not None:
            end = place_of(indices, start, stop, high, shape)
            start, stop = place_of(indices, start, stop, low, shape), end
        starts[k], counts[k] = start, stop - start


@kernel
def _copy_rows(
    first: int,
    last: int,
    thread: int,
    starts: Buffer,
    indptr: Buffer,
    indices: Buffer,
    new_indices: Buffer,
    low: int,
    values: Buffer,
    new_values: Buffer,
    width: int,
    index_shape: Shape,
    shape: Shape,
) -> None:
    shift = splat(index_shape, -low)
    for i in range(first, last):
        p, q, n = starts[i], indptr[i], indptr[i + 1] - indptr[i]
        coming = starts[i + AHEAD if i + AHEAD < last else i]
        prefetch(indices, coming)
        prefetch(values, coming * width)
        if n == 0:
            continue
        for k in range(0, n, size(index_shape)):
            prefetch(indices, coming + k + size(index_shape))
            run = add(load_some(indices, p + k, n - k, splat(index_shape, 0)), shift)
            store(new_indices, q + k, n - k, run)
        for k in range(0, n * width, size(shape)):
            prefetch(values, coming * width + k + size(shape))
            words = load_some(values, p * width + k, n * width - k, splat(shape, 0))
            store(new_values, q * width + k, n * width - k, words)
