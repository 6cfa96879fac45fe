"""sparsa on Dask: out of core against SciPy's blocks, and persisted against one process.

Each formulation starts a cluster on this machine, whose workers may not be killed, and reports the
median of its steps after the first. Out of core, all libraries read the same files. These may well
stay in the system's page cache, so the figures leave out the speed of the disk.
"""

import os
import struct
import zipfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp
from distributed import Client, LocalCluster, wait

import sparsa
from benchmarks.entries import Array
from benchmarks.operands import Operands
from benchmarks.table import SAME, Case, Form, Row, Suite

WORKERS, WORKER_BYTES = 2, 600_000_000  # each has one thread
ENTRY_BYTES = 12  # float64 and int32
# Out of core, a matrix is a little over three times the workers' combined memory.
OUT_OF_CORE_ENTRIES = int(3.05 * WORKERS * WORKER_BYTES / ENTRY_BYTES)
PERSISTED_ENTRIES, TOY_ENTRIES, BLOCK_ENTRIES = 50_000_000, 100_000, 3_000_000
NODES, GENES, ENTRIES_PER_CELL = 1_000_000, 30_000, 1000
RANK, WIDTH = 8, 16
STEPS, PERSISTED_STEPS = 4, 15

Step = Callable[[Any], Any]


def _random_block(ids: Array, columns: int, per_row: int) -> sparsa.SparseTensor:
    """Each row has one entry in each of `per_row` equal stretches of the columns."""
    rng, stretch = np.random.default_rng(ids[0]), columns // per_row
    indices = rng.integers(stretch, size=(len(ids), per_row), dtype=np.int32)
    indices += np.arange(per_row, dtype=np.int32) * stretch
    indptr = np.arange(len(ids) + 1) * per_row
    return sparsa.csr(indptr, indices.ravel(), rng.random(indices.size), (len(ids), columns))


