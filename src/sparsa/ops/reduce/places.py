"""Where the first maximum or minimum is."""

import bisect
import math
from typing import Any

import numpy as np

from sparsa import primitives
from sparsa.core.axes import as_axis
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.ops.create import as_one_entry
from sparsa.ops.operands import as_operand, values_of
from sparsa.ops.outputs import deliver, is_output
from sparsa.ops.reduce.fibers import Fibers
from sparsa.ops.reduce.grouping import reduce_fibers
from sparsa.ops.reduce.monoids import losing_value, rules_out, without_nan
from sparsa.primitives.fusions.reductions import Reading

__all__ = ["argmax", "argmin", "nanargmax", "nanargmin"]

ALL_NAN = -1  # stands for the position in a fiber that holds only NaN


def argmax(
    a: SparseTensor | Array,
    axis: int | None = None,
    out: SparseTensor | Array | None = None,
    *,
    keepdims: bool = False,
    stored: bool = False,
    dense: bool | None = None,
) -> SparseTensor | Array | int:
    """The position along `axis` of the first greatest element, stored or absent.

    Parameters
    ----------
    a : SparseTensor or array
        The operand, of any shape.
    axis : int, optional
        The axis to search along. By default, the flattened tensor is searched.
    out : SparseTensor or array, optional
        Where to write the result. It also decides whether the result is sparse.
    keepdims : bool, default False
        Keep the reduced axes, with length 1.
    stored : bool, default False
        Count only the stored entries. Where there are none, the result is 0.
    dense : bool, optional
        Whether the result is a dense array. By default it is if any sparse axis is reduced and at
        most one is left.

    Returns
    -------
    SparseTensor, array or int
        The positions, in the shape of `a` without `axis`. A flat position that does not fit int64
        is a Python integer.

    Examples
    --------
    >>> import sparsa
    >>> a = sparsa.from_dense([[-1.0, 0, -2], [0, 0, -4]])
    >>> sparsa.argmax(a, axis=1)
    array([1, 0])
    >>> sparsa.argmax(a, axis=1, stored=True)
    array([0, 2])
    """
    return _arg_extreme("argmax", a, axis, out, keepdims, stored, dense)


def argmin(
    a: SparseTensor | Array,
    axis: int | None = None,
    out: SparseTensor | Array | None = None,
    *,
    keepdims: bool = False,
    stored: bool = False,
    dense: bool | None = None,
) -> SparseTensor | Array | int:
    """The position along `axis` of the first least element, stored or absent.

    Parameters
    ----------
    a : SparseTensor or array
        The operand, of any shape.
    axis : int, optional
        The axis to search along. By default, the flattened tensor is searched.
    out : SparseTensor or array, optional
        Where to write the result. It also decides whether the result is sparse.
    keepdims : bool, default False
        Keep the reduced axes, with length 1.
    stored : bool, default False
        Count only the stored entries. Where there are none, the result is 0.
    dense : bool, optional
        Whether the result is a dense array. By default it is if any sparse axis is reduced and at
        most one is left.

    Returns
    -------
    SparseTensor, array or int
        The positions, in the shape of `a` without `axis`. A flat position that does not fit int64
        is a Python integer.

    Examples
    --------
    >>> import sparsa
    >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 4]])
    >>> sparsa.argmin(a, axis=1)
    array([1, 0])
    >>> sparsa.argmin(a, axis=1, stored=True)
    array([0, 2])
    """
    return _arg_extreme("argmin", a, axis, out, keepdims, stored, dense)


