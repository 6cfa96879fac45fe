"""The sparse layers as a user of sparsa writes them."""

import scipy.sparse as sp
import torch

import sparsa
from benchmarks.training.steps import SLOPE, Formulation, Layer

release_memory = sparsa.release_memory


def _convolution(matrix: sp.csr_array) -> Layer:
    a = sparsa.asarray(matrix, torch.float32)
    return lambda x: sparsa.nn.aggregate(a, x)


def _graph_attention(pattern: sp.csr_array) -> Layer:
    edges, leaky_relu = sparsa.asarray(pattern).pattern, torch.nn.LeakyReLU(SLOPE)

    def layer(x: torch.Tensor, target: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
        scores = sparsa.nn.edge_scores(edges, target, source).map(leaky_relu)
        return sparsa.nn.aggregate(sparsa.softmax(scores, axis=1), x)

    return layer


def _attention(pattern: sp.csr_array) -> Layer:
    mask = sparsa.asarray(pattern)
    return lambda q, k, v: sparsa.nn.attention(q, k, v, mask)


FORMULATIONS = {
    step: {"sparsa": Formulation(layer)}
    for step, layer in [
        ("gcn", _convolution),
        ("gat", _graph_attention),
        ("attention", _attention),
        ("crossover", _attention),
    ]
}
