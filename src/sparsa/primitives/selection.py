"""Picking entries out.

The matrix of these primitives is an `indptr`, which need not start at 0, and `indices` that
increase within each row. `rows` lists rows in any order and with repeats, or is None for all.
"""

from sparsa import backends
from sparsa.arrays import Array

__all__ = ["match", "take_columns", "take_rows"]


def take_rows(
    indptr: Array, indices: Array, values: Array, rows: Array | None, window: tuple[int, int] | None
) -> tuple[Array, Array, Array]:
    """The `indptr`, `indices` and `values` of `matrix[rows, start:stop]`, for that `window` or all.

    It is `take(values, places)`, where `places` is what this gives for the values 0, 1, 2 and so
    on, and has the gradient of that.
    """
    return backends.of(values).take_rows(indptr, indices, values, rows, window)


def take_columns(
    indptr: Array, indices: Array, rows: Array | None, columns: Array, width: int
) -> tuple[Array, Array, Array]:
    """The `indptr` and `indices` of `matrix[rows][:, columns]`, and where its entries come from.

    `columns` are below `width`, in any order and with repeats. The cost does not grow with `width`.
    """
    return backends.of(indices).take_columns(indptr, indices, rows, columns, width)


def match(keys: Array, wanted: Array, count: int) -> tuple[Array, Array]:
    """All `p` and `k` with `keys[p] == wanted[k]`, in order of `p`. Both are below `count`."""
    return backends.of(keys).match(keys, wanted, count)
