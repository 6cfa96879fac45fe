"""Rearranging entries, a run of them at a time."""

from collections.abc import Sequence

from sparsa import backends
from sparsa.arrays import Array
from sparsa.layout import Layout

__all__ = ["interleave", "sort", "take_runs", "transpose", "triangle"]


def sort(
    coords: Sequence[Array], lengths: Sequence[int]
) -> tuple[list[Array], Array | None, Array | None]:
    """The distinct `coords` in order, followed by the two results of `group`.

    They are the given arrays only if both of those are None.
    """
    return backends.of(coords[0]).sort(coords, lengths)


def take_runs(values: Array, starts: Array, indptr: Array) -> Array:
    """The array whose group `i` of `indptr` holds the `values` from `starts[i]` on.

    It is `take` at the positions that `ranges` gives, and has the gradient of that.
    """
    return backends.of(values).take_runs(values, starts, indptr)


def interleave(
    parts: Sequence[Array],
    indptrs: Sequence[Array] | None,
    offsets: Sequence[int] | None = None,
    bound: int = 0,
) -> Array:
    """Group 0 of each part in turn, then group 1, and so on; without `indptrs`, part after part.

    Parts that are indices may have `offsets` added, to give at most `bound`. The gradient of a part
    is `take_runs` of the places that its groups went to.
    """
    return backends.of(parts[0]).interleave(parts, indptrs, offsets, bound)


def transpose(layout: Layout, values: Array) -> tuple[Array, Array, Array]:
    """The `indptr`, `indices` and `values` of the transpose of `layout`, which has no `order`.

    The values are `take(values, layout.T.order)`, and have the gradient of that.
    """
    return backends.of(values).transpose(layout, values)


def triangle(layout: Layout, height: int, k: int, lower: bool) -> tuple[Array, Array]:
    """The `indptr` of the entries up to, or from, diagonal `k`, and where each row's first one is.

    `layout` has no `order`, and is a stack of matrices of `height` rows.
    """
    return backends.of(layout.indptr).triangle(layout, height, k, lower)
