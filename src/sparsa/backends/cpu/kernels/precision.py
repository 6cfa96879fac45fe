"""Double precision, for sums that are too long for single and that a kernel cannot cut up."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sparsa.dense.arrays import astype
from sparsa.dense.dtypes import FLOAT64, accumulator


def is_single(dtype: np.dtype) -> bool:
    """Whether sums of `dtype` are kept in single precision."""
    return accumulator(dtype).char in "fF"


def widened(x: Any) -> Any:
    """`x` in double precision if it is an array of less, or a list of those; otherwise `x`."""
    if type(x) is list:
        return [*map(widened, x)]
    if type(x) is np.ndarray and is_single(x.dtype):
        return astype(x, np.promote_types(accumulator(x.dtype), FLOAT64))
    return x


@np.errstate(all="ignore")
def in_double(dtype: np.dtype, function: Callable[..., Any], *arguments: Any) -> Any:
    """`function` of the `widened` arguments, with the arrays that it gives rounded to `dtype`."""

    def rounded(x: Any) -> Any:
        return astype(x, dtype) if type(x) is np.ndarray else x

    found = function(*map(widened, arguments))
    return tuple(map(rounded, found)) if type(found) is tuple else rounded(found)
