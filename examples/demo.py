"""PageRank and a two-hop product with sparsa and with SciPy: the same code, checked and timed."""

import argparse
import functools
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

import sparsa

DAMPING = 0.85
ITERATIONS = 100  # enough for the ranks to be within 2e-7 of their limit, in total
REPEATS = 3


def generated_graph(nodes: int = 100_000, links: int = 1_000_000) -> sparsa.SparseTensor:
    """Random links, among which a few nodes are far more popular than the rest."""
    rng = np.random.default_rng(0)
    targets = rng.permutation(nodes)[(nodes * rng.random(links) ** 3).astype(int)]
    return sparsa.coo([rng.integers(0, nodes, links), targets], 1.0, (nodes, nodes))


def read_graph(path: Path) -> sparsa.SparseTensor:
    """The square matrix in a Matrix Market file."""
    matrix = sparsa.load(path)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise ValueError(f"{path} has shape {matrix.shape}, but a graph needs a square matrix")
    return matrix


def pagerank(links: Any) -> np.ndarray:
    """The power method. A node without links shares its rank among all."""
    nodes = links.shape[0]
    degrees = links @ np.ones(nodes)
    shares = np.divide(DAMPING, degrees, out=np.zeros(nodes), where=degrees > 0)
    incoming, ranks = links.T, np.full(nodes, 1 / nodes)
    for _ in range(ITERATIONS):
        ranks = incoming @ (ranks * shares)
        ranks += (1 - ranks.sum()) / nodes
    return ranks


def two_hops(links: Any) -> Any:
    """How many paths of two links lead from each node to each other."""
    return links @ links


def same_ranks(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Whether the ranks agree up to rounding."""
    return np.allclose(ours, theirs, rtol=1e-9, atol=0)


def same_paths(ours: sparsa.SparseTensor, theirs: Any) -> bool:
    """Whether the counts agree exactly. SciPy leaves its columns unsorted, and is timed so."""
    theirs.sort_indices()
    pairs = (ours.indptr, theirs.indptr), (ours.indices, theirs.indices), (ours.values, theirs.data)
    return all(np.array_equal(*pair) for pair in pairs)


def timed(job: Callable[[Any], Any], matrix: Any) -> tuple[Any, float]:
    """The result of `job(matrix)` and the seconds that it took."""
    start = time.perf_counter()
    result = job(matrix)
    return result, time.perf_counter() - start


def race(
    name: str, job: Callable[[Any], Any], agree: Callable[[Any, Any], bool], graph: Any
) -> Any:
    """Check `job` and print its times. Returns sparsa's result.

    Every run gets a new matrix, so the time includes whatever a library derives from it.
    """
    parts = graph.indptr, graph.indices, np.ones(graph.nnz), graph.shape
    ours = functools.partial(sparsa.csr, *parts)
    theirs = functools.partial(scipy.sparse.csr_array, parts[2::-1], graph.shape, copy=True)
    result, first = timed(job, ours())
    if not agree(result, job(theirs())):
        sys.exit(f"demo: sparsa and SciPy disagree on {name}")
    sparsa_time, scipy_time = (
        statistics.median(timed(job, new())[1] for _ in range(REPEATS)) for new in (ours, theirs)
    )
    print(
        f"{name:<10}{1e3 * sparsa_time:>9.1f} ms{1e3 * scipy_time:>9.1f} ms"
        f"{scipy_time / sparsa_time:>9.1f}x{1e3 * first:>13.1f} ms"
    )
    return result


def demonstrate(path: Path | None) -> None:
    """Run both jobs on the graph in `path`, or on a generated one."""
    # Every entry that is not 0 is a link of weight 1.
    graph = (generated_graph() if path is None else read_graph(path)).prune()
    print(f"{path or 'Generated graph'}: {graph.shape[0]:,} nodes, {graph.nnz:,} links")
    print(f"Threads: {sparsa.get_num_threads()} for sparsa, 1 for SciPy\n")
    print(f"{'':<10}{'sparsa':>12}{'SciPy':>12}{'speed-up':>10}{'first run':>16}")
    ranks = race("PageRank", pagerank, same_ranks, graph)
    paths = race("Two hops", two_hops, same_paths, graph)
    print(f"\nMedians of {REPEATS} runs, each on a new matrix. sparsa's first run is shown apart:")
    print("it also compiles the kernels, or loads them from the cache.\n")
    best = ", ".join(f"{i} ({ranks[i]:.2e})" for i in np.argsort(-ranks, kind="stable")[:3])
    print(f"Highest ranks, with nodes counted from 0: {best}")
    print(f"Pairs of nodes joined by two links: {paths.nnz:,}")
    print("Both answers match SciPy's.")


def main() -> None:
    """The command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "matrix", nargs="?", type=Path, help="a square Matrix Market file, gzipped or not"
    )
    path = parser.parse_args().matrix
    try:
        demonstrate(path and path.expanduser())
    except OSError as error:
        sys.exit(f"demo: cannot read {path}: {error.strerror or error}")
    except (ValueError, MemoryError) as error:
        sys.exit(f"demo: {error}")


if __name__ == "__main__":
    main()