def nanargmax(
    a: SparseTensor | Array,
    axis: int | None = None,
    out: SparseTensor | Array | None = None,
    *,
    keepdims: bool = False,
    stored: bool = False,
    dense: bool | None = None,
) -> SparseTensor | Array | int:
    """The position along `axis` of the first greatest element, ignoring NaN.

    Parameters
    ----------
    a : SparseTensor or array
        The operand, of any shape.
    axis : int, optional
        The axis to search along. By default, the flattened tensor is searched.
    out : SparseTensor or array, optional
        Where to write the result. It also decides whether the result is sparse.
    keepdims : bool, default False
        Keep the reduced axes, with length 1.
    stored : bool, default False
        Count only the stored entries. Where there are none, the result is 0.
    dense : bool, optional
        Whether the result is a dense array. By default it is if any sparse axis is reduced and at
        most one is left.

    Returns
    -------
    SparseTensor, array or int
        The positions, as for `argmax`.

    Raises
    ------
    ValueError
        If all elements along `axis` are NaN somewhere.

    Examples
    --------
    >>> import numpy as np
    >>> import sparsa
    >>> a = sparsa.from_dense([[1.0, np.nan, 2], [0, 0, 4]])
    >>> sparsa.nanargmax(a, axis=1)
    array([2, 2])
    """
    return _arg_extreme("nanargmax", a, axis, out, keepdims, stored, dense)


def nanargmin(
    a: SparseTensor | Array,
    axis: int | None = None,
    out: SparseTensor | Array | None = None,
    *,
    keepdims: bool = False,
    stored: bool = False,
    dense: bool | None = None,
) -> SparseTensor | Array | int:
    """The position along `axis` of the first least element, ignoring NaN.

    Parameters
    ----------
    a : SparseTensor or array
        The operand, of any shape.
    axis : int, optional
        The axis to search along. By default, the flattened tensor is searched.
    out : SparseTensor or array, optional
        Where to write the result. It also decides whether the result is sparse.
    keepdims : bool, default False
        Keep the reduced axes, with length 1.
    stored : bool, default False
        Count only the stored entries. Where there are none, the result is 0.
    dense : bool, optional
        Whether the result is a dense array. By default it is if any sparse axis is reduced and at
        most one is left.

    Returns
    -------
    SparseTensor, array or int
        The positions, as for `argmin`.

    Raises
    ------
    ValueError
        If all elements along `axis` are NaN somewhere.

    Examples
    --------
    >>> import numpy as np
    >>> import sparsa
    >>> a = sparsa.from_dense([[1.0, np.nan, 2], [0, 0, 4]])
    >>> sparsa.nanargmin(a, axis=1)
    array([0, 0])
    """
    return _arg_extreme("nanargmin", a, axis, out, keepdims, stored, dense)


def _arg_extreme(
    name: str, a: Any, axis: Any, out: Any, keepdims: bool, stored: bool, dense: bool | None
) -> Any:
    """The function `name`: `argmax`, `argmin`, or either with `nan` before it."""
    a = as_operand(a, name)
    kind, skip_nan, shape = name[-3:], name.startswith("nan"), tuple(a.shape)
    if axis is not None:
        axis = as_axis(axis, len(shape) or 1, name)
    if 0 in (shape if axis is None else shape[axis : axis + 1]):
        raise ValueError(f"{name}: shape {shape} has no element to pick along axis {axis}")
    if is_output(out):
        dense = not isinstance(out, SparseTensor)
    if axis is None or not shape:
        tensor = a if isinstance(a, SparseTensor) else as_one_entry(a)
        result: Any = _overall(tensor, kind, skip_nan, stored)
        if result > dtypes.INT64_MAX:
            if keepdims or out is not None or dense is False:
                raise OverflowError(f"{name}: the position {result} does not fit an index array")
            return result
        result = np.full((1,) * len(shape) * bool(keepdims), result, np.intp)[()]
        result = arrays.asarray_like(result, values_of(a))
        result = as_one_entry(result[...]) if dense is False else result
    else:
        arguments = a, axis, None, keepdims, stored, dense
        result = reduce_fibers(name, lambda fibers: _along(fibers, kind, skip_nan), *arguments)
    if skip_nan:
        result = _checked(result, name)
    return result if out is None else deliver(result, out, name)


