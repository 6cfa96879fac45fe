"""Ufuncs fused with the moves that line their operands up.

Each is `arrays.apply` of some `take`s, and has the gradient of that composition. Unlike NumPy, a
back end need not warn of overflow or of division by zero.
"""

from typing import Any

import numpy as np

from sparsa import arrays, backends, frameworks
from sparsa.arrays import Array
from sparsa.layout import Groups, Layout
from sparsa.primitives.structure import merge
from sparsa.primitives.values import spread, take


def apply(ufunc: np.ufunc, x: Array, y: Any) -> Array:
    """`ufunc(x, y)`, of two arrays of one shape or of an array and a plain number."""
    if type(x) is not np.ndarray or frameworks.of(y):
        return arrays.apply(ufunc, x, y)
    return ufunc(x, y) if x.size < arrays.LARGE else backends.of(x).apply(ufunc, x, y)


def apply_at(ufunc: np.ufunc, x: Array, y: Array, positions: Array) -> Array:
    """`ufunc(x, take(y, positions))`, of vectors."""
    if type(x) is type(y) is np.ndarray:
        return backends.of(x).apply_at(ufunc, x, y, positions)
    return arrays.apply(ufunc, x, take(y, positions))


def apply_rows(ufunc: np.ufunc, x: Array, y: Array, indptr: Array) -> Array:
    """`ufunc(x, take(y, expand(indptr)))`, of vectors: `y` has one element for each row."""
    if type(x) is type(y) is np.ndarray:
        return backends.of(x).apply_rows(ufunc, x, y, indptr)
    return arrays.apply(ufunc, x, spread(Groups(indptr, None, len(x)), y))


def apply_merged(
    ufunc: np.ufunc, a: Layout, x: Array, b: Layout, y: Array, fills: tuple[Any, Any], union: bool
) -> tuple[Layout, Array]:
    """The layout of `merge(a, b, union)`, and on it `ufunc` of their values `x` and `y`.

    Where an operand has no entry, it reads as its one of the `fills`.
    """
    if type(x) is type(y) is np.ndarray:
        return backends.of(x).apply_merged(ufunc, a, x, b, y, fills, union)
    merged, left, right = merge(a, b, union)
    absent = fills if union else (None, None)
    return merged, arrays.apply(ufunc, take(x, left, absent[0]), take(y, right, absent[1]))
