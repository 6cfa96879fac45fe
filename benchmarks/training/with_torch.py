"""The sparse layers in plain PyTorch. What follows from the pattern alone is made beforehand."""

import gc
from math import prod
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch.nn import functional

from benchmarks.training.steps import SLOPE, Formulation, Layer

Tensor = torch.Tensor
release_memory = gc.collect


class _Edges:
    def __init__(self, matrix: sp.csr_array, reducing: bool = False) -> None:
        self.rows, self.columns = torch.tensor(np.stack(matrix.tocoo().coords), dtype=torch.int64)
        # The MKL inside PyTorch takes int32. With that, a product that names its reduction gives a
        # wrong gradient once flat positions overflow.
        dtype = torch.int64 if reducing and prod(matrix.shape) >= 2**31 else torch.int32
        self.indptr = torch.tensor(matrix.indptr, dtype=dtype)
        self.indices = torch.tensor(matrix.indices, dtype=dtype)
        self.values, self.shape = torch.tensor(matrix.data, dtype=torch.float32), matrix.shape

    def csr(self, values: Tensor) -> Tensor:
        return torch.sparse_csr_tensor(
            self.indptr, self.indices, values, self.shape, check_invariants=False
        )

    def scatter(self, messages: Tensor, reduce: str = "sum") -> Tensor:
        """Over the edges of each target, with the calls of PyTorch Geometric's `scatter`."""
        index = self.rows.view(-1, *[1] * (messages.ndim - 1)).expand_as(messages)
        out = messages.new_zeros(self.shape[0], *messages.shape[1:])
        if reduce == "sum":
            return out.scatter_add_(0, index, messages)
        return out.scatter_reduce_(0, index, messages, reduce, include_self=False)

    def softmax(self, scores: Tensor) -> Tensor:
        tops = self.scatter(scores.detach(), "amax")
        weights = (scores - tops.index_select(0, self.rows)).exp()
        return weights / self.scatter(weights).index_select(0, self.rows)

    def scores(self, target: Tensor, source: Tensor) -> Tensor:
        sums = target.index_select(0, self.rows) + source.index_select(0, self.columns)
        return self.softmax(functional.leaky_relu(sums, SLOPE))

    def messages(self, weights: Tensor, x: Tensor) -> Tensor:
        return self.scatter(weights[..., None] * x.index_select(0, self.columns))

    def product(self, weights: Tensor, x: Tensor) -> Tensor:
        return torch.sparse.mm(_Compressed.apply(weights, self), x, "sum")


class _Compressed(torch.autograd.Function):
    """`sparse_csr_tensor`, with a backward that only hands the values back."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, edges: _Edges) -> Tensor:
        return edges.csr(values.contiguous())

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor, None]:
        return g.values(), None


def _gcn_csr(matrix: sp.csr_array) -> Layer:
    edges = _Edges(matrix)
    return edges.csr(edges.values).mm


def _gcn_reduce(matrix: sp.csr_array) -> Layer:
    # With a reduction named, PyTorch runs kernels of its own instead of MKL's.
    edges = _Edges(matrix, reducing=True)
    a = edges.csr(edges.values)
    return lambda x: torch.sparse.mm(a, x, "sum")


def _gcn_coo(matrix: sp.csr_array) -> Layer:
    edges = _Edges(matrix)
    return edges.csr(edges.values).to_sparse_coo().mm


def _gcn_scatter(matrix: sp.csr_array) -> Layer:
    edges = _Edges(matrix)
    return lambda x: edges.messages(edges.values, x)


class _KeptTranspose(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, transpose: Tensor, x: Tensor) -> Tensor:
        ctx.transpose = transpose
        return torch.sparse.mm(a, x, "sum")

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[None, None, Tensor]:
        return None, None, torch.sparse.mm(ctx.transpose, g, "sum")


def _gcn_by_hand(matrix: sp.csr_array) -> Layer:
    a, transpose = (edges.csr(edges.values) for edges in map(_Edges, (matrix, matrix.T.tocsr())))
    return lambda x: _KeptTranspose.apply(a, transpose, x)


def _gat_scatter(pattern: sp.csr_array) -> Layer:
    edges = _Edges(pattern)
    return lambda x, target, source: edges.messages(edges.scores(target, source), x)


def _gat_csr(pattern: sp.csr_array) -> Layer:
    edges = _Edges(pattern, reducing=True)

    def layer(x: Tensor, target: Tensor, source: Tensor) -> Tensor:
        weights = edges.scores(target, source).unbind(1)
        return torch.stack([*map(edges.product, weights, x.transpose(0, 1).contiguous())], 1)

    return layer


def _attention_dense(pattern: sp.csr_array) -> Layer:
    added = torch.where(torch.tensor(pattern.toarray()), 0, -torch.inf)
    return lambda q, k, v: functional.scaled_dot_product_attention(q, k, v, added)


def _attention_scatter(pattern: sp.csr_array) -> Layer:
    edges = _Edges(pattern)

    def layer(*operands: Tensor) -> Tensor:
        q, k, v = (x[0].transpose(0, 1).contiguous() for x in operands)
        q = q * q.shape[-1] ** -0.5
        scores = (q.index_select(0, edges.rows) * k.index_select(0, edges.columns)).sum(-1)
        return edges.messages(edges.softmax(scores), v).transpose(0, 1)[None]

    return layer


def _attention_csr(pattern: sp.csr_array) -> Layer:
    edges = _Edges(pattern)
    mask = edges.csr(edges.values)

    def head(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        scores = torch.sparse.sampled_addmm(mask, q, k.T, beta=0, alpha=q.shape[-1] ** -0.5)
        return edges.product(edges.softmax(scores.values()), v)

    return lambda q, k, v: torch.stack([*map(head, q[0], k[0], v[0])])[None]


FORMULATIONS = {
    "gcn": {
        "csr": Formulation(_gcn_csr),
        "csr, reduce": Formulation(_gcn_reduce),
        "coo": Formulation(_gcn_coo, max_nnz=250_000),
        "scatter": Formulation(_gcn_scatter, max_nnz=250_000),
        "by hand": Formulation(_gcn_by_hand),
    },
    "gat": {"csr": Formulation(_gat_csr), "scatter": Formulation(_gat_scatter, max_nnz=250_000)},
    "attention": {
        "dense": Formulation(_attention_dense),
        "csr": Formulation(_attention_csr),
        "scatter": Formulation(_attention_scatter, max_nnz=100_000),
    },
    "crossover": {"dense": Formulation(_attention_dense)},
}
