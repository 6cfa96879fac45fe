"""When a sum is too long for single precision, and how a kernel then runs in double precision.

SpMV and SpMM need neither, because they cut a long row into segments.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.structure.long_rows import has_long_columns
from sparsa.dense.arrays import astype
from sparsa.dense.dtypes import FLOAT64, accumulator
from sparsa.primitives.layouts import Layout


def is_single(dtype: np.dtype) -> bool:
    """Whether sums of `dtype` are kept in single precision."""
    return accumulator(dtype).char in "fF"


def longest_sum() -> int:
    """How many terms one running sum in single precision may have."""
    return tuning.LONGEST_SUM


def needs_double(dtype: np.dtype, terms: int = 0, dot: int = 0) -> bool:
    """Whether a running sum of so many `terms`, or a `dot` product this long, would be inaccurate.

    A dot product may be longer, because each lane of a vector sums only a part of it.
    """
    return (terms > tuning.LONGEST_SUM or dot > tuning.LONGEST_DOT) and is_single(dtype)


def columns_need_double(layout: Layout, dtype: np.dtype) -> bool:
    """Whether a running sum over some column of `layout` would be inaccurate."""
    return is_single(dtype) and has_long_columns(layout)


def double_of(dtype: np.dtype) -> np.dtype:
    """float64, or complex128 for a complex `dtype`."""
    return np.promote_types(accumulator(dtype), FLOAT64)


def widened(x: Any) -> Any:
    """`x` in double precision, if it is an array or a list of arrays with less. Otherwise `x`."""
    if type(x) is list:
        return [*map(widened, x)]
    if type(x) is np.ndarray and is_single(x.dtype):
        return astype(x, double_of(x.dtype))
    return x


@np.errstate(all="ignore")
def in_double(dtype: np.dtype, function: Callable[..., Any], *arguments: Any) -> Any:
    """`function` of the `widened` arguments, with the arrays that it returns rounded to `dtype`."""

    def rounded(x: Any) -> Any:
        return astype(x, dtype) if type(x) is np.ndarray else x

    result = function(*map(widened, arguments))
    return tuple(map(rounded, result)) if type(result) is tuple else rounded(result)
