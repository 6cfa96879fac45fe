"""Means, variances and norms of lines."""

import numpy as np

from sparsa import arrays, dtypes
from sparsa.arrays import Array
from sparsa.ops.reduce.folds import readable_as, repeated, total, without_nan
from sparsa.ops.reduce.lines import Lines, as_float


def inexact(dtype: np.dtype) -> np.dtype:
    """The dtype of a mean of `dtype`."""
    return dtypes.FLOAT64 if dtype.kind in "biu" else dtype


def real(dtype: np.dtype) -> np.dtype:
    """The dtype of the absolute values of `dtype`."""
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


def _root(x: Array, order: float = 2) -> Array:
    """`x ** (1 / order)`. At 0 its slope counts as 0, so that a line of zeros spreads no NaN."""
    xp = arrays.namespace(x)
    if type(x) is np.ndarray or order < 0:
        return xp.sqrt(x) if order == 2 else x ** (1 / order)
    return xp.where(x == 0, 0, xp.where(x == 0, 1, x) ** (1 / order))


def _mean(lines: Lines, exact: np.dtype, skip_nan: bool) -> tuple[Array, Array]:
    """The mean in at least `exact`, and how many elements it is of."""
    if skip_nan:
        count = total(lines.map(lambda _, x: x == x), dtypes.FLOAT64)
        lines = without_nan(lines, 0)
    elif lines.stored:
        count = lines.beside(arrays.astype(lines.sizes(), dtypes.FLOAT64))
    else:
        count = as_float(lines.length)
    # In double precision, which neither a huge length nor the sum of its fills overflows.
    wide = np.promote_types(exact, dtypes.FLOAT64) if lines.length > 2**24 else exact
    return total(readable_as(lines, wide), wide if exact.kind in "fc" else exact) / count, count


def mean(lines: Lines, dtype: np.dtype, skip_nan: bool) -> Array:
    """NaN where no element counts."""
    with np.errstate(all="ignore"):
        if dtype.kind in "biu":
            lines = lines.astype(dtype)
        exact = inexact(dtypes.accumulator(dtype))
        return arrays.astype(_mean(lines, exact, skip_nan)[0], dtype)


def variance(lines: Lines, dtype: np.dtype, ddof: float, skip_nan: bool, root: bool) -> Array:
    """In two passes, so that a large mean cancels nothing. Absent elements enter as one term."""
    xp, own = lines.xp, inexact(lines.dtype)
    exact = np.promote_types(dtypes.accumulator(own), dtypes.accumulator(dtype))
    with np.errstate(all="ignore"):
        centre, count = _mean(lines, exact, skip_nan)
        centre = arrays.astype(centre, exact)
        # PyTorch subtracts nothing from a boolean.
        lines = lines.astype(exact) if lines.dtype.kind == "b" else lines
        deviations = lines.values - lines.spread(centre)
        if skip_nan:
            deviations = xp.where(lines.values == lines.values, deviations, 0)
        if exact.kind == "c":
            deviations = xp.abs(deviations)
        squares = lines.holding(deviations, 0).fold("squares", 0, 0, dtypes.FLOAT64)
        if lines.has_absent and not (skip_nan and lines.fill != lines.fill):
            gap = lines.fill.item() - centre
            gap = arrays.astype(xp.abs(gap) if exact.kind == "c" else gap, dtypes.FLOAT64)
            squares = squares + repeated(lines, gap * gap)
        freedom = count - ddof
        if isinstance(freedom, float):
            result = squares / max(freedom, 0.0)
        else:
            result = squares / xp.where(freedom > 0, freedom, np.nan if skip_nan else 0.0)
        return arrays.astype(_root(result) if root else result, dtype)


def norm(lines: Lines, order: float) -> Array:
    """`sum(abs(x) ** order) ** (1 / order)` and its limits."""
    dtype = real(inexact(lines.dtype))
    exact = dtypes.accumulator(dtype)
    if order == 0:
        return arrays.astype(total(lines.map(lambda _, x: x != 0), exact), dtype)
    with np.errstate(all="ignore"):
        if order != 2 or lines.dtype.kind == "c":
            lines = lines.astype(inexact(lines.dtype)).map(lambda xp, x: xp.abs(x))
        if order == 2:
            result = _root(total(lines, exact, "squares"))
        elif order == 1:
            result = total(lines, exact)
        elif order == np.inf:
            result = lines.fold("max", lines.fill, 0)
        elif order == -np.inf:
            result = lines.fold("min", lines.fill, abs(lines.fill))
        else:
            result = _root(total(lines.astype(exact).map(lambda _, x: x**order), exact), order)
        return arrays.astype(result, dtype)
