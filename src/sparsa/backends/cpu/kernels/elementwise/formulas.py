"""Elementwise formulas of large arrays, in one pass over memory and on all threads.

All steps are taken on one block after another, so what lies between them stays in cache.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.copying import contiguous
from sparsa.backends.cpu.kernels.elementwise import steps
from sparsa.backends.cpu.kernels.elementwise.tracing import CHEAP, Input, rows_per_block, trace
from sparsa.backends.cpu.kernels.float_errors import FLAGS
from sparsa.backends.cpu.runtime.kernel import threads_for
from sparsa.dense.dtypes import BYTE, HALF, SUPPORTED
from sparsa.host.memory import empty, scratch

_QUICK = frozenset(dtype for dtype in SUPPORTED - HALF if dtype.kind != "c")


def evaluate(formula: Callable[..., Any], operands: Sequence[Any]) -> Any:
    given = [x for x in operands if type(x) is np.ndarray and x.ndim]
    if formula in CHEAP and all(x.dtype in _QUICK for x in given):
        # A strided row, such as the real parts of complex values, would first be copied.
        strided = any(x.ndim == 1 and x.strides[0] > x.itemsize for x in given)
        if strided or all(x.nbytes < tuning.THREADED_UFUNC_BYTES for x in given):
            return formula(*operands)
    shape, width = given[0].shape, 1
    if all(x.shape == shape and x.flags.c_contiguous and x.flags.aligned for x in given):
        views, counts = None, [1] * len(given)
    else:
        views = np.broadcast_arrays(*given)
        shape = views[0].shape
        width = math.prod(shape[1:])
        counts = [_per_row(x, width) for x in views]
        if -1 in counts or not shape[0] or not 0 < width <= tuning.FORMULA_WIDEST_ROW:
            return formula(*operands)
    inputs = (Input(x.dtype, count) for x, count in zip(given, counts, strict=True))
    program = trace(formula, width, *_replaced(operands, inputs))
    if program is None:
        return formula(*operands)

    out, block = empty(shape, program.dtype), rows_per_block(width)
    if views:
        given = [_laid_out(x, count, width) for x, count in zip(views, counts, strict=True)]
    rows, work = out.size // width, int(out.size * program.work)
    threads, flagged = threads_for(work), np.zeros(FLAGS + 1, np.int64)
    space = scratch(threads, program.scratch, BYTE) if program.scratch else out
    held = out, space, *given, *program.constants
    arguments = program.steps, id(held), space.strides[0], block, rows, width, flagged
    steps.run(-(-rows // block), None, work, *arguments, threads=threads)
    if np.count_nonzero(flagged):
        # NumPy meets the same errors in these rows, and warns or raises as it has been told to.
        for end in sorted({*flagged.tolist()} - {0}):
            parts = (x[end - block : end] for x in views or map(np.ravel, given))
            formula(*_replaced(operands, parts))
    return out


def _replaced(operands: Sequence[Any], others: Iterator[Any]) -> list[Any]:
    return [next(others) if type(x) is np.ndarray and x.ndim else x for x in operands]


def _per_row(x: np.ndarray, width: int) -> int:
    """How many of its own elements the broadcast `x` has in each row; -1 if no step can read it."""
    repeated = [not stride for n, stride in zip(x.shape[1:], x.strides[1:], strict=True) if n > 1]
    return 0 if not x.strides[0] else 1 if all(repeated) else -1 if any(repeated) else width


def _laid_out(x: np.ndarray, per_row: int, width: int) -> np.ndarray:
    if not per_row:
        x = x[: rows_per_block(width)]
    while 0 < per_row < width and x.ndim > 1:
        x = x[:, 0]
    return contiguous(x) if x.flags.aligned else x.copy()
