"""scipy.sparse, in CSR for matrices and COO for the rest, with the idioms of those who know it."""

from typing import Any

import numpy as np
import scipy
import scipy.io
import scipy.sparse as sp

from benchmarks.entries import Array, Dense, Entries, UnsuitableError
from benchmarks.table import Case

VERSION, FORMATS, xp = scipy.__version__, ("csr or coo",), np


def convert(operand: Any, format: str, case: Case) -> Any:
    if not isinstance(operand, Entries):
        return operand.array if isinstance(operand, Dense) else operand
    if operand.values.ndim > 1:
        raise UnsuitableError("SciPy has no dense axes")
    return operand.to_scipy()


def export(result: Any, case: Case) -> Entries:
    return Entries.of(result)


def in_order(a: Any) -> Any:
    """`a` with its entries sorted by row and distinct, as sparsa's always are."""
    a = a if a.format == "coo" else a.tocsr()
    a.sum_duplicates()
    return a


def sorted_rows(a: Any) -> Any:
    """CSR that has no duplicates, with the columns of each row sorted in place."""
    a.sort_indices()
    return a


def from_triples(coords: Array, values: Array, shape: tuple[int, ...]) -> sp.coo_array:
    return sp.coo_array((values, tuple(coords)), shape=shape)


def holding(a: Any, data: Array) -> Any:
    """`a` with other values, and its indices shared."""
    parts = (data, a.indices, a.indptr) if a.format == "csr" else (data, a.coords)
    return type(a)(parts, shape=a.shape)


def each(a: sp.csr_array, x: Array) -> Array:
    """The number of its row, at each entry."""
    return np.repeat(x, np.diff(a.indptr))


def by_rows(ufunc: np.ufunc, a: sp.csr_array, data: Array) -> Array:
    """`ufunc` over the entries of each row, and 0 for an empty one."""
    (occupied,) = np.nonzero(np.diff(a.indptr))
    reduced = ufunc.reduceat(data, a.indptr[occupied])
    result = np.zeros(a.shape[0], reduced.dtype)
    result[occupied] = reduced
    return result


def sums(a: Any, axis: int) -> Array:
    """The sums of a matrix, as a product."""
    ones = np.ones(a.shape[axis], a.dtype)
    return a @ ones if axis else ones @ a


def variance(a: Any, axis: int) -> Array:
    """In one pass, which is the fastest way and cancels where the mean is large."""
    mean, square = (sums(x, axis) / a.shape[axis] for x in (a, holding(a, a.data * a.data)))
    return square - mean * mean


def row_softmax(a: sp.csr_array) -> Any:
    weights = np.exp(a.data - each(a, by_rows(np.maximum, a, a.data)))
    return holding(a, weights / each(a, by_rows(np.add, a, weights)))


def column_max(a: sp.csr_array) -> Array:
    result = np.full(a.shape[1], -np.inf, a.dtype)
    np.maximum.at(result, a.indices, a.data)
    has_zeros = np.bincount(a.indices, minlength=a.shape[1]) < a.shape[0]
    return np.maximum(result, 0, out=result, where=has_zeros)


def sddmm(a: sp.csr_array, x: Array, y: Array) -> sp.csr_array:
    """`x @ y.T` at the entries of `a`."""
    left = np.repeat(x, np.diff(a.indptr), axis=0)
    return holding(a, np.einsum("pk,pk->p", left, y.take(a.indices, axis=0)))


def mttkrp(a: sp.coo_array, axis: int, *factors: Array) -> Array:
    """Gather and multiply the rows of the factors, and add them up by a sparse product."""
    coords = a.coords[:axis] + a.coords[axis + 1 :]
    terms, *others = (x.take(places, axis=0) for x, places in zip(factors, coords, strict=True))
    for rows in others:
        terms *= rows
    shape = a.shape[axis], a.nnz
    if axis:
        return sp.csc_array((a.data, a.coords[axis], np.arange(a.nnz + 1)), shape) @ terms
    indptr = np.searchsorted(a.coords[0], np.arange(a.shape[0] + 1))
    return sp.csr_array((a.data, np.arange(a.nnz), indptr), shape) @ terms
