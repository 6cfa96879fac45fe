"""Sparse convolution and the gradient of its weights, as small matrix products over a rulebook.

Rows are read where they lie, with no gather into a buffer. Both products hold a strip of four rows
of the result in registers, so that each vector they load is used four times. Where fewer than four
rows are left, the last one is repeated.
"""

from typing import Any, NamedTuple

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.copying import contiguous
from sparsa.backends.cpu.kernels.precision import (
    in_double,
    longest_sum,
    needs_double,
)
from sparsa.backends.cpu.kernels.products.locality import aligned_rows
from sparsa.backends.cpu.kernels.reductions import segment_reduce
from sparsa.backends.cpu.kernels.structure.indptr import csr_to_coo
from sparsa.backends.cpu.kernels.structure.searching import search
from sparsa.backends.cpu.runtime.buffers import Array, Buffer, share, tail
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
PRODUCTS_PER_STEP = 128  # that one step of work stands for, at most

Four = tuple[Any, Any, Any, Any]


class _Pairs(NamedTuple):
    """The pairs of a `Rulebook`, which `indptr` divides into taps or into segments of those."""

    indptr: Array
    targets: Array
    sources: Array


class _Channels(NamedTuple):
    """Each of the `groups` maps `depth` channels to `width` channels, in strips of `shape`."""

    groups: int
    depth: int
    width: int
    depthwise: bool  # each channel of the result depends on the same channel of `x` alone
    shape: Shape


class _Layer(NamedTuple):
    """The weights, with rows that lie `stride` apart, and the bias."""

    weights: Array
    stride: int
    bias: Array


