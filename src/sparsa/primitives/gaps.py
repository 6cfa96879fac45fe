"""Where groups of entries leave a place free."""

from sparsa import backends
from sparsa.arrays import Array


def first_gaps(ids: Array, places: Array, count: int) -> Array:
    """For each of `count` groups, the first place from 0 on that none of its entries takes.

    Entry `p` is in group `ids[p]`, at `places[p]`. Places rise within a group.
    """
    return backends.of(ids).first_gaps(ids, places, count)
