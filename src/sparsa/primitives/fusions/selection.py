"""Finding entries and picking them out.

Where a matrix is given as arrays, its `indptr` need not start at 0, and its `indices` increase
within each row. `rows` lists rows in any order and with repeats, or is None for all of them.
"""

from typing import Any

import numpy as np

from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.primitives.declaration import fusion
from sparsa.primitives.layouts import Layout
from sparsa.primitives.structure import (
    coo_to_csr,
    counting_sort,
    csr_to_coo,
    equal_ranges,
    match,
    ranges,
    sort_coords,
)
from sparsa.primitives.values import gather, take


@fusion(several=True)
def select(x: Array, indptr: Array = None, threshold: Any = 0) -> tuple[Array, Array]:
    """The positions at which the plain vector `x` is true, and how many are below each of `indptr`.

    Numbers of up to 8 bytes are true unless they are 0. Real floats are true unless their magnitude
    is within `threshold`.
    """
    if x.dtype.kind != "b":
        x = ~(abs(x) <= threshold) if dtypes.is_floating(x.dtype) else x != 0
    (positions,) = x.nonzero()
    return positions, None if indptr is None else np.searchsorted(positions, indptr)


def nonzero(mask: Array) -> Array:
    """The positions at which a plain vector of booleans is True."""
    return select(mask)[0]


@fusion()
def locate(layout: Layout, rows: Array, columns: Array) -> Array:
    """Where in `values` the entry at each of `rows` and `columns` is, or -1 if none is stored."""
    bounds = gather(layout.indptr, rows), gather(layout.indptr[1:], rows)
    starts, stops = equal_ranges(layout.indices, *bounds, columns)
    places = np.where(starts < stops, starts, -1)
    return places if layout.order is None else gather(layout.order, places, -1)


@fusion()
def first_gaps(ids: Array, places: Array, count: int) -> Array:
    """For each of `count` groups, the first place from 0 on that none of its entries takes.

    Entry `p` is in group `ids[p]`, at `places[p]`. Places rise within a group.
    """
    indptr, places, order = counting_sort(ids, count, places)
    ranks = arrays.arange(len(ids), ids) - gather(indptr, gather(ids, order))
    _, packed = select(places == ranks, indptr)
    return packed[1:] - packed[:-1]


@fusion(operands=("values",), several=True, structure=2)
def take_rows(
    indptr: Array, indices: Array, values: Array, rows: Array | None, window: tuple[int, int] | None
) -> tuple[Array, Array, Array]:
    """The `indptr`, `indices` and `values` of `matrix[rows, start:stop]`, for any `window`."""
    indptr, places = _places_in_rows(indptr, rows, len(indices))
    indices = gather(indices, places)
    if window is not None:
        start, stop = window
        wide = arrays.wide(indices)
        inside, indptr = select((wide >= start) & (wide < stop), indptr)
        indices, places = arrays.narrow(gather(wide, inside) - start, stop), gather(places, inside)
    return indptr, indices, gather(values, places)


@fusion(several=True)
def take_columns(
    indptr: Array, indices: Array, rows: Array | None, columns: Array, width: int
) -> tuple[Array, Array, Array]:
    """The `indptr` and `indices` of `matrix[rows][:, columns]`, and where its entries come from.

    `columns` are below `width`, in any order and with repeats. The cost does not grow with `width`.
    """
    indptr, places = _places_in_rows(indptr, rows, len(indices))
    entries, indices = match(gather(indices, places), columns, width)
    count, rows = len(indptr) - 1, gather(csr_to_coo(indptr, len(places)), entries)
    _, order, _ = sort_coords([rows, indices], (count, len(columns)))
    return coo_to_csr(rows, count), take(indices, order), gather(places, take(entries, order))


def _places_in_rows(indptr: Array, rows: Array | None, nnz: int) -> tuple[Array, Array]:
    """The `indptr` of the chosen `rows`, and the places of their entries."""
    starts = take(indptr[:-1], rows)
    return ranges(starts, take(indptr[1:], rows) - starts, nnz)
