"""Matching the entries of one matrix with those of another."""

import numpy as np

from sparsa.backends.cpu.kernels.rows import running_total, search
from sparsa.backends.cpu.memory import empty
from sparsa.backends.cpu.runtime.buffers import Buffer, through
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.dtypes import index_dtype
from sparsa.layout import Layout


def merge(a: Layout, b: Layout, union: bool) -> tuple[Layout, np.ndarray, np.ndarray]:
    rows, total = a.count, a.nnz + b.nnz
    weights = np.add(a.indptr, b.indptr, dtype=index_dtype(total))
    counts = empty((rows,), weights.dtype)
    inputs = a.indptr, a.indices, b.indptr, b.indices, union
    _merge(rows, weights, 3 * total, *inputs, counts, None, None, None)
    indptr = running_total(counts)
    indices = empty((int(indptr[-1]),), np.promote_types(a.indices.dtype, b.indices.dtype))
    left, right = (empty(indices.shape, weights.dtype) for _ in "ab")
    _merge(rows, weights, 3 * total, *inputs, indptr, indices, left, right)
    return Layout(indptr, indices, a.shape[1]), left, right


def locate(layout: Layout, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    out = empty(rows.shape, index_dtype(layout.nnz))
    wanted = np.ascontiguousarray(rows), np.ascontiguousarray(columns)
    _locate(
        len(out), None, 16 * len(out), layout.indptr, layout.indices, layout.order, *wanted, out
    )
    return out


@kernel
def _merge(
    first: int,
    last: int,
    thread: int,
    a_indptr: Buffer,
    a_indices: Buffer,
    b_indptr: Buffer,
    b_indices: Buffer,
    union: bool,
    indptr: Buffer,
    indices: Buffer | None,
    left: Buffer,
    right: Buffer,
) -> None:
    """Write the merged rows, or, without `indices`, only count them into `indptr`."""
    for i in range(first, last):
        p, p_stop, q, q_stop = a_indptr[i], a_indptr[i + 1], b_indptr[i], b_indptr[i + 1]
        r = 0 if indices is None else indptr[i]
        # Both cursors advance by the results of comparisons, which no branch could predict.
        while p < p_stop and q < q_stop:
            j, k = a_indices[p], b_indices[q]
            if indices is not None:
                if r == indptr[i + 1]:
                    break
                indices[r] = j if j < k else k
                left[r], right[r] = p | -(j > k), q | -(k > j)
            r += 1 if union else j == k
            p += j <= k
            q += k <= j
        if indices is None:
            indptr[i] = r + (p_stop - p + q_stop - q if union else 0)
        elif union:
            for k in range(p, p_stop):
                indices[r + k - p], left[r + k - p], right[r + k - p] = a_indices[k], k, -1
            for k in range(q, q_stop):
                indices[r + k - q], left[r + k - q], right[r + k - q] = b_indices[k], -1, k


@kernel
def _locate(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    indices: Buffer,
    order: Buffer | None,
    rows: Buffer,
    columns: Buffer,
    out: Buffer,
) -> None:
    for k in range(first, last):
        start, stop = indptr[rows[k]], indptr[rows[k] + 1]
        p = search(indices, start, stop, columns[k])
        out[k] = through(order, p) if p < stop and indices[p] == columns[k] else -1
