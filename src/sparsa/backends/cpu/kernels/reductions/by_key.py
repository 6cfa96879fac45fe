"""Reductions by a key on each entry, such as its column, without sorting by it.

Each thread goes through a block of entries as they lie and combines them into results of its own.
"""

from typing import Any

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.reductions.terms import Term, contribution
from sparsa.backends.cpu.kernels.structure.buckets import blocks_for, tally
from sparsa.backends.cpu.runtime.buffers import Buffer, prefetch, share, tail, through
from sparsa.backends.cpu.runtime.kernel import inline, kernel
from sparsa.backends.cpu.runtime.loops import for_each
from sparsa.backends.cpu.simd.access import load, load_some, store
from sparsa.backends.cpu.simd.arithmetic import add
from sparsa.backends.cpu.simd.casting import converted
from sparsa.backends.cpu.simd.comparing import choose, exceeds
from sparsa.backends.cpu.simd.monoids import Monoid, across, combine
from sparsa.backends.cpu.simd.rounding_errors import corrected_pairs
from sparsa.backends.cpu.simd.vectors import Shape, Vector, size, splat
from sparsa.dense.dtypes import index_dtype
from sparsa.host.memory import empty
from sparsa.host.threads import MAX_THREADS
from sparsa.primitives.layouts import Keyed
from sparsa.tuning import KEYED_CHUNK

APART = 32  # keys: whole vectors of them, and enough between blocks to share no cache line
# No load passes a store whose key is still on its way from memory, so those are fetched early.
AHEAD = 512

# The values, centres, places, result and seeds, the monoid and the term, as the kernels take them.
# A term that reads no centres is given the result in their place.
Job = tuple[np.ndarray, np.ndarray, Any, np.ndarray, np.ndarray, Monoid, Term]

_ZEROS = np.zeros(MAX_THREADS, np.int64)


def bincount(groups: Keyed) -> np.ndarray:
    if "sizes" not in groups.plans:
        groups.plans["sizes"] = tally(np.ascontiguousarray(groups.ids), groups.count)
    return groups.plans["sizes"]


def first_gaps(ids: np.ndarray, places: np.ndarray, count: int) -> np.ndarray:
    gaps = np.zeros(count, index_dtype(len(ids)))
    _find_gaps(1, None, 0, np.ascontiguousarray(ids), np.ascontiguousarray(places), gaps)
    return gaps


