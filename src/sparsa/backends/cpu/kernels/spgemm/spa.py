"""The sparse accumulator (SPA), in which one output row is summed: a sum and a flag per column.

Flags are bytes, because a byte can be set without reading it first. A *line* is 64 of them. Two
levels stand above the columns' flags, each with one flag for every line of the level below. Going
down from the top finds the flagged columns in order, with no sort and no scan of the whole row.
"""

from typing import Any, NamedTuple

from sparsa.backends.cpu.kernels.csr import Csr
from sparsa.backends.cpu.kernels.spgemm.problem import Problem
from sparsa.backends.cpu.runtime.buffers import Array, Buffer, share, tail, zero
from sparsa.backends.cpu.runtime.kernel import inline
from sparsa.backends.cpu.runtime.loops import for_each
from sparsa.backends.cpu.simd.access import store
from sparsa.backends.cpu.simd.arithmetic import fma
from sparsa.backends.cpu.simd.bits import SLACK, list_bits, ones, set_flags
from sparsa.backends.cpu.simd.vectors import Shape, shape_for, splat
from sparsa.dense.dtypes import BYTE, INT64
from sparsa.host.memory import scratch


class Spa(NamedTuple):
    """The accumulator of one thread, or those of all threads. Sums and flags are 0 between rows."""

    sums: Array  # None if only the pattern is wanted
    flags: Array  # the three levels, from the lowest up
    lists: Array  # scratch space for two lists of line numbers or columns
    masks: Array  # scratch space: the flags of each listed line as bits, and how many precede them
    lines: int  # of the lowest level
    line: Shape


def allocate_spas(problem: Problem, longest: int) -> Spa:
    """An accumulator for each thread, for output rows of up to `longest` entries."""
    threads, queued = problem.threads, problem.queued
    # `gustavson` uses the ranks of queued products in place of their columns.
    lines = (max(problem.columns, queued) >> 6) + 1
    length = max(longest, queued) + lines + SLACK + 2
    symbolic = problem.value_dtype is None
    return Spa(
        None if symbolic else scratch(threads, 64 * lines, problem.dtype, zeroed=True),
        scratch(threads, 64 * (lines + (lines >> 6) + (lines >> 12) + 2), BYTE, zeroed=True),
        scratch(threads, 2 * length, problem.index),
        scratch(threads, 2 * length, INT64),
        lines,
        shape_for(BYTE),
    )


@inline
def spa_of(spas: Spa, thread: int, threads: int) -> Spa:
    """The accumulator of one `thread`."""
    sums, flags = share(spas.sums, thread, threads), share(spas.flags, thread, threads)
    lists, masks = share(spas.lists, thread, threads), share(spas.masks, thread, threads)
    return Spa(sums, flags, lists, masks, spas.lines, spas.line)


@inline
def upper_levels(spa: Spa) -> tuple[Buffer, Buffer]:
    """The middle and top levels. Flagging column `j` also sets `middle[j >> 6]`, `top[j >> 12]`."""
    return tail(spa.flags, 64 * spa.lines), tail(spa.flags, 64 * (spa.lines + (spa.lines >> 6) + 1))


@inline
def add_product(q: int, j: int, scale: Any, b_values: Buffer, sums: Buffer) -> None:
    """Add entry `q` of `b`, in column `j`, times `scale`. This is a body for `for_each`."""
    sums[j] = fma(b_values[q], scale, sums[j])


@inline
def drain(spa: Spa, count: int, out: Csr, start: int) -> None:
    """Move the `count` flagged columns and their sums to `out` from `start` on, and clear `spa`."""
    middle, top = upper_levels(spa)
    lines, below, masks = share(spa.lists, 0, 2), share(spa.lists, 1, 2), spa.masks
    n = (spa.lines >> 12) + 1
    for t in range(n):
        lines[t] = t
    for depth in range(3):
        level = top if depth == 0 else middle if depth == 1 else spa.flags
        # With two loops, the address of a store never waits for the previous line to be read.
        total = 0
        for t in range(n):
            bits = set_flags(level, lines[t] << 6)
            masks[2 * t], masks[2 * t + 1] = bits, total
            total += ones(bits)
        next_line, next_place = lines[0], 0
        for t in range(n):
            base, place, bits = next_line << 6, next_place, masks[2 * t]
            next_line, next_place = lines[t + 1], masks[2 * t + 3]
            store(level, base, 64, splat(spa.line, 0))
            list_bits(below, place, bits, base)
        n, lines, below = total, below, lines
    drain_columns(lines, count, spa.sums, out, start)


@inline
def drain_columns(columns: Buffer, count: int, sums: Buffer, out: Csr, start: int) -> None:
    """`drain`, where the `columns` are listed already. It clears the `sums` and reads no flags."""
    for_each(
        _drain_one, columns, 0, count, (tail(out.indices, start), tail(out.values, start), sums)
    )


@inline
def _drain_one(t: int, j: int, indices: Buffer, values: Buffer | None, sums: Buffer) -> None:
    indices[t] = j
    if values is not None:
        values[t], sums[j] = sums[j], zero(sums)
