"""Norms and other measures of size. `sum` describes their parameters."""

import math
from typing import Any

import numpy as np

from sparsa import tuning
from sparsa.core.axes import as_axes
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.ops.operands import as_operand
from sparsa.ops.reduce import moments
from sparsa.ops.reduce.folds import BOOL, log_sum_exp, total
from sparsa.ops.reduce.grouping import reduce
from sparsa.ops.reduce.lines import Lines, lenient, require_elements
from sparsa.ops.reduce.totals import max, min

__all__ = ["count_nonzero", "logsumexp", "norm", "sparsity", "vector_norm"]


def logsumexp(
    a: Any,
    axis: Any = None,
    *,
    keepdims: bool = False,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """`log(sum(exp(a), axis))`, without overflow. See `sum`.

    With `stored`, a line without entries gives minus infinity.
    """

    def reducer(lines: Lines) -> Array:
        return log_sum_exp(lines, moments.inexact(lines.dtype))

    return reduce("logsumexp", reducer, a, axis, None, keepdims, stored, dense)


def count_nonzero(
    a: Any,
    axis: Any = None,
    *,
    keepdims: bool = False,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """How many elements along `axis` are not 0. Unlike `nnz`, it reads the values. See `sum`.

    Without an `axis`, the count is a Python integer. So is a count over all axes that could pass
    2**63; along fewer, that raises `OverflowError`.
    """
    a = as_operand(a, "count_nonzero")
    axis = lenient(axis, a)
    huge = isinstance(a, SparseTensor) and a.size > dtypes.INT64_MAX
    overall = axis is None or (huge and len(as_axes(axis, a.ndim, "count_nonzero")) == a.ndim)
    if overall and not keepdims and dense is not False:
        if not isinstance(a, SparseTensor):
            x = arrays.as_plain(a, "count_nonzero over all axes")
            # NumPy counts booleans several times as fast as it does floats.
            large = type(x) is np.ndarray and x.size > tuning.COUNTED_FLOATS
            if large and x.dtype.kind not in "biu":
                x = arrays.apply(np.not_equal, x, 0)
            return int(np.count_nonzero(x))
        values = a.storage.values
        absent = a.size - math.prod(values.shape)
        return count_nonzero(values) + (absent if a.fill_value != 0 and not stored else 0)

    def reducer(lines: Lines) -> Array:
        if lines.length > dtypes.INT64_MAX and lines.fill != 0 and not stored:
            raise OverflowError(
                f"count_nonzero: counts of up to {lines.length:,} do not fit an index array; "
                "count the zeros instead, as count_nonzero(a == 0)"
            )
        return total(lines.astype(BOOL), np.dtype(np.intp))

    return reduce("count_nonzero", reducer, a, axis, None, keepdims, stored, dense)


def sparsity(x: Any) -> float:
    """The share of the elements of `x`, sparse or dense, that are 0, whether stored or not."""
    x = as_operand(x, "sparsity")
    return 1 - count_nonzero(x) / (math.prod(x.shape) or 1)


def vector_norm(
    x: Any,
    *,
    axis: Any = None,
    keepdims: bool = False,
    ord: Any = 2,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """The `ord`-norm of the elements along `axis`, taken as one vector. See `sum`."""
    if type(ord) is not int and (
        not arrays.is_number(ord) or np.asarray(ord).dtype.kind not in "biuf"
    ):
        raise ValueError(f"vector_norm: ord is {ord!r}, but the norm of a vector needs a number")

    def reducer(lines: Lines) -> Array:
        if ord == -np.inf:
            require_elements("vector_norm", lines)
        return moments.norm(lines, float(ord))

    return reduce("vector_norm", reducer, x, axis, None, keepdims, stored, dense)


def norm(
    x: Any,
    ord: Any = None,
    axis: Any = None,
    keepdims: bool = False,
    *,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """The norm of vectors (one `axis`) or of matrices (two), as `np.linalg.norm`. See `sum`.

    The matrix norms that need singular values (2, -2 and "nuc") raise `NotImplementedError`.

    Examples
    --------
    >>> import sparsa
    >>> norm(sparsa.coo([[0, 0], [0, 2]], [3.0, -4.0], (2, 3)), axis=1)
    array([5., 0.])
    """
    x = as_operand(x, "norm")
    axes = as_axes(axis, x.ndim, "norm")
    if len(axes) not in (1, 2) and not (axis is None and ord is None):
        raise ValueError(f"norm: needs one axis or two, but got {len(axes)} of shape {x.shape}")
    if ord is None or len(axes) == 1 or ord in ("fro", "f"):
        ord = ord if ord is not None and len(axes) == 1 else 2
        return vector_norm(x, axis=axis, keepdims=keepdims, ord=ord, stored=stored, dense=dense)
    if ord in (2, -2, "nuc"):
        raise NotImplementedError(f"norm: ord={ord!r} needs singular values; see scipy's svds")
    if ord not in (1, -1, np.inf, -np.inf):
        raise ValueError(f"norm: ord is {ord!r}, which is not a norm of matrices")
    summed, sparse = axes[abs(ord) != 1], isinstance(x, SparseTensor)
    sums = vector_norm(x, axis=summed, keepdims=True, ord=1, stored=stored, dense=not sparse)
    if ord > 0:
        return max(sums, axes, None, keepdims, 0, stored=stored, dense=dense)
    return min(sums, axes, None, keepdims, stored=stored, dense=dense)
