"""The union or intersection of two patterns, by merging their sorted rows.

The general kernel merges one entry at a time. With AVX-512, a block of columns from each row is
merged in one step, and the values can be combined in the same pass.
"""

from typing import Any, NamedTuple

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.csr import Csr
from sparsa.backends.cpu.kernels.float_errors import clear_flags, note_flags
from sparsa.backends.cpu.kernels.structure.indptr import accumulate, running_total
from sparsa.backends.cpu.kernels.structure.long_rows import cut_long_groups
from sparsa.backends.cpu.runtime import machine
from sparsa.backends.cpu.runtime.buffers import Array, Buffer
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.backends.cpu.simd.access import store
from sparsa.backends.cpu.simd.arithmetic import Operation, either, operate
from sparsa.backends.cpu.simd.pairing import Pairing, arranged, pair, pairing_for
from sparsa.dense.dtypes import INT32, INT32_MAX, index_dtype
from sparsa.host.memory import empty
from sparsa.primitives.layouts import Layout

_NOWHERE = np.array((-1, -1))  # the position of an entry in an operand that lacks it


class _Patterns(NamedTuple):
    """The rows that are merged by blocks."""

    a_indptr: Array
    a_indices: Array
    b_indptr: Array
    b_indices: Array
    pairing: Pairing
    union: bool


class _Values(NamedTuple):
    """The arguments of `merge_blocks` that have these names."""

    operation: Operation | None
    x: Array
    y: Array
    fills: Array
    errors: Array


def merge(a: Layout, b: Layout, union: bool) -> tuple[Layout, np.ndarray, np.ndarray]:
    if pairing := pairing_of(a, b, union):
        return merge_blocks(a, b, pairing, None, None, None, _NOWHERE)
    rows, total = a.count, a.nnz + b.nnz
    weights = np.add(a.indptr, b.indptr, dtype=index_dtype(total))
    counts = empty((rows,), weights.dtype)
    inputs = Csr(a.indptr, a.indices), Csr(b.indptr, b.indices), union
    _merge(rows, weights, 3 * total, *inputs, counts, None, None, None)
    indptr = running_total(counts)
    indices = empty((int(indptr[-1]),), np.promote_types(a.indices.dtype, b.indices.dtype))
    left, right = (empty(indices.shape, weights.dtype) for _ in "ab")
    _merge(rows, weights, 3 * total, *inputs, indptr, indices, left, right)
    return Layout(indptr, indices, a.shape[1]), left, right


