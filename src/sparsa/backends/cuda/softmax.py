"""Softmax and its gradient: one statistic for each row, and then a pass that applies it.

Unless some row is long, both are one launch. The statistic is kept in float64, where the logarithm
of a sum loses nothing beside a large logit.
"""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from sparsa.backends.cuda import launching
from sparsa.backends.cuda.launching import TYPES, accumulator, lanes, tile
from sparsa.backends.cuda.passing import Rows, primitive
from sparsa.backends.cuda.segments import Level, levels_of, segments_in, through

INFINITY = tl.constexpr(math.inf)


def _normalised(groups: Rows, values: Tensor, slopes: Tensor | None = None) -> Tensor:
    values, slopes = values.contiguous(), None if slopes is None else slopes.contiguous()
    out, width, levels = torch.empty_like(values), math.prod(values.shape[1:]), levels_of(groups)

    def run(level: Level, x: Tensor, **arguments: Tensor | None) -> None:
        rows, depth = tile(len(level.rows), level.places, lanes(width))
        launching.launch(
            _normalise,
            triton.cdiv(len(level.rows), rows) * triton.cdiv(width, lanes(width)),
            **level.arguments,
            **dict.fromkeys(("order", "slopes", "statistics", "spills", "out")) | arguments,
            x=x,
            width=width,
            GRADIENT=slopes is not None,
            EXACT=TYPES[accumulator(x.dtype)],
            ROWS=rows,
            DEPTH=depth,
            STRIP=lanes(width),
        )

    entries = {"order": groups.order, "slopes": slopes}
    statistics = None
    if len(levels) > 1:
        statistics, x, given = (
            out.new_empty((groups.count, width), dtype=torch.float64),
            values,
            entries,
        )
        for level in levels:
            spills = statistics.new_empty((level.spills, width))
            run(level, x, **given, statistics=statistics, spills=spills if level.spills else None)
            x, given = spills, {}
    run(levels[0], values, **entries, statistics=statistics, out=out)
    return out


segment_softmax = segment_softmax_grad = primitive(_normalised)


@triton.jit
def finite_or_zero(top: tl.tensor) -> tl.tensor:
    """What to subtract from logits whose maximum is `top`."""
    return tl.where(top == -INFINITY, 0, top)


@triton.jit
def weights_of(logits: tl.tensor, log_sum: tl.tensor) -> tl.tensor:
    """The softmax, given the float64 logarithm of the sum of exponentials."""
    return tl.exp((logits.to(tl.float64) - finite_or_zero(log_sum)).to(logits.dtype))


@launching.launched
def _normalise(
    starts: tl.tensor,
    lengths: tl.tensor,
    rows: tl.tensor,
    spilled: tl.tensor,
    count: tl.tensor,
    x: tl.tensor,
    slopes: tl.tensor,
    order: tl.tensor,
    statistics: tl.tensor,
    spills: tl.tensor,
    out: tl.tensor,
    width: tl.tensor,
    GRADIENT: tl.constexpr,
    EXACT: tl.constexpr,
    ROWS: tl.constexpr,
    DEPTH: tl.constexpr,
    STRIP: tl.constexpr,
) -> None:
    """Finds the statistics, to store or to apply to `out`; given them and `out`, it reads them."""
    program, strips = tl.program_id(0).to(tl.int64), (width + STRIP - 1) // STRIP
    k = (program % strips * STRIP + tl.arange(0, STRIP))[None, :]
    start, length, row, spill, whole = segments_in(
        program // strips, starts, lengths, rows, spilled, count, ROWS
    )
    longest = tl.max(length)
    if statistics is not None and out is not None:
        statistic = tl.load(
            statistics + row[:, None] * width + k, (length > 0)[:, None] & (k < width), 0
        )
    else:
        top, total, done = (
            tl.full((ROWS, STRIP), -INFINITY, EXACT),
            tl.zeros((ROWS, STRIP), EXACT),
            0,
        )
        while done < longest:
            at, on = _elements(order, start, length, done, k, width, DEPTH)
            value = tl.load(x + at, on, 0).to(EXACT)
            if GRADIENT:
                if slopes is not None:
                    value *= tl.load(slopes + at, value != 0, 0).to(EXACT)
                total += tl.sum(value, 1)
            else:
                value, earlier = tl.where(on, value, -INFINITY), top
                top = tl.maximum(top, tl.max(value, 1))
                shift = finite_or_zero(top)
                total = total * tl.exp(earlier - shift) + tl.sum(
                    tl.exp(value - shift[:, None, :]), 1
                )
            done += DEPTH
        statistic = total.to(tl.float64) if GRADIENT else top + tl.log(total).to(tl.float64)

    if out is None:
        tl.store(statistics + row[:, None] * width + k, statistic, whole[:, None] & (k < width))
        if spills is not None:
            tl.store(
                spills + spill[:, None] * width + k, statistic, (spill >= 0)[:, None] & (k < width)
            )
    else:
        written = 0
        while written < longest:
            at, on = _elements(order, start, length, written, k, width, DEPTH)
            value = tl.load(x + at, on, 0).to(EXACT)
            if GRADIENT:
                slope = tl.load(slopes + at, value != 0, 0).to(EXACT)
                value *= slope - statistic.to(EXACT)[:, None, :]
            else:
                value = weights_of(value, statistic[:, None, :])
            tl.store(out + at, value.to(out.dtype.element_ty), on)
            written += DEPTH


@triton.jit
def _elements(
    order: tl.tensor,
    start: tl.tensor,
    length: tl.tensor,
    done: tl.tensor,
    k: tl.tensor,
    width: tl.tensor,
    DEPTH: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """Where the next elements of each segment are, and whether they exist."""
    steps = done + tl.arange(0, DEPTH)[None, :]
    on = steps < length[:, None]
    at = through(order, start[:, None] + steps, on)[:, :, None] * width + k[:, None, :]
    return at, on[:, :, None] & (k < width)[:, None, :]
