"""Reductions of a whole dense array to one number, by the array's own library."""

import numpy as np

from sparsa import tuning
from sparsa.dense import arrays, sums
from sparsa.dense.arrays import Array


def reduce_all(ufunc: np.ufunc, x: Array) -> Array | None:
    """The sum, maximum or minimum of a nonempty `x`, or None where a primitive does it better."""
    if type(x) is np.ndarray and x.size > tuning.LIBRARY_REDUCED_ELEMENTS:
        return None
    if ufunc is np.add:
        return sums.total(x)
    if type(x) is np.ndarray:
        return ufunc.reduce(x, None)
    return x.max() if ufunc is np.maximum else x.min()


def count_nonzero(x: Array, operation: str) -> int:
    """How many elements of `x` are not 0."""
    x = arrays.as_plain(x, operation)
    if type(x) is np.ndarray and x.size > tuning.COUNTED_FLOATS and x.dtype.kind not in "biu":
        x = arrays.apply(np.not_equal, x, 0)  # NumPy counts booleans several times as fast
    return int(np.count_nonzero(x))
