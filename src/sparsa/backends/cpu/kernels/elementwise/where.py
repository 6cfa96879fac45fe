"""`np.where` without a branch for each element, which an irregular condition would mispredict."""

from typing import Any

import numpy as np

from sparsa.backends.cpu.kernels.copying import WORDS
from sparsa.backends.cpu.runtime.buffers import Buffer
from sparsa.backends.cpu.runtime.kernel import inline, kernel
from sparsa.backends.cpu.simd.access import load_some, store
from sparsa.backends.cpu.simd.casting import converted
from sparsa.backends.cpu.simd.comparing import choose
from sparsa.backends.cpu.simd.vectors import Shape, Vector, shape_for, size, splat
from sparsa.host.memory import empty


def where(condition: Any, x: Any, y: Any) -> np.ndarray:
    """`np.where(condition, x, y)` on one thread, since `evaluate` shares out the blocks."""
    shape = np.shape(condition)
    arrays = [z for z in (condition, x, y) if np.ndim(z)]
    if not all(type(z) is np.ndarray and z.shape == shape and z.flags.c_contiguous for z in arrays):
        return np.where(condition, x, y)
    # NumPy settles the dtype, and converts the numbers to it.
    firsts = np.where([True, False], *(z.ravel()[:1] if np.ndim(z) else z for z in (x, y)))
    dtype, word = firsts.dtype, WORDS.get(firsts.itemsize)
    if word is None or condition.dtype != bool:
        return np.where(condition, x, y)
    choices = [
        z.astype(dtype, copy=False).view(word) if np.ndim(z) else first
        for z, first in zip((x, y), firsts.view(word)[:, None], strict=True)
    ]
    out, vector = empty(shape, dtype), shape_for(word)
    vectors = -(-out.size // vector.vector.size)
    _where(vectors, None, vectors, condition, *choices, out.view(word), vector, threads=1)
    return out


@inline
def _choice(x: Buffer, p: int, shape: Shape) -> Vector:
    """The vector from `x[p]` on, or in every lane the only element of `x`."""
    if len(x) == 1:
        return splat(shape, x[0])
    return load_some(x, p, len(x) - p, splat(shape, 0))


@kernel
def _where(
    first: int,
    last: int,
    thread: int,
    condition: Buffer,
    x: Buffer,
    y: Buffer,
    out: Buffer,
    shape: Shape,
) -> None:
    """The items are vectors of `out`."""
    false = converted(splat(shape, 0), condition)
    for p in range(first * size(shape), last * size(shape), size(shape)):
        truth = load_some(condition, p, len(out) - p, false)
        store(out, p, len(out) - p, choose(truth, _choice(x, p, shape), _choice(y, p, shape)))
