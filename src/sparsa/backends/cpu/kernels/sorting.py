"""Sorting entries by their coordinates."""

import math
from collections.abc import Sequence

import numpy as np

from sparsa.backends.cpu.kernels.copying import take
from sparsa.backends.cpu.memory import empty
from sparsa.dtypes import INT64, index_dtype


def group(
    coords: Sequence[np.ndarray], lengths: Sequence[int]
) -> tuple[np.ndarray | None, np.ndarray | None]:
    nnz = len(coords[0])
    if nnz < 2:
        return None, None
    keys = _keys(coords, lengths)
    order = None
    if not _ascending(keys):
        spare = (nnz - 1).bit_length()
        if len(keys) == 1 and math.prod(lengths) << spare <= 2**63:
            # With its position in the low bits a key sorts stably, and NumPy's sort is vectorised.
            (key,) = keys
            key <<= spare
            key |= np.arange(nnz, dtype=index_dtype(nnz))
            key.sort()
            order = empty((nnz,), index_dtype(nnz))
            np.bitwise_and(key, (1 << spare) - 1, out=order, casting="unsafe")
            key >>= spare
        else:
            order = np.lexsort(keys[::-1]).astype(index_dtype(nnz))
            keys = [take(key, order) for key in keys]
    first = np.ones(nnz + 1, bool)
    np.logical_or.reduce([key[1:] != key[:-1] for key in keys], out=first[1:-1])
    return order, None if first.all() else np.flatnonzero(first).astype(index_dtype(nnz))


def _keys(coords: Sequence[np.ndarray], lengths: Sequence[int]) -> list[np.ndarray]:
    """The coordinates packed into as few new int64 arrays as keep their order."""
    keys: list[np.ndarray] = []
    span = 0
    for coordinate, length in zip(coords, lengths, strict=True):
        span *= length
        if keys and span < 2**63:
            keys[-1] *= length
            keys[-1] += coordinate
        else:
            keys.append(empty(coordinate.shape, INT64))
            keys[-1][...] = coordinate
            span = length
    return keys


def _ascending(keys: list[np.ndarray]) -> bool:
    ordered = keys[-1][1:] >= keys[-1][:-1]
    for key in reversed(keys[:-1]):
        ordered = (key[1:] > key[:-1]) | ((key[1:] == key[:-1]) & ordered)
    return bool(ordered.all())
