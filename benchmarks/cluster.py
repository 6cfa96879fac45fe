"""sparsa on Dask, against other libraries' blocks and against one process.

    python -m benchmarks.cluster [--cases pagerank svd persisted] [--folder DIR]

Out of core, all libraries read the same files on the same cluster, whose workers may not be killed.
The files may well stay in the system's page cache, so the figures leave out the disk's own speed.
"""

import argparse
import contextlib
import os
import statistics
import struct
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse
from dask.utils import parse_bytes
from distributed import Client, LocalCluster, wait

import sparsa
from benchmarks import machine
from benchmarks.markdown import duration, factor, table

EXCESS = 3.05  # the size of a matrix over the workers' combined memory limit
ENTRY_BYTES = 12  # float64 and int32
BLOCK_ENTRIES = 3_000_000
NODES, GENES, ENTRIES_PER_CELL = 1_000_000, 30_000, 1000
RANK, WIDTH = 8, 16
PERSISTED_ENTRIES = 50_000_000

Step = Callable[[np.ndarray], np.ndarray]


def random_block(ids: np.ndarray, columns: int, per_row: int) -> sparsa.SparseTensor:
    """Each row has one entry in each of `per_row` equal stretches of the columns."""
    rng, stretch = np.random.default_rng(ids[0]), columns // per_row
    indices = rng.integers(stretch, size=(len(ids), per_row), dtype=np.int32)
    indices += np.arange(per_row, dtype=np.int32) * stretch
    indptr = np.arange(len(ids) + 1) * per_row
    return sparsa.csr(indptr, indices.ravel(), rng.random(indices.size), (len(ids), columns))


def random_matrix(rows: int, columns: int, per_row: int, block_rows: int) -> da.Array:
    ids, meta = da.arange(rows, chunks=block_rows), sparsa.zeros((0, 0))
    chunks = ids.chunks[0], (columns,)
    return ids.map_blocks(random_block, columns, per_row, new_axis=1, chunks=chunks, meta=meta)


def read_unchecked(path: str) -> Any:
    """The least that reading can cost SciPy: no checksum, and no look at the indices."""
    found = {}
    with open(path, "rb") as file:
        for name in ("data", "indices", "indptr", "shape"):
            file.seek(zipfile.ZipFile(file).getinfo(f"{name}.npy").header_offset)
            file.seek(sum(struct.unpack("<26xHH", file.read(30))), os.SEEK_CUR)
            found[name] = np.lib.format.read_array(file)
    shape = tuple(found.pop("shape"))
    return scipy.sparse.csr_array(tuple(found.values()), shape)


def read_pydata(path: str) -> Any:
    import sparse

    return sparse.GCXS.from_scipy_sparse(scipy.sparse.load_npz(path))


PEERS = {"scipy": scipy.sparse.load_npz, "scipy-unchecked": read_unchecked, "pydata": read_pydata}


def peer_step(folder: Path, read: Callable[[str], Any], gram: bool) -> Step:
    """Dask's `@` fails on SciPy's blocks. Their best case is a task a block, and a tree sum."""
    files = sorted(folder.glob("*.npz"), key=lambda file: int(file.stem.split("-")[1]))
    paths, rows = da.from_array(np.array([*map(str, files)]), 1), sparsa.dask.load(folder).chunks[0]

    def part(path: np.ndarray, v: np.ndarray) -> np.ndarray:
        block = read(str(path[0]))
        return (block.T @ (block @ v if gram else v))[None]

    def step(v: np.ndarray) -> np.ndarray:
        out, own = ("ijk", "jk") if gram else ("ij", "i")
        pieces = da.from_array(v, -1 if gram else (rows,))
        parts = da.blockwise(
            *(part, out, paths, "i", pieces, own),
            new_axes={} if gram else {"j": len(v)},
            adjust_chunks={"i": 1},
            align_arrays=False,
            meta=np.empty((0,) * len(out)),
        )
        return parts.sum(axis=0).compute()

    return step


def own_step(x: da.Array, gram: bool) -> Step:
    return lambda v: (x.T @ (x @ v if gram else v)).compute()


def pagerank(step: Step, outgoing: np.ndarray, steps: int) -> np.ndarray:
    ranks = np.full(len(outgoing), 1 / len(outgoing))
    for _ in range(steps):
        ranks = step(0.85 * ranks / outgoing)
        ranks += (1 - ranks.sum()) / len(ranks)
    return ranks


def singular_values(step: Step, columns: int, steps: int) -> np.ndarray:
    """The leading ones, by subspace iteration on `x.T @ x`."""
    product = np.random.default_rng(0).normal(size=(columns, WIDTH))
    for _ in range(steps):
        basis = np.linalg.qr(product).Q
        product = step(basis)
    return np.sqrt(np.linalg.eigvalsh(basis.T @ product)[: -RANK - 1 : -1])


def timing(step: Step, times: list[float]) -> Step:
    def timed(v: np.ndarray) -> np.ndarray:
        start = time.perf_counter()
        result = step(v)
        times.append(time.perf_counter() - start)
        return result

    return timed


@contextlib.contextmanager
def cluster(workers: int, limit: int, folder: str) -> Iterator[Client]:
    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": folder}
    with (
        dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}),
        LocalCluster(n_workers=workers, threads_per_worker=1, memory_limit=limit, **local) as made,
        Client(made) as client,
    ):
        pids = client.run(os.getpid)
        yield client
        if client.run(os.getpid) != pids:
            raise SystemExit("a worker was killed")


