"""Finding the nonzero elements of an array: stream compaction through a bitmap.

Magnitudes are compared as integers. Without their sign bits, floats have the same order as their
bit patterns, and NaN comes after all of them.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from sparsa import tuning
from sparsa.backends.cpu.kernels.copying import WORDS, contiguous
from sparsa.backends.cpu.kernels.structure.indptr import running_total
from sparsa.backends.cpu.runtime.buffers import I64, Buffer, Emitted
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.backends.cpu.simd.bits import list_bits_before, ones
from sparsa.backends.cpu.simd.vectors import repeat
from sparsa.dense.dtypes import INT32, INT64, index_dtype, is_floating
from sparsa.host.memory import empty


def select(
    x: np.ndarray, indptr: np.ndarray | None = None, threshold: Any = 0
) -> tuple[np.ndarray, np.ndarray | None]:
    count = len(x)
    if count < tuning.SELECTED_ELEMENTS and not threshold and x.dtype.kind == "b":
        (positions,) = x.nonzero()
        return positions, None if indptr is None else positions.searchsorted(indptr)
    word, blocks = WORDS[x.itemsize], count // 64 + 1
    bitmap, counts = empty((blocks,), INT64), empty((blocks,), INT32)
    magnitudes = contiguous(x).view(word), *_magnitude(x.dtype, threshold)
    _set_bits(blocks, None, x.nbytes // 24, *magnitudes, bitmap, counts)
    before = running_total(counts)
    positions = empty((before.item(-1),), index_dtype(count - 1))
    _list_positions(blocks, None, 4 * blocks + len(positions) // 4, bitmap, before, positions)
    if indptr is None:
        return positions, None
    ranks = empty(indptr.shape, before.dtype)
    _rank(len(ranks), None, len(ranks), indptr, bitmap, before, ranks)
    return positions, ranks


def _magnitude(dtype: np.dtype, threshold: Any) -> tuple[int, int]:
    """A mask without the sign bits of `dtype`, and the largest masked bits within `threshold`."""
    if not is_floating(dtype):
        return 0x7FFFFFFF7FFFFFFF if dtype.kind == "c" else -1, 0
    limit = 0
    if threshold:
        rounded = np.array([threshold]).astype(dtype)
        limit = rounded.view(WORDS[dtype.itemsize]).item() - (rounded > threshold).item()
    return (1 << 8 * dtype.itemsize - 1) - 1, limit


@intrinsic
def _above(_: Any, words: Buffer, offset: Any, mask: Any, limit: Any) -> Emitted:
    """A bit for each of 64 `words` from `offset` on: whether `word & mask > limit`, unsigned."""
    word = ir.IntType(8 * words.itemsize)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        address = words.address(context, builder, args[0], args[1], I64(64))
        loaded = builder.load(
            builder.bitcast(address, ir.VectorType(word, 64).as_pointer()), align=1
        )
        masks, limits = (repeat(builder, [builder.trunc(x, word)], 64) for x in args[2:])
        above = builder.icmp_unsigned(">", builder.and_(loaded, masks), limits)
        return builder.bitcast(above, I64)

    return types.int64(words, types.int64, types.int64, types.int64), emit


@kernel
def _set_bits(
    first: int,
    last: int,
    thread: int,
    words: Buffer,
    mask: int,
    limit: int,
    bitmap: Buffer,
    counts: Buffer,
) -> None:
    for w in range(first, last):
        bits = 0
        if 64 * w + 64 <= len(words):
            bits = _above(words, 64 * w, mask, limit)
        else:
            for p in range(64 * w, len(words)):
                bits |= int(np.uint64(words[p] & mask) > np.uint64(limit)) << (p & 63)
        bitmap[w], counts[w] = bits, ones(bits)


@kernel
def _list_positions(
    first: int, last: int, thread: int, bitmap: Buffer, before: Buffer, out: Buffer
) -> None:
    for w in range(first, last):
        list_bits_before(out, before[w], before[last], bitmap[w], 64 * w)


@kernel
def _rank(
    first: int, last: int, thread: int, places: Buffer, bitmap: Buffer, before: Buffer, out: Buffer
) -> None:
    """Write to `out[i]` how many bits are set below `places[i]`."""
    for i in range(first, last):
        p = places[i]
        out[i] = before[p >> 6] + ones(bitmap[p >> 6] & ((1 << (p & 63)) - 1))
