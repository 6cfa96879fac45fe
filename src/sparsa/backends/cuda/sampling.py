"""SDDMM. Every entry costs the same, so programs take equal runs of them, whatever the rows."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from sparsa.backends.cuda import launching
from sparsa.backends.cuda.bilinear import product
from sparsa.backends.cuda.launching import TILE, TYPES, accumulator, lanes
from sparsa.backends.cuda.passing import Rows, primitive
from sparsa.backends.cuda.products import rows_together
from sparsa.backends.cuda.segments import through


def dots(layout: Rows, x: Tensor, y: Tensor) -> Tensor:
    """`head_sddmm`."""

    def real(x: Tensor, y: Tensor) -> Tensor:
        _, heads, width = x.shape
        out, strip = x.new_empty((layout.nnz, heads)), lanes(width)
        entries = min(TILE // strip, 256)
        launching.launch(
            _sample,
            triton.cdiv(layout.nnz, entries) * heads,
            rows=layout.owners,
            indices=layout.indices,
            order=layout.order,
            **dict(zip(("x", "x_row", "x_head", "x_step"), (x, *x.stride()), strict=True)),
            **dict(zip(("y", "y_row", "y_head", "y_step"), (y, *y.stride()), strict=True)),
            out=out,
            nnz=layout.nnz,
            heads=heads,
            width=width,
            TRUTH=x.dtype is torch.bool,
            EXACT=TYPES[accumulator(x.dtype)],
            ENTRIES=entries,
            STRIP=strip,
        )
        return out

    return product(real, rows_together(x), rows_together(y))


head_sddmm = primitive(dots)


@primitive
def sddmm(layout: Rows, x: Tensor, y: Tensor) -> Tensor:
    return dots(layout, x[:, None], y[:, None]).reshape(-1)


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
) -> None:
    program = tl.program_id(0).to(tl.int64)
    head, p = program % heads, program // heads * ENTRIES + tl.arange(0, ENTRIES)
    live = p < nnz
    x += through(rows, p, live)[:, None] * x_row + head * x_head
    y += through(indices, p, live)[:, None] * y_row + head * y_head
    sums, done = tl.zeros((ENTRIES, STRIP), EXACT), tl.zeros((), tl.int64)
    while done < width:
        k = tl.multiple_of(done, STRIP) + tl.arange(0, STRIP)[None, :]
        on = live[:, None] & (k < width)
        sums += tl.load(x + k * x_step, on, 0).to(EXACT) * tl.load(y + k * y_step, on, 0).to(EXACT)
        done += STRIP
    result = tl.sum(sums, 1)
    if TRUTH:
        result = tl.minimum(result, 1)
    tl.store(out + through(order, p, live) * heads + head, result.to(out.dtype.element_ty), live)
