"""torch.sparse on the CPU. Its batched CSR cannot hold a ragged batch."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from benchmarks.libraries import MEDIUM_NNZ, SMALL_NNZ, Form, Library
from benchmarks.operands import Array, Batch, stacked


def _dense(x: Array) -> torch.Tensor:
    # A copy, to get the alignment of PyTorch's own allocator.
    return torch.tensor(x)


def _csr(a: sp.csr_array) -> torch.Tensor:
    # The indices stay int32, which is what the MKL inside PyTorch takes.
    return torch.sparse_csr_tensor(_dense(a.indptr), _dense(a.indices), _dense(a.data), a.shape)


def _from_coords(coords: Array, values: Array, shape: tuple[int, ...]) -> torch.Tensor:
    indices = torch.tensor(coords, dtype=torch.int64)
    return torch.sparse_coo_tensor(indices, _dense(values), shape, is_coalesced=True)


def _coo(a: sp.csr_array) -> torch.Tensor:
    return _from_coords(np.stack(a.tocoo().coords), a.data, a.shape)


def _batch(a: Batch) -> torch.Tensor:
    return _from_coords(a.coords, a.rows.data, a.shape)


def _export(result: torch.Tensor) -> Array | sp.csr_array:
    if result.layout == torch.strided:
        return result.numpy()
    if result.layout == torch.sparse_coo:
        result = result.to_sparse_csr()
    arrays = (result.values(), result.col_indices(), result.crow_indices())
    height, width = result.shape
    return sp.csr_array(tuple(array.numpy() for array in arrays), shape=(height, width))


def _sorted_product(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    # The CSR product leaves columns unsorted and PyTorch cannot sort them; SciPy can, in place.
    result = _export(a @ b)
    assert not isinstance(result, np.ndarray)
    result.sort_indices()
    indptr, indices, values = map(torch.from_numpy, (result.indptr, result.indices, result.data))
    return torch.sparse_csr_tensor(indptr, indices, values, result.shape)


def _sum_reduced(a: torch.Tensor, x: torch.Tensor) -> Any:
    # With a reduction named, PyTorch runs a kernel of its own instead of MKL's.
    return torch.sparse.mm(a, x, "sum")


def _block_diagonal(a: Batch) -> torch.Tensor:
    return _csr(a.block_diagonal())


def _stacked(x: Array) -> torch.Tensor:
    return _dense(stacked(x))


def _transposed(max_nnz: int) -> list[Form]:
    return [
        Form("csc view", lambda a, x: a.t() @ x, (_csr, _dense), max_nnz),
        Form("coo", lambda a, x: a.t() @ x, (_coo, _dense), SMALL_NNZ),
    ]


FORMS = {
    "spmv": [Form("csr", torch.mv, (_csr, _dense))],
    "spmv_t": _transposed(SMALL_NNZ),
    "spmm": [Form("csr", torch.mm, (_csr, _dense)), Form("reduce", _sum_reduced, (_csr, _dense))],
    "spmm_t": _transposed(MEDIUM_NNZ),
    "spmm_batch": [
        Form("block diagonal", torch.mm, (_block_diagonal, _stacked)),
        Form("block diagonal, reduce", _sum_reduced, (_block_diagonal, _stacked)),
        Form("coo batch", torch.bmm, (_batch, _dense)),
    ],
    "dense_sparse": [
        Form("csr", torch.mm, (_dense, _csr), MEDIUM_NNZ),
        Form("coo", torch.mm, (_dense, _coo), SMALL_NNZ),
    ],
    "sddmm": [
        Form(
            "csr",
            lambda a, x, y: torch.sparse.sampled_addmm(a, x, y.t(), beta=0),
            (_csr, _dense, _dense),
        )
    ],
    "spgemm": [
        Form("csr", _sorted_product, (_csr, _csr)),
        Form("coo", torch.sparse.mm, (_coo, _coo), SMALL_NNZ),
    ],
    "softmax": [Form("coo", lambda a: torch.sparse.softmax(a, 1), (_coo,))],
}

LIBRARY = Library(torch.__version__, FORMS, _export)
