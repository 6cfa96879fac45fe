"""Products of tensors whose fill is not 0.

The usual way is to shift the fill to 0 and add a correction. That subtracts, and so can cancel
digits and turn an infinity into NaN. Wherever it might, only the dense product's terms are added.
"""

import math
from typing import Any

import numpy as np

from sparsa import primitives, tuning
from sparsa.dense import arrays, dtypes, traits
from sparsa.dense.arrays import Array
from sparsa.host import memory
from sparsa.ops.align.numbering import layout_of, number
from sparsa.ops.products.factors import Factor, Labels, among, lengths_of, restore, shape_of
from sparsa.primitives.layouts import Layout


def filled_spmm(layout: Layout, values: Array, fill: Any, x: Array, blocks: int) -> Array:
    """`primitives.spmm` for a matrix of `blocks` diagonal blocks that are `fill` where absent.

    The absent positions of a row are runs of columns. Each run is covered by a few nodes of a
    segment tree over `fill * x`, and each level of that tree takes one sparse product.
    """
    dtype, xp = arrays.dtype_of(x), arrays.namespace(x)
    values, x = (arrays.astype(z, dtypes.accumulator(dtype)) for z in (values, x))
    with np.errstate(all="ignore"):
        result, unsafe = primitives.spmm(layout, values, x, 1), None
        if traits.is_mutable(x) and dtype.kind != "b" and np.isfinite(fill):
            absent, unsafe = _by_subtraction(layout, x, blocks)
            result += absent * x.dtype.type(fill)
            if not unsafe.any():
                return arrays.astype(result, dtype)
        rows, starts, stops = _runs(layout, blocks)
        index = arrays.namespace(rows)
        stops = stops if unsafe is None else stops * unsafe[rows]
        nodes = x * arrays.dtype_of(x).type(fill).item() if dtype.kind != "b" else x
        while len(left := index.nonzero(starts < stops)[0]):
            rows, starts, stops = (primitives.take(z, left) for z in (rows, starts, stops))
            # A run's first node is unpaired if it is odd, and its last if it is even.
            ends = index.reshape(index.stack([starts, stops - 1], axis=1), (-1,))
            unpaired = index.nonzero(
                index.reshape(index.stack([starts, stops], axis=1), (-1,)) & 1
            )[0]
            indptr = primitives.coo_to_csr(primitives.take(rows, unpaired // 2), layout.count)
            level = Layout(indptr, primitives.take(ends, unpaired), nodes.shape[1])
            ones = arrays.full((level.nnz,), 1, arrays.dtype_of(x), x)
            result = result + primitives.spmm(level, ones, nodes, 1)
            paired = nodes.shape[1] // 2 * 2
            nodes = xp.add(nodes[:, :paired:2], nodes[:, 1:paired:2])
            starts, stops = (starts + 1) // 2, stops // 2
    return arrays.astype(result, dtype)


def _by_subtraction(layout: Layout, x: Array, blocks: int) -> tuple[Array, Array]:
    """Each row's sum of `x` over its absent positions, as the whole sum minus the stored part.

    That is safe where the stored positions hold at most half of the magnitude of `x`. The other
    rows get 0, and are flagged in the second result.
    """
    (heads, columns, width), count = x.shape, layout.count
    whole = Layout(np.arange(blocks + 1) * (columns // blocks), arrays.arange(columns, x), columns)

    def sums(z: Array) -> tuple[Array, Array]:
        every, stored = (
            primitives.spmm(matrix, arrays.full((matrix.nnz,), 1, z.dtype, z), z, 1)
            for matrix in (whole, layout)
        )
        return every[:, :, None], stored.reshape(heads, blocks, -1, width)

    absent, unsafe = np.subtract(*sums(x)).reshape(heads, count, width), np.zeros(count, bool)
    if x.dtype.kind in "fc":
        every, stored = sums(np.abs(x))
        if not (safe := stored <= np.where(np.isfinite(every), every / 2, -1)).all():
            unsafe[:] = ~safe.reshape(absent.shape).all(axis=(0, 2))
            absent[:, unsafe] = 0
    return absent, unsafe


def _runs(layout: Layout, blocks: int) -> tuple[Array, Array, Array]:
    """The row, first column and end of the absent run before each entry and at each row's end."""
    (count, columns), nnz = layout.shape, layout.nnz
    rows = arrays.wide(arrays.arange(count + 1, layout.indptr))
    indptr, indices = layout.indptr + rows, arrays.wide(layout.indices)
    edges = rows[:-1] // (count // blocks) * (columns // blocks)
    places = primitives.csr_to_coo(layout.indptr, nnz) + arrays.wide(arrays.arange(nnz, indices))
    starts = primitives.scatter(edges, indptr[:-1], nnz + count, 0)
    stops = primitives.scatter(edges + columns // blocks, indptr[1:] - 1, nnz + count, 0)
    starts, stops = (
        primitives.put(indices + 1, places + 1, starts),
        primitives.put(indices, places, stops),
    )
    return primitives.csr_to_coo(indptr, nnz + count), starts, stops


def filled_spgemm(a: Factor, a_fill: Any, b: Factor, b_fill: Any, out: Labels) -> Array:
    """The dense product of two sparse factors, at least one with a fill that is not 0.

    That factor is made dense in strips, over only those summed positions that either one stores.
    """
    if b_fill == 0:
        a, a_fill, b, b_fill = b, b_fill, a, a_fill
    result = _in_strips(a, a_fill, b, b_fill, out)
    if a_fill != 0 or np.isfinite(b_fill):
        return result
    # An absent zero annihilates only stored numbers. Against a fill that is not finite it is NaN.
    a, b = (
        f._replace(values=arrays.full((f.pattern.nnz,), False, dtypes.BOOL, f.pattern._sample))
        for f in (a, b)
    )
    both_absent = arrays.asarray_like(_in_strips(a, True, b, True, out), result)
    with np.errstate(all="ignore"):
        return arrays.apply(np.where, both_absent, (0 * b_fill).item(), result)


def _in_strips(a: Factor, a_fill: Any, b: Factor, b_fill: Any, out: Labels) -> Array:
    """`filled_spgemm` where `b_fill` is not 0, leaving out the terms with an absent zero of `a`."""
    lengths = lengths_of(a.pattern, a.labels, b.pattern, b.labels)
    batch, summed = among(out, a.labels, b.labels), among(a.labels, b.labels, absent=out)
    rows, columns = among(out, absent=b.labels), among(out, absent=a.labels)
    blocks, height, width = (math.prod(shape_of(g, lengths)) for g in (batch, rows, columns))
    x, y = arrays.promote(a.values, b.values)
    dtype, shape = arrays.dtype_of(x), shape_of(out, lengths)
    memory.require(math.prod(shape) * (dtype.itemsize + 4), f"a full product of shape {shape}")
    if 0 in shape:
        return arrays.depending(arrays.full(shape, 0, dtype, x), x, y)
    xp, exact = arrays.namespace(x), dtypes.accumulator(dtype)
    x, y = arrays.astype(x, exact), arrays.astype(y, exact)
    a_fill, b_fill = exact.type(a_fill), exact.type(b_fill)

    used = number((a.pattern, a.axes(summed)), (b.pattern, b.axes(summed)))
    depth = blocks * used.count
    a_inner, b_inner = (
        arrays.wide(f.pattern._flat(f.axes(batch))) * used.count + numbers
        for f, numbers in zip((a, b), used.numbers, strict=True)
    )
    left = layout_of(a.pattern._flat(a.axes(batch + rows)), a_inner, (blocks * height, depth))
    right = layout_of(b.pattern._flat(b.axes(columns)), b_inner, (width, depth))
    y, strip_columns = (
        primitives.take(y, right.order),
        primitives.csr_to_coo(right.indptr, right.nnz),
    )
    parts, step = [], tuning.TEMPORARY_ELEMENTS // (depth + 1) + 1
    for first in range(0, width, step):
        count = min(step, width - first)
        span = slice(int(right.indptr[first]), int(right.indptr[first + count]))
        places = arrays.wide(right.indices[span]) * count + (strip_columns[span] - first)
        dense = xp.reshape(
            primitives.scatter(y[span], places, depth * count, b_fill), (1, depth, count)
        )
        if a_fill == 0 or not depth:
            parts.append(primitives.spmm(left, x, dense, 1))
        else:
            parts.append(filled_spmm(left, x, a_fill, dense, blocks))
    result = xp.concat(parts, axis=2)
    if a_fill != 0 and (unused := math.prod(shape_of(summed, lengths)) - used.count):
        times = (
            np.uint64(unused % 2**64).astype(exact) if exact.kind in "iu" else exact.type(unused)
        )
        with np.errstate(all="ignore"):
            result = arrays.apply(np.add, result, a_fill * b_fill * times)
    return restore(arrays.astype(result, dtype), batch + rows + columns, lengths, out)
