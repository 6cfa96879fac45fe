"""PageRank of a graph that need not fit in memory: each step reads its blocks from disk."""

import argparse
import contextlib
import math
import sys
import tempfile
from pathlib import Path

import dask.array as da
import numpy as np
from distributed import Client
from rich.console import Console
from rich.progress import Progress

import sparsa

DAMPING = 0.85
TOLERANCE = 1e-9  # on the summed change of the ranks in one step
LINKS_PER_NODE, NODES_PER_BLOCK = 10, 100_000
LARGEST_CHECKED = 200_000  # nodes


def generated_graph(nodes: int) -> da.Array:
    """Random links, most of which lead to the first nodes. The workers make the blocks."""

    def block(own: np.ndarray) -> sparsa.SparseTensor:
        rng, count = np.random.default_rng(own[0]), LINKS_PER_NODE * len(own)
        ends = rng.integers(len(own), size=count), (nodes * rng.random(count) ** 3).astype(int)
        return sparsa.coo(ends, np.ones(count), (len(own), nodes))

    ids = da.arange(nodes, chunks=NODES_PER_BLOCK)
    meta = sparsa.zeros((0, 0))
    return ids.map_blocks(block, new_axis=1, chunks=(ids.chunks[0], (nodes,)), meta=meta)


def pagerank(links: da.Array) -> np.ndarray:
    """`links[i, j]` is the weight of the link from node `i` to node `j`."""
    if links.ndim != 2 or not 0 < links.shape[0] == links.shape[1] or links.dtype.kind == "c":
        raise ValueError(f"links must be a real square matrix, not {links.dtype} {links.shape}")
    outgoing, least = da.compute(links.sum(axis=1), links.min())
    if not (least >= 0 and np.isfinite(outgoing).all()):
        raise ValueError("the weights of links must be finite, and none negative")
    shares = np.divide(DAMPING, outgoing, out=np.zeros(len(outgoing)), where=outgoing > 0)
    ranks, change = np.full(len(shares), 1 / len(shares)), 1.0
    with Progress(console=Console(stderr=True), transient=True) as progress:
        bar = progress.add_task("PageRank", total=-math.log(TOLERANCE))
        while change > TOLERANCE:
            followed = (links.T @ (ranks * shares)).compute()
            followed += (1 - followed.sum()) / len(ranks)  # random jumps, and dead ends
            ranks, change = followed, abs(followed - ranks).sum()
            progress.update(bar, completed=-math.log(max(change, TOLERANCE)))
    return ranks


def scipy_residual(links: sparsa.SparseTensor, ranks: np.ndarray) -> float:
    """How far one step of SciPy's moves `ranks`."""
    matrix = links.to_scipy()
    outgoing = matrix.sum(axis=1)
    followed = matrix.T @ (ranks / np.where(outgoing > 0, outgoing, 1))
    jumps = (1 - DAMPING + DAMPING * ranks[outgoing == 0].sum()) / len(ranks)
    return abs(DAMPING * followed + jumps - ranks).sum()


def main() -> None:
    """The command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "graph", nargs="?", help="a Matrix Market file, or a folder from sparsa.dask.save"
    )
    parser.add_argument("--scheduler", help="the address of a cluster; by default, local threads")
    parser.add_argument("--scratch", type=Path, help="a folder for blocks that all workers see")
    parser.add_argument("--nodes", type=int, default=200_000, help="of the generated graph")
    options = parser.parse_args()
    if options.nodes < 1:
        parser.error("a graph needs at least one node")
    try:
        with (
            tempfile.TemporaryDirectory(dir=options.scratch) as folder,
            Client(options.scheduler) if options.scheduler else contextlib.nullcontext(),
        ):
            if options.graph is None:
                sparsa.dask.save(folder, generated_graph(options.nodes))
            source = Path(options.graph or folder)
            links = sparsa.dask.load(source, into=None if source.is_dir() else folder)
            ranks = pagerank(links)
            whole = links.compute() if len(ranks) <= LARGEST_CHECKED else None
    except (OSError, ValueError) as error:
        sys.exit(f"pagerank: {error}")
    print(f"{len(ranks):,} nodes in {links.npartitions} blocks. The highest ranks, counted from 0:")
    print(", ".join(f"{node} ({ranks[node]:.2e})" for node in np.argsort(-ranks)[:5]))
    if whole is not None:
        if scipy_residual(whole, ranks) > 2 * TOLERANCE:
            sys.exit("pagerank: sparsa and SciPy disagree")
        print("The result matches SciPy's.")


if __name__ == "__main__":
    main()