def _random_matrix(case: Case, blocks: int = 0) -> da.Array:
    rows = columns = min(NODES, case.size // 50)
    if case.input == "cells":
        rows, columns = case.size // ENTRIES_PER_CELL, GENES
    per_row = -(-case.size // rows)
    ids = da.arange(rows, chunks=-(-rows // blocks) if blocks else BLOCK_ENTRIES // per_row)
    layout = {"new_axis": 1, "chunks": (ids.chunks[0], (columns,)), "meta": sparsa.zeros((0, 0))}
    return ids.map_blocks(_random_block, columns, per_row, **layout)


def _saved(o: Operands, build: Callable[[], da.Array]) -> Path:
    folder = o.folder / f"{o.case.input} {o.case.size} blocks"
    o.kept("saved", lambda: sparsa.dask.save(folder, build()))
    return folder


OPERANDS = {
    "files": lambda o: _saved(o, lambda: _random_matrix(o.case)),
    "outgoing": lambda o: o.kept("sums", sparsa.dask.load(o["files"]).sum(axis=1).compute),
    # One matrix: in memory, in a block for each worker, and in files of the default blocks.
    "whole": lambda o: o["halves"].compute(),
    "halves": lambda o: _random_matrix(o.case, WORKERS),
    "default_blocks": lambda o: _saved(o, lambda: sparsa.dask.from_tensor(o["whole"])),
    "v": lambda o: np.random.default_rng(0).random(o["halves"].shape[1]),
}


@contextmanager
def _cluster(worker_bytes: int) -> Iterator[None]:
    sizes = {"n_workers": WORKERS, "threads_per_worker": 1, "memory_limit": worker_bytes}
    with (
        dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}),
        LocalCluster(host="127.0.0.1", dashboard_address=None, **sizes) as cluster,
        Client(cluster) as client,
    ):
        pids = client.run(os.getpid)
        yield
        if client.run(os.getpid) != pids:
            raise RuntimeError("a worker was killed")


def _timed(watch: Any, step: Step, warm_up: int) -> Step:
    """`step`, which leaves on the `watch` the median of its calls after the first `warm_up`."""
    times: list[float] = []

    def timed(operand: Any) -> Any:
        watch.seconds = 0
        result = watch.time(step, operand)
        times.append(watch.seconds)
        watch.seconds = median(times[warm_up:] or times)
        return result

    return timed


def read_unchecked(path: str) -> sp.csr_array:
    """The least that reading can cost SciPy: no checksum, and no look at the indices."""
    arrays = []
    with open(path, "rb") as file:
        for name in ("data", "indices", "indptr", "shape"):
            file.seek(zipfile.ZipFile(file).getinfo(f"{name}.npy").header_offset)
            file.seek(sum(struct.unpack("<26xHH", file.read(30))), os.SEEK_CUR)
            arrays.append(np.lib.format.read_array(file))
    return sp.csr_array(tuple(arrays[:3]), tuple(arrays[3]))


def _step(folder: Path, read: Callable[[str], Any] | None, gram: bool) -> Step:
    """`x.T @ v`, or for `gram` `x.T @ (x @ v)`, on sparsa's blocks or on those from `read`."""
    x = sparsa.dask.load(folder)
    if read is None:
        return lambda v: (x.T @ (x @ v if gram else v)).compute()
    # Dask's `@` fails on SciPy's blocks. Their best case is a task for each block, and a tree sum.
    files = sorted(folder.glob("*.npz"), key=lambda file: int(file.stem.split("-")[1]))
    paths = da.from_array(np.array([*map(str, files)]), 1)
    out, axes = ("ijk", "jk") if gram else ("ij", "i")

    def part(path: Array, v: Array) -> Array:
        block = read(str(path[0]))
        return (block.T @ (block @ v if gram else v))[None]

    def step(v: Array) -> Array:
        parts = da.blockwise(
            *(part, out, paths, "i", da.from_array(v, -1 if gram else x.chunks[:1]), axes),
            new_axes={} if gram else {"j": len(v)},
            adjust_chunks={"i": 1},
            align_arrays=False,
            meta=np.empty((0,) * len(out)),
        )
        return parts.sum(axis=0).compute()

    return step


@_cluster(WORKER_BYTES)
def pagerank(watch: Any, folder: Path, outgoing: Array, read: Any = None) -> Array:
    step, ranks = (
        _timed(watch, _step(folder, read, False), 1),
        np.ones(len(outgoing)) / len(outgoing),
    )
    for _ in range(STEPS):
        ranks = step(0.85 * ranks / outgoing)
        ranks += (1 - ranks.sum()) / len(ranks)
    return ranks


@_cluster(WORKER_BYTES)
def singular_values(watch: Any, folder: Path, read: Any = None) -> Array:
    """The leading ones, by subspace iteration on `x.T @ x`."""
    step = _timed(watch, _step(folder, read, True), 1)
    product = np.random.default_rng(0).normal(size=(GENES, WIDTH))
    for _ in range(STEPS):
        product = step(basis := np.linalg.qr(product).Q)
    return np.sqrt(np.linalg.eigvalsh(basis.T @ product)[: -RANK - 1 : -1])


def _repeated(watch: Any, product: Callable[..., Any], x: Any, v: Array) -> Array:
    step = _timed(watch, lambda v: np.asarray(product(x, v)), 2)
    return [step(v) for _ in range(PERSISTED_STEPS)][-1]


def in_one_process(*arguments: Any) -> Array:
    sparsa.set_num_threads(WORKERS)
    result = _repeated(*arguments)
    sparsa.set_num_threads(None)
    return result


def on_threads(watch: Any, product: Callable[..., Any], x: da.Array, v: Array) -> Array:
    with dask.config.set(num_workers=WORKERS):
        return _repeated(watch, product, x.persist(), v)


@_cluster(8 * ENTRY_BYTES * PERSISTED_ENTRIES // WORKERS)
def on_cluster(watch: Any, product: Any, x: da.Array, v: Array, chained: bool = False) -> Array:
    """If `chained`, each result is the next operand, and never comes to the client."""

    def advance(w: da.Array) -> da.Array:
        wait(w := product(x, w).rechunk(-1).persist())
        return w

    wait(x := x.persist())
    if not chained:
        return _repeated(watch, product, x, v)
    step, w = _timed(watch, advance, 2), advance(da.from_array(v, -1))
    result = w.compute()
    for _ in range(PERSISTED_STEPS):
        w = step(w)
    return result


def _out_of_core(name: str, call: str, on: str) -> Row:
    unchecked = Form(f"{call}, read_unchecked)", apart="an unchecked read into SciPy")
    peers = f"{call}, sp.load_npz)", unchecked
    return Row(f"{call})", peers, name=name, on=(on,), max_entries=OUT_OF_CORE_ENTRIES)


def _persisted(product: str) -> Row:
    """Its ratios are Dask's times over that of one process."""
    start = f"watch, lambda x, v: {product}"
    ways = {
        "threads, default blocks": f"on_threads({start}, sparsa.dask.from_tensor(whole), v)",
        "threads, a block each": f"on_threads({start}, halves, v)",
        "cluster, default blocks": f"on_cluster({start}, sparsa.dask.load(default_blocks), v)",
        "cluster, a block each": f"on_cluster({start}, halves, v)",
        "cluster, a block each, v kept there": f"on_cluster({start}, halves, v, chained=True)",
    }
    return Row(
        f"in_one_process({start}, whole, v)",
        sparsa=(SAME, *(Form(code, apart=title) for title, code in ways.items())),
        name=f"{product} in one process",
        on=("persisted",),
        max_entries=PERSISTED_ENTRIES,
    )


def _cases(row: Row, options: Namespace) -> Iterator[Case]:
    for size in options.where.get("size", [TOY_ENTRIES if options.toy else row.max_entries]):
        yield Case(row.name, row.on[0], "float64", size)


ROWS = [
    _out_of_core("pagerank", "pagerank(watch, files, outgoing", "links"),
    _out_of_core("svd", "singular_values(watch, files", "cells"),
    *map(_persisted, ("x @ v", "x.T @ v")),
]
SUITES = {"dask": Suite(ROWS, globals(), OPERANDS, _cases, rounds=0, tolerance=1e-9)}
