"""SuiteSparse:GraphBLAS through python-graphblas.

It defers work, sorting included, so every formulation ends by waiting for its result.
"""

from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import graphblas as gb
import numpy as np
import scipy.sparse as sp

from benchmarks.libraries import SMALL_NNZ, Form, Library
from benchmarks.operands import Array, Triples, stacked


def _csr(a: sp.csr_array) -> Any:
    return gb.Matrix.ss.import_csr(
        nrows=a.shape[0],
        ncols=a.shape[1],
        indptr=a.indptr,
        col_indices=a.indices,
        values=a.data,
        sorted_cols=True,
    )


def _dense(x: Array) -> Any:
    return gb.Vector.ss.import_full(x) if x.ndim == 1 else gb.Matrix.ss.import_fullr(x)


def _finish(expression: Any, mask: Any = None) -> Any:
    result = expression.new(mask=mask)
    result.wait()
    return result


def _accumulate(expression: Any) -> Any:
    """Adding into a full result lets GraphBLAS skip working out which entries exist."""
    result = _dense_zeros(expression.shape, expression.dtype)
    result(accum=gb.binary.plus) << expression
    result.wait()
    return result


def _dense_zeros(shape: tuple[int, ...], dtype: Any) -> Any:
    kind = gb.Vector if len(shape) == 1 else gb.Matrix
    return kind.from_scalar(0, *shape, dtype=dtype)


def _products(express: Callable[[Any, Any], Any], *converters: Callable[[Any], Any]) -> list[Form]:
    """Dense results come in a list, which tells `_export` that absent entries are zeros."""
    return [
        Form("accumulate", lambda a, b: [_accumulate(express(a, b))], converters),
        Form("new", lambda a, b: [_finish(express(a, b))], converters, SMALL_NNZ),
    ]


def _triples(t: Triples) -> tuple[Any, ...]:
    return *t.coords.astype(np.uint64), t.values, t.shape


def _build(triples: tuple[Any, ...]) -> Any:
    *arrays, (height, width) = triples
    result = gb.Matrix.from_coo(*arrays, nrows=height, ncols=width, dup_op=gb.binary.plus)
    result.wait()
    return result


def _export(result: Any) -> Array | sp.csr_array:
    if isinstance(result, list):
        return np.asarray(result[0].to_dense(fill_value=0, dtype=result[0].dtype))
    parts = result.ss.export("csr", give_ownership=True)
    values = np.broadcast_to(parts["values"], parts["col_indices"].shape)
    arrays = (values, parts["col_indices"].view(np.int64), parts["indptr"].view(np.int64))
    return sp.csr_array(arrays, shape=(parts["nrows"], parts["ncols"]))


FORMS = {
    "spmv": _products(lambda a, x: a.mxv(x), _csr, _dense),
    "spmv_t": _products(lambda a, x: a.T.mxv(x), _csr, _dense),
    "spmm": _products(lambda a, x: a.mxm(x), _csr, _dense),
    "spmm_t": _products(lambda a, x: a.T.mxm(x), _csr, _dense),
    "spmm_batch": _products(
        lambda a, x: a.mxm(x), lambda a: _csr(a.block_diagonal()), lambda x: _dense(stacked(x))
    ),
    "dense_sparse": _products(lambda x, a: x.mxm(a), _dense, _csr),
    "sddmm": [Form("masked", lambda a, x, y: _finish(x.mxm(y.T), a.S), (_csr, _dense, _dense))],
    "spgemm": [Form("csr", lambda a, b: _finish(a.mxm(b)), (_csr, _csr))],
    "add": [Form("csr", lambda a, b: _finish(a.ewise_add(b, gb.monoid.plus)), (_csr, _csr))],
    "multiply": [Form("csr", lambda a, b: _finish(a.ewise_mult(b, gb.binary.times)), (_csr, _csr))],
    "transpose": [Form("csr", lambda a: _finish(a.T), (_csr,))],
    "build": [Form("coo", _build, (_triples,))],
    "column_max": [Form("csr", lambda a: [_finish(a.reduce_columnwise(gb.monoid.max))], (_csr,))],
    "row_sum": [Form("csr", lambda a: [_finish(a.reduce_rowwise(gb.monoid.plus))], (_csr,))],
    "row_scale": [
        Form("diagonal", lambda a, x: _finish(x.diag().mxm(a)), (_csr, lambda x: _dense(x[:, 0])))
    ],
    "row_gather": [Form("csr", lambda a, rows: _finish(a[rows, :]), (_csr, np.asarray))],
    "submatrix": [Form("csr", lambda a, rows: _finish(a[rows, rows]), (_csr, np.asarray))],
}

LIBRARY = Library(
    f"{version('suitesparse-graphblas')} (python-graphblas {gb.__version__})", FORMS, _export
)
