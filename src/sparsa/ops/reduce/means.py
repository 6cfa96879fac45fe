"""Means and variances. `sum` describes their parameters."""

from typing import Any

import numpy as np

from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.ops.reduce import moments
from sparsa.ops.reduce.grouping import reduce
from sparsa.ops.reduce.lines import Lines, dtype_of_out, warning_of_nan
from sparsa.ops.reduce.reporting import reported

__all__ = ["mean", "nanmean", "nanstd", "nanvar", "std", "var"]


def mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """The mean along `axis`. See `sum`.

    With `stored`, the divisor is the number of entries, and a line without any gives NaN.
    """
    return _mean("mean", a, axis, dtype, out, keepdims, where, stored, dense)


def nanmean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """`mean` of the elements that are not NaN; NaN if there are none."""
    found = _mean("nanmean", a, axis, dtype, out, keepdims, where, stored, dense)
    return warning_of_nan(found, "Mean of empty slice", stored)


def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    correction: float | None = None,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """The variance along `axis`, with `ddof` (or `correction`) taken off the divisor. See `sum`.

    It is computed from deviations, so a large mean costs no accuracy.
    """
    return _variance("var", a, axis, dtype, out, ddof, correction, keepdims, where, stored, dense)


def std(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    correction: float | None = None,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """The standard deviation along `axis`: the square root of `var`."""
    return _variance("std", a, axis, dtype, out, ddof, correction, keepdims, where, stored, dense)


def nanvar(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    correction: float | None = None,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """`var` of the elements that are not NaN."""
    return _variance(
        "nanvar", a, axis, dtype, out, ddof, correction, keepdims, where, stored, dense
    )


def nanstd(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    correction: float | None = None,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """`std` of the elements that are not NaN."""
    return _variance(
        "nanstd", a, axis, dtype, out, ddof, correction, keepdims, where, stored, dense
    )


def _mean(
    name: str,
    a: Any,
    axis: Any,
    dtype: Any,
    out: Any,
    keepdims: bool,
    where: Any,
    stored: bool,
    dense: bool | None,
) -> Any:
    _refuse_mask(name, where)
    dtype = None if dtype is None else dtypes.supported(dtype, name)

    def reducer(lines: Lines) -> Array:
        due = _widened(moments.inexact(lines.dtype), out) if dtype is None else dtype
        return moments.mean(lines, due, name == "nanmean")

    return reported(reduce(name, reducer, a, axis, out, keepdims, stored, dense), a, stored)


def _variance(
    name: str,
    a: Any,
    axis: Any,
    dtype: Any,
    out: Any,
    ddof: float,
    correction: float | None,
    keepdims: bool,
    where: Any,
    stored: bool,
    dense: bool | None,
) -> Any:
    _refuse_mask(name, where)
    dtype = None if dtype is None else dtypes.supported(dtype, name)
    if correction is not None and ddof != 0:
        raise ValueError(f"{name}: ddof and correction are one parameter; give only one")
    ddof = ddof if correction is None else correction
    if not arrays.is_number(ddof) or np.iscomplexobj(ddof):
        raise TypeError(f"{name}: ddof is {ddof!r}, but it must be a real number")

    def reducer(lines: Lines) -> Array:
        skip_nan = name.startswith("nan") and lines.dtype.kind not in "biu"
        due = _widened(moments.real(moments.inexact(lines.dtype)), out) if dtype is None else dtype
        return moments.variance(lines, due, float(ddof), skip_nan, name.endswith("std"))

    found = reduce(name, reducer, a, axis, out, keepdims, stored, dense)
    if name.startswith("nan"):
        return warning_of_nan(found, "Degrees of freedom <= 0 for slice.", stored)
    return found


def _widened(dtype: np.dtype, out: Any) -> np.dtype:
    """`dtype`, or a wider one if `out` holds more precise real numbers."""
    held = dtype_of_out(out)
    return dtypes.promoted(dtype, held) if held is not None and held.kind == "f" else dtype


def _refuse_mask(name: str, where: Any) -> None:
    if where is not True and where is not np._NoValue:
        raise TypeError(
            f"{name}: where= is not supported; put NaN where the mask is False with "
            "sparsa.where(mask, a, np.nan), and use nanmean, nanvar or nanstd"
        )
