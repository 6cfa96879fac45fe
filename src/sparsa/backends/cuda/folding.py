"""The kernel that combines, for each row, the rows of a dense array that its entries name.

With weights that is SpMV, SpMM and every aggregation; without, a segment reduction.
"""

# Kernels grow tuples, and Triton takes no annotation for those.
# mypy: disable-error-code="assignment, misc"

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from sparsa.backends.cuda import launching, tiles
from sparsa.backends.cuda.elements import TYPES, converted, in_units, offset_type, strided
from sparsa.backends.cuda.launching import Recording
from sparsa.backends.cuda.segments import Level, lanes_in, results_in, through, total_of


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
    run: Recording,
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
    earlier = None
    for level in levels:
        x, weights = terms.x, terms.weights
        spill = run.empty((level.spills, heads, width), exact) if level.spills else None
        spilled_winners = None
        if winners is not None and spill is not None:
            spilled_winners = run.empty(spill.shape, winners.dtype)
        sums = kind in ("sum", "squares")
        tile = tiles.of_fold(len(level.rows), level.places, heads, width, x.itemsize, sums)
        segments = level.tiled(tile)
        run.launch(
            _fold,
            segments["tiles"] * heads * triton.cdiv(width, tile.strip),
            **segments,
            **terms._asdict() | strided(x=x, out=out),
            **dict(zip(("fill", "sizes", "full"), fill or (None, None, 0), strict=True)),
            weight_row=0 if weights is None else weights.stride(0),
            weight_head=0 if weights is None or heads == 1 else weights.stride(1),
            spills=spill,
            winners=winners,
            spilled_winners=spilled_winners,
            earlier_winners=earlier,
            heads=heads,
            width=width,
            KIND=kind,
            EXACT=TYPES[exact],
            STRIP=tile.strip,
            OFFSET=offset_type(x),
        )
        if spill is not None:
            terms, earlier = Terms(spill), spilled_winners
            kind = "sum" if kind == "squares" else kind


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
    long_count: tl.tensor,
    tiles: tl.tensor,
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
    UNROLL: tl.constexpr,
    UNIT: tl.constexpr,
    OFFSET: tl.constexpr,
) -> None:
    """Only sums may have a `DEPTH` above 1, or segments that a tile shares."""
    program, strips = tl.program_id(0), (width + STRIP - 1) // STRIP
    tile, part = program % tiles, program // tiles
    head = (part // strips).to(tl.int64)
    k = part % strips * STRIP + tl.arange(0, STRIP)
    _, start, length, stride = lanes_in(
        tile, starts, lengths, rows, count, long_count, ROWS, DEPTH, UNROLL
    )
    row, spill, whole = results_in(tile, rows, spilled, count, long_count, ROWS)
    out_row, width = in_units(out_row, UNIT), in_units(width, UNIT)
    x += head * in_units(x_head, UNIT) + k[None, :].to(tl.int64) * x_step
    inside = (k < width)[None, :]
    partial = tl.zeros((ROWS * DEPTH, STRIP), EXACT)
    best = tl.zeros((ROWS * DEPTH, STRIP), tl.int64)
    done, longest = 0, tl.max(length)
    while done < longest:
        # Loads come before the first use of any, so that they wait for memory together. Only
        # `done` changes between steps: a tensor that did would go through shared memory.
        columns, factors, terms = (), (), ()
        p, left = start + done, length - done
        for u in tl.static_range(UNROLL):
            j = p + u * DEPTH
            if indices is not None:
                j = tl.load(indices + p + u * DEPTH, u * DEPTH < left, 0)
            columns += (j.to(OFFSET),)
        for u in tl.static_range(UNROLL):
            if weights is not None:
                on = u * DEPTH < left
                at = through(order, p + u * DEPTH, on) * weight_row + head * weight_head
                factors += (tl.load(weights + at, on, 0),)
        for u in tl.static_range(UNROLL):
            at = tl.multiple_of(columns[u] * x_row, (UNIT, UNIT))
            terms += (tl.load(x + at, (u * DEPTH < left) & inside, 0),)
        for u in tl.static_range(UNROLL):
            term = converted(terms[u], EXACT)
            if weights is not None:
                term *= factors[u].to(EXACT)
            if KIND == "squares":
                partial += term * term
            elif KIND == "sum":
                partial += term
            else:
                first, taken = done + u == 0, u < left
                if winners is not None:
                    wins = taken & (first | _beats(term, partial, KIND))
                    best = tl.where(wins, p + u, best)
                term = tl.where(first, term, _combined(partial, term, KIND))
                partial = tl.where(taken, term, partial)
        done += stride
    result = partial
    if KIND == "sum" or KIND == "squares":
        result = total_of(partial, tile < long_count, ROWS)

    written, aside = whole[:, None] & inside, (spill >= 0)[:, None] & inside
    target = (
        row[:, None] * out_row
        + head * in_units(out_head, UNIT)
        + k[None, :].to(tl.int64) * out_step
    )
    overflow = (spill[:, None] * heads + head) * width + k[None, :]
    if spills is not None:
        tl.store(spills + overflow, result, aside)
    if winners is not None:
        place = best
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
