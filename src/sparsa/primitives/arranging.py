"""Rearranging entries, a run of them at a time."""

import itertools
from collections.abc import Sequence

import numpy as np

from sparsa import arrays, backends
from sparsa.arrays import Array
from sparsa.layout import Layout
from sparsa.primitives.gradients import at_rest
from sparsa.primitives.structure import ranges
from sparsa.primitives.values import take


def sort(
    coords: Sequence[Array], lengths: Sequence[int]
) -> tuple[list[Array], Array | None, Array | None]:
    """The distinct `coords` in order, followed by the two results of `group`.

    They are the given arrays only if both of those are None.
    """
    return backends.of(*coords).sort(coords, lengths)


def take_runs(values: Array, starts: Array, indptr: Array) -> Array:
    """The array whose group `i` of `indptr` holds the `values` from `starts[i]` on."""
    if type(values) is np.ndarray:
        return backends.of(values).take_runs(values, starts, indptr)
    if own := at_rest(values):
        return own.from_result(own.compute(lambda v: take_runs(v, starts, indptr), [values]))
    return take(values, ranges(starts, indptr[1:] - indptr[:-1], len(values))[1])


def interleave(
    parts: Sequence[Array],
    indptrs: Sequence[Array] | None,
    offsets: Sequence[int] | None = None,
    bound: int = 0,
) -> Array:
    """Group 0 of each part in turn, then group 1, and so on; without `indptrs`, part after part.

    Parts that are indices may have `offsets` added, to give at most `bound`.
    """
    if backends.PLAIN.issuperset(map(type, parts)):
        return backends.of(*parts).interleave(parts, indptrs, offsets, bound)
    parts = arrays.unify(*parts)
    values = arrays.namespace(parts[0]).concat(parts)
    if indptrs is None:
        return values
    places, edges = (
        arrays.arange(len(values), indptrs[0]),
        itertools.accumulate(map(len, parts), initial=0),
    )
    own = [places[start:stop] for start, stop in itertools.pairwise(edges)]
    return take(values, interleave(own, indptrs))


def transpose(layout: Layout, values: Array) -> tuple[Array, Array, Array]:
    """The `indptr`, `indices` and `values` of the transpose of `layout`, which has no `order`.

    The values, which are NumPy's, are `take(values, layout.T.order)`.
    """
    return backends.of(values).transpose(layout, values)


def triangle(layout: Layout, height: int, k: int, lower: bool) -> tuple[Array, Array]:
    """The `indptr` of the entries up to, or from, diagonal `k`, and where each row's first one is.

    `layout` has no `order`, and is a stack of matrices of `height` rows.
    """
    return backends.of(layout.indptr).triangle(layout, height, k, lower)
