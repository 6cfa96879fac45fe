"""TensorFlow's `SparseTensor` and CSR matrices. Numbers cross, but no gradients."""

import contextlib
from typing import Any

import tensorflow as tf

from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes
from sparsa.interop import forms
from sparsa.ops.convert import require_zero_fill
from sparsa.ops.create import from_coords

_CSR_DTYPES = "float32 float64 complex64 complex128"


def read(x: Any, share: bool) -> SparseTensor | None:
    """A `SparseTensor`, a `CSRSparseMatrix`, or the variant that `tf.raw_ops` holds a CSR in."""
    if isinstance(x, tf.Tensor):
        if x.dtype != tf.variant:
            return None
        x = _from_variant(x)
    elif not isinstance(x, tf.SparseTensor):
        x = x.to_sparse_tensor()
    if any(map(tf.is_symbolic_tensor, (x.indices, x.values, x.dense_shape))):
        raise TypeError(
            "asarray: inside tf.function a tensor has no numbers yet; convert it outside"
        )
    coords, values = arrays.as_numpy(x.indices, "asarray").T, arrays.as_array(x.values, "asarray")
    return from_coords(coords, values, x.dense_shape.numpy(), "asarray")


def _from_variant(x: Any) -> Any:
    # A variant does not tell the dtype of its values, except by refusing the others.
    for dtype in _CSR_DTYPES.split():
        with contextlib.suppress(tf.errors.InvalidArgumentError):
            return tf.raw_ops.CSRSparseMatrixToSparseTensor(sparse_matrix=x, type=dtype)
    raise TypeError("asarray: this variant tensor of TensorFlow's does not hold a CSR matrix")


def export(a: SparseTensor, format: str) -> Any:
    """See `SparseTensor.to_tensorflow`."""
    forms.require_format(format, ("coo", "csr"), "to_tensorflow")
    require_zero_fill(a, "to_tensorflow")
    if format == "csr":
        forms.require_dtype(a, _CSR_DTYPES, "to_tensorflow", "TensorFlow's CSR")
    pattern, values = forms.elements(a, "to_tensorflow")
    if format == "csr" and (a.ndim not in (2, 3) or max(pattern.nnz, *a.shape) >= dtypes.INT32_MAX):
        raise ValueError(
            "to_tensorflow: TensorFlow's CSR has two or three axes and 32-bit indices, "
            f"which cannot hold shape {a.shape} with {pattern.nnz:,} entries; use 'coo'"
        )
    x = tf.SparseTensor(forms.owned_coords(pattern, 1), values, a.shape)
    if format == "coo":
        return x
    return tf.raw_ops.SparseTensorToCSRSparseMatrix(
        indices=x.indices, values=x.values, dense_shape=x.dense_shape
    )
