"""Moving all entries at once: end to end, into the transpose, or into a dense array."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsa.backends.cpu.kernels.copying import SHARED_BYTES, WORDS, contiguous, copy, take
from sparsa.backends.cpu.kernels.positions import scaled
from sparsa.backends.cpu.kernels.rows import bucket_rows
from sparsa.backends.cpu.memory import empty
from sparsa.backends.cpu.runtime.buffers import Buffer, tail
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.backends.cpu.runtime.vectors import Shape, shape_for, size, splat, store
from sparsa.dtypes import index_dtype
from sparsa.layout import Layout

SMALL_PART = 1 << 10  # elements, below which handing a part to a kernel is slower than copying it


def concatenate(
    parts: Sequence[np.ndarray], offsets: Sequence[int] | None, bound: int
) -> np.ndarray:
    lengths, tail_shape = [*map(len, parts)], parts[0].shape[1:]
    if offsets is None and sum(lengths) * math.prod(tail_shape) * parts[0].itemsize < SHARED_BYTES:
        return np.ascontiguousarray(np.concatenate(parts))
    # Only indices can differ in dtype, and the widest of them holds all.
    dtype = max({x.dtype for x in parts}) if offsets is None else index_dtype(bound)
    out = empty((sum(lengths), *tail_shape), dtype)
    if out.size < (SMALL_PART if offsets else SHARED_BYTES // out.itemsize) * len(parts):
        np.concatenate(parts, out=out)
        if offsets:
            out += np.array(offsets).astype(dtype).repeat(lengths)
        return out
    start = 0
    for part, offset in zip(parts, offsets or [0] * len(parts), strict=True):
        place, start = out[start : start + len(part)], start + len(part)
        if offset or part.dtype != dtype:
            scaled(part, 1, offset, place)
        else:
            copy(part, place)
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


def densify(layout: Layout, values: np.ndarray, fill: Any) -> np.ndarray:
    out, word = empty(layout.shape, values.dtype), WORDS[values.itemsize]
    words = contiguous(values).view(word), int(fill.view(word)), out.view(word), shape_for(word)
    work = layout.nnz + out.nbytes // 32
    _densify(layout.count, None, work, layout.indptr, layout.indices, layout.shape[1], *words)
    return out


@kernel
def _densify(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    indices: Buffer,
    width: int,
    values: Buffer,
    fill: int,
    out: Buffer,
    shape: Shape,
) -> None:
    """Each row gets its entries while it is still in cache from being filled."""
    run, whole = splat(shape, fill), width - width % size(shape)
    for i in range(first, last):
        row = tail(out, i * width)
        for j in range(0, whole, size(shape)):
            store(row, j, size(shape), run)
        store(row, whole, width - whole, run)
        for p in range(indptr[i], indptr[i + 1]):
            row[indices[p]] = values[p]
