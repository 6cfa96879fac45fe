"""Reductions over any set of sparse and dense axes. `sum` describes the shared parameters."""

import functools
import math
from typing import Any

import numpy as np

from sparsa import arrays, dtypes
from sparsa.arrays import Array
from sparsa.axes import as_axes
from sparsa.ops.operands import as_operand
from sparsa.ops.reduce import moments
from sparsa.ops.reduce.folds import FOLDS, at_once, log_sum_exp, readable_as, total, without_nan
from sparsa.ops.reduce.lines import Lines, reduce
from sparsa.ops.reduce.places import arg_extreme
from sparsa.tensor import SparseTensor


def sum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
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
    return _fold("sum", np.add, a, axis, dtype, out, keepdims, initial, stored, dense)


def prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    *,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """The product along `axis`. With `stored`, a line without entries gives the fill. See `sum`."""
    return _fold("prod", np.multiply, a, axis, dtype, out, keepdims, initial, stored, dense)


def max(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    *,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """The greatest element along `axis`, absent ones included; NaN if there is one.

    With `stored`, a line without entries gives `initial`, or else the fill. See `sum`.
    """
    return _fold("max", np.maximum, a, axis, None, out, keepdims, initial, stored, dense)


def min(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    *,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """The least element along `axis`, absent ones included; NaN if there is one.

    With `stored`, a line without entries gives `initial`, or else the fill. See `sum`.
    """
    return _fold("min", np.minimum, a, axis, None, out, keepdims, initial, stored, dense)


def any(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """Whether any element along `axis` is not 0. See `sum`."""
    return _fold("any", np.logical_or, a, axis, None, out, keepdims, None, stored, dense)


def all(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """Whether no element along `axis` is 0. See `sum`."""
    return _fold("all", np.logical_and, a, axis, None, out, keepdims, None, stored, dense)


def nansum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    *,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """`sum` of the elements that are not NaN."""
    return _fold("nansum", np.add, a, axis, dtype, out, keepdims, initial, stored, dense, nan=0)


def nanprod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    *,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """`prod` of the elements that are not NaN."""
    return _fold(
        "nanprod", np.multiply, a, axis, dtype, out, keepdims, initial, stored, dense, nan=1
    )


def nanmax(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    *,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """`max` of the elements that are not NaN; NaN if there are none."""
    return _fold("nanmax", np.fmax, a, axis, None, out, keepdims, initial, stored, dense)


def nanmin(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    *,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """`min` of the elements that are not NaN; NaN if there are none."""
    return _fold("nanmin", np.fmin, a, axis, None, out, keepdims, initial, stored, dense)


def mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """The mean along `axis`. See `sum`.

    With `stored`, the divisor is the number of entries, and a line without any gives NaN.
    """
    return _mean("mean", a, axis, dtype, out, keepdims, stored, dense)


def nanmean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """`mean` of the elements that are not NaN; NaN if there are none."""
    return _mean("nanmean", a, axis, dtype, out, keepdims, stored, dense)


def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float | None = None,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """The variance along `axis`, with `ddof` (or `correction`) taken off the divisor. See `sum`.

    It is computed from deviations, so a large mean costs no accuracy.
    """
    return _variance("var", a, axis, dtype, out, ddof, correction, keepdims, stored, dense)


def std(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float | None = None,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """The standard deviation along `axis`: the square root of `var`."""
    return _variance("std", a, axis, dtype, out, ddof, correction, keepdims, stored, dense)


def nanvar(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float | None = None,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """`var` of the elements that are not NaN."""
    return _variance("nanvar", a, axis, dtype, out, ddof, correction, keepdims, stored, dense)


def nanstd(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float | None = None,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """`std` of the elements that are not NaN."""
    return _variance("nanstd", a, axis, dtype, out, ddof, correction, keepdims, stored, dense)


def argmax(
    a: Any,
    axis: int | None = None,
    out: Any = None,
    *,
    keepdims: bool = False,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """Where along `axis` the first greatest element is, be it stored or absent. See `sum`.

    Without an `axis` this is a flat position, and a Python integer if it passes 2**63. With
    `stored`, a line without entries gives 0.
    """
    return arg_extreme("argmax", a, axis, out, keepdims, stored, dense)


def argmin(
    a: Any,
    axis: int | None = None,
    out: Any = None,
    *,
    keepdims: bool = False,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """Where along `axis` the first least element is. See `argmax`."""
    return arg_extreme("argmin", a, axis, out, keepdims, stored, dense)


def nanargmax(
    a: Any,
    axis: int | None = None,
    out: Any = None,
    *,
    keepdims: bool = False,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """`argmax` of the elements that are not NaN; a `ValueError` if a line has only NaN."""
    return arg_extreme("nanargmax", a, axis, out, keepdims, stored, dense)


def nanargmin(
    a: Any,
    axis: int | None = None,
    out: Any = None,
    *,
    keepdims: bool = False,
    stored: bool = False,
    dense: bool | None = None,
) -> Any:
    """`argmin` of the elements that are not NaN; a `ValueError` if a line has only NaN."""
    return arg_extreme("nanargmin", a, axis, out, keepdims, stored, dense)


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

    The count over all axes is a Python integer.
    """
    a = as_operand(a, "count_nonzero")
    if axis is None and not keepdims and dense is not False:
        if not isinstance(a, SparseTensor):
            return int(np.count_nonzero(arrays.as_numpy(a, "count_nonzero over all axes")))
        values = a.storage.values
        absent = a.size - math.prod(values.shape)
        return count_nonzero(values) + (absent if a.fill_value != 0 and not stored else 0)

    def reducer(lines: Lines) -> Array:
        return total(lines.map(lambda _, x: x != 0), np.dtype(np.intp))

    return reduce("count_nonzero", reducer, a, _lenient(axis, a), None, keepdims, stored, dense)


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
    if not arrays.is_number(ord) or np.asarray(ord).dtype.kind not in "biuf":
        raise ValueError(f"vector_norm: ord is {ord!r}, but the norm of a vector needs a number")

    def reducer(lines: Lines) -> Array:
        if ord == -np.inf:
            _require_elements("vector_norm", lines)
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
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord, stored=stored, dense=dense)
    if ord in (2, -2, "nuc"):
        raise NotImplementedError(f"norm: ord={ord!r} needs singular values; see scipy's svds")
    if ord not in (1, -1, np.inf, -np.inf):
        raise ValueError(f"norm: ord is {ord!r}, which is not a norm of matrices")
    summed, sparse = axes[abs(ord) != 1], isinstance(x, SparseTensor)
    sums = vector_norm(x, axis=summed, keepdims=True, ord=1, stored=stored, dense=not sparse)
    if ord > 0:
        return max(sums, axes, None, keepdims, 0, stored=stored, dense=dense)
    return min(sums, axes, None, keepdims, stored=stored, dense=dense)


def sparsity(x: Any) -> float:
    """The share of the elements of `x`, sparse or dense, that are 0, whether stored or not."""
    x = as_operand(x, "sparsity")
    return 1 - count_nonzero(x) / (math.prod(x.shape) or 1)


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
    if where is not True:
        raise TypeError(f"{name}: where= is not supported; select with sparsa.where first")
    return _fold(name, ufunc, a, axis, dtype, out, keepdims, initial, stored, dense)


def _fold(
    name: str,
    ufunc: np.ufunc,
    a: Any,
    axis: Any,
    dtype: Any,
    out: Any,
    keepdims: bool,
    initial: Any,
    stored: bool,
    dense: bool | None,
    nan: int | None = None,
) -> Any:
    plain = axis is dtype is out is initial is dense is nan is None and not (keepdims or stored)
    if plain and type(a) is SparseTensor and (result := at_once(ufunc, a)) is not None:
        return result
    fold = FOLDS[ufunc]
    dtype = None if dtype is None else dtypes.supported(dtype, name)
    if initial is np._NoValue:
        initial = None

    def reducer(lines: Lines) -> Array:
        result_type = _result_type(name, ufunc, lines.dtype, dtype)
        if nan is not None:
            lines = without_nan(lines, nan)
        lines = readable_as(lines, result_type) if fold.widens else lines.astype(result_type)
        if initial is None:
            if not lines.length and ufunc.identity is None:
                _require_elements(name, lines)
            return fold.along(lines, result_type)
        start = _as_initial(initial, result_type, name)
        if lines.stored or not lines.length:
            lines = lines.holding(
                lines.values,
                start if ufunc.identity is None else result_type.type(ufunc is np.multiply),
            )
        result = fold.along(lines, result_type)
        return arrays.apply(ufunc, result, arrays.full((), start, result_type, result))

    return reduce(name, reducer, a, _lenient(axis, a), out, keepdims, stored, dense)


@functools.cache
def _result_type(name: str, ufunc: np.ufunc, own: np.dtype, dtype: np.dtype | None) -> np.dtype:
    try:
        return ufunc.reduce(np.zeros(1, own if dtype is None else dtype), dtype=dtype).dtype
    except TypeError:
        raise TypeError(f"{name}: not defined for dtype {dtype or own}") from None


def _as_initial(initial: Any, dtype: np.dtype, name: str) -> Any:
    if not arrays.is_number(initial):
        raise ValueError(f"{name}: initial is {initial!r}, but it must be a plain number")
    try:
        return np.array(initial, dtype)[()]
    except (OverflowError, TypeError, ValueError) as error:
        raise type(error)(f"{name}: initial {initial!r} does not fit dtype {dtype}") from None


def _require_elements(name: str, lines: Lines) -> None:
    if not lines.length and not lines.stored:
        raise ValueError(f"{name}: an axis of length 0 has no element to give; pass initial=")


def _lenient(axis: Any, a: Any) -> Any:
    """NumPy lets a ufunc reduce the first or last axis of a 0-d array."""
    return None if type(axis) is int and axis in (0, -1) and getattr(a, "ndim", 1) == 0 else axis


def _mean(
    name: str,
    a: Any,
    axis: Any,
    dtype: Any,
    out: Any,
    keepdims: bool,
    stored: bool,
    dense: bool | None,
) -> Any:
    dtype = None if dtype is None else dtypes.supported(dtype, name)

    def reducer(lines: Lines) -> Array:
        return moments.mean(lines, dtype, name == "nanmean")

    return reduce(name, reducer, a, axis, out, keepdims, stored, dense)


def _variance(
    name: str,
    a: Any,
    axis: Any,
    dtype: Any,
    out: Any,
    ddof: float,
    correction: float | None,
    keepdims: bool,
    stored: bool,
    dense: bool | None,
) -> Any:
    dtype = None if dtype is None else dtypes.supported(dtype, name)
    if correction is not None and ddof != 0:
        raise ValueError(f"{name}: ddof and correction are one parameter; give only one")
    ddof = ddof if correction is None else correction
    if not arrays.is_number(ddof) or np.iscomplexobj(ddof):
        raise TypeError(f"{name}: ddof is {ddof!r}, but it must be a real number")

    def reducer(lines: Lines) -> Array:
        skip_nan = name.startswith("nan") and lines.dtype.kind not in "biu"
        return moments.variance(lines, dtype, float(ddof), skip_nan, name.endswith("std"))

    return reduce(name, reducer, a, axis, out, keepdims, stored, dense)
