"""The kernel that combines, for each row, the rows of a dense array that its entries name.

With weights that is SpMV, SpMM and every aggregation; without, a segment reduction.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from sparsa.backends.cuda import launching
from sparsa.backends.cuda.launching import TYPES, converted, lanes, tile
from sparsa.backends.cuda.segments import Level, segments_in, through


class Terms(NamedTuple):
    """The term at place `p` is `weights[order[p], h] * x[indices[p], h, k]`.

    Without `order` or `indices` the place itself is read, and without `weights` they are 1.
    """

    x: Tensor
    indices: Tensor | None = None
    weights: Tensor | None = None
    order: Tensor | None = None


class Fill(NamedTuple):
    """A row of fewer than `length` entries, by its `sizes`, also takes in `value`."""

    value: Tensor
    sizes: Tensor
    length: int


def fold(
    kind: str,
    levels: list[Level],
    terms: Terms,
    out: Tensor,
    exact: torch.dtype,
    fill: Fill | None = None,
    winners: Tensor | None = None,
) -> None:
    """Write each row's terms, combined in `exact`, to `out`: (rows, heads, width), strided or not.

    An empty row gives 0. For "max" and "min", `winners`, laid out as `out`, gets the places.
    """
    _, heads, width = out.shape
    strip, earlier = lanes(width), None
    for level in levels:
        x, weights = terms.x, terms.weights
        spill = out.new_empty((level.spills, heads, width), dtype=exact) if level.spills else None
        spilled_winners = None
        if winners is not None and spill is not None:
            spilled_winners = winners.new_empty(spill.shape)
        rows, depth = tile(len(level.rows), level.places, strip, kind in ("sum", "squares"))
        launching.launch(
            _fold,
            triton.cdiv(len(level.rows), rows) * heads * triton.cdiv(width, strip),
            **level.arguments,
            **terms._asdict(),
            **dict(zip(("x_row", "x_head", "x_step"), x.stride(), strict=True)),
            **dict(zip(("out_row", "out_head", "out_step"), out.stride(), strict=True)),
            **_fill_arguments(fill),
            weight_row=0 if weights is None else weights.stride(0),
            weight_head=0 if weights is None else weights.stride(1),
            out=out,
            spills=spill,
            winners=winners,
            spilled_winners=spilled_winners,
            earlier_winners=earlier,
            heads=heads,
            width=width,
            KIND=kind,
            EXACT=TYPES[exact],
            ROWS=rows,
            DEPTH=depth,
            STRIP=strip,
        )
        if spill is not None:
            terms, earlier = Terms(spill), spilled_winners
            kind = "sum" if kind == "squares" else kind


def _fill_arguments(fill: Fill | None) -> dict[str, Any]:
    return dict(zip(("fill", "sizes", "full"), fill or (None, None, 0), strict=True))


@triton.jit
def _beats(a: tl.tensor, b: tl.tensor, KIND: tl.constexpr) -> tl.tensor:
    """Whether `a` takes the place of an earlier `b`. NaN wins."""
    beyond = a > b if KIND == "max" else a < b
    return beyond | ((a != a) & (b == b))


@triton.jit
def _combined(a: tl.tensor, b: tl.tensor, KIND: tl.constexpr) -> tl.tensor:
    if KIND == "prod":
        result = a * b
    elif KIND == "and":
        result = a & b
    elif KIND == "or":
        result = a | b
    elif KIND == "xor":
        result = a ^ b
    elif KIND == "max" or KIND == "min":
        result = tl.where(_beats(b, a, KIND), b, a)
    else:
        result = a + b
    return result


@launching.launched
def _fold(
    starts: tl.tensor,
    lengths: tl.tensor,
    rows: tl.tensor,
    spilled: tl.tensor,
    count: tl.tensor,
    x: tl.tensor,
    x_row: tl.tensor,
    x_head: tl.tensor,
    x_step: tl.tensor,
    indices: tl.tensor,
    weights: tl.tensor,
    weight_row: tl.tensor,
    weight_head: tl.tensor,
    order: tl.tensor,
    out: tl.tensor,
    out_row: tl.tensor,
    out_head: tl.tensor,
    out_step: tl.tensor,
    spills: tl.tensor,
    fill: tl.tensor,
    sizes: tl.tensor,
    full: tl.tensor,
    winners: tl.tensor,
    spilled_winners: tl.tensor,
    earlier_winners: tl.tensor,
    heads: tl.tensor,
    width: tl.tensor,
    KIND: tl.constexpr,
    EXACT: tl.constexpr,
    ROWS: tl.constexpr,
    DEPTH: tl.constexpr,
    STRIP: tl.constexpr,
) -> None:
    """Only sums may have a `DEPTH` above 1."""
    program, strips = tl.program_id(0).to(tl.int64), (width + STRIP - 1) // STRIP
    head, k = program // strips % heads, program % strips * STRIP + tl.arange(0, STRIP)
    start, length, row, spill, whole = segments_in(
        program // strips // heads, starts, lengths, rows, spilled, count, ROWS
    )
    x += head * x_head + k[None, None, :] * x_step
    inside = (k < width)[None, :]
    partial = tl.zeros((ROWS, DEPTH, STRIP), EXACT)
    best = tl.zeros((ROWS, DEPTH, STRIP), tl.int64)
    done, longest = 0, tl.max(length)
    while done < longest:
        steps = done + tl.arange(0, DEPTH)[None, :]
        p, on = start[:, None] + steps, steps < length[:, None]
        j = through(indices, p, on)
        term = tl.load(x + j[:, :, None] * x_row, on[:, :, None] & inside[:, None, :], 0)
        term = converted(term, EXACT)
        if weights is not None:
            weight = tl.load(
                weights + through(order, p, on) * weight_row + head * weight_head, on, 0
            )
            term *= weight.to(EXACT)[:, :, None]
        if KIND == "squares":
            partial += term * term
        elif KIND == "sum":
            partial += term
        else:
            first, on = (steps == 0)[:, :, None], on[:, :, None]
            if winners is not None:
                best = tl.where(on & (first | _beats(term, partial, KIND)), p[:, :, None], best)
            partial = tl.where(on, tl.where(first, term, _combined(partial, term, KIND)), partial)
        done += DEPTH
    result = tl.reshape(partial, (ROWS, STRIP)) if DEPTH == 1 else tl.sum(partial, 1)

    written, aside = whole[:, None] & inside, (spill >= 0)[:, None] & inside
    target = row[:, None] * out_row + head * out_head + k[None, :] * out_step
    overflow = (spill[:, None] * heads + head) * width + k[None, :]
    if spills is not None:
        tl.store(spills + overflow, result, aside)
    if winners is not None:
        place = tl.reshape(best, (ROWS, STRIP))
        if earlier_winners is not None:
            earlier = earlier_winners + (place * heads + head) * width + k[None, :]
            place = tl.load(earlier, written | aside, 0).to(tl.int64)
        tl.store(winners + target, place, written)
        if spilled_winners is not None:
            tl.store(spilled_winners + overflow, place, aside)
    if fill is not None:
        size = tl.load(sizes + row, whole, 0)[:, None]
        value = tl.broadcast_to(tl.load(fill), (ROWS, STRIP))
        result = tl.where(size < full, _combined(value, result, KIND), result)
        result = tl.where(size == 0, value, result)
    tl.store(out + target, converted(result, out.dtype.element_ty), written)
