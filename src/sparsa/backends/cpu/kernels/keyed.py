"""Reductions by a key on each entry, such as its column, without sorting by it.

Each thread goes through a block of entries as they lie and combines them into results of its own.
"""

import numpy as np

from sparsa.backends.cpu.kernels.monoids import Monoid, combine, converted, corrected, lost, term
from sparsa.backends.cpu.kernels.rows import tally
from sparsa.backends.cpu.kernels.spmv_transposed import _divide
from sparsa.backends.cpu.memory import empty
from sparsa.backends.cpu.runtime.buffers import Buffer, tail, zero
from sparsa.backends.cpu.runtime.kernel import inline, kernel, threads_for
from sparsa.backends.cpu.runtime.loops import for_each
from sparsa.backends.cpu.runtime.vectors import add
from sparsa.layout import Keyed

LINE = 16  # keys: blocks start on a multiple, so that their results share no cache line


def keyed_sizes(groups: Keyed) -> np.ndarray:
    if "sizes" not in groups.plans:
        groups.plans["sizes"] = tally(np.ascontiguousarray(groups.ids), groups.count)
    return groups.plans["sizes"]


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
    count, nnz, threads = groups.count, groups.nnz, threads_for(groups.nnz)
    if (plan := groups.plans.get(threads)) is None:
        ids = np.ascontiguousarray(groups.ids)
        if threads == 1:
            plan = ids, np.array([[0, nnz, 0, count, 0]], np.int64), count
        else:
            plan = ids, *_divide(ids, ids, count, False, LINE)
        groups.plans[threads] = plan
    ids, blocks, total = plan
    sizes = None if length > nnz or seeds[0] == seeds[1] else keyed_sizes(groups)
    results = empty((total << carried,), seeds.dtype)
    _scatter(len(blocks), None, 2 * nnz, blocks, ids, values, results, seeds, monoid, carried)
    _collect(count, None, total, blocks, sizes, length, results, out, seeds, monoid, carried)


@inline
def _take_in(
    p: int, j: int, values: Buffer, results: Buffer, at: int, monoid: Monoid, carried: bool
) -> None:
    place = (at + j) << carried
    x, before = term(monoid, converted(values[p], results)), results[place]
    if carried:
        results[place + 1] = add(lost(x, before), results[place + 1])
    results[place] = combine(monoid, x, before)


@kernel
def _scatter(
    first: int,
    last: int,
    thread: int,
    blocks: Buffer,
    ids: Buffer,
    values: Buffer,
    results: Buffer,
    seeds: Buffer,
    monoid: Monoid,
    carried: bool,
) -> None:
    identity = seeds[0]
    for b in range(first, last):
        block = tail(blocks, 5 * b)
        at = block[4]
        for place in range((at + block[2]) << carried, (at + block[3]) << carried):
            results[place] = identity
        for_each(_take_in, ids, block[0], block[1], (values, results, at, monoid, carried))


@kernel
def _collect(
    first: int,
    last: int,
    thread: int,
    blocks: Buffer,
    sizes: Buffer | None,
    length: int,
    results: Buffer,
    out: Buffer,
    seeds: Buffer,
    monoid: Monoid,
    carried: bool,
) -> None:
    for j in range(first, last):
        result, error = seeds[1 if sizes is None else int(sizes[j] < length)], zero(results)
        for b in range(0, len(blocks), 5):
            if blocks[b + 2] <= j < blocks[b + 3]:
                place = (blocks[b + 4] + j) << carried
                result = combine(monoid, results[place], result)
                if carried:
                    error = add(results[place + 1], error)
        out[j] = corrected(result, error) if carried else result
