"""Putting a border around a tensor."""

from typing import Any

import numpy as np

from sparsa.core.axes import as_axis, as_integers, as_shape, replaced, shifted
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays
from sparsa.dense.arrays import Array
from sparsa.ops.convert import asarray
from sparsa.ops.create import nothing_stored
from sparsa.ops.operands import same_fill
from sparsa.ops.shape.joining import joined
from sparsa.ops.shape.repeating import continued

__all__ = ["pad"]

MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


def pad(
    array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = None
) -> SparseTensor:
    """Put a border around a tensor.

    Parameters
    ----------
    array : SparseTensor or array_like
        The tensor to pad.
    pad_width : int, pair of int, sequence of pairs, or dict
        The width of the border: one number, one `(before, after)` pair, a pair for each axis, or a
        dict from axes to numbers or pairs. It may exceed the length of the axis.
    mode : {"constant", "edge", "reflect", "symmetric", "wrap"}, default "constant"
        What the border holds, as in `numpy.pad`.
    constant_values : number, pair of numbers or sequence of pairs, optional
        The border of the mode "constant", by default 0. A border that differs from the fill value
        is stored in full.

    Returns
    -------
    SparseTensor
        It has the fill value of `array`, and each axis is longer by its two widths.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.pad(sparsa.asarray([1, 0, 2]), (2, 1), "reflect").to_dense()
    array([2, 0, 1, 0, 2, 0])
    """
    a = asarray(array)
    if mode not in MODES:
        raise ValueError(f"pad: mode is {mode!r}, but it must be in {MODES}")
    if mode != "constant" and constant_values is not None:
        raise ValueError(f"pad: mode {mode!r} takes no constant_values")
    widths = _widths(pad_width, a.ndim)
    as_shape([n + sum(pair) for n, pair in zip(a.shape, widths, strict=True)], "pad")
    constants = _pairs(0 if constant_values is None else constant_values, a.ndim, "constant_values")
    result = a
    for axis, (before, after) in enumerate(widths):
        if not (before or after):
            continue
        if mode == "constant":
            result = _bordered(result, axis, (before, after), constants[axis])
        elif not a.shape[axis]:
            raise ValueError(f"pad: axis {axis} is empty, so mode {mode!r} cannot extend it")
        else:
            result = continued(result, axis, before, after, mode, "pad")
    return result.copy() if result._storage.values is a._storage.values else result


def _pairs(argument: Any, ndim: int, name: str) -> Array:
    """`argument` broadcast to a `(before, after)` pair for each of `ndim` axes."""
    table = arrays.as_constant(argument, f"pad: {name}")
    if not table.ndim:
        return np.full((ndim, 2), table)
    try:
        return np.broadcast_to(table, (ndim, 2))
    except ValueError:
        raise ValueError(
            f"pad: {name} has shape {table.shape}, but it must broadcast to {(ndim, 2)}"
        ) from None


def _widths(pad_width: Any, ndim: int) -> list[tuple[int, ...]]:
    if isinstance(pad_width, dict):
        named = {as_axis(k, ndim, "pad"): _widths(width, 1)[0] for k, width in pad_width.items()}
        return [named.get(axis, (0, 0)) for axis in range(ndim)]
    widths = [
        as_integers(pair, "a width", "pad")
        for pair in _pairs(pad_width, ndim, "pad_width").tolist()
    ]
    if any(min(pair) < 0 for pair in widths):
        raise ValueError(f"pad: pad_width is {pad_width}, but no width can be negative")
    return widths


def _bordered(a: SparseTensor, axis: int, widths: tuple[int, int], constants: Any) -> SparseTensor:
    fills = np.empty(2, arrays.dtype_of(a))
    fills[0], fills[1] = constants
    blank = all(not n or same_fill(a.fill_value, x) for n, x in zip(widths, fills, strict=True))
    if blank and axis < a.sparse_ndim:
        pattern, values = a._parts()
        return SparseTensor._from_parts(_embedded(pattern, axis, *widths), values, a.fill_value)
    before, after = (
        nothing_stored(a, replaced(a.shape, axis, width), a.sparse_ndim, fill)
        for width, fill in zip(widths, fills, strict=True)
    )
    return joined([before, a, after], axis, a.fill_value, "pad")


def _embedded(pattern: Pattern, axis: int, before: int, after: int) -> Pattern:
    """`pattern` with `before` and `after` empty positions added at the two ends of `axis`."""
    shape = replaced(pattern.shape, axis, before + pattern.shape[axis] + after)
    columns = pattern._coordinates
    columns[axis] = shifted(columns[axis], before, shape[axis])
    return Pattern._from_sorted_coo(columns, shape)
