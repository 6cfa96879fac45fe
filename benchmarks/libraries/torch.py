"""torch.sparse on the CPU. Its batched CSR cannot hold a ragged batch."""

from dataclasses import replace
from operator import add, mul
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from benchmarks.libraries import MEDIUM_NNZ, SMALL_NNZ, Form, Library
from benchmarks.operands import Array, Batch, Result, Triples, stacked
from benchmarks.operations import PERMUTATION, window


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


def _export(result: torch.Tensor) -> Result:
    if result.layout == torch.strided:
        return result.numpy()
    if result.layout == torch.sparse_coo:
        entries = (result._values().numpy(), tuple(result._indices().numpy()))
        return sp.coo_array(entries, shape=tuple(result.shape))
    arrays = (result.values(), result.col_indices(), result.crow_indices())
    height, width = result.shape
    return sp.csr_array(tuple(array.numpy() for array in arrays), shape=(height, width))


def _sorted_product(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    # The CSR product leaves columns unsorted and PyTorch cannot sort them; SciPy can, in place.
    result = _export(a @ b)
    assert isinstance(result, sp.csr_array)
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


def _triples(t: Triples) -> tuple[Any, ...]:
    return torch.tensor(t.coords, dtype=torch.int64), _dense(t.values), t.shape


def _submatrix(a: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    return a.index_select(0, rows).index_select(1, rows).coalesce()


def _slice(a: torch.Tensor) -> torch.Tensor:
    # The result is in order without being coalesced again.
    for axis, part in enumerate(window(a.shape)):
        if (length := part.stop - part.start) < a.shape[axis]:
            a = a.narrow_copy(axis, part.start, length)
    return a


def _mttkrp(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> torch.Tensor:
    i, j, k = a.indices()
    terms = b.index_select(0, j).mul_(c.index_select(0, k)).mul_(a.values()[:, None])
    return b.new_zeros(a.shape[0], b.shape[1]).index_add_(0, i, terms)


_build = Form("coo", lambda t: torch.sparse_coo_tensor(*t).coalesce(), (_triples,))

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
    "add": [Form("csr", add, (_csr, _csr)), Form("coo", add, (_coo, _coo), MEDIUM_NNZ)],
    "multiply": [Form("coo", mul, (_coo, _coo), MEDIUM_NNZ)],
    "transpose": [Form("csr", lambda a: a.t().to_sparse_csr(), (_csr,), MEDIUM_NNZ)],
    "build": [replace(_build, max_nnz=MEDIUM_NNZ)],
    "row_sum": [
        Form("product", lambda a: a.mv(torch.ones(a.shape[1], dtype=a.dtype)), (_csr,)),
        Form("csr", lambda a: a.sum(1, keepdim=True).to_dense()[:, 0], (_csr,)),
    ],
    "row_scale": [Form("coo", mul, (_coo, _dense), MEDIUM_NNZ)],
    "row_gather": [
        Form("coo", lambda a, rows: a.index_select(0, rows).coalesce(), (_coo, _dense), MEDIUM_NNZ)
    ],
    "submatrix": [Form("coo", _submatrix, (_coo, _dense), MEDIUM_NNZ)],
    "nd_build": [_build],
    "nd_permute": [Form("coo", lambda a: a.permute(PERMUTATION).coalesce(), (_batch,))],
    "nd_add": [Form("coo", add, (_batch, _batch))],
    "nd_reduce": [Form("coo", lambda a: torch.sparse.sum(a, 1), (_batch,))],
    "nd_marginal": [Form("coo", lambda a: torch.sparse.sum(a, (0, 1)).to_dense(), (_batch,))],
    "nd_slice": [Form("coo", _slice, (_batch,))],
    "mttkrp": [Form("gather", _mttkrp, (_batch, _dense, _dense))],
}

LIBRARY = Library(torch.__version__, FORMS, _export)
