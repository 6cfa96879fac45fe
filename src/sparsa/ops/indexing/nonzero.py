"""Where the elements are that are not 0."""

import math
from typing import Any

import numpy as np

from sparsa import primitives
from sparsa.core.axes import (
    unravel,
)
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays
from sparsa.dense.arrays import Array
from sparsa.host import memory
from sparsa.ops.convert import to_dense
from sparsa.ops.operands import as_operand
from sparsa.ops.shape.reshaping import ravel

__all__ = ["argwhere", "nonzero"]


def nonzero(a: Any) -> tuple[Array, ...]:
    """The coordinates of the elements that are not 0, an array per axis, in row-major order.

    Stored zeros are left out. With a fill other than 0, the absent positions are listed too.
    """
    a = as_operand(a, "nonzero")
    if not a.ndim:
        raise ValueError("nonzero: needs at least one axis, but the shape is ()")
    if isinstance(a, SparseTensor) and a.fill_value != 0:
        absent = a.size - math.prod(a.storage.values.shape)
        memory.require(8 * a.ndim * absent, f"nonzero: shape {a.shape} with a nonzero fill")
        a = to_dense(a != 0)
    if not isinstance(a, SparseTensor):
        return arrays.as_plain(a, "nonzero").nonzero()
    pattern, values = a.parts()
    truth = arrays.astype(arrays.as_plain(values, "nonzero"), np.dtype(bool))
    if truth.ndim > 1:
        entries, *within = unravel(primitives.nonzero(truth.reshape(-1)), tuple(truth.shape))
    elif truth.all():
        return tuple(map(arrays.owned, pattern.columns))
    else:
        entries, within = primitives.nonzero(truth), []
    return tuple(
        map(arrays.wide, [*(primitives.take(c, entries) for c in pattern.columns), *within])
    )


def flatnonzero(a: Any) -> Array:
    """The row-major positions of the elements that are not 0."""
    return nonzero(ravel(a))[0]


def argwhere(a: Any) -> Array:
    """The coordinates that `nonzero` gives, shaped `(count, ndim)`."""
    a = as_operand(a, "argwhere")
    if not a.ndim:
        return argwhere(to_dense(a)[None])[:, :0]
    columns = nonzero(a)
    # Column-major, as NumPy's is.
    joined = primitives.concatenate(columns).reshape((a.ndim, len(columns[0])))
    return arrays.namespace(joined).permute_dims(joined, (1, 0))
