"""The elementwise calls whose operands are lined up already, or by one fused primitive.

Each function returns None for operands that it cannot take. `general` gives the same results.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sparsa import primitives
from sparsa.core.axes import Axes, Shape, broadcasts_to, with_rank
from sparsa.core.lazy import Storage
from sparsa.core.pattern import Pattern, is_hypersparse
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes, traits
from sparsa.dense.arrays import Array
from sparsa.ops.align.patterns import as_matrices, places_in
from sparsa.ops.align.sampling import places_on
from sparsa.ops.elementwise.fills import at_absent
from sparsa.ops.operands import as_operand

PYTHON_NUMBERS = frozenset({bool, int, float, complex})


def shortcut(
    function: Callable[..., Any],
    operands: Sequence[Any],
    name: str,
    annihilating: Sequence[int],
    options: Sequence[Any],
) -> SparseTensor | None:
    """`general.elementwise` of the same arguments, or None."""
    if type(function) is not np.ufunc:
        return _on_one_pattern(arrays.evaluate, function, operands, name, (), options)
    if function.nout > 1:
        return None
    if len(operands) != 2:
        return _on_one_pattern(arrays.apply, function, operands, name, (), ())
    a, b = operands
    if type(a) is SparseTensor is type(b):
        return _of_two_tensors(function, a._storage, b._storage, name, annihilating)
    if not annihilating or _is_scalar(a) or _is_scalar(b):
        return _on_one_pattern(arrays.combine, function, operands, name, annihilating, ())
    if type(b) is SparseTensor and function is np.multiply:
        a, b = b, a
    if type(a) is not SparseTensor or a.fill_value:
        return None
    return _scaled(function, a._storage, as_operand(b, name), name)


def _on_one_pattern(
    compute: Callable[..., Array],
    function: Callable[..., Any],
    operands: Sequence[Any],
    name: str,
    annihilating: Sequence[int],
    options: Sequence[Any],
) -> SparseTensor | None:
    """`function` of scalars, and of tensors that differ only in their values and fills."""
    first = None
    for x in operands:
        if type(x) is not SparseTensor:
            if type(x) not in PYTHON_NUMBERS and not _is_scalar(x):
                return None
        elif first is None:
            first = x
        elif not _are_aligned(first._storage, x._storage):
            return None
    if first is None:
        return None
    arguments, fills, annihilated = [*options], [*options], False
    for x in operands:
        if type(x) is SparseTensor:
            storage = x._storage
            pattern, values = storage.parts()
            annihilated = annihilated or (len(fills) in annihilating and not storage.fill)
            arguments.append(values)
            fills.append(storage.fill)
        else:
            arguments.append(x)
            fills.append(x)
    return _as_tensor(function, pattern, compute(function, *arguments), fills, annihilated, name)


def _are_aligned(a: Storage, b: Storage) -> bool:
    return a.shares_positions(b) and traits.are_alike(a.values, b.values)


def _of_two_tensors(
    ufunc: np.ufunc, a: Storage, b: Storage, name: str, annihilating: Sequence[int]
) -> SparseTensor | None:
    """`ufunc` of two tensors with one shape and the same sparse axes, by at most a merge."""
    if a.shape != b.shape or a.values.ndim != b.values.ndim:
        return None
    (pattern, x), (other, y), fills = a.parts(), b.parts(), (a.fill, b.fill)
    arrays.require_one_device((x, y), name)
    within_a, within_b = 0 in annihilating and not a.fill, 1 in annihilating and not b.fill
    if pattern == other:
        values = arrays.combine(ufunc, x, y)
    elif within_a == within_b:
        first, second, restore = as_matrices(pattern, other)
        merged, values = primitives.apply_merged(ufunc, first, x, second, y, fills, not within_a)
        pattern = restore(merged)
    elif within_a:
        values = arrays.combine(ufunc, x, primitives.take(y, places_in(other, pattern), b.fill))
    else:
        values = arrays.combine(ufunc, primitives.take(x, places_in(pattern, other), a.fill), y)
        pattern = other
    return _as_tensor(ufunc, pattern, values, fills, within_a or within_b, name)


def _scaled(ufunc: np.ufunc, a: Storage, x: Any, name: str) -> SparseTensor | None:
    """`ufunc` of a tensor whose absent zeros annihilate, and a dense `x` that broadcasts to it."""
    if isinstance(x, SparseTensor) or a.values.ndim > 1:
        return None
    arrays.require_one_device((a.values, x), name)
    axes, count, by_rows = _varying_axes(x.shape, a.shape)
    if not axes or not (count <= len(a.values) or arrays.is_row_major(x)):
        return None
    (pattern, values), factors = a.parts(), x if x.ndim == 1 else x.reshape(count)
    if by_rows and pattern._has_indptr and not is_hypersparse(count, pattern.nnz):
        indptr = pattern._starts(axes[-1] + 1)
        return SparseTensor._from_parts(
            pattern, primitives.apply_rows(ufunc, values, factors, indptr)
        )
    places = places_on(pattern, axes)
    return SparseTensor._from_parts(pattern, primitives.apply_at(ufunc, values, factors, places))


@functools.lru_cache(maxsize=256)
def _varying_axes(shape: Shape, target: Shape) -> tuple[Axes, int, bool]:
    """The axes of `target` along which an array of `shape` varies, its size, and whether they lead.

    There are no such axes if `shape` does not broadcast to `target`.
    """
    lengths = with_rank(shape, len(target))
    axes = tuple(axis for axis, n in enumerate(lengths) if n != 1)
    if not axes or not broadcasts_to(shape, target):
        return (), 0, False
    stop = axes[-1] + 1
    return axes, math.prod(shape), lengths[:stop] == target[:stop] and stop < len(target)


def _is_scalar(x: Any) -> bool:
    return type(x) in PYTHON_NUMBERS or (isinstance(x, np.generic) and x.dtype in dtypes.SUPPORTED)


def _as_tensor(
    function: Callable[..., Any],
    pattern: Pattern,
    values: Array,
    fills: Sequence[Any],
    annihilated: bool,
    name: str,
) -> SparseTensor:
    """The `values` that `function` gave, with the fill that it gives."""
    if (dtype := arrays.dtype_of(values)) not in dtypes.SUPPORTED:
        dtypes.supported(dtype, name)
    fill = at_absent(function, fills, pattern, values, annihilated)
    return SparseTensor._from_parts(pattern, values, 0 if annihilated and fill else fill)
