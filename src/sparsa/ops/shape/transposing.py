"""Reordering axes."""

from typing import Any

from sparsa.core.axes import as_axes, as_axis, as_integers
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays
from sparsa.ops.convert import asarray, resplit
from sparsa.ops.views import as_view

__all__ = ["matrix_transpose", "moveaxis", "swapaxes", "transpose"]


def transpose(a: Any, axes: Any = None) -> SparseTensor:
    """Permute the axes of a tensor.

    Parameters
    ----------
    a : SparseTensor or array_like
        The tensor to transpose.
    axes : sequence of int, optional
        For each axis of the result, the axis of `a` that it is. By default the axes are reversed.

    Returns
    -------
    SparseTensor
        A view of `a`. A dense axis that moves before a sparse one becomes sparse.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.transpose(sparsa.zeros((2, 3, 4)), (1, 2, 0)).shape
    (3, 4, 2)
    """
    source = a = a if type(a) is SparseTensor else asarray(a)
    storage = a._storage
    shape, fill = storage.shape, storage.fill
    ndim, split = len(shape), storage.pattern.ndim
    axes = tuple(range(ndim - 1, -1, -1)) if axes is None else as_axes(axes, ndim, "transpose")
    if len(axes) != ndim:
        raise ValueError(f"transpose: axes {axes} do not match shape {shape}")
    if split < ndim:
        while max(axes[:split], default=-1) >= split:
            split += 1
        a = resplit(a, split)
    pattern, values = a._parts()
    pattern, values = pattern._permuted_with(axes[:split], values)
    if values.ndim > 2:
        dense_axes = (0, *(axis - split + 1 for axis in axes[split:]))
        values = arrays.namespace(values).permute_dims(values, dense_axes)
    return as_view(SparseTensor._from_parts(pattern, values, fill), source)


def matrix_transpose(x: Any) -> SparseTensor:
    """Swap the last two axes of a tensor, as `x.mT` does.

    Parameters
    ----------
    x : SparseTensor or array_like, shape (..., rows, columns)
        A matrix or a stack of matrices.

    Returns
    -------
    SparseTensor, shape (..., columns, rows)
        A view of `x`. If both axes are sparse the view is lazy, so making it moves no entry.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.matrix_transpose(sparsa.asarray([[0, 1], [2, 0]])).to_dense()
    array([[0, 2],
           [1, 0]])
    """
    a = x if type(x) is SparseTensor else asarray(x)
    storage = a._storage
    n = len(storage.shape)
    if n < 2:
        raise ValueError(f"mT: shape {storage.shape} has fewer than two axes")
    if storage.values.ndim > 1:
        return transpose(a, (*range(n - 2), n - 1, n - 2))
    return as_view(SparseTensor._from_storage(storage.mT()), a)


def moveaxis(a: Any, source: Any, destination: Any) -> SparseTensor:
    """Move some axes of a tensor to new places. The other axes keep their order.

    Parameters
    ----------
    a : SparseTensor or array_like
        The tensor whose axes move.
    source : int or sequence of int
        The axes to move.
    destination : int or sequence of int
        The place of each of them in the result.

    Returns
    -------
    SparseTensor
        A view of `a`. A dense axis that ends up before a sparse one becomes sparse.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.moveaxis(sparsa.zeros((2, 3, 4)), 0, -1).shape
    (3, 4, 2)
    """
    a = asarray(a)
    moved, places = (
        as_axes(as_integers(axes, "axis", "moveaxis"), a.ndim, "moveaxis")
        for axes in (source, destination)
    )
    if len(moved) != len(places):
        raise ValueError(f"moveaxis: source {moved} and destination {places} differ in length")
    axes = [k for k in range(a.ndim) if k not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        axes.insert(place, axis)
    return transpose(a, axes)


def swapaxes(a: Any, axis1: int, axis2: int) -> SparseTensor:
    """Exchange two axes of a tensor.

    Parameters
    ----------
    a : SparseTensor or array_like
        The tensor whose axes are exchanged.
    axis1, axis2 : int
        The two axes.

    Returns
    -------
    SparseTensor
        A view of `a`. A dense axis that ends up before a sparse one becomes sparse.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.swapaxes(sparsa.zeros((2, 3, 4)), 0, 2).shape
    (4, 3, 2)
    """
    a = asarray(a)
    i, j = (as_axis(axis, a.ndim, "swapaxes") for axis in (axis1, axis2))
    return transpose(a, [{i: j, j: i}.get(k, k) for k in range(a.ndim)])
