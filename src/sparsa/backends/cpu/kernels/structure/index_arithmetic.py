"""Arithmetic on long arrays of indices, in one pass and without temporaries."""

import numpy as np

from sparsa.backends.cpu.kernels.copying import contiguous
from sparsa.backends.cpu.runtime.buffers import Buffer, through
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.dense.dtypes import index_dtype
from sparsa.host.memory import empty

FLOAT_DIVIDENDS = 1 << 50  # below this, multiplying by a float64 inverse gives the exact quotient


def scaled(x: np.ndarray, scale: int, addend: np.ndarray | int, out: np.ndarray) -> np.ndarray:
    """Write `x * scale + addend` to `out`, which may be `x`, and return it."""
    y, offset = (contiguous(addend), 0) if isinstance(addend, np.ndarray) else (None, addend)
    _scale(len(out), None, len(out) // 2, contiguous(x), int(scale), y, int(offset), out)
    return out


def counting(start: int, step: int, out: np.ndarray) -> np.ndarray:
    """Write the numbers from `start` on, `step` apart, to `out` and return it."""
    _scale(len(out), None, len(out) // 2, None, int(step), None, int(start), out)
    return out


def divided(x: np.ndarray, count: int, length: int) -> tuple[np.ndarray, np.ndarray]:
    """`divmod(x, length)`, where every quotient is at least 0 and below `count`."""
    quotients, remainders = (empty(x.shape, index_dtype(n - 1)) for n in (count, length))
    by_inverse = int(count * length < FLOAT_DIVIDENDS)
    _divide(len(x), None, len(x), contiguous(x), int(length), by_inverse, quotients, remainders)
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
    by_inverse: int,
    quotients: Buffer,
    remainders: Buffer,
) -> None:
    # Adding a half keeps a rounding error from carrying `x[p]` across a multiple of `length`.
    inverse = 1 / length
    for p in range(first, last):
        q = int((x[p] + 0.5) * inverse) if by_inverse else x[p] // length
        quotients[p], remainders[p] = q, x[p] - q * length
