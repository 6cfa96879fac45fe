"""Selecting the best `k` sums of a row. Of two equal sums, the one in the lower column is better.

The best so far are kept in a binary heap whose root is the worst of them. The branches of a heap
are hard to predict, so whole vectors of sums are first compared with a cutoff that few reach.
"""

from typing import Any, NamedTuple

from sparsa.backends.cpu.runtime.buffers import Array, Buffer, tail, zero
from sparsa.backends.cpu.runtime.interrupts import allow_interrupt
from sparsa.backends.cpu.runtime.kernel import inline
from sparsa.backends.cpu.simd.access import load, store
from sparsa.backends.cpu.simd.bits import lowest, ones
from sparsa.backends.cpu.simd.comparing import greater, rank, reaching
from sparsa.backends.cpu.simd.vectors import Shape, size, splat
from sparsa.tuning import TOPK_ESTIMATED, TOPK_RANKED

BLOCK = 64  # sums that are compared with the cutoff at once: one for each bit of a word
SIFT_STEPS = 32  # of work, for an entry to go through a large heap


class Entries(NamedTuple):
    """Some entries of one row: the heap, the candidates for it, or a row of the result."""

    values: Array
    columns: Array


@inline
def _is_worse(value: Any, j: int, other: Any, other_j: int) -> bool:
    return (value < other) | ((value == other) & (j > other_j))


@inline
def _sift_down(heap: Entries, n: int, node: int, value: Any, j: int) -> None:
    """Put an entry in the vacant `node` of a heap of `n`, or as far below it as it belongs."""
    values, columns = heap.values, heap.columns
    while 2 * node + 1 < n:
        left = 2 * node + 1
        right = left + (left + 1 < n)
        child = left + _is_worse(values[right], columns[right], values[left], columns[left])
        if _is_worse(value, j, values[child], columns[child]):
            break
        values[node], columns[node], node = values[child], columns[child], child
    values[node], columns[node] = value, j


@inline
def _push(heap: Entries, n: int, k: int, value: Any, j: int) -> int:
    """Add an entry to the `n` that are kept, if it is among the best `k`. Returns the new `n`."""
    if n < k:
        heap.values[n], heap.columns[n] = value, j
        if n + 1 == k:
            for node in range(k // 2 - 1, -1, -1):
                _sift_down(heap, k, node, heap.values[node], heap.columns[node])
        return n + 1
    if _is_worse(heap.values[0], heap.columns[0], value, j):
        _sift_down(heap, k, 0, value, j)
    return n


@inline
def _first_cutoff(
    sums: Buffer, length: int, k: int, floor: Any, maxima: Buffer, part: Shape
) -> Any:
    """A cutoff that at least `k` of the `sums` reach, or `floor` if that is higher.

    The sums are split into about `2 * k` groups, and this is the `k`th largest of their `maxima`.
    """
    groups, cutoff = (2 * k + size(part) - 1) & -size(part), floor
    for lane in range(0, groups, size(part)):
        largest = splat(part, floor)
        for t in range(lane, length, groups):
            largest = greater(load(sums, t, part), largest)
        store(maxima, lane, size(part), largest)
    for group in range(groups):
        maximum, count = maxima[group], 0
        for lane in range(0, groups, size(part)):
            count += ones(reaching(load(maxima, lane, part), splat(part, maximum)))
        cutoff = maximum if (count >= k) & (maximum > cutoff) else cutoff
    return cutoff


@inline
def push_all(
    candidates: Entries,
    length: int,
    offset: int,
    floor: Any,
    heap: Entries,
    n: int,
    k: int,
    block: Shape,
    part: Shape,
) -> tuple[int, int]:
    """`_push` those of `length` candidates that reach `floor`, adding `offset` to their columns.

    A candidate in column -1 is skipped. Returns the new `n`, and the steps of work that were taken.
    """
    sums, columns = candidates.values, candidates.columns
    cutoff, steps = heap.values[0] if n == k else floor, length
    if n < k and k <= TOPK_ESTIMATED and 2 * k < length:
        cutoff = _first_cutoff(sums, length, k, floor, tail(heap.values, k), part)
    for base in range(0, length, BLOCK):
        bits = reaching(load(sums, base, block), splat(block, cutoff))
        while bits:
            t = base + lowest(bits)
            bits &= bits - 1
            if t < length and columns[t] >= 0:
                n = _push(heap, n, k, sums[t], offset + columns[t])
                steps += SIFT_STEPS
        if n == k:
            cutoff = heap.values[0]
    return n, steps


@inline
def write_best_of_few(
    candidates: Entries, eligible: int, k: int, out: Entries, shape: Shape, index_shape: Shape
) -> int:
    """Write the best `k` candidates to `out` by column, without a heap. Returns how many it wrote.

    All candidates fit in one vector, and the bits of `eligible` are the lanes that count. Each is
    compared with all others at once.
    """
    sums, columns = load(candidates.values, 0, shape), load(candidates.columns, 0, index_shape)
    kept, waiting = eligible, eligible if ones(eligible) > k else 0
    while waiting:
        t = lowest(waiting)
        waiting &= waiting - 1
        value = splat(shape, candidates.values[t])
        to_the_left = ~reaching(columns, splat(index_shape, candidates.columns[t]))
        better = ~reaching(value, sums) | (reaching(sums, value) & to_the_left)
        kept ^= (ones(eligible & better) >= k) << t
    waiting = kept
    while waiting:
        t = lowest(waiting)
        waiting &= waiting - 1
        place = ones(kept & ~reaching(columns, splat(index_shape, candidates.columns[t])))
        out.columns[place], out.values[place] = candidates.columns[t], candidates.values[t]
    return ones(kept)


@inline
def write_by_column(
    heap: Entries, n: int, out: Entries, sums: Buffer, ranks: Buffer, heavy: bool, shape: Shape
) -> None:
    """Write the `n` entries of `heap` to `out`. `ranks` and the zeroed `sums` are scratch space."""
    values, columns = heap.values, heap.columns
    if n <= TOPK_RANKED:
        rank(columns, 0, n, ranks, shape)
        for t in range(n):
            out.columns[ranks[t]], out.values[ranks[t]] = columns[t], values[t]
        return
    # Heapsort. The values wait in `sums` and become 0 in the heap, so its root is the last column.
    nought = zero(sums)
    for t in range(n):
        sums[columns[t]], values[t] = values[t], nought
    for t in range(n // 2 - 1, -1, -1):
        _sift_down(heap, n, t, nought, columns[t])
    for t in range(n - 1, -1, -1):
        j = columns[0]
        out.columns[t], out.values[t], sums[j] = j, sums[j], nought
        _sift_down(heap, t, 0, nought, columns[t])
        if heavy:
            allow_interrupt(SIFT_STEPS)
