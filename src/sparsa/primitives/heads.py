"""Products with a weight for each head on each entry.

`values` is (nnz, heads) and dense operands are (rows, heads, width), all of one dtype. Any of these
lengths may be 0.
"""

import math
from functools import partial

from sparsa import arrays, backends, dtypes, frameworks
from sparsa.arrays import Array
from sparsa.layout import Layout
from sparsa.primitives.gradients import differentiable, run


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

    NaN wins. Of equal terms the one in the lowest column wins, and gets the whole gradient. A back
    end can give the winners' places in `layout` instead of the result, with 0 for an empty row.
    """
    if type(x) in backends.PLAIN:
        return backends.of(x).extreme_spmm(kind, layout, values, x, False)
    if not layout.nnz:
        return head_spmm(layout, values, x)
    xp, count, (heads, width) = arrays.namespace(x), layout.count, x.shape[1:]
    call = frameworks.Call(
        lambda *given: (backends.of(given[0]).extreme_spmm(kind, layout, *given, True),),
        [((count, heads, width), dtypes.index_dtype(layout.nnz))],
        lambda *_: (None, None),
        (),
    )
    (places,) = run(call, (arrays.detached(values), arrays.detached(x)))
    occupied = (layout.indptr[1:] > layout.indptr[:-1])[:, None, None]
    # The places may be traced, so the gathers, and with them the gradient, are the framework's.
    take = xp.take_along_axis if arrays.device_of(x) is None else _take_in_order
    order, columns, kept = (arrays.beside(z, x) for z in (layout.order, layout.indices, occupied))
    entries = xp.permute_dims(arrays.wide(places if order is None else order[places]), (0, 2, 1))
    weights = take(values, xp.reshape(entries, (count * width, heads)), axis=0)
    factors = [
        xp.permute_dims(xp.reshape(weights, (count, width, heads)), (0, 2, 1)),
        take(x, arrays.wide(columns[places]), axis=0),
    ]
    if take is _take_in_order or not occupied.all():
        factors = [xp.where(kept, factor, xp.zeros_like(factor)) for factor in factors]
    return factors[0] * factors[1]


def _take_in_order(x: Array, rows: Array, axis: int) -> Array:
    """`take_along_axis` on the first axis, whose gradient on a GPU would add up in any order."""
    block = math.prod(x.shape[1:])
    within = arrays.beside(arrays.arange(block, x), x).reshape(x.shape[1:])
    return x.reshape(-1)[rows * block + within]
