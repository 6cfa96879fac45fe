"""Indexing dense arrays so that the gradient is accurate.

The gradient of a repeated index is a sum. A framework keeps a running sum, which loses digits, so
these functions use `primitives.gather` when a gradient is being recorded.
"""

import math
from collections.abc import Sequence
from typing import Any

from sparsa import primitives
from sparsa.core.axes import ravel
from sparsa.dense import arrays
from sparsa.dense.arrays import Array
from sparsa.primitives.values import inverse_of


def index(x: Array, key: Sequence[Any]) -> Array:
    """`arrays.indexed`. If several axes have index arrays, the first axis must be one of them."""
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
    return xp.moveaxis(
        primitives.gather(xp.reshape(x, (math.prod(lengths), *rest)), positions), 0, picked[0]
    )


def take(x: Array, indices: Array, axis: int) -> Array:
    """The slices of `x` at a vector of `indices` along `axis`."""
    if arrays.is_tracked(x) and inverse_of(indices, x.shape[axis]) is None:
        return index(x, [*[slice(None)] * axis, indices])
    return arrays.take(x, indices, axis)
