"""The rulebook of a convolution: for each shift, the intersection of two sorted lists of sites."""

from collections.abc import Sequence

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.runtime.buffers import Buffer, tail
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.dense.dtypes import INT64, index_dtype
from sparsa.host.memory import empty
from sparsa.primitives.layouts import Rulebook


def build_rulebook(targets: np.ndarray, sources: np.ndarray, shifts: Sequence[int]) -> Rulebook:
    shape = len(targets), len(sources)
    room, dtype = min(shape) + 1, index_dtype(max(shape))
    step = max(1, tuning.NEIGHBOUR_PAIRS // room)
    pairs: list[np.ndarray] = []
    for start in range(0, len(shifts), step):
        batch = np.array(shifts[start : start + step], sources.dtype)
        places, counts = empty((len(batch), 2, room), dtype), np.zeros(len(batch), INT64)
        if sources.dtype != object:
            work = 2 * len(batch) * sum(shape)
            _intersect(len(batch), None, work, targets, sources, batch, places, counts, room)
        elif len(sources):  # Python's integers, which no kernel can take
            for k, shift in enumerate(batch):
                wanted = targets + shift
                j = np.searchsorted(sources[:-1], wanted)
                (i,) = np.nonzero(sources[j] == wanted)
                counts[k], places[k, :, : len(i)] = len(i), (i, j[i])
        pairs += [both[:, :count].copy() for both, count in zip(places, counts, strict=True)]
    indptr = np.cumsum([0, *(both.shape[1] for both in pairs)])
    i, j = np.concatenate(pairs, axis=1)
    return Rulebook(indptr, i, j, shape)


@kernel
def _intersect(
    first: int,
    last: int,
    thread: int,
    targets: Buffer,
    sources: Buffer,
    shifts: Buffer,
    places: Buffer,
    counts: Buffer,
    room: int,
) -> None:
    for k in range(first, last):
        pairs, shift = tail(places, 2 * k * room), shifts[k]
        i = j = count = 0
        while i < len(targets) and j < len(sources):
            wanted, present = targets[i] + shift, sources[j]
            pairs[count], pairs[room + count] = i, j
            count += wanted == present
            i += wanted <= present
            j += wanted >= present
        counts[k] = count
