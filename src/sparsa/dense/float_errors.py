"""`np.errstate` for sums and products that a kernel has computed without reporting anything.

The error is deduced from the result, and NumPy is then made to meet the same error on two numbers.
So it warns, raises or keeps quiet as the user has asked. A framework's arrays report nothing.
"""

import cmath
from collections.abc import Sequence

import numpy as np

from sparsa.dense import traits
from sparsa.dense.arrays import Array

_OVERFLOWING, _INVALID = np.full(2, np.finfo(float).max), np.array([np.inf, -np.inf])


def is_known_finite(x: object) -> bool:
    """Whether `x` is NumPy's array or scalar and all finite. It is quick enough for small calls."""
    if type(x) is np.ndarray:
        return 0 not in np.isfinite(x).tobytes()
    return isinstance(x, np.generic) and cmath.isfinite(x)


def report(results: Sequence[Array], operands: Sequence[Array], nan_is_normal: bool) -> None:
    """Report the error that put an infinity or NaN among the `results`.

    It was an overflow if the `operands` are all finite, and an invalid value if they hold no NaN.
    """
    if not all(map(traits.reports_errors, (*results, *operands))) or _are_finite(results):
        return
    if _are_finite(operands):
        if any(np.isinf(x).any() for x in results):
            np.add.reduce(_OVERFLOWING)
    elif not nan_is_normal and _have_nan(results) and not _have_nan(operands):
        np.add.reduce(_INVALID)


def _are_finite(parts: Sequence[Array]) -> bool:
    return all(np.isfinite(x).all() for x in parts)


def _have_nan(parts: Sequence[Array]) -> bool:
    return any(np.isnan(x).any() for x in parts)
