"""Rows of channels against a number for each channel.

Narrow rows are taken several at a time, against as many copies of the numbers. So the kernels see
one flat array and a `period`, and fill their vectors whatever the width.
"""

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.copying import contiguous
from sparsa.backends.cpu.kernels.reductions import segment_reduce
from sparsa.backends.cpu.memory import empty
from sparsa.backends.cpu.runtime.buffers import Buffer, tail
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.backends.cpu.simd.access import load_some, store
from sparsa.backends.cpu.simd.arithmetic import add, fma
from sparsa.backends.cpu.simd.vectors import Shape, shape_for, size, splat
from sparsa.layout import Groups
from sparsa.tuning import CHANNEL_SUM_TERMS


def rescale(
    x: np.ndarray, centre: np.ndarray, factor: np.ndarray, offset: np.ndarray
) -> np.ndarray:
    out = empty(x.shape, x.dtype)
    if out.size:
        numbers = _repeated(np.array((centre, factor, offset)), len(x))
        period = numbers.shape[1]
        arguments = contiguous(x), numbers, out, period, shape_for(x.dtype)
        _rescale(-(-x.size // period), None, x.nbytes // 16, *arguments)
    return out


def centred_sums(g: np.ndarray | None, x: np.ndarray, centre: np.ndarray) -> np.ndarray:
    if not x.size:
        return np.zeros((2, x.shape[1]), centre.dtype)
    centre = _repeated(contiguous(centre)[None], len(x))
    blocks = -(-x.size // (CHANNEL_SUM_TERMS * centre.size))
    parts = empty((2 * blocks * centre.size // x.shape[1], x.shape[1]), centre.dtype)
    operands = None if g is None else contiguous(g), contiguous(x), centre
    _sum(blocks, None, x.nbytes // 16, *operands, parts, shape_for(x.dtype))
    if len(parts) == 2:
        return parts
    halves = Groups(np.arange(3) * (len(parts) // 2), None, len(parts))
    return segment_reduce("sum", halves, parts, 0, 1, None)


def _repeated(numbers: np.ndarray, rows: int) -> np.ndarray:
    if rows <= CHANNEL_SUM_TERMS:
        return numbers
    copies = -(-tuning.CHANNEL_PERIOD // numbers.shape[1])
    return numbers[:, None].repeat(copies, 1).reshape(len(numbers), -1)


@kernel
def _rescale(
    first: int,
    last: int,
    thread: int,
    x: Buffer,
    numbers: Buffer,
    out: Buffer,
    period: int,
    shape: Shape,
) -> None:
    nothing = splat(shape, 0)
    for start in range(first * period, last * period, period):
        length = min(period, len(x) - start)
        for k in range(0, length, size(shape)):
            count = length - k
            centred = load_some(x, start + k, count, nothing) - load_some(
                numbers, k, count, nothing
            )
            factor = load_some(numbers, period + k, count, nothing)
            offset = load_some(numbers, 2 * period + k, count, nothing)
            store(out, start + k, count, fma(centred, factor, offset))


@kernel
def _sum(
    first: int,
    last: int,
    thread: int,
    g: Buffer | None,
    x: Buffer,
    centre: Buffer,
    parts: Buffer,
    shape: Shape,
) -> None:
    nothing, period = splat(shape, 0), len(centre)
    for block in range(first, last):
        plain, weighed = tail(parts, block * period), tail(parts, len(parts) // 2 + block * period)
        for k in range(0, period, size(shape)):
            store(plain, k, period - k, nothing)
            store(weighed, k, period - k, nothing)
        begin = block * CHANNEL_SUM_TERMS * period
        for start in range(begin, min(begin + CHANNEL_SUM_TERMS * period, len(x)), period):
            length = min(period, len(x) - start)
            for k in range(0, length, size(shape)):
                count = length - k
                own = load_some(x, start + k, count, nothing)
                weight = centred = own - load_some(centre, k, count, nothing)
                if g is not None:
                    weight = load_some(g, start + k, count, nothing)
                store(plain, k, count, add(weight, load_some(plain, k, count, nothing)))
                store(
                    weighed, k, count, fma(weight, centred, load_some(weighed, k, count, nothing))
                )
