"""Reductions by a key on each entry, such as its column, without sorting by it.

Each thread goes through a block of entries in stored order and combines them into private results.
"""

from typing import NamedTuple

import numpy as np

from sparsa.backends.cpu.kernels.reductions.terms import Entries, Reducer, contribution
from sparsa.backends.cpu.kernels.structure.counting_sort import blocks_for, tally
from sparsa.backends.cpu.runtime.buffers import Array, Buffer, prefetch, share, through
from sparsa.backends.cpu.runtime.kernel import inline, kernel
from sparsa.backends.cpu.runtime.loops import for_each
from sparsa.backends.cpu.simd.access import load, load_some, store
from sparsa.backends.cpu.simd.arithmetic import add
from sparsa.backends.cpu.simd.casting import converted
from sparsa.backends.cpu.simd.comparing import choose, exceeds
from sparsa.backends.cpu.simd.monoids import across, combine
from sparsa.backends.cpu.simd.rounding_errors import corrected_pairs
from sparsa.backends.cpu.simd.vectors import Shape, Vector, size, splat
from sparsa.dense.dtypes import index_dtype
from sparsa.host.memory import empty
from sparsa.primitives.layouts import Keyed
from sparsa.tuning import KEYED_CHUNK

APART = 32  # keys: whole vectors of them, and enough between blocks to share no cache line
# No load passes a store whose key is still on its way from memory, so keys are fetched early.
AHEAD = 512


class _Blocks(NamedTuple):
    """The private `results` of a `number` of blocks. A compensated sum is followed by its error."""

    number: int
    results: Array
    seeds: Array  # the identity and the fill
    shape: Shape


def bincount(groups: Keyed) -> np.ndarray:
    if "sizes" not in groups.plans:
        groups.plans["sizes"] = tally(np.ascontiguousarray(groups.ids), groups.count)
    return groups.plans["sizes"]


def first_gaps(ids: np.ndarray, places: np.ndarray, count: int) -> np.ndarray:
    gaps = np.zeros(count, index_dtype(len(ids)))
    _find_gaps(1, None, 0, np.ascontiguousarray(ids), np.ascontiguousarray(places), gaps)
    return gaps


def reduce_keyed(
    groups: Keyed,
    length: int,
    entries: Entries,
    out: np.ndarray,
    seeds: np.ndarray,
    reducer: Reducer,
    shapes: tuple[Shape, Shape],
) -> None:
    """`reduce_runs` for keyed groups. The `shapes` are of one lane and of a whole vector."""
    keys, nnz, (one, shape), doubled = groups.count, groups.nnz, shapes, reducer.compensated
    count = blocks_for(nnz << doubled, keys << doubled)
    results = empty((count * (keys + 2 * APART & -APART) << doubled,), seeds.dtype)
    blocks, ids = _Blocks(count, results, seeds, shape), np.ascontiguousarray(groups.ids)
    # The fill joins every group that is not full, which matters unless it is the identity.
    sizes = bincount(groups) if length <= nnz and seeds.item(0) != seeds.item(1) else None
    _scatter(count, None, 2 * nnz, ids, entries, blocks, reducer, one, threads=count)
    vectors = -(-keys // shape.vector.size)
    _collect(vectors, None, len(results) // 4, blocks, sizes, length, out, reducer)


@inline
def _take_in(
    p: int, j: int, entries: Entries, results: Buffer, identity: Vector, reducer: Reducer
) -> None:
    """Combine entry `p` into the result for key `j`."""
    values, centres, places = entries
    monoid, term, compensated = reducer
    x = load_some(values, p, 1, converted(identity, values))
    x = contribution(term, x, centres[j], through(places, p), identity)
    x, before = converted(across(monoid, x), results), results[j << compensated]
    if compensated:
        # Kahan's estimate of the error is within a rounding of `x`, at half the exact one's cost.
        results[2 * j + 1] += x - (before + x - before)
    results[j << compensated] = combine(monoid, before, x)


@kernel
def _scatter(
    first: int,
    last: int,
    thread: int,
    ids: Buffer,
    entries: Entries,
    blocks: _Blocks,
    reducer: Reducer,
    one: Shape,
) -> None:
    """Reduce each block of entries into its private results."""
    identity, nnz, shape = blocks.seeds[0], len(ids), blocks.shape
    for b in range(first, last):
        results = share(blocks.results, b, blocks.number)
        for place in range(0, len(results), size(shape)):
            store(results, place, size(shape), splat(shape, identity))
        rest, stop = (
            (entries, results, splat(one, identity), reducer),
            nnz * (b + 1) // blocks.number,
        )
        for p in range(nnz * b // blocks.number, stop, KEYED_CHUNK):
            for ahead in range(p + AHEAD, p + AHEAD + KEYED_CHUNK, 8):
                prefetch(ids, ahead)
                prefetch(entries.values, ahead)
            for_each(_take_in, ids, p, min(p + KEYED_CHUNK, stop), rest)


@kernel
def _collect(
    first: int,
    last: int,
    thread: int,
    blocks: _Blocks,
    sizes: Buffer | None,
    length: int,
    out: Buffer,
    reducer: Reducer,
) -> None:
    """Combine the blocks and the fill. The items are vectors of `out`.

    For a compensated sum, a vector of keys has two vectors of results: `low` and `high`.
    """
    count, results, seeds, shape = blocks
    monoid, compensated = reducer.monoid, reducer.compensated
    step, identity, fill = size(shape), splat(shape, seeds[0]), splat(shape, seeds[1])
    span = len(results) // count
    for j in range(first * step, last * step, step):
        low, high, seed = identity, identity, fill
        for place in range(j << compensated, len(results), span):
            low = combine(monoid, low, load(results, place, shape))
            if compensated:
                high = add(high, load(results, place + step, shape))
        if compensated:
            low = corrected_pairs(low, high)
        if sizes is not None:
            lengths = load_some(sizes, j, len(out) - j, converted(splat(shape, 0), sizes))
            seed = choose(exceeds(lengths, length - 1), identity, fill)
        store(out, j, len(out) - j, converted(combine(monoid, low, seed), out))


@inline
def _close_gap(p: int, j: int, places: Buffer, gaps: Buffer) -> None:
    gaps[j] += gaps[j] == places[p]


@kernel
def _find_gaps(
    first: int, last: int, thread: int, ids: Buffer, places: Buffer, gaps: Buffer
) -> None:
    for_each(_close_gap, ids, 0, len(ids), (places, gaps))
