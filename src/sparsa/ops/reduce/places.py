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
from sparsa.ops.outputs import deliver
from sparsa.ops.reduce.folds import farthest, rules_out, without_nan
from sparsa.ops.reduce.grouping import reduce
from sparsa.ops.reduce.lines import Lines
from sparsa.primitives.fusions.reductions import Reading

__all__ = ["argmax", "argmin", "nanargmax", "nanargmin"]

ALL_NAN = -1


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
    return _arg_extreme("argmax", a, axis, out, keepdims, stored, dense)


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
    return _arg_extreme("argmin", a, axis, out, keepdims, stored, dense)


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
    return _arg_extreme("nanargmax", a, axis, out, keepdims, stored, dense)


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
    if isinstance(out, SparseTensor | np.ndarray):
        dense = isinstance(out, np.ndarray)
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
        result = reduce(name, lambda lines: _along(lines, kind, skip_nan), *arguments)
    if skip_nan:
        result = _checked(result, name)
    return result if out is None else deliver(result, out, name)


def _checked(result: Any, name: str) -> Any:
    sparse = isinstance(result, SparseTensor)
    values = result.storage.values if sparse else result
    hidden = sparse and result.fill_value == ALL_NAN
    if (values == ALL_NAN).any() or (hidden and math.prod(values.shape) < result.size):
        raise ValueError(f"{name}: a slice holds nothing but NaN")
    return result.with_values(result.values, fill_value=0) if hidden else result


def _along(lines: Lines, kind: str, skip_nan: bool) -> Array:
    lines = given = lines.holding(arrays.detached(lines.values), lines.fill)
    xp, end = lines.xp, farthest(kind, lines.dtype)
    if skip_nan:
        lines = without_nan(lines, end)
        lines = lines.holding(lines.values, lines.fill)
    best, fill = lines.fold(kind, lines.fill, lines.fill), lines.fill.item()
    places = arrays.astype(lines.places(), dtypes.index_dtype(lines.length))
    hits = lines.read(Reading("place", None, best, places), arrays.dtype_of(places).type(0))
    first = arrays.wide(hits.fold("min", np.iinfo(hits.dtype).max, 0))
    if lines.has_absent and not (fill == fill and rules_out(best, fill)):
        groups = lines.groups
        gaps = lines.for_each(
            "gaps", lambda: primitives.first_gaps(groups.ids, places, groups.count)
        )
        first = arrays.evaluate(_or_gap, first, lines.asarray_like(gaps), best, fill)
    if skip_nan and lines.dtype.kind not in "biu" and not rules_out(best, end):
        numbers = given.numbers()
        first = xp.where(numbers.fold("max", numbers.fill, True), first, ALL_NAN)
    return first


def _or_gap(first: Array, gaps: Array, best: Array, fill: Any) -> Array:
    sooner = gaps < first
    return arrays.namespace(first).where(
        sooner if fill != fill else sooner & (best == fill), gaps, first
    )


def _overall(a: SparseTensor, kind: str, skip_nan: bool, stored: bool) -> int:
    """The flat position, as a Python integer: it may pass 2**63."""
    pattern, values = a.parts()
    values = arrays.as_plain(values, f"arg{kind} over all axes")
    xp, fill, block = arrays.namespace(values), a.fill_value, math.prod(a.dense_shape)
    values = xp.reshape(values, (-1,))
    has_absent = not stored and len(values) < a.size
    if skip_nan and fill.dtype.kind not in "biu":
        numbers = values == values
        if (has_absent or len(values)) and not ((has_absent and fill == fill) or xp.any(numbers)):
            return ALL_NAN
        end = fill.dtype.type(farthest(kind, fill.dtype))
        values = xp.where(numbers, values, arrays.full((), end, fill.dtype, values))
        fill = fill if fill == fill else end
    if not len(values):
        return 0
    p = int((xp.argmax if kind == "max" else xp.argmin)(values))
    candidates = [(_flat(pattern, p // block) * block + p % block, values[p].item())]
    if has_absent:
        gap = bisect.bisect(range(pattern.nnz), 0, key=lambda p: _flat(pattern, p) - p)
        candidates.append((gap * block, fill.item()))
    places, contenders = zip(*sorted(candidates, key=lambda pair: pair[0]), strict=True)
    return places[(np.argmax if kind == "max" else np.argmin)(np.array(contenders, fill.dtype))]


def _flat(pattern: Pattern, p: int) -> int:
    """The row-major position of entry `p`."""
    if pattern.ndim and pattern.has_rows:
        rows = pattern.matrix
        i = bisect.bisect(rows.indptr, p) - 1
        return i * pattern.shape[-1] + int(rows.indices[p])
    position = 0
    for column, length in zip(pattern.columns, pattern.shape, strict=True):
        position = position * length + int(column[p])
    return position
