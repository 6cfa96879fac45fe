"""Products in which each entry has a weight for each head, and dense rows are (heads, width).

Heads are often narrower than a vector, so a strip holds several whole heads side by side. Wide
heads, and dtypes other than real floats, go through the plain products one head at a time.
"""

import functools
import itertools
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sparsa.backends.cpu.kernels.copying import contiguous
from sparsa.backends.cpu.kernels.products.locality import LOOKAHEAD
from sparsa.backends.cpu.kernels.products.sddmm import matrix_sddmm
from sparsa.backends.cpu.kernels.products.segmented import Segmented, segmented
from sparsa.backends.cpu.kernels.products.spmm import stacked_spmm
from sparsa.backends.cpu.kernels.structure.long_rows import segments_of
from sparsa.backends.cpu.runtime.buffers import I64, Buffer, Emitted, constant, prefetch, through
from sparsa.backends.cpu.runtime.kernel import Constant, kernel
from sparsa.backends.cpu.simd.access import load_some, store
from sparsa.backends.cpu.simd.arithmetic import fma
from sparsa.backends.cpu.simd.vectors import MAX_PARTS, Shape, Vector, shape_for, shuffle, splat
from sparsa.dense.dtypes import accumulator, is_floating
from sparsa.host.memory import empty
from sparsa.primitives.layouts import Layout


class Heads(Shape):
    """A constant argument: a vector with a lane for each of `count` heads of `width` elements."""

    def __init__(self, vector: Vector, count: int, width: int) -> None:
        self.vector, self.count, self.width = vector, count, width
        Constant.__init__(self, vector, count, width)


class _Plan(NamedTuple):
    """A row of so many `heads` is cut into strips of this `shape`, which each hold a `group`."""

    heads: int
    shape: Shape
    group: Heads


