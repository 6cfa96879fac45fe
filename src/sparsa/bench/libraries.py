"""The matrix product as a user of each library writes it. A library is imported when asked for."""

import operator
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

import sparsa
from sparsa.bench.mkl import import_binding
from sparsa.core.tensor import SparseTensor


class Library(NamedTuple):
    """`sparse`, `dense` and `export` convert off the clock; `export` to anything sparsa takes."""

    sparse: Callable[[SparseTensor], Any]
    dense: Callable[[np.ndarray], Any] = np.asarray
    times_dense: Callable[[Any, Any], Any] = operator.matmul
    transposed: Callable[[Any, Any], Any] = lambda a, x: a.T @ x
    times_sparse: Callable[[Any, Any], Any] = operator.matmul
    export: Callable[[Any], Any] = lambda result: result


def _torch(dtype: np.dtype) -> Library:
    import torch

    def sparse(a: SparseTensor) -> Any:
        # Not `to_torch`: narrow indices are what the MKL inside PyTorch takes.
        x = a.to_scipy("csr")
        indptr, indices, values = map(torch.tensor, (x.indptr, x.indices, x.data))
        return torch.sparse_csr_tensor(indptr, indices, values, a.shape)

    return Library(sparse, torch.tensor, transposed=lambda a, x: a.t() @ x)


def _mkl(dtype: np.dtype) -> Library:
    dot = import_binding().dot_product_mkl
    return Library(SparseTensor.to_scipy, np.asarray, dot, lambda a, x: dot(x.T, a).T, dot)


def _tensorflow(dtype: np.dtype) -> Library:
    import tensorflow as tf

    ops = tf.raw_ops
    return Library(
        lambda a: a.to_tensorflow("csr"),
        lambda x: tf.constant(x.reshape(len(x), -1)),
        lambda a, x: ops.SparseMatrixMatMul(a=a, b=x),
        lambda a, x: ops.SparseMatrixMatMul(a=a, b=x, transpose_a=True),
        lambda a, b: ops.SparseMatrixSparseMatMul(a=a, b=b, type=dtype),
    )


def _graphblas(dtype: np.dtype) -> Library:
    import graphblas as gb

    def product(a: Any, b: Any) -> Any:
        return (a @ b).new().wait()  # it would otherwise put off part of the work

    return Library(
        lambda a: gb.io.from_scipy_sparse(a.to_scipy("csr")),
        lambda x: (gb.Vector if x.ndim == 1 else gb.Matrix).from_dense(x),
        product,
        lambda a, x: product(a.T, x),
        product,
        lambda x: x.to_dense(0) if x.ndim == 1 else gb.io.to_scipy_sparse(x),
    )


# For each library, the module that shows that it is installed, and its products in a dtype.
LIBRARIES: dict[str, tuple[str, Callable[[np.dtype], Library]]] = {
    "sparsa": ("sparsa", lambda _: Library(sparsa.asarray)),
    "scipy": ("scipy", lambda _: Library(SparseTensor.to_scipy)),
    "torch": ("torch", _torch),
    "mkl": ("sparse_dot_mkl", _mkl),
    "tensorflow": ("tensorflow", _tensorflow),
    "graphblas": ("graphblas", _graphblas),
    "pydata": ("sparse", lambda _: Library(lambda a: a.to_pydata("gcxs"))),
}
SUBJECT, *PEERS = LIBRARIES


def is_installed(name: str) -> bool:
    """Whether the library `name` can be found, without importing it."""
    spec = find_spec(LIBRARIES[name][0])
    return spec is not None and spec.origin is not None  # a mere folder of that name has no origin
