"""Arithmetic on values. Kernels do the four operations on real numbers, and NumPy does the rest.

When a kernel meets a floating-point error that is to be reported, NumPy does its work again.
"""

import functools
from typing import Any, NamedTuple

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
from sparsa.dense.dtypes import SUPPORTED
from sparsa.host.memory import empty
from sparsa.primitives.layouts import Layout

# The integer types, by size, that this CPU can spread over the lanes of a merge.
LINED_UP = WORDS if machine.BYTE_COMPRESS else {n: WORDS[n] for n in (4, 8)}
ARITHMETIC: dict[np.ufunc, Operation] = {
    np.add: Operation("add"),
    np.subtract: Operation("sub"),
    np.multiply: Operation("mul"),
    np.divide: Operation("div"),
}


class _Method(NamedTuple):
    operation: Operation
    shape: Shape


def apply(ufunc: np.ufunc, x: np.ndarray, y: Any) -> np.ndarray:
    """`ufunc(x, y)`, where `y` is an array or a number."""
    if x.size < tuning.FUSED_ELEMENTS:
        return ufunc(x, y)
    is_array = type(y) is np.ndarray and y.shape == x.shape and y.dtype == x.dtype
    y_type: Any = y.dtype if is_array or isinstance(y, np.generic) else type(y)
    if isinstance(y_type, np.dtype) or y_type in (int, float):
        method, dtype = _method(ufunc, x.dtype, y_type)
        if method and (not is_array or y.dtype == dtype):
            lanes, out, errors = method.shape.vector.size, empty(x.shape, dtype), new_record()
            y_run = contiguous(y) if is_array else np.array(y, dtype).repeat(lanes)
            arguments = method, contiguous(x), y_run, int(is_array), None, out, errors
            _apply(-(-x.size // lanes), None, out.nbytes // 32, *arguments)
            if not must_report(errors):
                return out
    return evaluate(ufunc, (x, y))


def apply_at(ufunc: np.ufunc, x: np.ndarray, y: np.ndarray, positions: np.ndarray) -> np.ndarray:
    (method, dtype), nnz = _method(ufunc, x.dtype, y.dtype), len(x)
    if method and (y.dtype == dtype or len(y) <= nnz):
        out, errors = empty(x.shape, dtype), new_record()
        arguments = method, contiguous(x), _as(y, dtype), 1, contiguous(positions), out, errors
        _apply(-(-nnz // method.shape.vector.size), None, nnz // 2, *arguments)
        if not must_report(errors):
            return out
    return apply(ufunc, x, copying.gather(y, positions))


def apply_rows(ufunc: np.ufunc, x: np.ndarray, y: np.ndarray, indptr: np.ndarray) -> np.ndarray:
    method, dtype = _method(ufunc, x.dtype, y.dtype)
    # Without AVX-512, a masked load of narrow elements takes them one by one.
    if method and (x.itemsize >= 4 or machine.AVX512):
        out, errors = empty(x.shape, dtype), new_record()
        arguments = method, contiguous(x), _as(y, dtype), indptr, out, errors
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
    method, dtype = _method(ufunc, x.dtype, y.dtype)
    if pairing and x.ndim == 1 and method and dtype.itemsize >= 4:
        operands, errors = (_as(x, dtype), _as(y, dtype), np.array(fills, dtype)), new_record()
        merged, out, _ = merge_blocks(a, b, pairing, method.operation, *operands, errors)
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
def _method(ufunc: np.ufunc, x: np.dtype, y: Any) -> tuple[_Method | None, np.dtype]:
    """How the kernels do `ufunc` of these dtypes, if they do, and the dtype of the result."""
    if ufunc not in ARITHMETIC or (x.kind == "b" and getattr(y, "kind", "") == "b"):
        return None, x
    dtype = ufunc.resolve_dtypes((x, y, None))[-1]
    is_supported = dtype in SUPPORTED and x in SUPPORTED and dtype.kind != "c"
    return _Method(ARITHMETIC[ufunc], shape_for(dtype)) if is_supported else None, dtype


def _as(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return x if x.dtype is dtype and x.flags.c_contiguous else contiguous(astype(x, dtype))


@kernel
def _apply(
    first: int,
    last: int,
    thread: int,
    method: _Method,
    x: Buffer,
    y: Buffer,
    step: int,
    positions: Buffer | None,
    out: Buffer,
    errors: Buffer,
) -> None:
    """The items are vectors of `out`. With a `step` of 0, `y` is one vector for them all."""
    operation, shape = method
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
    method: _Method,
    x: Buffer,
    y: Buffer,
    indptr: Buffer,
    out: Buffer,
    errors: Buffer,
) -> None:
    """`out[p] = x[p] op y[i]` for the entries `p` of each row `i`."""
    operation, shape = method
    blank = converted(splat(shape, 0), x)
    clear_flags()
    # `y` is often 0 at an empty row, and dividing the unused lanes by it would raise a flag. So an
    # empty row computes with the number of the last row that had entries, and stores nothing.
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
