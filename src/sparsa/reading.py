"""What a reduction takes from each entry."""

from typing import Any, NamedTuple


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
