"""SDDMM. Every entry costs the same, so programs take equal runs of them, whatever the rows."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from sparsa.backends.cuda import launching, tiles
from sparsa.backends.cuda.bilinear import product
from sparsa.backends.cuda.elements import TYPES, accumulator, in_units, strided
from sparsa.backends.cuda.launching import Recording, recorded
from sparsa.backends.cuda.passing import Rows, on_tensors
from sparsa.backends.cuda.products import rows_together
from sparsa.backends.cuda.segments import through


@recorded
def _real_dots(run: Recording, layout: Rows, x: Tensor, y: Tensor) -> Tensor:
    out = run.empty((layout.nnz, *x.shape[1:-1]), x.dtype)
    x, y = (z if z.ndim == 3 else z[:, None] for z in (x, y))
    _, heads, width = x.shape
    tile = tiles.of_samples(width, x.itemsize)
    run.launch(
        _sample,
        triton.cdiv(layout.nnz, tile.rows) * heads,
        rows=layout.owners,
        indices=layout.indices,
        order=layout.order,
        **strided(x=x, y=y),
        out=out,
        nnz=layout.nnz,
        heads=heads,
        width=width,
        TRUTH=x.dtype is torch.bool,
        EXACT=TYPES[accumulator(x.dtype)],
        ENTRIES=tile.rows,
        STRIP=tile.strip,
        UNROLL=tile.unroll,
        num_warps=tile.warps,
    )
    return out


@on_tensors
def sddmm(layout: Rows, x: Tensor, y: Tensor) -> Tensor:
    return product(_real_dots, layout, rows_together(x), rows_together(y))


@launching.launched
def _sample(
    rows: tl.tensor,
    indices: tl.tensor,
    order: tl.tensor,
    x: tl.tensor,
    x_row: tl.tensor,
    x_head: tl.tensor,
    x_step: tl.tensor,
    y: tl.tensor,
    y_row: tl.tensor,
    y_head: tl.tensor,
    y_step: tl.tensor,
    out: tl.tensor,
    nnz: tl.tensor,
    heads: tl.tensor,
    width: tl.tensor,
    TRUTH: tl.constexpr,
    EXACT: tl.constexpr,
    ENTRIES: tl.constexpr,
    STRIP: tl.constexpr,
    UNROLL: tl.constexpr,
    UNIT: tl.constexpr,
) -> None:
    program = tl.program_id(0)
    head = (program % heads).to(tl.int64)
    p = (program // heads).to(tl.int64) * ENTRIES + tl.arange(0, ENTRIES)
    live = p < nnz
    x += through(rows, p, live)[:, None] * in_units(x_row, UNIT) + head * in_units(x_head, UNIT)
    y += through(indices, p, live)[:, None] * in_units(y_row, UNIT) + head * in_units(y_head, UNIT)
    sums, done = tl.zeros((ENTRIES, STRIP), EXACT), tl.zeros((), tl.int64)
    while done < width:
        for _ in tl.static_range(UNROLL):
            k = tl.multiple_of(done, STRIP) + tl.arange(0, STRIP)[None, :]
            on = live[:, None] & (k < in_units(width, UNIT))
            first, second = tl.load(x + k * x_step, on, 0), tl.load(y + k * y_step, on, 0)
            sums += first.to(EXACT) * second.to(EXACT)
            done += STRIP
    result = tl.sum(sums, 1)
    if TRUTH:
        result = tl.minimum(result, 1)
    tl.store(out + through(order, p, live) * heads + head, result.to(out.dtype.element_ty), live)
