"""SpMM with the maximum or the minimum in place of the sum, as graph networks and pooling use it.

`values` is (nnz, heads) and `x` is (columns, heads, width), of one real dtype. Any length may be 0.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsa.dense import arrays, dtypes, sums
from sparsa.dense.arrays import Array
from sparsa.primitives.backend import Backend
from sparsa.primitives.declaration import Derivative, Keeps, Spec, fusion, primitive
from sparsa.primitives.fusions.reductions import segment_sizes
from sparsa.primitives.layouts import Layout
from sparsa.primitives.products import spmm
from sparsa.primitives.values import segment_broadcast, segment_sum


def _results(kind: str, layout: Layout, values: Spec, x: Spec, with_winners: bool) -> list[Spec]:
    shape = layout.count, *x.shape[1:]
    return [Spec(shape, x.dtype), Spec(shape, dtypes.index_dtype(layout.nnz))][: 1 + with_winners]


def _reverse(
    needed: Sequence[bool], g: Sequence[Array], y: Sequence[Array], *arguments: Any
) -> list[Array]:
    _, layout, values, x, _ = arguments
    of_x, *of_values = extreme_grad(layout, g[0], values, x, y[1], needed[0])
    return [of_values[0] if of_values else None, of_x]


def _forward(t: Sequence[Array], y: Sequence[Array], *arguments: Any) -> list[Array]:
    _, layout, values, x, _ = arguments
    return [
        _winning_terms(layout, t[0], x, y[1]) + _winning_terms(layout, values, t[1], y[1]),
        None,
    ]


_extreme_spmm = primitive(
    Backend.extreme_spmm,
    """The "max" or "min" of `values[p, h] * x[j, h]` over the entries `p = (i, j)` of each row.

    An empty row gives 0. NaN wins, and of equal terms the one in the lowest column. If
    `with_winners`, which a derivative needs, a second result holds the position in `values` of each
    winner, or 0 for an empty row.
    """,
    operands=("values", "x"),
    several=True,
    results=_results,
    derivative=Derivative(Keeps.OPERANDS | Keeps.RESULT, _reverse, _forward),
)


def extreme_spmm(kind: str, layout: Layout, values: Array, x: Array) -> Array:
    """The first result of the primitive of this name. The winner gets the whole gradient."""
    if not (arrays.is_tracked(values) or arrays.is_tracked(x)):
        return _extreme_spmm(kind, layout, values, x, False)[0]
    if not layout.nnz:
        return spmm(layout, values, x)
    if arrays.device_of(x) is None:
        return _extreme_spmm(kind, layout, values, x, True)[0]
    # A GPU has no kernel for `extreme_grad`, whose composition has a number for each entry and
    # feature. So the framework differentiates a gather of the winners, by a running sum.
    winners = _extreme_spmm(kind, layout, arrays.detached(values), arrays.detached(x), True)[1]
    dtype = arrays.dtype_of(x)
    exact = sums.running_dtype(dtype, max(x.shape[2], _longest_column(layout)))
    values, x = arrays.astype(values, exact), arrays.astype(x, exact)
    return arrays.astype(_winning_terms(layout, values, x, winners), dtype)


@fusion(
    operands=("g", "values", "x", "winners"),
    several=True,
    results=lambda layout, g, values, x, winners, of_values: [x, values][: 1 + of_values],
)
def extreme_grad(
    layout: Layout, g: Array, values: Array, x: Array, winners: Array, of_values: bool
) -> tuple[Array, ...]:
    """The gradient of `x` in `extreme_spmm` and then, if `of_values`, that of `values`."""
    xp = arrays.namespace(x)
    entries = arrays.asarray_like(arrays.arange(layout.nnz, layout.sample), x)
    won = segment_broadcast(layout, winners) == entries[:, None, None]

    def terms(factors: Array) -> Array:
        return arrays.apply(np.where, won, segment_broadcast(layout, g) * factors, 0)

    of_x = segment_sum(layout.T, terms(values[:, :, None]))
    if not of_values:
        return (of_x,)
    return of_x, xp.sum(terms(segment_broadcast(layout.T, x)), axis=2, dtype=x.dtype)


def _longest_column(layout: Layout) -> int:
    """The most entries in one column, or the number of rows if no sum of that many is long."""
    if not sums.is_long(layout.count):
        return layout.count
    if "longest column" not in layout.plans:
        layout.plans["longest column"] = int(segment_sizes(layout.T).max())
    return int(layout.plans["longest column"])


def _winning_terms(layout: Layout, values: Array, x: Array, winners: Array) -> Array:
    """The terms that `winners` names. It may be traced, so the gathers are the framework's."""
    xp, (count, heads, width) = arrays.namespace(x), winners.shape
    occupied = (layout.indptr[1:] > layout.indptr[:-1])[:, None, None]
    columns, occupied = (arrays.asarray_like(z, x) for z in (layout.T.ids, occupied))
    entries = xp.permute_dims(arrays.wide(winners), (0, 2, 1))
    weights = _take_rows(values, xp.reshape(entries, (count * width, heads)))
    factors = (
        xp.permute_dims(xp.reshape(weights, (count, width, heads)), (0, 2, 1)),
        _take_rows(x, arrays.wide(columns[winners])),
    )
    first, second = (xp.where(occupied, factor, xp.zeros_like(factor)) for factor in factors)
    return first * second


def _take_rows(x: Array, rows: Array) -> Array:
    """`take_along_axis` on the first axis, whose gradient on a GPU would add up in any order."""
    block = math.prod(x.shape[1:])
    within = arrays.asarray_like(arrays.arange(block, x), x).reshape(x.shape[1:])
    return x.reshape(-1)[rows * block + within]
