"""A sparse matrix times a sparse matrix, row by row, with columns in order and no sort.

A first pass counts each output row, so the result is allocated once, at its size. The second adds
a row's products into dense sums and flags their columns, then lists the flagged columns in order.
`clustered` does both a vector of columns at a time, and `scattered` a column at a time.
"""

import numpy as np

from sparsa.backends.cpu.kernels.spgemm.clustered import Clustered, is_clustered
from sparsa.backends.cpu.kernels.spgemm.product import (
    Product,
    accumulate,
    in_layout_order,
    needs_double,
)
from sparsa.backends.cpu.kernels.spgemm.scattered import Scattered
from sparsa.backends.cpu.memory import empty, require
from sparsa.dtypes import FLOAT32, accumulator, index_dtype
from sparsa.layout import Layout


def spgemm(
    a: Layout, a_values: np.ndarray | None, b: Layout, b_values: np.ndarray | None
) -> tuple[Layout, np.ndarray | None]:
    if a_values is not None and b_values is not None and (double := needs_double(a, a_values)):
        result, values = spgemm(a, a_values.astype(double), b, b_values.astype(double))
        return result, np.asarray(values).astype(a_values.dtype)
    product = Product(a, b, FLOAT32 if a_values is None else accumulator(a_values.dtype))
    method = Clustered(product) if is_clustered(product) else Scattered(product)
    indptr = empty((a.count + 1,), index_dtype(product.total))
    method.count(indptr[1:])
    nnz, longest = accumulate(indptr)
    itemsize = product.index.itemsize + (0 if a_values is None else a_values.itemsize)
    require(nnz * itemsize, f"matmul: a product with {nnz:,} entries")
    result, values = Layout(indptr, empty((nnz,), product.index), b.shape[1]), None
    if a_values is not None and b_values is not None:
        a_values, b_values = in_layout_order(a, a_values), in_layout_order(b, b_values)
        values = empty((nnz,), a_values.dtype)
    if nnz:
        method.fill(a_values, b_values, result, values, longest)
    return result, values
