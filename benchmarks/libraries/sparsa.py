"""sparsa, called as a user writes it."""

from importlib.metadata import version
from operator import add, attrgetter, getitem, mul
from pathlib import Path
from typing import Any

import numpy as np

import sparsa
from benchmarks.libraries import Form, Library
from benchmarks.operands import Batch, File, Result
from benchmarks.operations import PERMUTATION, TOP_K, window


def _batch(a: Batch) -> Any:
    return sparsa.coo(a.coords, a.rows.data, a.shape)


def _written(path: Path, a: Any) -> Path:
    sparsa.save(path, a)
    return path


def _export(result: Any) -> Result:
    return result if isinstance(result, np.ndarray) else result.to_scipy()


_matrix, _dense = sparsa.asarray, np.asarray
_path = attrgetter("path")
_build = Form("coo", lambda t: sparsa.coo(t.coords, t.values, t.shape), (lambda t: t,))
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
    "add": Form("a + b", add, (_matrix, _matrix)),
    "multiply": Form("a * b", mul, (_matrix, _matrix)),
    # Not `a.T`, which is a view.
    "transpose": Form("transpose", sparsa.transpose, (_matrix,)),
    "build": _build,
    "column_max": Form("max", lambda a: a.max(axis=0), (_matrix,)),
    "row_sum": Form("sum", lambda a: a.sum(axis=1), (_matrix,)),
    "row_scale": Form("a * x", mul, (_matrix, _dense)),
    "row_gather": Form("a[rows]", getitem, (_matrix, _dense)),
    "submatrix": Form("a[rows][:, rows]", lambda a, rows: a[rows][:, rows], (_matrix, _dense)),
    "topk": Form("matmul_topk", lambda a, b: sparsa.matmul_topk(a, b, TOP_K), (_matrix, _matrix)),
    "nd_build": _build,
    "nd_permute": Form("transpose", lambda a: a.transpose(PERMUTATION), (_batch,)),
    "nd_add": Form("a + b", add, (_batch, _batch)),
    "nd_reduce": Form("sum", lambda a: a.sum(axis=1), (_batch,)),
    "nd_marginal": Form("sum", lambda a: a.sum(axis=(0, 1)), (_batch,)),
    "nd_slice": Form("a[key]", lambda a: a[window(a.shape)], (_batch,)),
    "nd_reshape": Form("reshape", lambda a: a.reshape(a.shape[0], -1), (_batch,)),
    "mttkrp": Form(
        "einsum", lambda *x: sparsa.einsum("ijk,jr,kr->ir", *x), (_batch, _dense, _dense)
    ),
    "load": Form("load", sparsa.load, (_path,)),
    "save": Form("save", _written, (File.vacated, _matrix)),
    "overwrite": Form("save", _written, (_path, _matrix)),
}

LIBRARY = Library(
    f"{version('sparsa')} (Numba {version('numba')})",
    {operation: [form] for operation, form in FORMS.items()},
    _export,
    first_calls=FORMS,
    release_memory=sparsa.release_memory,
)