def out_of_core(case: str, options: argparse.Namespace, scratch: str) -> None:
    limit, gram = parse_bytes(options.memory_limit), case == "svd"
    entries = int(EXCESS * options.workers * limit / ENTRY_BYTES)
    per_row = ENTRIES_PER_CELL if gram else entries // NODES + 1
    shape = (entries // per_row + 1, GENES) if gram else (NODES, NODES)
    folder, rows, results = Path(scratch) / case, [], []
    with cluster(options.workers, limit, scratch):
        sparsa.dask.save(folder, random_matrix(*shape, per_row, BLOCK_ENTRIES // per_row))
        x = sparsa.dask.load(folder)
        outgoing = None if gram else x.sum(axis=1).compute()
        steps = {name: peer_step(folder, PEERS[name], gram) for name in options.peers}
        for name, step in ({"sparsa": own_step(x, gram)} | steps).items():
            times: list[float] = []
            if gram:
                results.append(singular_values(timing(step, times), GENES, options.steps))
            else:
                results.append(pagerank(timing(step, times), outgoing, options.steps))
            np.testing.assert_allclose(results[-1], results[0], rtol=1e-9)
            rows.append((name, times[0], statistics.median(times[1:])))
    size = sum(file.stat().st_size for file in folder.iterdir())
    print(f"\n{case}: {shape[0]:,} by {shape[1]:,}, {shape[0] * per_row:,} entries in ", end="")
    print(f"{x.npartitions} blocks, {size / (options.workers * limit):.2f}x the workers' memory\n")
    lines = [(name, *map(duration, times), factor(times[1] / rows[0][2])) for name, *times in rows]
    print(table(("Blocks", "First step", "Later steps", "Over sparsa"), lines), flush=True)


def persisted(options: argparse.Namespace, scratch: str) -> None:
    per_row = PERSISTED_ENTRIES // NODES
    lazy = random_matrix(NODES, NODES, per_row, -(-NODES // options.workers))
    v = np.random.default_rng(0).random(NODES)
    products = {"x @ v": lambda x, v: x @ v, "x.T @ v": lambda x, v: x.T @ v}
    a = lazy.compute()
    sparsa.set_num_threads(options.workers)
    expected = {name: product(a, v) for name, product in products.items()}

    def medians(x: Any) -> list[float]:
        found = []
        for name, product in products.items():
            times: list[float] = []
            step = timing(lambda x, product=product: np.asarray(product(x, v)), times)
            for _ in range(15):
                result = step(x)
            np.testing.assert_allclose(result, expected[name], rtol=1e-9)
            found.append(statistics.median(times[2:]))
        return found

    def chained(x: da.Array) -> list[float]:
        """Each result is the next operand, and never comes to the client."""

        def advance(product: da.Array) -> da.Array:
            wait(result := product.rechunk(-1).persist())
            return result

        found = []
        for name, product in products.items():
            times: list[float] = []
            w = advance(product(x, da.from_array(v, -1)))
            np.testing.assert_allclose(w.compute(), expected[name], rtol=1e-9)
            for _ in range(15):
                w = timing(lambda w, product=product: advance(product(x, w)), times)(w)
            found.append(statistics.median(times[2:]))
        return found

    rows = {"One process": medians(a)}
    sparsa.set_num_threads(None)
    with dask.config.set(num_workers=options.workers):
        rows["Threads, default blocks"] = medians(sparsa.dask.from_tensor(a).persist())
        rows["Threads, a block each"] = medians(lazy.persist())
    sparsa.dask.save(scratch, sparsa.dask.from_tensor(a))
    del a
    with cluster(options.workers, 8 * ENTRY_BYTES * PERSISTED_ENTRIES // options.workers, scratch):
        for name, x in (("default blocks", sparsa.dask.load(scratch)), ("a block each", lazy)):
            x = x.persist()
            wait(x)
            rows[f"Cluster, {name}"] = medians(x)
        rows["Cluster, a block each, v stays there"] = chained(x)
    print(f"\npersisted: {NODES:,} by {NODES:,}, {NODES * per_row:,} entries\n")
    lines = [
        (name, *map(duration, times), *map(factor, np.divide(times, rows["One process"])))
        for name, times in rows.items()
    ]
    print(table(("Where", *products, *(f"{name} over one process" for name in products)), lines))


def main() -> None:
    cases = ["pagerank", "svd", "persisted"]
    parser = argparse.ArgumentParser(description="sparsa on a Dask cluster of this machine")
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=["scipy", "scipy-unchecked"])
    parser.add_argument("--workers", type=int, default=2, help="each has one thread")
    parser.add_argument("--memory-limit", default="600MB", help="of each worker, out of core")
    parser.add_argument("--steps", type=int, default=4, help="of each iteration; at least 2")
    parser.add_argument("--folder", help="where the blocks are written, and removed afterwards")
    options = parser.parse_args()
    if options.steps < 2 or options.workers < 1:
        parser.error("there must be at least 2 steps and 1 worker")
    print(f"{machine.describe()}, Dask {dask.__version__}; {options.workers} workers")
    for case in options.cases:
        with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
            if case == "persisted":
                persisted(options, scratch)
            else:
                out_of_core(case, options, scratch)


if __name__ == "__main__":
    main()
