"""The most similar documents to each document by TF-IDF, checked against SciPy."""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

import sparsa

CHECKED_ROWS = 500  # at a time, for which the check holds all similarities


def generated_corpus(
    documents: int = 3000, words: int = 5000, topics: int = 10, length: int = 40
) -> tuple[sparsa.SparseTensor, np.ndarray]:
    """Word counts and topics. Each topic has its own favourite words."""
    rng = np.random.default_rng(0)
    labels, rows = rng.integers(0, topics, documents), np.repeat(np.arange(documents), length)
    ranks = (words * rng.random(len(rows)) ** 3).astype(int)
    columns = (ranks + labels[rows] * (words // topics)) % words
    return sparsa.coo([rows, columns], 1, (documents, words)), labels


def read_corpus(path: Path) -> tuple[sparsa.SparseTensor, np.ndarray | None]:
    """Documents by words: in Matrix Market form, or the `attr_` arrays of a graph's `.npz`."""
    if path.suffix != ".npz":
        return sparsa.load(path), None
    with np.load(path) as file:
        parts = (file[f"attr_{name}"] for name in ("indptr", "indices", "data", "shape"))
        return sparsa.csr(*parts), file.get("labels")


def best_matches(counts: sparsa.SparseTensor, k: int) -> sparsa.SparseTensor:
    """The `k` greatest cosine similarities of each document, its own among them."""
    frequency = (counts > 0).sum(axis=0)
    weights = counts * (1 + np.log((1 + counts.shape[0]) / (1 + frequency)))
    unit = weights / sparsa.norm(weights, axis=1, keepdims=True)
    return sparsa.matmul_topk(unit, unit.T, k, threshold=0)


def agrees(matches: Any, counts: Any, k: int) -> bool:
    """Whether the SciPy array `matches` holds true similarities, and the greatest of each row."""
    frequency = np.bincount(counts.indices[counts.data > 0], minlength=counts.shape[1])
    weights = counts @ scipy.sparse.diags_array(1 + np.log((1 + counts.shape[0]) / (1 + frequency)))
    norms = np.sqrt(weights.power(2).sum(axis=1))
    unit = scipy.sparse.diags_array(1 / np.where(norms > 0, norms, 1)) @ weights
    for first in range(0, counts.shape[0], CHECKED_ROWS):
        rows = slice(first, first + CHECKED_ROWS)
        every, kept = (unit[rows] @ unit.T).toarray().clip(0), matches[rows].toarray()
        # Values are compared, not columns: rounding may break a tie either way.
        greatest = np.sort(every, axis=1)
        greatest[:, :-k] = 0
        if not (np.allclose(kept, every * (kept > 0)) and np.allclose(np.sort(kept), greatest)):
            return False
    return True


def main() -> None:
    """The command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", type=Path, help=read_corpus.__doc__)
    parser.add_argument("-k", type=int, default=10, help="matches to keep for each document")
    options = parser.parse_args()
    if options.k < 1:
        parser.error("k must be at least 1")
    try:
        counts, labels = read_corpus(options.corpus) if options.corpus else generated_corpus()
    except (OSError, ValueError, KeyError) as error:
        sys.exit(f"tfidf_matching: {error}")
    print(f"{counts.shape[0]:,} documents by {counts.shape[1]:,} words, {counts.nnz:,} entries")

    matches = best_matches(counts.prune(), options.k)
    rows, columns = matches.coords[:, matches.coords[0] != matches.coords[1]]
    print(f"{len(rows):,} matches with other documents")
    if labels is not None and len(rows):
        print(f"{np.mean(labels[rows] == labels[columns]):.1%} of them are in the same class")
    if not agrees(matches.to_scipy(), counts.to_scipy(), options.k):
        sys.exit("tfidf_matching: sparsa and SciPy disagree")
    print("The result matches SciPy's.")


if __name__ == "__main__":
    main()
