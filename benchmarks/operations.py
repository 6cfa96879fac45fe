"""The table of operations: what each one takes, what it must return, and sparsa's target."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from operator import matmul
from typing import Any

import numpy as np
import scipy.sparse as sp

from benchmarks.operands import Array, Operand, Sparse, dense, stacked

WIDTHS = (7, 16, 64, 100, 256)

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


@dataclass(frozen=True)
class Operation:
    # The geometric mean of (fastest peer's time / sparsa's) to reach.
    target: float | None
    # From the input, with its values, and a width.
    operands: Callable[[Any, int], tuple[Operand, ...]]
    # Called on float64 operands.
    reference: Callable[..., Array | sp.csr_array]
    widths: tuple[int, ...] = (1,)
    cases_per_input: int = 2
    ndim: int = 2
    # Whether it is timed on fresh operands, as operations that build a structure are.
    fresh: bool = False
    fits: Callable[[Any, int], bool] = _dense_fits


OPERATIONS = {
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
