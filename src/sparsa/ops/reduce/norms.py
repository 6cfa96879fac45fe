"""Norms and other measures of size."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsa.core.axes import as_axes
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes, reductions
from sparsa.dense.arrays import Array
from sparsa.ops.operands import as_operand, values_of
from sparsa.ops.reduce import moments
from sparsa.ops.reduce.fibers import Fibers
from sparsa.ops.reduce.grouping import reduce_fibers, scalar_axis
from sparsa.ops.reduce.monoids import log_sum_exp, total
from sparsa.ops.reduce.totals import max, min

__all__ = ["count_nonzero", "logsumexp", "norm", "sparsity", "vector_norm"]


def logsumexp(
    a: SparseTensor | Array,
    axis: int | Sequence[int] | None = None,
    *,
    keepdims: bool = False,
    stored: bool = False,
    dense: bool | None = None,
) -> SparseTensor | Array:
    """`log(sum(exp(a), axis))`, computed without overflow.

    Parameters
    ----------
    a : SparseTensor or array
        The operand, of any shape.
    axis : int or tuple of int, optional
        The axes to reduce, sparse or dense. By default, all of them.
    keepdims : bool, default False
        Keep the reduced axes, with length 1.
    stored : bool, default False
        Count only the stored entries. Where there are none, the result is minus infinity.
    dense : bool, optional
        Whether the result is a dense array. By default it is if any sparse axis is reduced and at
        most one is left.

    Returns
    -------
    SparseTensor or array
        The logarithm. It has the shape of `a` without `axis`.

    Examples
    --------
    >>> import sparsa
    >>> a = sparsa.from_dense([[1000.0, 0], [0, 0]])
    >>> sparsa.logsumexp(a, axis=1).round(3).tolist()
    [1000.0, 0.693]
    >>> sparsa.logsumexp(a, axis=1, stored=True)
    array([1000.,  -inf])
    """

    def reducer(fibers: Fibers) -> Array:
        return log_sum_exp(fibers, moments.inexact(fibers.dtype))

    return reduce_fibers("logsumexp", reducer, a, axis, None, keepdims, stored, dense)


def count_nonzero(
    a: SparseTensor | Array,
    axis: int | Sequence[int] | None = None,
    *,
    keepdims: bool = False,
    stored: bool = False,
    dense: bool | None = None,
) -> SparseTensor | Array | int:
    """The number of nonzero elements along `axis`.

    Unlike `nnz`, it leaves out stored zeros, and counts absent elements if the fill is not 0.

    Parameters
    ----------
    a : SparseTensor or array
        The operand, of any shape.
    axis : int or tuple of int, optional
        The axes to reduce, sparse or dense. By default, all of them.
    keepdims : bool, default False
        Keep the reduced axes, with length 1.
    stored : bool, default False
        Count only the stored entries.
    dense : bool, optional
        Whether the result is a dense array. By default it is if any sparse axis is reduced and at
        most one is left.

    Returns
    -------
    int, SparseTensor or array
        The counts, in the shape of `a` without `axis`. By default it is one Python integer.

    Raises
    ------
    OverflowError
        If a count along only some of the axes might not fit int64.

    Examples
    --------
    >>> import sparsa
    >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 4]])
    >>> sparsa.count_nonzero(a)
    3
    >>> sparsa.count_nonzero(a, axis=0)
    array([1, 0, 2])
    """
    a = as_operand(a, "count_nonzero")
    axis = scalar_axis(axis, a)
    huge = isinstance(a, SparseTensor) and a.size > dtypes.INT64_MAX
    overall = axis is None or (huge and len(as_axes(axis, a.ndim, "count_nonzero")) == a.ndim)
    if overall and not keepdims and dense is not False:
        values = values_of(a)
        count = reductions.count_nonzero(values, "count_nonzero over all axes")
        if isinstance(a, SparseTensor) and a.fill_value != 0 and not stored:
            count += a.size - math.prod(values.shape)
        return count

    def reducer(fibers: Fibers) -> Array:
        if fibers.length > dtypes.INT64_MAX and fibers.fill != 0 and not stored:
            raise OverflowError(
                f"count_nonzero: counts of up to {fibers.length:,} do not fit an index array; "
                "count the zeros instead, as count_nonzero(a == 0)"
            )
        return total(fibers.astype(dtypes.BOOL), np.dtype(np.intp))

    return reduce_fibers("count_nonzero", reducer, a, axis, None, keepdims, stored, dense)


def sparsity(x: SparseTensor | Array) -> float:
    """The fraction of the elements that are 0, whether they are stored or not.

    Parameters
    ----------
    x : SparseTensor or array
        The operand, of any shape.

    Returns
    -------
    float
        From 0 to 1. The attribute `x.sparsity` differs, in that it counts absent positions.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.sparsity(sparsa.eye(4))
    0.75
    """
    x = as_operand(x, "sparsity")
    return 1 - count_nonzero(x) / (math.prod(x.shape) or 1)


def vector_norm(
    x: SparseTensor | Array,
    *,
    axis: int | Sequence[int] | None = None,
    keepdims: bool = False,
    ord: float = 2,
    stored: bool = False,
    dense: bool | None = None,
) -> SparseTensor | Array:
    """The norm of the elements along `axis`, taken as one vector.

    Parameters
    ----------
    x : SparseTensor or array
        The operand, of any shape.
    axis : int or tuple of int, optional
        The axes to reduce, sparse or dense. By default, all of them.
    keepdims : bool, default False
        Keep the reduced axes, with length 1.
    ord : float, default 2
        The norm is `sum(abs(x) ** ord) ** (1 / ord)`. An `ord` of 0 counts the nonzero elements,
        and one of `inf` or `-inf` gives the greatest or least absolute value.
    stored : bool, default False
        Count only the stored entries.
    dense : bool, optional
        Whether the result is a dense array. By default it is if any sparse axis is reduced and at
        most one is left.

    Returns
    -------
    SparseTensor or array
        The norm. It has the shape of `x` without `axis`.

    Examples
    --------
    >>> import sparsa
    >>> x = sparsa.from_dense([[3.0, 0, -4], [0, 0, 1]])
    >>> sparsa.vector_norm(x, axis=1)
    array([5., 1.])
    >>> sparsa.vector_norm(x, axis=1, ord=1)
    array([7., 1.])
    """
    if type(ord) is not int and (
        not arrays.is_number(ord) or np.asarray(ord).dtype.kind not in "biuf"
    ):
        raise ValueError(f"vector_norm: ord is {ord!r}, but the norm of a vector needs a number")

    def reducer(fibers: Fibers) -> Array:
        if ord == -np.inf:
            fibers.require_elements("vector_norm")
        return moments.norm(fibers, float(ord))

    return reduce_fibers("vector_norm", reducer, x, axis, None, keepdims, stored, dense)


def norm(
    x: SparseTensor | Array,
    ord: float | str | None = None,
    axis: int | Sequence[int] | None = None,
    keepdims: bool = False,
    *,
    stored: bool = False,
    dense: bool | None = None,
) -> SparseTensor | Array:
    """The norm of vectors or of matrices, as `np.linalg.norm` defines it.

    Parameters
    ----------
    x : SparseTensor or array
        The operand, of any shape.
    ord : float or "fro", optional
        For vectors, any number, as in `vector_norm`. For matrices, "fro", 1, -1, `inf` or `-inf`.
        The default is the square root of the sum of squares.
    axis : int or (int, int), optional
        The one axis of the vectors, or the two of the matrices. By default, all axes.
    keepdims : bool, default False
        Keep the reduced axes, with length 1.
    stored : bool, default False
        Count only the stored entries.
    dense : bool, optional
        Whether the result is a dense array. By default it is if any sparse axis is reduced and at
        most one is left.

    Returns
    -------
    SparseTensor or array
        The norm. It has the shape of `x` without `axis`.

    Raises
    ------
    NotImplementedError
        For the matrix norms 2, -2 and "nuc", which need singular values.

    Examples
    --------
    >>> import numpy as np
    >>> import sparsa
    >>> x = sparsa.from_dense([[3.0, 0, -4], [0, 0, 1]])
    >>> sparsa.norm(x, axis=1)
    array([5., 1.])
    >>> sparsa.norm(x, ord=np.inf)
    np.float64(7.0)
    """
    x = as_operand(x, "norm")
    axes = as_axes(axis, x.ndim, "norm")
    if len(axes) not in (1, 2) and not (axis is None and ord is None):
        raise ValueError(f"norm: needs one axis or two, but got {len(axes)} of shape {x.shape}")
    if ord is None or len(axes) == 1 or ord in ("fro", "f"):
        power: Any = ord if ord is not None and len(axes) == 1 else 2
        return vector_norm(x, axis=axis, keepdims=keepdims, ord=power, stored=stored, dense=dense)
    if ord in (2, -2, "nuc"):
        raise NotImplementedError(f"norm: ord={ord!r} needs singular values; see scipy's svds")
    if ord not in (1, -1, np.inf, -np.inf):
        raise ValueError(f"norm: ord is {ord!r}, which is not a norm of matrices")
    summed, sparse = axes[abs(ord) != 1], isinstance(x, SparseTensor)
    sums = vector_norm(x, axis=summed, keepdims=True, ord=1, stored=stored, dense=not sparse)
    if ord > 0:
        return max(sums, axes, None, keepdims, 0, stored=stored, dense=dense)
    return min(sums, axes, None, keepdims, stored=stored, dense=dense)
