"""Convolution over pairs of sites, as small matrix products whose rows are read in place.

Both products hold four rows of a strip of the result in registers, so that each vector they load
is used four times. Where fewer than four rows are left, the last one is repeated.
"""

from typing import Any

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.copying import contiguous
from sparsa.backends.cpu.kernels.precision import in_double, is_single
from sparsa.backends.cpu.kernels.products.locality import aligned_rows
from sparsa.backends.cpu.kernels.reductions import segment_reduce
from sparsa.backends.cpu.kernels.structure.indptr import csr_to_coo
from sparsa.backends.cpu.kernels.structure.searching import search
from sparsa.backends.cpu.runtime.buffers import Buffer, share, tail
from sparsa.backends.cpu.runtime.interrupts import allow_interrupt
from sparsa.backends.cpu.runtime.kernel import inline, kernel, threads_for
from sparsa.backends.cpu.simd.access import load_some, store
from sparsa.backends.cpu.simd.arithmetic import add, fma
from sparsa.backends.cpu.simd.vectors import MAX_PARTS, Shape, Vector, size, splat, strip_for
from sparsa.dense.arrays import astype
from sparsa.dense.dtypes import INT64, accumulator
from sparsa.host.memory import empty, scratch
from sparsa.primitives.layouts import Groups, Rulebook
from sparsa.tuning import CONVOLUTION_BLOCK, CORRELATION_CHUNK

PARTS = MAX_PARTS // 4  # of each of the four strips
PRODUCTS_PER_STEP = 128  # of work, at most

Four = tuple[Any, Any, Any, Any]


