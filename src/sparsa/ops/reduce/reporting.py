"""The warnings that NumPy's reductions give. Kernels report nothing themselves."""

import math
import warnings
from typing import Any

import numpy as np

from sparsa.core.tensor import SparseTensor
from sparsa.dense import float_errors, traits
from sparsa.dense.arrays import Array
from sparsa.ops.operands import values_of


def reported(result: Any, a: Any, stored: bool) -> SparseTensor | Array:
    """The `result` of a sum, product or mean of `a`, after `np.errstate` has had its say.

    With `stored`, NaN is no error, since that is the mean of a fiber without entries.
    """
    if not float_errors.is_known_finite(result):
        float_errors.report(_numbers(result), _numbers(a), stored)
    return result


def warned_of_nan(result: Any, message: str, stored: bool) -> SparseTensor | Array:
    """The `result` of a reduction that skips NaN, after a warning if it is NaN anywhere.

    The `message` is NumPy's, so that the filters which users have for it keep working. A
    framework's arrays give no warning, and neither does a reduction of the `stored` entries.
    """
    values = values_of(result)
    if stored or not traits.reports_errors(values):
        return result
    shows_fill = type(result) is SparseTensor and result.nnz < math.prod(result.pattern.shape)
    if np.count_nonzero(values != values) or (shows_fill and np.isnan(result.fill_value)):
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    return result


def _numbers(x: Any) -> tuple[Any, ...]:
    return (values_of(x), x.fill_value) if type(x) is SparseTensor else (x,)
