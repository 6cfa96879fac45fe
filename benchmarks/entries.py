"""The neutral types of operands and results, which each adapter converts from and to."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from math import prod
from typing import Any, NamedTuple, TypeAlias

import ml_dtypes  # noqa: F401 (NumPy then knows bfloat16 by name)
import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]

MAX_DENSE_ELEMENTS = 64_000_000
# Copying from a pool is several times cheaper than drawing each operand. The length is prime, so
# that the rows of a dense operand do not repeat.
POOL_LENGTH = 1_000_003


class UnsuitableError(Exception):
    """The case cannot be posed, as when a dense operand would be enormous."""


@dataclass(frozen=True)
class Entries:
    """A sparse tensor, or without `values` a pattern. `coords` is shaped (sparse_ndim, nnz)."""

    coords: Array
    shape: tuple[int, ...]
    values: Any = None
    fill: Any = 0

    @classmethod
    def of(cls, matrix: Any) -> "Entries":
        """The entries of SciPy's array, in the order in which it stores them."""
        entries = (matrix if matrix.format == "coo" else matrix.tocsr()).tocoo(copy=False)
        return cls(np.stack(entries.coords), entries.shape, entries.data)

    @property
    def nnz(self) -> int:
        return self.coords.shape[1]

    @property
    def is_csr(self) -> bool:
        """Whether its users would hold it in compressed rows."""
        return len(self.shape) == len(self.coords) == 2 and self.shape[0] < 2**31

    @cached_property
    def indptr(self) -> Array:
        starts = np.searchsorted(self.coords[0], np.arange(self.shape[0] + 1, dtype=np.int32))
        return starts.astype(self.coords.dtype)

    @property
    def nbytes(self) -> int:
        indices = self.coords[1].nbytes + self.indptr.nbytes if self.is_csr else self.coords.nbytes
        return indices + self.values.nbytes

    def to_scipy(self) -> Any:
        """A copy: CSR for a matrix, and otherwise COO. A pattern holds True."""
        values = np.ones(self.nnz, bool) if self.values is None else self.values
        if self.is_csr:
            result = sp.csr_array((values, self.coords[1], self.indptr), self.shape, copy=True)
        else:
            result = sp.coo_array((values, tuple(self.coords)), self.shape, copy=True)
        result.has_canonical_format = True
        return result

    def to_dense(self, limit: int = MAX_DENSE_ELEMENTS) -> Array:
        if prod(self.shape) > limit:
            raise UnsuitableError(f"shape {self.shape} is too large to be dense")
        result = np.zeros(self.shape, self.values.dtype)
        result[tuple(self.coords)] = self.values
        return result


class Triples(NamedTuple):
    """Distinct entries in no order, as the arguments of a constructor."""

    coords: Array
    values: Array
    shape: tuple[int, ...]


class Dense(NamedTuple):
    """A dense operand of the case's interface. A bare array, such as one of indices, stays NumPy's
    wherever the library takes that."""

    array: Array


class Anew(NamedTuple):
    """An operand that is made again, off the clock, whenever the others are converted."""

    make: Callable[[], Any]


def canonical(coords: Any, shape: tuple[int, ...]) -> Entries:
    """The pattern of these positions, sorted and distinct. `shape` includes any dense axes."""
    coords, lengths = np.asarray(coords), shape[: len(coords)]
    if prod(lengths) < 2**63:
        flat = np.sort(np.ravel_multi_index(coords, lengths))
        coords = np.stack(np.unravel_index(flat[np.diff(flat, prepend=-1) > 0], lengths))
    else:
        coords = coords[:, np.lexsort(coords[::-1])]
        coords = coords[:, np.diff(coords, prepend=-1).any(axis=0)]
    return Entries(coords.astype(np.int32 if max(shape) < 2**31 else np.int64, "C"), shape)


@cache
def _pool(dtype: np.dtype[Any], seed: int) -> Array:
    return np.random.default_rng(seed).uniform(-1, 1, POOL_LENGTH).astype(dtype)


def signed(shape: tuple[int, ...], dtype: DTypeLike, seed: int = 1) -> Array:
    """A C-ordered array of seeded values in [-1, 1]."""
    result = np.empty(prod(shape), dtype)
    for start in range(0, result.size, POOL_LENGTH):
        piece = result[start : start + POOL_LENGTH]
        piece[:] = _pool(result.dtype, seed)[: piece.size]
    return result.reshape(shape)
