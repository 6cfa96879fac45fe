"""Reading an operand, dense or sparse, at the entries of a pattern."""

import math
from typing import Any

from sparsa import primitives
from sparsa.core.axes import Axes, ravel, with_rank
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.ops.align import gathering
from sparsa.ops.align.patterns import broadcast_pattern, locate, places_in


def places_on(pattern: Pattern, axes: Axes) -> Array:
    """`pattern._flat(axes)`, cached on the pattern if it takes arithmetic."""
    if len(axes) < 2:
        return pattern._flat(axes)
    return pattern._cached(("flat", axes), lambda: pattern._flat(axes))


def sample(x: Any, pattern: Pattern, ndim: int) -> Array:
    """`x` at the entries of `pattern`, where both broadcast to a result of `ndim` axes.

    The result is shaped `(nnz, *tail)`, with a `tail` that broadcasts to the dense axes.
    """
    shape, split = with_rank(x.shape, ndim), pattern.ndim
    if not isinstance(x, SparseTensor):
        xp = arrays.namespace(x)
        axes = tuple(axis for axis in range(split) if shape[axis] != 1)
        lengths = pattern._lengths(axes)
        x = x.reshape(lengths + shape[split:])
        if not axes:
            return xp.broadcast_to(x[None], (pattern.nnz, *shape[split:]))
        if math.prod(lengths) > pattern.nnz and not arrays.is_row_major(x):
            # A row-major copy costs more than the entries, and may not fit if `x` is broadcast.
            # Indices repeat only if `x` lacks an axis, and then the gradient is a sum.
            read = arrays.indexed if len(axes) == split else gathering.index
            return read(x, [pattern._coordinate(axis) for axis in axes])
        entries = x.reshape((math.prod(lengths), *shape[split:]))
        if arrays.is_tracked(x):  # the gradient is a sum over groups that the pattern can keep
            return primitives.segment_broadcast(pattern._groups(axes, complete=True)[0], entries)
        return primitives.gather(entries, places_on(pattern, axes))

    x_pattern, values = x._parts()
    xp, missing = arrays.namespace(values), ndim - x.ndim
    x_split = x_pattern.ndim + missing
    if x_split == split and x_pattern.shape == pattern.shape:
        places = None if x_pattern == pattern else places_in(x_pattern, pattern)
        return primitives.take(values, places, x.fill_value)
    # Look up every element on the axes that are dense in the result and sparse in `x`.
    asked, _ = broadcast_pattern(pattern, pattern.shape + shape[split:x_split], leading=0)
    zeros = arrays.full((asked.nnz,), 0, dtypes.INT32, asked._sample) if 1 in shape else None
    columns = [asked._coordinate(axis) if shape[axis] != 1 else zeros for axis in range(asked.ndim)]
    positions = locate(x_pattern, columns[missing:x_split], asked.nnz)
    if x_split < split and (block := math.prod(shape[x_split:split])) != 1:
        within = ravel(columns[x_split:], shape[x_split:split])
        positions = arrays.namespace(positions).where(
            positions < 0, positions, arrays.wide(positions) * block + within
        )
        values = xp.reshape(values, (x_pattern.nnz * block, *shape[split:]))
    sampled = primitives.take(values, positions, x.fill_value)
    return xp.reshape(sampled, (pattern.nnz, *shape[split:]))
