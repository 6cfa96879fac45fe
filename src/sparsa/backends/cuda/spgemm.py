"""A sparse matrix times a sparse matrix.

The structure comes from sorting the positions of a bounded piece of the products at a time. Each
entry's value is then the dot product of a row and a column, so nothing is added up across threads.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from sparsa.backends.cuda import launching
from sparsa.backends.cuda.bilinear import product
from sparsa.backends.cuda.elements import TYPES, accumulator, converted
from sparsa.backends.cuda.launching import as_numbers
from sparsa.backends.cuda.moving import full, gathered
from sparsa.backends.cuda.passing import (
    Rows,
    as_layout,
    count_up,
    narrow,
    on_tensors,
    running_total,
)
from sparsa.backends.cuda.searching import lower_bound, row_range
from sparsa.backends.cuda.segments import through
from sparsa.primitives.layouts import Layout

SMALLEST_PIECE = 1 << 20  # products: fewer would leave the GPU waiting for launches
ENTRIES = 128  # per program

Piece = tuple[Tensor, Tensor, Any]  # the rows, columns and values of some entries


def _positions(a: Rows, b: Rows) -> Iterator[tuple[Tensor, Tensor]]:
    """The rows and columns of the entries of `a @ b`, in order, some whole rows at a time."""
    before = running_total(b.sizes[a.indices])
    total, keys = int(before[-1]), before[:0]
    # A product in a piece takes about as much memory as eight entries of an operand.
    step = max(SMALLEST_PIECE, (a.nnz + b.nnz) // 8)
    for first in range(0, total, step):
        numbers = torch.arange(first, min(first + step, total), device=a.device)
        p = torch.searchsorted(before, numbers, side="right") - 1
        columns = b.indices[b.indptr[a.indices[p]] + (numbers - before[p])]
        keys = torch.cat([keys, a.owners[p].long() * b.columns + columns]).unique()
        del numbers, p, columns
        # The last row may go on in the next piece.
        ready = len(keys)
        if first + step < total:
            ready = int(torch.searchsorted(keys, keys[-1] // b.columns * b.columns))
        yield keys[:ready] // b.columns, narrow(keys[:ready] % b.columns, b.columns - 1)
        keys = keys[ready:]


def _assembled(
    a: Rows, b: Rows, like: Tensor | None, finish: Callable[[Tensor, Tensor], Piece]
) -> tuple[Layout, Tensor | None]:
    """The matrix of what `finish` makes of each piece of positions."""
    sizes = a.indptr.new_zeros(a.count, dtype=torch.int64)
    indices, values = [narrow(sizes[:0], 0)], [] if like is None else [like[:0]]
    for piece in _positions(a, b):
        rows, columns, sums = finish(*piece)
        occupied, counts = rows.unique_consecutive(return_counts=True)
        sizes[occupied] = counts
        indices.append(columns)
        values.append(sums)
    layout = as_layout(running_total(sizes), torch.cat(indices), b.columns)
    return layout, None if like is None else torch.cat(values)


def _dots(
    a: Rows,
    x: Tensor,
    b: Rows,
    y: Tensor,
    rows: Tensor,
    columns: Tensor,
    order: Tensor | None = None,
) -> Tensor:
    """The values of `a @ b` at these positions, each written to its `order`."""

    def real(a: Rows, x: Tensor, y: Tensor) -> Tensor:
        out = x.new_empty(len(rows))
        sides: dict[str, Any] = {}
        for name, side, values in (("a", a, x), ("b", b.T, y)):
            parts = side.indptr, side.indices, side.order, values, values.stride(0)
            names = (f"{name}_{part}" for part in ("indptr", "indices", "order", "values", "step"))
            sides.update(zip(names, parts, strict=True))
        launching.launch(
            _intersect,
            triton.cdiv(len(rows), ENTRIES),
            **sides,
            rows=rows,
            columns=columns,
            order=order,
            out=out,
            count=len(rows),
            TRUTH=x.dtype is torch.bool,
            # One running sum, however long the rows: only double precision is accurate enough.
            EXACT=tl.float64 if x.is_floating_point() else TYPES[accumulator(x.dtype)],
            ENTRIES=ENTRIES,
        )
        return out

    return product(real, a, x, y)


@on_tensors
def spgemm(a: Rows, x: Tensor | None, b: Rows, y: Tensor | None) -> tuple[Layout, Tensor | None]:
    def finish(rows: Tensor, columns: Tensor) -> Piece:
        return rows, columns, None if x is None or y is None else _dots(a, x, b, y, rows, columns)

    return _assembled(a, b, x, finish)


def spgemm_symbolic(a: Layout, b: Layout) -> Layout:
    return spgemm(a, None, b, None)[0]


@on_tensors
def masked_spgemm(a: Rows, x: Tensor, b: Rows, y: Tensor, mask: Rows) -> Tensor:
    return _dots(a, x, b, y, mask.owners, mask.indices, mask.order)


@on_tensors
def topk_spgemm(a: Rows, x: Tensor, b: Rows, y: Tensor, k: int, floor: Any) -> tuple[Layout, Any]:
    def finish(rows: Tensor, columns: Tensor) -> Piece:
        values = _dots(a, x, b, y, rows, columns)
        kept = (values >= full((), floor, values)).nonzero()[:, 0]
        # Adding 0 makes -0.0 and 0.0 one number to the sort.
        kept = kept[torch.argsort(as_numbers(values[kept]) + 0, descending=True, stable=True)]
        owners, order = torch.sort(rows[kept], stable=True)
        ranks = count_up(len(kept), kept) - torch.searchsorted(owners, owners)
        kept = kept[order[ranks < min(k, len(kept))]].sort().values
        return rows[kept], columns[kept], gathered(values, kept)

    return _assembled(a, b, x, finish)


@launching.launched
def _intersect(
    a_indptr: tl.tensor,
    a_indices: tl.tensor,
    a_order: tl.tensor,
    a_values: tl.tensor,
    a_step: tl.tensor,
    b_indptr: tl.tensor,
    b_indices: tl.tensor,
    b_order: tl.tensor,
    b_values: tl.tensor,
    b_step: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    order: tl.tensor,
    out: tl.tensor,
    count: tl.tensor,
    TRUTH: tl.constexpr,
    EXACT: tl.constexpr,
    ENTRIES: tl.constexpr,
) -> None:
    """`b` is transposed. Whichever side is behind leaps ahead, so the shorter one sets the cost."""
    s = tl.program_id(0).to(tl.int64) * ENTRIES + tl.arange(0, ENTRIES)
    live = s < count
    p, p_stop = row_range(a_indptr, through(rows, s, live), live)
    q, q_stop = row_range(b_indptr, through(columns, s, live), live)
    sums, on = tl.zeros((ENTRIES,), EXACT), (p < p_stop) & (q < q_stop)
    while tl.max(on.to(tl.int32)) > 0:
        i, j = through(a_indices, p, on), through(b_indices, q, on)
        met = on & (i == j)
        x = tl.load(a_values + through(a_order, p, met) * a_step, met, 0)
        y = tl.load(b_values + through(b_order, q, met) * b_step, met, 0)
        sums += converted(x, EXACT) * converted(y, EXACT)
        p = lower_bound(a_indices, p + (on & (i <= j)), tl.where(on & (i < j), p_stop, p + met), j)
        q = lower_bound(b_indices, q + (on & (j <= i)), tl.where(on & (j < i), q_stop, q + met), i)
        on &= (p < p_stop) & (q < q_stop)
    if TRUTH:
        sums = tl.minimum(sums, 1)
    tl.store(out + through(order, s, live), converted(sums, out.dtype.element_ty), live)
