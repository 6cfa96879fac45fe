"""Whole programs, against the best versions written with peers.

Every run starts from a fresh pattern, and pays for whatever it derives from it.
"""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.utils import sparsefuncs

from benchmarks.entries import Array, Dense, Entries, signed
from benchmarks.operands import Operands
from benchmarks.suites.operations import TOP_K, positive  # noqa: F401
from benchmarks.table import Row, Suite, csr
from examples import cp_decomposition, single_cell, tfidf_matching

STEPS, DAMPING = 50, 0.85  # of conjugate gradients and PageRank
RANK, SWEEPS = 16, 5
GENES = 500
CELLS = {f"{n:,} cells": (n, m) for n, m in ((1_000, 2_000), (3_000, 10_000), (20_000, 3_000))}
# Documents, distinct words, and words in a document.
CORPORA = {
    "3,000 abstracts": (3_000, 5_000, 40),
    "10,000 articles": (10_000, 50_000, 100),
    "50,000 names": (50_000, 20_000, 10),
}

Product = Callable[[Array], Array]


def _laplacian(o: Operands) -> Entries:
    """A symmetric positive definite matrix on the pattern and its transpose."""
    pattern = o.pattern.to_scipy()
    edges = (pattern + pattern.T).astype(np.float64)
    edges.data += np.sin(edges.indices + edges.tocoo().row) / 2
    return Entries.of(sp.csr_array(sp.diags_array(edges.sum(axis=1) + 0.01) - edges))


def _prolongator(o: Operands) -> Entries:
    """That of smoothed aggregation. All is positive, so that no entry of a product cancels."""
    a = o["fine"].to_scipy()
    # A node with no neighbour in an aggregate starts one with them; the rest join a neighbour's.
    owner, count = np.full(a.shape[0], -1, np.int32), 0
    for neighbours in np.split(a.indices, a.indptr[1:-1]):
        if owner[neighbours].max() < 0:
            owner[neighbours], count = count, count + 1
    owner = np.where(owner < 0, np.maximum.reduceat(owner[a.indices], a.indptr[:-1]), owner)
    p = a @ sp.csr_array((np.ones(len(owner)), owner, np.arange(len(owner) + 1, dtype=np.int32)))
    return Entries.of(p.sorted_indices())


def _cells(o: Operands) -> Entries:
    return Entries.of(single_cell.generated_counts(*CELLS[o.case.input]).to_scipy())


def _corpus(o: Operands) -> Entries:
    documents, words, length = CORPORA[o.case.input]
    counts, *_ = tfidf_matching.generated_corpus(documents, words, length=length)
    return Entries.of(counts.to_scipy().astype(np.float64))


def _flattened(o: Operands) -> sp.csr_array:
    return o["tensor"].to_scipy().reshape(-1, o.shape[2]).tocsr()


OPERANDS = {
    "system": lambda o: o.kept("laplacian", lambda: _laplacian(o)),
    "fine": lambda o: Entries.of(abs(o["system"].to_scipy())),
    "p": lambda o: o.kept("prolongator", lambda: _prolongator(o)),
    # Each row holds a node's outgoing links. Every library gets `outgoing` as SciPy's matrix.
    "outgoing": lambda o: o.pattern.to_scipy().astype(np.float64),
    "links": lambda o: Entries.of(o["outgoing"]),
    "cells": lambda o: o.kept("counts", lambda: _cells(o)),
    "corpus": lambda o: o.kept("counts", lambda: _corpus(o)),
    "tensor": lambda o: positive(o.pattern, np.float64),
    "flattened": _flattened,
    "coords": lambda o: o.pattern.coords,
    "shape": lambda o: o.shape,
}


def products(watch: Any, a: Any, product: Callable[[Any, Any], Any]) -> Product:
    """A library's product as a function on NumPy's vectors, with only the product on the clock."""
    return lambda v: watch.export(watch.time(product, a, watch.convert(Dense(v)))).ravel()


def transposed(watch: Any, a: sp.csr_array) -> Any:
    """SciPy's transposition is timed, but not handing its result over to another library."""
    return watch.convert(Entries.of(watch.time(lambda: a.T.tocsr())))


def conjugate_gradients(shape: tuple[int, int], product: Product) -> Array:
    operator = LinearOperator(shape, product, dtype=np.float64)
    return cg(operator, signed(shape[:1], np.float64), rtol=0, maxiter=STEPS)[0]


def pagerank(a: sp.csr_array, product: Product) -> Array:
    shares = DAMPING / np.diff(a.indptr).clip(1)
    ranks = np.full(a.shape[0], 1 / a.shape[0])
    for _ in range(STEPS):
        passed = product(ranks * shares)
        ranks = passed + (1 - passed.sum()) / len(passed)
    return ranks


def cells_in_place(counts: sp.csr_array) -> sp.csr_array:
    """On SciPy's arrays, with scikit-learn's compiled moments."""
    cells = np.bincount(counts.indices[counts.data > 0], minlength=counts.shape[1])
    counts = counts[:, np.flatnonzero(cells >= single_cell.LEAST_CELLS)]
    totals = counts @ np.ones(counts.shape[1], counts.dtype)
    if not totals.all():
        counts, totals = counts[totals > 0], totals[totals > 0]
    scales = np.repeat(single_cell.TOTAL / totals, np.diff(counts.indptr))
    counts.data = np.multiply(counts.data, scales, out=scales)
    mean, variance = sparsefuncs.mean_variance_axis(counts, axis=0)
    variance *= len(totals) / (len(totals) - 1)
    counts = counts[:, single_cell.variable_genes(mean, variance, GENES)]
    np.log1p(counts.data, out=counts.data)
    return counts


