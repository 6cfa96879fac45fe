"""pydata/sparse, with its default Numba back end."""

from typing import Any

import sparse

from benchmarks.entries import Dense, Entries
from benchmarks.table import Case

VERSION, FORMATS = sparse.__version__, ("coo",)


def convert(operand: Any, format: str, case: Case) -> Any:
    if isinstance(operand, Entries):
        arrays = operand.coords, operand.values
        return sparse.COO(*arrays, operand.shape, has_duplicates=False, sorted=True)
    return operand.array if isinstance(operand, Dense) else operand


def export(result: Any, case: Case) -> Entries:
    return Entries(result.coords, result.shape, result.data)
