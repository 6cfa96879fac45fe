"""Paddle's sparse COO and CSR tensors. Numbers cross, but no gradients."""

from typing import Any

import numpy as np
import paddle

from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays
from sparsa.interop import forms
from sparsa.ops.convert import require_zero_fill, resplit, to_batched_csr
from sparsa.ops.create import from_coords, from_rows, zeros
from sparsa.ops.views import note_sharing

_COO_DTYPES = "uint8 int16 int32 int64 float16 float32 float64 complex64 complex128"
_DTYPES = {"coo": _COO_DTYPES, "csr": f"bool int8 {_COO_DTYPES}"}


def read(x: Any, share: bool) -> SparseTensor | None:
    """A COO tensor, hybrid or not, or a CSR matrix or batch."""
    if x.dtype == paddle.bfloat16:
        raise TypeError("asarray: Paddle hands over bfloat16 as integers; cast it to float32 first")
    if not x.is_sparse():
        return None
    values, shape = arrays.as_array(_array(x.values()), "asarray"), tuple(x.shape)
    if x.is_sparse_coo():
        a = from_coords(_array(x.indices()), values, shape, "asarray")
    elif len(values):
        a = from_rows(_array(x.crows()), _array(x.cols()), values, shape, "asarray")
    else:  # `to_sparse_csr` then leaves `crows` uninitialised
        a = zeros(shape, values.dtype)
    return forms.taken_from(x, values, a, share)


def _array(x: Any) -> np.ndarray:
    """The same memory, for a tensor on the CPU."""
    return np.from_dlpack(x.detach().cpu())


def export(a: SparseTensor, format: str, share: bool) -> Any:
    """See `SparseTensor.to_paddle`."""
    forms.require_format(format, _DTYPES, "to_paddle")
    require_zero_fill(a, "to_paddle")
    forms.require_dtype(a, _DTYPES[format], "to_paddle", f"Paddle's {format.upper()}")
    forms.require_countable(a, "to_paddle")
    if not (a.ndim in (2, 3) if format == "csr" else a.ndim):
        raise ValueError(
            f"to_paddle: the shape is {a.shape}, but Paddle's CSR has two or three axes, "
            "and its COO at least one"
        )
    split = a.ndim if format == "csr" else max(a.sparse_ndim, 1)
    pattern, values = resplit(a if share else a.copy(), split)._parts()
    values = forms.writable(values, "to_paddle")
    held, shape = paddle.from_dlpack(values), list(a.shape)
    if format == "csr":
        _, indptr, indices, _ = to_batched_csr(SparseTensor._from_parts(pattern, values))
        result = paddle.sparse.sparse_csr_tensor(_indices(indptr), _indices(indices), held, shape)
    elif not pattern.nnz:  # the public constructor takes the largest of no indices, and fails
        result = paddle._C_ops.sparse_sparse_coo_tensor(held, _indices(pattern.coords), shape)
    else:
        result = paddle.sparse.sparse_coo_tensor(_indices(pattern.coords), held, shape)
    note_sharing(a, result, values)
    return result


def _indices(indices: np.ndarray) -> Any:
    return paddle.from_dlpack(arrays.owned(indices))
