"""Ufuncs, fused with the gathers that line their operands up.

On NumPy's arrays they follow `np.errstate`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sparsa.dense import arrays, frameworks
from sparsa.dense.arrays import Array
from sparsa.primitives.declaration import Derivative, Keeps, fusion
from sparsa.primitives.layouts import Groups, Keyed, Layout
from sparsa.primitives.structure import merge
from sparsa.primitives.values import gather, segment_broadcast, segment_sum

_ROUNDED_ONCE = {np.add, np.subtract, np.multiply, np.divide}


def _same_in_frameworks(ufunc: np.ufunc, x: Array, y: Array, *_: Any) -> bool:
    """Whether the CPU's kernel promotes and rounds a framework's arrays as the framework would."""
    alike = ufunc in _ROUNDED_ONCE and frameworks.of(x) is frameworks.of(y) and x.dtype == y.dtype
    return alike and arrays.dtype_of(x).char in "fd" and arrays.device_of(x) is None


def _keeps(ufunc: np.ufunc, *_: Any) -> Keeps:
    return Keeps.NOTHING if ufunc in (np.add, np.subtract) else Keeps.OPERANDS


def _gradients(
    function: Callable[..., Array],
    groups: Groups,
    needed: Sequence[bool],
    g: Array,
    *arguments: Any,
) -> list[Array]:
    """The reverse rule of `apply_at` or `apply_rows`. `groups` are the entries that share a `y`."""
    ufunc, x, y, index = arguments
    adds, of_x, of_y = ufunc in (np.add, np.subtract), None, None
    if needed[0]:
        of_x = g if adds else function(ufunc, g, y, index)
    if needed[1]:
        terms = g if adds else arrays.combine(np.multiply, g, x)
        if ufunc is np.divide:
            terms = function(ufunc, function(ufunc, terms, y, index), y, index)
        of_y = segment_sum(groups, terms)
        of_y = of_y if ufunc in (np.add, np.multiply) else -of_y
    return [of_x, of_y]


def _at_reverse(needed: Sequence[bool], g: Array, _: None, *arguments: Any) -> list[Array]:
    y, positions = arguments[2:]
    return _gradients(apply_at, Keyed(positions, y.shape[0]), needed, g, *arguments)


def _rows_reverse(needed: Sequence[bool], g: Array, _: None, *arguments: Any) -> list[Array]:
    return _gradients(apply_rows, Groups(arguments[-1], None, len(g)), needed, g, *arguments)


@fusion(
    operands=("x", "y"),
    accepts=_same_in_frameworks,
    results=lambda ufunc, x, y, positions: x,
    derivative=Derivative(_keeps, _at_reverse),
)
def apply_at(ufunc: np.ufunc, x: Array, y: Array, positions: Array) -> Array:
    """`ufunc(x, y[positions])`, of vectors."""
    return arrays.apply(ufunc, x, gather(y, positions))


@fusion(
    operands=("x", "y"),
    accepts=_same_in_frameworks,
    results=lambda ufunc, x, y, indptr: x,
    derivative=Derivative(_keeps, _rows_reverse),
)
def apply_rows(ufunc: np.ufunc, x: Array, y: Array, indptr: Array) -> Array:
    """`ufunc` of each entry's element of the vector `x` and its row's element of the vector `y`."""
    return arrays.apply(ufunc, x, segment_broadcast(Groups(indptr, None, len(x)), y))


@fusion(
    operands=("x", "y"),
    accepts=lambda ufunc, a, x, b, y, *_: _same_in_frameworks(ufunc, x, y),
    several=True,
    structure=1,
)
def apply_merged(
    ufunc: np.ufunc, a: Layout, x: Array, b: Layout, y: Array, fills: tuple[Any, Any], union: bool
) -> tuple[Layout, Array]:
    """The layout of `merge(a, b, union)`, and on it `ufunc` of their values `x` and `y`.

    Where an operand has no entry, it reads as its one of the `fills`.
    """
    merged, left, right = merge(a, b, union)
    x_fill, y_fill = fills if union else (None, None)
    return merged, arrays.apply(ufunc, gather(x, left, x_fill), gather(y, right, y_fill))