def convolve(
    rulebook: Rulebook, x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None
) -> np.ndarray:
    taps, groups, depth, width = weight.shape
    if needs_double(x.dtype, terms=max(taps, depth)):
        return in_double(x.dtype, convolve, rulebook, x, weight, bias)
    dtype, sites, pairs = accumulator(x.dtype), rulebook.shape[0], _Pairs(*rulebook[:3])
    out, channels = empty((sites, groups, width), dtype), _channels(dtype, groups, depth, width)
    rows = contiguous(weight.astype(dtype, copy=False)).reshape(-1, channels.width)
    rows = aligned_rows(rows, len(pairs.targets) * depth)
    bias = np.zeros(groups * width, dtype) if bias is None else np.ascontiguousarray(bias, dtype)
    layer, work = _Layer(rows, rows.shape[1], bias), _work(pairs, channels, dtype) + out.size // 8
    threads = threads_for(work)
    operands = pairs, astype(contiguous(x), dtype), layer, out, channels
    cursors = scratch(threads, 2 * taps, INT64)
    blocks = -(-sites // CONVOLUTION_BLOCK)
    _convolve(blocks, None, work, *operands, cursors, threads, threads=threads)
    return astype(out, x.dtype)


def correlate(rulebook: Rulebook, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    (_, groups, depth), width, dtype = x.shape, y.shape[2], accumulator(x.dtype)
    # Segments depend on the pairs alone, so the sums do not depend on the threads. They grow with
    # the channels, so that their partial results stay smaller than the operands.
    longest = max(tuning.CORRELATION_SEGMENT, tuning.CORRELATION_PAIRS_PER_CHANNEL * depth)
    longest = min(longest, CORRELATION_CHUNK * longest_sum())
    firsts = np.concatenate([[0], np.cumsum(-(-np.diff(rulebook.indptr) // longest))])
    count = int(firsts[-1])
    tap = csr_to_coo(firsts, count)
    starts = rulebook.indptr[tap] + (np.arange(count) - firsts[tap]) * longest
    pairs = _Pairs(np.append(starts, rulebook.indptr[-1]), rulebook.targets, rulebook.sources)
    parts = empty((count, groups, depth, width), dtype)
    channels = _channels(dtype, groups, depth, width)
    xs, ys = (astype(contiguous(z), dtype) for z in (x, y))
    _correlate(count, pairs.indptr, _work(pairs, channels, dtype), pairs, xs, ys, parts, channels)
    total = segment_reduce("sum", Groups(firsts, None, count), parts, 0, 1, None)
    return total.astype(x.dtype, copy=False)


def _channels(dtype: np.dtype, groups: int, depth: int, width: int) -> _Channels:
    """Groups of one channel each are too narrow for a vector, so they lie side by side in one."""
    if depth == width == 1:
        return _Channels(1, 1, groups, True, strip_for(dtype, groups, PARTS))
    return _Channels(groups, depth, width, False, strip_for(dtype, width, PARTS))


def _work(pairs: _Pairs, channels: _Channels, dtype: np.dtype) -> int:
    lines = channels.groups * channels.depth * (1 + channels.width * dtype.itemsize // 64)
    return len(pairs.targets) * (4 + lines // 6)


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
def _add_into(out: Buffer, at: Four, count: int, sums: Four, zeros: Vector) -> None:
    """All rows are read before any is written, so a repeated row is added to once."""
    a = add(sums[0], load_some(out, at[0], count, zeros))
    b = add(sums[1], load_some(out, at[1], count, zeros))
    c = add(sums[2], load_some(out, at[2], count, zeros))
    d = add(sums[3], load_some(out, at[3], count, zeros))
    store(out, at[0], count, a)
    store(out, at[1], count, b)
    store(out, at[2], count, c)
    store(out, at[3], count, d)


@kernel
def _convolve(
    first: int,
    last: int,
    thread: int,
    pairs: _Pairs,
    xs: Buffer,
    layer: _Layer,
    outs: Buffer,
    channels: _Channels,
    cursors: Buffer,
    threads: int,
) -> None:
    """The items are blocks of target sites. Tap `k` has the pairs `starts[k]:stops[k]` in one."""
    indptr, targets, sources = pairs
    weights, stride, bias = layer
    groups, depth, width, depthwise, shape = channels
    sites = len(outs) // len(bias)
    taps, zeros, count = len(indptr) - 1, splat(shape, 0), min(width, size(shape))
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
                offset = load_some(bias, g * width + column, count, zeros)
                for i in range(block * CONVOLUTION_BLOCK, end):
                    store(out, i * groups * width, count, offset)
                for k in range(taps):
                    weight = tail(weights, (k * groups + g) * depth * stride + column)
                    allow_interrupt((stops[k] - starts[k]) * depth * count // PRODUCTS_PER_STEP)
                    if depthwise:
                        row = load_some(weight, 0, count, zeros)
                        for p in range(starts[k], stops[k]):
                            features = load_some(xs, sources[p] * width + column, count, zeros)
                            old = load_some(out, targets[p] * width, count, zeros)
                            store(out, targets[p] * width, count, fma(features, row, old))
                        continue
                    for p in range(starts[k], stops[k], 4):
                        four, sums = _four_from(p, stops[k]), (zeros, zeros, zeros, zeros)
                        at = _offsets(sources, four, groups * depth)
                        for c in range(depth):
                            row = load_some(weight, c * stride, count, zeros)
                            sums = _add_outer(sums, tail(xs, g * depth + c), at, row)
                        rows = _offsets(targets, four, groups * width)
                        _add_into(out, rows, count, sums, zeros)


@kernel
def _correlate(
    first: int,
    last: int,
    thread: int,
    pairs: _Pairs,
    xs: Buffer,
    ys: Buffer,
    parts: Buffer,
    channels: _Channels,
) -> None:
    """parts[s] = the sum of the outer products of xs[source] and ys[target] over segment `s`."""
    bounds, targets, sources = pairs
    groups, depth, width, depthwise, shape = channels
    zeros, count = splat(shape, 0), min(width, size(shape))
    for segment in range(first, last):
        for g in range(groups):
            for strip in range(0, width, count):
                column = min(strip, width - count)
                y = tail(ys, g * width + column)
                out = tail(parts, (segment * groups + g) * depth * width + column)
                for c in range(depth):
                    store(out, c * width, count, zeros)
                for start in range(bounds[segment], bounds[segment + 1], CORRELATION_CHUNK):
                    stop = min(start + CORRELATION_CHUNK, bounds[segment + 1])
                    allow_interrupt((stop - start) * depth * count // PRODUCTS_PER_STEP)
                    if depthwise:
                        total = zeros
                        for p in range(start, stop):
                            features = load_some(xs, sources[p] * width + column, count, zeros)
                            row = load_some(y, targets[p] * width, count, zeros)
                            total = fma(features, row, total)
                        store(out, 0, count, add(total, load_some(out, 0, count, zeros)))
                        continue
                    for c in range(0, depth, 4):
                        at, sums = _four_from(c, depth), (zeros, zeros, zeros, zeros)
                        for p in range(start, stop):
                            row = load_some(y, targets[p] * groups * width, count, zeros)
                            x = tail(xs, (sources[p] * groups + g) * depth)
                            sums = _add_outer(sums, x, at, row)
                        rows = at[0] * width, at[1] * width, at[2] * width, at[3] * width
                        _add_into(out, rows, count, sums, zeros)
