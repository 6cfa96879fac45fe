"""Arithmetic on values. Kernels do the four operations on real numbers, and formulas the rest.

Where a kernel meets an error that is to be reported, the formula does its work again.
"""

import functools
from typing import Any

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels import copying
from sparsa.backends.cpu.kernels.copying import WORDS, contiguous
from sparsa.backends.cpu.kernels.elementwise.formulas import evaluate
from sparsa.backends.cpu.kernels.float_errors import (
    clear_flags,
    must_report,
    new_record,
    note_flags,
)
from sparsa.backends.cpu.kernels.structure.indptr import csr_to_coo
from sparsa.backends.cpu.kernels.structure.merging import merge, merge_blocks, pairing_of
from sparsa.backends.cpu.runtime import machine
from sparsa.backends.cpu.runtime.buffers import Buffer, through
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.backends.cpu.simd.access import gather, load_some, store
from sparsa.backends.cpu.simd.arithmetic import Operation, operate
from sparsa.backends.cpu.simd.casting import converted
from sparsa.backends.cpu.simd.vectors import Shape, shape_for, size, splat
from sparsa.dense.arrays import astype
from sparsa.host.memory import empty
from sparsa.primitives.layouts import Layout

# The words that this CPU can deal out to the lanes of a merge, by their size.
LINED_UP = WORDS if machine.BYTE_COMPRESS else {n: WORDS[n] for n in (4, 8)}
ARITHMETIC: dict[np.ufunc, Operation] = {
    np.add: Operation("add"),
    np.subtract: Operation("sub"),
    np.multiply: Operation("mul"),
    np.divide: Operation("div"),
}


