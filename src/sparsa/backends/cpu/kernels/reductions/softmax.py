"""Softmax over groups of entries, and its gradient.

Vectors run either *along* a group, with an entry in each lane, or *across* heads, with a head in
each lane.
"""

import math
from typing import NamedTuple

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.copying import contiguous, gather, scatter
from sparsa.backends.cpu.runtime.buffers import Array, Buffer, tail, through
from sparsa.backends.cpu.runtime.kernel import inline, kernel
from sparsa.backends.cpu.simd.access import load_some, store
from sparsa.backends.cpu.simd.arithmetic import add, largest, maximum, total
from sparsa.backends.cpu.simd.casting import converted
from sparsa.backends.cpu.simd.comparing import where_equal
from sparsa.backends.cpu.simd.exponential import exp
from sparsa.backends.cpu.simd.vectors import Shape, part_for, shape_for, size, splat
from sparsa.dense.arrays import astype
from sparsa.dense.dtypes import accumulator
from sparsa.host.memory import empty
from sparsa.primitives.layouts import Groups
from sparsa.tuning import SOFTMAX_SUM_TERMS

FEW_LANES = 4  # a maximum or sum over so few is quicker, which pays if most groups fit in them
_DOUBLE = np.zeros(1)


class _Across(NamedTuple):
    """Groups of entries that each have so many `heads`, which are taken a `shape` at a time."""

    indptr: Array
    order: Array
    heads: int
    shape: Shape
    double: Array = _DOUBLE  # sums are kept in its type


def segment_softmax(groups: Groups, values: np.ndarray) -> np.ndarray:
    heads = math.prod(values.shape[1:])
    along = heads * (groups.nnz + tuning.SOFTMAX_GROUP_COST * groups.count)
    if heads > 1 and tuning.SOFTMAX_ACROSS_COST * groups.nnz < along:
        return _across(groups, values, heads)
    if groups.order is not None:
        values = gather(values, groups.order)
    lines = values.reshape(len(values), heads).T
    lines = astype(contiguous(lines), accumulator(values.dtype))
    out = empty(lines.shape, lines.dtype)
    work = len(lines) * (groups.nnz + 8 * groups.count)
    shape = _lanes_along(groups, out.dtype)
    _softmax(groups.count, groups.indptr, work, groups.indptr, lines, out, len(lines), shape)
    out = astype(contiguous(out.T), values.dtype).reshape(values.shape)
    return out if groups.order is None else scatter(out, groups.order, len(out), None)


