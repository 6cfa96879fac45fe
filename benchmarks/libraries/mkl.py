"""Intel MKL through sparse_dot_mkl, which works on SciPy's types."""

from dataclasses import replace
from importlib import metadata

import numpy as np
import scipy.sparse as sp

from benchmarks.libraries import MEDIUM_NNZ, Form, Library
from benchmarks.operands import Batch, stacked
from sparsa.bench.mkl import import_binding

_binding = import_binding()
_dot = _binding.dot_product_mkl
_csr, _dense = sp.csr_array.copy, np.asarray

_product = [Form("csr", _dot, (_csr, _dense))]
# The binding sets MKL's transpose flag for a dense left operand; `a.T` on the left is no faster.
_flagged = Form("flag", lambda a, x: _dot(x.T, a).T, (_csr, _dense))
# MKL's transposed SpMM is so slow that transposing anew in every call usually beats it.
_materialised = Form("tocsr", lambda a, x: _dot(a.T.tocsr(), x), (_csr, _dense))

FORMS = {
    "spmv": _product,
    "spmv_t": [_flagged],
    "spmm": _product,
    "spmm_t": [_materialised, replace(_flagged, max_nnz=MEDIUM_NNZ)],
    "spmm_batch": [Form("block diagonal", _dot, (Batch.block_diagonal, stacked))],
    "dense_sparse": [Form("csr", _dot, (_dense, _csr))],
    "spgemm": [Form("csr", lambda a, b: _dot(a, b, reorder_output=True), (_csr, _csr))],
}

_year, _, _update, *_ = _binding.mkl_get_version()
LIBRARY = Library(
    f"{_year}.{_update} (sparse_dot_mkl {metadata.version('sparse_dot_mkl')})",
    FORMS,
    export=lambda result: result,
)
