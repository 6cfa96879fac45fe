"""Shapes, axes and flat positions. Sizes are Python integers, so they never overflow."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import numpy as np

from sparsa.dense import arrays, devices, dtypes
from sparsa.dense.arrays import Array
from sparsa.host.memory import empty

Shape = tuple[int, ...]
Axes = tuple[int, ...]

MAX_RANK = 32


def as_shape(shape: Any, operation: str) -> Shape:
    """`shape`, a length or a sequence of them, as a checked tuple."""
    try:
        lengths = tuple(map(operator.index, shape if _is_sequence(shape) else (shape,)))
    except TypeError:
        raise TypeError(f"{operation}: shape {shape!r} must hold integers") from None
    if len(lengths) > MAX_RANK:
        refuse_rank(len(lengths), operation)
    if lengths and (min(lengths) < 0 or max(lengths) > dtypes.INT64_MAX):
        raise ValueError(f"{operation}: shape {lengths} needs lengths from 0 to 2**63 - 1")
    return lengths


def refuse_rank(ndim: int, operation: str) -> NoReturn:
    """The error for a shape with more than `MAX_RANK` axes."""
    raise ValueError(f"{operation}: shape has {ndim} axes, but the most is {MAX_RANK}")


def as_integer(value: Any, name: str, operation: str) -> int:
    """`value`, the argument called `name`, as a Python integer."""
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{operation}: {name} is {value!r}, but it must be an integer") from None


def as_integers(values: Any, name: str, operation: str) -> tuple[int, ...]:
    """`values`, one integer or a sequence of them, as a tuple."""
    items = values if _is_sequence(values) else (values,)
    return tuple([as_integer(value, name, operation) for value in items])


def as_axis(axis: Any, ndim: int, operation: str) -> int:
    """`axis` counted from the front, or NumPy's `AxisError`."""
    axis = axis if type(axis) is int else as_integer(axis, "axis", operation)
    if not -ndim <= axis < ndim:
        raise np.exceptions.AxisError(axis, ndim, operation)
    return axis % ndim


def as_axes(axis: Any, ndim: int, operation: str) -> Axes:
    """One axis, several distinct ones or None for all, counted from the front."""
    if axis is None:
        return tuple(range(ndim))
    if not _is_sequence(axis):
        return (as_axis(axis, ndim, operation),)
    axes = tuple([as_axis(one, ndim, operation) for one in axis])
    if len(set(axes)) < len(axes):
        raise ValueError(f"{operation}: axes {axis} name an axis twice")
    return axes


def broadcast_shapes(shapes: Sequence[Shape], operation: str) -> Shape:
    """NumPy's rule, for sizes beyond those that NumPy accepts."""
    result = shapes[0]
    for shape in shapes[1:]:
        if shape == result:
            continue
        if (ndim := max(len(shape), len(result))) > MAX_RANK:
            refuse_rank(ndim, operation)
        pairs = list(zip(with_rank(result, ndim), with_rank(shape, ndim), strict=True))
        if any(m != n and 1 not in (m, n) for m, n in pairs):
            listed = " and ".join(map(str, shapes))
            raise ValueError(f"{operation}: shapes {listed} could not be broadcast together")
        result = tuple(n if m == 1 else m for m, n in pairs)
    return result


def with_rank(shape: Iterable[int], ndim: int) -> Shape:
    """`shape` with leading ones added until it has `ndim` axes."""
    shape = tuple(shape)
    return (1,) * (ndim - len(shape)) + shape


def broadcasts_to(shape: Iterable[int], target: Shape) -> bool:
    """Whether an array of `shape` can be broadcast to `target`."""
    padded = with_rank(shape, len(target))
    return len(padded) == len(target) and all(
        m in (1, n) for m, n in zip(padded, target, strict=True)
    )


def replaced(shape: Shape, axis: int, length: int) -> Shape:
    """`shape` with another `length` on `axis`."""
    return (*shape[:axis], length, *shape[axis + 1 :])


def holding(indices: Array, bound: int) -> Array:
    """`indices` in a type that holds `bound`: Python's own integers, which are slow, from 2**63."""
    if bound > dtypes.INT64_MAX:
        return np.array(indices.tolist(), object)
    return arrays.wide(indices) if bound > dtypes.INT32_MAX else indices


def shifted(indices: Array, offset: int, length: int, scale: int = 1) -> Array:
    """`indices * scale + offset`, which lie on an axis of `length`."""
    if scale == 1 and not offset:
        return indices
    if arrays.is_long(indices):
        out = empty(indices.shape, dtypes.index_dtype(length - 1))
        return devices.backend().scaled(indices, scale, offset, out)
    indices = holding(indices, min(length + abs(offset) + abs(scale), dtypes.INT64_MAX))
    indices = indices if scale == 1 else indices * scale
    return indices + offset if offset else indices


def ravel(coords: Sequence[Array], lengths: Sequence[int]) -> Array:
    """The row-major flat positions of `coords`: one or more axes. See `holding` for the type."""
    flat = coords[0]
    if len(coords) == 1:
        return flat
    size = math.prod(lengths) or math.prod([length or 1 for length in lengths])
    if size > 2**63 and 0 not in lengths:
        flat = holding(flat, size)
    elif all(map(arrays.is_long, coords)):
        out = empty(flat.shape, dtypes.index_dtype(size))
        for coordinate, length in zip(coords[1:], lengths[1:], strict=True):
            flat = devices.backend().scaled(flat, length, coordinate, out)
        return flat
    else:
        flat = arrays.astype(flat, dtypes.index_dtype(size))
    for k in range(1, len(lengths)):
        flat = flat * lengths[k]
        flat += coords[k]
    return flat


def unravel(flat: Array, lengths: Sequence[int]) -> list[Array]:
    """The coordinates of row-major flat positions: the reverse of `ravel`."""
    if len(lengths) < 2:
        return [flat] if lengths else []
    coords, long = [], arrays.is_long(flat)
    if not long and max(lengths[1:]) > dtypes.INT32_MAX and arrays.dtype_of(flat) == dtypes.INT32:
        flat = arrays.wide(flat)
    for k in range(len(lengths) - 1, 0, -1):
        length = lengths[k] or 1
        if long:
            flat, remainder = devices.backend().divided(flat, math.prod(lengths[:k]), length)
        else:
            quotient = flat // length
            flat, remainder = quotient, flat - quotient * length
        coords.append(remainder)
    return [flat, *reversed(coords)]


def _is_sequence(x: Any) -> bool:
    return type(x) in (tuple, list, range) or (type(x) is not int and np.iterable(x))
