"""Compares results through a random projection, which is the same whichever library holds them.

A result is flattened, cut into laps of `BUCKETS` elements, and the laps are added up with random
weights. So it does not matter whether it is sparse or dense, nor how it is reshaped.
"""

from functools import cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from benchmarks.entries import Array, Entries, signed

# So many that one lost entry still shows beside the rounding of the others in its bucket.
BUCKETS = 2**14
LAPS = 2**32 // BUCKETS  # flat positions wrap around in 32 bits
PIECE = 2**17  # entries at a time, which keeps the temporaries in the cache
PRIME = 2**32 - 5  # keeps an axis of length 2**40 from shifting the others out of those bits


class Digest(NamedTuple):
    projection: Array
    dtype: str
    stored: int | None = None  # the entries of a sparse result


@cache
def _weights() -> Array:
    return signed((LAPS,), np.float64, seed=9)


def _real(x: Any) -> Array:
    x = np.asarray(x).ravel()
    x = x.real + 0.5 * x.imag if x.dtype.kind == "c" else x
    x = x if x.dtype.char in "fd" else x.astype(np.float64)
    return x if np.isfinite(x.sum()) else np.nan_to_num(x, nan=3, posinf=5, neginf=-7)


def _project_dense(x: Array) -> Array:
    laps, rest = divmod(len(x), BUCKETS)
    # Not `@`: the threads of BLAS would still be spinning when the timing starts.
    projection = np.einsum("lk,l->k", x[: len(x) - rest].reshape(laps, BUCKETS), _weights()[:laps])
    projection[:rest] += x[len(x) - rest :] * _weights()[laps]
    return projection


def _require_order(coords: Array) -> None:
    ahead = np.zeros(max(coords.shape[1] - 1, 0), bool)
    for axis in coords:
        if not (ahead | (axis[1:] >= axis[:-1])).all():
            raise ValueError("the entries of its result are not in order")
        ahead |= axis[1:] > axis[:-1]
    if not ahead.all():
        raise ValueError("the entries of its result repeat")


def _project_entries(entries: Entries) -> Array:
    block = prod(entries.shape[len(entries.coords) :])
    projection, weights, (fill,) = np.zeros(BUCKETS), _weights(), _real(entries.fill)
    for start in range(0, entries.nnz, PIECE):
        _require_order(entries.coords[:, start : start + PIECE + 1])
        flat, piece = np.uint32(0), slice(start, start + PIECE)
        for axis, length in zip(entries.coords, entries.shape, strict=False):
            flat = flat * np.uint32(length % PRIME) + axis[piece].astype(np.uint32)
        flat = np.add.outer(flat * np.uint32(block), np.arange(block, dtype=np.uint32)).ravel()
        terms = (_real(entries.values[piece]) - fill) * weights[flat // BUCKETS]
        projection += np.bincount(flat % BUCKETS, terms, BUCKETS)
    if fill:
        laps, rest = divmod(prod(entries.shape) % 2**32, BUCKETS)
        projection += fill * weights[:laps].sum()
        projection[:rest] += fill * weights[laps]
    return projection


def digest(result: Entries | Array) -> Digest:
    """A sparse result must be sorted, since sparsa's always is."""
    if isinstance(result, Entries):
        return Digest(_project_entries(result), result.values.dtype.name, result.nnz)
    return Digest(_project_dense(_real(result)), result.dtype.name)


def difference(result: Digest, expected: Digest, tolerance: float, dtype: str | None) -> str:
    """How `result` is wrong, if it is. With a `dtype`, that and the stored entries must match."""
    if dtype and result.dtype != dtype:
        return f"its dtype is {result.dtype}, not {dtype}"
    if dtype and result.stored and expected.stored and result.stored != expected.stored:
        return f"it stores {result.stored} entries, not {expected.stored}"
    error = np.abs(result.projection - expected.projection).max()
    scale = max(np.abs(result.projection).max(), np.abs(expected.projection).max())
    return "" if error <= tolerance * scale else f"its relative error is {error / scale:.1e}"
