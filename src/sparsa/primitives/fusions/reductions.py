"""Segmented reductions of a formula of each entry, without an array of what that formula gives."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sparsa.dense import arrays
from sparsa.dense.arrays import Array
from sparsa.primitives.declaration import fusion
from sparsa.primitives.layouts import Groups, Keyed
from sparsa.primitives.values import segment_broadcast, segment_reduce


class Reading(NamedTuple):
    """The number that an entry `x` stands for, where `c` is its group's one of the `centres`.

    ========  ==================================================================================
    `name`    Reads as
    ========  ==================================================================================
    value     x
    size      abs(x), of an inexact `x`
    nonzero   x != 0
    number    x == x
    offset    x - c in the inexact dtype of `c`; the size of that, if it is complex
    weight    exp(x - c); if the real `x` is above `c`, this may be any positive number instead
    place     its one of the `places` if `x` equals `c` or is NaN, and else the greatest integer
    ========  ==================================================================================

    Given `nan`, which must be the identity of the reduction, NaN reads as that.
    """

    name: str
    nan: Any = None
    centres: Any = None  # shaped as the result
    places: Any = None  # plain indices, one for each entry


VALUE, SIZE, NONZERO, NUMBER = map(Reading, ("value", "size", "nonzero", "number"))


def map_reduce(
    kind: str,
    groups: Groups,
    values: Array,
    fill: Any,
    length: int,
    dtype: np.dtype,
    reading: Reading,
) -> Array:
    """`segment_reduce` of what the `values` read as."""
    if reading is VALUE:
        return segment_reduce(kind, groups, values, fill, length, dtype)
    name, nan, centres, places = reading
    return _map_reduce(kind, groups, values, fill, length, dtype, name, nan, centres, places)


@fusion(
    operands=("values", "centres"),
    accepts=lambda kind, groups, values, *_: arrays.dtype_of(values).kind != "c",
)
def _map_reduce(
    kind: str,
    groups: Groups,
    values: Array,
    fill: Any,
    length: int,
    dtype: np.dtype,
    name: str,
    nan: Any,
    centres: Array | None,
    places: Array | None,
) -> Array:
    """`segment_reduce` of what the `values` read as, given the fields of a `Reading`."""
    terms = read(Reading(name, nan, centres, places), groups, values)
    return segment_reduce(kind, groups, terms, fill, length, dtype)


def read(reading: Reading, groups: Groups, values: Array) -> Array:
    """What each of the `values` reads as."""
    name, nan, centres, places = reading
    others = []
    if centres is not None:
        others.append(centres if groups.count == 1 else segment_broadcast(groups, centres))
    if places is not None:
        others.append(arrays.asarray_like(places.reshape((-1, *[1] * (values.ndim - 1))), values))
    return arrays.evaluate(_read, _FORMULAS[name], nan, values, *others)


def segment_sizes(groups: Groups) -> Array:
    """How many entries each group has."""
    return bincount(groups) if type(groups) is Keyed else groups.indptr[1:] - groups.indptr[:-1]


@fusion()
def bincount(groups: Keyed) -> Array:
    """How many entries each group has, which a kernel can count without sorting them."""
    return groups.indptr[1:] - groups.indptr[:-1]


def _read(formula: Callable[..., Array], nan: Any, x: Array, *others: Array) -> Array:
    terms = formula(x, *others)
    if nan is None:
        return terms
    return arrays.namespace(x).where(x != x, arrays.full((), nan, arrays.dtype_of(terms), x), terms)


def _offset(x: Array, centre: Array) -> Array:
    offset = arrays.astype(x, arrays.dtype_of(centre)) - centre
    return abs(offset) if arrays.dtype_of(offset).kind == "c" else offset


def _place(x: Array, centre: Array, place: Array) -> Array:
    none = np.iinfo(arrays.dtype_of(place)).max
    return arrays.namespace(x).where((x == centre) | (x != x), place, none)


_FORMULAS: dict[str, Callable[..., Array]] = {
    "value": lambda x: x,
    "size": abs,
    "nonzero": lambda x: x != 0,
    "number": lambda x: x == x,
    "offset": _offset,
    "weight": lambda x, centre: arrays.namespace(x).exp(x - centre),
    "place": _place,
}
