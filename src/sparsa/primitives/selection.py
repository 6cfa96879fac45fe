"""Picking entries out.

The matrix of these primitives is an `indptr`, which need not start at 0, and `indices` that
increase within each row. `rows` lists rows in any order and with repeats, or is None for all.
"""

from typing import Any

import numpy as np

from sparsa import backends
from sparsa.arrays import Array
from sparsa.primitives.gradients import at_rest
from sparsa.primitives.structure import ranges
from sparsa.primitives.values import take


def select(x: Array, indptr: Array = None, threshold: Any = 0) -> tuple[Array, Array]:
    """The positions at which the row `x` is True, and how many of them are below each of `indptr`.

    NumPy's array may also hold numbers of up to 8 bytes, which are true unless they are 0. Real
    floats are true unless their magnitude is within `threshold`.
    """
    if type(x) is np.ndarray:
        return backends.of(x).select(x, indptr, threshold)
    (positions,) = x.nonzero()
    return positions, None if indptr is None else np.searchsorted(positions, indptr)


def nonzero(mask: Array) -> Array:
    """The positions at which a plain row of booleans is True."""
    return select(mask)[0]


def take_rows(
    indptr: Array, indices: Array, values: Array, rows: Array | None, window: tuple[int, int] | None
) -> tuple[Array, Array, Array]:
    """The `indptr`, `indices` and `values` of `matrix[rows, start:stop]`, for any `window`."""
    if type(values) in backends.PLAIN:
        return backends.of(values, indices).take_rows(indptr, indices, values, rows, window)
    if own := at_rest(values):
        *structure, values = own.compute(
            lambda v: take_rows(indptr, indices, v, rows, window), [values]
        )
        return structure[0], structure[1], own.from_result(values)
    starts = take(indptr[:-1], rows)
    indptr, places = ranges(starts, take(indptr[1:], rows) - starts, len(indices))
    indices = take(indices, places)
    if window is not None:
        indptr, indices, places = take_rows(indptr, indices, places, None, window)
    return indptr, indices, take(values, places)


def take_columns(
    indptr: Array, indices: Array, rows: Array | None, columns: Array, width: int
) -> tuple[Array, Array, Array]:
    """The `indptr` and `indices` of `matrix[rows][:, columns]`, and where its entries come from.

    `columns` are below `width`, in any order and with repeats. The cost does not grow with `width`.
    """
    return backends.of(indices).take_columns(indptr, indices, rows, columns, width)


def match(keys: Array, wanted: Array, count: int) -> tuple[Array, Array]:
    """All `p` and `k` with `keys[p] == wanted[k]`, in order of `p`. Both are below `count`."""
    return backends.of(keys, wanted).match(keys, wanted, count)
