"""The products in PageRank, on a matrix whose rows hold each node's outgoing links."""

from functools import partial

import numpy as np
import scipy.sparse as sp

from benchmarks.operands import Array
from benchmarks.programs.iterating import Product, versions_of
from benchmarks.programs.matrices import chosen

STEPS, DAMPING = 50, 0.85
PEERS = ("mkl", "torch", "graphblas", "scipy")
INPUTS = chosen(
    lambda pattern: pattern.astype(np.float64),
    *("wb-cs-stanford", "wiki-Vote", "email-Enron", "powerlaw-150k", "powerlaw-3m"),
)


def _solve(a: sp.csr_array, product: Product) -> Array:
    shares = DAMPING / np.diff(a.indptr).clip(1)
    ranks = np.full(a.shape[0], 1 / a.shape[0])
    for _ in range(STEPS):
        passed = product(ranks * shares)
        ranks = passed + (1 - passed.sum()) / len(passed)
    return ranks


versions = partial(versions_of, _solve, transposed=True)
