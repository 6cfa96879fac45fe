"""TensorFlow in eager mode: the CSR operations of `tf.raw_ops`, and `tf.sparse`."""

from operator import mul
from typing import Any

import numpy as np
import scipy.sparse as sp
import tensorflow as tf

from benchmarks.libraries import MEDIUM_NNZ, SMALL_NNZ, Form, Library
from benchmarks.operands import Array, Batch, Result, Triples, stacked
from benchmarks.operations import PERMUTATION, window

_ops = tf.raw_ops
_dense = tf.constant


def _column(x: Array) -> Any:
    return _dense(x[:, None])


def _from_coords(coords: Array, values: Array, shape: tuple[int, ...]) -> Any:
    return tf.SparseTensor(np.ascontiguousarray(coords.T, np.int64), values, shape)


def _coo(a: sp.csr_array) -> Any:
    return _from_coords(np.stack(a.tocoo().coords), a.data, a.shape)


def _compressed(a: Any) -> Any:
    return _ops.SparseTensorToCSRSparseMatrix(
        indices=a.indices, values=a.values, dense_shape=a.dense_shape
    )


def _csr(a: sp.csr_array) -> Any:
    return _compressed(_coo(a))


def _typed_csr(a: sp.csr_array) -> tuple[Any, Any]:
    """A CSR matrix is an opaque handle, so its dtype travels beside it."""
    return _csr(a), tf.as_dtype(a.dtype)


def _tensor(a: Batch) -> Any:
    return _from_coords(a.coords, a.rows.data, a.shape)


def _batch(a: Batch) -> Any:
    return _compressed(_tensor(a))


def _triples(t: Triples) -> Any:
    return _from_coords(t.coords, t.values, t.shape)


def _slice(a: Any) -> Any:
    box = window(a.shape)
    return tf.sparse.slice(
        a, [part.start for part in box], [part.stop - part.start for part in box]
    )


def _spgemm(a: tuple[Any, Any], b: tuple[Any, Any]) -> tuple[Any, Any]:
    return _ops.SparseMatrixSparseMatMul(a=a[0], b=b[0], type=a[1]), a[1]


def _transpose(a: tuple[Any, Any]) -> tuple[Any, Any]:
    return _ops.SparseMatrixTranspose(input=a[0], type=a[1]), a[1]


def _export(result: Any) -> Result:
    if isinstance(result, tf.SparseTensor):
        coords = tuple(result.indices.numpy().T)
        return sp.coo_array(
            (result.values.numpy(), coords), shape=tuple(result.dense_shape.numpy())
        )
    if isinstance(result, tuple):
        handle, dtype = result
        shape = _ops.CSRSparseMatrixToSparseTensor(sparse_matrix=handle, type=dtype).dense_shape
        parts = _ops.CSRSparseMatrixComponents(csr_sparse_matrix=handle, index=0, type=dtype)
        return sp.csr_array(tuple(part.numpy() for part in parts[::-1]), shape=tuple(shape.numpy()))
    array = np.asarray(result)
    return array[:, 0] if array.shape[1:] == (1,) else array


def _csr_product(a: Any, x: Any) -> Any:
    return _ops.SparseMatrixMatMul(a=a, b=x)


def _products(dense: Any, transpose: bool) -> list[Form]:
    def csr(a: Any, x: Any) -> Any:
        return _ops.SparseMatrixMatMul(a=a, b=x, transpose_a=transpose)

    def coo(a: Any, x: Any) -> Any:
        return tf.sparse.sparse_dense_matmul(a, x, adjoint_a=transpose)

    return [Form("csr", csr, (_csr, dense)), Form("coo", coo, (_coo, dense), SMALL_NNZ)]


# It sorts without summing duplicates, which these inputs do not have.
_build = Form("coo", tf.sparse.reorder, (_triples,), MEDIUM_NNZ)

FORMS = {
    "spmv": _products(_column, transpose=False),
    "spmv_t": _products(_column, transpose=True),
    "spmm": _products(_dense, transpose=False),
    "spmm_t": _products(_dense, transpose=True),
    "spmm_batch": [
        Form("csr batch", _csr_product, (_batch, _dense)),
        Form(
            "block diagonal",
            _csr_product,
            (lambda a: _csr(a.block_diagonal()), lambda x: _dense(stacked(x))),
        ),
    ],
    "dense_sparse": [
        Form(
            "csr",
            lambda x, a: _ops.SparseMatrixMatMul(
                a=a, b=x, transpose_a=True, transpose_b=True, transpose_output=True
            ),
            (_dense, _csr),
        ),
        Form("coo", tf.sparse.sparse_dense_matmul, (_dense, _coo), SMALL_NNZ),
    ],
    "spgemm": [Form("csr", _spgemm, (_typed_csr, _typed_csr))],
    # SparseMatrixSoftmax and SparseMatrixAdd have no CPU kernels.
    "softmax": [Form("coo", tf.sparse.softmax, (_coo,))],
    "add": [Form("coo", tf.sparse.add, (_coo, _coo))],
    "transpose": [Form("csr", _transpose, (_typed_csr,))],
    "build": [_build],
    # It ignores absent zeros, which positive values hide.
    "column_max": [Form("coo", lambda a: tf.sparse.reduce_max(a, 0), (_coo,), SMALL_NNZ)],
    "row_sum": [Form("coo", lambda a: tf.sparse.reduce_sum(a, 1), (_coo,), SMALL_NNZ)],
    "row_scale": [Form("coo", mul, (_coo, _dense), MEDIUM_NNZ)],
    "nd_build": [_build],
    "nd_permute": [Form("coo", lambda a: tf.sparse.transpose(a, PERMUTATION), (_tensor,))],
    "nd_add": [Form("coo", tf.sparse.add, (_tensor, _tensor))],
    "nd_reduce": [
        Form(
            "coo",
            lambda a: tf.sparse.reduce_sum(a, 1, output_is_sparse=True),
            (_tensor,),
            MEDIUM_NNZ,
        )
    ],
    "nd_marginal": [Form("coo", lambda a: tf.sparse.reduce_sum(a, (0, 1)), (_tensor,), MEDIUM_NNZ)],
    "nd_slice": [Form("coo", _slice, (_tensor,))],
    "nd_reshape": [Form("coo", lambda a: tf.sparse.reshape(a, (a.shape[0], -1)), (_tensor,))],
}

LIBRARY = Library(tf.__version__, FORMS, _export)
