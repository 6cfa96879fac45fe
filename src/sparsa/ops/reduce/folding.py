"""NumPy's `ufunc.reduce` around a fold: its dtypes, `initial`, `where` and `out`."""

import functools
from typing import Any

import numpy as np

from sparsa.core.axes import broadcast_shapes
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.ops.elementwise import functions as pointwise
from sparsa.ops.operands import as_operand
from sparsa.ops.reduce.direct import directly
from sparsa.ops.reduce.folds import FOLDS, readable_as, without_nan
from sparsa.ops.reduce.grouping import reduce
from sparsa.ops.reduce.lines import Lines, dtype_of_out, lenient, require_elements
from sparsa.ops.reduce.reporting import reported

_LOGICAL = (np.logical_or, np.logical_and, np.logical_xor)


def fold(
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
    """`ufunc.reduce`, as the function `name`. Given `nan`, that takes the place of NaN."""
    if where is True and dtype is out is initial is dense is nan is None and not keepdims:
        result = directly(ufunc, a, axis) if type(a) is SparseTensor and not stored else None
        if result is not None:
            by_kernel = ufunc is np.add and axis is not None  # or else NumPy has reported
            return reported(result, a, False) if by_kernel else result
    along, widens = FOLDS[ufunc]
    dtype = None if dtype is None else dtypes.supported(dtype, name)
    if initial is np._NoValue:
        initial = None
    masked = where is not True and where is not np._NoValue
    if masked or out is not None:
        a = as_operand(a, name)
        own, held = arrays.dtype_of(a), dtype_of_out(out)
        # As in NumPy, the work is done in a dtype that also holds `out`'s.
        if dtype is None and held in dtypes.SUPPORTED and ufunc not in _LOGICAL:
            dtype = dtypes.promoted(own, held)
        if masked:
            neutral = _neutral(name, ufunc, own, _result_type(name, ufunc, own, dtype), initial)
            a = _selected(name, a, where, neutral, stored)

    def reducer(lines: Lines) -> Array:
        result_type = _result_type(name, ufunc, lines.dtype, dtype)
        if nan is not None:
            lines = without_nan(lines, nan)
        lines = readable_as(lines, result_type) if widens else lines.astype(result_type)
        if initial is None:
            if not lines.length and ufunc.identity is None:
                require_elements(name, lines)
            return along(lines, result_type)
        start = _as_initial(initial, result_type, name)
        if lines.stored or not lines.length:
            lines = lines.holding(
                lines.values,
                start if ufunc.identity is None else result_type.type(ufunc is np.multiply),
            )
        result = along(lines, result_type)
        with np.errstate(all="ignore"):
            return arrays.apply(ufunc, result, arrays.full((), start, result_type, result))

    result = reduce(name, reducer, a, lenient(axis, a), out, keepdims, stored, dense)
    if ufunc in (np.add, np.multiply) and (initial is None or np.isfinite(complex(initial))):
        return reported(result, a, stored)
    return result


def _neutral(name: str, ufunc: np.ufunc, own: np.dtype, due: np.dtype, initial: Any) -> Any:
    """A number that can stand for an element that is left out."""
    if ufunc.identity is not None:
        return np.array(ufunc.identity).astype(due if ufunc is np.logaddexp else own)[()]
    if initial is None:
        raise ValueError(f"{name}: where= may leave no element to give; pass initial=")
    return _as_initial(initial, due, name)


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
