"""Softmax and its gradient: one statistic for each row, and then a pass that applies it.

Unless some row is long, both are one launch. The statistic is kept in float64, where the logarithm
of a sum loses nothing beside a large logit.
"""

# Kernels grow tuples, and Triton takes no annotation for those.
# mypy: disable-error-code="assignment, misc"

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from sparsa.backends.cuda import launching, tiles
from sparsa.backends.cuda.elements import TYPES, accumulator
from sparsa.backends.cuda.launching import Recording, recorded
from sparsa.backends.cuda.passing import Rows, on_tensors
from sparsa.backends.cuda.segments import (
    Level,
    lanes_in,
    levels_of,
    results_in,
    through,
    to_lanes,
    top_of,
    total_of,
)

INFINITY = tl.constexpr(math.inf)


@recorded
def _normalised(run: Recording, groups: Rows, values: Tensor, slopes: Tensor | None) -> Tensor:
    out, width = run.empty(values.shape, values.dtype), math.prod(values.shape[1:])

    def launch(level: Level, x: Tensor, **arguments: Tensor | None) -> None:
        tile = tiles.of_softmax(len(level.rows), level.places, width)
        segments = level.tiled(tile)
        run.launch(
            _normalise,
            segments["tiles"] * triton.cdiv(width, tile.strip),
            **segments,
            **dict.fromkeys(("order", "slopes", "statistics", "spills", "out")) | arguments,
            x=x,
            width=width,
            GRADIENT=slopes is not None,
            EXACT=TYPES[accumulator(x.dtype)],
            STRIP=tile.strip,
        )

    levels, entries = levels_of(groups), {"order": groups.order, "slopes": slopes}
    statistics = None
    if len(levels) > 1:
        statistics, x, given = run.empty((groups.count, width), torch.float64), values, entries
        for level in levels:
            spills = run.empty((level.spills, width), torch.float64)
            launch(
                level, x, **given, statistics=statistics, spills=spills if level.spills else None
            )
            x, given = spills, {}
    launch(levels[0], values, **entries, statistics=statistics, out=out)
    return out


@on_tensors
def segment_softmax(groups: Rows, values: Tensor) -> Tensor:
    return _normalised(groups, values.contiguous(), None)


@on_tensors
def segment_softmax_grad(groups: Rows, y: Tensor, g: Tensor) -> Tensor:
    return _normalised(groups, y.contiguous(), g.contiguous())


@triton.jit
def rescaling(earlier: tl.tensor, top: tl.tensor) -> tl.tensor:
    """The factor of a sum of exponentials when the maximum rises from `earlier` to `top`."""
    return tl.exp(earlier - finite_or_zero(top))


@triton.jit
def finite_or_zero(top: tl.tensor) -> tl.tensor:
    """What to subtract from logits whose maximum is `top`."""
    return tl.where(top == -INFINITY, 0, top)


@triton.jit
def weights_of(logits: tl.tensor, log_sum: tl.tensor) -> tl.tensor:
    """The softmax, given the float64 logarithm of the sum of exponentials."""
    high = finite_or_zero(log_sum).to(logits.dtype)
    return tl.exp(logits - high - (finite_or_zero(log_sum) - high).to(logits.dtype))


@launching.launched
def _normalise(
    starts: tl.tensor,
    lengths: tl.tensor,
    rows: tl.tensor,
    spilled: tl.tensor,
    count: tl.tensor,
    long_count: tl.tensor,
    tiles: tl.tensor,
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
    UNROLL: tl.constexpr,
) -> None:
    """Finds the statistics, to store or to apply to `out`; given them and `out`, it reads them."""
    tile, strip = tl.program_id(0) % tiles, tl.program_id(0) // tiles
    k = (strip.to(tl.int64) * STRIP + tl.arange(0, STRIP))[None, :]
    own, p, left, stride = lanes_in(
        tile, starts, lengths, rows, count, long_count, ROWS, DEPTH, UNROLL
    )
    shared, longest = tile < long_count, tl.max(left)
    if statistics is not None and out is not None:
        statistic = tl.load(statistics + own * width + k, k < width, 0)
    else:
        tops = tl.full((ROWS * DEPTH, STRIP), -INFINITY, EXACT)
        totals, done = tl.zeros((ROWS * DEPTH, STRIP), EXACT), 0
        while done < longest:
            values, earlier = (), tops
            for u in tl.static_range(UNROLL):
                at, on = _elements(order, p + done + u * DEPTH, u * DEPTH < left - done, k, width)
                value = tl.load(x + at, on, 0 if GRADIENT else -INFINITY).to(EXACT)
                if slopes is not None:
                    value *= tl.where(value != 0, tl.load(slopes + at, on, 0), 0).to(EXACT)
                values += (value,)
            if not GRADIENT:
                for u in tl.static_range(UNROLL):
                    tops = tl.maximum(tops, values[u])
                totals *= rescaling(earlier, tops)
            for u in tl.static_range(UNROLL):
                totals += values[u] if GRADIENT else rescaling(values[u], tops)
            done += stride
        if GRADIENT:
            found = total_of(totals, shared, ROWS).to(tl.float64)
        else:
            top = top_of(tops, shared, ROWS)
            total = total_of(totals * rescaling(tops, to_lanes(top, DEPTH)), shared, ROWS)
            found = top + tl.log(total).to(tl.float64)
        statistic = to_lanes(found, DEPTH)

    if out is None:
        row, spill, whole = results_in(tile, rows, spilled, count, long_count, ROWS)
        tl.store(statistics + row[:, None] * width + k, found, whole[:, None] & (k < width))
        if spills is not None:
            tl.store(
                spills + spill[:, None] * width + k, found, (spill >= 0)[:, None] & (k < width)
            )
    else:
        written = 0
        while written < longest:
            results = ()
            for u in tl.static_range(UNROLL):
                at, on = _elements(
                    order, p + written + u * DEPTH, u * DEPTH < left - written, k, width
                )
                value = tl.load(x + at, on, 0).to(EXACT)
                if GRADIENT:
                    slope = tl.where(value != 0, tl.load(slopes + at, on, 0), 0).to(EXACT)
                    value *= slope - statistic.to(EXACT)
                else:
                    value = weights_of(value, statistic)
                results += ((out + at, value.to(out.dtype.element_ty), on),)
            for u in tl.static_range(UNROLL):
                tl.store(results[u][0], results[u][1], results[u][2])
            written += stride


@triton.jit
def _elements(
    order: tl.tensor, p: tl.tensor, on: tl.tensor, k: tl.tensor, width: tl.tensor
) -> tuple[tl.tensor, ...]:
    """Where the elements at the places `p` are, and whether they exist."""
    return through(order, p, on) * width + k, on & (k < width)
