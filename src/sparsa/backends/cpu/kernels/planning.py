"""What products learn from a pattern alone about how to go through it."""

from dataclasses import dataclass

import numpy as np

from sparsa.backends.cpu.runtime.buffers import Buffer
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.dtypes import INT64, index_dtype
from sparsa.layout import Layout

# A longer row is cut into segments, so that threads share it and its rounding error stays small.
LONGEST_SEGMENT = 4096
LONGEST_SUM = 4 * LONGEST_SEGMENT  # terms that one running float32 sum may be left with
CACHED_BYTES = 12 << 20
NARROWED_ENTRIES = 100_000  # from here on, indices no longer stay in the core's own cache


@dataclass(slots=True)
class Segments:
    """The rows of a layout, with long ones cut up: segment `s` starts at place `indptr[s]`.

    Its sum is row `targets[s]` of the result (row `s`, without `targets`), or, where that is
    negative, row `~targets[s]` of a spill array, which `finish` adds up into the `long_rows`.
    """

    indptr: np.ndarray
    targets: np.ndarray | None = None
    spills: int = 0
    long_rows: np.ndarray | None = None
    first_spills: np.ndarray | None = None
    rows: np.ndarray | None = None  # of each segment, if any row is cut

    def finish(self, spill: np.ndarray, out: np.ndarray) -> None:
        """Complete `out`, shaped (heads, rows, width), from `spill`, (heads, spills, width)."""
        assert self.first_spills is not None
        dtype = np.promote_types(spill.dtype, np.float64) if spill.dtype.kind in "fc" else out.dtype
        with np.errstate(all="ignore"):
            out[:, self.long_rows] = np.add.reduceat(spill, self.first_spills, axis=1, dtype=dtype)


def segments_of(layout: Layout) -> Segments:
    """The segments of `layout`."""
    segments = layout.plans.get("segments")
    if segments is None:
        indptr = layout.indptr
        segments = Segments(indptr)
        if min(layout.nnz, layout.shape[1]) > LONGEST_SUM and _longest(indptr) > LONGEST_SEGMENT:
            segments = cut(indptr)
        layout.plans["segments"] = segments
    return segments


def has_long_sums(layout: Layout) -> bool:
    """Whether a row is too long to be added up by one running sum in single precision."""
    return min(layout.nnz, layout.shape[1]) > LONGEST_SUM and _longest(layout.indptr) > LONGEST_SUM


def _longest(indptr: np.ndarray) -> int:
    return int((indptr[1:] - indptr[:-1]).max())


def narrowed(indices: np.ndarray, count: int) -> np.ndarray:
    """`indices`, which are below `count`, in 16 bits if they fit."""
    return indices.astype(np.uint16) if count <= 2**16 else indices


def sample(indices: np.ndarray) -> np.ndarray:
    """A few stretches of `indices`, as the rows of an array, from which to judge a pattern."""
    stretch = len(indices) // 8
    return indices[: 8 * stretch].reshape(8, stretch)[:, stretch // 3 : stretch // 3 + 256]


def is_distant(layout: Layout, size: int) -> bool:
    """Whether what `layout` reads of a dense operand of `size` bytes will mostly miss the cache.

    Prefetching pays only then: it takes as many load slots as the loads themselves.
    """
    if size <= CACHED_BYTES:
        return False
    if "scattered" not in layout.plans:
        columns = np.sort(sample(layout.indices))
        repeats = np.count_nonzero(columns[:, 1:] == columns[:, :-1])
        layout.plans["scattered"] = 2 * int(repeats) < columns.size
    return layout.plans["scattered"]


def cut(indptr: np.ndarray, occupied: bool = False) -> Segments:
    """The segments of all rows, or of the `occupied` ones alone."""
    count, nnz = len(indptr) - 1, indptr.item(-1)
    most = (min(count, nnz) if occupied else count) + nnz // LONGEST_SEGMENT + 1
    bounds, (targets, rows) = (
        np.empty(most, indptr.dtype),
        np.empty((2, most), index_dtype(count + most)),
    )
    long_rows, first_spills = np.empty((2, nnz // LONGEST_SEGMENT + 1), INT64)
    sizes = np.empty(3, INT64)
    _cut(1, None, 0, indptr, int(occupied), bounds, targets, rows, long_rows, first_spills, sizes)
    n, long, spills = sizes.tolist()
    return Segments(
        bounds[: n + 1], targets[:n], spills, long_rows[:long], first_spills[:long], rows[:n]
    )


@kernel
def _cut(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    shortest: int,
    bounds: Buffer,
    targets: Buffer,
    rows: Buffer,
    long_rows: Buffer,
    first_spills: Buffer,
    sizes: Buffer,
) -> None:
    n = long = spills = 0
    for i in range(len(indptr) - 1):
        start, stop = indptr[i], indptr[i + 1]
        if stop - start <= LONGEST_SEGMENT:
            bounds[n], targets[n], rows[n] = start, i, i
            n += stop - start >= shortest
            continue
        long_rows[long], first_spills[long], long = i, spills, long + 1
        for p in range(start, stop, LONGEST_SEGMENT):
            bounds[n], targets[n], rows[n] = p, ~spills, i
            n, spills = n + 1, spills + 1
    bounds[n] = indptr[len(indptr) - 1]
    sizes[0], sizes[1], sizes[2] = n, long, spills
