"""SciPy's sparse arrays and matrices."""

import sys
from typing import Any

import numpy as np

from sparsa import arrays, dtypes
from sparsa.ops.convert import require_zero_fill, resplit
from sparsa.ops.create import coo, from_rows
from sparsa.tensor import SparseTensor


def from_scipy(x: Any) -> SparseTensor | None:
    """`x` as a tensor if it is one of SciPy's, which is checked like any input and left unchanged."""
    sparse = sys.modules.get("scipy.sparse")
    if sparse is None or not sparse.issparse(x):
        return None
    if x.format not in ("csr", "csc", "bsr"):
        x = x.tocoo()
        return coo(x.coords, x.data, x.shape)
    # SciPy lets the arrays run on past the last row, and trusts them when it converts.
    nnz = int(x.indptr[-1])
    values = arrays.as_array(x.data[:nnz], "asarray")
    if x.format == "bsr":
        height, width = x.blocksize
        shape = (x.shape[0] // height, x.shape[1] // width, height, width)
        blocks = resplit(from_rows(x.indptr, x.indices[:nnz], values, shape, "asarray"), 4)
        i, j, down, across = map(arrays.wide, blocks.pattern.columns)
        return coo([i * height + down, j * width + across], blocks.values, x.shape)
    if x.format == "csr":
        return from_rows(x.indptr, x.indices[:nnz], values, x.shape, "asarray")
    return from_rows(x.indptr, x.indices[:nnz], values, x.shape[::-1], "asarray").mT.copy()


def to_scipy(a: SparseTensor) -> Any:
    """See `SparseTensor.to_scipy`."""
    import scipy.sparse  # slow to import, and most programs never need it

    require_zero_fill(a, "to_scipy")
    if a.dtype in dtypes.HALF:
        raise TypeError(f"to_scipy: SciPy has no sparse {a.dtype}; use astype('float32') first")
    if not a.ndim:
        raise ValueError("to_scipy: SciPy has no sparse array without axes")
    pattern, values = resplit(a, a.ndim).parts()
    values = np.require(values, requirements="CW")
    # SciPy writes into its indices, so it gets copies.
    if a.ndim == 2 and (pattern.has_rows or a.shape[0] <= _ROWS_WORTH_AN_INDPTR):
        parts = values, pattern.indices.copy(), pattern.indptr.copy()
        result = scipy.sparse.csr_array(parts, shape=a.shape)
    else:
        coords = tuple(column.copy() for column in pattern.columns)
        result = scipy.sparse.coo_array((values, coords), shape=a.shape)
    result.has_canonical_format = True
    return result


_ROWS_WORTH_AN_INDPTR = 1 << 24  # CSR is what SciPy's users expect, even of a nearly empty matrix