def reduce_keyed(
    groups: Keyed, length: int, job: Job, carried: bool, one: Shape, shape: Shape
) -> None:
    """See `reduce_runs`. Where errors are `carried`, each lies next to its sum."""
    count, nnz, ids = groups.count, groups.nnz, np.ascontiguousarray(groups.ids)
    values, centres, places, out, seeds, monoid, term = job
    blocks, lows, span = blocks_for(nnz << carried, count << carried), _ZEROS, count
    if blocks > 1 and count > nnz // tuning.KEYED_ENTRIES_PER_GROUP:
        lows, span = _spans(groups, blocks)
    results = empty((blocks * (span + 2 * APART & -APART) << carried,), seeds.dtype)
    # The fill matters unless it is the identity, and is left out only of a group that is full.
    sizes = bincount(groups) if length <= nnz and seeds.item(0) != seeds.item(1) else None
    shared = blocks, lows, results, seeds, monoid, carried, shape
    cached = results.nbytes < tuning.KEYED_CACHED_BYTES * blocks
    distant = 0 if cached else 1 if centres is out else 2
    read_as = values, centres, places, term, one, distant
    _scatter(blocks, None, 2 * nnz, ids, *read_as, *shared, threads=blocks)
    _collect(-(-count // shape.vector.size), None, len(results) // 4, sizes, length, out, *shared)


def _spans(groups: Keyed, blocks: int) -> tuple[np.ndarray, int]:
    """A multiple of `APART` below the keys of each block, and how far from it they can reach."""
    if (key := ("spans", blocks)) not in groups.plans:
        nnz = groups.nnz
        parts = [groups.ids[nnz * b // blocks : nnz * (b + 1) // blocks] for b in range(blocks)]
        lows = np.array([part.min() for part in parts], np.int64) & -APART
        groups.plans[key] = lows, int(max([part.max() for part in parts] - lows)) + 1
    return groups.plans[key]


@inline
def _take_in(
    p: int,
    j: int,
    values: Buffer,
    centres: Buffer,
    places: Buffer | None,
    results: Buffer,
    identity: Vector,
    monoid: Monoid,
    term: Term,
    carried: bool,
) -> None:
    x = load_some(values, p, 1, converted(identity, values))
    x = contribution(term, x, centres[j], through(places, p), identity)
    x, before = converted(across(monoid, x), results), results[j << carried]
    if carried:
        # Kahan's estimate of what is lost: within a rounding of `x`, and half the work.
        results[2 * j + 1] += x - (before + x - before)
    results[j << carried] = combine(monoid, before, x)


@kernel
def _scatter(
    first: int,
    last: int,
    thread: int,
    ids: Buffer,
    values: Buffer,
    centres: Buffer,
    places: Buffer | None,
    term: Term,
    one: Shape,
    distant: int,
    blocks: int,
    lows: Buffer,
    all_results: Buffer,
    seeds: Buffer,
    monoid: Monoid,
    carried: bool,
    shape: Shape,
) -> None:
    """`distant` is how many of the results and the centres are too large for the nearer caches."""
    identity, nnz = seeds[0], len(ids)
    for b in range(first, last):
        results = share(all_results, b, blocks)
        for place in range(0, len(results), size(shape)):
            store(results, place, size(shape), splat(shape, identity))
        by_key = tail(results, -lows[b] << carried)
        rest = (values, centres, places, by_key, splat(one, identity), monoid, term, carried)
        stop = nnz * (b + 1) // blocks
        for p in range(nnz * b // blocks, stop, KEYED_CHUNK):
            for ahead in range(p + AHEAD, p + AHEAD + KEYED_CHUNK, 8):
                prefetch(ids, ahead)
                prefetch(values, ahead)
            if distant and p + 2 * KEYED_CHUNK <= stop:
                for q in range(p + KEYED_CHUNK, p + 2 * KEYED_CHUNK):
                    prefetch(by_key, ids[q] << carried)
                    if distant > 1:
                        prefetch(centres, ids[q])
            for_each(_take_in, ids, p, p + KEYED_CHUNK if p + KEYED_CHUNK < stop else stop, rest)


@kernel
def _collect(
    first: int,
    last: int,
    thread: int,
    sizes: Buffer | None,
    length: int,
    out: Buffer,
    blocks: int,
    lows: Buffer,
    results: Buffer,
    seeds: Buffer,
    monoid: Monoid,
    carried: bool,
    shape: Shape,
) -> None:
    """The items are vectors of `out`. Carried errors make two of results for each."""
    step, span = size(shape), len(results) // blocks >> carried
    identity, fill = splat(shape, seeds[0]), splat(shape, seeds[1])
    for j in range(first * step, last * step, step):
        low, high, seed = identity, identity, fill
        for b in range(blocks):
            if 0 <= j - lows[b] < span:
                place = (b * span + j - lows[b]) << carried
                low = combine(monoid, low, load(results, place, shape))
                if carried:
                    high = add(high, load(results, place + step, shape))
        if carried:
            low = corrected_pairs(low, high)
        if sizes is not None:
            found = load_some(sizes, j, len(out) - j, converted(splat(shape, 0), sizes))
            seed = choose(exceeds(found, length - 1), identity, fill)
        store(out, j, len(out) - j, converted(combine(monoid, low, seed), out))


@inline
def _close_gap(p: int, j: int, places: Buffer, gaps: Buffer) -> None:
    gaps[j] += gaps[j] == places[p]


@kernel
def _find_gaps(
    first: int, last: int, thread: int, ids: Buffer, places: Buffer, gaps: Buffer
) -> None:
    for_each(_close_gap, ids, 0, len(ids), (places, gaps))
