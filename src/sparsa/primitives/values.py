"""The primitives that move or combine values along their first axis.

All further axes are treated alike. Moving and summing are each other's transposes, which is why
they share a file.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.primitives.backend import Backend
from sparsa.primitives.declaration import (
    Derivative,
    Keeps,
    Spec,
    along_last_axis,
    fusion,
    primitive,
)
from sparsa.primitives.layouts import Groups, Keyed, one_group


def _with_length(length: int, values: Spec, dtype: Any = None) -> Spec:
    return Spec((length, *values.shape[1:]), values.dtype if dtype is None else dtype)


def _of_tangents(fill: Any) -> Any:
    """A fill is a constant, so its tangent is 0."""
    return None if fill is None else 0


# Gather and scatter


def _gather_reverse(
    needed: Any, g: Array, y: None, values: Spec, positions: Array, fill: Any
) -> list[Array]:
    length = values.shape[0]
    if (inverse := inverse_of(positions, length)) is not None:
        return [gather(g, inverse, 0)]
    if fill is None:
        return [segment_sum(Keyed(positions, length), g)]
    return [segment_sum(Keyed(arrays.wide(positions) + 1, length + 1), g)[1:]]


gather: Callable[..., Array] = primitive(
    Backend.gather,
    """`values[positions]`. Given a `fill`, position -1 reads as that number.""",
    operands=("values",),
    results=lambda values, positions, fill: _with_length(len(positions), values),
    derivative=Derivative(
        Keeps.NOTHING,
        _gather_reverse,
        lambda t, y, values, positions, fill: gather(t[0], positions, _of_tangents(fill)),
    ),
    batching=along_last_axis,
)

scatter: Callable[..., Array] = primitive(
    Backend.scatter,
    """An array of `length` that is `values` at the distinct `positions` and `fill` elsewhere.

    Without a `fill`, the positions must cover it.
    """,
    operands=("values",),
    results=lambda values, positions, length, fill: _with_length(length, values),
    derivative=Derivative(
        Keeps.NOTHING,
        lambda needed, g, y, values, positions, length, fill: [gather(g, positions)],
        lambda t, y, values, positions, n, fill: scatter(t[0], positions, n, _of_tangents(fill)),
    ),
    batching=along_last_axis,
)


def _put_reverse(
    needed: Sequence[bool], g: Array, y: None, values: Spec, positions: Array, into: Spec
) -> list[Array]:
    gradients = [gather(g, positions) if needed[0] else None]
    if needed[1]:
        zeros = arrays.full(tuple(values.shape), 0, arrays.dtype_of(g), g)
        gradients.append(put(zeros, positions, arrays.copy(g)))
    return gradients


put: Callable[..., Array] = primitive(
    Backend.put,
    """`into` with `values` at the distinct `positions`. A plain `into` may be overwritten.""",
    operands=("values", "into"),
    overwrites="into",
    results=lambda values, positions, into: into,
    derivative=Derivative(
        Keeps.NOTHING,
        _put_reverse,
        lambda t, y, values, positions, into: put(t[0], positions, t[1]),
    ),
    batching=along_last_axis,
)

_contiguous = primitive(
    Backend.contiguous,
    """`x` in row-major order.""",
    operands=("x",),
    results=lambda x: x,
    derivative=Derivative(
        Keeps.NOTHING, lambda needed, g, y, x: [g], lambda t, y, x: arrays.copy(t[0])
    ),
    batching=lambda call, batched, x: contiguous(x),
)


def contiguous(x: Array) -> Array:
    """`x` in row-major order, with no copy if it is."""
    return x if arrays.is_row_major(x) else _contiguous(x)


def take(values: Array, positions: Array | None, fill: Any = None) -> Array:
    """`gather`, except that None for the `positions` leaves `values` as they are."""
    return values if positions is None else gather(values, positions, fill)


def inverse_of(positions: Array, length: int) -> Array | None:
    """For each place below `length`, which of the `positions` names it, or -1 if none does.

    Positions of -1 name no place. The result is None if a place is named twice, and on a GPU, where
    finding that out would mean waiting for the device.
    """
    if type(positions) is not np.ndarray:
        return None
    named = np.count_nonzero(positions >= 0)
    if named > length:
        return None
    inverse = np.full(length + 1, -1, dtypes.index_dtype(len(positions)))
    inverse[positions] = arrays.arange(len(positions), positions)
    return inverse[:-1] if np.count_nonzero(inverse[:-1] >= 0) == named else None


# Segmented reductions


def _reduce_reverse(
    needed: Any, g: Array, y: Array, kind: str, groups: Groups, x: Array, *options: Any
) -> list[Array]:
    fill, length, _ = options
    if kind == "sum":
        gradient = segment_broadcast(groups, g)
    elif kind == "squares":
        gradient = arrays.apply(np.multiply, segment_broadcast(groups, 2 * g), x)
    elif kind == "prod":
        gradient = _product_gradient(g, groups, arrays.astype(x, arrays.dtype_of(y)), fill, length)
    else:
        gradient = _extreme_gradient(g, groups, x, y)
    return [arrays.astype(gradient, arrays.dtype_of(x))]


def _product_gradient(g: Array, groups: Groups, x: Array, fill: Any, length: int) -> Array:
    """`g` times the product of the other entries, with zeros kept apart from the division."""
    xp, zero = arrays.namespace(x), x == 0
    safe = xp.where(zero, xp.ones_like(x), x)
    nonzero = segment_broadcast(groups, g * segment_reduce("prod", groups, safe, fill, length))
    # The product of the other zeros, as 1, their sum or 0, keeps second derivatives right too.
    held, flags = xp.where(zero, x, xp.zeros_like(x)), arrays.astype(zero, arrays.dtype_of(x))
    count, total = (segment_broadcast(groups, segment_sum(groups, z)) - z for z in (flags, held))
    zeros = xp.where(count == 0, xp.ones_like(x), xp.where(count == 1, total, xp.zeros_like(x)))
    return nonzero / safe * zeros


def _extreme_gradient(g: Array, groups: Groups, x: Array, y: Array) -> Array:
    """`g`, shared equally among the entries that reach the maximum or minimum `y`."""
    xp, exact = arrays.namespace(x), dtypes.accumulator(arrays.dtype_of(y))
    winners = arrays.evaluate(_wins, x, segment_broadcast(groups, y))
    ties = segment_sum(groups, arrays.astype(winners, exact))
    shares = segment_broadcast(groups, g / xp.where(ties == 0, xp.ones_like(ties), ties))
    return arrays.apply(np.where, winners, shares, 0)


def _wins(x: Array, best: Array) -> Array:
    return (x == best) | (x != x)


def _reduce_forward(
    tangents: Sequence[Array], y: Array, kind: str, groups: Groups, x: Array, *options: Any
) -> Array:
    """An entry affects one result, so the gradient for a `g` of ones is its partial derivative."""
    dtype, (terms,) = arrays.dtype_of(y), tangents
    if kind != "sum":
        ones, x = arrays.namespace(y).ones_like(y), arrays.astype(x, dtype)
        terms = terms * _reduce_reverse(None, ones, y, kind, groups, x, *options)[0]
    return segment_reduce("sum", groups, terms, 0, 1, dtype)


segment_reduce: Callable[..., Array] = primitive(
    Backend.segment_reduce,
    """Each group of `values`, combined along the first axis.

    ==============  =================================================
    `kind`          Combines by
    ==============  =================================================
    sum             adding, as accurately as pairwise summation
    squares         adding the squares of real numbers, likewise
    prod            multiplying, from `fill` on
    max, min        NumPy's order, in which NaN wins
    and, or, xor    the bits of integers and booleans
    ==============  =================================================

    A group with fewer than `length` entries, which is from 1 to 2**63 - 1, also takes in the number
    `fill`, once and as it is. So by default `fill` is what an empty group gives.

    The result has the dtype of `values`. For the first three kinds `dtype` may name a wider one,
    which is complex only if they are. `groups.order` may repeat and skip positions, so that rows
    can be gathered and reduced in one step; that use has no derivative.
    """,
    operands=("values",),
    results=lambda kind, groups, values, fill, n, dtype: _with_length(groups.count, values, dtype),
    derivative=Derivative(
        lambda kind, *_: Keeps.NOTHING if kind == "sum" else Keeps.OPERANDS | Keeps.RESULT,
        _reduce_reverse,
        _reduce_forward,
    ),
    batching=along_last_axis,
)


def segment_sum(groups: Groups, values: Array) -> Array:
    """The sum of each group, in the dtype of `values`."""
    return segment_reduce("sum", groups, values, 0)


def total(values: Array) -> Array:
    """The sum of all `values` along their first axis."""
    return segment_sum(one_group(len(values)), values)[0]


@fusion(
    operands=("values",),
    results=lambda groups, values: _with_length(groups.nnz, values),
    derivative=Derivative(Keeps.NOTHING, lambda needed, g, y, groups, _: [segment_sum(groups, g)]),
    batching=along_last_axis,
)
def segment_broadcast(groups: Groups, values: Array) -> Array:
    """For each entry, the one of `values` that its group has: the transpose of `segment_sum`."""
    return gather(values, groups.ids)
