"""Reducing groups of entries: which kernel does it, and in what precision."""

import functools
from typing import Any, NamedTuple

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.copying import contiguous, gather
from sparsa.backends.cpu.kernels.reductions.by_group import Bounds, Rows, reduce_rows, reduce_runs
from sparsa.backends.cpu.kernels.reductions.by_key import reduce_keyed
from sparsa.backends.cpu.kernels.reductions.terms import Entries, Reducer, Term
from sparsa.backends.cpu.kernels.structure.long_rows import cut_long_groups
from sparsa.backends.cpu.runtime.buffers import Buffer
from sparsa.backends.cpu.simd.monoids import Monoid, identity
from sparsa.backends.cpu.simd.vectors import MAX_PARTS, Shape, Vector
from sparsa.dense.dtypes import accumulator
from sparsa.host.memory import empty
from sparsa.primitives.layouts import Groups, Keyed


class _Method(NamedTuple):
    reducer: Reducer
    seeds: np.ndarray  # the identity and a fill of 0, in the type that is worked in
    cost: int  # of reading an entry, in thirty-seconds of a step of work
    runs: tuple[Shape, Shape]  # for long and for short groups of numbers
    strips: list[Shape]  # for groups of rows, by rising width from a single lane


@functools.cache
def _method(
    kind: str, dtype: np.dtype, precision: np.dtype, reading: str, skips: bool, in_lanes: bool
) -> _Method:
    """The method for a result of `dtype` that must be accurate to `precision`.

    A sum `in_lanes` is already added pairwise, and so needs no wider type.
    """
    exact, compensated = accumulator(dtype), False
    if exact.kind in "fc" and in_lanes:
        compensated = True
    elif exact.kind in "fc" and kind in ("sum", "squares", "prod"):
        exact = np.promote_types(exact, np.float64)
        compensated = exact == precision and kind != "prod"
    element, lanes = Buffer(exact).element, 8 if exact.kind == "c" else 16
    one, *runs = (Shape(Vector(element, count)) for count in (1, lanes, lanes // 2))
    strips = [Shape(Vector(element, lanes, parts + 1)) for parts in range(MAX_PARTS // 4)]
    strips = [one, runs[1], *strips]
    seeds, cost = np.array((identity(kind, exact), 0), exact), 32 if reading == "weight" else 6
    monoid, term = Monoid(kind.replace("squares", "sum")), Term(reading, skips, kind == "squares")
    return _Method(Reducer(monoid, term, compensated), seeds, cost, (runs[0], runs[1]), strips)


def segment_reduce(
    kind: str,
    groups: Groups,
    values: np.ndarray,
    fill: Any,
    length: int = 1,
    dtype: np.dtype | None = None,
) -> np.ndarray:
    return map_reduce(kind, groups, values, fill, length, dtype, "value", None, None, None)


def map_reduce(
    kind: str,
    groups: Groups,
    values: np.ndarray,
    fill: Any,
    length: int,
    dtype: np.dtype | None,
    name: str,
    nan: Any,
    centres: np.ndarray | None,
    places: np.ndarray | None,
) -> np.ndarray:
    # Keyed entries are read one by one, which is too slow for an exponential.
    slow = name == "weight" and type(groups) is Keyed
    if slow or (values.dtype.kind == "c" and (name != "value" or nan is not None)):
        return NotImplemented
    dtype = precision = values.dtype if dtype is None else dtype
    count, nnz = groups.count, groups.nnz
    out = empty((count, *values.shape[1:]), dtype)
    if not nnz or not out.size:
        out[...] = fill
        return out
    if centres is None:
        centres = out
    else:
        centres, precision = contiguous(centres), centres.dtype
        places = None if places is None else contiguous(places)
    # A product is taken in order, so that an early zero prevents a later overflow.
    width, in_order = out.size // count, kind == "prod"
    keyed = type(groups) is Keyed and width == 1 and not in_order
    keyed = keyed and count <= nnz + tuning.KEYED_FREE_GROUPS
    in_lanes = kind == "sum" and width == 1 and not keyed
    method = _method(kind, dtype, precision, name, nan is not None, in_lanes)
    entries, seeds = Entries(contiguous(values), centres, places), method.seeds
    if type(fill) is not int or fill:
        seeds = seeds.copy()
        seeds[1] = fill
    if keyed:
        assert type(groups) is Keyed
        shapes = method.strips[0], method.runs[0]
        reduce_keyed(groups, length, entries, out, seeds, method.reducer, shapes)
        return out
    indptr, order = groups.indptr, groups.order
    small = nnz * width <= tuning.SHARED_GROUP_ELEMENTS
    if in_order or small or not (cut := cut_long_groups(groups)):
        _reduce(method, seeds, Bounds(indptr, indptr, length), entries, order, out)
        return out
    # Threads share a long group by reducing pieces of it, whose results are then reduced in turn.
    bounds, pieces = cut
    partial = empty((len(bounds) - 1, width), seeds.dtype)
    centres = partial if centres is out else centres.repeat(pieces[1:] - pieces[:-1], axis=0)
    entries = entries._replace(centres=centres)
    _reduce(method, seeds, Bounds(bounds, bounds, 0), entries, order, partial)
    method = _method(method.reducer.monoid.kind, dtype, precision, "value", False, in_lanes)
    _reduce(method, seeds, Bounds(pieces, indptr, length), Entries(partial, out, None), None, out)
    return out


def _reduce(
    method: _Method,
    seeds: np.ndarray,
    groups: Bounds,
    entries: Entries,
    order: np.ndarray | None,
    out: np.ndarray,
) -> None:
    reducer, _, cost, runs, strips = method
    count, nnz = len(out), len(entries.values)
    width = out.size // count
    if width == 1 and reducer.monoid.kind != "prod":
        if order is not None:
            places = None if entries.places is None else gather(entries.places, order)
            entries = Entries(gather(entries.values, order), entries.centres, places)
        work, shape = nnz * cost // 32 + 2 * count, runs[nnz < tuning.SHORT_GROUP * count]
        reduce_runs(count, groups.indptr, work, groups, entries, out, seeds, reducer, shape)
        return
    per_strip = -(-width // -(-width // strips[-1].vector.size))
    rows = Rows(order, width, next(shape for shape in strips if shape.vector.size >= per_strip))
    work = (nnz + 2 * count) * (1 + width // 4)
    reduce_rows(count, groups.indptr, work, groups, entries, out, seeds, reducer, rows)
