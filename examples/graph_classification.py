"""Classify whole graphs, such as the proteins of ENZYMES, in ragged batches under PyTorch.

All graphs are one tensor, (graphs, nodes, nodes), in which each stores only its own edges.
"""

import argparse
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

import sparsa
from sparsa import SparseTensor

BATCH, HIDDEN, LAYERS, TEST_SHARE = 32, 64, 3, 0.2


class Graphs(NamedTuple):
    """Graphs whose nodes each have a kind."""

    edges: SparseTensor  # (graphs, nodes, nodes)
    kinds: SparseTensor  # (graphs, nodes, kinds): one-hot, and stored only for nodes that exist
    labels: np.ndarray


def assemble(
    edges: np.ndarray, owners: np.ndarray, kinds: np.ndarray, labels: np.ndarray
) -> Graphs:
    """From edges between nodes that are numbered through all graphs, one graph after another."""
    places = np.arange(len(owners)) - np.searchsorted(owners, owners)
    shape = (len(labels), *[int(places.max()) + 1] * 2)
    kinds, labels = (np.unique(x, return_inverse=True)[1] for x in (kinds, labels))
    one_hot = np.eye(kinds.max() + 1, dtype=np.float32)[kinds]
    return Graphs(
        sparsa.coo([owners[edges[0]], *places[edges]], np.ones(edges.shape[1], bool), shape),
        sparsa.coo([owners, places], one_hot, (*shape[:2], one_hot.shape[1])),
        labels,
    )


def generated(count: int = 300) -> Graphs:
    """Rings of 10 to 39 nodes of three kinds. In class 1, neighbours tend to be of one kind."""
    rng = np.random.default_rng(0)
    sizes, labels = rng.integers(10, 40, count), np.arange(count) % 2
    owners = np.repeat(np.arange(count), sizes)
    nodes, following = np.arange(len(owners)), np.arange(len(owners)) + 1
    following[sizes.cumsum() - 1] -= sizes
    changes = rng.integers(1, 3, len(owners)) * (rng.random(len(owners)) < 0.8 - labels[owners] / 2)
    edges = np.hstack([[nodes, following], [following, nodes]])
    return assemble(edges, owners, changes.cumsum() % 3, labels)


def read(folder: Path) -> Graphs:
    """From a folder in the TUDataset format, whose files may be gzipped."""

    def table(part: str) -> np.ndarray:
        if not (found := sorted(folder.glob(f"*_{part}.txt*"))):
            raise FileNotFoundError(f"there is no file *_{part}.txt")
        return np.loadtxt(found[0], np.int64, delimiter=",")

    edges, owners = table("A").T - 1, table("graph_indicator") - 1
    return assemble(edges, owners, table("node_labels"), table("graph_labels"))


class Network(torch.nn.Module):
    """Each layer sees a node and the sum of its neighbours. Means and maxima then pool a graph."""

    def __init__(self, kinds: int, classes: int) -> None:
        super().__init__()
        self.layers = torch.nn.ModuleList(
            torch.nn.Sequential(
                torch.nn.Linear(2 * width, HIDDEN), torch.nn.BatchNorm1d(HIDDEN), torch.nn.ReLU()
            )
            for width in [kinds] + [HIDDEN] * (LAYERS - 1)
        )
        self.head = torch.nn.Linear(2 * HIDDEN, classes)

    def forward(self, edges: SparseTensor, nodes: SparseTensor) -> torch.Tensor:
        for layer in self.layers:
            around = sparsa.nn.aggregate(edges, nodes.to_dense())
            # `map` sees only the nodes that exist, so padding stays out of the batch statistics.
            nodes = nodes.map(lambda *both: torch.cat(both, 1), around).map(layer)
        pooled = nodes.mean(axis=1, stored=True), nodes.max(axis=1, stored=True)
        return self.head(torch.cat([*map(sparsa.to_dense, pooled)], 1))


def main() -> None:
    """The command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="graphs in the TUDataset format")
    parser.add_argument("--epochs", type=int, default=60)
    options = parser.parse_args()
    try:
        edges, kinds, classes = read(options.folder) if options.folder else generated()
    except (OSError, ValueError, IndexError) as error:
        sys.exit(f"cannot read {options.folder}: {error}")
    counts = edges.nnz_per_batch
    print(f"{len(classes)} graphs of {counts.min()} to {counts.max()} edges, {kinds.nnz:,} nodes")

    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    test, train = np.split(rng.permutation(len(classes)), [int(TEST_SHARE * len(classes))])
    nodes, labels = kinds.with_values(torch.from_numpy(kinds.values)), torch.from_numpy(classes)
    model = Network(nodes.shape[2], classes.max() + 1)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, options.epochs)
    for _ in range(options.epochs):
        for batch in np.array_split(rng.permutation(train), -(-len(train) // BATCH)):
            optimiser.zero_grad()
            functional.cross_entropy(model(edges[batch], nodes[batch]), labels[batch]).backward()
            optimiser.step()
        schedule.step()
    right = (model.eval()(edges, nodes).argmax(1) == labels).float()
    print(f"Training accuracy {right[train].mean():.1%}, test accuracy {right[test].mean():.1%}")
    print(f"The commonest class alone would give {np.bincount(classes).max() / len(classes):.1%}")


if __name__ == "__main__":
    main()
