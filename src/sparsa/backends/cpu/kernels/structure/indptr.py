"""Conversions between an `indptr` and what it stands for: counts, row numbers and ranges."""

import functools

import numpy as np

from sparsa.backends.cpu.kernels.structure.searching import search
from sparsa.backends.cpu.runtime.buffers import Buffer, through
from sparsa.backends.cpu.runtime.kernel import inline, kernel
from sparsa.backends.cpu.runtime.loops import for_each
from sparsa.backends.cpu.simd.access import load, store
from sparsa.backends.cpu.simd.arithmetic import add
from sparsa.backends.cpu.simd.vectors import Shape, shape_for, size, splat
from sparsa.dense.dtypes import INT32, INT64, index_dtype
from sparsa.host.memory import empty
from sparsa.tuning import BISECTED_ROW


def running_total(counts: np.ndarray) -> np.ndarray:
    """The `indptr` of groups with these `counts`."""
    counts = np.ascontiguousarray(counts)
    for dtype in (INT32, INT64):
        indptr = empty((len(counts) + 1,), dtype)
        _running_total(1, None, 0, counts, indptr)
        if indptr.item(-1) >= 0:
            return indptr
    raise MemoryError("the result would have more than 2**63 entries")


def accumulate(counts: np.ndarray) -> tuple[int, int]:
    """Turn `counts[1:]` into a running total from 0. Returns the total and the largest count."""
    result = np.empty(2, INT64)
    _accumulate(1, None, 0, counts, result)
    return result.item(0), result.item(1)


def coo_to_csr(rows: np.ndarray, count: int) -> np.ndarray:
    indptr = empty((count + 1,), index_dtype(len(rows)))
    _coo_to_csr(count + 1, None, len(rows) + count, np.ascontiguousarray(rows), indptr)
    return indptr


def csr_to_coo(indptr: np.ndarray, nnz: int) -> np.ndarray:
    count = len(indptr) - 1
    out = empty((nnz,), index_dtype(count - 1))
    _fill_groups(count, indptr, nnz // 4 + count, indptr, None, None, out, shape_for(out.dtype))
    return out


def ranges(
    starts: np.ndarray, counts: np.ndarray, bound: int, step: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    indptr = running_total(counts)
    out = empty((int(indptr[-1]),), index_dtype(bound - 1))
    shape = shape_for(out.dtype)
    steps = _steps(shape.vector.size, step, out.dtype)
    work = len(out) // 4 + len(counts)
    _fill_groups(len(counts), indptr, work, indptr, np.ascontiguousarray(starts), steps, out, shape)
    return indptr, out


@functools.lru_cache(maxsize=16)
def _steps(lanes: int, step: int, dtype: np.dtype) -> np.ndarray:
    """The offset of each lane, and then that of the next vector. Only unused ones can overflow."""
    return (np.arange(lanes + 1) * step).astype(dtype)


@kernel
def _running_total(first: int, last: int, thread: int, counts: Buffer, indptr: Buffer) -> None:
    """The running total, which ends in -1 if `indptr` is too narrow for it."""
    p = wrapped = indptr[0] = 0
    for i in range(len(counts)):
        p += np.int64(counts[i])  # type: ignore[assignment]
        indptr[i + 1], wrapped = p, wrapped | p
    if wrapped < 0 or indptr[len(counts)] != p:
        indptr[len(counts)] = -1


@kernel
def _accumulate(first: int, last: int, thread: int, counts: Buffer, result: Buffer) -> None:
    total = largest = counts[0] = 0
    for i in range(1, len(counts)):
        largest = counts[i] if counts[i] > largest else largest
        counts[i] = total = total + counts[i]
    result[0], result[1] = total, largest


@inline
def _mark_end(p: int, i: int, indptr: Buffer) -> None:
    indptr[i + 1] = p + 1


@kernel
def _coo_to_csr(first: int, last: int, thread: int, rows: Buffer, indptr: Buffer) -> None:
    """Write to `indptr[i]` how many of the sorted `rows` are below `i`."""
    p = search(rows, 0, len(rows), first)
    if len(rows) > BISECTED_ROW * len(indptr):
        for i in range(first, last):
            indptr[i] = search(rows, 0, len(rows), i)
        return
    # Mark where each row ends, and carry the marks over empty rows. No loop branches on the data.
    indptr[first] = p
    for i in range(first + 1, last):
        indptr[i] = 0
    for_each(_mark_end, rows, p, search(rows, p, len(rows), last - 1), (indptr,))
    p = 0
    for i in range(first, last):
        p = indptr[i] if indptr[i] > p else p
        indptr[i] = p


@kernel
def _fill_groups(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    starts: Buffer | None,
    steps: Buffer | None,
    out: Buffer,
    shape: Shape,
) -> None:
    """Fill group `i` of `out` with `i` or, given `starts`, with a range from `starts[i]` on."""
    for i in range(first, last):
        start, stop = indptr[i], indptr[i + 1]
        run = splat(shape, through(starts, i))
        if steps is not None:
            run = add(run, load(steps, 0, shape))
        while True:
            store(out, start, stop - start, run)
            start += size(shape)
            if start >= stop:
                break
            if steps is not None:
                run = add(run, steps[size(shape)])
