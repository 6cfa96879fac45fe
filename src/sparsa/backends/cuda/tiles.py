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
    itself, unless that is 0. A thread may use `registers`, or what the assembler chooses.
    """

    rows: int
    depth: int
    strip: int
    unroll: int
    warps: int
    alone: int
    registers: int | None = None


def of_fold(count: int, nnz: int, heads: int, width: int, itemsize: int, sums: bool) -> Tile:
    """For `count` segments of `nnz` entries in all. Only sums may take entries out of order."""
    # One strip of all rows is done before the next, so a narrow one stays longer in the cache.
    # Rows that are not whole cache lines would be fetched twice.
    strip = _covering(width, (512 if width * itemsize % 256 else 256) // itemsize)
    lanes = _lanes(4, strip, width, itemsize)
    registers = None
    if strip == 1:
        depth, unroll = 4 if nnz < 64 * count else 8, 8
    elif strip * itemsize > 64:
        # Left to itself the assembler saves registers, by waiting for each load in turn.
        depth, unroll, registers = 1, 4, 64
    else:
        depth, unroll = (1, 8) if width % 2 else (2, 4)
    depth = min(depth, lanes) if sums else 1
    alone = _alone(nnz * heads * triton.cdiv(width, strip), 4, lanes, depth) if sums else 0
    return Tile(lanes // depth, depth, strip, unroll, 4, alone, registers)


def of_softmax(count: int, nnz: int, width: int) -> Tile:
    """Likewise."""
    strip = _covering(width, 64)
    # Neighbouring entries are read together, but those past the end of a short row are wasted.
    depth = _covering(math.ceil(nnz / (3 * count or 1)), max(1, 4 // strip))
    lanes = _lanes(2, strip, width, 4)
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


def _alone(entries: int, warps: int, lanes: int, depth: int) -> int:
    """The length at which one segment would take as long as the whole launch."""
    at_once = THREADS // (warps * WARP) * lanes
    return max(64, _covering(entries * depth // at_once, 256))