def convolve(
    pairs: Rulebook, x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None
) -> np.ndarray:
    taps, groups, depth, width = weight.shape
    if max(taps, depth) > tuning.LONGEST_SUM and is_single(x.dtype):
        return in_double(x.dtype, convolve, pairs, x, weight, bias)
    dtype, sites = accumulator(x.dtype), pairs.shape[0]
    out = empty((sites, groups, width), dtype)
    groups, width, channelwise = _arranged(groups, depth, width)
    weight = weight.astype(dtype, copy=False)
    bias = np.zeros(groups * width, dtype) if bias is None else np.ascontiguousarray(bias, dtype)
    weight = aligned_rows(contiguous(weight).reshape(-1, width), len(pairs.targets) * depth)
    work = _work(pairs, groups * depth, width * dtype.itemsize) + out.size // 8
    threads = threads_for(work)
    _convolve(
        -(-sites // CONVOLUTION_BLOCK),
        None,
        work,
        *pairs[:3],
        *(astype(contiguous(x), dtype), weight, bias, out),
        *(scratch(threads, 2 * taps, INT64), threads),
        *(
            sites,
            groups,
            depth,
            width,
            weight.shape[1],
            channelwise,
            strip_for(dtype, width, PARTS),
        ),
        threads=threads,
    )
    return astype(out, x.dtype)


def correlate(pairs: Rulebook, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    (_, groups, depth), width, dtype = x.shape, y.shape[2], accumulator(x.dtype)
    # Segments depend on the pairs alone, so the sums do not depend on the threads. They grow with
    # the channels, so that their partial results stay smaller than the operands.
    longest = max(tuning.CORRELATION_SEGMENT, tuning.CORRELATION_PAIRS_PER_CHANNEL * depth)
    longest = min(longest, CORRELATION_CHUNK * tuning.LONGEST_SUM)
    firsts = np.concatenate([[0], np.cumsum(-(-np.diff(pairs.indptr) // longest))])
    count = int(firsts[-1])
    tap = csr_to_coo(firsts, count)
    starts = pairs.indptr[tap] + (np.arange(count) - firsts[tap]) * longest
    bounds = np.append(starts, pairs.indptr[-1])
    parts = empty((count, groups, depth, width), dtype)
    groups, width, channelwise = _arranged(groups, depth, width)
    _correlate(
        count,
        bounds,
        _work(pairs, groups * depth, width * dtype.itemsize),
        *(bounds, pairs.targets, pairs.sources),
        *(astype(contiguous(z), dtype) for z in (x, y)),
        *(parts, groups, depth, width, channelwise, strip_for(dtype, width, PARTS)),
    )
    total = segment_reduce("sum", Groups(firsts, None, count), parts, 0, 1, None)
    return total.astype(x.dtype, copy=False)


def _arranged(groups: int, depth: int, width: int) -> tuple[int, int, bool]:
    """Groups of one channel each are too narrow for a vector, so they lie side by side in one."""
    return (1, groups, True) if depth == width == 1 else (groups, width, False)


def _work(pairs: Rulebook, rows: int, row_bytes: int) -> int:
    return len(pairs.targets) * (4 + rows * (1 + row_bytes // 64) // 6)


@inline
def _four_from(start: int, stop: int) -> Four:
    last = stop - 1
    return start, min(start + 1, last), min(start + 2, last), min(start + 3, last)


@inline
def _offsets(sites: Buffer, at: Four, stride: int) -> Four:
    a, b, c, d = at
    return sites[a] * stride, sites[b] * stride, sites[c] * stride, sites[d] * stride


@inline
def _add_outer(sums: Four, x: Buffer, at: Four, row: Vector) -> Four:
    return (
        fma(x[at[0]], row, sums[0]),
        fma(x[at[1]], row, sums[1]),
        fma(x[at[2]], row, sums[2]),
        fma(x[at[3]], row, sums[3]),
    )


@inline
def _add_into(out: Buffer, at: Four, count: int, sums: Four, nothing: Vector) -> None:
    """All rows are read before any is written, so a repeated row is added to once."""
    a = add(sums[0], load_some(out, at[0], count, nothing))
    b = add(sums[1], load_some(out, at[1], count, nothing))
    c = add(sums[2], load_some(out, at[2], count, nothing))
    d = add(sums[3], load_some(out, at[3], count, nothing))
    store(out, at[0], count, a)
    store(out, at[1], count, b)
    store(out, at[2], count, c)
    store(out, at[3], count, d)


@kernel
def _convolve(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    targets: Buffer,
    sources: Buffer,
    xs: Buffer,
    weights: Buffer,
    bias: Buffer,
    outs: Buffer,
    cursors: Buffer,
    threads: int,
    sites: int,
    groups: int,
    depth: int,
    width: int,
    stride: int,
    channelwise: bool,
    shape: Shape,
) -> None:
    taps, nothing, count = len(indptr) - 1, splat(shape, 0), min(width, size(shape))
    starts = share(cursors, thread, threads)
    stops = tail(starts, taps)
    for k in range(taps):
        stops[k] = search(targets, indptr[k], indptr[k + 1], first * CONVOLUTION_BLOCK)
    for block in range(first, last):
        end = min((block + 1) * CONVOLUTION_BLOCK, sites)
        for k in range(taps):
            starts[k] = stops[k]
            limit = min(starts[k] + CONVOLUTION_BLOCK, indptr[k + 1])
            stops[k] = search(targets, starts[k], limit, end)
        for g in range(groups):
            for strip in range(0, width, count):
                column = min(strip, width - count)
                out = tail(outs, g * width + column)
                offset = load_some(bias, g * width + column, count, nothing)
                for i in range(block * CONVOLUTION_BLOCK, end):
                    store(out, i * groups * width, count, offset)
                for k in range(taps):
                    weight = tail(weights, (k * groups + g) * depth * stride + column)
                    allow_interrupt((stops[k] - starts[k]) * depth * count // PRODUCTS_PER_STEP)
                    if channelwise:
                        row = load_some(weight, 0, count, nothing)
                        for p in range(starts[k], stops[k]):
                            own = load_some(xs, sources[p] * width + column, count, nothing)
                            old = load_some(out, targets[p] * width, count, nothing)
                            store(out, targets[p] * width, count, fma(own, row, old))
                        continue
                    for p in range(starts[k], stops[k], 4):
                        four, sums = _four_from(p, stops[k]), (nothing, nothing, nothing, nothing)
                        at = _offsets(sources, four, groups * depth)
                        for c in range(depth):
                            row = load_some(weight, c * stride, count, nothing)
                            sums = _add_outer(sums, tail(xs, g * depth + c), at, row)
                        _add_into(
                            out, _offsets(targets, four, groups * width), count, sums, nothing
                        )


@kernel
def _correlate(
    first: int,
    last: int,
    thread: int,
    bounds: Buffer,
    targets: Buffer,
    sources: Buffer,
    xs: Buffer,
    ys: Buffer,
    parts: Buffer,
    groups: int,
    depth: int,
    width: int,
    channelwise: bool,
    shape: Shape,
) -> None:
    nothing, count = splat(shape, 0), min(width, size(shape))
    for segment in range(first, last):
        for g in range(groups):
            for strip in range(0, width, count):
                column = min(strip, width - count)
                y = tail(ys, g * width + column)
                out = tail(parts, (segment * groups + g) * depth * width + column)
                for c in range(depth):
                    store(out, c * width, count, nothing)
                for start in range(bounds[segment], bounds[segment + 1], CORRELATION_CHUNK):
                    stop = min(start + CORRELATION_CHUNK, bounds[segment + 1])
                    allow_interrupt((stop - start) * depth * count // PRODUCTS_PER_STEP)
                    if channelwise:
                        total = nothing
                        for p in range(start, stop):
                            own = load_some(xs, sources[p] * width + column, count, nothing)
                            total = fma(
                                own, load_some(y, targets[p] * width, count, nothing), total
                            )
                        store(out, 0, count, add(total, load_some(out, 0, count, nothing)))
                        continue
                    for c in range(0, depth, 4):
                        at, sums = _four_from(c, depth), (nothing, nothing, nothing, nothing)
                        for p in range(start, stop):
                            row = load_some(y, targets[p] * groups * width, count, nothing)
                            x = tail(xs, (sources[p] * groups + g) * depth)
                            sums = _add_outer(sums, x, at, row)
                        rows = at[0] * width, at[1] * width, at[2] * width, at[3] * width
                        _add_into(out, rows, count, sums, nothing)
