"""Moving all entries at once."""

from collections.abc import Sequence
from typing import Any

from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.primitives.declaration import fusion
from sparsa.primitives.layouts import Layout
from sparsa.primitives.values import gather, scatter


def concatenate(
    parts: Sequence[Array], offsets: Sequence[int] | None = None, bound: int = 0
) -> Array:
    """The fusion of this name, for a sequence of parts."""
    return _concatenate(offsets, bound, *parts)


@fusion(operands=("parts",))
def _concatenate(offsets: Sequence[int] | None, bound: int, *parts: Array) -> Array:
    """Part after part. Parts that are indices may have `offsets` added, to give at most `bound`."""
    if offsets is not None:
        dtype = dtypes.index_dtype(bound)
        parts = tuple(arrays.astype(x, dtype) + k for x, k in zip(parts, offsets, strict=True))
    return arrays.namespace(parts[0]).concat(parts)


@fusion(operands=("values",), several=True, structure=2)
def transpose(layout: Layout, values: Array) -> tuple[Array, Array, Array]:
    """The `indptr`, `indices` and `values` of the transpose of `layout`, which has no `order`."""
    return layout.T.indptr, layout.T.indices, gather(values, layout.T.order)


@fusion(operands=("values",))
def densify(layout: Layout, values: Array, fill: Any) -> Array:
    """The dense form of `layout`, which has no `order`. `fill` is a scalar of the values' dtype."""
    rows, columns = layout.shape
    positions = arrays.wide(layout.ids) * columns + layout.indices
    flat = scatter(values, positions, rows * columns, fill)
    return flat.reshape((rows, columns, *values.shape[1:]))
