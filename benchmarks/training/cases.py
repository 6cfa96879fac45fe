"""The patterns that each step runs on."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from benchmarks import generators
from benchmarks.inputs import GENERATED, Input, real_inputs

TARGET = 2
LENGTH = 4096
GRAPHS = ("wiki-Vote", "email-Enron", "usroads", "powerlaw-150k", "uniform-400k")
DENSITIES = (0.005, 0.01, 0.02, 0.05)
# Past those that the target is set for. They only locate where dense attention wins.
HIGH_DENSITIES = (0.1, 0.3, 0.5, 0.7)


def _random(density: float) -> sp.csr_array:
    selected = np.random.default_rng(0).random((LENGTH, LENGTH), np.float32) < density
    return generators.from_coords(*np.nonzero(selected), selected.shape)


def _window_and_global() -> sp.csr_array:
    selected = generators.window(LENGTH, 64).toarray()
    selected[:16] = selected[:, :16] = True
    return generators.from_coords(*np.nonzero(selected), selected.shape)


def _cora(path: Path) -> sp.csr_array:
    with np.load(path) as file:
        arrays = (file["adj_data"] != 0, file["adj_indices"], file["adj_indptr"])
        return sp.csr_array(arrays, shape=file["adj_shape"])


def _undirected(build: Callable[[], sp.csr_array]) -> sp.csr_array:
    """With a loop at each node, as both graph networks have it."""
    a = build()
    edges = (a + a.T + sp.eye_array(a.shape[0], dtype=bool)).tocoo()
    return generators.from_coords(edges.row, edges.col, a.shape)


def graphs() -> list[Input]:
    """The generated graphs, and those real ones that are in `$SPARSA_DATA`."""
    sources = [source for source in (*real_inputs(), *GENERATED) if source.name in GRAPHS]
    if (cora := Path(os.environ.get("SPARSA_DATA", ""), "graphs", "cora.npz")).exists():
        sources.insert(0, Input("cora", partial(_cora, cora)))
    return [Input(source.name, partial(_undirected, source.build)) for source in sources]


def catalogue() -> dict[str, list[Input]]:
    """By step."""

    def randoms(densities: tuple[float, ...]) -> list[Input]:
        return [Input(f"random-{d:.1%}", partial(_random, d)) for d in densities]

    masks = [
        Input("window-32", partial(generators.window, LENGTH, 32)),
        Input("window-64+global-16", _window_and_global),
    ]
    return {
        "gcn": graphs(),
        "gat": graphs(),
        "attention": masks + randoms(DENSITIES),
        "crossover": randoms(HIGH_DENSITIES),
    }
