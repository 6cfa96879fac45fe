"""scipy.sparse, which has no masked product and no softmax."""

from operator import add, attrgetter, getitem, mul
from pathlib import Path

import numpy as np
import scipy
import scipy.io
import scipy.sparse as sp

from benchmarks.libraries import Form, Library
from benchmarks.operands import Array, Batch, File, Triples, read, stacked
from benchmarks.operations import PERMUTATION, window


def _sorted(a: sp.csr_array) -> sp.csr_array:
    a.sort_indices()
    return a


def _canonical(a: sp.coo_array) -> sp.coo_array:
    a.sum_duplicates()
    return a


def _entries(triples: Triples) -> sp.coo_array:
    return sp.coo_array((triples.values, tuple(triples.coords)), shape=triples.shape)


def _scaled_values(a: sp.csr_array, x: Array) -> sp.csr_array:
    values = a.data * np.repeat(x[:, 0], np.diff(a.indptr))
    return sp.csr_array((values, a.indices, a.indptr), shape=a.shape)


def _scattered_max(a: sp.csr_array) -> Array:
    result = np.full(a.shape[1], -np.inf, a.dtype)
    np.maximum.at(result, a.indices, a.data)
    has_zeros = np.bincount(a.indices, minlength=a.shape[1]) < a.shape[0]
    return np.maximum(result, 0, out=result, where=has_zeros)


def _counted_marginal(a: sp.coo_array) -> Array:
    return np.bincount(a.coords[2], a.data, a.shape[2]).astype(a.dtype, copy=False)


def _sum_of_middle_axis(a: sp.coo_array) -> sp.csr_array:
    # `a.sum(axis=1)` is dense, which most inputs have no room for.
    return sp.csr_array((a.data, a.coords[::2]), shape=a.shape[::2])


def _mttkrp(a: sp.coo_array, b: Array, c: Array) -> Array:
    i, j, k = a.coords
    indptr = np.searchsorted(i, np.arange(a.shape[0] + 1))
    sums = sp.csr_array((a.data, np.arange(a.nnz), indptr), shape=(a.shape[0], a.nnz))
    terms = b.take(j, axis=0)
    terms *= c.take(k, axis=0)
    return np.asarray(sums @ terms)


def _written(path: Path, a: sp.csr_array) -> Path:
    scipy.io.mmwrite(path, a, symmetry="general")  # or it would first look for a symmetry
    return path


_csr, _dense = sp.csr_array.copy, np.asarray
_coo, _path = Batch.tocoo, attrgetter("path")
_product = Form("csr", lambda a, x: a @ x, (_csr, _dense))
_transposed = Form("csr", lambda a, x: a.T @ x, (_csr, _dense))
_materialised = Form("tocsr", lambda a, x: a.T.tocsr() @ x, (_csr, _dense))

FORMS = {
    "spmv": _product,
    "spmv_t": _transposed,
    "spmm": _product,
    "spmm_t": _transposed,
    "spmm_batch": Form("block diagonal", lambda a, x: a @ x, (Batch.block_diagonal, stacked)),
    "dense_sparse": Form("csr", lambda x, a: x @ a, (_dense, _csr)),
    "spgemm": Form("csr", lambda a, b: _sorted(a @ b), (_csr, _csr)),
    "add": Form("csr", add, (_csr, _csr)),
    "multiply": Form("csr", mul, (_csr, _csr)),
    "transpose": Form("csr", lambda a: a.T.tocsr(), (_csr,)),
    "build": Form("csr", lambda t: _entries(t).tocsr(), (lambda t: t,)),
    "column_max": Form("csr", lambda a: a.max(axis=0).toarray(), (_csr,)),
    "row_sum": Form("csr", lambda a: a.sum(axis=1), (_csr,)),
    "row_scale": Form("csr", mul, (_csr, _dense)),
    "row_gather": Form("csr", getitem, (_csr, _dense)),
    "submatrix": Form("csr", lambda a, rows: _sorted(a[rows][:, rows]), (_csr, _dense)),
    "nd_build": Form("coo", lambda t: _canonical(_entries(t)), (lambda t: t,)),
    "nd_permute": Form("coo", lambda a: _canonical(a.transpose(PERMUTATION)), (_coo,)),
    "nd_add": Form("coo", lambda a, b: _canonical(a + b), (_coo, _coo)),
    "nd_reduce": Form("coordinates", _sum_of_middle_axis, (_coo,)),
    "nd_marginal": Form("coo", lambda a: a.sum(axis=(0, 1)), (_coo,)),
    "nd_slice": Form("coo", lambda a: a[window(a.shape)], (_coo,)),
    "nd_reshape": Form("coo", lambda a: a.reshape(a.shape[0], -1), (_coo,)),
    "mttkrp": Form("gather", _mttkrp, (_coo, _dense, _dense)),
    "load": Form("mmread", read, (_path,)),
    "save": Form("mmwrite", _written, (File.vacated, _csr)),
    "overwrite": Form("mmwrite", _written, (_path, _csr)),
}
# What those who know SciPy's arrays write instead.
IDIOMS = {
    "column_max": [Form("maximum.at", _scattered_max, (_csr,))],
    "row_sum": [Form("product", lambda a: a @ np.ones(a.shape[1], a.dtype), (_csr,))],
    "row_scale": [Form("values", _scaled_values, (_csr, _dense))],
    "nd_marginal": [Form("bincount", _counted_marginal, (_coo,))],
}

LIBRARY = Library(
    scipy.__version__,
    {operation: [form, *IDIOMS.get(operation, ())] for operation, form in FORMS.items()},
    export=lambda result: result,
    first_calls=FORMS | {"spmv_t": _materialised, "spmm_t": _materialised},
)
