"""A sparse matrix times a sparse matrix, row by row, with columns in order and no sort.

A first pass counts each output row, so the result is allocated once, at its size. A row's products
are added into dense sums and their columns flagged, and then the flagged columns are listed in
order. `scattered` does that a column at a time, `clustered` a vector of columns at a time, and
`nearby` while it counts. A `survey` chooses among them, unless `b` is `crowded` or the rows
of both operands are `shifted`. `masked` and `topk` keep only some entries of the product.
"""

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.precision import in_double
from sparsa.backends.cpu.kernels.spgemm.clustered import Clustered
from sparsa.backends.cpu.kernels.spgemm.crowded import Crowded, crowded
from sparsa.backends.cpu.kernels.spgemm.nearby import Nearby
from sparsa.backends.cpu.kernels.spgemm.product import Product, lanes_for, needs_double, result_for
from sparsa.backends.cpu.kernels.spgemm.scattered import Scattered
from sparsa.backends.cpu.kernels.spgemm.shifted import shifted_spgemm
from sparsa.backends.cpu.kernels.spgemm.survey import survey
from sparsa.backends.cpu.kernels.structure.indptr import accumulate
from sparsa.backends.cpu.runtime import machine
from sparsa.dense.dtypes import FLOAT32, accumulator, index_dtype
from sparsa.host.memory import empty
from sparsa.primitives.layouts import Layout


def spgemm(
    a: Layout, a_values: np.ndarray | None, b: Layout, b_values: np.ndarray | None
) -> tuple[Layout, np.ndarray | None]:
    if method := crowded(a, a_values, b, b_values):
        return _in_two_passes(method)
    if a_values is None or b_values is None:
        return _row_by_row(a, None, b, None)
    if needs_double(a, a_values):
        return in_double(a_values.dtype, spgemm, a, a_values, b, b_values)
    operands = a, a_values, b, b_values
    return shifted_spgemm(*operands, _row_by_row) or _row_by_row(*operands)


def _row_by_row(
    a: Layout, a_values: np.ndarray | None, b: Layout, b_values: np.ndarray | None
) -> tuple[Layout, np.ndarray | None]:
    return _in_two_passes(_method(a, a_values, b, b_values))


def _in_two_passes(
    method: Clustered | Crowded | Nearby | Scattered,
) -> tuple[Layout, np.ndarray | None]:
    p = method.product
    indptr = empty((p.a.count + 1,), index_dtype(p.total))
    method.count(indptr[1:])
    nnz, longest = accumulate(indptr)
    dtype = None if p.a_values is None else p.a_values.dtype
    result, values = result_for(indptr, p.columns, p.index, dtype)
    if nnz:
        method.fill(result, values, longest)
    return result, values


def _method(
    a: Layout, a_values: np.ndarray | None, b: Layout, b_values: np.ndarray | None
) -> Clustered | Nearby | Scattered:
    dtype = FLOAT32 if a_values is None else accumulator(a_values.dtype)
    found = survey(a, b, lanes_for(dtype, b.shape[1]))
    products, entries, reach, blocks, rows = found
    small = products * a.count < tuning.NEARBY_SMALL_PRODUCTS * rows
    nearby = reach < tuning.NEARBY_REACH * products or b.shape[1] < tuning.NEARBY_REACH
    # It holds the result twice, which must stay small beside the operands.
    modest = entries * a.count < tuning.NEARBY_RESULT_RATIO * (a.nnz + b.nnz) * rows
    nearby = nearby and (small or (modest and products > tuning.NEARBY_SHARING * entries))
    # Only AVX-512 deals values out to lanes in one instruction, and all of `b` must be blocked.
    blockable = machine.AVX512 and dtype.itemsize >= 4 and b.nnz > tuning.CLUSTERED_ENTRIES
    blockable = blockable and products * a.count > tuning.CLUSTERED_REUSE * b.nnz * rows
    per_block = tuning.CLUSTERED_OVER_NEARBY if nearby else tuning.CLUSTERED_OVER_GUSTAVSON
    if blockable and products > per_block * blocks:
        return Clustered(Product(a, a_values, b, b_values, spanned=True))
    product = Product(a, a_values, b, b_values, spanned=not nearby)
    return Nearby(product, found) if nearby else Scattered(product)


def spgemm_symbolic(a: Layout, b: Layout) -> Layout:
    return spgemm(a, None, b, None)[0]
