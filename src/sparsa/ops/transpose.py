"""Reordering axes."""

from typing import Any

from sparsa import arrays
from sparsa.axes import as_axes
from sparsa.ops.convert import asarray, resplit
from sparsa.tensor import SparseTensor, Storage


def transpose(a: Any, axes: Any = None) -> SparseTensor:
    """`a` with its axes in this order; by default, reversed.

    A dense axis that moves before a sparse one becomes sparse.
    """
    a = asarray(a)
    axes = tuple(range(a.ndim))[::-1] if axes is None else as_axes(axes, a.ndim, "transpose")
    if len(axes) != a.ndim:
        raise ValueError(f"transpose: axes {axes} do not match shape {a.shape}")
    split = a.sparse_ndim
    while max(axes[:split], default=-1) >= split:
        split += 1
    pattern, values = resplit(a, split).parts()
    pattern, values = pattern.carried(axes[:split], values)
    if values.ndim > 2:
        dense_axes = (0, *(axis - split + 1 for axis in axes[split:]))
        values = arrays.namespace(values).permute_dims(values, dense_axes)
    return SparseTensor.of(pattern, values, a.fill_value)


def matrix_transpose(a: SparseTensor) -> SparseTensor:
    """See `SparseTensor.mT`."""
    pattern, values, fill, shape, transposed, conjugated = a.storage
    n = len(shape)
    if n < 2:
        raise ValueError(f"mT: shape {shape} has fewer than two axes")
    if values.ndim > 1:
        return transpose(a, (*range(n - 2), n - 1, n - 2))
    shape = (*shape[:-2], shape[-1], shape[-2])
    view = Storage(pattern, values, fill, shape, not transposed, conjugated)
    return SparseTensor.of_storage(view)
