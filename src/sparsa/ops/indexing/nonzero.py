"""Finding the nonzero elements."""

import math
from typing import Any

import numpy as np

from sparsa import primitives
from sparsa.core.axes import unravel
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays
from sparsa.dense.arrays import Array
from sparsa.host import memory
from sparsa.ops.convert import to_dense
from sparsa.ops.operands import as_operand
from sparsa.ops.shape.reshaping import ravel

__all__ = ["argwhere", "nonzero"]


def nonzero(a: Any) -> tuple[Array, ...]:
    """Find the coordinates of the nonzero elements, as one array for each axis.

    Stored zeros are left out. If the fill value is not 0, the absent positions are listed too.

    Parameters
    ----------
    a : SparseTensor or array_like
        It must have at least one axis.

    Returns
    -------
    tuple of arrays of int64, each of shape (count,)
        The coordinates, in row-major order.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.nonzero(sparsa.asarray([[0, 3], [4, 0]]))
    (array([0, 1]), array([1, 0]))
    """
    a = as_operand(a, "nonzero")
    if not a.ndim:
        raise ValueError("nonzero: needs at least one axis, but the shape is ()")
    if isinstance(a, SparseTensor) and a.fill_value != 0:
        absent = a.size - math.prod(a._storage.values.shape)
        memory.require(8 * a.ndim * absent, f"nonzero: shape {a.shape} with a nonzero fill")
        a = to_dense(a != 0)
    if not isinstance(a, SparseTensor):
        return arrays.as_plain(a, "nonzero").nonzero()
    pattern, values = a._parts()
    is_nonzero = arrays.astype(arrays.as_plain(values, "nonzero"), np.dtype(bool))
    if is_nonzero.ndim > 1:
        entries, *within = unravel(
            primitives.nonzero(is_nonzero.reshape(-1)), tuple(is_nonzero.shape)
        )
    elif is_nonzero.all():
        return tuple(map(arrays.owned, pattern._coordinates))
    else:
        entries, within = primitives.nonzero(is_nonzero), []
    return tuple(
        map(arrays.wide, [*(primitives.take(c, entries) for c in pattern._coordinates), *within])
    )


def flatnonzero(a: Any) -> Array:
    """The row-major positions of the elements that are not 0."""
    return nonzero(ravel(a))[0]


def argwhere(a: Any) -> Array:
    """Find the coordinates of the nonzero elements, as one row for each element.

    Parameters
    ----------
    a : SparseTensor or array_like
        The tensor to search.

    Returns
    -------
    array of int64, shape (count, a.ndim)
        The coordinates that `nonzero` gives, in row-major order.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.argwhere(sparsa.asarray([[0, 0, 3], [4, 0, 0]]))
    array([[0, 2],
           [1, 0]])
    """
    a = as_operand(a, "argwhere")
    if not a.ndim:
        return argwhere(to_dense(a)[None])[:, :0]
    columns = nonzero(a)
    # Column-major, as NumPy's is.
    joined = primitives.concatenate(columns).reshape((a.ndim, len(columns[0])))
    return arrays.namespace(joined).permute_dims(joined, (1, 0))
