"""Keeping the best `k` of a row's sums. Of equal ones, the lowest column is the better.

The best so far wait in a heap whose root is the worst of them. A heap's branches are hard to
predict, so a bar that is compared with whole vectors of sums keeps nearly all others away from it.
"""

from typing import Any

from sparsa.backends.cpu.runtime.buffers import Buffer, tail, zero
from sparsa.backends.cpu.runtime.interrupts import allow_interrupt
from sparsa.backends.cpu.runtime.kernel import inline
from sparsa.backends.cpu.simd.access import load, store
from sparsa.backends.cpu.simd.bits import lowest, ones
from sparsa.backends.cpu.simd.comparing import greater, rank, reaching
from sparsa.backends.cpu.simd.vectors import Shape, size, splat
from sparsa.tuning import TOPK_ESTIMATED, TOPK_RANKED

BLOCK = 64  # sums that are compared with the bar at once: one for each bit of a word
SINKING = 32  # steps of work, for an entry to go through a large heap


@inline
def _worse(value: Any, j: int, other: Any, other_j: int) -> bool:
    return (value < other) | ((value == other) & (j > other_j))


@inline
def _sink(best: Buffer, where: Buffer, n: int, at: int, value: Any, j: int) -> None:
    """Put an entry in the vacant node `at` of a heap of `n`, or as far below as it belongs."""
    while 2 * at + 1 < n:
        left = 2 * at + 1
        right = left + (left + 1 < n)
        child = left + _worse(best[right], where[right], best[left], where[left])
        if _worse(value, j, best[child], where[child]):
            break
        best[at], where[at], at = best[child], where[child], child
    best[at], where[at] = value, j


@inline
def _offer(best: Buffer, where: Buffer, n: int, k: int, value: Any, j: int) -> int:
    """Keep an entry if it is among the best `k`; returns how many are kept, which was `n`."""
    if n < k:
        best[n], where[n] = value, j
        if n + 1 == k:
            for at in range(k // 2 - 1, -1, -1):
                _sink(best, where, k, at, best[at], where[at])
        return n + 1
    if _worse(best[0], where[0], value, j):
        _sink(best, where, k, 0, value, j)
    return n


@inline
def _first_bar(sums: Buffer, length: int, k: int, floor: Any, tops: Buffer, part: Shape) -> Any:
    """`floor`, or more if `k` of `sums` reach more: the `k`th of the maxima of about 2k strides."""
    width, bar = (2 * k + size(part) - 1) & -size(part), floor
    for lane in range(0, width, size(part)):
        top = splat(part, floor)
        for t in range(lane, length, width):
            top = greater(load(sums, t, part), top)
        store(tops, lane, size(part), top)
    for u in range(width):
        own, count = tops[u], 0
        for lane in range(0, width, size(part)):
            count += ones(reaching(load(tops, lane, part), splat(part, own)))
        bar = own if (count >= k) & (own > bar) else bar
    return bar


@inline
def offer_all(
    sums: Buffer,
    columns: Buffer,
    offset: int,
    length: int,
    floor: Any,
    best: Buffer,
    where: Buffer,
    n: int,
    k: int,
    block: Shape,
    part: Shape,
) -> tuple[int, int]:
    """`_offer` the `sums` that stand a chance. Their `columns` follow `offset`; -1 is a blank.

    Returns how many are kept, which was `n`, and the steps of work that this took.
    """
    bar, steps = best[0] if n == k else floor, length
    if n < k and k <= TOPK_ESTIMATED and 2 * k < length:
        bar = _first_bar(sums, length, k, floor, tail(best, k), part)
    for base in range(0, length, BLOCK):
        bits = reaching(load(sums, base, block), splat(block, bar))
        while bits:
            t = base + lowest(bits)
            bits &= bits - 1
            if t < length and columns[t] >= 0:
                n = _offer(best, where, n, k, sums[t], offset + columns[t])
                steps += SINKING
        if n == k:
            bar = best[0]
    return n, steps


@inline
def keep_best_of_few(lanes: int, k: int, lined_up: Any, indices: Buffer, values: Buffer) -> int:
    """Write out the best `k` of those sums whose `lanes` are set, and return how many there are."""
    queue, owners, shape, index_shape = lined_up
    sums, columns = load(queue, 0, shape), load(owners, 0, index_shape)
    kept, waiting = lanes, lanes if ones(lanes) > k else 0
    while waiting:
        t = lowest(waiting)
        waiting &= waiting - 1
        own, left = splat(shape, queue[t]), ~reaching(columns, splat(index_shape, owners[t]))
        better = ~reaching(own, sums) | (reaching(sums, own) & left)
        kept ^= (ones(lanes & better) >= k) << t
    waiting = kept
    while waiting:
        t = lowest(waiting)
        waiting &= waiting - 1
        place = ones(kept & ~reaching(columns, splat(index_shape, owners[t])))
        indices[place], values[place] = owners[t], queue[t]
    return ones(kept)


@inline
def write_in_order(
    n: int,
    best: Buffer,
    where: Buffer,
    indices: Buffer,
    values: Buffer,
    sums: Buffer,
    ranks: Buffer,
    heavy: bool,
    shape: Shape,
) -> None:
    """Write the `n` entries of a heap out by column. The dense `sums` are 0 before and after."""
    if n <= TOPK_RANKED:
        rank(where, 0, n, ranks, shape)
        for t in range(n):
            indices[ranks[t]], values[ranks[t]] = where[t], best[t]
        return
    # Among equal values the root is the highest column, which makes this a heap sort.
    nothing = zero(sums)
    for t in range(n):
        sums[where[t]], best[t] = best[t], nothing
    for t in range(n // 2 - 1, -1, -1):
        _sink(best, where, n, t, nothing, where[t])
    for t in range(n - 1, -1, -1):
        j = where[0]
        indices[t], values[t], sums[j] = j, sums[j], nothing
        _sink(best, where, t, 0, nothing, where[t])
        if heavy:
            allow_interrupt(SINKING)
