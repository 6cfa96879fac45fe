"""Rows that have the columns of the row before, as they are or shifted by one.

In a mesh, the rows of the unknowns of one node repeat their columns. In a banded matrix, or a
stencil on a grid, each row shifts them.
"""

from typing import NamedTuple

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.runtime.buffers import Buffer
from sparsa.backends.cpu.runtime.kernel import inline, kernel
from sparsa.backends.cpu.simd.access import load_some
from sparsa.backends.cpu.simd.arithmetic import add
from sparsa.backends.cpu.simd.comparing import unequal
from sparsa.backends.cpu.simd.tiles import QUAD
from sparsa.backends.cpu.simd.vectors import Shape, shape_for, size, splat
from sparsa.dense.dtypes import INT64, index_dtype
from sparsa.host.memory import empty
from sparsa.primitives.layouts import Layout

SAMPLED_ROWS = 64


class Likeness(NamedTuple):
    """The fractions of sampled rows that repeat, shift, or differ in length from the one before."""

    repeated: float = 0
    shifted: float = 0
    uneven: float = 0


UNKNOWN = Likeness()


def likeness(layout: Layout) -> Likeness:
    """Sample the rows of `layout`. All fractions are 0 if it is too small for them to matter."""
    if layout.nnz < tuning.PROBED_ENTRIES or layout.count < 2:
        return UNKNOWN
    votes, shape = np.zeros(3, INT64), shape_for(layout.indices.dtype)
    _sample(SAMPLED_ROWS, None, 0, layout.indptr, layout.indices, votes, shape)
    return Likeness(*[count / SAMPLED_ROWS for count in votes.tolist()])


def run_ends(indptr: np.ndarray, indices: np.ndarray, shift: int, least: int) -> np.ndarray:
    """For each row, the end of the run of rows that each have the last one's columns plus `shift`.

    The end is 0 where a run has fewer than `least` rows. A run of several rows stops early enough
    for a kernel to read `QUAD` entries past it.
    """
    count, shape = len(indptr) - 1, shape_for(indices.dtype)
    ends = empty((count,), index_dtype(count))
    _mark_followers(count, indptr, len(indices), indptr, indices, ends, shift, shape)
    _end_runs(1, None, 0, ends, least)
    return ends


@inline
def follows(indptr: Buffer, indices: Buffer, i: int, shift: int, shape: Shape) -> bool:
    """Whether row `i` has entries, and its columns are those of row `i - 1` plus `shift`."""
    p, stop = indptr[i], indptr[i + 1]
    length = stop - p
    if p - indptr[i - 1] != length:
        return False
    while p < stop:
        before = load_some(indices, p - length, stop - p, splat(shape, 0))
        if unequal(add(before, shift), load_some(indices, p, stop - p, splat(shape, shift))):
            return False
        p += size(shape)
    return length > 0


@kernel
def _sample(
    first: int, last: int, thread: int, indptr: Buffer, indices: Buffer, votes: Buffer, shape: Shape
) -> None:
    for t in range(first, last):
        # A step that is a large prime does not fall in with the period of a grid.
        i = 1 + t * 2654435761 % (len(indptr) - 2)
        for shift in range(2):
            votes[shift] += follows(indptr, indices, i, shift, shape)
        votes[2] += indptr[i + 1] + indptr[i - 1] != 2 * indptr[i]


@kernel
def _mark_followers(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    indices: Buffer,
    marks: Buffer,
    shift: int,
    shape: Shape,
) -> None:
    for i in range(first, last):
        inner = i > 0 and indptr[i + 1] + QUAD <= len(indices)
        marks[i] = inner and follows(indptr, indices, i, shift, shape)


@kernel
def _end_runs(first: int, last: int, thread: int, marks: Buffer, least: int) -> None:
    """Replace the mark of each row, which tells whether it continues a run, by the run's end."""
    start = 0
    for i in range(1, len(marks) + 1):
        if i == len(marks) or not marks[i]:
            for row in range(start, i):
                marks[row] = i if i - start >= least else 0
            start = i
