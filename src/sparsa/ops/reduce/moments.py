"""Means, variances and norms of fibers."""

from typing import Any

import numpy as np

from sparsa.dense import arrays, dtypes, traits
from sparsa.dense.arrays import Array
from sparsa.ops.reduce.fibers import Fibers, as_float
from sparsa.ops.reduce.monoids import cast_unless_widened, times, total, without_nan
from sparsa.primitives.fusions.reductions import SIZE, Reading


def inexact(dtype: np.dtype) -> np.dtype:
    """The dtype of a mean of `dtype`."""
    return dtypes.FLOAT64 if dtype.kind in "biu" else dtype


def real(dtype: np.dtype) -> np.dtype:
    """The dtype of the absolute values of `dtype`."""
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


def _root(x: Array, order: float = 2) -> Array:
    """`x ** (1 / order)`. At 0 its slope counts as 0, so that a fiber of zeros spreads no NaN."""
    xp = arrays.namespace(x)
    if order < 0 or not traits.in_framework(x):
        return xp.sqrt(x) if order == 2 else x ** (1 / order)
    return xp.where(x == 0, 0, xp.where(x == 0, 1, x) ** (1 / order))


def _count_dtype(fibers: Fibers) -> np.dtype:
    """The cheapest dtype that can count the elements of a fiber."""
    return dtypes.INT32 if fibers.length <= dtypes.INT32_MAX else dtypes.FLOAT64


def _mean(fibers: Fibers, dtype: np.dtype, skip_nan: bool) -> tuple[Array, Array]:
    """The mean in `dtype`, and the number of elements that count."""
    exact = inexact(dtypes.accumulator(dtype))
    if skip_nan:
        count = arrays.astype(total(fibers.not_nan(), _count_dtype(fibers)), dtypes.FLOAT64)
        fibers = without_nan(fibers, 0)
    elif fibers.stored:
        count = fibers.asarray_like(arrays.astype(fibers.sizes(), dtypes.FLOAT64))
    else:
        count = as_float(fibers.length)
    # The length of a huge fiber, and the sum of its fills, could overflow single precision.
    wide = np.promote_types(exact, dtypes.FLOAT64) if fibers.length > 2**24 else exact
    if dtype.kind in "biu":  # the user asked for this dtype, and NumPy's sum wraps in it
        wide = dtype
    sums = total(cast_unless_widened(fibers, wide), wide)
    return arrays.evaluate(_divided, sums, count, dtype), count


def _divided(sums: Array, count: Any, dtype: np.dtype) -> Array:
    return arrays.astype(sums / count, dtype)


def mean(fibers: Fibers, dtype: np.dtype, skip_nan: bool) -> Array:
    """The mean of each fiber, or NaN where no element counts."""
    with np.errstate(all="ignore"):
        return _mean(fibers, dtype, skip_nan)[0]


def variance(fibers: Fibers, dtype: np.dtype, ddof: float, skip_nan: bool, root: bool) -> Array:
    """The variance of each fiber, or its `root`.

    This is the two-pass algorithm, in which a large mean costs no accuracy. All the absent elements
    of a fiber enter as one term.
    """
    exact = np.promote_types(dtypes.accumulator(inexact(fibers.dtype)), dtypes.accumulator(dtype))
    with np.errstate(all="ignore"):
        centre, count = _mean(fibers, exact, skip_nan)
        offsets = fibers.read_as(
            Reading("offset", 0 if skip_nan else None, centre), real(exact).type(0)
        )
        squares = offsets.combine("squares", 0, 0, dtypes.FLOAT64)
        if fibers.has_absent and not (skip_nan and fibers.fill != fibers.fill):
            absent = fibers.asarray_like(fibers.absent())
            fill = (
                fibers.fill.item() * 1
            )  # a number, since a framework may refuse to subtract booleans
            squares = arrays.evaluate(_with_absent, squares, absent, fill, centre)
        return arrays.evaluate(_from_squares, squares, count, ddof, skip_nan, root, dtype)


def _with_absent(squares: Array, absent: Array, fill: Any, centre: Array) -> Array:
    gap = arrays.astype(abs(fill - centre), dtypes.FLOAT64)
    return squares + times(absent, gap * gap)


def _from_squares(
    squares: Array, count: Any, ddof: float, skip_nan: bool, root: bool, dtype: np.dtype
) -> Array:
    freedom = count - ddof
    if isinstance(freedom, float):
        result = squares / max(freedom, 0.0)
    else:
        nothing = np.nan if skip_nan else 0.0
        result = squares / arrays.namespace(squares).where(freedom > 0, freedom, nothing)
    return arrays.astype(_root(result) if root else result, dtype)


@np.errstate(all="ignore")
def norm(fibers: Fibers, order: float) -> Array:
    """`sum(abs(x) ** order) ** (1 / order)` of each fiber, or its limit for 0 and infinity."""
    dtype = real(inexact(fibers.dtype))
    exact = dtypes.accumulator(dtype)
    if order == 0:
        return arrays.astype(total(fibers.astype(dtypes.BOOL), _count_dtype(fibers)), dtype)
    if order != 2 or fibers.dtype.kind == "c":
        fibers = fibers.astype(inexact(fibers.dtype))
        fibers = fibers.read_as(SIZE, abs(fibers.fill))
    if order == 2:
        result = _root(total(fibers, exact, "squares"))
    elif order == 1:
        result = total(fibers, exact)
    elif order == np.inf:
        result = fibers.combine("max", fibers.fill, 0)
    elif order == -np.inf:
        result = fibers.combine("min", fibers.fill, abs(fibers.fill))
    else:
        fibers = fibers.astype(exact)
        fibers = fibers.with_values(
            arrays.apply(np.power, fibers.values, order), fibers.fill**order
        )
        result = _root(total(fibers, exact), order)
    return arrays.astype(result, dtype)
