"""Reductions by a key on each entry, such as its column, without sorting by it.

Each thread goes through a block of entries as they lie and combines them into results of its own.
"""

import numpy as np

from sparsa.backends.cpu.kernels.monoids import Monoid, combine, converted, corrected, lost, term
from sparsa.backends.cpu.kernels.rows import blocks_for, tally
from sparsa.backends.cpu.memory import empty
from sparsa.backends.cpu.runtime.buffers import Buffer, share, zero
from sparsa.backends.cpu.runtime.kernel import inline, kernel
from sparsa.backends.cpu.runtime.loops import for_each
from sparsa.backends.cpu.runtime.vectors import add
from sparsa.dtypes import index_dtype
from sparsa.layout import Keyed

APART = 32  # unused keys after each block's results, so that two blocks share no cache line


def keyed_sizes(groups: Keyed) -> np.ndarray:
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
    values: np.ndarray,
    out: np.ndarray,
    seeds: np.ndarray,
    monoid: Monoid,
    carried: bool,
) -> None:
    """See `reduce_runs`. Where errors are `carried`, each lies next to its sum."""
    count, nnz, ids = groups.count, groups.nnz, np.ascontiguousarray(groups.ids)
    blocks = blocks_for(nnz << carried, count << carried)
    total = blocks * (count + APART)
    results, sizes = empty((total << carried,), seeds.dtype), None
    if length <= nnz and seeds.item(0) != seeds.item(1):  # a group may be full, and the fill counts
        sizes = empty((total,), index_dtype(nnz))
    shared = blocks, results, sizes, seeds, monoid, carried
    _scatter(blocks, None, 2 * nnz, ids, values, *shared, threads=blocks)
    _collect(count, None, total, length, out, *shared, threads=blocks)


@inline
def _take_in(
    p: int, j: int, values: Buffer, results: Buffer, sizes: Buffer, monoid: Monoid, carried: bool
) -> None:
    place = j << carried
    x, before = term(monoid, converted(values[p], results)), results[place]
    if carried:
        results[place + 1] = add(lost(x, before), results[place + 1])
    results[place] = combine(monoid, x, before)
    if sizes is not None:
        sizes[j] += 1


@kernel
def _scatter(
    first: int,
    last: int,
    thread: int,
    ids: Buffer,
    values: Buffer,
    blocks: int,
    all_results: Buffer,
    all_sizes: Buffer | None,
    seeds: Buffer,
    monoid: Monoid,
    carried: bool,
) -> None:
    identity, nnz = seeds[0], len(ids)
    for b in range(first, last):
        results, sizes = share(all_results, b, blocks), share(all_sizes, b, blocks)
        for place in range(len(results)):
            results[place] = identity
        if all_sizes is not None:
            for j in range(len(sizes)):
                sizes[j] = 0
        rest = (values, results, sizes, monoid, carried)
        for_each(_take_in, ids, nnz * b // blocks, nnz * (b + 1) // blocks, rest)


@kernel
def _collect(
    first: int,
    last: int,
    thread: int,
    length: int,
    out: Buffer,
    blocks: int,
    results: Buffer,
    sizes: Buffer | None,
    seeds: Buffer,
    monoid: Monoid,
    carried: bool,
) -> None:
    stride = len(out) + APART
    for j in range(first, last):
        size = 0
        if sizes is not None:
            for b in range(blocks):
                size += sizes[b * stride + j]
        result, error = seeds[int(size < length)], zero(results)
        for b in range(blocks):
            place = (b * stride + j) << carried
            result = combine(monoid, results[place], result)
            if carried:
                error = add(results[place + 1], error)
        out[j] = corrected(result, error) if carried else result


@inline
def _close_gap(p: int, j: int, places: Buffer, gaps: Buffer) -> None:
    gaps[j] += gaps[j] == places[p]


@kernel
def _find_gaps(
    first: int, last: int, thread: int, ids: Buffer, places: Buffer, gaps: Buffer
) -> None:
    for_each(_close_gap, ids, 0, len(ids), (places, gaps))
