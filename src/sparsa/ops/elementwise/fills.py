"""What an elementwise function gives at the positions where no operand stores anything."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sparsa.core.pattern import Pattern
from sparsa.dense import arrays, traits
from sparsa.dense.arrays import Array
from sparsa.host.caching import remembered

_INTEGERS = np.integer, np.bool_


def at_absent(
    function: Callable[..., Any],
    fills: Sequence[Any],
    pattern: Pattern,
    values: Array,
    annihilated: bool,
    dense: bool = False,
) -> Any:
    """`function(*fills)`, where the same function gave `values` on `pattern`.

    With `dense`, some of the `fills` are dense arrays, and so is the result. Floating-point errors
    are reported only if some position is absent, and is not `annihilated` by an absent zero.
    """
    in_framework = type(values) not in traits.PLAIN_TYPES
    if in_framework and arrays.dtype_of(values).kind not in "biu":
        # A framework may turn integers into floats where NumPy would not, or into wider ones.
        fills = [np.float64(x) if isinstance(x, _INTEGERS) else x for x in fills]
    try:
        return (_raising_errors if dense else _of_numbers)(function, *fills)
    except FloatingPointError:
        pass
    except ValueError:  # such as that of a negative power of an integer
        if _has_absent(pattern, values):
            raise
        return arrays.dtype_of(values).type(0)
    if not in_framework and not annihilated and _has_absent(pattern, values):
        if not dense:
            return function(*fills)
        if type(function) is np.ufunc:  # it runs for its errors, at the absent positions alone
            absent = np.ones(pattern.shape + (1,) * (values.ndim - 1), bool)
            absent.reshape(-1)[pattern._flat(tuple(range(pattern.ndim)))] = False
            function(*fills, where=absent, out=(None,) * function.nout)
    with np.errstate(all="ignore"):
        return arrays.evaluate(function, *fills)


def _has_absent(pattern: Pattern, values: Array) -> bool:
    return pattern.nnz < math.prod(pattern.shape) and 0 not in values.shape[1:]


_raising_errors = np.errstate(all="raise")(arrays.evaluate)
_of_numbers = remembered(_raising_errors)
