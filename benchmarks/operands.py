"""The neutral operands that each library converts to its own types, and their seeded values."""

from dataclasses import dataclass
from functools import cache
from math import prod
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]

# Copying from a pool is several times cheaper than drawing each operand. The length is prime, so
# that the rows of a dense operand do not repeat.
POOL_LENGTH = 1_000_003


@dataclass(frozen=True)
class Batch:
    """A ragged batch of matrices, held as one CSR matrix of `shape[0] * shape[1]` rows."""

    rows: sp.csr_array
    shape: tuple[int, ...]

    @property
    def nnz(self) -> int:
        return int(self.rows.nnz)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.rows.dtype)

    @property
    def coords(self) -> Array:
        """The stored positions, shaped (3, nnz)."""
        flat_rows, columns = self.rows.tocoo().coords
        return np.stack([*np.divmod(flat_rows, self.shape[1]), columns])

    def block_diagonal(self) -> sp.csr_array:
        count, height, width = self.shape
        batches, _, columns = self.coords
        arrays = (self.rows.data, batches * width + columns, self.rows.indptr)
        return sp.csr_array(arrays, shape=(count * height, count * width), copy=True)


Sparse: TypeAlias = sp.csr_array | Batch
Operand: TypeAlias = Sparse | Array


@cache
def _pool(dtype: np.dtype[Any], seed: int) -> Array:
    return np.random.default_rng(seed).uniform(-1, 1, POOL_LENGTH).astype(dtype)


def dense(shape: tuple[int, ...], dtype: DTypeLike, seed: int = 1) -> Array:
    """A C-ordered array of values in [-1, 1]."""
    result = np.empty(prod(shape), dtype)
    for start in range(0, result.size, POOL_LENGTH):
        piece = result[start : start + POOL_LENGTH]
        piece[:] = _pool(result.dtype, seed)[: piece.size]
    return result.reshape(shape)


def _with_values(a: Sparse, values: Array) -> Sparse:
    rows = a.rows if isinstance(a, Batch) else a
    result = sp.csr_array((values, rows.indices, rows.indptr), shape=rows.shape)
    return Batch(result, a.shape) if isinstance(a, Batch) else result


def with_random_values(pattern: Sparse, dtype: DTypeLike) -> Sparse:
    """Positive values on `pattern`: SciPy drops the entries of a product that cancel."""
    return _with_values(pattern, dense((pattern.nnz,), dtype, seed=0) + 1.25)


def as_float64(operand: Operand) -> Operand:
    if isinstance(operand, Batch):
        return _with_values(operand, operand.rows.data.astype(np.float64))
    return operand.astype(np.float64, copy=False)


def stacked(x: Array) -> Array:
    """A dense batch as the one matrix that `Batch.block_diagonal` multiplies."""
    return x.reshape(-1, x.shape[-1])


def nbytes(operand: Operand) -> int:
    if isinstance(operand, Batch):
        return nbytes(operand.rows)
    if isinstance(operand, np.ndarray):
        return operand.nbytes
    return int(operand.data.nbytes + operand.indices.nbytes + operand.indptr.nbytes)
