"""Generated patterns. Each is a function of its arguments and of `$BENCHMARK_SEED`."""

import os

import numpy as np
import scipy.sparse as sp

from benchmarks.operands import Array, Batch

SEED = int(os.environ.get("BENCHMARK_SEED", "0"))  # tuning uses 0, and a published run a new one


def _rng(size: int) -> np.random.Generator:
    return np.random.default_rng([size, SEED])


def from_coords(rows: Array, columns: Array, shape: tuple[int, int]) -> sp.csr_array:
    """A sorted boolean matrix with int32 indices and no duplicates."""
    coords = (rows.astype(np.int32), columns.astype(np.int32))
    return sp.coo_array((np.ones(len(rows), bool), coords), shape=shape).tocsr()


def uniform(size: int, entries: int) -> sp.csr_array:
    rows, columns = _rng(size).integers(size, size=(2, entries), dtype=np.int32)
    return from_coords(np.sort(rows), columns, (size, size))


def power_law(nodes: int, entries: int) -> sp.csr_array:
    """An undirected Chung-Lu graph with degree exponent 2.5, its nodes in random order."""
    rng = _rng(nodes)
    ranks = (nodes * rng.random((2, entries // 2)) ** 3).astype(np.int64)
    ends = rng.permutation(nodes)[ranks]
    return from_coords(ends.ravel(), ends[::-1].ravel(), (nodes, nodes))


def pruned(height: int, width: int) -> sp.csr_array:
    """A weight matrix at 90% unstructured sparsity."""
    rows, columns = np.nonzero(_rng(height).random((height, width)) < 0.1)
    return from_coords(rows, columns, (height, width))


def window(length: int, reach: int) -> sp.csr_array:
    """The attention mask in which each token sees `reach` neighbours on either side."""
    rows = np.repeat(np.arange(length), 2 * reach + 1)
    columns = rows + np.tile(np.arange(-reach, reach + 1), length)
    inside = (columns >= 0) & (columns < length)
    return from_coords(rows[inside], columns[inside], (length, length))


def stencil(side: int) -> sp.csr_array:
    """The 27-point stencil on a cube."""
    line = window(side, 1)
    cube = sp.kron(sp.kron(line, line, format="coo"), line, format="coo")
    return from_coords(cube.row, cube.col, cube.shape)


def tensor(coords: Array, shape: tuple[int, ...]) -> Batch:
    i, j, k = coords.astype(np.int64)
    return Batch(from_coords(i * shape[1] + j, k, (shape[0] * shape[1], shape[2])), shape)


def scattered(shape: tuple[int, ...], entries: int, skew: float = 1) -> Batch:
    """Uniform, or with a `skew` above 1 crowded into a few places of each axis, as counts are."""
    rng = _rng(entries)
    coords = [rng.permutation(n)[(n * rng.random(entries) ** skew).astype(int)] for n in shape]
    return tensor(np.stack(coords), shape)


def ragged(count: int, size: int, entries: int) -> Batch:
    """Square matrices whose entry counts differ by up to a factor of ten."""
    rng = _rng(count)
    shares = rng.uniform(1, 10, count)
    batches = rng.choice(count, entries, p=shares / shares.sum())
    rows, columns = rng.integers(size, size=(2, entries))
    stack = from_coords(batches * size + rows, columns, (count * size, size))
    return Batch(stack, (count, size, size))
