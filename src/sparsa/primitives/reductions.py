"""Reducing groups of entries."""

from typing import Any

import numpy as np

from sparsa import backends
from sparsa.arrays import Array
from sparsa.keyed import Keyed
from sparsa.layout import Groups

__all__ = ["segment_reduce", "segment_sizes"]


def segment_reduce(
    kind: str,
    groups: Groups,
    values: Array,
    fill: Any,
    length: int = 1,
    dtype: np.dtype | None = None,
) -> Array:
    """Each group of `values`, combined along the first axis. Further axes ride along.

    A group with fewer than `length` entries, which is from 1 to 2**63 - 1, also takes in the number
    `fill`, once and as it is. So by default `fill` is what an empty group gives.

    The result has the dtype of `values`. For the first three kinds `dtype` may name a wider one,
    which is complex only if they are. `groups.order` may repeat and skip positions, so that rows
    can be gathered and reduced in one step.

    With `y` the result and `g` its gradient, both read at an entry's group by `take(_, ids)`:

    ==============  ===================================  ==========================================
    `kind`          Combines by                          Gradient of the entry `x`
    ==============  ===================================  ==========================================
    sum             adding, as accurately as in pairs    g
    squares         likewise, the squares of reals       2 g x
    prod            multiplying, from `fill` on          g times the prod with `x` left out: from a
                                                         prod of the nonzeros and a sum of `x == 0`
    max, min        NumPy's order; NaN wins              g where `x == y`, over the sum of those
    and, or, xor    the bits of integers and booleans    none
    ==============  ===================================  ==========================================
    """
    return backends.of(values).segment_reduce(kind, groups, values, fill, length, dtype)


def segment_sizes(groups: Groups) -> Array:
    """How many entries each group has."""
    if isinstance(groups, Keyed):
        return backends.of(groups.ids).keyed_sizes(groups)
    return groups.indptr[1:] - groups.indptr[:-1]
