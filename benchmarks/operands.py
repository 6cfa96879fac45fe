"""The neutral operands that each library converts to its own types, and their seeded values."""

from dataclasses import dataclass
from functools import cache, cached_property
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import numpy as np
import scipy.io
import scipy.sparse as sp
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]

# Copying from a pool is several times cheaper than drawing each operand. The length is prime, so
# that the rows of a dense operand do not repeat.
POOL_LENGTH = 1_000_003


@dataclass(frozen=True)
class Batch:
    """A tensor of three axes, held as one CSR matrix of `shape[0] * shape[1]` rows."""

    rows: sp.csr_array
    shape: tuple[int, ...]

    @property
    def nnz(self) -> int:
        return int(self.rows.nnz)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.rows.dtype)

    @cached_property
    def coords(self) -> Array:
        """The stored positions, shaped (3, nnz)."""
        flat_rows, columns = self.rows.tocoo().coords
        return np.stack([*np.divmod(flat_rows, self.shape[1]), columns])

    def tocoo(self) -> sp.coo_array:
        result = sp.coo_array((self.rows.data, tuple(self.coords)), shape=self.shape)
        result.has_canonical_format = True
        return result

    def block_diagonal(self) -> sp.csr_array:
        count, height, width = self.shape
        batches, _, columns = self.coords
        arrays = (self.rows.data, batches * width + columns, self.rows.indptr)
        return sp.csr_array(arrays, shape=(count * height, count * width), copy=True)


@dataclass(frozen=True)
class Triples:
    """Distinct entries in no order. `coords` is shaped (ndim, nnz)."""

    coords: Array
    values: Array
    shape: tuple[int, ...]


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory()


@dataclass(frozen=True)
class File:
    """A Matrix Market file that holds `matrix`, or that is yet to be written."""

    matrix: sp.csr_array | None = None

    @cached_property
    def path(self) -> Path:
        path = Path(_scratch().name, "output.mtx" if self.matrix is None else "input.mtx")
        if self.matrix is not None:
            scipy.io.mmwrite(path, self.matrix, symmetry="general")
        return path

    def vacated(self) -> Path:
        """The path, with no file there."""
        self.path.unlink(missing_ok=True)
        return self.path


class Outputs(tuple[Any, ...]):
    """The several results of one call, each of which is checked."""


Sparse: TypeAlias = sp.csr_array | Batch
Operand: TypeAlias = Sparse | Array | Triples | File
Result: TypeAlias = Array | sp.csr_array | sp.coo_array


def outputs(result: Any) -> Outputs:
    return result if isinstance(result, Outputs) else Outputs([result])


def read(path: Path) -> sp.csr_array:
    return scipy.io.mmread(path, spmatrix=False).tocsr()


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


def neighbour(a: Sparse) -> Sparse:
    """`a` with about half of its entries moved one column on, so that the two overlap in part."""
    rows = a.rows if isinstance(a, Batch) else a
    indices = rows.indices + (dense((a.nnz,), np.float32, seed=4) > 0)
    arrays = (dense((a.nnz,), a.dtype) + 1.25, indices.clip(max=a.shape[-1] - 1), rows.indptr)
    result = sp.csr_array(arrays, shape=rows.shape, copy=True)
    result.sum_duplicates()
    return Batch(result, a.shape) if isinstance(a, Batch) else result


def shuffled(a: Sparse) -> Triples:
    entries, order = a.tocoo(), np.random.default_rng(0).permutation(a.nnz)
    return Triples(np.stack([axis[order] for axis in entries.coords]), entries.data[order], a.shape)


def as_float64(operand: Operand) -> Operand:
    if isinstance(operand, Triples | File) or operand.dtype.kind != "f":
        return operand
    if isinstance(operand, Batch):
        return _with_values(operand, operand.rows.data.astype(np.float64))
    return operand.astype(np.float64, copy=False)


def stacked(x: Array) -> Array:
    """A dense batch as the one matrix that `Batch.block_diagonal` multiplies."""
    return x.reshape(-1, x.shape[-1])


def nbytes(operand: Operand | Result) -> int:
    if isinstance(operand, File):
        return 0  # it is not in memory
    if isinstance(operand, Triples):
        return operand.coords.nbytes + operand.values.nbytes
    if isinstance(operand, sp.coo_array):
        return sum(array.nbytes for array in (operand.data, *operand.coords))
    if isinstance(operand, Batch):
        return nbytes(operand.rows)
    if isinstance(operand, np.ndarray):
        return operand.nbytes
    return int(operand.data.nbytes + operand.indices.nbytes + operand.indptr.nbytes)
