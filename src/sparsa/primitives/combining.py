"""Ufuncs fused with the moves that line their operands up.

Each is `arrays.apply` of some `take`s, and has the gradient of that composition. On NumPy's
arrays it follows `np.errstate`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sparsa import arrays, backends, frameworks, tuning
from sparsa.arrays import Array
from sparsa.layout import Groups, Keyed, Layout
from sparsa.primitives.gradients import at_rest, differentiable
from sparsa.primitives.structure import merge
from sparsa.primitives.values import scatter, segment_sum, spread, take

_ROUNDED_ONCE = {np.add, np.subtract, np.multiply, np.divide}


def apply(ufunc: np.ufunc, x: Array, y: Any) -> Array:
    """`ufunc(x, y)`, of two arrays of one shape or of an array and a plain number."""
    if type(x) is not np.ndarray or frameworks.of(y):
        return arrays.apply(ufunc, x, y)
    return ufunc(x, y) if x.size < tuning.FUSED_ELEMENTS else backends.of(x).apply(ufunc, x, y)


def apply_at(ufunc: np.ufunc, x: Array, y: Array, positions: Array) -> Array:
    """`ufunc(x, take(y, positions))`, of vectors."""
    if type(x) is type(y) is np.ndarray:
        return backends.of(x).apply_at(ufunc, x, y, positions)
    if _fuses(ufunc, x, y):
        return _fused(
            ufunc, partial(apply_at, ufunc, positions=positions), x, y, Keyed(positions, len(y))
        )
    return arrays.apply(ufunc, x, take(y, positions))


def apply_rows(ufunc: np.ufunc, x: Array, y: Array, indptr: Array) -> Array:
    """`ufunc(x, take(y, expand(indptr)))`, of vectors: `y` has one element for each row."""
    if type(x) is type(y) is np.ndarray:
        return backends.of(x).apply_rows(ufunc, x, y, indptr)
    rows = Groups(indptr, None, len(x))
    if _fuses(ufunc, x, y):
        return _fused(ufunc, partial(apply_rows, ufunc, indptr=indptr), x, y, rows)
    return arrays.apply(ufunc, x, spread(rows, y))


def apply_merged(
    ufunc: np.ufunc, a: Layout, x: Array, b: Layout, y: Array, fills: tuple[Any, Any], union: bool
) -> tuple[Layout, Array]:
    """The layout of `merge(a, b, union)`, and on it `ufunc` of their values `x` and `y`.

    Where an operand has no entry, it reads as its one of the `fills`.
    """
    if type(x) is type(y) is np.ndarray:
        return backends.of(x).apply_merged(ufunc, a, x, b, y, fills, union)
    if _fuses(ufunc, x, y) and (own := at_rest(x, y)):
        merged, values = own.compute(
            lambda x, y: _quietly(apply_merged, ufunc, a, x, b, y, fills, union), (x, y)
        )
        return merged, own.from_result(values)
    merged, left, right = merge(a, b, union)
    absent = fills if union else (None, None)
    return merged, arrays.apply(ufunc, *map(_lined_up, (x, y), (left, right), absent))


def _lined_up(values: Array, origins: Array, fill: Any) -> Array:
    """One side of a merge, which takes its entries in order. A union takes them all."""
    length = len(values)
    if fill is None:
        return take(values, origins, None, lambda g: scatter(g, origins, length, 0))
    return take(values, origins, fill, lambda g: take(g, np.flatnonzero(origins >= 0)))


def _fuses(ufunc: np.ufunc, x: Array, y: Array) -> bool:
    """Whether the CPU's one pass over a framework's arrays gives what its own steps would."""
    alike = ufunc in _ROUNDED_ONCE and frameworks.of(x) is frameworks.of(y) and x.dtype == y.dtype
    return alike and arrays.dtype_of(x).char in "fd" and arrays.device_of(x) is None


def _fused(
    ufunc: np.ufunc, function: Callable[..., Array], x: Array, y: Array, groups: Groups
) -> Array:
    """`function`, which is `ufunc` of `x` and of the one of `y` for each entry's group."""
    adds = ufunc in (np.add, np.subtract)

    def of_y(g: Array, *kept: Array) -> Array:
        terms = g if adds else apply(np.multiply, g, kept[0])
        if ufunc is np.divide:
            terms = function(function(terms, kept[1]), kept[1])
        sums = segment_sum(groups, terms)
        return sums if ufunc in (np.add, np.multiply) else -sums

    def of_x(g: Array, *kept: Array) -> Array:
        return g if adds else function(g, kept[1])

    forward = partial(_quietly, function)
    return differentiable(forward, (x, y), x.shape, of_x, of_y, kept=() if adds else (0, 1))


@np.errstate(all="ignore")
def _quietly(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)
