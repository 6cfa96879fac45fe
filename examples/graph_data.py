"""Citation graphs for the node classification examples: reading, generating and splitting."""

import argparse
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

import sparsa

LABELS_PER_CLASS = 20


class Graph(NamedTuple):
    """An undirected graph with a loop at each node, and a bag of words and a class for each."""

    adjacency: sparsa.SparseTensor  # each edge over the root of the degrees at its ends
    words: sparsa.SparseTensor  # nodes by words, each row summing to 1
    labels: np.ndarray


def generated(nodes: int = 800, classes: int = 4, vocabulary: int = 200) -> Graph:
    """Most links and some words follow the class, so that neither alone tells it well."""
    rng = np.random.default_rng(0)
    labels = np.arange(nodes) % classes

    def related(count: int, bound: int, share: float) -> sparsa.SparseTensor:
        own = np.repeat(np.arange(nodes), count)
        others = rng.integers(bound, size=len(own))
        alike = others - others % classes + labels[own]
        others = np.where(rng.random(len(own)) < share, alike, others)
        return sparsa.coo([own, others], np.ones(len(own)), (nodes, bound))

    return _prepared(related(3, nodes, 0.8), related(12, vocabulary, 0.3), labels)


def read(path: Path) -> Graph:
    """From the CSR arrays `adj_*` and `attr_*`, and `labels`, in an `.npz` file."""
    with np.load(path) as file:
        links, words = (
            sparsa.csr(*(file[f"{name}_{part}"] for part in ("indptr", "indices", "data", "shape")))
            for name in ("adj", "attr")
        )
        return _prepared(links, words, file["labels"].astype(np.int64))


def _prepared(links: sparsa.SparseTensor, words: sparsa.SparseTensor, labels: np.ndarray) -> Graph:
    edges = (links != 0) | (links.T != 0) | sparsa.eye(len(labels), dtype=bool)
    scales = edges.sum(axis=1) ** -0.5
    adjacency, words = edges * scales[:, None] * scales, words / words.sum(axis=1, keepdims=True)
    return Graph(adjacency.astype(np.float32), words.astype(np.float32), labels)


def split(labels: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Random nodes of each class to train on, and all others to test on."""
    order = np.random.default_rng(seed).permutation(len(labels))
    train = np.concatenate(
        [order[labels[order] == c][:LABELS_PER_CLASS] for c in np.unique(labels)]
    )
    return train, np.setdiff1d(order, train)


def from_command_line(parser: argparse.ArgumentParser) -> tuple[Graph, argparse.Namespace]:
    """The graph that the command line names, and its options."""
    parser.add_argument("graph", nargs="?", type=Path, help="an .npz file, such as Cora's")
    parser.add_argument("--splits", type=int, default=5, help="how many random splits to average")
    parser.add_argument("--epochs", type=int, default=200)
    options = parser.parse_args()
    if options.splits < 1:
        parser.error("use at least one split")
    try:
        graph = read(options.graph) if options.graph else generated()
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"cannot read {options.graph}: {error}")
    nodes, words = graph.words.shape
    print(f"{nodes:,} nodes, {graph.adjacency.nnz:,} edges, {words:,} words")
    return graph, options


def report(name: str, accuracies: list[float]) -> None:
    """Print the test accuracy of each split, and their mean."""
    each = ", ".join(f"{accuracy:.1%}" for accuracy in accuracies)
    print(f"{name}: mean test accuracy {np.mean(accuracies):.1%} ({each})")
