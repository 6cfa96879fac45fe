"""Long sums that a dense library computes, kept as accurate as pairwise summation.

NumPy adds in pairs only along memory, and BLAS and PyTorch may keep one running sum. In single
precision that loses digits, so long sums are cut into pieces or kept in double precision. Every
other sum goes through a primitive, whose contract covers its accuracy.
"""

import math

import numpy as np

from sparsa import tuning
from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array


def is_long(terms: int) -> bool:
    """Whether one running sum of so many terms would be too inaccurate in single precision."""
    return terms > tuning.LONGEST_SUM


def running_dtype(dtype: np.dtype, terms: int) -> np.dtype:
    """The dtype for a running sum of so many real `terms` of `dtype`."""
    if not dtypes.is_floating(dtype):
        return dtype
    return dtypes.FLOAT64 if is_long(terms) else dtypes.accumulator(dtype)


def sum(x: Array, axes: tuple[int, ...]) -> Array:
    """The sum of `x` along `axes`, in its own dtype."""
    if type(x) is not np.ndarray:
        return arrays.namespace(x).sum(x, axis=axes, dtype=x.dtype)
    exact = dtypes.accumulator(x.dtype)
    if exact.char in "fF" and math.prod(x.shape[axis] for axis in axes) > tuning.PLAIN_SUM_TERMS:
        exact = dtypes.promoted(exact, dtypes.FLOAT64)
    return x.sum(axes, exact).astype(x.dtype, copy=False)


def total(x: Array) -> Array | None:
    """The sum of all of `x` by its own library, or None if that would not add in pairs."""
    if type(x) is np.ndarray:
        return np.add.reduce(x, None) if x.flags.c_contiguous else None
    return x.sum() if arrays.is_row_major(x) else None


def matmul(x: Array, y: Array) -> Array:
    """`x @ y` of two stacks of matrices, cut up where it or its gradient has a long sum."""
    (count, rows, inner), columns = x.shape, y.shape[2]
    if not is_long(max(rows, inner, columns)) or arrays.dtype_of(x).char not in "fF":
        return x @ y
    if is_long(inner):
        half = inner // 2
        return matmul(x[..., :half], y[:, :half]) + matmul(x[..., half:], y[:, half:])
    if columns > rows:
        cut = min(rows, inner) < tuning.NARROW_PRODUCT and arrays.is_tracked(x)
        return matmul(y.mT, x.mT).mT if cut else x @ y
    if min(inner, columns) >= tuning.NARROW_PRODUCT or not arrays.is_tracked(y):
        return x @ y
    # The gradient of `y` is a sum over the rows.
    blocks, whole = rows // tuning.GRADIENT_SUM_ROWS, rows - rows % tuning.GRADIENT_SUM_ROWS
    most = x[:, :whole].reshape(count, blocks, tuning.GRADIENT_SUM_ROWS, inner) @ y[:, None]
    parts = most.reshape(count, whole, columns), x[:, whole:] @ y
    return arrays.namespace(x).concat(parts, axis=1)
