"""Concatenating arrays of values or indices, with large parts copied by all threads."""

import math
from collections.abc import Sequence

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.copying import copy
from sparsa.backends.cpu.kernels.structure.index_arithmetic import scaled
from sparsa.dense.dtypes import index_dtype
from sparsa.host.memory import empty


def concatenate(offsets: Sequence[int] | None, bound: int, *parts: np.ndarray) -> np.ndarray:
    lengths, tail_shape = [*map(len, parts)], parts[0].shape[1:]
    size = sum(lengths) * math.prod(tail_shape)
    if offsets is None and size * parts[0].itemsize < tuning.THREADED_COPY_BYTES:
        return np.ascontiguousarray(np.concatenate(parts))
    # Only indices can differ in dtype, and the widest of them holds all.
    dtype = max({x.dtype for x in parts}) if offsets is None else index_dtype(bound)
    out = empty((sum(lengths), *tail_shape), dtype)
    least = tuning.JOINED_PART_ELEMENTS if offsets else tuning.THREADED_COPY_BYTES // out.itemsize
    if size < least * len(parts):
        np.concatenate(parts, out=out)
        if offsets:
            out += np.array(offsets).astype(dtype).repeat(lengths)
        return out
    start = 0
    for part, offset in zip(parts, offsets or [0] * len(parts), strict=True):
        place, start = out[start : start + len(part)], start + len(part)
        if offset or part.dtype != dtype:
            scaled(part, 1, offset, place)
        else:
            copy(part, place)
    return out
