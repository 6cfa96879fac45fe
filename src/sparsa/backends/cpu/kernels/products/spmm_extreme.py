"""SpMM with the maximum or the minimum in place of the sum."""

import functools
from typing import NamedTuple

import numpy as np

from sparsa.backends.cpu.kernels.copying import contiguous
from sparsa.backends.cpu.kernels.precision import (
    in_double,
    needs_double,
)
from sparsa.backends.cpu.kernels.products.locality import LOOKAHEAD, is_distant
from sparsa.backends.cpu.kernels.products.segmented import Segmented, segmented
from sparsa.backends.cpu.kernels.structure.long_rows import segments_of
from sparsa.backends.cpu.runtime.buffers import Array, Buffer, prefetch, through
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


class _Plan(NamedTuple):
    """Dense rows are (heads, width). A strip of values and one of winners have equal lanes."""

    heads: int
    width: int
    shape: Shape
    winners: Shape


class _Forward(NamedTuple):
    """The operands of `extreme_spmm`, and for each element of its result the entry that won."""

    values: Array
    x: Array
    winners: Array


def extreme_spmm(
    kind: str, layout: Layout, values: np.ndarray, x: np.ndarray, with_winners: bool
) -> tuple[np.ndarray, ...]:
    heads, width = x.shape[1:]
    positions = index_dtype(layout.nnz)
    out = empty((layout.count, heads, width), x.dtype)
    winners = empty(out.shape, positions) if with_winners else None
    if out.size:
        a = Segmented(layout.indptr, layout.indices, layout.order)
        forward = _Forward(contiguous(values), contiguous(x), winners)
        plan = _Plan(heads, width, *_strips_for(x.dtype, positions, width))
        work = (layout.nnz + 4 * layout.count) * heads * (2 + width * x.itemsize // 32)
        options = plan, _MONOIDS[kind], is_distant(layout, x.nbytes)
        _extreme_spmm(layout.count, a.indptr, work, a, forward, out, *options)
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
    if needs_double(x.dtype, dot=width):
        return in_double(x.dtype, extreme_grad, layout, g, values, x, winners, of_values)
    dx, slopes = empty(x.shape, x.dtype), None
    if of_values:
        slopes = (empty if width else np.zeros)(values.shape, accumulator(x.dtype))
    if dx.size:
        segments, row = segments_of(back), heads * width
        spill = empty((1, segments.spills, row), accumulator(x.dtype)) if segments.spills else None
        a, forward = segmented(back, segments), _Forward(*map(contiguous, (values, x, winners)))
        lanes = min(width, shape_for(x.dtype).vector.lanes)
        plan = _Plan(heads, width, *_strips_for(x.dtype, winners.dtype, lanes))
        work = (back.nnz + 4 * back.count) * heads * (4 + width * x.itemsize // 16)
        gradients = contiguous(g), slopes, dx, spill
        _extreme_grad(len(a.indptr) - 1, a.indptr, work, a, forward, *gradients, plan)
        if spill is not None:
            segments.finish(spill, dx.reshape(1, back.count, row))
    return (dx,) if slopes is None else (dx, slopes.astype(x.dtype, copy=False))


@functools.cache
def _strips_for(dtype: np.dtype, positions: np.dtype, width: int) -> tuple[Shape, Shape]:
    """Vectors of equal size for values and for their winners, which fit in registers together."""
    shape = strip_for(dtype, width, max(1, MAX_PARTS // 16 * min(dtype.itemsize, 4)))
    return shape, Shape(Vector(Buffer(positions).element, shape.vector.lanes, shape.vector.parts))


@kernel
def _extreme_spmm(
    first: int,
    last: int,
    thread: int,
    a: Segmented,
    forward: _Forward,
    out: Buffer,
    plan: _Plan,
    monoid: Monoid,
    distant: bool,
) -> None:
    """Of equal terms, the first wins. Rows of `x` that are `distant` are prefetched."""
    indptr, indices, order, values, x = a.indptr, a.indices, a.order, forward.values, forward.x
    heads, width, shape, positions = plan
    zeros, row = splat(shape, 0), heads * width
    count = min(width, size(shape))
    for i in range(first, last):
        start, stop = indptr[i], indptr[i + 1]
        for head in range(heads):
            for strip in range(0, width, count):
                k = head * width + min(strip, width - count)
                best, winners = zeros, splat(positions, 0)
                for p in range(start, stop):
                    if distant and p + LOOKAHEAD < len(indices):
                        prefetch_vector(x, indices[p + LOOKAHEAD] * row + k, shape)
                    features = load_some(x, indices[p] * row + k, count, zeros)
                    entry = through(order, p)
                    term = fma(values[entry * heads + head], features, zeros)
                    if p == start:
                        best, winners = term, splat(positions, entry)
                    else:
                        old, best = best, combine(monoid, best, term)
                        winners = where_same(old, best, winners, splat(positions, entry))
                store(out, i * row + k, count, best)
                if forward.winners is not None:
                    store(forward.winners, i * row + k, count, winners)


@kernel
def _extreme_grad(
    first: int,
    last: int,
    thread: int,
    a: Segmented,
    forward: _Forward,
    g: Buffer,
    slopes: Buffer | None,
    dx: Buffer,
    spill: Buffer | None,
    plan: _Plan,
) -> None:
    """Each row of `x` collects from the results that it won, so no two threads add to one place.

    `a` is the transposed pattern, and `slopes` is the gradient of the values.
    """
    indptr, indices, order, rows, targets = a
    values, x, winners = forward
    heads, width, shape, positions = plan
    zeros, nobody, row = splat(shape, 0), splat(positions, -1), heads * width
    for segment in range(first, last):
        j, target = through(rows, segment), through(targets, segment)
        for head in range(heads):
            for strip in range(0, width, size(shape)):
                k, count = head * width + strip, width - strip
                sums = zeros
                for p in range(indptr[segment], indptr[segment + 1]):
                    if p + LOOKAHEAD < len(indices):
                        prefetch(g, indices[p + LOOKAHEAD] * row + k)
                        prefetch(winners, indices[p + LOOKAHEAD] * row + k)
                    entry, at = splat(positions, through(order, p)), indices[p] * row + k
                    won = load_some(winners, at, count, nobody)
                    slope = load_some(g, at, count, zeros)
                    q = through(order, p) * heads + head
                    sums = where_same(won, entry, fma(values[q], slope, sums), sums)
                    if slopes is not None:
                        features = load_some(x, j * row + k, count, zeros)
                        part = total(where_same(won, entry, features * slope, zeros))
                        slopes[q] = slopes[q] + part if strip else part
                if spill is not None and target < 0:
                    store(spill, ~target * row + k, count, sums)
                else:
                    store(dx, j * row + k, count, sums)