def _checked(result: Any, name: str) -> Any:
    """Refuse a `result` that shows `ALL_NAN` anywhere."""
    sparse = isinstance(result, SparseTensor)
    values = result._storage.values if sparse else result
    nan_fill = sparse and result.fill_value == ALL_NAN
    if (values == ALL_NAN).any() or (nan_fill and math.prod(values.shape) < result.size):
        raise ValueError(f"{name}: a slice holds nothing but NaN")
    return result.with_values(result.values, fill_value=0) if nan_fill else result


def _along(fibers: Fibers, kind: str, skip_nan: bool) -> Array:
    """One pass finds the extreme of each fiber, and a second one the first place that holds it."""
    fibers = original = fibers.with_values(arrays.detached(fibers.values), fibers.fill)
    xp, end = fibers.xp, losing_value(kind, fibers.dtype)
    if skip_nan:
        fibers = without_nan(fibers, end)
        fibers = fibers.with_values(fibers.values, fibers.fill)
    best, fill = fibers.combine(kind, fibers.fill, fibers.fill), fibers.fill.item()
    places = arrays.astype(fibers.places(), dtypes.index_dtype(fibers.length))
    hits = fibers.read_as(Reading("place", None, best, places), arrays.dtype_of(places).type(0))
    first = arrays.wide(hits.combine("min", np.iinfo(hits.dtype).max, 0))
    if fibers.has_absent and not (fill == fill and rules_out(best, fill)):
        groups = fibers.groups
        gaps = fibers.cached(
            "gaps", lambda: primitives.first_gaps(groups.ids, places, groups.count)
        )
        first = arrays.evaluate(_or_gap, first, fibers.asarray_like(gaps), best, fill)
    if skip_nan and fibers.dtype.kind not in "biu" and not rules_out(best, end):
        numbers = original.not_nan()
        first = xp.where(numbers.combine("max", numbers.fill, True), first, ALL_NAN)
    return first


def _or_gap(first: Array, gaps: Array, best: Array, fill: Any) -> Array:
    """The first absent place where the fill wins and comes earlier, and else `first`."""
    sooner = gaps < first
    return arrays.namespace(first).where(
        sooner if fill != fill else sooner & (best == fill), gaps, first
    )


def _overall(a: SparseTensor, kind: str, skip_nan: bool, stored: bool) -> int:
    """The flat position of the extreme over all axes, as a Python integer. It may exceed 2**63."""
    pattern, values = a._parts()
    values = arrays.as_plain(values, f"arg{kind} over all axes")
    xp, fill, block = arrays.namespace(values), a.fill_value, math.prod(a.dense_shape)
    values = xp.reshape(values, (-1,))
    has_absent = not stored and len(values) < a.size
    if skip_nan and fill.dtype.kind not in "biu":
        numbers = values == values
        if (has_absent or len(values)) and not ((has_absent and fill == fill) or xp.any(numbers)):
            return ALL_NAN
        end = fill.dtype.type(losing_value(kind, fill.dtype))
        values = xp.where(numbers, values, arrays.full((), end, fill.dtype, values))
        fill = fill if fill == fill else end
    if not len(values):
        return 0
    p = int((xp.argmax if kind == "max" else xp.argmin)(values))
    candidates = [(_flat(pattern, p // block) * block + p % block, values[p].item())]
    if has_absent:
        # The first absent position is the first at which an entry is further on than its number.
        gap = bisect.bisect(range(pattern.nnz), 0, key=lambda p: _flat(pattern, p) - p)
        candidates.append((gap * block, fill.item()))
    places, contenders = zip(*sorted(candidates, key=lambda pair: pair[0]), strict=True)
    return places[(np.argmax if kind == "max" else np.argmin)(np.array(contenders, fill.dtype))]


def _flat(pattern: Pattern, p: int) -> int:
    """The row-major position of entry `p`."""
    if pattern.ndim and pattern._has_indptr:
        rows = pattern._csr
        i = bisect.bisect(rows.indptr, p) - 1
        return i * pattern.shape[-1] + int(rows.indices[p])
    position = 0
    for column, length in zip(pattern._coordinates, pattern.shape, strict=True):
        position = position * length + int(column[p])
    return position
