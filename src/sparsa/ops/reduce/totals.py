"""Sums, products, extremes and truth tests."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sparsa.core.tensor import SparseTensor
from sparsa.dense.arrays import Array
from sparsa.ops.reduce.reporting import warned_of_nan
from sparsa.ops.reduce.ufuncs import reduce_by

__all__ = ["all", "any", "max", "min", "nanmax", "nanmin", "nanprod", "nansum", "prod", "sum"]


def sum(
    a: SparseTensor | Array,
    axis: int | Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    out: SparseTensor | Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    stored: bool = False,
    dense: bool | None = None,
) -> SparseTensor | Array:
    """The sum of the elements along `axis`, absent ones included.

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
    initial : number, optional
        A number that takes part in every result, as one more element.
    where : SparseTensor or array of bool, optional
        The elements that count. It broadcasts to `a`, and can be dense only if the fill is 0.
    stored : bool, default False
        Count only the stored entries. Where there are none, the result is 0.
    dense : bool, optional
        Whether the result is a dense array. By default it is if any sparse axis is reduced and at
        most one is left.

    Returns
    -------
    SparseTensor or array
        The sum. It has the shape of `a` without `axis`.

    Examples
    --------
    >>> import sparsa
    >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 4]])
    >>> sparsa.sum(a, axis=0)
    array([1., 0., 6.])
    >>> sparsa.sum(a + 1, axis=1)
    array([6., 7.])
    >>> sparsa.sum(a + 1, axis=1, stored=True)
    array([5., 5.])
    """
    return reduce_by("sum", np.add, a, axis, dtype, out, keepdims, initial, where, stored, dense)


def prod(
    a: SparseTensor | Array,
    axis: int | Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    out: SparseTensor | Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    stored: bool = False,
    dense: bool | None = None,
) -> SparseTensor | Array:
    """The product of the elements along `axis`, absent ones included.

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
    initial : number, optional
        A number that takes part in every result, as one more element.
    where : SparseTensor or array of bool, optional
        The elements that count. It broadcasts to `a`, and can be dense only if the fill is 1.
    stored : bool, default False
        Count only the stored entries. Where there are none, the result is the fill.
    dense : bool, optional
        Whether the result is a dense array. By default it is if any sparse axis is reduced and at
        most one is left.

    Returns
    -------
    SparseTensor or array
        The product. It has the shape of `a` without `axis`.

    Examples
    --------
    >>> import sparsa
    >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 4]])
    >>> sparsa.prod(a, axis=0)
    array([0., 0., 8.])
    >>> sparsa.prod(a, axis=1, stored=True)
    array([2., 4.])
    """
    return reduce_by(
        "prod", np.multiply, a, axis, dtype, out, keepdims, initial, where, stored, dense
    )


def max(
    a: SparseTensor | Array,
    axis: int | Sequence[int] | None = None,
    out: SparseTensor | Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    stored: bool = False,
    dense: bool | None = None,
) -> SparseTensor | Array:
    """The greatest element along `axis`, absent ones included.

    Parameters
    ----------
    a : SparseTensor or array
        The operand, of any shape.
    axis : int or tuple of int, optional
        The axes to reduce, sparse or dense. By default, all of them.
    out : SparseTensor or array, optional
        Where to write the result. It also decides whether the result is sparse.
    keepdims : bool, default False
        Keep the reduced axes, with length 1.
    initial : number, optional
        A number that takes part in every result, as one more element.
    where : SparseTensor or array of bool, optional
        The elements that count. It needs `initial`, broadcasts to `a`, and can be dense only if the
        fill equals `initial`.
    stored : bool, default False
        Count only the stored entries. Where there are none, the result is `initial`, or else the
        fill.
    dense : bool, optional
        Whether the result is a dense array. By default it is if any sparse axis is reduced and at
        most one is left.

    Returns
    -------
    SparseTensor or array
        The greatest element, or NaN if any is NaN. It has the shape of `a` without `axis`.

    Examples
    --------
    >>> import sparsa
    >>> a = sparsa.from_dense([[-1.0, 0, -2], [0, 0, -4]])
    >>> sparsa.max(a, axis=1)
    array([0., 0.])
    >>> sparsa.max(a, axis=1, stored=True)
    array([-1., -4.])
    """
    return reduce_by("max", np.maximum, a, axis, None, out, keepdims, initial, where, stored, dense)


def min(
    a: SparseTensor | Array,
    axis: int | Sequence[int] | None = None,
    out: SparseTensor | Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    stored: bool = False,
    dense: bool | None = None,
) -> SparseTensor | Array:
    """The least element along `axis`, absent ones included.

    Parameters
    ----------
    a : SparseTensor or array
        The operand, of any shape.
    axis : int or tuple of int, optional
        The axes to reduce, sparse or dense. By default, all of them.
    out : SparseTensor or array, optional
        Where to write the result. It also decides whether the result is sparse.
    keepdims : bool, default False
        Keep the reduced axes, with length 1.
    initial : number, optional
        A number that takes part in every result, as one more element.
    where : SparseTensor or array of bool, optional
        The elements that count. It needs `initial`, broadcasts to `a`, and can be dense only if the
        fill equals `initial`.
    stored : bool, default False
        Count only the stored entries. Where there are none, the result is `initial`, or else the
        fill.
    dense : bool, optional
        Whether the result is a dense array. By default it is if any sparse axis is reduced and at
        most one is left.

    Returns
    -------
    SparseTensor or array
        The least element, or NaN if any is NaN. It has the shape of `a` without `axis`.

    Examples
    --------
    >>> import sparsa
    >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 4]])
    >>> sparsa.min(a, axis=1)
    array([0., 0.])
    >>> sparsa.min(a, axis=1, stored=True)
    array([1., 4.])
    """
    return reduce_by("min", np.minimum, a, axis, None, out, keepdims, initial, where, stored, dense)


def any(
    a: SparseTensor | Array,
    axis: int | Sequence[int] | None = None,
    out: SparseTensor | Array | None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
    stored: bool = False,
    dense: bool | None = None,
) -> SparseTensor | Array:
    """Whether any element along `axis` is nonzero.

    Parameters
    ----------
    a : SparseTensor or array
        The operand, of any shape.
    axis : int or tuple of int, optional
        The axes to reduce, sparse or dense. By default, all of them.
    out : SparseTensor or array, optional
        Where to write the result. It also decides whether the result is sparse.
    keepdims : bool, default False
        Keep the reduced axes, with length 1.
    where : SparseTensor or array of bool, optional
        The elements that count. It broadcasts to `a`, and can be dense only if the fill is 0.
    stored : bool, default False
        Count only the stored entries. Where there are none, the result is False.
    dense : bool, optional
        Whether the result is a dense array. By default it is if any sparse axis is reduced and at
        most one is left.

    Returns
    -------
    SparseTensor or array
        Booleans, in the shape of `a` without `axis`.

    Examples
    --------
    >>> import sparsa
    >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 4]])
    >>> sparsa.any(a, axis=0)
    array([ True, False,  True])
    """
    return reduce_by("any", np.logical_or, a, axis, None, out, keepdims, None, where, stored, dense)


def all(
    a: SparseTensor | Array,
    axis: int | Sequence[int] | None = None,
    out: SparseTensor | Array | None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
    stored: bool = False,
    dense: bool | None = None,
) -> SparseTensor | Array:
    """Whether all elements along `axis` are nonzero.

    Parameters
    ----------
    a : SparseTensor or array
        The operand, of any shape.
    axis : int or tuple of int, optional
        The axes to reduce, sparse or dense. By default, all of them.
    out : SparseTensor or array, optional
        Where to write the result. It also decides whether the result is sparse.
    keepdims : bool, default False
        Keep the reduced axes, with length 1.
    where : SparseTensor or array of bool, optional
        The elements that count. It broadcasts to `a`, and can be dense only if the fill is 1.
    stored : bool, default False
        Count only the stored entries. Where there are none, the result is True.
    dense : bool, optional
        Whether the result is a dense array. By default it is if any sparse axis is reduced and at
        most one is left.

    Returns
    -------
    SparseTensor or array
        Booleans, in the shape of `a` without `axis`.

    Examples
    --------
    >>> import sparsa
    >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 4]])
    >>> sparsa.all(a, axis=0)
    array([False, False,  True])
    >>> sparsa.all(a, axis=0, stored=True)
    array([ True,  True,  True])
    """
    return reduce_by(
        "all", np.logical_and, a, axis, None, out, keepdims, None, where, stored, dense
    )


def nansum(
    a: SparseTensor | Array,
    axis: int | Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    out: SparseTensor | Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    stored: bool = False,
    dense: bool | None = None,
) -> SparseTensor | Array:
    """The sum of the elements along `axis`, with NaN counted as 0.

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
    initial : number, optional
        A number that takes part in every result, as one more element.
    where : SparseTensor or array of bool, optional
        The elements that count. It broadcasts to `a`, and can be dense only if the fill is 0.
    stored : bool, default False
        Count only the stored entries. Where there are none, the result is 0.
    dense : bool, optional
        Whether the result is a dense array. By default it is if any sparse axis is reduced and at
        most one is left.

    Returns
    -------
    SparseTensor or array
        The sum. It has the shape of `a` without `axis`.

    Examples
    --------
    >>> import numpy as np
    >>> import sparsa
    >>> a = sparsa.from_dense([[1.0, np.nan, 2], [0, 0, 4]])
    >>> sparsa.nansum(a, axis=1)
    array([3., 4.])
    """
    return reduce_by(
        "nansum", np.add, a, axis, dtype, out, keepdims, initial, where, stored, dense, nan=0
    )


def nanprod(
    a: SparseTensor | Array,
    axis: int | Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    out: SparseTensor | Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    stored: bool = False,
    dense: bool | None = None,
) -> SparseTensor | Array:
    """The product of the elements along `axis`, with NaN counted as 1.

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
    initial : number, optional
        A number that takes part in every result, as one more element.
    where : SparseTensor or array of bool, optional
        The elements that count. It broadcasts to `a`, and can be dense only if the fill is 1.
    stored : bool, default False
        Count only the stored entries. Where there are none, the result is the fill.
    dense : bool, optional
        Whether the result is a dense array. By default it is if any sparse axis is reduced and at
        most one is left.

    Returns
    -------
    SparseTensor or array
        The product. It has the shape of `a` without `axis`.

    Examples
    --------
    >>> import numpy as np
    >>> import sparsa
    >>> a = sparsa.from_dense([[1.0, np.nan, 2], [0, 0, 4]])
    >>> sparsa.nanprod(a, axis=1)
    array([2., 0.])
    """
    return reduce_by(
        "nanprod", np.multiply, a, axis, dtype, out, keepdims, initial, where, stored, dense, nan=1
    )


def nanmax(
    a: SparseTensor | Array,
    axis: int | Sequence[int] | None = None,
    out: SparseTensor | Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    stored: bool = False,
    dense: bool | None = None,
) -> SparseTensor | Array:
    """The greatest element along `axis`, ignoring NaN.

    Parameters
    ----------
    a : SparseTensor or array
        The operand, of any shape.
    axis : int or tuple of int, optional
        The axes to reduce, sparse or dense. By default, all of them.
    out : SparseTensor or array, optional
        Where to write the result. It also decides whether the result is sparse.
    keepdims : bool, default False
        Keep the reduced axes, with length 1.
    initial : number, optional
        A number that takes part in every result, as one more element.
    where : SparseTensor or array of bool, optional
        The elements that count. It needs `initial`, broadcasts to `a`, and can be dense only if the
        fill equals `initial`.
    stored : bool, default False
        Count only the stored entries. Where there are none, the result is `initial`, or else the
        fill.
    dense : bool, optional
        Whether the result is a dense array. By default it is if any sparse axis is reduced and at
        most one is left.

    Returns
    -------
    SparseTensor or array
        The greatest element, or NaN with a warning if all are NaN. It has the shape of `a` without
        `axis`.

    Examples
    --------
    >>> import numpy as np
    >>> import sparsa
    >>> a = sparsa.from_dense([[1.0, np.nan, 2], [0, 0, 4]])
    >>> sparsa.nanmax(a, axis=1)
    array([2., 4.])
    """
    result = reduce_by(
        "nanmax", np.fmax, a, axis, None, out, keepdims, initial, where, stored, dense
    )
    return warned_of_nan(result, "All-NaN slice encountered", stored)


def nanmin(
    a: SparseTensor | Array,
    axis: int | Sequence[int] | None = None,
    out: SparseTensor | Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    stored: bool = False,
    dense: bool | None = None,
) -> SparseTensor | Array:
    """The least element along `axis`, ignoring NaN.

    Parameters
    ----------
    a : SparseTensor or array
        The operand, of any shape.
    axis : int or tuple of int, optional
        The axes to reduce, sparse or dense. By default, all of them.
    out : SparseTensor or array, optional
        Where to write the result. It also decides whether the result is sparse.
    keepdims : bool, default False
        Keep the reduced axes, with length 1.
    initial : number, optional
        A number that takes part in every result, as one more element.
    where : SparseTensor or array of bool, optional
        The elements that count. It needs `initial`, broadcasts to `a`, and can be dense only if the
        fill equals `initial`.
    stored : bool, default False
        Count only the stored entries. Where there are none, the result is `initial`, or else the
        fill.
    dense : bool, optional
        Whether the result is a dense array. By default it is if any sparse axis is reduced and at
        most one is left.

    Returns
    -------
    SparseTensor or array
        The least element, or NaN with a warning if all are NaN. It has the shape of `a` without
        `axis`.

    Examples
    --------
    >>> import numpy as np
    >>> import sparsa
    >>> a = sparsa.from_dense([[1.0, np.nan, 2], [0, 0, 4]])
    >>> sparsa.nanmin(a, axis=1)
    array([1., 0.])
    """
    result = reduce_by(
        "nanmin", np.fmin, a, axis, None, out, keepdims, initial, where, stored, dense
    )
    return warned_of_nan(result, "All-NaN slice encountered", stored)
