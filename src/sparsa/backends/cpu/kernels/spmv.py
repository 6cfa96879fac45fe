"""A sparse matrix times a vector."""

import dataclasses
import functools

import numpy as np

from sparsa.backends.cpu.kernels.copying import contiguous
from sparsa.backends.cpu.kernels.rows import running_total
from sparsa.backends.cpu.kernels.schedule import Schedule, in_row_order
from sparsa.backends.cpu.memory import empty
from sparsa.backends.cpu.runtime.buffers import Buffer, through, zero
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.backends.cpu.runtime.vectors import Shape, fma, gather, shape_for, size, splat, total
from sparsa.dtypes import accumulator
from sparsa.layout import Layout

LANES = 4  # wider vectors are no faster to gather, and leave longer tails
WINDOW = 2048  # rows that are reordered among themselves, few enough to stay in cache
REMEMBERED_ROWS = 12_000  # a branch predictor learns the lengths of about this many rows


def spmv(layout: Layout, values: np.ndarray, x: np.ndarray) -> np.ndarray:
    dtype = x.dtype
    out = empty((layout.count,), dtype)
    schedule = layout.plans.get("spmv") or _schedule(layout)
    spill = np.empty(schedule.spills, accumulator(dtype)) if schedule.spills else None
    count = len(schedule.starts)
    _spmv(
        count,
        schedule.weights,
        layout.nnz + 2 * count,
        schedule.starts,
        schedule.stops,
        schedule.targets,
        layout.indices,
        layout.order,
        contiguous(values),
        contiguous(x),
        out,
        spill,
        _shape(dtype),
    )
    if spill is not None:
        schedule.finish(spill[None, :, None], out[None, :, None])
    return out


@functools.cache
def _shape(dtype: np.dtype) -> Shape:
    return shape_for(dtype, LANES)


def _schedule(layout: Layout) -> Schedule:
    """Short rows of uneven length cost a misprediction each, unless equal ones follow each other.

    Reordering pays only over several products, so the second one does it. It changes no sum.
    """
    schedule = in_row_order(layout)
    layout.plans["products"] = products = layout.plans.get("products", 0) + 1
    if products == 1:
        return schedule
    if layout.count > REMEMBERED_ROWS:
        lengths = schedule.stops - schedule.starts
        changes = np.count_nonzero(lengths[1:] != lengths[:-1])
        if layout.nnz < 16 * changes:
            key = np.minimum(lengths, 255) + np.arange(len(lengths)) // WINDOW * 256
            order = np.argsort(key, kind="stable").astype(np.min_scalar_type(-max(len(key), 2**31)))
            schedule = dataclasses.replace(
                schedule,
                weights=running_total(lengths[order]),
                starts=schedule.starts[order],
                stops=schedule.stops[order],
                targets=order if schedule.targets is None else schedule.targets[order],
            )
    layout.plans["spmv"] = schedule
    return schedule


@kernel
def _spmv(
    first: int,
    last: int,
    thread: int,
    starts: Buffer,
    stops: Buffer,
    targets: Buffer | None,
    indices: Buffer,
    order: Buffer | None,
    values: Buffer,
    x: Buffer,
    out: Buffer,
    spill: Buffer | None,
    shape: Shape,
) -> None:
    step = size(shape)
    for segment in range(first, last):
        p, stop = starts[segment], stops[segment]
        result = zero(out)
        if p + step <= stop:
            sums = splat(shape, 0)
            while p + step <= stop:
                sums = fma(gather(values, order, p, shape), gather(x, indices, p, shape), sums)
                p += step
            result = total(sums)
        while p < stop:
            result = fma(values[through(order, p)], x[indices[p]], result)
            p += 1
        i = through(targets, segment)
        if spill is not None:
            if i < 0:
                spill[~i] = result
                continue
        out[i] = result
