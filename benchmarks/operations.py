"""The table of operations: what each one takes, what it must return, and sparsa's target."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod
from operator import add, matmul, mul
from typing import Any

import numpy as np
import scipy.sparse as sp

from benchmarks.operands import (
    Array,
    Batch,
    File,
    Operand,
    Outputs,
    Result,
    Sparse,
    Triples,
    dense,
    neighbour,
    shuffled,
    stacked,
)

WIDTHS = (7, 16, 64, 100, 256)
RANKS = (16, 32)
TOP_K = 10
PERMUTATION = (2, 0, 1)

# The products run on every matrix; the other operations on a few inputs, from small to large.
MATRICES = (
    *("tiny", "bips98_606", "lp_cre_b", "bcsstk16"),
    *("usroads", "email-Enron", "stencil", "powerlaw-3m"),
)
# Matrices whose whole square fits in memory, which the reference needs.
FACTORS = (
    *("tiny", "bips98_606", "wb-cs-stanford", "bcsstk13"),
    *("wiki-Vote", "powerlaw-150k", "lp_cre_b", "usroads"),
)
BATCHES = ("ragged-512x48", "ragged-32x512", "ragged-6x10000")
TENSORS = (
    *("cube-2k", "kinship", "counts-50k", "ragged-512x48"),
    *("wn18rr", "cube-200k", "ragged-6x10000", "counts-1m"),
)

# These caps hold a whole run to minutes on two cores.
MAX_DENSE_ELEMENTS = 16_000_000
MAX_MULTIPLICATIONS = 200_000_000
MAX_PRODUCT_ENTRIES = 60_000_000

# Enough rows to estimate the size of a product to within a few tens of percent.
SAMPLED_ROWS = 2_000
# Bounds the two gathered operands of the SDDMM reference.
GATHERED_ENTRIES = 4_096


def _right_factor(a: sp.csr_array) -> sp.csr_array:
    return a if a.shape[0] == a.shape[1] else a.T.tocsr()


def _dense_fits(a: Sparse, width: int) -> bool:
    rows = prod(a.shape[:-2]) * max(a.shape[-2:])
    return bool(rows * width <= MAX_DENSE_ELEMENTS and a.nnz * width <= MAX_MULTIPLICATIONS)


def _product_fits(a: sp.csr_array, width: int) -> bool:
    step = max(1, a.shape[0] // SAMPLED_ROWS)
    return bool((a[::step] @ _right_factor(a)).nnz * step <= MAX_PRODUCT_ENTRIES)


def _sddmm(a: sp.csr_array, x: Array, y: Array) -> sp.csr_array:
    rows, columns = a.tocoo().coords
    result = a.copy()
    for start in range(0, a.nnz, GATHERED_ENTRIES):
        piece = slice(start, start + GATHERED_ENTRIES)
        result.data[piece] = np.einsum("pk,pk->p", x[rows[piece]], y[columns[piece]])
    return result


def _softmax(a: sp.csr_array) -> sp.csr_array:
    result = a.copy()
    result.data = np.exp(a.data)
    result.data /= np.repeat(result.sum(axis=1), np.diff(a.indptr))
    return result


def _with_rows(a: sp.csr_array, width: int) -> tuple[Operand, ...]:
    """A minibatch: a quarter of the rows, in random order."""
    count = min(a.shape)
    return a, np.random.default_rng(0).permutation(count)[: count // 4]


def _with_factors(a: Batch, rank: int) -> tuple[Operand, ...]:
    return a, dense((a.shape[1], rank), a.dtype), dense((a.shape[2], rank), a.dtype, seed=2)


def _top_k(a: sp.csr_array, b: sp.csr_array) -> sp.csr_array:
    result = a @ b
    for i in np.flatnonzero(np.diff(result.indptr) > TOP_K):
        row = result.data[result.indptr[i] : result.indptr[i + 1]]
        row[np.argpartition(row, -TOP_K)[:-TOP_K]] = 0
    result.eliminate_zeros()
    return result


def _entries(triples: Triples) -> sp.coo_array:
    return sp.coo_array((triples.values, tuple(triples.coords)), shape=triples.shape)


def _sum_of_middle_axis(a: Batch) -> sp.csr_array:
    return sp.csr_array((a.rows.data, tuple(a.coords[::2])), shape=a.shape[::2])


def _mttkrp(a: Batch, b: Array, c: Array) -> Array:
    i, j, k = a.coords
    columns = (a.rows.data * x[j] * y[k] for x, y in zip(b.T, c.T, strict=True))
    return np.stack([np.bincount(i, column, a.shape[0]) for column in columns], axis=1)


def window(shape: tuple[int, ...]) -> tuple[slice, slice, slice]:
    """What `nd_slice` takes: half of the first axis and half of the last."""
    return slice(shape[0] // 4, 3 * shape[0] // 4), slice(0, shape[1]), slice(0, shape[2] // 2)


@dataclass(frozen=True)
class Operation:
    # The geometric mean of (fastest peer's time / sparsa's) to reach.
    target: float | None
    # From the input, with its values, and a width.
    operands: Callable[[Any, int], tuple[Operand, ...]]
    # Called on float64 operands.
    reference: Callable[..., Result | Outputs]
    widths: tuple[int, ...] = (1,)
    cases_per_input: int = 2
    ndim: int = 2
    # Whether it is timed on fresh operands, as operations that build a structure are.
    fresh: bool = False
    fits: Callable[[Any, int], bool] = _dense_fits
    dtypes: tuple[str, ...] = ("float32", "float64")
    # The names of the inputs that it runs on; by default, all that have `ndim` axes.
    inputs: tuple[str, ...] | None = None

    def runs_on(self, name: str) -> bool:
        return self.inputs is None or name in self.inputs


PRODUCTS = {
    "spmv": Operation(1.5, lambda a, _: (a, dense((a.shape[1],), a.dtype)), matmul),
    "spmv_t": Operation(1.5, lambda a, _: (a, dense((a.shape[0],), a.dtype)), lambda a, x: a.T @ x),
    "spmm": Operation(
        2, lambda a, n: (a, dense((a.shape[1], n), a.dtype)), matmul, WIDTHS, cases_per_input=3
    ),
    "spmm_t": Operation(
        2,
        lambda a, n: (a, dense((a.shape[0], n), a.dtype)),
        lambda a, x: a.T @ x,
        WIDTHS,
        cases_per_input=3,
    ),
    "spmm_batch": Operation(
        2,
        lambda a, n: (a, dense((a.shape[0], a.shape[2], n), a.dtype)),
        lambda a, x: a.block_diagonal() @ stacked(x),
        WIDTHS,
        cases_per_input=4,
        ndim=3,
        inputs=BATCHES,
    ),
    "dense_sparse": Operation(
        None, lambda a, n: (dense((n, a.shape[0]), a.dtype), a), matmul, WIDTHS, cases_per_input=1
    ),
    "sddmm": Operation(
        2,
        lambda a, n: (a, dense((a.shape[0], n), a.dtype), dense((a.shape[1], n), a.dtype, seed=2)),
        _sddmm,
        WIDTHS,
        cases_per_input=3,
    ),
    "spgemm": Operation(
        3,
        lambda a, _: (a, _right_factor(a)),
        matmul,
        cases_per_input=1,
        fresh=True,
        fits=_product_fits,
    ),
    "softmax": Operation(8, lambda a, _: (a,), _softmax),
}

_on_matrices = partial(Operation, cases_per_input=1, inputs=MATRICES, fresh=True)
ON_MATRICES = {
    "add": _on_matrices(2, lambda a, _: (a, neighbour(a)), add),
    "multiply": _on_matrices(1.5, lambda a, _: (a, neighbour(a)), mul),
    "transpose": _on_matrices(2, lambda a, _: (a,), lambda a: a.T.tocsr()),
    "build": _on_matrices(2, lambda a, _: (shuffled(a),), _entries),
    "column_max": _on_matrices(2, lambda a, _: (a,), lambda a: a.max(axis=0).toarray()),
    "row_sum": _on_matrices(2, lambda a, _: (a,), lambda a: a.sum(axis=1), fresh=False),
    "row_scale": _on_matrices(
        2, lambda a, _: (a, dense((a.shape[0], 1), a.dtype)), mul, fresh=False
    ),
    "row_gather": _on_matrices(2, _with_rows, lambda a, rows: a[rows]),
    "submatrix": _on_matrices(2, _with_rows, lambda a, rows: a[rows][:, rows]),
    # In float32, rounding would decide between nearly equal entries.
    "topk": _on_matrices(
        2, lambda a, _: (a, _right_factor(a)), _top_k, dtypes=("float64",), inputs=FACTORS
    ),
}

_on_tensors = partial(
    Operation, 2, cases_per_input=1, ndim=3, inputs=TENSORS, fresh=True, fits=lambda *_: True
)
ON_TENSORS = {
    "nd_build": _on_tensors(lambda a, _: (shuffled(a),), _entries),
    "nd_permute": _on_tensors(lambda a, _: (a,), lambda a: a.tocoo().transpose(PERMUTATION)),
    "nd_add": _on_tensors(
        lambda a, _: (a, neighbour(a)), lambda a, b: Batch(a.rows + b.rows, a.shape).tocoo()
    ),
    # The sum over the middle axis, which is sparse, and over the first two, which is dense.
    "nd_reduce": _on_tensors(lambda a, _: (a,), _sum_of_middle_axis),
    "nd_marginal": _on_tensors(lambda a, _: (a,), lambda a: a.rows.sum(axis=0)),
    "nd_slice": _on_tensors(lambda a, _: (a,), lambda a: a.tocoo()[window(a.shape)]),
    "nd_reshape": _on_tensors(lambda a, _: (a,), lambda a: a.tocoo().reshape(a.shape[0], -1)),
    "mttkrp": _on_tensors(_with_factors, _mttkrp, widths=RANKS, fresh=False),
}

_on_files = partial(Operation, 1, cases_per_input=1, dtypes=("float64",), inputs=MATRICES)
ON_FILES = {
    "load": _on_files(lambda a, _: (File(a),), lambda file: file.matrix),
    "save": _on_files(lambda a, _: (File(), a), lambda _, a: a, fresh=True),
    # Only sparsa waits for the disk, so that a power cut cannot lose the old file and the new.
    "overwrite": _on_files(lambda a, _: (File(), a), lambda _, a: a),
}

GROUPS = {"products": PRODUCTS, "matrices": ON_MATRICES, "tensors": ON_TENSORS, "files": ON_FILES}
OPERATIONS = {name: operation for group in GROUPS.values() for name, operation in group.items()}
