"""Reductions over groups of entries."""

import math

import numpy as np

from sparsa.backends.cpu.kernels.copying import contiguous
from sparsa.backends.cpu.memory import empty
from sparsa.backends.cpu.runtime.buffers import Buffer, through, zero
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.backends.cpu.runtime.vectors import add
from sparsa.dtypes import is_floating
from sparsa.layout import Groups

BLOCK = 16  # terms that are added plainly, as in the leaves of NumPy's pairwise sum


def segment_sum(groups: Groups, values: np.ndarray) -> np.ndarray:
    out = empty((groups.count, *values.shape[1:]), values.dtype)
    inexact = is_floating(values.dtype) or values.dtype.kind == "c"
    carry = np.zeros(1, np.promote_types(values.dtype, np.float64)) if inexact else None
    arguments = groups.indptr, groups.order, contiguous(values), out, math.prod(values.shape[1:])
    _sum(groups.count, groups.indptr, 2 * (values.size + out.size), *arguments, carry)
    return out


@kernel
def _sum(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    order: Buffer | None,
    values: Buffer,
    out: Buffer,
    width: int,
    wide: Buffer | None,
) -> None:
    """Floats are summed in the type of `wide`, in blocks whose rounding errors are carried."""
    for i in range(first, last):
        start, stop = indptr[i], indptr[i + 1]
        for k in range(width):
            if wide is None:
                exact = zero(values)
                for p in range(start, stop):
                    exact = add(exact, values[through(order, p) * width + k])
                out[i * width + k] = exact
            else:
                total = error = zero(wide)
                for block in range(start, stop, BLOCK):
                    part = zero(wide)
                    for p in range(block, block + BLOCK if block + BLOCK < stop else stop):
                        part += values[through(order, p) * width + k]
                    before, total = total, total + part
                    added = total - before
                    error += (before - (total - added)) + (part - added)
                out[i * width + k] = total + error if error == error else total
