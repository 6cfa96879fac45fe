"""Single-cell counts: filtering, normalisation and variable genes, checked against SciPy."""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

import sparsa

LEAST_CELLS = 3  # in which a gene must be seen
TOTAL = 10_000  # counts that each cell is scaled to
BINS = 20  # of genes with a like mean, among which dispersions are compared


def generated_counts(cells: int = 3000, genes: int = 2000) -> sparsa.SparseTensor:
    """Poisson counts of two kinds of cell, which differ in the first 50 genes."""
    rng = np.random.default_rng(0)
    rates = np.tile(rng.gamma(0.5, 0.3, genes), (cells, 1))
    rates[::10, :50] *= 30
    return sparsa.from_dense(rng.poisson(rates * rng.lognormal(0, 0.3, (cells, 1))))


def read_counts(path: Path) -> sparsa.SparseTensor:
    """Cells by genes, from Cell Ranger's `matrix.mtx.gz` or the folder that holds it."""
    return sparsa.load(path / "matrix.mtx.gz" if path.is_dir() else path).T


def variable_genes(mean: np.ndarray, variance: np.ndarray, count: int) -> np.ndarray:
    """The genes whose dispersion stands out most among genes of a like mean."""
    scores = np.log(variance / mean + 1e-12)
    # Rounding keeps genes with equal statistics in one order, however those were summed.
    for members in np.array_split(np.argsort(mean.round(8), kind="stable"), min(BINS, len(mean))):
        scores[members] = (scores[members] - scores[members].mean()) / (scores[members].std() or 1)
    return np.sort(np.argsort(-scores.round(8), kind="stable")[:count])


def prepare(counts: Any, count: int) -> tuple[np.ndarray, Any]:
    """The chosen genes and their log-normalised counts. This is also valid code for NumPy."""
    (seen,) = np.nonzero((counts > 0).sum(axis=0) >= LEAST_CELLS)
    if not len(seen):
        raise ValueError(f"no gene is seen in {LEAST_CELLS} cells")
    counts = counts[:, seen]
    totals = counts.sum(axis=1)
    if not totals.all():
        counts, totals = counts[totals > 0], totals[totals > 0]
    scaled = counts * (TOTAL / totals)[:, None]
    chosen = variable_genes(scaled.mean(axis=0), scaled.var(axis=0, ddof=1), count)
    return seen[chosen], np.log1p(scaled[:, chosen])


def scipy_prepare(counts: Any, count: int) -> tuple[np.ndarray, Any]:
    """The same from matrix products."""
    seen = np.flatnonzero(np.ones(counts.shape[0]) @ (counts > 0) >= LEAST_CELLS)
    totals = counts[:, seen] @ np.ones(len(seen))
    scaled = scipy.sparse.diags_array(TOTAL / totals[totals > 0]) @ counts[totals > 0][:, seen]
    cells = scaled.shape[0]
    mean, square = (np.ones(cells) @ x / cells for x in (scaled, scaled.power(2)))
    chosen = variable_genes(mean, (square - mean**2) * cells / (cells - 1), count)
    return seen[chosen], scaled[:, chosen].log1p()


def main() -> None:
    """The command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "counts", nargs="?", type=Path, help="genes by cells in Matrix Market form, or a 10x folder"
    )
    parser.add_argument("--genes", type=int, default=50, help="how many to select")
    options = parser.parse_args()
    if options.genes < 1:
        parser.error("select at least one gene")
    try:
        counts = read_counts(options.counts) if options.counts else generated_counts()
        genes, normalised = prepare(counts, options.genes)
    except (OSError, ValueError) as error:
        sys.exit(f"single_cell: {error}")
    print(f"{counts.shape[0]:,} cells by {counts.shape[1]:,} genes, {counts.nnz:,} entries")
    print(f"Variable genes, counted from 0: {' '.join(map(str, genes))}")
    print(f"Normalised: {normalised}")

    expected_genes, expected = scipy_prepare(counts.to_scipy(), options.genes)
    if list(genes) != list(expected_genes) or abs(normalised.to_scipy() - expected).max() > 1e-9:
        sys.exit("single_cell: sparsa and SciPy disagree")
    print("The result matches SciPy's.")


if __name__ == "__main__":
    main()
