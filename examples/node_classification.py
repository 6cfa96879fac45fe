"""Classify the nodes of a citation graph with a GCN and a GAT, in PyTorch."""

import argparse

import graph_data
import torch
from torch.nn import functional

import sparsa
from sparsa import SparseTensor


def weights(*shape: int) -> torch.nn.Parameter:
    """A parameter with Glorot's initialisation."""
    return torch.nn.Parameter(torch.nn.init.xavier_uniform_(torch.empty(shape)))


class GCN(torch.nn.Module):
    """Two layers, each a weighted sum over the neighbours."""

    def __init__(self, words: int, classes: int, hidden: int = 64) -> None:
        super().__init__()
        self.first, self.second = weights(words, hidden), weights(hidden, classes)
        self.dropout = torch.nn.Dropout(0.5)

    def forward(self, adjacency: SparseTensor, words: SparseTensor) -> torch.Tensor:
        x = sparsa.nn.aggregate(adjacency, words.map(self.dropout) @ self.first).relu()
        return sparsa.nn.aggregate(adjacency, self.dropout(x) @ self.second)


class GraphAttention(torch.nn.Module):
    """A layer in which each head learns how much a node takes from each neighbour."""

    def __init__(self, features: int, heads: int, width: int) -> None:
        super().__init__()
        self.weight = weights(features, heads * width)
        self.target, self.source = weights(heads, width), weights(heads, width)
        self.dropout, self.leaky_relu = torch.nn.Dropout(0.6), torch.nn.LeakyReLU(0.2)

    def forward(self, adjacency: SparseTensor, x: SparseTensor | torch.Tensor) -> torch.Tensor:
        h = (x @ self.weight).unflatten(1, self.target.shape)
        scores = sparsa.nn.edge_scores(
            adjacency, (h * self.target).sum(2), (h * self.source).sum(2)
        )
        shares = sparsa.softmax(scores.map(self.leaky_relu), axis=1)
        return sparsa.nn.aggregate(shares.map(self.dropout), h).flatten(1)


class GAT(torch.nn.Module):
    """Eight heads of eight features, then one head that gives the classes."""

    def __init__(self, words: int, classes: int) -> None:
        super().__init__()
        self.first, self.second = GraphAttention(words, 8, 8), GraphAttention(64, 1, classes)
        self.dropout = torch.nn.Dropout(0.6)

    def forward(self, adjacency: SparseTensor, words: SparseTensor) -> torch.Tensor:
        x = functional.elu(self.first(adjacency, words.map(self.dropout)))
        return self.second(adjacency, self.dropout(x))


MODELS = {"gcn": GCN, "gat": GAT}


def accuracy(name: str, graph: graph_data.Graph, seed: int, epochs: int) -> float:
    """Train a new model on one random split, and test it after the last epoch."""
    torch.manual_seed(seed)
    train, test = graph_data.split(graph.labels, seed)
    words = graph.words.with_values(torch.from_numpy(graph.words.values))
    labels = torch.from_numpy(graph.labels)
    model = MODELS[name](words.shape[1], int(labels.max()) + 1)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
    for _ in range(epochs):
        optimiser.zero_grad()
        functional.cross_entropy(model(graph.adjacency, words)[train], labels[train]).backward()
        optimiser.step()
    predicted = model.eval()(graph.adjacency, words).argmax(1)
    return float((predicted == labels)[test].float().mean())


def main() -> None:
    """The command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=MODELS, help="by default, both")
    graph, options = graph_data.from_command_line(parser)
    for name in [options.model] if options.model else MODELS:
        found = [accuracy(name, graph, seed, options.epochs) for seed in range(options.splits)]
        graph_data.report(name.upper(), found)


if __name__ == "__main__":
    main()