def apply(ufunc: np.ufunc, x: np.ndarray, y: Any) -> np.ndarray:
    if x.size < tuning.FUSED_ELEMENTS:
        return ufunc(x, y)
    # A formula is traced anew for each number, and those of arithmetic change from call to call.
    kind: Any = (
        type(y) if type(y) in (int, float) else y.dtype if isinstance(y, np.generic) else None
    )
    if kind is not None and (found := _arithmetic(ufunc, x.dtype, kind)):
        (operation, dtype, shape), errors = found, new_record()
        out, others = empty(x.shape, dtype), np.array(y, dtype).repeat(shape.vector.size)
        arguments = operation, contiguous(x), others, 0, None, out, shape, errors
        _apply(-(-x.size // shape.vector.size), None, out.nbytes // 32, *arguments)
        if not must_report(errors):
            return out
    return evaluate(ufunc, (x, y))


def apply_at(ufunc: np.ufunc, x: np.ndarray, y: np.ndarray, positions: np.ndarray) -> np.ndarray:
    found, nnz = _arithmetic(ufunc, x.dtype, y.dtype), len(x)
    if found and (y.dtype == found[1] or len(y) <= nnz):
        operation, dtype, shape = found
        out, errors = empty(x.shape, dtype), new_record()
        arguments = operation, contiguous(x), _as(y, dtype), 1, contiguous(positions), out, shape
        _apply(-(-nnz // shape.vector.size), None, nnz // 2, *arguments, errors)
        if not must_report(errors):
            return out
    return apply(ufunc, x, copying.gather(y, positions))


def apply_rows(ufunc: np.ufunc, x: np.ndarray, y: np.ndarray, indptr: np.ndarray) -> np.ndarray:
    found = _arithmetic(ufunc, x.dtype, y.dtype)
    # Other CPUs mask narrow elements one by one.
    if found and (x.itemsize >= 4 or machine.AVX512):
        operation, dtype, shape = found
        out, errors = empty(x.shape, dtype), new_record()
        arguments = operation, contiguous(x), _as(y, dtype), indptr, out, shape, errors
        _apply_rows(len(y), indptr, len(x) // 4 + len(y), *arguments)
        if not must_report(errors):
            return out
    return apply(ufunc, x, copying.gather(y, csr_to_coo(indptr, len(x))))


def apply_merged(
    ufunc: np.ufunc,
    a: Layout,
    x: np.ndarray,
    b: Layout,
    y: np.ndarray,
    fills: tuple[Any, Any],
    union: bool,
) -> tuple[Layout, np.ndarray]:
    pairing = pairing_of(a, b, union)
    found = _arithmetic(ufunc, x.dtype, y.dtype)
    if pairing and x.ndim == 1 and found and (dtype := found[1]).itemsize >= 4:
        operands, errors = (_as(x, dtype), _as(y, dtype), np.array(fills, dtype)), new_record()
        merged, out, _ = merge_blocks(a, b, pairing, found[0], *operands, errors)
        if not must_report(errors):
            return merged, out
    if pairing and x.ndim == 1 and x.itemsize in LINED_UP and y.itemsize in LINED_UP:
        words = [contiguous(z).view(LINED_UP[z.itemsize]) for z in (x, y)]
        absent = np.array(
            [
                np.array(f, z.dtype).view(w.dtype)
                for f, z, w in zip(fills, (x, y), words, strict=True)
            ]
        )
        merged, left, right = merge_blocks(a, b, pairing, None, words[0], words[1], absent)
        return merged, apply(ufunc, left.view(x.dtype), right.view(y.dtype))
    merged, left, right = merge(a, b, union)
    x = copying.gather(x, left, fills[0] if union else None)
    del left
    y = copying.gather(y, right, fills[1] if union else None)
    del right
    return merged, apply(ufunc, x, y)


@functools.cache
def _arithmetic(ufunc: np.ufunc, x: np.dtype, y: Any) -> tuple[Operation, np.dtype, Shape] | None:
    """How the kernels do `ufunc` of these dtypes, if they do, and the dtype of the result."""
    if ufunc not in ARITHMETIC or (x.kind == "b" and getattr(y, "kind", "") == "b"):
        return None
    dtype = ufunc.resolve_dtypes((x, y, None))[-1]
    return None if dtype.kind == "c" else (ARITHMETIC[ufunc], dtype, shape_for(dtype))


def _as(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return x if x.dtype is dtype and x.flags.c_contiguous else contiguous(astype(x, dtype))


@kernel
def _apply(
    first: int,
    last: int,
    thread: int,
    operation: Operation,
    x: Buffer,
    y: Buffer,
    step: int,
    positions: Buffer | None,
    out: Buffer,
    shape: Shape,
    errors: Buffer,
) -> None:
    """The items are vectors of `out`. With a `step` of 0, `y` is one vector for them all."""
    lanes, blank = size(shape), converted(splat(shape, 0), x)
    clear_flags()
    for p in range(first * lanes, last * lanes, lanes):
        if p + lanes <= len(out):
            run = converted(load_some(x, p, lanes, blank), out)
            store(out, p, lanes, operate(operation, run, gather(y, positions, p * step, shape)))
        else:
            for k in range(p, len(out)):
                run = converted(load_some(x, k, 1, blank), out)
                store(out, k, 1, operate(operation, run, y[through(positions, k * step)]))
    note_flags(errors)


@kernel
def _apply_rows(
    first: int,
    last: int,
    thread: int,
    operation: Operation,
    x: Buffer,
    y: Buffer,
    indptr: Buffer,
    out: Buffer,
    shape: Shape,
    errors: Buffer,
) -> None:
    blank = converted(splat(shape, 0), x)
    clear_flags()
    # An empty row borrows the number of the last one that is not: its own is often a zero divisor.
    while first < last and indptr[first] == indptr[first + 1]:
        first += 1
    k = first
    for i in range(first, last):
        p, stop = indptr[i], indptr[i + 1]
        k = i if p < stop else k
        other = splat(shape, y[k])
        while True:
            run = converted(load_some(x, p, stop - p, blank), out)
            store(out, p, stop - p, operate(operation, run, other))
            p += size(shape)
            if p >= stop:
                break
    note_flags(errors)
