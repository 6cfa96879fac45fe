"""Reordering axes."""

from typing import Any

from sparsa.core.axes import as_axes, as_axis, as_integers
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays
from sparsa.ops.convert import asarray, resplit
from sparsa.ops.views import as_view

__all__ = ["matrix_transpose", "moveaxis", "swapaxes", "transpose"]


def transpose(a: Any, axes: Any = None) -> SparseTensor:
    """`a` with its axes in this order; by default, reversed.

    A dense axis that moves before a sparse one becomes sparse.
    """
    source = a = a if type(a) is SparseTensor else asarray(a)
    pattern, _, fill, shape, _, _ = a.storage
    ndim, split = len(shape), pattern.ndim
    axes = tuple(range(ndim - 1, -1, -1)) if axes is None else as_axes(axes, ndim, "transpose")
    if len(axes) != ndim:
        raise ValueError(f"transpose: axes {axes} do not match shape {shape}")
    if split < ndim:
        while max(axes[:split], default=-1) >= split:
            split += 1
        a = resplit(a, split)
    pattern, values = a.parts()
    pattern, values = pattern.carried(axes[:split], values)
    if values.ndim > 2:
        dense_axes = (0, *(axis - split + 1 for axis in axes[split:]))
        values = arrays.namespace(values).permute_dims(values, dense_axes)
    return as_view(SparseTensor.of(pattern, values, fill), source)


def matrix_transpose(x: Any) -> SparseTensor:
    """`x` with its last two axes swapped: a lazy view, if both are sparse."""
    a = x if type(x) is SparseTensor else asarray(x)
    storage = a.storage
    n = len(storage.shape)
    if n < 2:
        raise ValueError(f"mT: shape {storage.shape} has fewer than two axes")
    if storage.values.ndim > 1:
        return transpose(a, (*range(n - 2), n - 1, n - 2))
    return as_view(SparseTensor.over(storage.mT()), a)


def moveaxis(a: Any, source: Any, destination: Any) -> SparseTensor:
    """`a` with the axes `source` at the places `destination`, and the others in their order."""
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
    """`a` with two axes exchanged."""
    a = asarray(a)
    i, j = (as_axis(axis, a.ndim, "swapaxes") for axis in (axis1, axis2))
    return transpose(a, [{i: j, j: i}.get(k, k) for k in range(a.ndim)])
