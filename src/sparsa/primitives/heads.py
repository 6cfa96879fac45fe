"""Products with a weight for each head on each entry.

`values` is (nnz, heads) and dense operands are (rows, heads, width), all of one dtype. Any of these
lengths may be 0.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from sparsa import arrays, backends, dtypes, frameworks, tuning
from sparsa.arrays import Array
from sparsa.layout import Layout
from sparsa.primitives.gradients import at_rest, differentiable, run


def head_spmm(layout: Layout, values: Array, x: Array) -> Array:
    """out[i, h] = sum of values[p, h] * x[j, h] over the entries p = (i, j)."""
    if type(x) in backends.PLAIN:
        return backends.of(x).head_spmm(layout, values, x)
    return differentiable(
        partial(head_spmm, layout),
        (values, x),
        (layout.count, *x.shape[1:]),
        lambda g, values, x: head_sddmm(layout, g, x),
        lambda g, values, x: head_spmm(layout.T, values, g),
        kept=(0, 1),
    )


def head_sddmm(layout: Layout, x: Array, y: Array) -> Array:
    """out[p, h] = x[i, h] . y[j, h] for each entry p = (i, j)."""
    if type(x) in backends.PLAIN:
        return backends.of(x).head_sddmm(layout, x, y)
    return differentiable(
        partial(head_sddmm, layout),
        (x, y),
        (layout.nnz, x.shape[1]),
        lambda g, x, y: head_spmm(layout, g, y),
        lambda g, x, y: head_spmm(layout.T, g, x),
        kept=(0, 1),
    )


def extreme_spmm(kind: str, layout: Layout, values: Array, x: Array) -> Array:
    """`head_spmm` of real numbers, with their "max" or "min" for the sum; 0 for an empty row.

    NaN wins. Of equal terms the one in the lowest column wins, and gets the whole gradient.
    """
    if type(x) in backends.PLAIN:
        return backends.of(x).extreme_spmm(kind, layout, values, x, False)[0]
    if not layout.nnz:
        return head_spmm(layout, values, x)
    if own := at_rest(values, x):
        return own.from_result(own.compute(partial(extreme_spmm, kind, layout), (values, x)))

    def pullback(gradients: Sequence[Array], needed: Sequence[bool], *kept: Array) -> Any:
        return _extreme_grad(layout, needed[0], gradients[0], *kept)

    shape = layout.count, *x.shape[1:]
    call = frameworks.Call(
        # The second result holds the position in `values` of each winner, or 0 for an empty row.
        lambda *given: backends.of(given[0]).extreme_spmm(kind, layout, *given, True),
        [(shape, arrays.dtype_of(x)), (shape, dtypes.index_dtype(layout.nnz))],
        pullback,
        (0, 1, 3),
    )
    if arrays.device_of(x) is None:
        return run(call, (values, x))[0]
    winners = run(call, (arrays.detached(values), arrays.detached(x)))[1]
    # PyTorch's gradient of a gather is a running sum in the dtype of what is gathered.
    dtype = arrays.dtype_of(x)
    exact = dtypes.FLOAT64 if _has_hub(layout, x.shape[2]) else dtypes.accumulator(dtype)
    exact = exact if dtypes.is_floating(dtype) else dtype
    values, x = (arrays.astype(z, exact) for z in (values, x))
    return arrays.astype(_won(layout, values, x, winners), dtype)


def _has_hub(layout: Layout, width: int) -> bool:
    """Whether one value, or one element of `x`, can win too often for single precision."""
    if layout.count > tuning.LONGEST_SUM and "longest column" not in layout.plans:
        layout.plans["longest column"] = int((layout.T.indptr[1:] - layout.T.indptr[:-1]).max())
    return max(width, layout.plans.get("longest column", 0)) > tuning.LONGEST_SUM


def _extreme_grad(
    layout: Layout, of_values: bool, g: Array, values: Array, x: Array, winners: Array
) -> tuple[Array, ...]:
    """The gradients of `values`, which is None unless `of_values`, and of `x`. Not for a GPU."""
    if type(x) is np.ndarray:
        return backends.of(x).extreme_grad(layout, g, values, x, winners, of_values)

    def pullback(gradients: Sequence[Array], needed: Sequence[bool], *kept: Array) -> Any:
        (for_values, for_x), (g, values, x, winners) = gradients, kept
        found = _won(layout, for_values, x, winners) + _won(layout, values, for_x, winners)
        return found, *_extreme_grad(layout, True, g, for_values, for_x, winners), None

    results = [(tuple(z.shape), arrays.dtype_of(x)) for z in (values, x)]
    call = frameworks.Call(partial(_extreme_grad, layout, True), results, pullback, range(4))
    found = run(call, (g, values, x, winners))
    return found[0] if of_values else None, found[1]


def _won(layout: Layout, values: Array, x: Array, winners: Array) -> Array:
    """The terms that `winners` names. It may be traced, so the gathers are the framework's."""
    xp, (count, heads, width) = arrays.namespace(x), winners.shape
    occupied = (layout.indptr[1:] > layout.indptr[:-1])[:, None, None]
    take = xp.take_along_axis if arrays.device_of(x) is None else _take_in_order
    columns, kept = (arrays.beside(z, x) for z in (layout.T.ids, occupied))
    entries = xp.permute_dims(arrays.wide(winners), (0, 2, 1))
    weights = take(values, xp.reshape(entries, (count * width, heads)), axis=0)
    factors = [
        xp.permute_dims(xp.reshape(weights, (count, width, heads)), (0, 2, 1)),
        take(x, arrays.wide(columns[winners]), axis=0),
    ]
    if take is _take_in_order or not occupied.all():
        factors = [xp.where(kept, factor, xp.zeros_like(factor)) for factor in factors]
    return factors[0] * factors[1]


def _take_in_order(x: Array, rows: Array, axis: int) -> Array:
    """`take_along_axis` on the first axis, whose gradient on a GPU would add up in any order."""
    block = math.prod(x.shape[1:])
    within = arrays.beside(arrays.arange(block, x), x).reshape(x.shape[1:])
    return x.reshape(-1)[rows * block + within]
