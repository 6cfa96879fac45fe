"""SuiteSparse:GraphBLAS through python-graphblas.

It defers work, sorting included, so every formulation ends by waiting for its result.
"""

from importlib.metadata import version
from typing import Any

import graphblas as gb
import numpy as np
import scipy.sparse as sp

from benchmarks.entries import Array, Dense, Entries, Triples
from benchmarks.table import Case

VERSION = f"{version('suitesparse-graphblas')} (python-graphblas {gb.__version__})"
FORMATS = ("csr",)


def convert(operand: Any, format: str, case: Case) -> Any:
    if isinstance(operand, Dense):
        x = operand.array
        return gb.Vector.ss.import_full(x) if x.ndim == 1 else gb.Matrix.ss.import_fullr(x)
    if isinstance(operand, Triples):
        return *operand.coords.astype(np.uint64), operand.values, *operand.shape
    if not isinstance(operand, Entries):
        return operand
    (height, width), columns = operand.shape, operand.coords[1]
    arrays = {"indptr": operand.indptr, "col_indices": columns, "values": operand.values}
    return gb.Matrix.ss.import_csr(nrows=height, ncols=width, **arrays, sorted_cols=True)


def export(result: Any, case: Case) -> Entries | Array:
    if result.ndim == 1 or result.nvals == result.nrows * result.ncols:
        return np.asarray(result.to_dense(fill_value=0, dtype=result.dtype))
    parts = result.ss.export("csr", give_ownership=True)
    values = np.broadcast_to(parts["values"], parts["col_indices"].shape)
    arrays = (values, parts["col_indices"].view(np.int64), parts["indptr"].view(np.int64))
    return Entries.of(sp.csr_array(arrays, shape=(parts["nrows"], parts["ncols"])))


def finish(expression: Any, mask: Any = None) -> Any:
    return expression.new(mask=mask).wait()


def accumulate(expression: Any) -> Any:
    """Adding into a full result lets GraphBLAS skip working out which entries exist."""
    kind = gb.Vector if len(expression.shape) == 1 else gb.Matrix
    result = kind.from_scalar(0, *expression.shape, dtype=expression.dtype)
    result(accum=gb.binary.plus) << expression
    return result.wait()


def from_triples(rows: Array, columns: Array, values: Array, height: int, width: int) -> Any:
    options = {"nrows": height, "ncols": width, "dup_op": gb.binary.plus}
    return gb.Matrix.from_coo(rows, columns, values, **options).wait()
