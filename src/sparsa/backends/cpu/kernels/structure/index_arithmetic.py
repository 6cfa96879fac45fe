"""Arithmetic on long rows of indices, in one pass and without temporaries."""

import numpy as np

from sparsa.backends.cpu.kernels.copying import contiguous
from sparsa.backends.cpu.runtime.buffers import Buffer, through
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.dense.dtypes import index_dtype
from sparsa.host.memory import empty

EXACT = 1 << 50  # below this, a product with the inverse is within half a step of the quotient


def scaled(x: np.ndarray, scale: int, addend: np.ndarray | int, out: np.ndarray) -> np.ndarray:
    """`out`, which may be `x`, set to `x * scale + addend`."""
    y, offset = (contiguous(addend), 0) if isinstance(addend, np.ndarray) else (None, addend)
    _scale(len(out), None, len(out) // 2, contiguous(x), int(scale), y, int(offset), out)
    return out


def counting(start: int, step: int, out: np.ndarray) -> np.ndarray:
    """`out`, set to the numbers from `start` on that are `step` apart."""
    _scale(len(out), None, len(out) // 2, None, int(step), None, int(start), out)
    return out


def divided(x: np.ndarray, count: int, length: int) -> tuple[np.ndarray, np.ndarray]:
    """`divmod(x, length)`, for quotients from 0 and below `count`."""
    quotients, remainders = (empty(x.shape, index_dtype(n - 1)) for n in (count, length))
    rough = int(count * length < EXACT)
    _divide(len(x), None, len(x), contiguous(x), int(length), rough, quotients, remainders)
    return quotients, remainders


@kernel
def _scale(
    first: int,
    last: int,
    thread: int,
    x: Buffer | None,
    scale: int,
    y: Buffer | None,
    offset: int,
    out: Buffer,
) -> None:
    for p in range(first, last):
        out[p] = through(x, p) * scale + (offset if y is None else y[p])


@kernel
def _divide(
    first: int,
    last: int,
    thread: int,
    x: Buffer,
    length: int,
    rough: int,
    quotients: Buffer,
    remainders: Buffer,
) -> None:
    # Half way to the next number, no rounding error crosses a multiple of `length`.
    inverse = 1 / length
    for p in range(first, last):
        q = int((x[p] + 0.5) * inverse) if rough else x[p] // length
        quotients[p], remainders[p] = q, x[p] - q * length
