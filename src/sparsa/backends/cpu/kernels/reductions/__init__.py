"""Reducing groups of entries: which kernel does it, and in what precision."""

import functools
from typing import Any, NamedTuple

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.copying import contiguous, gather
from sparsa.backends.cpu.kernels.reductions.by_group import reduce_rows, reduce_runs
from sparsa.backends.cpu.kernels.reductions.by_key import Job, reduce_keyed
from sparsa.backends.cpu.kernels.reductions.terms import Term
from sparsa.backends.cpu.kernels.structure.long_rows import cut_long_groups
from sparsa.backends.cpu.runtime.buffers import Buffer
from sparsa.backends.cpu.simd.monoids import Monoid, identity
from sparsa.backends.cpu.simd.vectors import MAX_PARTS, Shape, Vector
from sparsa.dense.dtypes import accumulator
from sparsa.host.memory import empty
from sparsa.primitives.layouts import Groups, Keyed


class _Method(NamedTuple):
    monoid: Monoid
    term: Term
    seeds: np.ndarray  # the identity and 0, in the type that is worked in
    carried: bool  # whether rounding errors must be kept, as no wider type is used
    cost: int  # of reading an entry, in thirty-seconds of a step of work
    one: Shape
    runs: tuple[Shape, Shape]  # for long and for short ones
    strips: list[Shape]  # by rising width


@functools.cache
def _method(
    kind: str, dtype: np.dtype, precision: np.dtype, reading: str, skips: bool, in_lanes: bool
) -> _Method:
    """For a result of `dtype` that must be accurate to `precision`.

    A sum `in_lanes` is pairwise as it is, and so needs no wider type.
    """
    exact, carried = accumulator(dtype), False
    if exact.kind in "fc" and in_lanes:
        carried = True
    elif exact.kind in "fc" and kind in ("sum", "squares", "prod"):
        exact = np.promote_types(exact, np.float64)
        carried = exact == precision and kind != "prod"
    element, lanes = Buffer(exact).element, 8 if exact.kind == "c" else 16
    one, *runs = (Shape(Vector(element, count)) for count in (1, lanes, lanes // 2))
    strips = [Shape(Vector(element, lanes, parts + 1)) for parts in range(MAX_PARTS // 4)]
    strips = [one, runs[1], *strips]
    seeds, cost = np.array((identity(kind, exact), 0), exact), 32 if reading == "weight" else 6
    monoid, term = Monoid(kind.replace("squares", "sum")), Term(reading, skips, kind == "squares")
    return _Method(monoid, term, seeds, carried, cost, one, (runs[0], runs[1]), strips)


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
    # A product goes in order, so that a zero is not met by a later overflow.
    width, in_order = out.size // count, kind == "prod"
    keyed = type(groups) is Keyed and width == 1 and not in_order
    keyed = keyed and count <= nnz + tuning.KEYED_FREE_GROUPS
    in_lanes = kind == "sum" and width == 1 and not keyed
    method = _method(kind, dtype, precision, name, nan is not None, in_lanes)
    values, seeds = contiguous(values), method.seeds
    if type(fill) is not int or fill:
        seeds = seeds.copy()
        seeds[1] = fill
    job = values, centres, places, out, seeds, method.monoid, method.term
    if keyed:
        assert type(groups) is Keyed
        reduce_keyed(groups, length, job, method.carried, method.one, method.runs[0])
        return out
    indptr, order = groups.indptr, groups.order
    small = nnz * width <= tuning.SHARED_GROUP_ELEMENTS
    if in_order or small or not (cut := cut_long_groups(groups)):
        _reduce(method, indptr, indptr, length, job, order, width, nnz)
        return out
    bounds, pieces = cut
    partial = empty((len(bounds) - 1, width), seeds.dtype)
    centres = partial if centres is out else centres.repeat(pieces[1:] - pieces[:-1], axis=0)
    _reduce(
        method, bounds, bounds, 0, (values, centres, places, partial, *job[4:]), order, width, nnz
    )
    method = _method(method.monoid.kind, dtype, precision, "value", False, in_lanes)
    job = partial, out, None, out, seeds, method.monoid, method.term
    _reduce(method, pieces, indptr, length, job, None, width, len(partial))
    return out


def _reduce(
    method: _Method,
    indptr: np.ndarray,
    whole: np.ndarray,
    length: int,
    job: Job,
    order: np.ndarray | None,
    width: int,
    nnz: int,
) -> None:
    count = len(indptr) - 1
    monoid, _, _, carried, cost, _, runs, strips = method
    if width == 1 and monoid.kind != "prod":
        if order is not None:
            places = None if job[2] is None else gather(job[2], order)
            job = gather(job[0], order), job[1], places, *job[3:]
        work, shape = nnz * cost // 32 + 2 * count, runs[nnz < tuning.SHORT_GROUP * count]
        reduce_runs(count, indptr, work, indptr, whole, length, *job, carried, shape)
        return
    per_strip = -(-width // -(-width // strips[-1].vector.size))
    shape = next(shape for shape in strips if shape.vector.size >= per_strip)
    work = (nnz + 2 * count) * (1 + width // 4)
    reduce_rows(count, indptr, work, indptr, whole, length, *job, carried, shape, order, width)