def segment_softmax_grad(groups: Groups, y: np.ndarray, g: np.ndarray) -> np.ndarray:
    out, heads = empty(y.shape, y.dtype), math.prod(y.shape[1:])
    if heads == 1 and groups.order is None:
        shape = _lanes_along(groups, accumulator(y.dtype))
        along = groups.indptr, contiguous(y), contiguous(g), out, shape
        _softmax_grad_along(groups.count, groups.indptr, groups.nnz // 2 + 4 * groups.count, *along)
    elif out.size:
        work = (groups.nnz + groups.count) * (2 + heads // 4)
        across = _Across(groups.indptr, groups.order, heads, part_for(y.dtype, heads))
        y, g = contiguous(y), contiguous(g)
        _softmax_grad_across(groups.count, groups.indptr, work, across, y, g, out)
    return out


def _lanes_along(groups: Groups, dtype: np.dtype) -> Shape:
    short = groups.nnz < tuning.SOFTMAX_SHORT_GROUP * groups.count
    return shape_for(dtype, FEW_LANES if short else None)


def _across(groups: Groups, values: np.ndarray, heads: int) -> np.ndarray:
    exact = accumulator(values.dtype)
    out = empty(values.shape, exact)
    across = _Across(groups.indptr, groups.order, heads, part_for(exact, heads))
    work = (groups.nnz + groups.count) * (4 + heads // 4)
    _softmax_across(groups.count, groups.indptr, work, across, contiguous(values), out)
    return astype(out, values.dtype)


@kernel
def _softmax_across(
    first: int, last: int, thread: int, across: _Across, values: Buffer, out: Buffer
) -> None:
    indptr, order, heads, shape, double = across
    absent, zeros = splat(shape, -np.inf), splat(shape, 0)
    for i in range(first, last):
        start, stop = indptr[i], indptr[i + 1]
        for k in range(0, heads, size(shape)):
            tops, count = absent, heads - k
            for p in range(start, stop):
                logits = load_some(values, through(order, p) * heads + k, count, zeros)
                tops = maximum(tops, logits)
            shift, masses = where_equal(tops, absent, 0, tops), converted(zeros, double)
            for p in range(start, stop):
                place = through(order, p) * heads + k
                weights = exp(load_some(values, place, count, zeros) - shift)
                store(out, place, count, weights)
                masses = add(masses, converted(weights, double))
            # The largest entry weighs 1, so the mass is less only if all are minus infinity.
            scales = splat(shape, 1) / maximum(converted(masses, out), 1)
            for p in range(start, stop):
                place = through(order, p) * heads + k
                store(out, place, count, load_some(out, place, count, zeros) * scales)


@kernel
def _softmax_grad_across(
    first: int,
    last: int,
    thread: int,
    across: _Across,
    weights: Buffer,
    slopes: Buffer,
    out: Buffer,
) -> None:
    """out = weights * (slopes - the weighted mean of the slopes), and 0 where a weight is 0."""
    indptr, order, heads, shape, double = across
    zeros = splat(shape, 0)
    for i in range(first, last):
        start, stop = indptr[i], indptr[i + 1]
        for k in range(0, heads, size(shape)):
            sums, count = converted(zeros, double), heads - k
            for p in range(start, stop):
                place = through(order, p) * heads + k
                y = load_some(weights, place, count, zeros)
                term = where_equal(y, 0, y, y * load_some(slopes, place, count, zeros))
                sums = add(sums, converted(term, double))
            means = converted(sums, out)
            for p in range(start, stop):
                place = through(order, p) * heads + k
                y = load_some(weights, place, count, zeros)
                gradient = y * (load_some(slopes, place, count, zeros) - means)
                store(out, place, count, where_equal(y, 0, y, gradient))


def _pull_back(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    weights: Buffer,
    slopes: Buffer,
    out: Buffer,
    shape: Shape,
) -> None:
    """The gradient for one head, as in `_softmax_grad_across`, along the groups."""
    zeros = splat(shape, 0)
    for i in range(first, last):
        start, stop, mean = indptr[i], indptr[i + 1], 0.0
        for block in range(start, stop, SOFTMAX_SUM_TERMS):
            sums = zeros
            for p in range(block, min(block + SOFTMAX_SUM_TERMS, stop), size(shape)):
                y = load_some(weights, p, stop - p, zeros)
                sums = add(sums, where_equal(y, 0, y, y * load_some(slopes, p, stop - p, zeros)))
            mean += total(sums)
        for p in range(start, stop, size(shape)):
            y = load_some(weights, p, stop - p, zeros)
            gradient = y * (load_some(slopes, p, stop - p, zeros) - mean)
            store(out, p, stop - p, where_equal(y, 0, y, gradient))


def _normalise(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    lines: Buffer,
    outs: Buffer,
    heads: int,
    shape: Shape,
) -> None:
    """Softmax along the groups, for each of `heads` consecutive lines of values."""
    step, absent, zeros = size(shape), splat(shape, -np.inf), splat(shape, 0)
    for head in range(heads):
        offset = head * indptr[len(indptr) - 1]
        values, out = tail(lines, offset), tail(outs, offset)
        for i in range(first, last):
            start, stop = indptr[i], indptr[i + 1]
            tops = maximum(absent, load_some(values, start, stop - start, absent))
            for p in range(start + step, stop, step):
                tops = maximum(tops, load_some(values, p, stop - p, absent))
            top = largest(tops)
            shift = splat(shape, top if top > -np.inf else 0)
            if stop - start <= step:
                weights = exp(load_some(values, start, stop - start, absent) - shift)
                mass = total(weights)
                store(out, start, stop - start, weights / (1 if mass == 0 else mass))
                continue
            whole = 0.0
            for block in range(start, stop, SOFTMAX_SUM_TERMS):
                masses = zeros
                for p in range(block, min(block + SOFTMAX_SUM_TERMS, stop), step):
                    weights = exp(load_some(values, p, stop - p, absent) - shift)
                    store(out, p, stop - p, weights)
                    masses = add(masses, weights)
                whole += total(masses)
            scale = 1.0 if whole == 0 else 1 / whole
            for p in range(start, stop, step):
                store(out, p, stop - p, load_some(out, p, stop - p, zeros) * scale)


_softmax, softmax_rows = kernel(_normalise), inline(_normalise)
_softmax_grad_along, softmax_grad_rows = kernel(_pull_back), inline(_pull_back)
