"""Reducing groups of entries: which kernel does it, and in what precision."""

import functools
from typing import Any, NamedTuple

import numpy as np

from sparsa.backends.cpu.kernels.copying import contiguous, take
from sparsa.backends.cpu.kernels.keyed import reduce_keyed
from sparsa.backends.cpu.kernels.monoids import Monoid, identity
from sparsa.backends.cpu.kernels.segments import (
    SHARED_ELEMENTS,
    cut_long_groups,
    reduce_rows,
    reduce_runs,
)
from sparsa.backends.cpu.memory import empty
from sparsa.backends.cpu.runtime.buffers import Buffer
from sparsa.backends.cpu.runtime.vectors import MAX_PARTS, Shape, Vector
from sparsa.dtypes import accumulator
from sparsa.layout import Groups, Keyed

BLOCK = 8  # terms that are added plainly, as in the leaves of a pairwise sum; a power of two
SHORT_RUN = 6  # entries on average, below which half as many lanes cover most groups
FEW_GROUPS = 4096  # results that any thread can afford a copy of


class _Method(NamedTuple):
    monoid: Monoid
    exact: np.dtype  # what is worked in: sums of single precision need no more than double
    identity: Any
    carried: bool  # whether rounding errors must be kept, as there is no wider type
    runs: tuple[Shape, Shape]  # for long and for short ones
    strips: list[Shape]  # by rising width


@functools.cache
def _method(kind: str, dtype: np.dtype) -> _Method:
    exact, carried = accumulator(dtype), False
    if exact.kind in "fc" and kind in ("sum", "squares", "prod"):
        exact = np.promote_types(exact, np.float64)
        carried = exact == dtype and kind != "prod"
    element, lanes = Buffer(exact).element, 8 if exact.kind == "c" else 16
    runs = Shape(Vector(element, lanes)), Shape(Vector(element, lanes // 2))
    strips = [Shape(Vector(element, lanes, parts + 1)) for parts in range(MAX_PARTS // 4)]
    return _Method(Monoid(kind), exact, identity(kind, exact), carried, runs, strips)


def segment_reduce(
    kind: str, groups: Groups, values: np.ndarray, fill: Any, length: int, dtype: np.dtype | None
) -> np.ndarray:
    dtype = values.dtype if dtype is None else dtype
    count, nnz = groups.count, groups.nnz
    out = empty((count, *values.shape[1:]), dtype)
    if not out.size:
        return out
    width = out.size // count
    method = _method(kind, dtype)
    values, seeds = contiguous(values), np.array((method.identity, fill), method.exact)
    # A product goes in order, so that a zero is not met by a later overflow.
    in_order = kind == "prod"
    if type(groups) is Keyed and width == 1 and not in_order and count <= nnz + FEW_GROUPS:
        reduce_keyed(groups, length, values, out, seeds, method.monoid, method.carried)
        return out
    indptr, order = groups.indptr, groups.order
    if not in_order and nnz * width > SHARED_ELEMENTS and (cut := cut_long_groups(groups)):
        bounds, pieces = cut
        partial = empty((len(bounds) - 1, width), method.exact)
        _reduce(method, bounds, bounds, 0, values, partial, seeds, order, width, nnz)
        if kind == "squares":
            method = _method("sum", dtype)
        _reduce(method, pieces, indptr, length, partial, out, seeds, None, width, len(partial))
    else:
        _reduce(method, indptr, indptr, length, values, out, seeds, order, width, nnz)
    return out


def _reduce(
    method: _Method,
    indptr: np.ndarray,
    whole: np.ndarray,
    length: int,
    values: np.ndarray,
    out: np.ndarray,
    seeds: np.ndarray,
    order: np.ndarray | None,
    width: int,
    nnz: int,
) -> None:
    count = len(out)
    monoid, _, _, carried, runs, strips = method
    if width == 1 and monoid.kind != "prod":
        values = values if order is None else take(values, order, None)
        rest = values, out, seeds, monoid, BLOCK, carried, runs[nnz < SHORT_RUN * count]
        reduce_runs(
            count, indptr, nnz * values.itemsize // 32 + 3 * count, indptr, whole, length, *rest
        )
        return
    per_strip = -(-width // -(-width // strips[-1].vector.size))
    shape = strips[(per_strip - 1) // strips[0].vector.size]
    work = (nnz + 2 * count) * (1 + width // 4)
    rest = values, out, seeds, monoid, BLOCK, carried, shape
    reduce_rows(count, indptr, work, indptr, whole, length, *rest, order, width)