def head_spmm(layout: Layout, values: np.ndarray, x: np.ndarray) -> np.ndarray:
    heads, width = x.shape[1:]
    out = empty((layout.count, heads, width), x.dtype)
    if not out.size:
        return out
    if (plan := _plan(x.dtype, heads, width)) is None:
        for head in range(heads):
            out[:, head] = stacked_spmm(layout, values[:, head], x[None, :, head], None)[0]
        return out
    segments, row = segments_of(layout), heads * width
    spill = empty((1, segments.spills, row), accumulator(x.dtype)) if segments.spills else None
    a = segmented(layout, segments)
    work = (layout.nnz + 4 * layout.count) * (3 + row * x.itemsize // 64)
    values, x = contiguous(values), contiguous(x)
    _head_spmm(len(a.indptr) - 1, a.indptr, work, a, values, x, out, spill, plan)
    if spill is not None:
        segments.finish(spill, out.reshape(1, layout.count, row))
    return out


def head_sddmm(layout: Layout, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    heads, width = x.shape[1:]
    out = empty((layout.nnz, heads), x.dtype)
    if not (out.size and width):
        out.fill(0)
    elif (plan := _plan(x.dtype, heads, width)) is None:
        for head in range(heads):
            out[:, head] = matrix_sddmm(layout, x[:, head], y[:, head])
    else:
        a = Segmented(layout.indptr, layout.indices, layout.order)
        work = (layout.nnz + layout.count) * (4 + heads * width * x.itemsize // 64)
        _head_sddmm(layout.count, a.indptr, work, a, contiguous(x), contiguous(y), out, plan)
    return out


@functools.cache
def _plan(dtype: np.dtype, heads: int, width: int) -> _Plan | None:
    """The fewest equal strips of whole heads, each taking at most a quarter of the registers."""
    lanes = shape_for(dtype).vector.lanes
    most = min(lanes, lanes * MAX_PARTS // 2 // width)
    if not (most and is_floating(dtype)):
        return None
    count = -(-heads // -(-heads // most))
    group = Heads(shape_for(dtype, count).vector, count, width)
    return _Plan(heads, shape_for(dtype, count * width), group)


@intrinsic
def _extent(_: Any, group: Heads) -> Emitted:
    """How many heads `group` has, and their width."""
    result = types.UniTuple(types.int64, 2)
    return result(group), lambda context, builder, *_: context.make_tuple(
        builder, result, [I64(group.count), I64(group.width)]
    )


@intrinsic
def _broadcast(_: Any, weights: Vector, group: Heads, shape: Shape) -> Emitted:
    """The strip in which each head's elements are that head's lane of `weights`."""
    strip = shape.vector
    owners = [min(k // group.width, group.count - 1) for k in range(strip.size)]

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        part, starts = builder.extract_value(args[0], 0), range(0, strip.size, strip.lanes)
        parts = [shuffle(builder, part, part, owners[k : k + strip.lanes]) for k in starts]
        return cgutils.pack_array(builder, parts)

    return strip(weights, group, shape), emit


@intrinsic
def _head_totals(_: Any, strip: Vector, group: Heads) -> Emitted:
    """The sum of each head's elements in `strip`."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        parts = cgutils.unpack_tuple(builder, args[0])
        while len(parts) > 1:
            pairs = itertools.zip_longest(parts[::2], parts[1::2], fillvalue=parts[-1])
            parts = [shuffle(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
        (sums,), width = parts, group.width

        def chosen(places: list[int]) -> ir.Value:
            return shuffle(builder, sums, constant(sums.type, 0), places)

        # The halves of each head are added until one element is left. Zero pads an odd width.
        while width > 1:
            half, zero = -(-width // 2), sums.type.count
            places = list(itertools.product(range(0, group.count * width, width), range(half)))
            upper = [head + half + k if half + k < width else zero for head, k in places]
            sums = builder.fadd(chosen([head + k for head, k in places]), chosen(upper))
            width = half
        lanes = [min(k, group.count - 1) for k in range(group.vector.lanes)]
        return cgutils.pack_array(builder, [chosen(lanes)])

    return group.vector(strip, group), emit


@kernel
def _head_spmm(
    first: int,
    last: int,
    thread: int,
    a: Segmented,
    values: Buffer,
    x: Buffer,
    out: Buffer,
    spill: Buffer | None,
    plan: _Plan,
) -> None:
    """out[i, h] = the sum of values[p, h] * x[j, h] over the entries p = (i, j)."""
    heads, shape, group = plan
    span, width = _extent(group)
    zeros, count, row = splat(shape, 0), span * width, heads * width
    for segment in range(first, last):
        for strip in range(0, heads, span):
            head = min(strip, heads - span)
            sums, k = zeros, head * width
            for p in range(a.indptr[segment], a.indptr[segment + 1]):
                if a.order is not None and p + LOOKAHEAD < len(a.indices):
                    prefetch(values, a.order[p + LOOKAHEAD] * heads + head)
                entry = through(a.order, p)
                weights = load_some(values, entry * heads + head, span, splat(group, 0))
                features = load_some(x, a.indices[p] * row + k, count, zeros)
                sums = fma(_broadcast(weights, group, shape), features, sums)
            i = through(a.targets, segment)
            if spill is not None and i < 0:
                store(spill, ~i * row + k, count, sums)
            else:
                store(out, i * row + k, count, sums)


@kernel
def _head_sddmm(
    first: int, last: int, thread: int, a: Segmented, x: Buffer, y: Buffer, out: Buffer, plan: _Plan
) -> None:
    """out[p, h] = x[i, h] . y[j, h] for each entry p = (i, j)."""
    heads, shape, group = plan
    span, width = _extent(group)
    zeros, count, row = splat(shape, 0), span * width, heads * width
    for i in range(first, last):
        for strip in range(0, heads, span):
            head = min(strip, heads - span)
            k = head * width
            x_strip = load_some(x, i * row + k, count, zeros)
            for p in range(a.indptr[i], a.indptr[i + 1]):
                products = x_strip * load_some(y, a.indices[p] * row + k, count, zeros)
                store(out, through(a.order, p) * heads + head, span, _head_totals(products, group))
