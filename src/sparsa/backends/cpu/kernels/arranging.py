"""Rearranging entries, a run of them at a time."""

import math
from collections.abc import Sequence

import numpy as np

from sparsa.backends.cpu.kernels.copying import WORDS, contiguous, copy, take
from sparsa.backends.cpu.kernels.positions import scaled
from sparsa.backends.cpu.kernels.rows import bucket_rows, running_total, search
from sparsa.backends.cpu.memory import empty
from sparsa.backends.cpu.runtime.buffers import Buffer
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.backends.cpu.runtime.vectors import Shape, add, load_some, shape_for, size, splat, store
from sparsa.dtypes import INT64_MAX, index_dtype
from sparsa.layout import Layout

SMALL_PART = 1 << 12  # elements, below which handing a part to a kernel is slower than copying it


def take_runs(values: np.ndarray, starts: np.ndarray, indptr: np.ndarray) -> np.ndarray:
    out = empty((int(indptr[-1]), *values.shape[1:]), values.dtype)
    _copy(values, starts, indptr, out, indptr, 0)
    return out


def interleave(
    parts: Sequence[np.ndarray],
    indptrs: Sequence[np.ndarray] | None,
    offsets: Sequence[int] | None,
    bound: int,
) -> np.ndarray:
    nnz = sum(map(len, parts))
    # Only indices can differ in dtype, and the widest of them holds all.
    dtype = max({x.dtype for x in parts}) if offsets is None else index_dtype(bound)
    out = empty((nnz, *parts[0].shape[1:]), dtype)
    offsets = offsets or [0] * len(parts)
    if indptrs is None:
        return _concatenate(parts, offsets, out)
    # A group of one part goes after that group of the earlier parts and before that of the later.
    targets = indptrs[0][:-1].astype(index_dtype(nnz))
    for indptr in indptrs[1:]:
        targets += indptr[:-1]
    for k, (part, indptr, offset) in enumerate(zip(parts, indptrs, offsets, strict=True)):
        if k:
            targets += indptrs[k - 1][1:]
            targets -= indptrs[k - 1][:-1]
        _copy(part.astype(dtype, copy=False), indptr, indptr, out, targets, offset)
    return out


def transpose(layout: Layout, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    matrix = layout.indptr, layout.indices, layout.shape[1]
    if values.ndim > 1 or values.itemsize not in (4, 8):
        indptr, indices, order = bucket_rows(*matrix, None)
        return indptr, indices, take(values, order)
    # Values the size of an index ride along in place of the order.
    words = contiguous(values).view(WORDS[values.itemsize])
    indptr, indices, words = bucket_rows(*matrix, words)
    return indptr, indices, words.view(values.dtype)


def triangle(layout: Layout, height: int, k: int, lower: bool) -> tuple[np.ndarray, np.ndarray]:
    indptr = layout.indptr
    cuts, work = empty((layout.count,), indptr.dtype), 8 * layout.count
    _cut(layout.count, None, work, indptr, layout.indices, height, k, int(lower), cuts)
    if lower:
        return running_total(cuts - indptr[:-1]), indptr[:-1]
    return running_total(indptr[1:] - cuts), cuts


def _concatenate(
    parts: Sequence[np.ndarray], offsets: Sequence[int], out: np.ndarray
) -> np.ndarray:
    if out.size < SMALL_PART * len(parts):
        np.concatenate(parts, out=out)
        if any(offsets) and out.size:
            out += np.array(offsets).repeat([*map(len, parts)])
        return out
    start = 0
    for part, offset in zip(parts, offsets, strict=True):
        place, start = out[start : start + len(part)], start + len(part)
        if offset or part.dtype != out.dtype:
            scaled(part, 1, offset, place)
        else:
            copy(part, place)
    return out


def _copy(
    source: np.ndarray,
    starts: np.ndarray,
    indptr: np.ndarray,
    out: np.ndarray,
    targets: np.ndarray,
    offset: int,
) -> None:
    if source.size and out.size:
        word, count = WORDS[min(out.itemsize, 8)], len(indptr) - 1
        width = math.prod(out.shape[1:]) * out.itemsize // word.itemsize
        words = contiguous(source).view(word), out.view(word), width, offset, shape_for(word)
        work = 2 * count + int(indptr[-1]) * width // 4
        _copy_runs(count, indptr, work, contiguous(starts), indptr, targets, *words)


@kernel
def _copy_runs(
    first: int,
    last: int,
    thread: int,
    starts: Buffer,
    indptr: Buffer,
    targets: Buffer,
    source: Buffer,
    out: Buffer,
    width: int,
    offset: int,
    shape: Shape,
) -> None:
    """Copy as many entries as group i has from starts[i] to targets[i], adding `offset`."""
    for i in range(first, last):
        p, q, count = starts[i] * width, targets[i] * width, (indptr[i + 1] - indptr[i]) * width
        while True:
            store(out, q, count, add(load_some(source, p, count, splat(shape, 0)), offset))
            p, q, count = p + size(shape), q + size(shape), count - size(shape)
            if count <= 0:
                break


@kernel
def _cut(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    indices: Buffer,
    height: int,
    k: int,
    beyond: int,
    cuts: Buffer,
) -> None:
    """cuts[i] = the first entry of row i from diagonal `k + beyond` on."""
    row = first % height
    for i in range(first, last):
        start, stop = indptr[i], indptr[i + 1]
        # The sum would overflow only beyond every column.
        cuts[i] = (
            stop if k > INT64_MAX - row - beyond else search(indices, start, stop, row + k + beyond)
        )
        row = 0 if row + 1 == height else row + 1
