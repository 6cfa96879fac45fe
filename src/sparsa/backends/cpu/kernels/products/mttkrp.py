"""MTTKRP (matricized tensor times Khatri-Rao product), and the sampled product of factors."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.copying import contiguous
from sparsa.backends.cpu.kernels.precision import (
    in_double,
    needs_double,
)
from sparsa.backends.cpu.kernels.products.locality import LOOKAHEAD, aligned_rows
from sparsa.backends.cpu.kernels.products.segmented import Segmented
from sparsa.backends.cpu.kernels.products.spmv import spmv
from sparsa.backends.cpu.kernels.structure.long_rows import segments_of
from sparsa.backends.cpu.runtime.buffers import Array, Buffer, prefetch, through
from sparsa.backends.cpu.runtime.kernel import inline, kernel
from sparsa.backends.cpu.simd.access import load_some, prefetch_vector, store
from sparsa.backends.cpu.simd.arithmetic import add, fma, total
from sparsa.backends.cpu.simd.vectors import (
    MAX_PARTS,
    Shape,
    Vector,
    part_for,
    size,
    splat,
    strip_for,
)
from sparsa.dense.dtypes import accumulator, index_dtype
from sparsa.host.memory import empty
from sparsa.primitives.layouts import Groups, Layout


class _Factor(NamedTuple):
    """Entry `p` meets row `rows[p]` of `x`, whose rows lie `stride` apart."""

    rows: Array
    x: Array
    stride: int


class _Factors(NamedTuple):
    """Factors of one `width`. All from the third on are stacked, with a run of `rows` for each."""

    width: int
    first: _Factor
    second: Any = None
    rest: Any = None


class _Plan(NamedTuple):
    shape: Shape  # of the strip of a row of the result that stays in registers
    distant: bool  # the factors would miss the cache, so their rows are prefetched


def mttkrp(
    groups: Groups, rows: Sequence[np.ndarray], values: np.ndarray, *factors: np.ndarray
) -> np.ndarray:
    width, dtype = factors[0].shape[1], values.dtype
    if "runs" not in groups.plans:
        cut = segments_of(Layout(groups.indptr, rows[0], groups.nnz))
        groups.plans["runs"] = cut, Segmented(cut.indptr, None, groups.order, None, cut.targets)
    segments, a = groups.plans["runs"]
    if width == len(factors) == 1:
        layout = Layout(groups.indptr, contiguous(rows[0]), len(factors[0]), groups.order)
        layout.plans["segments"] = segments
        return spmv(layout, values, factors[0][:, 0])[:, None]
    out = empty((groups.count, width), dtype)
    spill = empty((segments.spills, width), accumulator(dtype)) if segments.spills else None
    count, size = len(a.indptr) - 1, sum(map(len, factors)) * width * dtype.itemsize
    plan = _plan(dtype, width, size > tuning.CACHED_FACTOR_BYTES)
    work = (groups.nnz + count) * len(factors) * (2 + width * dtype.itemsize // 64)
    _mttkrp(count, a.indptr, work, a, contiguous(values), _factors(rows, factors), out, spill, plan)
    if spill is not None:
        segments.finish(spill[None], out[None])
    return out


def sampled_product(rows: Sequence[np.ndarray], *factors: np.ndarray) -> np.ndarray:
    width, dtype = factors[0].shape[1], factors[0].dtype
    if needs_double(dtype, dot=width):
        return in_double(dtype, sampled_product, rows, *factors)
    out = empty((len(rows[0]),), dtype)
    work = len(out) * len(factors) * (2 + width * dtype.itemsize // 64)
    _sampled_product(len(out), None, work, _factors(rows, factors), out, part_for(dtype, width))
    return out


@functools.lru_cache(maxsize=256)
def _plan(dtype: np.dtype, width: int, distant: bool) -> _Plan:
    # A term and the sum must both fit in registers.
    return _Plan(strip_for(dtype, width, MAX_PARTS // 2), distant)


def _factors(rows: Sequence[np.ndarray], factors: Sequence[np.ndarray]) -> _Factors:
    rows, factors, nnz = list(rows), list(factors), len(rows[0])
    if len(factors) > 3:
        starts = np.cumsum([0, *map(len, factors[2:])])
        stacked = empty((len(rows) - 2, nnz), index_dtype(int(starts[-1])))
        for run, indices, start in zip(stacked, rows[2:], starts.tolist(), strict=False):
            np.add(indices, start, out=run, dtype=run.dtype)
        rows[2:], factors[2:] = [stacked], [np.concatenate(factors[2:])]
    records = []
    for indices, factor in zip(rows, factors, strict=True):
        x = aligned_rows(factor, nnz)
        records.append(_Factor(contiguous(indices), x, x.shape[1]))
    return _Factors(factors[0].shape[1], *records)


@inline
def _row(factor: _Factor, p: int, k: int, count: int, shape: Shape) -> Vector:
    """`count` elements, from column `k` on, of the row that entry `p` meets."""
    return load_some(factor.x, factor.rows[p] * factor.stride + k, count, splat(shape, 0))


@inline
def _prefetch_row(factor: _Factor | None, p: int, k: int, shape: Shape) -> None:
    if factor is not None:
        prefetch_vector(factor.x, factor.rows[p] * factor.stride + k, shape)


@inline
def _times_others(
    term: Vector, factors: _Factors, p: int, k: int, count: int, shape: Shape
) -> Vector:
    """`term` times the `_row` of every factor but the first."""
    zeros = splat(shape, 0)
    if factors.second is not None:
        term = fma(term, _row(factors.second, p, k, count, shape), zeros)
    if factors.rest is not None:
        for q in range(p, len(factors.rest.rows), len(factors.first.rows)):
            term = fma(term, _row(factors.rest, q, k, count, shape), zeros)
    return term


@kernel
def _mttkrp(
    first: int,
    last: int,
    thread: int,
    a: Segmented,
    values: Buffer,
    factors: _Factors,
    out: Buffer,
    spill: Buffer | None,
    plan: _Plan,
) -> None:
    """out[i] = the sum over group `i` of each value times the rows that it meets."""
    width, shape, nnz = factors.width, plan.shape, len(factors.first.rows)
    count = min(width, size(shape))
    for strip in range(0, width, count):
        k = min(strip, width - count)
        for segment in range(first, last):
            sums = splat(shape, 0)
            for p in range(a.indptr[segment], a.indptr[segment + 1]):
                if plan.distant and p + LOOKAHEAD < nnz:
                    _prefetch_row(factors.first, p + LOOKAHEAD, k, shape)
                    _prefetch_row(factors.second, p + LOOKAHEAD, k, shape)
                    _prefetch_row(factors.rest, p + LOOKAHEAD, k, shape)
                if a.order is not None and p + 2 * LOOKAHEAD < nnz:
                    prefetch(values, a.order[p + 2 * LOOKAHEAD])
                term = splat(shape, values[through(a.order, p)])
                term = _times_others(term, factors, p, k, count, shape)
                sums = fma(term, _row(factors.first, p, k, count, shape), sums)
            i = through(a.targets, segment)
            if spill is not None and i < 0:
                store(spill, ~i * width + k, count, sums)
            else:
                store(out, i * width + k, count, sums)


@kernel
def _sampled_product(
    first: int, last: int, thread: int, factors: _Factors, out: Buffer, shape: Shape
) -> None:
    """out[p] = the sum over the columns of the product of the rows that entry `p` meets."""
    width = factors.width
    for p in range(first, last):
        sums = splat(shape, 0)
        for k in range(0, width, size(shape)):
            term = _row(factors.first, p, k, width - k, shape)
            sums = add(sums, _times_others(term, factors, p, k, width - k, shape))
        out[p] = total(sums)
