"""A result as two numbers, which are the same whichever library holds it, sparse or dense."""

from functools import cache
from math import prod
from typing import Any

import numpy as np

from benchmarks.operands import POOL_LENGTH, Array, dense
from benchmarks.sweep.operands import Entries

# Of the size of the terms. Integers are left some room, since peers may compute them as floats.
TOLERANCES = {"float16": 0.03, "bfloat16": 0.2, "float64": 1e-7, "complex128": 1e-7}
TOLERANCE = 3e-3

Digest = tuple[float, float]  # a weighted sum of the elements, and the 2-norm of its terms


class UnsortedError(Exception):
    pass


@cache
def _weights() -> Array:
    return dense((POOL_LENGTH,), np.float64, seed=9)


def _real(x: Any) -> Array:
    x = np.asarray(x).ravel()
    x = (x.real + 0.5 * x.imag if x.dtype.kind == "c" else x).astype(np.float64)
    return x if np.isfinite(x.sum()) else np.nan_to_num(x, nan=3, posinf=5, neginf=-7)


def _summed(terms: Array, rest: float = 0) -> Digest:
    return float(terms.sum()) + rest, float(np.sqrt(np.square(terms).sum())) + abs(rest)


def of_dense(x: Any) -> Digest:
    terms = _real(x)
    return _summed(terms * np.resize(_weights(), terms.size))


def of_entries(entries: Entries, fill: Any = 0) -> Digest:
    """An element's weight depends on its flat position alone, so reshaping changes nothing."""
    coords, shape = entries.coords, entries.shape
    flat, ahead = np.zeros(coords.shape[1], np.int64), np.zeros(max(coords.shape[1] - 1, 0), bool)
    for axis, length in zip(coords, shape, strict=False):
        flat = (flat * (length % POOL_LENGTH) + axis) % POOL_LENGTH
        if not (ahead | (axis[1:] >= axis[:-1])).all():
            raise UnsortedError("its entries are not in order")
        ahead |= axis[1:] > axis[:-1]
    if not ahead.all():
        raise UnsortedError("its entries repeat")
    if (block := prod(shape[len(coords) :])) != 1:
        flat = (flat[:, None] * block + np.arange(block)).ravel() % POOL_LENGTH
    weights, (fill,), (laps, part) = _weights(), _real(fill), divmod(prod(shape), POOL_LENGTH)
    filled = float(fill * (laps * weights.sum() + weights[:part].sum())) if fill else 0
    return _summed((_real(entries.values) - fill) * weights[flat], filled)


def agree(found: Digest, expected: Digest, dtype: str) -> bool:
    room = TOLERANCES.get(dtype, TOLERANCE) * max(found[1], expected[1])
    return abs(found[0] - expected[0]) <= room
