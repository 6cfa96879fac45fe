"""The set of columns that one output row has reached.

Flags are bytes, which take no read to set. They stand on three levels, each with one flag for a
line of 64 below it, so that the columns of a sparse row are found without a scan.
"""

import numpy as np

from sparsa.backends.cpu.kernels.spgemm.product import Product
from sparsa.backends.cpu.runtime.buffers import Buffer, share, tail, zero
from sparsa.backends.cpu.runtime.kernel import inline
from sparsa.backends.cpu.runtime.loops import for_each
from sparsa.backends.cpu.simd.access import store
from sparsa.backends.cpu.simd.bits import SLACK, list_bits, ones, set_flags
from sparsa.backends.cpu.simd.vectors import Shape, shape_for, splat
from sparsa.dense.dtypes import BYTE, INT64
from sparsa.host.memory import scratch


def workspace(product: Product, longest: int, with_sums: bool) -> tuple[object, ...]:
    """The arguments from `sums` to `line` of a kernel, for rows of up to `longest` entries."""
    threads = product.threads
    # Ranks within the queue are flagged as columns are.
    lines = (max(product.columns, product.queued) >> 6) + 1
    length = max(longest, product.queued) + lines + SLACK + 2
    return (
        scratch(threads, 64 * lines, product.dtype, zeroed=True) if with_sums else None,
        scratch(threads, 64 * (lines + (lines >> 6) + (lines >> 12) + 2), BYTE, zeroed=True),
        scratch(threads, 2 * length, product.index),
        scratch(threads, 2 * length, INT64),
        np.arange(lines + 1, dtype=product.index),
        shape_for(BYTE),
    )


@inline
def upper_levels(flags: Buffer, counting: Buffer) -> tuple[Buffer, Buffer]:
    """The middle and top levels of `flags`."""
    lines = len(counting) - 1
    return tail(flags, 64 * lines), tail(flags, 64 * (lines + (lines >> 6) + 1))


@inline
def drain(
    scanned: int,
    count: int,
    indices: Buffer,
    values: Buffer | None,
    sums: Buffer,
    flags: Buffer,
    lists: Buffer,
    notes: Buffer,
    counting: Buffer,
    line: Shape,
) -> None:
    """Move the first `count` flagged columns and their sums to `indices` and `values`; clear both.

    Reads the first `scanned` lines of flags, or, if that is 0, goes down from the top level.
    """
    middle, top = upper_levels(flags, counting)
    lines, found, other = counting, share(lists, 0, 2), share(lists, 1, 2)
    n = scanned if scanned else (len(counting) - 1 >> 12) + 1
    for depth in range(2 if scanned else 0, 3):
        level = top if depth == 0 else middle if depth == 1 else flags
        # Two loops, so that no store's address waits for the line before it to be read.
        total = 0
        for t in range(n):
            bits = set_flags(level, lines[t] << 6)
            notes[2 * t], notes[2 * t + 1] = bits, total
            total += ones(bits)
        next_line, next_place = lines[0], 0
        for t in range(n):
            base, place, bits = next_line << 6, next_place, notes[2 * t]
            next_line, next_place = lines[t + 1], notes[2 * t + 3]
            store(level, base, 64, splat(line, 0))
            list_bits(found, place, bits, base)
        n, lines, found, other = total, found, other, found
    emit(lines, count, indices, values, sums)


@inline
def emit(columns: Buffer, count: int, indices: Buffer, values: Buffer, sums: Buffer) -> None:
    """Move the first `count` of `columns`, and their sums, to `indices` and `values`."""
    for_each(_emit, columns, 0, count, (indices, values, sums))


@inline
def _emit(t: int, j: int, indices: Buffer, values: Buffer | None, sums: Buffer) -> None:
    indices[t] = j
    if values is not None:
        values[t], sums[j] = sums[j], zero(sums)
