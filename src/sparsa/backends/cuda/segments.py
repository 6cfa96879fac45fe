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
from sparsa.backends.cuda.tiles import Tile

SHORT = 64  # entries: longer segments come first, in classes that each double the length
LONGEST = 1024  # entries in a segment


class Level(NamedTuple):
    """Segment `s` is `lengths[s]` places from `starts[s]`, in row `rows[s]`.

    Its result is that of the row where `spilled[s]` is -1, and else that one of the `spills`.
    The first `longer[n]` segments are those of more than `n` places.
    """

    starts: Tensor
    lengths: Tensor
    rows: Tensor
    spilled: Tensor | None
    longer: dict[int, int]
    places: int
    spills: int

    def tiled(self, tile: Tile) -> dict[str, Any]:
        """The number of `tiles`, what `lanes_in` takes, and the options of the launch."""
        count = len(self.rows)
        bound = max((n for n in self.longer if n <= tile.alone), default=SHORT)
        long = self.longer[bound] if tile.alone else 0
        return dict(
            zip(self._fields[:4], self, strict=False),
            count=count,
            long_count=long,
            tiles=long + triton.cdiv(count - long, tile.rows),
            ROWS=tile.rows,
            DEPTH=tile.depth,
            UNROLL=tile.unroll,
            num_warps=tile.warps,
            maxnreg=tile.registers,
        )


def levels_of(groups: Rows) -> list[Level]:
    """The segments of `groups`, and then those of each level's spills."""

    def build() -> list[Level]:
        starts, sizes, places = groups.indptr[:-1], groups.sizes, groups.nnz
        rows, levels = narrow(count_up(groups.count, sizes), groups.count), []
        while (longer := _longer(sizes))[LONGEST]:
            pieces = (sizes.long() - 1).clamp(min=0) // LONGEST + 1
            levels.append(_cut(starts, sizes, rows, pieces, places))
            long = (pieces > 1).nonzero()[:, 0]
            sizes, rows, places = pieces[long], rows[long], levels[-1].spills
            starts = narrow(running_total(sizes)[:-1], places)
        return [*levels, _sorted(Level(starts, sizes, rows, None, longer, places, 0))]

    return groups.planned("levels", build)


def uncut(groups: Rows) -> Level:
    """Each row as one segment, however long: for work that is rare."""
    rows = groups.planned(
        "rows", lambda: narrow(count_up(groups.count, groups.indptr), groups.count)
    )
    return Level(groups.indptr[:-1], groups.sizes, rows, None, {SHORT: 0}, groups.nnz, 0)


