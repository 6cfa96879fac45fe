"""A sparse matrix times a vector.

Which kernel runs, and so the order of each sum, depends on the pattern alone.
"""

from collections.abc import Callable

import numpy as np

from sparsa.backends.cpu.kernels.copying import contiguous
from sparsa.backends.cpu.kernels.planning import sample, segments_of
from sparsa.backends.cpu.kernels.spmv_transposed import plan_scattering
from sparsa.backends.cpu.memory import allocator, require
from sparsa.backends.cpu.runtime.buffers import Buffer, through, zero
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.backends.cpu.runtime.vectors import (
    Shape,
    add,
    fma,
    gather,
    last_lanes,
    shape_for,
    size,
    splat,
    total,
)
from sparsa.dtypes import accumulator
from sparsa.layout import Layout

REMEMBERED_ROWS = 8_000  # a branch predictor learns the lengths of about this many rows
LONG_ROW = 64  # entries on average, from which eight lanes beat four
NARROWED_ENTRIES = 100_000  # from here on, indices no longer stay in the core's own cache

Plan = Callable[[np.ndarray, np.ndarray], np.ndarray]


def spmv(layout: Layout, values: np.ndarray, x: np.ndarray) -> np.ndarray:
    plan = layout.plans.get(x.dtype)
    if plan is None:
        plan = plan_scattering(layout, x.dtype) or _plan_gathering(layout, x.dtype)
        layout.plans[x.dtype] = plan
    if values.flags.c_contiguous and x.flags.c_contiguous:
        return plan(values, x)
    return plan(contiguous(values), contiguous(x))


def _plan_gathering(layout: Layout, dtype: np.dtype) -> Plan:
    require(layout.count * dtype.itemsize, "the product of a matrix and a vector")
    rows, segments = (layout.count,), segments_of(layout)
    indptr, targets, spills, order = (
        segments.indptr,
        segments.targets,
        segments.spills,
        layout.order,
    )
    count, indices = len(indptr) - 1, layout.indices
    work = layout.nnz + 4 * count
    allocate = allocator(layout.count * dtype.itemsize, aligned=False)
    shape = shape_for(dtype, 8 if layout.nnz > LONG_ROW * count and dtype.itemsize < 16 else 4)
    uneven = False
    if count > REMEMBERED_ROWS:
        changes = np.diff(sample(indptr), 2)
        uneven = bool(4 * np.count_nonzero(changes) > changes.size)
    if layout.nnz > NARROWED_ENTRIES and layout.shape[1] <= 2**16:
        indices = indices.astype(np.uint16)
    structure = count, indptr, work, indptr, targets, indices, order

    def plan(values: np.ndarray, x: np.ndarray) -> np.ndarray:
        out = allocate(rows, dtype)
        spill = np.empty(spills, accumulator(dtype)) if spills else None
        _spmv(*structure, values, x, out, spill, uneven, shape)
        if spill is not None:
            segments.finish(spill[None, :, None], out[None, :, None])
        return out

    return plan


@kernel
def _spmv(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    targets: Buffer | None,
    indices: Buffer,
    order: Buffer | None,
    values: Buffer,
    x: Buffer,
    out: Buffer,
    spill: Buffer | None,
    uneven: bool,
    shape: Shape,
) -> None:
    """Where row lengths are `uneven`, a loop over a row's last few entries would be mispredicted.

    One more vector then ends where the row does, less the lanes that reach back too far.
    """
    lanes, nothing = size(shape), splat(shape, 0)
    p = indptr[first]
    for segment in range(first, last):
        stop, sums, result = indptr[segment + 1], nothing, zero(out)
        if uneven and stop >= lanes:
            while p + lanes < stop:
                sums = fma(gather(values, order, p, shape), gather(x, indices, p, shape), sums)
                p += lanes
            q = stop - lanes
            terms = fma(gather(values, order, q, shape), gather(x, indices, q, shape), nothing)
            result, p = total(add(sums, last_lanes(terms, stop - p))), stop
        else:
            if p + lanes <= stop:
                while p + lanes <= stop:
                    sums = fma(gather(values, order, p, shape), gather(x, indices, p, shape), sums)
                    p += lanes
                result = total(sums)
            while p < stop:
                result = fma(values[through(order, p)], x[indices[p]], result)
                p += 1
        i = through(targets, segment)
        if spill is None or i >= 0:
            out[i] = result
        else:
            spill[~i] = result
