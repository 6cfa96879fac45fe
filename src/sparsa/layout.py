"""What the primitives work on: entries in groups, and entries in the rows of a matrix."""

from typing import Any

import numpy as np

from sparsa import backends
from sparsa.arrays import Array
from sparsa.backends.cpu.memory import allocator
from sparsa.memo import cached_property

BOOL = np.dtype(bool)


class Groups:
    """A partition of the entries of a `values` array.

    Group `i` holds the entries `order[indptr[i]:indptr[i + 1]]`. `order` is a permutation, or None
    where the entries already lie group by group. A back end may keep in `plans` whatever it derives
    from these arrays.
    """

    def __init__(self, indptr: Array, order: Array | None, nnz: int) -> None:
        self.indptr, self.order = indptr, order
        self.count, self.nnz = len(indptr) - 1, nnz
        self.plans: dict[Any, Any] = {}

    @cached_property
    def ids(self) -> Array:
        """The group of each entry, in the order of `values`."""
        backend = backends.of(self.indptr)
        ids = backend.expand(self.indptr, self.nnz)
        return ids if self.order is None else backend.scatter(ids, self.order, self.nnz, None)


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


class Layout(Groups):
    """A matrix of `shape` in compressed rows: groups whose entries each have a column.

    The entry at place `p` is `values[order[p]]` and lies in column `indices[p]`. Columns increase
    strictly within a row.
    """

    source: "Layout | None" = None  # the layout that this one is the transpose of

    def __init__(
        self, indptr: Array, indices: Array, columns: int, order: Array | None = None
    ) -> None:
        self.indptr, self.indices, self.order = indptr, indices, order
        self.count = count = len(indptr) - 1
        self.nnz, self.shape, self.plans = len(indices), (count, columns), {}

    @cached_property
    def T(self) -> "Layout":
        """The transposed matrix, over the same `values`. Its arrays are built when first read."""
        if self.source is not None:
            return self.source
        # A twin with the same arrays and plans: pointing back at `self` would make a cycle, and
        # leave the memory to the garbage collector.
        twin = Layout(self.indptr, self.indices, self.shape[1], self.order)
        twin.plans = self.plans
        return _Transposed(twin)


class _Transposed(Layout):
    source: Layout

    def __init__(self, source: Layout) -> None:
        self.source, self.shape = source, source.shape[::-1]
        self.count, self.nnz = source.shape[1], source.nnz
        self.plans = {}

    def __getattr__(self, name: str) -> Array:
        if name not in ("indptr", "indices", "order"):
            raise AttributeError(name)
        source, backend = self.source, backends.of(self.source.indptr)
        arrays = backend.bucket_rows(source.indptr, source.indices, self.count, source.order)
        self.indptr, self.indices, self.order = arrays
        return getattr(self, name)


def is_increasing(indptr: np.ndarray, indices: np.ndarray) -> bool:
    """Whether each of these compressed rows is sorted, with no repeats."""
    count = len(indices) + 1
    rising = allocator(count, False)((count,), BOOL)
    np.greater(indices[1:], indices[:-1], out=rising[1:-1])
    rising[indptr] = True  # both ends are among them
    return bool(np.count_nonzero(rising) == count)
