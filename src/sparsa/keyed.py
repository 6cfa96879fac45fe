"""Groups that are given by a number on each entry."""

from sparsa import backends
from sparsa.arrays import Array
from sparsa.layout import Groups


class Keyed(Groups):
    """`count` groups, where entry `p` belongs to group `ids[p]`.

    The entries are sorted into groups only when `indptr` or `order` is first read. A back end that
    works from `ids` alone reduces the columns of a matrix without transposing it.
    """

    def __init__(self, ids: Array, count: int) -> None:
        self.ids, self.count, self.nnz = ids, count, len(ids)
        self.plans = {}

    def __getattr__(self, name: str) -> Array:
        if name not in ("indptr", "order"):
            raise AttributeError(name)
        ids = self.ids
        self.indptr, _, self.order = backends.of(ids).bucket(ids, self.count, ids, None)
        return getattr(self, name)
