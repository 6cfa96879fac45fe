"""The order in which a product visits the rows of a layout. It depends on the pattern alone."""

from dataclasses import dataclass

import numpy as np

from sparsa.layout import Layout

# A longer row is cut into segments, so that threads share it and its rounding error stays small.
LONGEST_SEGMENT = 4096


@dataclass(slots=True)
class Schedule:
    """Segment `s` is the places from `starts[s]` to `stops[s]`; `weights` is their running total.

    Its sum is row `targets[s]` of the result (row `s`, without `targets`), or, where that is
    negative, row `~targets[s]` of a spill array, which `finish` adds up into the `long_rows`.
    """

    weights: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    targets: np.ndarray | None = None
    spills: int = 0
    long_rows: np.ndarray | None = None
    first_spills: np.ndarray | None = None

    def finish(self, spill: np.ndarray, out: np.ndarray) -> None:
        """Complete `out`, shaped (heads, rows, width), from `spill`, (heads, spills, width)."""
        assert self.first_spills is not None
        dtype = np.promote_types(spill.dtype, np.float64) if spill.dtype.kind in "fc" else out.dtype
        with np.errstate(all="ignore"):
            out[:, self.long_rows] = np.add.reduceat(spill, self.first_spills, axis=1, dtype=dtype)


def in_row_order(layout: Layout) -> Schedule:
    """The schedule that visits rows as they come."""
    schedule = layout.plans.get("rows")
    if schedule is None:
        indptr = layout.indptr
        schedule = Schedule(indptr, indptr[:-1], indptr[1:])
        if layout.nnz > LONGEST_SEGMENT and layout.shape[1] > LONGEST_SEGMENT:
            lengths = schedule.stops - schedule.starts
            if lengths.max() > LONGEST_SEGMENT:
                schedule = _cut(indptr, lengths)
        layout.plans["rows"] = schedule
    return schedule


def _cut(indptr: np.ndarray, lengths: np.ndarray) -> Schedule:
    long_rows = np.flatnonzero(lengths > LONGEST_SEGMENT)
    extra = (lengths[long_rows] - 1) // LONGEST_SEGMENT
    first_spills = np.cumsum(extra + 1) - (extra + 1)
    owner = np.repeat(np.arange(len(long_rows)), extra)
    within = np.arange(len(owner)) + owner + 1 - first_spills[owner]
    rows = long_rows[owner]
    bounds = np.insert(indptr, rows + 1, indptr[rows] + within * LONGEST_SEGMENT)
    targets = np.arange(len(lengths), dtype=np.min_scalar_type(-max(len(bounds), 2**31)))
    targets[long_rows] = ~first_spills
    targets = np.insert(targets, rows + 1, ~(first_spills[owner] + within))
    spills = len(long_rows) + len(rows)
    return Schedule(bounds, bounds[:-1], bounds[1:], targets, spills, long_rows, first_spills)
