"""The shape of the tile that each program of a kernel works on, as measured on an H100."""

import math
from typing import NamedTuple

import triton

VECTOR = 16  # bytes that a thread loads at once
WARP = 32  # threads
THREADS = 132 * 2048  # that the card runs at once


class Tile(NamedTuple):
    """`rows` segments, `depth` entries of each and `strip` elements of each entry at a time.

    `unroll` such steps are in flight at once. A segment of more than `alone` entries has a tile to
    itself, unless that is 0.
    """

    rows: int
    depth: int
    strip: int
    unroll: int
    warps: int
    alone: int


def of_fold(count: int, nnz: int, heads: int, width: int, itemsize: int, sums: bool) -> Tile:
    """For `count` segments of `nnz` entries in all. Only sums may take entries out of order."""
    # One strip of all rows is done before the next, so a narrow one stays longer in the cache.
    # Rows that are not whole cache lines would be fetched twice.
    strip = _covering(width, (512 if width * itemsize % 256 else 256) // itemsize)
    lanes = _lanes(4, strip, width, itemsize)
    depth = _depth(count, nnz, 8 if strip == 1 else 2 if strip * itemsize <= 64 else 1)
    depth, unroll = min(depth, lanes) if sums else 1, 8 if depth == 8 else 4
    alone = _alone(nnz * heads * triton.cdiv(width, strip), 4, lanes, depth)
    return Tile(lanes // depth, depth, strip, unroll, 4, alone if sums else 0)


def of_softmax(count: int, nnz: int, width: int) -> Tile:
    """Likewise."""
    strip = _covering(width, 64)
    lanes, depth = _lanes(2, strip, width, 4), _depth(count, nnz, max(1, 4 // strip))
    return Tile(lanes // depth, depth, strip, 4, 2, _alone(nnz, 2, lanes, depth))


def of_samples(width: int, itemsize: int) -> Tile:
    """Its rows are entries. A narrow strip leaves fewer threads to add their sums together."""
    strip = _covering(-(-width // 2), 128 // itemsize)
    return Tile(2 * _lanes(4, strip, width, itemsize), 1, strip, 1 + (width > strip), 4, 0)


def of_attention(nnz: int, heads: int, width: int, itemsize: int, gradient: bool) -> Tile:
    """For heads whose `width` is a power of two."""
    lanes = _lanes(2, width, width, itemsize)
    return Tile(lanes, 1, width, 2 if gradient else 4, 2, _alone(nnz * heads, 2, lanes, 1))


def _covering(length: int, most: int) -> int:
    return min(triton.next_power_of_2(max(length, 1)), most)


def _lanes(warps: int, strip: int, width: int, itemsize: int) -> int:
    """The entries at which each thread has one load."""
    return max(1, warps * WARP * math.gcd(width, strip, VECTOR // itemsize) // strip)


def _depth(count: int, nnz: int, most: int) -> int:
    """Neighbouring entries are read together, but those past the end of a short row are wasted."""
    return _covering(math.ceil(nnz / (3 * count or 1)), most)


def _alone(entries: int, warps: int, lanes: int, depth: int) -> int:
    """The length at which one segment would take as long as the whole launch."""
    at_once = THREADS // (warps * WARP) * lanes
    return max(64, _covering(entries * depth // at_once, 256))