def weighed_in_place(unit: sp.csr_matrix) -> tuple[sp.csr_matrix, sp.csr_matrix]:
    """TF-IDF rows of unit length, and their transpose."""
    frequency = np.bincount(unit.indices[unit.data > 0], minlength=unit.shape[1])
    unit.data *= (1 + np.log((1 + unit.shape[0]) / (1 + frequency)))[unit.indices]
    norms = np.sqrt(np.add.reduceat(np.square(unit.data), unit.indptr[:-1]))
    unit.data /= np.repeat(norms, np.diff(unit.indptr))
    return unit, unit.T.tocsr()


def row_sums(matches: Any) -> Array:
    """Rounding may break a tie either way, which changes a column but not a row's sum."""
    return matches @ np.ones(matches.shape[1])


def cp_by_fibres(times: Callable[..., Array], rows: Any, coords: Array, shape: Any) -> Array:
    """Each MTTKRP is two sparse products, over the occupied fibres along the last axis."""
    indptr = np.append(rows.indptr[:-1][np.diff(rows.indptr) > 0], rows.indptr[-1:])
    count, owners = len(indptr) - 1, coords[:2, indptr[:-1]].astype(np.int32)
    fibres = sp.csr_array((rows.data, rows.indices, indptr), shape=(count, shape[2]))
    ones, places = np.ones(count), np.arange(count, dtype=np.int32)
    sums = [sp.csr_array((ones, (owners[k], places)), (shape[k], count)) for k in (0, 1)]
    sums.append(fibres.T.tocsr())
    kept: dict[str, Array] = {}

    def mttkrp(_: Any, factors: list[Array], axis: int) -> Array:
        if axis == 0:  # the last factor stays as it is for the first two axes
            kept["contracted"] = times(fibres, factors[2])
        other = int(axis == 0)
        terms = factors[other].take(owners[other], axis=0)
        terms *= kept["contracted"] if axis < 2 else factors[1].take(owners[1], axis=0)
        return times(sums[axis], terms)

    tensor = SimpleNamespace(shape=shape, ndim=3, values=rows.data)
    return cp_decomposition.decompose(tensor, RANK, SWEEPS, mttkrp)[0][0]


SPMV = {"scipy": "a @ v", "mkl": "dot(a, v)", "torch": "a.mv(v)"}
SPMV |= {"graphblas": "accumulate(a.mxv(v))"}
SPMV_T = {"scipy": ["a.T @ v"], "mkl": ["dot(v.T, a).T"], "graphblas": ["accumulate(a.T.mxv(v))"]}
_CG = "conjugate_gradients(shape, products(watch, system, lambda a, v: {}))".format
_PAGERANK = "pagerank(outgoing, products(watch, {}, lambda a, v: {}))".format
# For each peer: the transpose of `p`, a product that need not sort its columns, and one that does.
GALERKIN = {
    "scipy": ("p.T.tocsr()", "({} @ {})", "sorted_rows({} @ {})"),
    "mkl": ("p.T.tocsr()", "dot({}, {})", "dot({}, {}, reorder_output=True)"),
    "torch": ("p.t().to_sparse_csr()", "({} @ {})", "sorted_rows({} @ {})"),
    "graphblas": ("p.T", "({} @ {}).new()", "finish({} @ {})"),
}
MESHES = ("stencil", "grid", "bcsstk16", "wave", "usroads")

_program = partial(Row, dtypes=("float64",))
ROWS = [
    _program(
        _CG("a @ v"),
        **{peer: csr(_CG(product)) for peer, product in SPMV.items()},
        name="conjugate_gradients",
        on=MESHES,
    ),
    _program(
        _PAGERANK("watch.time(sparsa.transpose, links)", "a @ v"),
        # A peer transposes once, or uses the matrix as it is.
        **{
            peer: (
                csr(_PAGERANK("transposed(watch, outgoing)", product)),
                *(csr(_PAGERANK("links", product)) for product in SPMV_T.get(peer, ())),
            )
            for peer, product in SPMV.items()
        },
        name="pagerank",
        on=("powerlaw-150k", "wb-cs-stanford", "wiki-Vote", "email-Enron", "powerlaw-3m"),
    ),
    _program(
        "p.T @ fine @ p",
        **{
            peer: (
                csr(last.format(first.format(restriction, "fine"), "p")),
                csr(last.format(restriction, first.format("fine", "p"))),
            )
            for peer, (restriction, first, last) in GALERKIN.items()
        },
        name="galerkin",
        on=MESHES,
    ),
    _program(
        "single_cell.prepare(cells, GENES)[1]",
        scipy="cells_in_place(cells)",
        name="single_cell",
        on=tuple(CELLS),
    ),
    _program(
        "partial(row_sums, tfidf_matching.best_matches(corpus, TOP_K))",
        sparse_dot_topn=tuple(
            f"partial(row_sums, top_k(*weighed_in_place(corpus), TOP_K, {threads}))"
            for threads in ("CORES", None)
        ),
        name="matching",
        on=tuple(CORPORA),
    ),
    _program(
        "cp_decomposition.decompose(tensor, RANK, SWEEPS, cp_decomposition.mttkrp)[0][0]",
        scipy="cp_by_fibres(lambda a, x: a @ x, flattened, coords, shape)",
        mkl="cp_by_fibres(dot, flattened, coords, shape)",
        name="cp",
        on=("kinship", "wn18rr", "cube-200k", "counts-1m"),
    ),
]
# Iterations magnify the differences in rounding.
SUITES = {"programs": Suite(ROWS, globals(), OPERANDS, budget=0.075, tolerance=1e-3)}