def _bounds(like: Tensor) -> Tensor:
    """Where the classes end: the powers of two from `SHORT` to `LONGEST`."""
    return SHORT << count_up((LONGEST // SHORT).bit_length(), like)


def _longer(sizes: Tensor) -> dict[int, int]:
    counts = (sizes > _bounds(sizes)[:, None]).count_nonzero(1).tolist()
    return {SHORT << k: count for k, count in enumerate(counts)}


def _cut(starts: Tensor, sizes: Tensor, rows: Tensor, pieces: Tensor, places: int) -> Level:
    firsts = running_total(pieces)
    owners = repeats(pieces, int(firsts[-1]))
    before = (count_up(len(owners), owners) - firsts[owners]) * LONGEST
    lengths, long = (sizes[owners] - before).clamp(max=LONGEST), pieces[owners] > 1
    spilled, spills = torch.where(long, long.cumsum(0) - 1, -1), int(long.sum())
    parts = narrow(starts[owners] + before, places), lengths, rows[owners], narrow(spilled, spills)
    return _sorted(Level(*parts, _longer(lengths), places, spills))


def _sorted(level: Level) -> Level:
    """Within a class the segments keep their order, so that neighbours read neighbouring memory."""
    parts: list[Any] = [level.starts, level.lengths.short(), level.rows, level.spilled]
    if level.longer[SHORT]:
        classes = torch.bucketize(level.lengths, _bounds(level.rows)).byte()
        order = classes.argsort(descending=True, stable=True)
        parts = [x if x is None else x[order] for x in parts]
    return level._replace(**dict(zip(level._fields, parts, strict=False)))


@triton.jit
def lanes_in(
    tile: tl.tensor,
    starts: tl.tensor,
    lengths: tl.tensor,
    rows: tl.tensor,
    count: tl.tensor,
    long_count: tl.tensor,
    ROWS: tl.constexpr,
    DEPTH: tl.constexpr,
    UNROLL: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """Each lane's row, its first place, the places from there to the end, and the lanes' stride.

    In a step, a lane takes `UNROLL` places that lie `DEPTH` apart.
    """
    lane, shared = tl.arange(0, ROWS * DEPTH)[:, None], tile < long_count
    s = _segment(tile, long_count, lane // DEPTH, ROWS)
    first = tl.where(shared, lane // DEPTH * (DEPTH * UNROLL), 0) + lane % DEPTH
    live = s < count
    return (
        tl.load(rows + s, live, 0).to(tl.int64),
        tl.load(starts + s, live, 0).to(tl.int64) + first,
        tl.load(lengths + s, live, 0).to(tl.int32) - first,
        tl.where(shared, ROWS, 1) * (DEPTH * UNROLL),
    )


@triton.jit
def results_in(
    tile: tl.tensor,
    rows: tl.tensor,
    spilled: tl.tensor,
    count: tl.tensor,
    long_count: tl.tensor,
    ROWS: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """Each segment's row, its spill or -1, and whether it is all of a row."""
    r = tl.arange(0, ROWS)
    s = _segment(tile, long_count, r, ROWS)
    live = (s < count) & ((tile >= long_count) | (r == 0))
    spill = tl.full((ROWS,), -1, tl.int64)
    if spilled is not None:
        spill = tl.load(spilled + s, live, -1).to(tl.int64)
    return tl.load(rows + s, live, 0).to(tl.int64), spill, live & (spill < 0)


@triton.jit
def _segment(tile: tl.tensor, long_count: tl.tensor, r: tl.tensor, ROWS: tl.constexpr) -> tl.tensor:
    """That of row `r` of a tile. All rows of one of the first `long_count` tiles share theirs."""
    shared = tile < long_count
    first = tl.where(shared, tile, long_count + (tile - long_count).to(tl.int64) * ROWS)
    return first + r * tl.where(shared, 0, 1)


@triton.jit
def total_of(x: tl.tensor, shared: tl.tensor, ROWS: tl.constexpr) -> tl.tensor:
    """The sum over the lanes of each segment."""
    x = tl.sum(tl.reshape(x, (ROWS, x.shape[0] // ROWS, x.shape[1])), 1)
    if shared:
        x = tl.broadcast_to(tl.sum(x, 0)[None, :], x.shape)
    return x


@triton.jit
def top_of(x: tl.tensor, shared: tl.tensor, ROWS: tl.constexpr) -> tl.tensor:
    """The maximum over the lanes of each segment."""
    x = tl.max(tl.reshape(x, (ROWS, x.shape[0] // ROWS, x.shape[1])), 1)
    if shared:
        x = tl.broadcast_to(tl.max(x, 0)[None, :], x.shape)
    return x


@triton.jit
def to_lanes(x: tl.tensor, DEPTH: tl.constexpr) -> tl.tensor:
    """Each segment's `x` in all of its lanes."""
    spread = tl.broadcast_to(x[:, None, :], (x.shape[0], DEPTH, x.shape[1]))
    return tl.reshape(spread, (x.shape[0] * DEPTH, x.shape[1]))


@triton.jit
def through(order: tl.tensor, p: tl.tensor, on: tl.tensor) -> tl.tensor:
    """`order[p]` where `on`, or `p` itself without an `order`."""
    if order is not None:
        p = tl.load(order + p, on, 0).to(tl.int64)
    return p
