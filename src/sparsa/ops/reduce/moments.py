"""Means, variances and norms of lines."""

from typing import Any

import numpy as np

from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.ops.reduce.folds import BOOL, readable_as, times, total, without_nan
from sparsa.ops.reduce.lines import Lines, as_float
from sparsa.primitives.fusions.reductions import SIZE, Reading


def inexact(dtype: np.dtype) -> np.dtype:
    """The dtype of a mean of `dtype`."""
    return dtypes.FLOAT64 if dtype.kind in "biu" else dtype


def real(dtype: np.dtype) -> np.dtype:
    """The dtype of the absolute values of `dtype`."""
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


def _root(x: Array, order: float = 2) -> Array:
    """`x ** (1 / order)`. At 0 its slope counts as 0, so that a line of zeros spreads no NaN."""
    xp = arrays.namespace(x)
    if xp is np or order < 0:
        return xp.sqrt(x) if order == 2 else x ** (1 / order)
    return xp.where(x == 0, 0, xp.where(x == 0, 1, x) ** (1 / order))


def _counter(lines: Lines) -> np.dtype:
    """The cheapest dtype that can count the elements of a line."""
    return dtypes.INT32 if lines.length <= dtypes.INT32_MAX else dtypes.FLOAT64


def _mean(lines: Lines, dtype: np.dtype, skip_nan: bool) -> tuple[Array, Array]:
    """The mean in `dtype`, and how many elements it is of."""
    exact = inexact(dtypes.accumulator(dtype))
    if skip_nan:
        count = arrays.astype(total(lines.numbers(), _counter(lines)), dtypes.FLOAT64)
        lines = without_nan(lines, 0)
    elif lines.stored:
        count = lines.asarray_like(arrays.astype(lines.sizes(), dtypes.FLOAT64))
    else:
        count = as_float(lines.length)
    # In double precision, which neither a huge length nor the sum of its fills overflows.
    wide = np.promote_types(exact, dtypes.FLOAT64) if lines.length > 2**24 else exact
    if dtype.kind in "biu":  # asked for by name: the sum wraps in it, as NumPy's does
        wide = dtype
    sums = total(readable_as(lines, wide), wide)
    return arrays.evaluate(_divided, sums, count, dtype), count


def _divided(sums: Array, count: Any, dtype: np.dtype) -> Array:
    return arrays.astype(sums / count, dtype)


def mean(lines: Lines, dtype: np.dtype, skip_nan: bool) -> Array:
    """NaN where no element counts."""
    with np.errstate(all="ignore"):
        return _mean(lines, dtype, skip_nan)[0]


def variance(lines: Lines, dtype: np.dtype, ddof: float, skip_nan: bool, root: bool) -> Array:
    """In two passes, so that a large mean cancels nothing. Absent elements enter as one term."""
    exact = np.promote_types(dtypes.accumulator(inexact(lines.dtype)), dtypes.accumulator(dtype))
    with np.errstate(all="ignore"):
        centre, count = _mean(lines, exact, skip_nan)
        offsets = lines.read(
            Reading("offset", 0 if skip_nan else None, centre), real(exact).type(0)
        )
        squares = offsets.fold("squares", 0, 0, dtypes.FLOAT64)
        if lines.has_absent and not (skip_nan and lines.fill != lines.fill):
            absent = lines.asarray_like(lines.absent())
            fill = lines.fill.item() * 1  # PyTorch subtracts nothing from a boolean
            squares = arrays.evaluate(_with_absent, squares, absent, fill, centre)
        return arrays.evaluate(_spread, squares, count, ddof, skip_nan, root, dtype)


def _with_absent(squares: Array, absent: Array, fill: Any, centre: Array) -> Array:
    gap = arrays.astype(abs(fill - centre), dtypes.FLOAT64)
    return squares + times(absent, gap * gap)


def _spread(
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
def norm(lines: Lines, order: float) -> Array:
    """`sum(abs(x) ** order) ** (1 / order)` and its limits."""
    dtype = real(inexact(lines.dtype))
    exact = dtypes.accumulator(dtype)
    if order == 0:
        return arrays.astype(total(lines.astype(BOOL), _counter(lines)), dtype)
    if order != 2 or lines.dtype.kind == "c":
        lines = lines.astype(inexact(lines.dtype))
        lines = lines.read(SIZE, abs(lines.fill))
    if order == 2:
        result = _root(total(lines, exact, "squares"))
    elif order == 1:
        result = total(lines, exact)
    elif order == np.inf:
        result = lines.fold("max", lines.fill, 0)
    elif order == -np.inf:
        result = lines.fold("min", lines.fill, abs(lines.fill))
    else:
        lines = lines.astype(exact)
        lines = lines.holding(arrays.apply(np.power, lines.values, order), lines.fill**order)
        result = _root(total(lines, exact), order)
    return arrays.astype(result, dtype)
