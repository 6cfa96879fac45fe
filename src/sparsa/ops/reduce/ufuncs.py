"""NumPy's `ufunc.reduce`: its rules for dtypes, `initial`, `where` and `out`."""

import functools
from typing import Any

import numpy as np

from sparsa.core.axes import broadcast_shapes
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.ops.elementwise import functions as pointwise
from sparsa.ops.operands import as_operand
from sparsa.ops.outputs import dtype_of_out
from sparsa.ops.reduce.fibers import Fibers
from sparsa.ops.reduce.grouping import reduce_fibers, scalar_axis
from sparsa.ops.reduce.monoids import MONOIDS, cast_unless_widened, without_nan
from sparsa.ops.reduce.reporting import reported
from sparsa.ops.reduce.shortcuts import shortcut

_LOGICAL = (np.logical_or, np.logical_and, np.logical_xor)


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
) -> SparseTensor | Array:
    """`ufunc.reduce(a, ...)`, for the ufuncs whose result does not depend on the order."""
    name = f"{ufunc.__name__}.reduce"
    if ufunc not in MONOIDS:
        known = ", ".join(known.__name__ for known in MONOIDS)
        raise TypeError(f"{name}: a sparse tensor can be reduced only by {known}")
    return reduce_by(name, ufunc, a, axis, dtype, out, keepdims, initial, where, stored, dense)


def reduce_by(
    name: str,
    ufunc: np.ufunc,
    a: Any,
    axis: Any,
    dtype: Any,
    out: Any,
    keepdims: bool,
    initial: Any,
    where: Any,
    stored: bool,
    dense: bool | None,
    nan: int | None = None,
) -> Any:
    """`ufunc.reduce`, on behalf of the function `name`. NaN counts as `nan`, if that is given."""
    plain = where is True and dtype is out is initial is dense is nan is None
    if plain and not (keepdims or stored) and type(a) is SparseTensor:
        result = shortcut(ufunc, a, axis)
        if result is not None:
            return result
    reduce_each, widens = MONOIDS[ufunc]
    dtype = None if dtype is None else dtypes.supported(dtype, name)
    if initial is np._NoValue:
        initial = None
    masked = where is not True and where is not np._NoValue
    if masked or out is not None:
        a = as_operand(a, name)
        source, out_dtype = arrays.dtype_of(a), dtype_of_out(out)
        # As in NumPy, the work is done in a dtype that also holds `out`'s.
        if dtype is None and out_dtype in dtypes.SUPPORTED and ufunc not in _LOGICAL:
            dtype = dtypes.promoted(source, out_dtype)
        if masked:
            neutral = _neutral(
                name, ufunc, source, _result_type(name, ufunc, source, dtype), initial
            )
            a = _selected(name, a, where, neutral, stored)

    def reducer(fibers: Fibers) -> Array:
        result_type = _result_type(name, ufunc, fibers.dtype, dtype)
        if nan is not None:
            fibers = without_nan(fibers, nan)
        fibers = cast_unless_widened(fibers, result_type) if widens else fibers.astype(result_type)
        if initial is None:
            if not fibers.length and ufunc.identity is None:
                fibers.require_elements(name)
            return reduce_each(fibers, result_type)
        start = _as_initial(initial, result_type, name)
        if fibers.stored or not fibers.length:
            fibers = fibers.with_values(
                fibers.values,
                start if ufunc.identity is None else result_type.type(ufunc is np.multiply),
            )
        result = reduce_each(fibers, result_type)
        with np.errstate(all="ignore"):
            return arrays.apply(ufunc, result, arrays.full((), start, result_type, result))

    result = reduce_fibers(name, reducer, a, scalar_axis(axis, a), out, keepdims, stored, dense)
    if ufunc in (np.add, np.multiply) and (initial is None or np.isfinite(complex(initial))):
        return reported(result, a, stored)
    return result


def _neutral(name: str, ufunc: np.ufunc, source: np.dtype, target: np.dtype, initial: Any) -> Any:
    """A number that changes no result, and so can stand for an element that `where` leaves out."""
    if ufunc.identity is not None:
        return np.array(ufunc.identity).astype(target if ufunc is np.logaddexp else source)[()]
    if initial is None:
        raise ValueError(f"{name}: where= may leave no element to give; pass initial=")
    return _as_initial(initial, target, name)


def _selected(name: str, a: Any, where: Any, neutral: Any, stored: bool) -> Any:
    """`a`, with `neutral` at the elements that the mask `where` leaves out."""
    mask, shape = as_operand(where, name), tuple(a.shape)
    if arrays.dtype_of(mask).kind != "b":
        raise TypeError(f"{name}: where has dtype {mask.dtype}, but it must be bool")
    if broadcast_shapes([shape, tuple(mask.shape)], name) != shape:
        raise ValueError(f"{name}: where has shape {tuple(mask.shape)}, but must fit {shape}")
    if stored:
        raise TypeError(
            f"{name}: where= cannot go with stored=True; select among the stored entries with "
            f"a.map(lambda x, m: np.where(m, x, {neutral}), mask)"
        )
    if isinstance(a, SparseTensor) and not isinstance(mask, SparseTensor):
        if a.fill_value != neutral:
            raise TypeError(
                f"{name}: a dense where= would make this tensor dense, as its fill is "
                f"{a.fill_value} and not {neutral}; pass where=sparsa.from_dense(mask)"
            )
        neutral = neutral.dtype.type(a.fill_value)  # a zero of the same sign
    return pointwise.where(mask, a, neutral)


@functools.cache
def _result_type(name: str, ufunc: np.ufunc, source: np.dtype, dtype: np.dtype | None) -> np.dtype:
    try:
        return ufunc.reduce(np.zeros(1, source if dtype is None else dtype), dtype=dtype).dtype
    except TypeError:
        raise TypeError(f"{name}: not defined for dtype {dtype or source}") from None


def _as_initial(initial: Any, dtype: np.dtype, name: str) -> Any:
    if not arrays.is_number(initial):
        raise ValueError(f"{name}: initial is {initial!r}, but it must be a plain number")
    try:
        return np.array(initial, dtype)[()]
    except (OverflowError, TypeError, ValueError) as error:
        raise type(error)(f"{name}: initial {initial!r} does not fit dtype {dtype}") from None
