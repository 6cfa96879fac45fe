"""Keeping what a product reads in cache, or fetching it early."""

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.copying import WORDS, contiguous
from sparsa.backends.cpu.runtime.buffers import Buffer, prefetch
from sparsa.backends.cpu.runtime.kernel import inline, kernel
from sparsa.backends.cpu.simd.access import load_some, prefetch_vector, store
from sparsa.backends.cpu.simd.vectors import Shape, shape_for, size, splat
from sparsa.host.memory import ALIGNMENT, empty
from sparsa.primitives.layouts import Layout
from sparsa.tuning import SMALLEST_BLOCK

LOOKAHEAD = 16  # entries: about one memory latency of work


def _sample(indices: np.ndarray) -> np.ndarray:
    """A few stretches of `indices`, as the rows of an array, from which to judge a pattern."""
    stretch = len(indices) // 8
    return indices[: 8 * stretch].reshape(8, stretch)[:, stretch // 3 : stretch // 3 + 256]


def is_distant(layout: Layout, size: int) -> bool:
    """Whether `layout` will mostly miss the cache as it reads a dense operand of `size` bytes.

    Prefetching pays only then, because it takes as many load slots as the loads themselves.
    """
    if size <= tuning.CACHED_OPERAND_BYTES:
        return False
    if "scattered" not in layout.plans:
        columns = np.sort(_sample(layout.indices))
        repeats = np.count_nonzero(columns[:, 1:] == columns[:, :-1])
        layout.plans["scattered"] = 2 * int(repeats) < columns.size
    return layout.plans["scattered"]


@inline
def prefetch_row(x: Buffer, offset: int, count: int, shape: Shape) -> None:
    """Prefetch `count` elements. Unless they are aligned, the last lies in one more line."""
    prefetch_vector(x, offset, shape)
    prefetch(x, offset + count - 1)


def aligned_rows(x: np.ndarray, reads: int) -> np.ndarray:
    """A contiguous `x`. If so many `reads` of rows repay a copy, each row starts a cache line."""
    x = x if x.flags.c_contiguous else contiguous(x)
    width = x.shape[-1]
    row = width * x.itemsize
    if reads * row < tuning.ALIGNING_READ_BYTES or x.nbytes < SMALLEST_BLOCK:
        return x
    cached = row >= ALIGNMENT and x.nbytes <= tuning.ALIGNING_CACHED_BYTES
    reuse = tuning.ALIGNING_CACHED_REUSE if cached else tuning.ALIGNING_REUSE
    if reads * width < reuse * x.size:
        return x
    stride = 1 << (row - 1).bit_length() if row < ALIGNMENT else -(-row // ALIGNMENT) * ALIGNMENT
    if stride == row and x.ctypes.data % min(row, ALIGNMENT) == 0:
        return x
    return _padded(x, stride)


def staggered_rows(x: np.ndarray) -> np.ndarray:
    """A copy of `x` with a spare cache line after each row, so that rows use all cache sets."""
    return _padded(contiguous(x), x.shape[-1] * x.itemsize + ALIGNMENT)


def _padded(x: np.ndarray, stride: int) -> np.ndarray:
    out = empty((*x.shape[:-1], stride // x.itemsize), x.dtype)
    word = WORDS[min(x.itemsize, 8)]
    width, words = x.shape[-1] * x.itemsize // word.itemsize, stride // word.itemsize
    arguments = x.view(word), out.view(word), width, words, shape_for(word)
    _pad(x.size // x.shape[-1], None, x.nbytes // 32, *arguments)
    return out


@kernel
def _pad(
    first: int,
    last: int,
    thread: int,
    x: Buffer,
    out: Buffer,
    width: int,
    stride: int,
    shape: Shape,
) -> None:
    for i in range(first, last):
        for k in range(0, width, size(shape)):
            run = load_some(x, i * width + k, width - k, splat(shape, 0))
            store(out, i * stride + k, stride - k, run)