def pairing_of(a: Layout, b: Layout, union: bool) -> Pairing | None:
    """How to merge these layouts by blocks, or None if that cannot be done."""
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
    """`merge` by blocks. Given the values `x` and `y`, it returns those in place of positions.

    `fills` has the value of each operand where it lacks an entry. Given an `operation`, only its
    result is returned, and the floating-point flags that it raises are noted in `errors`.
    """
    a_indptr, b_indptr, first_pieces = a.indptr, b.indptr, None
    if a.nnz > tuning.SHARED_GROUP_ELEMENTS and (pieces := cut_long_groups(a)):
        a_indptr, first_pieces = pieces
        b_indptr = _cut_alike(a, a_indptr, first_pieces, b)
    rows, weights = len(a_indptr) - 1, a_indptr if a.nnz > b.nnz else b_indptr
    patterns = _Patterns(a_indptr, a.indices, b_indptr, b.indices, pairing, pairing.union)
    room = a.nnz + b.nnz
    work = room + 4 * rows
    # A small merge runs on one thread and is not counted first. It gets room for all entries.
    counted = work >= tuning.MERGE_COUNTED_WORK
    allocate = empty if counted else np.empty
    indptr = allocate((rows + 1,), INT32)
    if counted:
        _count_blocks(rows, weights, work // 2, patterns, indptr)
        room, _ = accumulate(indptr)
    indices = allocate((room,), a.indices.dtype)
    left = allocate((room,), INT32 if x is None else x.dtype)
    right = None if operation else allocate((room,), INT32 if y is None else y.dtype)
    values, work = _Values(operation, x, y, fills, errors), work if counted else 0
    _write_blocks(rows, weights, work, patterns, values, counted, indptr, indices, left, right)
    if not counted:
        nnz = indptr.item(rows)
        indices, left, right = indices[:nnz], left[:nnz], None if right is None else right[:nnz]
    indptr = indptr if first_pieces is None else indptr[first_pieces]
    return Layout(indptr, indices, a.shape[1]), left, right


def _cut_alike(a: Layout, a_cuts: np.ndarray, first_pieces: np.ndarray, b: Layout) -> np.ndarray:
    """The `indptr` of the pieces of `b`, cut at the columns where `cut_long_groups` has cut `a`."""
    b_cuts = np.empty(len(a_cuts), b.indptr.dtype)
    b_cuts[first_pieces] = b.indptr
    for i in np.flatnonzero(first_pieces[1:] - first_pieces[:-1] > 1):
        inside = slice(first_pieces[i] + 1, first_pieces[i + 1])
        row, places, stop = (
            b.indices[b.indptr[i] : b.indptr[i + 1]],
            a_cuts[inside],
            a.indptr[i + 1],
        )
        # A cut may fall at the very end of a row.
        before = row.searchsorted(a.indices[np.minimum(places, stop - 1)])
        b_cuts[inside] = b.indptr[i] + np.where(places < stop, before, len(row))
    return b_cuts


@kernel
def _count_blocks(first: int, last: int, thread: int, patterns: _Patterns, counts: Buffer) -> None:
    a_indptr, a_indices, b_indptr, b_indices, pairing, union = patterns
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
    patterns: _Patterns,
    values: _Values,
    counted: bool,
    indptr: Buffer,
    indices: Buffer,
    left: Buffer,
    right: Buffer | None,
) -> None:
    """Write the operation of `x` and `y` to `left`, or else `x` to `left` and `y` to `right`.

    Unless the rows have been `counted`, one thread must do them all, and it also writes `indptr`.
    """
    a_indptr, a_indices, b_indptr, b_indices, pairing, union = patterns
    clear_flags()
    r = 0
    for i in range(first, last):
        p, p_stop, q, q_stop = a_indptr[i], a_indptr[i + 1], b_indptr[i], b_indptr[i + 1]
        r, r_stop = (indptr[i], indptr[i + 1]) if counted else (r, 0)
        if not counted:
            indptr[i] = r
        while r < r_stop if counted else int(p < p_stop) + int(q < q_stop) > (0 if union else 1):
            step = pair(a_indices, p, p_stop, b_indices, q, q_stop, pairing)
            used_a, used_b, count, in_a, in_b = step
            columns = arranged(a_indices, p, in_a, 0, pairing)
            if union:
                columns = either(columns, arranged(b_indices, q, in_b, 0, pairing))
            x = arranged(values.x, p, in_a, values.fills[0], pairing)
            y = arranged(values.y, q, in_b, values.fills[1], pairing)
            if right is not None:
                store(left, r, count, x)
                store(right, r, count, y)
            if values.operation is not None:
                store(left, r, count, operate(values.operation, x, y))
            store(indices, r, count, columns)
            p, q, r = p + used_a, q + used_b, r + count
    if not counted:
        indptr[last] = r
    if values.errors is not None:
        note_flags(values.errors)


@kernel
def _merge(
    first: int,
    last: int,
    thread: int,
    a: Csr,
    b: Csr,
    union: bool,
    indptr: Buffer,
    indices: Buffer | None,
    left: Buffer,
    right: Buffer,
) -> None:
    """Write the merged rows, or, without `indices`, only count them into `indptr`."""
    for i in range(first, last):
        p, p_stop, q, q_stop = a.indptr[i], a.indptr[i + 1], b.indptr[i], b.indptr[i + 1]
        r = 0 if indices is None else indptr[i]
        # Both cursors advance by the results of comparisons, which no branch could predict.
        while p < p_stop and q < q_stop:
            j, k = a.indices[p], b.indices[q]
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
                indices[r + k - p], left[r + k - p], right[r + k - p] = a.indices[k], k, -1
            for k in range(q, q_stop):
                indices[r + k - q], left[r + k - q], right[r + k - q] = b.indices[k], -1, k
