"""Means and variances."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.ops.outputs import dtype_of_out
from sparsa.ops.reduce import moments
from sparsa.ops.reduce.fibers import Fibers
from sparsa.ops.reduce.grouping import reduce_fibers
from sparsa.ops.reduce.reporting import reported, warned_of_nan

__all__ = ["mean", "nanmean", "nanstd", "nanvar", "std", "var"]

_NO_FREEDOM = "Degrees of freedom <= 0 for slice."


def mean(
    a: SparseTensor | Array,
    axis: int | Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    out: SparseTensor | Array | None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
    stored: bool = False,
    dense: bool | None = None,
) -> SparseTensor | Array:
    """The mean of the elements along `axis`, absent ones included.

    Parameters
    ----------
    a : SparseTensor or array
        The operand, of any shape.
    axis : int or tuple of int, optional
        The axes to reduce, sparse or dense. By default, all of them.
    dtype : dtype, optional
        The dtype of the result. The default is NumPy's.
    out : SparseTensor or array, optional
        Where to write the result. It also decides whether the result is sparse.
    keepdims : bool, default False
        Keep the reduced axes, with length 1.
    where : True
        It is there for NumPy, and any other value raises `TypeError`.
    stored : bool, default False
        Count only the stored entries. Where there are none, the result is NaN.
    dense : bool, optional
        Whether the result is a dense array. By default it is if any sparse axis is reduced and at
        most one is left.

    Returns
    -------
    SparseTensor or array
        The mean. It has the shape of `a` without `axis`.

    Examples
    --------
    >>> import sparsa
    >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 4]])
    >>> sparsa.mean(a, axis=0)
    array([0.5, 0. , 3. ])
    >>> sparsa.mean(a, axis=1, stored=True)
    array([1.5, 4. ])
    """
    return _mean("mean", a, axis, dtype, out, keepdims, where, stored, dense)


def nanmean(
    a: SparseTensor | Array,
    axis: int | Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    out: SparseTensor | Array | None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
    stored: bool = False,
    dense: bool | None = None,
) -> SparseTensor | Array:
    """The mean of the elements along `axis`, ignoring NaN.

    Parameters
    ----------
    a : SparseTensor or array
        The operand, of any shape.
    axis : int or tuple of int, optional
        The axes to reduce, sparse or dense. By default, all of them.
    dtype : dtype, optional
        The dtype of the result. The default is NumPy's.
    out : SparseTensor or array, optional
        Where to write the result. It also decides whether the result is sparse.
    keepdims : bool, default False
        Keep the reduced axes, with length 1.
    where : True
        It is there for NumPy, and any other value raises `TypeError`.
    stored : bool, default False
        Count only the stored entries. Where there are none, the result is NaN.
    dense : bool, optional
        Whether the result is a dense array. By default it is if any sparse axis is reduced and at
        most one is left.

    Returns
    -------
    SparseTensor or array
        The mean, or NaN with a warning if all elements are NaN. It has the shape of `a` without
        `axis`.

    Examples
    --------
    >>> import numpy as np
    >>> import sparsa
    >>> a = sparsa.from_dense([[1.0, np.nan, 2], [0, 0, 4]])
    >>> sparsa.nanmean(a, axis=0)
    array([0.5, 0. , 3. ])
    """
    result = _mean("nanmean", a, axis, dtype, out, keepdims, where, stored, dense)
    return warned_of_nan(result, "Mean of empty slice", stored)


def var(
    a: SparseTensor | Array,
    axis: int | Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    out: SparseTensor | Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    correction: float | None = None,
    stored: bool = False,
    dense: bool | None = None,
) -> SparseTensor | Array:
    """The variance of the elements along `axis`, absent ones included.

    It is computed in two passes, so a large mean costs no accuracy.

    Parameters
    ----------
    a : SparseTensor or array
        The operand, of any shape.
    axis : int or tuple of int, optional
        The axes to reduce, sparse or dense. By default, all of them.
    dtype : dtype, optional
        The dtype of the result. The default is NumPy's.
    out : SparseTensor or array, optional
        Where to write the result. It also decides whether the result is sparse.
    ddof : float, default 0
        The divisor is the number of elements minus this.
    keepdims : bool, default False
        Keep the reduced axes, with length 1.
    where : True
        It is there for NumPy, and any other value raises `TypeError`.
    correction : float, optional
        The array API's name for `ddof`.
    stored : bool, default False
        Count only the stored entries. Where there are none, the result is NaN.
    dense : bool, optional
        Whether the result is a dense array. By default it is if any sparse axis is reduced and at
        most one is left.

    Returns
    -------
    SparseTensor or array
        The variance. It has the shape of `a` without `axis`.

    Examples
    --------
    >>> import sparsa
    >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 4]])
    >>> sparsa.var(a, axis=0)
    array([0.25, 0.  , 1.  ])
    """
    return _variance("var", a, axis, dtype, out, ddof, correction, keepdims, where, stored, dense)


def std(
    a: SparseTensor | Array,
    axis: int | Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    out: SparseTensor | Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    correction: float | None = None,
    stored: bool = False,
    dense: bool | None = None,
) -> SparseTensor | Array:
    """The standard deviation of the elements along `axis`, absent ones included.

    It is computed in two passes, so a large mean costs no accuracy.

    Parameters
    ----------
    a : SparseTensor or array
        The operand, of any shape.
    axis : int or tuple of int, optional
        The axes to reduce, sparse or dense. By default, all of them.
    dtype : dtype, optional
        The dtype of the result. The default is NumPy's.
    out : SparseTensor or array, optional
        Where to write the result. It also decides whether the result is sparse.
    ddof : float, default 0
        The divisor is the number of elements minus this.
    keepdims : bool, default False
        Keep the reduced axes, with length 1.
    where : True
        It is there for NumPy, and any other value raises `TypeError`.
    correction : float, optional
        The array API's name for `ddof`.
    stored : bool, default False
        Count only the stored entries. Where there are none, the result is NaN.
    dense : bool, optional
        Whether the result is a dense array. By default it is if any sparse axis is reduced and at
        most one is left.

    Returns
    -------
    SparseTensor or array
        The standard deviation. It has the shape of `a` without `axis`.

    Examples
    --------
    >>> import sparsa
    >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 4]])
    >>> sparsa.std(a, axis=0)
    array([0.5, 0. , 1. ])
    """
    return _variance("std", a, axis, dtype, out, ddof, correction, keepdims, where, stored, dense)


def nanvar(
    a: SparseTensor | Array,
    axis: int | Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    out: SparseTensor | Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    correction: float | None = None,
    stored: bool = False,
    dense: bool | None = None,
) -> SparseTensor | Array:
    """The variance of the elements along `axis`, ignoring NaN.

    Parameters
    ----------
    a : SparseTensor or array
        The operand, of any shape.
    axis : int or tuple of int, optional
        The axes to reduce, sparse or dense. By default, all of them.
    dtype : dtype, optional
        The dtype of the result. The default is NumPy's.
    out : SparseTensor or array, optional
        Where to write the result. It also decides whether the result is sparse.
    ddof : float, default 0
        The divisor is the number of elements minus this.
    keepdims : bool, default False
        Keep the reduced axes, with length 1.
    where : True
        It is there for NumPy, and any other value raises `TypeError`.
    correction : float, optional
        The array API's name for `ddof`.
    stored : bool, default False
        Count only the stored entries. Where there are none, the result is NaN.
    dense : bool, optional
        Whether the result is a dense array. By default it is if any sparse axis is reduced and at
        most one is left.

    Returns
    -------
    SparseTensor or array
        The variance, or NaN with a warning if no more than `ddof` elements count. It has the shape
        of `a` without `axis`.

    Examples
    --------
    >>> import numpy as np
    >>> import sparsa
    >>> a = sparsa.from_dense([[1.0, np.nan, 2], [0, 0, 4]])
    >>> sparsa.nanvar(a, axis=0)
    array([0.25, 0.  , 1.  ])
    """
    result = _variance(
        "nanvar", a, axis, dtype, out, ddof, correction, keepdims, where, stored, dense
    )
    return warned_of_nan(result, _NO_FREEDOM, stored)


def nanstd(
    a: SparseTensor | Array,
    axis: int | Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    out: SparseTensor | Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    correction: float | None = None,
    stored: bool = False,
    dense: bool | None = None,
) -> SparseTensor | Array:
    """The standard deviation of the elements along `axis`, ignoring NaN.

    Parameters
    ----------
    a : SparseTensor or array
        The operand, of any shape.
    axis : int or tuple of int, optional
        The axes to reduce, sparse or dense. By default, all of them.
    dtype : dtype, optional
        The dtype of the result. The default is NumPy's.
    out : SparseTensor or array, optional
        Where to write the result. It also decides whether the result is sparse.
    ddof : float, default 0
        The divisor is the number of elements minus this.
    keepdims : bool, default False
        Keep the reduced axes, with length 1.
    where : True
        It is there for NumPy, and any other value raises `TypeError`.
    correction : float, optional
        The array API's name for `ddof`.
    stored : bool, default False
        Count only the stored entries. Where there are none, the result is NaN.
    dense : bool, optional
        Whether the result is a dense array. By default it is if any sparse axis is reduced and at
        most one is left.

    Returns
    -------
    SparseTensor or array
        The standard deviation, or NaN with a warning if no more than `ddof` elements count. It has
        the shape of `a` without `axis`.

    Examples
    --------
    >>> import numpy as np
    >>> import sparsa
    >>> a = sparsa.from_dense([[1.0, np.nan, 2], [0, 0, 4]])
    >>> sparsa.nanstd(a, axis=0)
    array([0.5, 0. , 1. ])
    """
    result = _variance(
        "nanstd", a, axis, dtype, out, ddof, correction, keepdims, where, stored, dense
    )
    return warned_of_nan(result, _NO_FREEDOM, stored)


def _mean(
    name: str,
    a: Any,
    axis: Any,
    dtype: Any,
    out: Any,
    keepdims: bool,
    where: Any,
    stored: bool,
    dense: bool | None,
) -> Any:
    _refuse_mask(name, where)
    dtype = None if dtype is None else dtypes.supported(dtype, name)

    def reducer(fibers: Fibers) -> Array:
        target = _widened(moments.inexact(fibers.dtype), out) if dtype is None else dtype
        return moments.mean(fibers, target, name == "nanmean")

    return reported(reduce_fibers(name, reducer, a, axis, out, keepdims, stored, dense), a, stored)


def _variance(
    name: str,
    a: Any,
    axis: Any,
    dtype: Any,
    out: Any,
    ddof: float,
    correction: float | None,
    keepdims: bool,
    where: Any,
    stored: bool,
    dense: bool | None,
) -> Any:
    _refuse_mask(name, where)
    dtype = None if dtype is None else dtypes.supported(dtype, name)
    if correction is not None and ddof != 0:
        raise ValueError(f"{name}: ddof and correction are one parameter; give only one")
    ddof = ddof if correction is None else correction
    if not arrays.is_number(ddof) or np.iscomplexobj(ddof):
        raise TypeError(f"{name}: ddof is {ddof!r}, but it must be a real number")

    def reducer(fibers: Fibers) -> Array:
        skip_nan = name.startswith("nan") and fibers.dtype.kind not in "biu"
        target = (
            _widened(moments.real(moments.inexact(fibers.dtype)), out) if dtype is None else dtype
        )
        return moments.variance(fibers, target, float(ddof), skip_nan, name.endswith("std"))

    return reduce_fibers(name, reducer, a, axis, out, keepdims, stored, dense)


def _widened(dtype: np.dtype, out: Any) -> np.dtype:
    """`dtype`, or a wider one if `out` holds more precise real numbers."""
    out_dtype = dtype_of_out(out)
    return (
        dtypes.promoted(dtype, out_dtype)
        if out_dtype is not None and out_dtype.kind == "f"
        else dtype
    )


def _refuse_mask(name: str, where: Any) -> None:
    if where is not True and where is not np._NoValue:
        raise TypeError(
            f"{name}: where= is not supported; put NaN where the mask is False with "
            "sparsa.where(mask, a, np.nan), and use nanmean, nanvar or nanstd"
        )
