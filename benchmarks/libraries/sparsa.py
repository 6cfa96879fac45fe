"""sparsa, called as a user writes it."""

from importlib.metadata import version
from typing import Any

import numpy as np
import scipy.sparse as sp

import sparsa
from benchmarks.libraries import Form, Library
from benchmarks.operands import Array, Batch


def _batch(a: Batch) -> Any:
    return sparsa.coo(a.coords, a.rows.data, a.shape)


def _export(result: Any) -> Array | sp.csr_array:
    return result if isinstance(result, np.ndarray) else result.to_scipy().tocsr()


_matrix, _dense = sparsa.asarray, np.asarray
_product = Form("a @ x", lambda a, x: a @ x, (_matrix, _dense))
_transposed = Form("a.T @ x", lambda a, x: a.T @ x, (_matrix, _dense))

FORMS = {
    "spmv": _product,
    "spmv_t": _transposed,
    "spmm": _product,
    "spmm_t": _transposed,
    "spmm_batch": Form("a @ x", lambda a, x: a @ x, (_batch, _dense)),
    "dense_sparse": Form("x @ a", lambda x, a: x @ a, (_dense, _matrix)),
    "sddmm": Form(
        "matmul", lambda a, x, y: sparsa.matmul(x, y.T, mask=a), (_matrix, _dense, _dense)
    ),
    "spgemm": Form("a @ b", lambda a, b: a @ b, (_matrix, _matrix)),
    "softmax": Form("softmax", lambda a: sparsa.softmax(a), (_matrix,)),
}

LIBRARY = Library(
    f"{version('sparsa')} (Numba {version('numba')})",
    {operation: [form] for operation, form in FORMS.items()},
    _export,
    first_calls=FORMS,
    release_memory=sparsa.release_memory,
)
