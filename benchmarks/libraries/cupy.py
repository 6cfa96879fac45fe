"""CuPy's sparse matrices, which call cuSPARSE."""

from collections.abc import Callable
from typing import Any

import cupy
import cupyx.scipy.sparse

from benchmarks import libraries
from benchmarks.entries import Array, Dense, Entries
from benchmarks.table import Case

VERSION, FORMATS = cupy.__version__, ("csr",)


def convert(operand: Any, format: str, case: Case) -> Any:
    if isinstance(operand, Entries):
        a = cupyx.scipy.sparse.csr_matrix(operand.to_scipy())
        a.has_canonical_format = True
        return a
    # Column-major, so that CuPy need not copy it for cuSPARSE on each call.
    is_dense = isinstance(operand, Dense)
    return cupy.asfortranarray(cupy.asarray(operand.array)) if is_dense else operand


def export(result: Any, case: Case) -> Entries | Array | None:
    return libraries.export(result.get(), case)


def wrap(call: Callable[..., Any], operands: list[Any], case: Case) -> Callable[..., Any]:
    cupy.get_default_memory_pool().free_all_blocks()  # the other workers need that memory
    return call
