"""Rows cut and sorted so that every program has about the same work, however skewed they are.

A long row is cut into segments, whose partial results spill into an array that the next level
reduces in turn. That fixes the order of every sum without atomics, and keeps sums short enough to
be as accurate as pairwise ones.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from sparsa.backends.cuda.passing import Rows, count_up, narrow, repeats, running_total

LONGEST = 256  # entries in a segment
WINDOW = 4096  # segments that are sorted by length together; beyond it, they stay near their data


class Level(NamedTuple):
    """Segment `s` is `lengths[s]` places from `starts[s]`, in row `rows[s]`.

    Its result is that of the row where `spilled[s]` is -1, and else that one of the `spills`.
    """

    starts: Tensor
    lengths: Tensor
    rows: Tensor
    spilled: Tensor
    places: int
    spills: int

    @property
    def arguments(self) -> dict[str, Any]:
        """What `segments_in` takes."""
        return dict(zip(self._fields[:4], self, strict=False), count=len(self.rows))


def levels_of(groups: Rows) -> list[Level]:
    """The segments of `groups`, and then those of each level's spills."""

    def build() -> list[Level]:
        levels: list[Level] = []
        sizes, rows, places = groups.sizes.long(), count_up(groups.count, groups.indptr), groups.nnz
        while not levels or places:
            pieces = (sizes - 1).clamp(min=0) // LONGEST + 1
            levels.append(_cut(sizes, pieces, rows, places, groups.count))
            sizes, rows, places = pieces[pieces > 1], rows[pieces > 1], levels[-1].spills
        return levels

    return groups.planned("levels", build)


def _cut(sizes: Tensor, pieces: Tensor, rows: Tensor, places: int, count: int) -> Level:
    firsts = running_total(pieces)
    owners = repeats(pieces, int(firsts[-1]))
    numbers = count_up(len(owners), owners)
    before = (numbers - firsts[owners]) * LONGEST
    lengths, long = (sizes[owners] - before).clamp(max=LONGEST), pieces[owners] > 1
    spilled, spills = torch.where(long, long.cumsum(0) - 1, -1), int(long.sum())
    order = torch.argsort(numbers // WINDOW * (LONGEST + 1) - lengths, stable=True)
    return Level(
        narrow(running_total(sizes)[owners] + before, places)[order],
        lengths.short()[order],
        narrow(rows[owners], count)[order],
        narrow(spilled, spills)[order],
        places,
        spills,
    )


@triton.jit
def segments_in(
    tile: tl.tensor,
    starts: tl.tensor,
    lengths: tl.tensor,
    rows: tl.tensor,
    spilled: tl.tensor,
    count: tl.tensor,
    ROWS: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """Each segment's start, length, row and spill, and whether it is all of a row."""
    s = tile * ROWS + tl.arange(0, ROWS)
    live = s < count
    start = tl.load(starts + s, live, 0).to(tl.int64)
    length = tl.load(lengths + s, live, 0).to(tl.int32)
    row = tl.load(rows + s, live, 0).to(tl.int64)
    spill = tl.load(spilled + s, live, -1).to(tl.int64)
    return start, length, row, spill, live & (spill < 0)


@triton.jit
def through(order: tl.tensor, p: tl.tensor, on: tl.tensor) -> tl.tensor:
    """`order[p]` where `on`, or `p` itself without an `order`."""
    if order is not None:
        p = tl.load(order + p, on, 0).to(tl.int64)
    return p
