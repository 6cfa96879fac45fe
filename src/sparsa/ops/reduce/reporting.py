"""`np.errstate` for sums, products and means, whose kernels report nothing themselves."""

import cmath
from typing import Any

import numpy as np

from sparsa.core.tensor import SparseTensor
from sparsa.ops.operands import values_of

_OVERFLOWING, _INVALID = np.full(2, np.finfo(float).max), np.array([np.inf, -np.inf])


def reported(result: Any, a: Any, stored: bool) -> Any:
    """`result`, once NumPy has met the error that must have given it an infinity or NaN.

    That is known where `a` holds no such number itself. With `stored`, NaN may mean an empty line.
    """
    if type(result) is np.ndarray:  # the commonest cases first, for small calls
        if 0 not in np.isfinite(result).tobytes():
            return result
    elif isinstance(result, np.generic) and cmath.isfinite(result):
        return result
    found, given = _numbers(result), _numbers(a)
    if not given or all(np.isfinite(x).all() for x in found):
        return result
    if all(np.isfinite(x).all() for x in given):
        if any(np.isinf(x).any() for x in found):
            np.add.reduce(_OVERFLOWING)
    elif not stored and _has_nan(found) and not _has_nan(given):
        np.add.reduce(_INVALID)
    return result


def _numbers(x: Any) -> tuple[Any, ...]:
    """The values of `x`, and any fill, if they are NumPy's."""
    if type(x) is SparseTensor:
        return (values, x.fill_value) if type(values := values_of(x)) is np.ndarray else ()
    return (x,) if isinstance(x, (np.ndarray, np.generic)) else ()


def _has_nan(parts: tuple[Any, ...]) -> bool:
    return any(np.isnan(x).any() for x in parts)
