"""The judge, which is never timed: NumPy on the dense form, or SciPy in float64."""

from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.entries import Array, Dense, Entries
from benchmarks.libraries.scipy import *  # noqa: F403 (its expressions may use SciPy's idioms)
from benchmarks.table import Case

VERSION, FORMATS = f"NumPy {np.__version__}", ("dense",)
MAX_ELEMENTS = 1_000_000
GATHERED_ENTRIES = 4_096  # bounds the two gathered operands of an SDDMM


def convert(operand: Any, format: str, case: Case) -> Any:
    if not isinstance(operand, Dense | Entries):
        return operand
    x = operand.array if isinstance(operand, Dense) else operand.values
    # NumPy's sums in bfloat16 soon stop growing.
    x = x.astype(np.float64, copy=False) if format == "float64" or x.dtype == "bfloat16" else x
    if isinstance(operand, Dense):
        return x
    operand = replace(operand, values=x)
    return operand.to_dense(MAX_ELEMENTS) if format == "dense" else operand.to_scipy()


def sddmm(a: Any, x: Array, y: Array) -> Any:
    rows, columns = a.tocoo().coords
    for start in range(0, a.nnz, GATHERED_ENTRIES):
        piece = slice(start, start + GATHERED_ENTRIES)
        a.data[piece] = np.einsum("pk,pk->p", x[rows[piece]], y[columns[piece]])
    return a


def largest_in_rows(a: Any, count: int) -> Any:
    for i in np.flatnonzero(np.diff(a.indptr) > count):
        row = a.data[a.indptr[i] : a.indptr[i + 1]]
        row[np.argpartition(row, -count)[:-count]] = 0
    a.eliminate_zeros()
    return a.sorted_indices()
