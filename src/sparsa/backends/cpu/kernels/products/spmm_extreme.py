"""SpMM with the maximum or the minimum in place of the sum."""

import functools

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.copying import contiguous
from sparsa.backends.cpu.kernels.precision import in_double, is_single
from sparsa.backends.cpu.kernels.products.locality import LOOKAHEAD, is_distant
from sparsa.backends.cpu.kernels.structure.long_rows import segments_of
from sparsa.backends.cpu.runtime.buffers import Buffer, prefetch, through
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.backends.cpu.simd.access import load_some, prefetch_vector, store
from sparsa.backends.cpu.simd.arithmetic import fma, total
from sparsa.backends.cpu.simd.comparing import where_same
from sparsa.backends.cpu.simd.monoids import Monoid, combine
from sparsa.backends.cpu.simd.vectors import (
    MAX_PARTS,
    Shape,
    Vector,
    shape_for,
    size,
    splat,
    strip_for,
)
from sparsa.dense.dtypes import accumulator, index_dtype
from sparsa.host.memory import empty
from sparsa.primitives.layouts import Layout

_MONOIDS = {kind: Monoid(kind) for kind in ("max", "min")}


def extreme_spmm(
    kind: str, layout: Layout, values: np.ndarray, x: np.ndarray, with_winners: bool
) -> tuple[np.ndarray, ...]:
    heads, width = x.shape[1:]
    positions = index_dtype(layout.nnz)
    out = empty((layout.count, heads, width), x.dtype)
    winners = empty(out.shape, positions) if with_winners else None
    if out.size:
        _extreme_spmm(
            layout.count,
            layout.indptr,
            (layout.nnz + 4 * layout.count) * heads * (2 + width * x.itemsize // 32),
            *(layout.indptr, layout.indices, layout.order, contiguous(values), contiguous(x)),
            *(out, winners, heads, width, is_distant(layout, x.nbytes), _MONOIDS[kind]),
            *_strips_for(x.dtype, positions, width),
        )
    return (out,) if winners is None else (out, winners)


def extreme_grad(
    layout: Layout,
    g: np.ndarray,
    values: np.ndarray,
    x: np.ndarray,
    winners: np.ndarray,
    of_values: bool,
) -> tuple[np.ndarray, ...]:
    (heads, width), back = x.shape[1:], layout.T
    if width > tuning.LONGEST_DOT and is_single(x.dtype):
        return in_double(x.dtype, extreme_grad, layout, g, values, x, winners, of_values)
    dx, slopes = empty(x.shape, x.dtype), None
    if of_values:
        slopes = (empty if width else np.zeros)(values.shape, accumulator(x.dtype))
    if dx.size:
        segments, row = segments_of(back), heads * width
        spill = empty((1, segments.spills, row), accumulator(x.dtype)) if segments.spills else None
        _extreme_grad(
            len(segments.indptr) - 1,
            segments.indptr,
            (back.nnz + 4 * back.count) * heads * (4 + width * x.itemsize // 16),
            *(segments.indptr, segments.rows, segments.targets, back.indices, back.order),
            *map(contiguous, (g, values, x, winners)),
            *(slopes, dx, spill, heads, width),
            *_strips_for(x.dtype, winners.dtype, min(width, shape_for(x.dtype).vector.lanes)),
        )
        if spill is not None:
            segments.finish(spill, dx.reshape(1, back.count, row))
    return (dx,) if slopes is None else (dx, slopes.astype(x.dtype, copy=False))


@functools.cache
def _strips_for(dtype: np.dtype, positions: np.dtype, width: int) -> tuple[Shape, Shape]:
    """Vectors of equal size for values and for their places, which fit in registers together."""
    shape = strip_for(dtype, width, max(1, MAX_PARTS // 16 * min(dtype.itemsize, 4)))
    return shape, Shape(Vector(Buffer(positions).element, shape.vector.lanes, shape.vector.parts))


@kernel
def _extreme_spmm(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    indices: Buffer,
    order: Buffer | None,
    values: Buffer,
    x: Buffer,
    out: Buffer,
    places: Buffer | None,
    heads: int,
    width: int,
    distant: bool,
    monoid: Monoid,
    shape: Shape,
    positions: Shape,
) -> None:
    nothing, row = splat(shape, 0), heads * width
    count = min(width, size(shape))
    for i in range(first, last):
        start, stop = indptr[i], indptr[i + 1]
        for head in range(heads):
            for strip in range(0, width, count):
                k = head * width + min(strip, width - count)
                best, winners = nothing, splat(positions, 0)
                for p in range(start, stop):
                    if distant and p + LOOKAHEAD < len(indices):
                        prefetch_vector(x, indices[p + LOOKAHEAD] * row + k, shape)
                    features = load_some(x, indices[p] * row + k, count, nothing)
                    entry = through(order, p)
                    term = fma(values[entry * heads + head], features, nothing)
                    if p == start:
                        best, winners = term, splat(positions, entry)
                    else:
                        old, best = best, combine(monoid, best, term)
                        winners = where_same(old, best, winners, splat(positions, entry))
                store(out, i * row + k, count, best)
                if places is not None:
                    store(places, i * row + k, count, winners)


@kernel
def _extreme_grad(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    rows: Buffer | None,
    targets: Buffer | None,
    indices: Buffer,
    order: Buffer | None,
    g: Buffer,
    values: Buffer,
    x: Buffer,
    winners: Buffer,
    slopes: Buffer | None,
    dx: Buffer,
    spill: Buffer | None,
    heads: int,
    width: int,
    shape: Shape,
    positions: Shape,
) -> None:
    """Each row of `x` collects from the results that it won, so no two threads add to one place."""
    nothing, nobody, row = splat(shape, 0), splat(positions, -1), heads * width
    for segment in range(first, last):
        j, target = through(rows, segment), through(targets, segment)
        for head in range(heads):
            for strip in range(0, width, size(shape)):
                k, count = head * width + strip, width - strip
                sums = nothing
                for p in range(indptr[segment], indptr[segment + 1]):
                    if p + LOOKAHEAD < len(indices):
                        prefetch(g, indices[p + LOOKAHEAD] * row + k)
                        prefetch(winners, indices[p + LOOKAHEAD] * row + k)
                    entry, at = splat(positions, through(order, p)), indices[p] * row + k
                    won, slope = (
                        load_some(winners, at, count, nobody),
                        load_some(g, at, count, nothing),
                    )
                    q = through(order, p) * heads + head
                    sums = where_same(won, entry, fma(values[q], slope, sums), sums)
                    if slopes is not None:
                        own = load_some(x, j * row + k, count, nothing)
                        part = total(where_same(won, entry, own * slope, nothing))
                        slopes[q] = slopes[q] + part if strip else part
                if spill is not None and target < 0:
                    store(spill, ~target * row + k, count, sums)
                else:
                    store(dx, j * row + k, count, sums)
