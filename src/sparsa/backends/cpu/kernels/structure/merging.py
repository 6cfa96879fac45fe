"""Matching the entries of one matrix with those of another."""

from typing import Any

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.float_errors import clear_flags, note_flags
from sparsa.backends.cpu.kernels.structure.indptr import accumulate, running_total
from sparsa.backends.cpu.kernels.structure.long_rows import cut_long_groups
from sparsa.backends.cpu.runtime import machine
from sparsa.backends.cpu.runtime.buffers import Buffer
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.backends.cpu.simd.access import store
from sparsa.backends.cpu.simd.arithmetic import Operation, either, operate
from sparsa.backends.cpu.simd.pairing import Pairing, arranged, pair, pairing_for
from sparsa.dense.dtypes import INT32, INT32_MAX, index_dtype
from sparsa.host.memory import empty
from sparsa.primitives.layouts import Layout

_NOWHERE = np.array((-1, -1))


def merge(a: Layout, b: Layout, union: bool) -> tuple[Layout, np.ndarray, np.ndarray]:
    if pairing := pairing_of(a, b, union):
        return merge_blocks(a, b, pairing, None, None, None, _NOWHERE)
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


def pairing_of(a: Layout, b: Layout, union: bool) -> Pairing | None:
    """How to merge these layouts by blocks, if that can be done on this CPU."""
    dtype, total = a.indices.dtype, a.nnz + b.nnz
    if not machine.AVX512 or dtype != b.indices.dtype or total > INT32_MAX:
        return None
    wide = dtype == INT32 and total > tuning.MERGE_NARROW_ROW * a.count
    return pairing_for(16 if wide else 8, union)


def merge_blocks(
    a: Layout,
    b: Layout,
    pairing: Pairing,
    operation: Operation | None,
    x: Any,
    y: Any,
    fills: Any,
    errors: np.ndarray | None = None,
) -> tuple[Layout, np.ndarray, Any]:
    """`merge`. Values `x` and `y`, or an `operation` of them, take the place of the positions.

    The floating-point flags that the `operation` raises are noted in `errors`.
    """
    a_indptr, b_indptr, whole = a.indptr, b.indptr, None
    if a.nnz > tuning.SHARED_GROUP_ELEMENTS and (cut := cut_long_groups(a)):
        a_indptr, whole = cut
        b_indptr = _cut_alike(a, a_indptr, whole, b)
    rows, weights = len(a_indptr) - 1, a_indptr if a.nnz > b.nnz else b_indptr
    room, union = a.nnz + b.nnz, pairing.union
    work = room + 4 * rows
    inputs = a_indptr, a.indices, b_indptr, b.indices, pairing, union
    # What is too little to share among threads is written in order, into room for all entries.
    allocate = empty if (counted := work >= tuning.MERGE_COUNTED_WORK) else np.empty
    indptr = allocate((rows + 1,), INT32)
    if counted:
        _count_blocks(rows, weights, work // 2, *inputs, indptr)
        room, _ = accumulate(indptr)
    indices = allocate((room,), a.indices.dtype)
    out = allocate((room,), INT32 if x is None else x.dtype)
    right = None if operation else allocate((room,), INT32 if y is None else y.dtype)
    _write_blocks(
        rows,
        weights,
        work * counted,
        *inputs,
        counted,
        indptr,
        indices,
        operation,
        x,
        y,
        fills,
        out,
        right,
        errors,
    )
    if not counted:
        nnz = indptr.item(rows)
        indices, out, right = indices[:nnz], out[:nnz], None if right is None else right[:nnz]
    return Layout(indptr if whole is None else indptr[whole], indices, a.shape[1]), out, right


def _cut_alike(a: Layout, bounds: np.ndarray, whole: np.ndarray, b: Layout) -> np.ndarray:
    """The rows of `b`, cut at the same columns as `cut_long_groups` has cut those of `a`."""
    found = np.empty(len(bounds), b.indptr.dtype)
    found[whole] = b.indptr
    for i in np.flatnonzero(whole[1:] - whole[:-1] > 1):
        inside, row = slice(whole[i] + 1, whole[i + 1]), b.indices[b.indptr[i] : b.indptr[i + 1]]
        # A cut may fall at the very end of a row.
        places, stop = bounds[inside], a.indptr[i + 1]
        before = row.searchsorted(a.indices[np.minimum(places, stop - 1)])
        found[inside] = b.indptr[i] + np.where(places < stop, before, len(row))
    return found


@kernel
def _count_blocks(
    first: int,
    last: int,
    thread: int,
    a_indptr: Buffer,
    a_indices: Buffer,
    b_indptr: Buffer,
    b_indices: Buffer,
    pairing: Pairing,
    union: bool,
    counts: Buffer,
) -> None:
    for i in range(first, last):
        p, p_stop, q, q_stop = a_indptr[i], a_indptr[i + 1], b_indptr[i], b_indptr[i + 1]
        total = 0
        while True:
            used_a, used_b, count, _, _ = pair(a_indices, p, p_stop, b_indices, q, q_stop, pairing)
            p, q, total = p + used_a, q + used_b, total + count
            if (p_stop - p) * (q_stop - q) == 0:
                break
        counts[i + 1] = total + (p_stop - p + q_stop - q if union else 0)


@kernel
def _write_blocks(
    first: int,
    last: int,
    thread: int,
    a_indptr: Buffer,
    a_indices: Buffer,
    b_indptr: Buffer,
    b_indices: Buffer,
    pairing: Pairing,
    union: bool,
    counted: bool,
    indptr: Buffer,
    indices: Buffer,
    operation: Operation | None,
    x: Buffer | None,
    y: Buffer | None,
    fills: Buffer,
    out: Buffer,
    right: Buffer | None,
    errors: Buffer | None,
) -> None:
    """Write `operation` of `x` and `y` to `out`, or else each of them to `out` and `right`.

    Unless the rows have been `counted`, one thread must do them all, and fills in `indptr`.
    """
    clear_flags()
    r = 0
    for i in range(first, last):
        p, p_stop, q, q_stop = a_indptr[i], a_indptr[i + 1], b_indptr[i], b_indptr[i + 1]
        r, r_stop = (indptr[i], indptr[i + 1]) if counted else (r, 0)
        if not counted:
            indptr[i] = r
        while r < r_stop if counted else int(p < p_stop) + int(q < q_stop) > (0 if union else 1):
            found = pair(a_indices, p, p_stop, b_indices, q, q_stop, pairing)
            used_a, used_b, count, in_a, in_b = found
            columns = arranged(a_indices, p, in_a, 0, pairing)
            if union:
                columns = either(columns, arranged(b_indices, q, in_b, 0, pairing))
            u, v = arranged(x, p, in_a, fills[0], pairing), arranged(y, q, in_b, fills[1], pairing)
            if right is not None:
                store(out, r, count, u)
                store(right, r, count, v)
            if operation is not None:
                store(out, r, count, operate(operation, u, v))
            store(indices, r, count, columns)
            p, q, r = p + used_a, q + used_b, r + count
    if not counted:
        indptr[last] = r
    if errors is not None:
        note_flags(errors)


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
