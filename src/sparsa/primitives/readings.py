"""Each `Reading` spelled out, for where a back end does not fuse it into the reduction."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sparsa import arrays
from sparsa.arrays import Array
from sparsa.layout import Groups
from sparsa.primitives import values as moving
from sparsa.reading import Reading


def read(reading: Reading, groups: Groups, values: Array) -> Array:
    """What each of the `values` reads as."""
    name, nan, centres, places = reading
    others = []
    if centres is not None:
        others.append(centres if groups.count == 1 else moving.spread(groups, centres))
    if places is not None:
        others.append(arrays.beside(places.reshape((-1, *[1] * (values.ndim - 1))), values))
    return arrays.evaluate(_read, _FORMULAS[name], nan, values, *others)


def _read(formula: Callable[..., Array], nan: Any, x: Array, *others: Array) -> Array:
    found = formula(x, *others)
    if nan is None:
        return found
    return arrays.namespace(x).where(x != x, arrays.full((), nan, arrays.dtype_of(found), x), found)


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
