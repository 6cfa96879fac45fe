"""Finding long rows and cutting them up, so that several threads can work on one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.structure.counting_sort import tally
from sparsa.backends.cpu.runtime.buffers import Array, Buffer
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.dense.dtypes import INT64, index_dtype
from sparsa.primitives.layouts import Groups, Layout
from sparsa.tuning import LONGEST_SEGMENT


@dataclass(slots=True)
class Segments:
    """The rows of a layout, with long ones cut up. Segment `s` starts at position `indptr[s]`.

    Its sum is row `targets[s]` of the result, or row `s` if there are no `targets`. A negative
    target stands for row `~targets[s]` of a *spill* array, which holds the partial sums of the
    `long_rows`. Those of each long row start at its entry of `first_spills`.
    """

    indptr: np.ndarray
    targets: np.ndarray | None = None
    spills: int = 0
    long_rows: np.ndarray | None = None
    first_spills: np.ndarray | None = None
    rows: np.ndarray | None = None  # of each segment, if any row is cut

    def finish(self, spill: np.ndarray, out: np.ndarray) -> None:
        """Add up `spill`, of shape (heads, spills, width), into `out`, of (heads, rows, width)."""
        assert self.first_spills is not None
        dtype = np.promote_types(spill.dtype, np.float64) if spill.dtype.kind in "fc" else out.dtype
        with np.errstate(all="ignore"):
            out[:, self.long_rows] = np.add.reduceat(spill, self.first_spills, axis=1, dtype=dtype)


class _Cuts(NamedTuple):
    """Room for the arrays of `Segments`, which a kernel fills in."""

    indptr: Array
    targets: Array
    rows: Array
    long_rows: Array
    first_spills: Array


def segments_of(layout: Layout) -> Segments:
    """The segments of `layout`, which it keeps among its plans."""
    segments = layout.plans.get("segments")
    if segments is None:
        long = min(layout.nnz, layout.shape[1]) > tuning.LONGEST_SUM
        long = long and _longest_row(layout) > LONGEST_SEGMENT
        segments = cut_segments(layout.indptr) if long else Segments(layout.indptr)
        layout.plans["segments"] = segments
    return segments


def has_long_sums(layout: Layout) -> bool:
    """Whether a row is too long to be added up by one running sum in single precision."""
    most = tuning.LONGEST_SUM
    return min(layout.nnz, layout.shape[1]) > most and _longest_row(layout) > most


def has_long_columns(layout: Layout) -> bool:
    """`has_long_sums` of the transpose, without building that."""
    if min(layout.nnz, layout.count) <= tuning.LONGEST_SUM:
        return False
    if "longest column" not in layout.plans:
        layout.plans["longest column"] = int(tally(layout.indices, layout.shape[1]).max())
    return layout.plans["longest column"] > tuning.LONGEST_SUM


def _longest_row(layout: Layout) -> int:
    if "longest row" not in layout.plans:
        layout.plans["longest row"] = int((layout.indptr[1:] - layout.indptr[:-1]).max())
    return layout.plans["longest row"]


def cut_segments(indptr: np.ndarray, occupied: bool = False) -> Segments:
    """The segments of all rows, or of the `occupied` ones alone."""
    count, nnz = len(indptr) - 1, indptr.item(-1)
    most = (min(count, nnz) if occupied else count) + nnz // LONGEST_SEGMENT + 1
    starts = np.empty(most, indptr.dtype)
    targets, rows = np.empty((2, most), index_dtype(count + most))
    long_rows, first_spills = np.empty((2, nnz // LONGEST_SEGMENT + 1), INT64)
    cuts, sizes = _Cuts(starts, targets, rows, long_rows, first_spills), np.empty(3, INT64)
    _cut(1, None, 0, indptr, int(occupied), cuts, sizes)
    n, long, spills = sizes.tolist()
    return Segments(
        starts[: n + 1], targets[:n], spills, long_rows[:long], first_spills[:long], rows[:n]
    )


@kernel
def _cut(
    first: int, last: int, thread: int, indptr: Buffer, shortest: int, cuts: _Cuts, sizes: Buffer
) -> None:
    """Rows of fewer than `shortest` entries get no segment."""
    starts, targets, rows, long_rows, first_spills = cuts
    n = long = spills = 0
    for i in range(len(indptr) - 1):
        start, stop = indptr[i], indptr[i + 1]
        if stop - start <= LONGEST_SEGMENT:
            starts[n], targets[n], rows[n] = start, i, i
            n += stop - start >= shortest
            continue
        long_rows[long], first_spills[long], long = i, spills, long + 1
        for p in range(start, stop, LONGEST_SEGMENT):
            starts[n], targets[n], rows[n] = p, ~spills, i
            n, spills = n + 1, spills + 1
    starts[n] = indptr[len(indptr) - 1]
    sizes[0], sizes[1], sizes[2] = n, long, spills


def cut_long_groups(groups: Groups) -> tuple[np.ndarray, np.ndarray] | None:
    """Cut the entries into pieces if one group holds a large part of them, or else return None.

    Returns the `indptr` of the pieces, and the first piece of each group followed by their number.
    """
    if "pieces" not in groups.plans:
        groups.plans["pieces"] = _equal_pieces(groups.indptr, groups.nnz)
    return groups.plans["pieces"]


def _equal_pieces(indptr: np.ndarray, nnz: int) -> tuple[np.ndarray, np.ndarray] | None:
    pieces, span = tuning.GROUP_PIECES, tuning.LONG_GROUP_PIECES
    if nnz < pieces:  # a cut at 0 would make a piece that belongs to no group
        return None
    bounds = np.array([nnz * k // pieces for k in range(pieces + 1)], indptr.dtype)
    if len(indptr) == 2:
        return bounds, np.array((0, pieces), indptr.dtype)
    places = indptr.searchsorted(bounds[1:-1])
    if not (places[span:] == places[:-span]).any():
        return None
    numbers = np.arange(len(indptr), dtype=indptr.dtype)
    numbers += places.searchsorted(numbers, "right").astype(indptr.dtype)
    return np.insert(indptr, places, bounds[1:-1]), numbers
