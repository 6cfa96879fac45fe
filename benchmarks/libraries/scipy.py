"""scipy.sparse, which has no masked product and no softmax."""

import numpy as np
import scipy
import scipy.sparse as sp

from benchmarks.libraries import Form, Library
from benchmarks.operands import Batch, stacked


def _sorted_product(a: sp.csr_array, b: sp.csr_array) -> sp.csr_array:
    result = a @ b
    result.sort_indices()
    return result


_csr, _dense = sp.csr_array.copy, np.asarray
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
    "spgemm": Form("csr", _sorted_product, (_csr, _csr)),
}

LIBRARY = Library(
    scipy.__version__,
    {operation: [form] for operation, form in FORMS.items()},
    export=lambda result: result,
    first_calls=FORMS | {"spmv_t": _materialised, "spmm_t": _materialised},
)
