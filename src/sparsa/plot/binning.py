"""A 2-D histogram of a tensor's entries, for a picture. No value is read or moved.

The picture spans the last two sparse axes, and the sparse axes before them are batches. With fewer
than two sparse axes it spans the first two axes, and a vector is a single row.
"""

import math
from bisect import bisect_left, bisect_right
from typing import NamedTuple

import numpy as np

from sparsa.core.axes import Shape
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays

CHUNK = 1 << 19  # entries binned at a time: several times a picture's cells, yet small in memory
MOST_OBLONG = 4  # a picture is stretched until its long side is at most this many short ones
# Colours from a cell with one entry, which must stand out against white, to the fullest cell.
PALETTE = ((112, 178, 224), (48, 120, 190), (26, 60, 130), (10, 12, 45))


class Grid(NamedTuple):
    """The number of entries in each cell. Cells have one size, so the last ones may overhang."""

    counts: np.ndarray
    cell: tuple[int, int]  # the rows and columns that a cell covers
    plane: tuple[int, int]  # the rows and columns of the whole picture

    def shades(self) -> np.ndarray:
        """Each cell's count on a logarithmic scale that ends at 1, and NaN where it is empty."""
        logarithms = np.log(np.where(self.counts, self.counts, np.nan))
        most = self.counts.max(initial=0)
        return logarithms / np.log(most) if most > 1 else logarithms + 1


def plane_of(a: SparseTensor) -> tuple[int, int]:
    """The lengths of the two axes that are pictured."""
    *_, rows, columns = 1, 1, *a.shape[: max(a.sparse_ndim, 2)]
    return rows, columns


def aspect_of(a: SparseTensor) -> float:
    """The picture's height over its width."""
    if a.ndim < 2:
        return 1 / (2 * MOST_OBLONG)
    rows, columns = plane_of(a)
    return min(max((rows or 1) / (columns or 1), 1 / MOST_OBLONG), MOST_OBLONG)


def fitted(aspect: float, height: float, width: float) -> tuple[float, float]:
    """The largest height and width with this `aspect` that fit within `height` and `width`."""
    return min(height, width * aspect), min(width, height / aspect)


def batches_of(a: SparseTensor, most: int) -> list[Shape]:
    """The indices of all batches or, if there are more than `most`, of the first with entries."""
    pattern = a._storage.pattern
    shape = pattern.shape[:-2]
    if (count := math.prod(shape)) <= most:
        return [*np.ndindex(shape)] if count else []
    batches: list[Shape] = []
    p = 0
    while p < pattern.nnz and len(batches) < most:
        batches.append(_batch_of(pattern, p))
        p = _entries_of(pattern, batches[-1]).stop
    return batches


def binned(a: SparseTensor, height: float, width: float, batch: Shape = ()) -> Grid:
    """Count one `batch`, or by default all together, in at most `height` by `width` cells."""
    pattern, plane = a._storage.pattern, plane_of(a)
    # Which of the picture's two axes are sparse. An entry covers a dense axis from end to end.
    sparse = (False, pattern.ndim == 1) if a.ndim < 2 else (pattern.ndim > 0, pattern.ndim > 1)
    tall, wide = (
        max(1, -(-length // max(1, int(cells))) if is_sparse else length)
        for length, cells, is_sparse in zip(plane, (height, width), sparse, strict=True)
    )
    shape = max(1, -(-plane[0] // tall)), max(1, -(-plane[1] // wide))
    counts = np.zeros(math.prod(shape), np.int64)
    entries = _entries_of(pattern, batch)
    for start in entries[::CHUNK] if a.size else ():
        stop = min(start + CHUNK, entries.stop)
        stored = _last_two(pattern, start, stop)
        coords = (stored[axis - pattern.ndim] for axis in a._storage.axes()[: pattern.ndim][-2:])
        keys = np.zeros(stop - start, np.intp)
        for cell, stride, is_sparse in zip((tall, wide), (shape[1], 1), sparse, strict=True):
            if is_sparse:
                column = next(coords)
                keys += (column if cell < 2**31 else arrays.wide(column)) // cell * stride
        counts += np.bincount(keys, minlength=len(counts))
    return Grid(counts.reshape(shape), (tall, wide), plane)


def _last_two(pattern: Pattern, start: int, stop: int) -> list[np.ndarray]:
    """The last two coordinates of a range of entries. The pattern is not made to cache its rows."""
    if pattern.ndim < 2 or not pattern._has_indptr:
        return [column[start:stop] for column in pattern._coordinates[-2:]]
    indptr = pattern.indptr
    first, last = bisect_right(indptr, start) - 1, bisect_left(indptr, stop)
    rows = arrays.narrow(np.arange(first, last) % pattern.shape[-2], pattern.shape[-2])
    lengths = np.diff(indptr[first : last + 1].clip(start, stop))
    return [rows.repeat(lengths), pattern.indices[start:stop]]


def _batch_of(pattern: Pattern, p: int) -> Shape:
    """The batch that holds entry `p`."""
    if not pattern._has_indptr:
        return tuple(int(column[p]) for column in pattern._coordinates[:-2])
    row = bisect_right(pattern.indptr, p) - 1
    return tuple(map(int, np.unravel_index(row, pattern.shape[:-1])))[:-1]


def _entries_of(pattern: Pattern, batch: Shape) -> range:
    """The positions of the entries in `batch`, or of all entries if `batch` is `()`."""
    if batch and pattern._has_indptr:
        rows = pattern.shape[-2]
        first = int(np.ravel_multi_index(batch, pattern.shape[:-2])) * rows
        return range(pattern.indptr[first], pattern.indptr[first + rows])
    start, stop = 0, pattern.nnz
    for axis, b in enumerate(batch):
        column = pattern._coordinate(axis)
        start, stop = bisect_left(column, b, start, stop), bisect_right(column, b, start, stop)
    return range(start, stop)
