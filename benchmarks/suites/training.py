"""Forward plus backward in float32: a GCN step, a GAT step and attention.

A step is given a library's sparse layer, and returns the output and the gradients. The dense work,
which is PyTorch's on both sides, is on the clock too. What follows from the pattern alone is not.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf, prod
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn import functional

import sparsa
from benchmarks import inputs
from benchmarks.entries import Entries, signed
from benchmarks.operands import Operands
from benchmarks.table import Form, Row, Suite

FEATURES, HIDDEN, CLASSES = 64, 64, 16
GAT_HEADS, SLOPE = 8, 0.2
HEADS, WIDTH = 4, 64

Layer = Callable[..., Tensor]
Builder = Callable[[sp.csr_array], Layer]
Step = Callable[[], Sequence[Tensor]]


def _tensor(shape: tuple[int, ...], seed: int, scale: float = 1) -> Tensor:
    return torch.tensor(signed(shape, np.float32, seed) * np.float32(scale))


def _parameters(*shapes: tuple[int, ...]) -> list[Tensor]:
    return [
        _tensor(shape, seed, 2 * shape[0] ** -0.5).requires_grad_()
        for seed, shape in enumerate(shapes, start=4)
    ]


def _step(forward: Callable[[], Tensor], leaves: list[Tensor], g: Tensor) -> Step:
    def step() -> Sequence[Tensor]:
        out = forward()
        return out.detach(), *torch.autograd.grad(out, leaves, g)

    return step


def gcn(build: Builder, pattern: sp.csr_array) -> Step:
    """Two graph convolutions. The layer maps `x` to `a @ x`."""
    nodes, degrees = pattern.shape[0], np.diff(pattern.indptr)
    weights = (np.repeat(degrees, degrees) * degrees[pattern.indices].astype(np.float32)) ** -0.5
    layer = build(sp.csr_array((weights.astype(np.float32), pattern.indices, pattern.indptr)))
    x = _tensor((nodes, FEATURES), 1)
    first, second = leaves = _parameters((FEATURES, HIDDEN), (HIDDEN, CLASSES))
    g = _tensor((nodes, CLASSES), 2) + 1
    return _step(lambda: layer(layer(x @ first).relu() @ second), leaves, g)


def gat(build: Builder, pattern: sp.csr_array) -> Step:
    """Two graph attention layers, the second with one head.

    The layer maps features, (nodes, heads, width), and the scores of each node as a target and as a
    source, (nodes, heads), to new features. Those scores are linear in `x`, so each is one product.
    """
    nodes, layer = pattern.shape[0], build(pattern)
    x = _tensor((nodes, FEATURES), 1)
    leaves = _parameters(
        *((FEATURES, HIDDEN), (FEATURES, GAT_HEADS), (FEATURES, GAT_HEADS)),
        *((HIDDEN, CLASSES), (HIDDEN, 1), (HIDDEN, 1)),
    )

    def attend(x: Tensor, *weights: Tensor) -> Tensor:
        features, target, source = (x @ w for w in weights)
        return layer(features.view(*target.shape, -1), target, source).flatten(1)

    g = _tensor((nodes, CLASSES), 2) + 1
    return _step(lambda: attend(functional.elu(attend(x, *leaves[:3])), *leaves[3:]), leaves, g)


def attention(build: Builder, pattern: sp.csr_array) -> Step:
    """One mask for all heads. The layer maps `q`, `k` and `v`, (1, heads, length, width)."""
    layer, shape = build(pattern), (1, HEADS, pattern.shape[0], WIDTH)
    leaves = [_tensor(shape, seed, 2).requires_grad_() for seed in (4, 5, 6)]
    return _step(lambda: layer(*leaves), leaves, _tensor(shape, 2))


def gcn_sparsa(matrix: sp.csr_array) -> Layer:
    a = sparsa.asarray(matrix, torch.float32)
    return lambda x: sparsa.nn.aggregate(a, x)


def gat_sparsa(pattern: sp.csr_array) -> Layer:
    edges, leaky_relu = sparsa.asarray(pattern).pattern, torch.nn.LeakyReLU(SLOPE)

    def layer(x: Tensor, target: Tensor, source: Tensor) -> Tensor:
        scores = sparsa.nn.edge_scores(edges, target, source).map(leaky_relu)
        return sparsa.nn.aggregate(sparsa.softmax(scores, axis=1), x)

    return layer


def attention_sparsa(pattern: sp.csr_array) -> Layer:
    mask = sparsa.asarray(pattern)
    return lambda q, k, v: sparsa.nn.attention(q, k, v, mask)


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


def gcn_csr(matrix: sp.csr_array) -> Layer:
    edges = _Edges(matrix)
    return edges.csr(edges.values).mm


def gcn_reduce(matrix: sp.csr_array) -> Layer:
    # With a reduction named, PyTorch runs its kernels instead of MKL's.
    edges = _Edges(matrix, reducing=True)
    a = edges.csr(edges.values)
    return lambda x: torch.sparse.mm(a, x, "sum")


def gcn_coo(matrix: sp.csr_array) -> Layer:
    edges = _Edges(matrix)
    return edges.csr(edges.values).to_sparse_coo().mm


def gcn_scatter(matrix: sp.csr_array) -> Layer:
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


def gcn_by_hand(matrix: sp.csr_array) -> Layer:
    a, transpose = (edges.csr(edges.values) for edges in map(_Edges, (matrix, matrix.T.tocsr())))
    return lambda x: _KeptTranspose.apply(a, transpose, x)


def gat_scatter(pattern: sp.csr_array) -> Layer:
    edges = _Edges(pattern)
    return lambda x, target, source: edges.messages(edges.scores(target, source), x)


def gat_csr(pattern: sp.csr_array) -> Layer:
    edges = _Edges(pattern, reducing=True)

    def layer(x: Tensor, target: Tensor, source: Tensor) -> Tensor:
        weights = edges.scores(target, source).unbind(1)
        return torch.stack([*map(edges.product, weights, x.transpose(0, 1).contiguous())], 1)

    return layer


def attention_dense(pattern: sp.csr_array) -> Layer:
    added = torch.where(torch.tensor(pattern.toarray()), 0, -torch.inf)
    return lambda q, k, v: functional.scaled_dot_product_attention(q, k, v, added)


def attention_scatter(pattern: sp.csr_array) -> Layer:
    edges = _Edges(pattern)

    def layer(*operands: Tensor) -> Tensor:
        q, k, v = (x[0].transpose(0, 1).contiguous() for x in operands)
        q = q * q.shape[-1] ** -0.5
        scores = (q.index_select(0, edges.rows) * k.index_select(0, edges.columns)).sum(-1)
        return edges.messages(edges.softmax(scores), v).transpose(0, 1)[None]

    return layer


def attention_csr(pattern: sp.csr_array) -> Layer:
    edges = _Edges(pattern)
    mask = edges.csr(edges.values)

    def head(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        scores = torch.sparse.sampled_addmm(mask, q, k.T, beta=0, alpha=q.shape[-1] ** -0.5)
        return edges.product(edges.softmax(scores.values()), v)

    return lambda q, k, v: torch.stack([*map(head, q[0], k[0], v[0])])[None]


def _graph(o: Operands) -> Entries:
    """Undirected and with a loop at each node, as both graph networks have it."""
    a = o.pattern.to_scipy()
    return inputs.pattern_of(a + a.T + sp.eye_array(a.shape[0], dtype=bool))


OPERANDS = {
    "a": lambda o: _graph(o) if o.case.input in GRAPHS else o.pattern,
    "pattern": lambda o: o["a"].to_scipy(),
}
GRAPHS = ("cora", "wiki-Vote", "email-Enron", "usroads", "powerlaw-150k", "uniform-400k")
RANDOM = tuple(inputs.RANDOM_MASKS)


def _layer(name: str, max_nnz: float = inf, apart: str = "") -> Form:
    """A layer, such as `gcn_csr`, in the step that the first word of its name stands for."""
    return Form(f"{name.partition('_')[0]}({name}, pattern)", "csr", max_nnz, apart)


def _row(name: str, ours: str, *theirs: Form, **conditions: Any) -> Row:
    return Row(_layer(ours).code, torch=theirs, name=name, fresh=False, staged=True, **conditions)


ROWS = [
    _row(
        "gcn",
        "gcn_sparsa",
        *map(_layer, ("gcn_csr", "gcn_reduce")),
        *map(partial(_layer, max_nnz=250_000), ("gcn_coo", "gcn_scatter")),
        # Its backward is not PyTorch's.
        _layer("gcn_by_hand", apart="a kept transpose"),
        on=GRAPHS,
    ),
    _row("gat", "gat_sparsa", _layer("gat_csr"), _layer("gat_scatter", 250_000), on=GRAPHS),
    _row(
        "attention",
        "attention_sparsa",
        *map(_layer, ("attention_dense", "attention_csr")),
        _layer("attention_scatter", 100_000),
        on=("window-32", "window-64+global-16", *RANDOM[:4]),
    ),
    _row(
        "attention crossover",
        "attention_sparsa",
        _layer("attention_dense"),
        on=RANDOM[4:],
        densities=(*inputs.RANDOM_MASKS.values(),)[4:],
    ),
]
# Rounding can put a term on the other side of a ReLU's kink.
SUITES = {"training": Suite(ROWS, globals(), OPERANDS, budget=0.075, tolerance=1e-3)}
