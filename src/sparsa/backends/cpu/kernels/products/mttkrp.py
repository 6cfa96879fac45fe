"""A sparse tensor against a dense factor for each of several axes, and its sampled counterpart."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.copying import contiguous
from sparsa.backends.cpu.kernels.precision import in_double, is_single
from sparsa.backends.cpu.kernels.products.locality import LOOKAHEAD, aligned_rows
from sparsa.backends.cpu.kernels.products.spmv import spmv
from sparsa.backends.cpu.kernels.structure.long_rows import segments_of
from sparsa.backends.cpu.runtime.buffers import Buffer, prefetch, through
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


def mttkrp(
    groups: Groups, rows: Sequence[np.ndarray], values: np.ndarray, *factors: np.ndarray
) -> np.ndarray:
    width, dtype = factors[0].shape[1], values.dtype
    if "runs" not in groups.plans:
        groups.plans["runs"] = segments_of(Layout(groups.indptr, rows[0], groups.nnz))
    segments = groups.plans["runs"]
    if width == len(factors) == 1:
        layout = Layout(groups.indptr, contiguous(rows[0]), len(factors[0]), groups.order)
        layout.plans["segments"] = segments
        return spmv(layout, values, factors[0][:, 0])[:, None]
    out = empty((groups.count, width), dtype)
    spill = empty((segments.spills, width), accumulator(dtype)) if segments.spills else None
    count = len(segments.indptr) - 1
    _mttkrp(
        count,
        segments.indptr,
        (groups.nnz + count) * len(factors) * (2 + width * dtype.itemsize // 64),
        *(segments.indptr, segments.targets, groups.order, contiguous(values), out, spill),
        *_operands(rows, factors),
        sum([x.nbytes for x in factors]) > tuning.CACHED_FACTOR_BYTES,
        strip_for(dtype, width, MAX_PARTS // 2),  # a term and the sum both stay in registers
    )
    if spill is not None:
        segments.finish(spill[None], out[None])
    return out


def sampled_product(rows: Sequence[np.ndarray], *factors: np.ndarray) -> np.ndarray:
    width, dtype = factors[0].shape[1], factors[0].dtype
    if width > tuning.LONGEST_DOT and is_single(dtype):
        return in_double(dtype, sampled_product, rows, *factors)
    out = empty((len(rows[0]),), dtype)
    work = len(out) * len(factors) * (2 + width * dtype.itemsize // 64)
    _sampled_product(len(out), None, work, out, *_operands(rows, factors), part_for(dtype, width))
    return out


def _operands(rows: Sequence[np.ndarray], factors: Sequence[np.ndarray]) -> tuple[Any, ...]:
    """Three pairs of rows and a factor, with None for those not needed, and then the width.

    A kernel has a fixed number of arguments, so all factors from the third on are stacked as one.
    """
    rows, factors, nnz = list(rows), list(factors), len(rows[0])
    if len(factors) > 3:
        starts = np.cumsum([0, *map(len, factors[2:])])
        stacked = empty((len(rows) - 2, nnz), index_dtype(int(starts[-1])))
        for line, own, start in zip(stacked, rows[2:], starts.tolist(), strict=False):
            np.add(own, start, out=line, dtype=line.dtype)
        rows[2:], factors[2:] = [stacked], [np.concatenate(factors[2:])]
    arguments: list[Any] = []
    for own, x in zip(rows, factors, strict=True):
        x = aligned_rows(x, nnz)
        arguments += contiguous(own), x, x.shape[1]
    return *arguments, *(None, None, 0) * (3 - len(factors)), factors[0].shape[1]


@inline
def _times_rows(
    term: Vector,
    p: int,
    nnz: int,
    k: int,
    count: int,
    rows: Buffer | None,
    x: Buffer,
    stride: int,
    nothing: Vector,
) -> Vector:
    """`term` times `count` elements, from `k` on, of each row of `x` that entry `p` meets."""
    if rows is not None:
        while p < len(rows):
            term = fma(term, load_some(x, rows[p] * stride + k, count, nothing), nothing)
            p += nnz
    return term


@kernel
def _mttkrp(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    targets: Buffer | None,
    order: Buffer | None,
    values: Buffer,
    out: Buffer,
    spill: Buffer | None,
    x_rows: Buffer,
    x: Buffer,
    x_stride: int,
    y_rows: Buffer | None,
    y: Buffer,
    y_stride: int,
    z_rows: Buffer | None,
    z: Buffer,
    z_stride: int,
    width: int,
    distant: bool,
    shape: Shape,
) -> None:
    """A strip of the output row stays in registers while its group is read."""
    nothing, nnz = splat(shape, 0), len(x_rows)
    count = min(width, size(shape))
    for strip in range(0, width, count):
        k = min(strip, width - count)
        for segment in range(first, last):
            sums = nothing
            for p in range(indptr[segment], indptr[segment + 1]):
                if distant and p + LOOKAHEAD < nnz:
                    prefetch_vector(x, x_rows[p + LOOKAHEAD] * x_stride + k, shape)
                    if y_rows is not None:
                        prefetch_vector(y, y_rows[p + LOOKAHEAD] * y_stride + k, shape)
                    if z_rows is not None:
                        prefetch_vector(z, z_rows[p + LOOKAHEAD] * z_stride + k, shape)
                if order is not None and p + 2 * LOOKAHEAD < nnz:
                    prefetch(values, order[p + 2 * LOOKAHEAD])
                term = splat(shape, values[through(order, p)])
                if y_rows is not None:
                    row = load_some(y, y_rows[p] * y_stride + k, count, nothing)
                    term = fma(term, row, nothing)
                term = _times_rows(term, p, nnz, k, count, z_rows, z, z_stride, nothing)
                sums = fma(term, load_some(x, x_rows[p] * x_stride + k, count, nothing), sums)
            i = through(targets, segment)
            if spill is not None and i < 0:
                store(spill, ~i * width + k, count, sums)
            else:
                store(out, i * width + k, count, sums)


@kernel
def _sampled_product(
    first: int,
    last: int,
    thread: int,
    out: Buffer,
    x_rows: Buffer,
    x: Buffer,
    x_stride: int,
    y_rows: Buffer | None,
    y: Buffer,
    y_stride: int,
    z_rows: Buffer | None,
    z: Buffer,
    z_stride: int,
    width: int,
    shape: Shape,
) -> None:
    nothing, nnz = splat(shape, 0), len(x_rows)
    for p in range(first, last):
        sums = nothing
        for k in range(0, width, size(shape)):
            term = load_some(x, x_rows[p] * x_stride + k, width - k, nothing)
            term = _times_rows(term, p, nnz, k, width - k, y_rows, y, y_stride, nothing)
            term = _times_rows(term, p, nnz, k, width - k, z_rows, z, z_stride, nothing)
            sums = add(sums, term)
        out[p] = total(sums)
