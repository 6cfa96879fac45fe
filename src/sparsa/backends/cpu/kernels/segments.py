"""Reductions over groups of entries that lie together, or that an `order` brings together."""

import numpy as np

from sparsa.backends.cpu.kernels.monoids import (
    Monoid,
    across,
    combine,
    converted,
    corrected,
    lost,
    term,
)
from sparsa.backends.cpu.runtime.buffers import Buffer, through
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.backends.cpu.runtime.vectors import Shape, add, load_some, size, splat, store
from sparsa.layout import Groups

SHARED_ELEMENTS = 1 << 16  # from here on, threads gain by sharing one long group
PIECES = 32  # that the entries are then cut into


def cut_long_groups(groups: Groups) -> tuple[np.ndarray, np.ndarray] | None:
    """If one group has a good share of all entries: the `indptr` of pieces, and of their groups."""
    if "pieces" not in groups.plans:
        groups.plans["pieces"] = _cut(groups.indptr, groups.nnz)
    return groups.plans["pieces"]


def _cut(indptr: np.ndarray, nnz: int) -> tuple[np.ndarray, np.ndarray] | None:
    bounds = np.array([nnz * k // PIECES for k in range(PIECES + 1)], indptr.dtype)
    if len(indptr) == 2:
        return bounds, np.array((0, PIECES), indptr.dtype)
    places = indptr.searchsorted(bounds[1:-1])
    if not (places[4:] == places[:-4]).any():
        return None
    numbers = np.arange(len(indptr), dtype=indptr.dtype)
    numbers += places.searchsorted(numbers, "right").astype(indptr.dtype)
    return np.insert(indptr, places, bounds[1:-1]), numbers


@kernel
def reduce_runs(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    whole: Buffer,
    length: int,
    values: Buffer,
    out: Buffer,
    seeds: Buffer,
    monoid: Monoid,
    block: int,
    carried: bool,
    shape: Shape,
) -> None:
    """Groups of numbers. A group of up to one vector takes no branch, however long it is.

    `seeds` holds the identity and the fill, in the type to work in. The fill enters where the
    group, as `whole` gives it, is shorter than `length`. Each lane combines `block` terms plainly;
    the rounding errors between blocks may be `carried`.
    """
    step, nothing = size(shape), splat(shape, 0)
    neutral = converted(splat(shape, seeds[0]), values)
    for i in range(first, last):
        start, stop = indptr[i], indptr[i + 1]
        lanes = term(monoid, converted(load_some(values, start, stop - start, neutral), seeds))
        errors = nothing
        p = start + step
        while p < stop:
            end = p + block * step if p + block * step < stop else stop
            part = term(monoid, converted(load_some(values, p, stop - p, neutral), seeds))
            p += step
            while p < end:
                x = converted(load_some(values, p, stop - p, neutral), seeds)
                part = combine(monoid, part, term(monoid, x))
                p += step
            if carried:
                errors = add(errors, lost(lanes, part))
            lanes = combine(monoid, lanes, part)
            if carried and p >= stop:
                lanes = corrected(lanes, errors)
        seed = seeds[int(whole[i + 1] - whole[i] < length)]
        out[i] = combine(monoid, across(monoid, lanes), seed)


@kernel
def reduce_rows(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    whole: Buffer,
    length: int,
    values: Buffer,
    out: Buffer,
    seeds: Buffer,
    monoid: Monoid,
    block: int,
    carried: bool,
    shape: Shape,
    order: Buffer | None,
    width: int,
) -> None:
    """`reduce_runs` for groups of rows of `width`, a strip of which stays in registers."""
    nothing, identity = splat(shape, 0), splat(shape, seeds[0])
    neutral = converted(identity, values)
    count = width if width < size(shape) else size(shape)
    for i in range(first, last):
        start, stop = indptr[i], indptr[i + 1]
        seed = splat(shape, seeds[int(whole[i + 1] - whole[i] < length)])
        for strip in range(0, width, count):
            # The last strip overlaps the one before it, so that all are equally wide.
            k = strip if strip + count < width else width - count
            part, lanes, errors = seed, identity, nothing
            for p in range(start, stop):
                x = load_some(values, through(order, p) * width + k, count, neutral)
                part = combine(monoid, part, term(monoid, converted(x, seeds)))
                if carried and (p - start) & (block - 1) == block - 1:
                    errors = add(errors, lost(lanes, part))
                    lanes, part = add(lanes, part), identity
            if carried and stop - start >= block:
                part = corrected(add(lanes, part), errors)
            store(out, i * width + k, count, converted(part, out))
