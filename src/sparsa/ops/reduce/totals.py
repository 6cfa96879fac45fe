"""Sums, products, extremes and their kin. `sum` describes the parameters that all share."""

from typing import Any

import numpy as np

from sparsa.ops.reduce.folding import fold
from sparsa.ops.reduce.folds import FOLDS
from sparsa.ops.reduce.lines import warning_of_nan

__all__ = ["all", "any", "max", "min", "nanmax", "nanmin", "nanprod", "nansum", "prod", "sum"]


def sum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """The sum of the elements of `a` along `axis`, absent ones included.

    Parameters
    ----------
    a : SparseTensor, SciPy sparse array or dense array
    axis : int or tuple of int, optional
        Any of the sparse and dense axes; by default, all.
    dtype, out, keepdims, initial
        As in NumPy. The result is sparse if `out` is.
    where : booleans, sparse or dense
        The elements that count. A dense mask needs a fill that changes nothing, such as 0 for a
        sum, or `initial` for a maximum.
    stored : bool
        Count the stored entries alone. A line without any sums to 0.
    dense : bool, optional
        Whether the result is a dense array. By default it is if sparse axes are reduced and at
        most one is left. Reducing dense axes alone keeps the pattern.

    Examples
    --------
    >>> import sparsa
    >>> a = sparsa.coo([[0, 0, 1], [0, 2, 2]], [1.0, 2.0, 4.0], (2, 3))
    >>> sum(a, axis=0)
    array([1., 0., 6.])
    >>> sum(a + 1, axis=1), sum(a + 1, axis=1, stored=True)
    (array([6., 7.]), array([5., 5.]))
    """
    return fold("sum", np.add, a, axis, dtype, out, keepdims, initial, where, stored, dense)


def prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """The product along `axis`. With `stored`, a line without entries gives the fill. See `sum`."""
    return fold("prod", np.multiply, a, axis, dtype, out, keepdims, initial, where, stored, dense)


def max(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """The greatest element along `axis`, absent ones included; NaN if there is one.

    With `stored`, a line without entries gives `initial`, or else the fill. See `sum`.
    """
    return fold("max", np.maximum, a, axis, None, out, keepdims, initial, where, stored, dense)


def min(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """The least element along `axis`, absent ones included; NaN if there is one.

    With `stored`, a line without entries gives `initial`, or else the fill. See `sum`.
    """
    return fold("min", np.minimum, a, axis, None, out, keepdims, initial, where, stored, dense)


def any(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """Whether any element along `axis` is not 0. See `sum`."""
    return fold("any", np.logical_or, a, axis, None, out, keepdims, None, where, stored, dense)


def all(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """Whether no element along `axis` is 0. See `sum`."""
    return fold("all", np.logical_and, a, axis, None, out, keepdims, None, where, stored, dense)


def nansum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """`sum` of the elements that are not NaN."""
    return fold(
        "nansum", np.add, a, axis, dtype, out, keepdims, initial, where, stored, dense, nan=0
    )


def nanprod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """`prod` of the elements that are not NaN."""
    return fold(
        "nanprod", np.multiply, a, axis, dtype, out, keepdims, initial, where, stored, dense, nan=1
    )


def nanmax(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """`max` of the elements that are not NaN; NaN if there are none."""
    found = fold("nanmax", np.fmax, a, axis, None, out, keepdims, initial, where, stored, dense)
    return warning_of_nan(found, "All-NaN slice encountered", stored)


def nanmin(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """`min` of the elements that are not NaN; NaN if there are none."""
    found = fold("nanmin", np.fmin, a, axis, None, out, keepdims, initial, where, stored, dense)
    return warning_of_nan(found, "All-NaN slice encountered", stored)


def ufunc_reduce(
    ufunc: np.ufunc,
    a: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """`ufunc.reduce(a, ...)`, for the ufuncs to which the order of the elements means nothing."""
    name = f"{ufunc.__name__}.reduce"
    if ufunc not in FOLDS:
        known = ", ".join(known.__name__ for known in FOLDS)
        raise TypeError(f"{name}: a sparse tensor can be reduced only by {known}")
    return fold(name, ufunc, a, axis, dtype, out, keepdims, initial, where, stored, dense)
