"""TensorFlow in eager mode: the CSR operations of `tf.raw_ops`, and `tf.sparse`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
import tensorflow as tf

from benchmarks.entries import Array, Dense, Entries, Triples
from benchmarks.table import Case

VERSION, FORMATS, ops = tf.__version__, ("csr", "coo"), tf.raw_ops


def convert(operand: Any, format: str, case: Case) -> Any:
    if isinstance(operand, Dense):  # its products take no vectors
        return tf.constant(operand.array[:, None] if operand.array.ndim == 1 else operand.array)
    if not isinstance(operand, Entries | Triples):
        return tf.as_dtype(operand) if isinstance(operand, np.dtype) else operand
    coords = np.ascontiguousarray(operand.coords.T, np.int64)
    a = tf.SparseTensor(coords, operand.values, operand.shape)
    if format == "coo":
        return a
    parts = {"indices": a.indices, "values": a.values, "dense_shape": a.dense_shape}
    return ops.SparseTensorToCSRSparseMatrix(**parts)


def export(result: Any, case: Case) -> Entries | Array:
    if isinstance(result, tf.SparseTensor):
        return Entries(result.indices.numpy().T, tuple(result.shape), result.values.numpy())
    if result.dtype != tf.variant:
        return np.asarray(result)
    # A CSR matrix is an opaque handle, which does not tell its dtype.
    shape = ops.CSRSparseMatrixToSparseTensor(sparse_matrix=result, type=case.dtype).dense_shape
    parts = ops.CSRSparseMatrixComponents(csr_sparse_matrix=result, index=0, type=case.dtype)
    arrays = tuple(part.numpy() for part in parts[::-1])
    return Entries.of(sp.csr_array(arrays, shape=tuple(shape.numpy())))


def sliced(a: Any, box: Sequence[slice]) -> Any:
    return tf.sparse.slice(a, [x.start for x in box], [x.stop - x.start for x in box])
