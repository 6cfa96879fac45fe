"""Reductions over groups of entries that lie together, or that an `order` brings together."""

from typing import Any, NamedTuple

from llvmlite import ir
from numba.extending import intrinsic

from sparsa.backends.cpu.kernels.reductions.terms import Entries, Reducer, contribution
from sparsa.backends.cpu.runtime.buffers import I64, Array, Buffer, Emitted, through
from sparsa.backends.cpu.runtime.kernel import inline, kernel
from sparsa.backends.cpu.simd.access import load, load_some, store
from sparsa.backends.cpu.simd.arithmetic import add
from sparsa.backends.cpu.simd.casting import converted
from sparsa.backends.cpu.simd.comparing import choose, leading
from sparsa.backends.cpu.simd.monoids import across_each, combine
from sparsa.backends.cpu.simd.rounding_errors import corrected, lost
from sparsa.backends.cpu.simd.vectors import Shape, Vector, lanewise, size, splat
from sparsa.host.memory import ALIGNMENT
from sparsa.tuning import GROUP_SUM_TERMS


class Bounds(NamedTuple):
    """Group `i` is `indptr[i]:indptr[i + 1]`. The fill joins it if it has under `length` entries.

    Those are counted in `whole`, which differs from `indptr` when partial results are reduced.
    """

    indptr: Array
    whole: Array
    length: int


class Rows(NamedTuple):
    """Entry `p` is row `order[p]` of the values. A strip of `shape` stays in registers."""

    order: Array
    width: int
    shape: Shape


@intrinsic
def _local(_: Any, like: Buffer, shape: Shape) -> Emitted:
    """Room on the stack for a square of vectors, as a buffer `like` that one."""
    count = shape.vector.size**2

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        with builder.goto_entry_block():
            room = builder.alloca(like.pointer.pointee, count)
        room.align = ALIGNMENT
        return like.make(builder, room, I64(count))

    return like(like, shape), emit


@intrinsic
def _exceed(_: Any, starts: Vector, stops: Vector, limit: Any) -> Emitted:
    """Not 0 in the lanes whose range is longer than `limit`."""

    def rule(builder: ir.IRBuilder, vector: Vector, start: Any, stop: Any, most: Any) -> ir.Value:
        return builder.zext(builder.icmp_signed(">", builder.sub(stop, start), most), start.type)

    return lanewise(rule, starts, stops, limit)


@inline
def _from(values: Buffer, p: int, blank: Vector, step: int) -> Vector:
    """A vector from `values[p]` on. Many CPUs mask slowly, so only the very end is masked."""
    if p + step <= len(values):
        return load_some(values, p, step, blank)
    return load_some(values, p, len(values) - p, blank)


@kernel
def reduce_runs(
    first: int,
    last: int,
    thread: int,
    groups: Bounds,
    entries: Entries,
    out: Buffer,
    seeds: Buffer,
    reducer: Reducer,
    shape: Shape,
) -> None:
    """Reduce groups of numbers. Those that fit in one vector all take the same branches.

    `seeds` holds the identity and the fill, in the type to work in. Each lane combines its terms
    in blocks of `GROUP_SUM_TERMS`, and only the rounding errors between blocks are compensated.
    The vectors of a batch of groups form a `tile`, whose rows are then reduced all at once.
    """
    indptr, whole, length = groups
    values, centres, places = entries.values, entries.centres, entries.places
    monoid, term, compensated = reducer
    step, zeros, identity = size(shape), splat(shape, 0), splat(shape, seeds[0])
    blank, tile = converted(zeros, values), _local(seeds, shape)
    no_bounds, limit = converted(zeros, whole), min(length - 1, whole[len(whole) - 1])
    for batch in range(first, last, step):
        count = step if batch + step < last else last - batch
        for k in range(count):
            i = batch + k
            p, stop = indptr[i], indptr[i + 1]
            centre = centres[i]
            place = identity if places is None else load_some(places, p, stop - p, identity)
            lanes = contribution(term, _from(values, p, blank, step), centre, place, identity)
            lanes, errors = leading(lanes, stop - p, identity), zeros
            p += step
            while p + GROUP_SUM_TERMS * step <= stop:
                part = identity
                for q in range(p, p + GROUP_SUM_TERMS * step, step):
                    place = identity if places is None else load(places, q, shape)
                    x = load_some(values, q, step, blank)
                    part = combine(monoid, part, contribution(term, x, centre, place, identity))
                if compensated:
                    errors = add(errors, lost(lanes, part))
                lanes, p = combine(monoid, lanes, part), p + GROUP_SUM_TERMS * step
            if stop - indptr[i] > step:
                part = corrected(identity, errors) if compensated else identity
                for q in range(p, stop, step):
                    place = identity if places is None else load_some(places, q, stop - q, identity)
                    x = contribution(term, _from(values, q, blank, step), centre, place, identity)
                    part = combine(monoid, part, leading(x, stop - q, identity))
                lanes = combine(monoid, lanes, part)
            store(tile, k * step, step, lanes)
        starts = load_some(whole, batch, count, no_bounds)
        full = _exceed(starts, load_some(whole, batch + 1, count, no_bounds), limit)
        seed = choose(full, identity, splat(shape, seeds[1]))
        results = combine(monoid, across_each(monoid, tile, shape), seed)
        store(out, batch, count, converted(results, out))


@kernel
def reduce_rows(
    first: int,
    last: int,
    thread: int,
    groups: Bounds,
    entries: Entries,
    out: Buffer,
    seeds: Buffer,
    reducer: Reducer,
    rows: Rows,
) -> None:
    """`reduce_runs` for entries that are rows."""
    indptr, whole, length = groups
    values, centres, places = entries
    monoid, term, compensated = reducer
    order, width, shape = rows
    zeros, identity = splat(shape, 0), splat(shape, seeds[0])
    blank = converted(zeros, values)
    count = min(width, size(shape))
    for i in range(first, last):
        start, stop = indptr[i], indptr[i + 1]
        seed = splat(shape, seeds[int(whole[i + 1] - whole[i] < length)])
        for strip in range(0, width, count):
            k = min(strip, width - count)
            part, lanes, errors = seed, identity, zeros
            centre = load_some(centres, i * width + k, count, converted(zeros, centres))
            for p in range(start, stop):
                q = through(order, p)
                x = load_some(values, q * width + k, count, blank)
                place = through(places, q)
                part = combine(monoid, part, contribution(term, x, centre, place, identity))
                if compensated and (p - start) & (GROUP_SUM_TERMS - 1) == GROUP_SUM_TERMS - 1:
                    errors = add(errors, lost(lanes, part))
                    lanes, part = add(lanes, part), identity
            if compensated and stop - start >= GROUP_SUM_TERMS:
                part = corrected(add(lanes, part), errors)
            store(out, i * width + k, count, converted(part, out))
