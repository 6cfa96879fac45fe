"""Reading an operand, dense or sparse, at the entries of a pattern."""

import math
from typing import Any

from sparsa import arrays, dtypes, primitives
from sparsa.arrays import Array
from sparsa.axes import Axes, ravel, with_rank
from sparsa.ops.align.patterns import broadcast_pattern, locate, places_in
from sparsa.pattern import Pattern
from sparsa.tensor import SparseTensor


def places_on(pattern: Pattern, axes: Axes) -> Array:
    """`pattern.flat(axes)`, kept for the next dense operand where it has to be worked out."""
    if len(axes) < 2:
        return pattern.flat(axes)
    return pattern.derived(("flat", axes), lambda: pattern.flat(axes))


def sample(x: Any, pattern: Pattern, ndim: int) -> Array:
    """`x` at the entries of `pattern`, where both broadcast to a result of `ndim` axes.

    The result is shaped `(nnz, *tail)`, with a `tail` that broadcasts to the dense axes.
    """
    shape, split = with_rank(x.shape, ndim), pattern.ndim
    if not isinstance(x, SparseTensor):
        xp = arrays.namespace(x)
        axes = tuple(axis for axis in range(split) if shape[axis] != 1)
        lengths = pattern.lengths(axes)
        x = x.reshape(lengths + shape[split:])
        if not axes:
            return xp.broadcast_to(x[None], (pattern.nnz, *shape[split:]))
        if math.prod(lengths) > pattern.nnz and not arrays.is_row_major(x):
            # Cheaper than making all of it row-major, which a broadcast array may not even fit.
            read = arrays.indexed if len(axes) == split else primitives.gather  # for repeats
            return read(x, [pattern.column(axis) for axis in axes])
        entries = x.reshape((math.prod(lengths), *shape[split:]))

        def pullback(g: Array) -> Array:
            return primitives.segment_sum(pattern.groups(axes, complete=True)[0], g)

        return primitives.take(entries, places_on(pattern, axes), pullback=pullback)

    own, values = x.parts()
    xp, missing = arrays.namespace(values), ndim - x.ndim
    own_split = own.ndim + missing
    if own_split == split and own.shape == pattern.shape:
        places = None if own == pattern else places_in(own, pattern)
        return primitives.take(values, places, x.fill_value)
    # Ask for every element on the axes that are dense in the result and sparse in `x`.
    asked, _ = broadcast_pattern(pattern, pattern.shape + shape[split:own_split], leading=0)
    zeros = arrays.full((asked.nnz,), 0, dtypes.INT32, asked.sample) if 1 in shape else None
    columns = [asked.column(axis) if shape[axis] != 1 else zeros for axis in range(asked.ndim)]
    positions = locate(own, columns[missing:own_split], asked.nnz)
    if own_split < split and (block := math.prod(shape[own_split:split])) != 1:
        within = ravel(columns[own_split:], shape[own_split:split])
        positions = arrays.namespace(positions).where(
            positions < 0, positions, arrays.wide(positions) * block + within
        )
        values = xp.reshape(values, (own.nnz * block, *shape[split:]))
    found = primitives.take(values, positions, x.fill_value)
    return xp.reshape(found, (pattern.nnz, *shape[split:]))
