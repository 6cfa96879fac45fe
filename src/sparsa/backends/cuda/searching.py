"""Binary search within the rows of a matrix."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from sparsa.backends.cuda import launching

SEARCHES = 256  # per program


def search(indptr: Tensor, indices: Tensor, rows: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
    """The first place in each of `rows` that is at or past its `columns`, and whether it is at."""
    places = rows.new_empty(len(rows), dtype=indptr.dtype)
    found = rows.new_empty(len(rows), dtype=torch.bool)
    launching.launch(
        _search,
        triton.cdiv(len(rows), SEARCHES),
        indptr=indptr.contiguous(),
        indices=indices.contiguous(),
        rows=rows.contiguous(),
        columns=columns.contiguous(),
        places=places,
        found=found,
        count=len(rows),
        SEARCHES=SEARCHES,
    )
    return places, found


@triton.jit
def lower_bound(indices: tl.tensor, low: tl.tensor, high: tl.tensor, key: tl.tensor) -> tl.tensor:
    """The first place from `low` and below `high` whose index is at least `key`, or else `high`."""
    while tl.max(high - low) > 0:
        middle, on = (low + high) >> 1, low < high
        below = tl.load(indices + middle, on, 0) < key
        low, high = tl.where(on & below, middle + 1, low), tl.where(on & ~below, middle, high)
    return low


@triton.jit
def row_range(indptr: tl.tensor, row: tl.tensor, live: tl.tensor) -> tuple[tl.tensor, ...]:
    """Where each `row` starts and stops; an empty range where not `live`."""
    start, stop = tl.load(indptr + row, live, 0), tl.load(indptr + row + 1, live, 0)
    return start.to(tl.int64), stop.to(tl.int64)


@triton.jit
def looked_up(
    indptr: tl.tensor, indices: tl.tensor, row: tl.tensor, column: tl.tensor, live: tl.tensor
) -> tuple[tl.tensor, ...]:
    """What `search` gives."""
    start, stop = row_range(indptr, row, live)
    p = lower_bound(indices, start, stop, column)
    return p, (p < stop) & (tl.load(indices + p, p < stop, 0) == column)


@launching.launched
def _search(
    indptr: tl.tensor,
    indices: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    places: tl.tensor,
    found: tl.tensor,
    count: tl.tensor,
    SEARCHES: tl.constexpr,
) -> None:
    s = tl.program_id(0).to(tl.int64) * SEARCHES + tl.arange(0, SEARCHES)
    live = s < count
    row, column = tl.load(rows + s, live, 0), tl.load(columns + s, live, 0)
    p, stored = looked_up(indptr, indices, row, column, live)
    tl.store(places + s, p, live)
    tl.store(found + s, stored, live)
