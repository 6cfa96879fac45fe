"""Primitives that move or combine values along their first axis. Further axes ride along."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sparsa import arrays, backends
from sparsa.arrays import Array
from sparsa.axes import ravel
from sparsa.layout import Groups, Keyed
from sparsa.primitives.gradients import differentiable


def take(
    values: Array,
    positions: Array | None,
    fill: object = None,
    pullback: Callable[[Array], Array] | None = None,
) -> Array:
    """`values[positions]`, or `values` itself for None. Given a `fill`, position -1 reads as it.

    The gradient sums over equal positions. A caller that knows how they lie may give a cheaper
    `pullback`.
    """
    if positions is None:
        return values
    if type(values) in backends.PLAIN:
        return backends.of(values, positions).take(values, positions, fill)
    length = len(values)

    def summed(g: Array) -> Array:
        if fill is not None:
            return segment_sum(Keyed(arrays.wide(positions) + 1, length + 1), g)[1:]
        if _distinct(positions, length):
            return scatter(g, positions, length, None if len(positions) == length else 0)
        return segment_sum(Keyed(positions, length), g)

    shape = len(positions), *values.shape[1:]
    return differentiable(lambda v: take(v, positions, fill), (values,), shape, pullback or summed)


def gather(x: Array, key: Sequence[Any]) -> Array:
    """`arrays.indexed`, where the first axis has an array of indices if several do.

    Its gradient is that of `take`. A framework's own would be a running sum over equal indices.
    """
    picked = [axis for axis, part in enumerate(key) if not isinstance(part, slice)]
    if not (picked and arrays.is_tracked(x)):
        return arrays.indexed(x, key)
    xp, count = arrays.namespace(x), len(picked)
    if any(part != slice(None) for part in key if isinstance(part, slice)):
        x = arrays.indexed(x, [part if isinstance(part, slice) else slice(None) for part in key])
    x = xp.moveaxis(x, tuple(picked), tuple(range(count)))
    lengths, rest = tuple(x.shape[:count]), x.shape[count:]
    # A copy, since the key may be the caller's own array and the backward pass reads it.
    positions = arrays.copy(ravel([key[axis] for axis in picked], lengths))
    return xp.moveaxis(take(xp.reshape(x, (math.prod(lengths), *rest)), positions), 0, picked[0])


def take_along(x: Array, indices: Array, axis: int) -> Array:
    """The slices of `x` at a row of `indices` along `axis`."""
    if type(x) is np.ndarray:
        return x.take(indices, axis)
    key = [*[slice(None)] * axis, indices]
    return (arrays.indexed if _distinct(indices, x.shape[axis]) else gather)(x, key)


def _distinct(positions: Array, length: int) -> bool:
    """Whether no position repeats, where finding that out costs far less than summing would."""
    if type(positions) is not np.ndarray or len(positions) > length:
        return False
    marks = scatter(np.ones(len(positions), bool), positions, length, False)
    return bool(np.count_nonzero(marks) == len(positions))


def scatter(values: Array, positions: Array, length: int, fill: object = None) -> Array:
    """An array of `length` that is `values` at the distinct `positions` and `fill` elsewhere.

    Without a `fill`, the positions must cover it.
    """
    if type(values) in backends.PLAIN:
        return backends.of(values, positions).scatter(values, positions, length, fill)
    return differentiable(
        lambda v: scatter(v, positions, length, fill),
        (values,),
        (length, *values.shape[1:]),
        lambda g: take(g, positions),
    )


def put(values: Array, positions: Array, into: Array) -> Array:
    """`into` with `values` at the distinct `positions`. It may be overwritten on the way."""
    if type(values) in backends.PLAIN and type(into) in backends.PLAIN:
        return backends.of(values, positions, into).put(values, positions, into)
    shape = tuple(values.shape)
    return differentiable(
        lambda v, old: put(v, positions, arrays.copy(old)),
        (values, into),
        into.shape,
        lambda g: take(g, positions),
        lambda g: put(arrays.full(shape, 0, arrays.dtype_of(g), g), positions, arrays.copy(g)),
    )


def contiguous(x: Array) -> Array:
    """`x` in row-major order, with no copy if it is."""
    if arrays.is_row_major(x):
        return x
    if type(x) in backends.PLAIN:
        return backends.of(x).contiguous(x)
    return differentiable(contiguous, (x,), x.shape, lambda g: g)


def segment_sum(groups: Groups, values: Array) -> Array:
    """The sum of each group, in the dtype of `values`, at least as accurate as a pairwise sum."""
    if type(values) in backends.PLAIN:
        return backends.of(values).segment_reduce("sum", groups, values, 0, 1, None)
    shape = groups.count, *values.shape[1:]
    return differentiable(
        lambda v: segment_sum(groups, v), (values,), shape, lambda g: spread(groups, g)
    )


def total(values: Array) -> Array:
    """`segment_sum` of all entries as one group, without that group's axis."""
    return segment_sum(Groups(np.array([0, len(values)]), None, len(values)), values)[0]


def spread(groups: Groups, values: Array) -> Array:
    """For each entry, its group's one of `values`: the transpose of `segment_sum`."""
    return take(values, groups.ids, pullback=lambda g: segment_sum(groups, g))
