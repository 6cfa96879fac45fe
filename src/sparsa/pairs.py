"""The neighbour map of a convolution."""

from typing import NamedTuple

from sparsa.arrays import Array


class Pairs(NamedTuple):
    """Which site each tap of a kernel joins to which.

    Tap `k` has the pairs `indptr[k]:indptr[k + 1]`. Pair `p` carries site `sources[p]`, one of
    `shape[1]`, to site `targets[p]`, one of `shape[0]`. A shift keeps sites in row-major order, so
    both increase strictly within a tap, and the transpose needs no sort.
    """

    indptr: Array
    targets: Array
    sources: Array
    shape: tuple[int, int]

    @property
    def T(self) -> "Pairs":
        """The same pairs, in the other direction."""
        return Pairs(self.indptr, self.sources, self.targets, self.shape[::-1])
