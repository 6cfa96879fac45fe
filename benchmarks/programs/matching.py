"""`examples/tfidf_matching.py`: weigh word counts, and find each document's nearest ones."""

from functools import partial

import numpy as np
import scipy.sparse as sp

import sparsa
from benchmarks import libraries
from benchmarks.operands import Array, dense
from benchmarks.operations import TOP_K
from benchmarks.programs import Stopwatch, Version
from examples.tfidf_matching import best_matches, generated_corpus

PEERS = ("sparse_dot_topn",)


def _counts(documents: int, words: int, length: int) -> sp.csr_array:
    counts = generated_corpus(documents, words, length=length)[0].to_scipy()
    return counts.astype(np.float64)


INPUTS = {
    "3,000 abstracts": partial(_counts, 3_000, 5_000, 40),
    "10,000 articles": partial(_counts, 10_000, 50_000, 100),
    "50,000 names": partial(_counts, 50_000, 20_000, 10),
}


def _scores(matches: sp.csr_array) -> Array:
    """Rounding may break a tie either way, which changes a column but not a row's sum."""
    return matches.sum(axis=1) * dense(matches.shape[:1], np.float64)


def _with_sparsa(counts: sp.csr_array, watch: Stopwatch) -> Array:
    given = sparsa.asarray(counts)
    with watch:
        matches = best_matches(given, TOP_K)
    return _scores(matches.to_scipy())


def _with_peer(form: libraries.Form, counts: sp.csr_array, watch: Stopwatch) -> Array:
    unit = sp.csr_matrix(counts, copy=True)
    with watch:
        frequency = np.bincount(unit.indices[unit.data > 0], minlength=unit.shape[1])
        unit.data *= (1 + np.log((1 + unit.shape[0]) / (1 + frequency)))[unit.indices]
        norms = np.sqrt(np.add.reduceat(np.square(unit.data), unit.indptr[:-1]))
        unit.data /= np.repeat(norms, np.diff(unit.indptr))
        matches = form.call(unit, unit.T.tocsr())
    return _scores(sp.csr_array(matches))


def versions(name: str) -> dict[str, Version]:
    if name == libraries.SUBJECT:
        return {"the example": _with_sparsa}
    return {form.name: partial(_with_peer, form) for form in libraries.load(name).forms["topk"]}
