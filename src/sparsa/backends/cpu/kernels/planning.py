"""What products learn from a pattern alone about how to go through it."""

from dataclasses import dataclass

import numpy as np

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
        if min(layout.nnz, layout.shape[1]) > LONGEST_SUM:
            lengths = indptr[1:] - indptr[:-1]
            if lengths.max() > LONGEST_SEGMENT:
                segments = _cut(indptr, lengths)
        layout.plans["segments"] = segments
    return segments


def has_long_sums(layout: Layout) -> bool:
    """Whether a row is too long to be added up by one running sum in single precision."""
    if min(layout.nnz, layout.shape[1]) <= LONGEST_SUM:
        return False
    return bool((layout.indptr[1:] - layout.indptr[:-1]).max() > LONGEST_SUM)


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


def _cut(indptr: np.ndarray, lengths: np.ndarray) -> Segments:
    long_rows = np.flatnonzero(lengths > LONGEST_SEGMENT)
    extra = (lengths[long_rows] - 1) // LONGEST_SEGMENT
    first_spills = np.cumsum(extra + 1) - (extra + 1)
    owner = np.repeat(np.arange(len(long_rows)), extra)
    within = np.arange(len(owner)) + owner + 1 - first_spills[owner]
    rows = long_rows[owner]
    bounds = np.insert(indptr, rows + 1, indptr[rows] + within * LONGEST_SEGMENT)
    targets = np.arange(len(lengths), dtype=np.min_scalar_type(-max(len(bounds), 2**31)))
    owners = np.insert(targets, rows + 1, rows)
    targets[long_rows] = ~first_spills
    targets = np.insert(targets, rows + 1, ~(first_spills[owner] + within))
    spills = len(long_rows) + len(rows)
    return Segments(bounds, targets, spills, long_rows, first_spills, owners)
