"""Primitives that move or combine values along their first axis. Further axes ride along."""

from sparsa import backends
from sparsa.arrays import Array
from sparsa.layout import Groups
from sparsa.primitives.reductions import segment_reduce


def take(values: Array, positions: Array | None, fill: object = None) -> Array:
    """`values[positions]`, or `values` itself for None. Given a `fill`, position -1 reads as it."""
    return values if positions is None else backends.of(values).take(values, positions, fill)


def scatter(values: Array, positions: Array, length: int, fill: object = None) -> Array:
    """An array of `length` that is `values` at the distinct `positions` and `fill` elsewhere.

    Without a `fill`, the positions must cover it.
    """
    return backends.of(values).scatter(values, positions, length, fill)


def put(values: Array, positions: Array, into: Array) -> Array:
    """`into` with `values` at the distinct `positions`. It may be overwritten on the way."""
    return backends.of(values).put(values, positions, into)


def contiguous(x: Array) -> Array:
    """`x` in row-major order, with no copy if it is."""
    return backends.of(x).contiguous(x)


def segment_sum(groups: Groups, values: Array) -> Array:
    """The sum of each group, in the dtype of `values`, at least as accurate as a pairwise sum."""
    return segment_reduce("sum", groups, values, 0)


def segment_softmax(groups: Groups, values: Array) -> Array:
    """The softmax of real floats within each group; zeros where a group is all minus infinity."""
    return backends.of(values).segment_softmax(groups, values)
