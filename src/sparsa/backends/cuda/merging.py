"""The union and the intersection of two matrices' positions."""

import triton
import triton.language as tl
from torch import Tensor

from sparsa.backends.cuda import launching
from sparsa.backends.cuda.passing import (
    Rows,
    as_layout,
    index_type,
    narrow,
    on_tensors,
    running_total,
)
from sparsa.backends.cuda.searching import SEARCHES, looked_up, search
from sparsa.primitives.layouts import Layout


@on_tensors
def merge(a: Rows, b: Rows, union: bool) -> tuple[Layout, Tensor, Tensor]:
    in_b, shared = search(b.indptr, b.indices, a.owners, a.indices)
    before = narrow(running_total(shared), a.nnz + b.nnz)
    if not union:
        left = shared.nonzero()[:, 0]
        layout = as_layout(before[a.indptr], a.indices[left], a.columns)
        return layout, narrow(left, a.nnz), narrow(in_b[left], b.nnz)
    del in_b, shared
    nnz = a.nnz + b.nnz - int(before[-1])
    indices = before.new_empty(nnz, dtype=index_type(a.columns - 1))
    left, right = (before.new_empty(nnz, dtype=index_type(nnz)) for _ in range(2))
    for side, other, origins in ((a, b, (left, right)), (b, a, (right, left))):
        launching.launch(
            _interleave,
            triton.cdiv(side.nnz, SEARCHES),
            rows=side.owners,
            columns=side.indices,
            indptr=other.indptr,
            indices=other.indices,
            before=before,
            merged=indices,
            own_origins=origins[0],
            other_origins=origins[1],
            count=side.nnz,
            FIRST=origins[0] is left,
            SEARCHES=SEARCHES,
        )
    return as_layout(a.indptr - before[a.indptr] + b.indptr, indices, a.columns), left, right


@launching.launched
def _interleave(
    rows: tl.tensor,
    columns: tl.tensor,
    indptr: tl.tensor,
    indices: tl.tensor,
    before: tl.tensor,
    merged: tl.tensor,
    own_origins: tl.tensor,
    other_origins: tl.tensor,
    count: tl.tensor,
    FIRST: tl.constexpr,
    SEARCHES: tl.constexpr,
) -> None:
    """An entry comes after those before it on both sides, less those that are on both.

    `before` counts those for each entry of the first side, which also writes them.
    """
    p = tl.program_id(0).to(tl.int64) * SEARCHES + tl.arange(0, SEARCHES)
    live = p < count
    column = tl.load(columns + p, live, 0)
    q, found = looked_up(indptr, indices, tl.load(rows + p, live, 0), column, live)
    if not FIRST:
        live &= ~found
    rank = p + q - tl.load(before + (p if FIRST else q), live, 0)
    tl.store(merged + rank, column, live)
    tl.store(own_origins + rank, p, live)
    tl.store(other_origins + rank, tl.where(found, q, -1), live)
