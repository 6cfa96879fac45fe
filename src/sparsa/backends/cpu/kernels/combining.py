"""Arithmetic on values. Kernels do the four operations on real floats, and NumPy does the rest."""

from typing import Any

import numpy as np

from sparsa.arrays import LARGE
from sparsa.backends.cpu.kernels.copying import contiguous, take
from sparsa.backends.cpu.kernels.formulas import evaluate
from sparsa.backends.cpu.kernels.merging import merge, merge_blocks, pairing_of
from sparsa.backends.cpu.kernels.pairing import ARITHMETIC, Operation, operate
from sparsa.backends.cpu.kernels.rows import expand
from sparsa.backends.cpu.memory import empty
from sparsa.backends.cpu.runtime import machine
from sparsa.backends.cpu.runtime.buffers import Buffer, through
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.backends.cpu.runtime.vectors import (
    Shape,
    gather,
    load,
    load_some,
    shape_for,
    size,
    splat,
    store,
)
from sparsa.dtypes import FLOAT32, FLOAT64
from sparsa.layout import Layout

REALS = frozenset({FLOAT32, FLOAT64})
# The words that this CPU can deal out to the lanes of a merge, by their size.
LINED_UP = {n: np.dtype(f"i{n}") for n in ((1, 2, 4, 8) if machine.BYTE_COMPRESS else (4, 8))}


def apply(ufunc: np.ufunc, x: np.ndarray, y: Any) -> np.ndarray:
    # A formula is traced anew for each number, and those of arithmetic change from call to call.
    number, dtype = type(y) in (int, float) or isinstance(y, x.dtype.type), x.dtype
    if not (number and dtype in REALS and ufunc in ARITHMETIC):
        return ufunc(x, y) if x.size < LARGE else evaluate(ufunc, (x, y))
    out, shape = empty(x.shape, dtype), shape_for(dtype)
    y = np.array(y, dtype).repeat(shape.vector.size)
    arguments = ARITHMETIC[ufunc], contiguous(x), y, 0, None, out, shape
    _apply(-(-x.size // shape.vector.size), None, x.nbytes // 32, *arguments)
    return out


def apply_at(ufunc: np.ufunc, x: np.ndarray, y: np.ndarray, positions: np.ndarray) -> np.ndarray:
    if (operands := _as_reals(ufunc, x, y)) is None:
        return apply(ufunc, x, take(y, positions))
    out, shape = empty(x.shape, operands[0].dtype), shape_for(operands[0].dtype)
    arguments = ARITHMETIC[ufunc], *operands, 1, contiguous(positions), out, shape
    _apply(-(-len(x) // shape.vector.size), None, len(x) // 2, *arguments)
    return out


def apply_rows(ufunc: np.ufunc, x: np.ndarray, y: np.ndarray, indptr: np.ndarray) -> np.ndarray:
    if (operands := _as_reals(ufunc, x, y)) is None:
        return apply(ufunc, x, take(y, expand(indptr, len(x))))
    out, shape = empty(x.shape, operands[0].dtype), shape_for(operands[0].dtype)
    _apply_rows(
        len(y), indptr, len(x) // 4 + len(y), ARITHMETIC[ufunc], *operands, indptr, out, shape
    )
    return out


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
    if pairing and x.ndim == 1 and (operands := _as_reals(ufunc, x, y)):
        absent = np.array(fills, operands[0].dtype)
        return merge_blocks(a, b, pairing, ARITHMETIC[ufunc], operands[0], operands[1], absent)[:2]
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
    x = take(x, left, fills[0] if union else None)
    del left
    y = take(y, right, fills[1] if union else None)
    del right
    return merged, apply(ufunc, x, y)


def _as_reals(ufunc: np.ufunc, x: np.ndarray, y: np.ndarray) -> tuple[Any, Any] | None:
    """The operands as a kernel takes them, if there is one for this `ufunc` and these dtypes."""
    if ufunc not in ARITHMETIC:
        return None
    if x.dtype != y.dtype or x.dtype not in REALS:
        dtype = ufunc.resolve_dtypes((x.dtype, y.dtype, None))[-1]
        if dtype not in REALS:
            return None
        x, y = x.astype(dtype, copy=False), y.astype(dtype, copy=False)
    return contiguous(x), contiguous(y)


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
) -> None:
    """The items are vectors of `out`. With a `step` of 0, `y` is one vector for them all."""
    lanes = size(shape)
    for p in range(first * lanes, last * lanes, lanes):
        if p + lanes <= len(out):
            other = gather(y, positions, p * step, shape)
            store(out, p, lanes, operate(operation, load(x, p, shape), other))
        else:
            for k in range(p, len(out)):
                out[k] = operate(operation, x[k], y[through(positions, k * step)])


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
) -> None:
    for i in range(first, last):
        p, stop, other = indptr[i], indptr[i + 1], splat(shape, y[i])
        while True:
            run = load_some(x, p, stop - p, splat(shape, 0))
            store(out, p, stop - p, operate(operation, run, other))
            p += size(shape)
            if p >= stop:
                break
