"""Reducing groups of entries."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sparsa import arrays, backends, dtypes
from sparsa.arrays import Array
from sparsa.layout import Groups, Keyed
from sparsa.primitives import values as moving
from sparsa.primitives.gradients import RESULT, at_rest, differentiable
from sparsa.primitives.readings import read
from sparsa.reading import VALUE, Reading


def segment_reduce(
    kind: str,
    groups: Groups,
    values: Array,
    fill: Any,
    length: int = 1,
    dtype: np.dtype | None = None,
    reading: Reading = VALUE,
) -> Array:
    """Each group of `values`, combined along the first axis. Further axes ride along.

    A group with fewer than `length` entries, which is from 1 to 2**63 - 1, also takes in the number
    `fill`, once and as it is. So by default `fill` is what an empty group gives.

    The result has the dtype of `values`. For the first three kinds `dtype` may name a wider one,
    which is complex only if they are. `groups.order` may repeat and skip positions, so that rows
    can be gathered and reduced in one step; that use has no gradient.

    With a `reading`, all of this holds of what the entries read as, and `dtype` must be given.

    With `y` the result and `g` its gradient, both read at an entry's group by `take(_, ids)`:

    ==============  ===================================  ==========================================
    `kind`          Combines by                          Gradient of the entry `x`
    ==============  ===================================  ==========================================
    sum             adding, as accurately as in pairs    g
    squares         likewise, the squares of reals       2 g x
    prod            multiplying, from `fill` on          g times the prod with `x` left out: from a
                                                         prod of the nonzeros and a sum of `x == 0`
    max, min        NumPy's order; NaN wins              g where `x == y`, over the sum of those
    and, or, xor    the bits of integers and booleans    none
    ==============  ===================================  ==========================================
    """
    if reading is not VALUE:
        # Keyed entries are read one by one, which is too slow for an exponential.
        fuses = reading.name != "weight" or type(groups) is not Keyed
        if type(values) is np.ndarray and values.dtype.kind != "c" and fuses:
            return backends.of().segment_reduce(kind, groups, values, fill, length, dtype, reading)
        given = [values] if reading.centres is None else [values, reading.centres]
        if arrays.dtype_of(values).kind != "c" and (own := at_rest(*given)):

            def fused(v: Array, centres: Array = None) -> Array:
                plain = reading._replace(centres=centres)
                return segment_reduce(kind, groups, v, fill, length, dtype, plain)

            return own.from_numpy(own.compute(fused, given))
        values = read(reading, groups, values)
    if type(values) in backends.PLAIN:
        return backends.of(values).segment_reduce(kind, groups, values, fill, length, dtype)
    stored = arrays.dtype_of(values)

    def pullback(g: Array, *kept: Array) -> Array:
        return arrays.astype(_PULLBACKS[kind](groups, fill, length, g, *kept), stored)

    return differentiable(
        lambda v: segment_reduce(kind, groups, v, fill, length, dtype),
        (values,),
        (groups.count, *values.shape[1:]),
        pullback,
        kept=() if kind == "sum" else (0, RESULT),
        dtype=dtype,
    )


def _sum_pullback(groups: Groups, fill: Any, length: int, g: Array) -> Array:
    return moving.spread(groups, g)


def _squares_pullback(
    groups: Groups, fill: Any, length: int, g: Array, x: Array, y: Array
) -> Array:
    return arrays.apply(np.multiply, moving.spread(groups, 2 * g), x)


def _prod_pullback(groups: Groups, fill: Any, length: int, g: Array, x: Array, y: Array) -> Array:
    xp, dtype = arrays.namespace(x), arrays.dtype_of(y)
    x = arrays.astype(x, dtype)
    zero = x == 0
    safe = xp.where(zero, xp.ones_like(x), x)
    nonzero = moving.spread(groups, g * segment_reduce("prod", groups, safe, fill, length))
    # The product of the other zeros, as 1, their sum or 0, keeps second derivatives right too.
    held, flags = xp.where(zero, x, xp.zeros_like(x)), arrays.astype(zero, dtype)
    count, total = (
        moving.spread(groups, segment_reduce("sum", groups, z, 0)) - z for z in (flags, held)
    )
    zeros = xp.where(count == 0, xp.ones_like(x), xp.where(count == 1, total, xp.zeros_like(x)))
    return nonzero / safe * zeros


def _extreme_pullback(
    groups: Groups, fill: Any, length: int, g: Array, x: Array, y: Array
) -> Array:
    xp, exact = arrays.namespace(x), dtypes.accumulator(arrays.dtype_of(y))
    winners = arrays.evaluate(_wins, x, moving.spread(groups, y))
    ties = segment_reduce("sum", groups, arrays.astype(winners, exact), 0)
    share = moving.spread(groups, g / xp.where(ties == 0, xp.ones_like(ties), ties))
    return arrays.apply(np.where, winners, share, 0)


def _wins(x: Array, best: Array) -> Array:
    return (x == best) | (x != x)


_PULLBACKS: dict[str, Callable[..., Array]] = {
    "sum": _sum_pullback,
    "squares": _squares_pullback,
    "prod": _prod_pullback,
    "max": _extreme_pullback,
    "min": _extreme_pullback,
}


def segment_sizes(groups: Groups) -> Array:
    """How many entries each group has."""
    if isinstance(groups, Keyed):
        return backends.of(groups.ids).keyed_sizes(groups)
    return groups.indptr[1:] - groups.indptr[:-1]
