"""`examples/single_cell.py`: filter, normalise, choose variable genes and take logarithms."""

from functools import partial

import numpy as np
import scipy.sparse as sp
from sklearn.utils import sparsefuncs

import sparsa
from benchmarks.libraries import SUBJECT
from benchmarks.programs import Stopwatch, Version
from examples.single_cell import LEAST_CELLS, TOTAL, generated_counts, prepare, variable_genes

PEERS = ("scipy",)
GENES = 500


def _counts(cells: int, genes: int) -> sp.csr_array:
    return generated_counts(cells, genes).to_scipy()


INPUTS = {
    f"{cells:,} cells": partial(_counts, cells, genes)
    for cells, genes in ((1_000, 2_000), (3_000, 10_000), (20_000, 3_000))
}


def _with_sparsa(counts: sp.csr_array, watch: Stopwatch) -> sp.csr_array:
    given = sparsa.asarray(counts)
    with watch:
        _, result = prepare(given, GENES)
    return result.to_scipy()


def _in_place(counts: sp.csr_array, watch: Stopwatch) -> sp.csr_array:
    """On SciPy's own arrays, with scikit-learn's compiled moments."""
    with watch:
        cells = np.bincount(counts.indices[counts.data > 0], minlength=counts.shape[1])
        counts = counts[:, np.flatnonzero(cells >= LEAST_CELLS)]
        totals = counts @ np.ones(counts.shape[1], counts.dtype)
        if not totals.all():
            counts, totals = counts[totals > 0], totals[totals > 0]
        scales = np.repeat(TOTAL / totals, np.diff(counts.indptr))
        counts.data = np.multiply(counts.data, scales, out=scales)
        mean, variance = sparsefuncs.mean_variance_axis(counts, axis=0)
        counts = counts[:, variable_genes(mean, variance * len(totals) / (len(totals) - 1), GENES)]
        np.log1p(counts.data, out=counts.data)
    return counts


def versions(name: str) -> dict[str, Version]:
    return {"the example": _with_sparsa} if name == SUBJECT else {"in place": _in_place}
