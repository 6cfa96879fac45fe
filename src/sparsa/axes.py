"""Shapes, axes and flat positions. Sizes are Python integers, so they never overflow."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from sparsa import arrays, dtypes
from sparsa.arrays import Array

Shape = tuple[int, ...]
Axes = tuple[int, ...]

MAX_RANK = 32


def as_shape(shape: Any, operation: str) -> Shape:
    """`shape`, a length or a sequence of them, as a checked tuple."""
    try:
        lengths = tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))
    except TypeError:
        raise TypeError(f"{operation}: shape {shape!r} must hold integers") from None
    if lengths and (min(lengths) < 0 or max(lengths) > dtypes.INT64_MAX):
        raise ValueError(f"{operation}: shape {lengths} needs lengths from 0 to 2**63 - 1")
    if len(lengths) > MAX_RANK:
        raise ValueError(f"{operation}: shape has {len(lengths)} axes, but the most is {MAX_RANK}")
    return lengths


def as_integer(value: Any, name: str, operation: str) -> int:
    """`value`, the argument called `name`, as a Python integer."""
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{operation}: {name} is {value!r}, but it must be an integer") from None


def as_integers(values: Any, name: str, operation: str) -> tuple[int, ...]:
    """`values`, one integer or a sequence of them, as a tuple."""
    given = values if np.iterable(values) else (values,)
    return tuple(as_integer(value, name, operation) for value in given)


def as_axis(axis: Any, ndim: int, operation: str) -> int:
    """`axis` counted from the front, or NumPy's `AxisError`."""
    axis = as_integer(axis, "axis", operation)
    if not -ndim <= axis < ndim:
        raise np.exceptions.AxisError(axis, ndim, operation)
    return axis % ndim


def as_axes(axis: Any, ndim: int, operation: str) -> Axes:
    """One axis, several distinct ones or None for all, counted from the front."""
    if axis is None:
        return tuple(range(ndim))
    axes = tuple(as_axis(one, ndim, operation) for one in (axis if np.iterable(axis) else [axis]))
    if len(set(axes)) < len(axes):
        raise ValueError(f"{operation}: axes {axis} name an axis twice")
    return axes


def broadcast_shapes(shapes: Sequence[Shape], operation: str) -> Shape:
    """NumPy's rule, for sizes beyond those that NumPy accepts."""
    result = shapes[0]
    for shape in shapes[1:]:
        if shape == result:
            continue
        ndim = max(len(shape), len(result))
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
    own = with_rank(shape, len(target))
    return len(own) == len(target) and all(m in (1, n) for m, n in zip(own, target, strict=True))


def replaced(shape: Shape, axis: int, length: int) -> Shape:
    """`shape` with another `length` on `axis`."""
    return (*shape[:axis], length, *shape[axis + 1 :])


def holding(indices: Array, bound: int) -> Array:
    """`indices` in a type that holds `bound`: Python's own integers, which are slow, from 2**63."""
    if bound > dtypes.INT64_MAX:
        return np.array(indices.tolist(), object)
    return arrays.wide(indices) if bound > dtypes.INT32_MAX else indices


def ravel(coords: Sequence[Array], lengths: Sequence[int]) -> Array:
    """The row-major flat positions of `coords`: one or more axes. See `holding` for the type."""
    if len(coords) == 1:
        return coords[0]
    size = math.prod(length or 1 for length in lengths)
    if size > 2**63 and 0 not in lengths:
        flat = holding(coords[0], size)
    else:
        flat = arrays.astype(coords[0], dtypes.index_dtype(size))
    for coordinate, length in zip(coords[1:], lengths[1:], strict=True):
        flat = flat * length
        flat += coordinate
    return flat


def unravel(flat: Array, lengths: Sequence[int]) -> list[Array]:
    """The coordinates of row-major flat positions: the reverse of `ravel`."""
    if max(lengths[1:], default=0) > dtypes.INT32_MAX and arrays.dtype_of(flat) == dtypes.INT32:
        flat = arrays.wide(flat)
    coords = []
    for length in reversed(lengths[1:]):
        quotient = flat // (length or 1)
        coords.append(flat - quotient * length)
        flat = quotient
    return [flat, *reversed(coords)] if lengths else []
