"""The index structure that primitives take: groups of entries, matrices, and rulebooks."""

from typing import Any, NamedTuple

import numpy as np

from sparsa.dense import devices
from sparsa.dense.arrays import Array
from sparsa.host.caching import cached_property
from sparsa.host.memory import allocator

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

    @property
    def sample(self) -> Array:
        """Some array of indices that exists already, which tells where they all live."""
        return self.indptr

    @cached_property
    def ids(self) -> Array:
        """The group of each entry, in the order of `values`."""
        backend = devices.backend(self.indptr)
        ids = backend.csr_to_coo(self.indptr, self.nnz)
        return ids if self.order is None else backend.scatter(ids, self.order, self.nnz, None)


def one_group(nnz: int) -> Groups:
    """All `nnz` entries as a single group."""
    return Groups(np.array([0, nnz]), None, nnz)


class Keyed(Groups):
    """`count` groups, where entry `p` belongs to group `ids[p]`.

    The entries are sorted into groups only when `indptr` or `order` is first read. A back end that
    works from `ids` alone reduces the columns of a matrix without transposing it.
    """

    def __init__(self, ids: Array, count: int) -> None:
        self.ids, self.count, self.nnz = ids, count, len(ids)
        self.plans = {}

    @property
    def sample(self) -> Array:
        return self.ids

    def __getattr__(self, name: str) -> Array:
        if name not in ("indptr", "order"):
            raise AttributeError(name)
        ids = self.ids
        self.indptr, _, self.order = devices.backend(ids).counting_sort(ids, self.count, ids)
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
        if source.order is None:
            self.ids = source.indices

    @property
    def sample(self) -> Array:
        return self.source.indptr

    def __getattr__(self, name: str) -> Array:
        if name not in ("indptr", "indices", "order"):
            raise AttributeError(name)
        source, backend = self.source, devices.backend(self.source.indptr)
        arrays = backend.csr_to_csc(source.indptr, source.indices, self.count, source.order)
        self.indptr, self.indices, self.order = arrays
        return getattr(self, name)


class Rulebook(NamedTuple):
    """The kernel map of a convolution: which pairs of sites each tap of the kernel joins.

    Tap `k` has the pairs `indptr[k]:indptr[k + 1]`. Pair `p` carries site `sources[p]`, one of
    `shape[1]`, to site `targets[p]`, one of `shape[0]`. A shift keeps sites in row-major order, so
    both increase strictly within a tap, and the transpose needs no sort.
    """

    indptr: Array
    targets: Array
    sources: Array
    shape: tuple[int, int]

    @property
    def T(self) -> "Rulebook":
        """The same pairs, in the other direction."""
        return Rulebook(self.indptr, self.sources, self.targets, self.shape[::-1])


def is_increasing(indptr: np.ndarray, indices: np.ndarray) -> bool:
    """Whether each of these compressed rows is sorted, with no repeats."""
    count = len(indices) + 1
    rising = allocator(count, False)((count,), BOOL)
    np.greater(indices[1:], indices[:-1], out=rising[1:-1])
    rising[indptr] = True  # both ends are among them
    return bool(np.count_nonzero(rising) == count)
