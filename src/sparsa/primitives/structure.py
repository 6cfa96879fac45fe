"""Primitives on indices alone. They have no gradients."""

from collections.abc import Sequence

from sparsa import backends
from sparsa.arrays import Array
from sparsa.layout import Layout


def group(coords: Sequence[Array], lengths: Sequence[int]) -> tuple[Array | None, Array | None]:
    """Sort entries stably by `coords`, one array for each of one or more axes of these `lengths`.

    Returns the `order` that sorts them, None if they are sorted, and the `indptr` of the runs of
    equal coordinates in that order, None if no two are equal.
    """
    return backends.of(*coords).group(coords, lengths)


def bucket(keys: Array, count: int, payload: Array) -> tuple[Array, Array, Array]:
    """Sort entries stably by `keys`, which are below `count`, carrying the indices `payload`.

    Returns the `indptr` of all `count` keys, the sorted `payload` and the `order` that sorts.
    """
    return backends.of(keys, payload).bucket(keys, count, payload, None)


def compress(rows: Array, count: int) -> Array:
    """The `indptr` of the sorted row numbers `rows`, which are below `count`."""
    return backends.of(rows).compress(rows, count)


def expand(indptr: Array, nnz: int) -> Array:
    """The row number of each of the `nnz` entries: the reverse of `compress`."""
    return backends.of(indptr).expand(indptr, nnz)


def ranges(starts: Array, counts: Array, bound: int, step: int = 1) -> tuple[Array, Array]:
    """The `indptr` and contents of runs of `counts[i]` numbers from `starts[i]`, `step` apart.

    All are below `bound`.
    """
    return backends.of(starts, counts).ranges(starts, counts, bound, step)


def merge(a: Layout, b: Layout, union: bool) -> tuple[Layout, Array, Array]:
    """The union or the intersection of two layouts of one shape, neither with an `order`.

    Also returns where each of its entries is in `a` and in `b`, or -1.
    """
    return backends.of(a.indptr, b.indptr).merge(a, b, union)


def equal_ranges(indices: Array, starts: Array, stops: Array, wanted: Array) -> tuple[Array, Array]:
    """The part of each sorted `indices[starts[k]:stops[k]]` that equals `wanted[k]`.

    An empty part lies where that number would go.
    """
    return backends.of(indices, wanted).equal_ranges(indices, starts, stops, wanted)


def locate(layout: Layout, rows: Array, columns: Array) -> Array:
    """Where in `values` the entry at each of `rows` and `columns` is, or -1."""
    return backends.of(layout.indptr, rows).locate(layout, rows, columns)


def first_gaps(ids: Array, places: Array, count: int) -> Array:
    """For each of `count` groups, the first place from 0 on that none of its entries takes.

    Entry `p` is in group `ids[p]`, at `places[p]`. Places rise within a group.
    """
    return backends.of(ids).first_gaps(ids, places, count)
