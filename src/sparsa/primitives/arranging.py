"""Moving all entries at once."""

from collections.abc import Sequence
from typing import Any

from sparsa import arrays, backends
from sparsa.arrays import Array
from sparsa.layout import Layout
from sparsa.primitives.gradients import at_rest


def sort(
    coords: Sequence[Array], lengths: Sequence[int]
) -> tuple[list[Array], Array | None, Array | None]:
    """The distinct `coords` in order, followed by the two results of `group`.

    They are the given arrays only if both of those are None.
    """
    return backends.of(*coords).sort(coords, lengths)


def concatenate(
    parts: Sequence[Array], offsets: Sequence[int] | None = None, bound: int = 0
) -> Array:
    """Part after part. Parts that are indices may have `offsets` added, to give at most `bound`."""
    if backends.PLAIN.issuperset(map(type, parts)):
        return backends.of(*parts).concatenate(parts, offsets, bound)
    parts = arrays.unify(*parts)
    if own := at_rest(*parts):
        return own.from_result(own.compute(lambda *given: concatenate(given), parts))
    return arrays.namespace(parts[0]).concat(parts)


def transpose(layout: Layout, values: Array) -> tuple[Array, Array, Array]:
    """The `indptr`, `indices` and `values` of the transpose of `layout`, which has no `order`.

    The values, which are NumPy's, are `take(values, layout.T.order)`.
    """
    return backends.of(values).transpose(layout, values)


def densify(layout: Layout, values: Array, fill: Any) -> Array:
    """The dense form of `layout`, which has no `order`.

    `values` are a row of NumPy's numbers of up to 8 bytes, and `fill` is a scalar of their type.
    """
    return backends.of(values).densify(layout, values, fill)
