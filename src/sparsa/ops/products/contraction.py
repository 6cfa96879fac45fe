"""The product of two operands over labelled axes, lowered to the product primitives.

A label that both operands have is a batch axis if it is in `out`, and is summed over if not. A
label that only one has must be in `out` or have length 1. No operand repeats a label, and equal
labels have equal lengths.
"""

import math
from typing import Any

import numpy as np

from sparsa import primitives, tuning
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes, sums, traits
from sparsa.dense.arrays import Array
from sparsa.host import memory
from sparsa.ops.convert import resplit, stored_in_full
from sparsa.ops.products.factors import (
    Factor,
    Labels,
    Matrices,
    among,
    arrange,
    as_factor,
    lengths_of,
    require_dense,
    restore,
    shape_of,
)
from sparsa.ops.products.filled import filled_spgemm, filled_spmm
from sparsa.ops.shape.transposing import transpose
from sparsa.primitives.layouts import Groups

ENTRY = object()  # the label of the first axis of `values`


def contract(a: Any, a_labels: Labels, b: Any, b_labels: Labels, out: Labels) -> Any:
    """The product of `a` and `b`, each sparse or dense, with the axes `out`."""
    if not isinstance(a, SparseTensor):
        if not isinstance(b, SparseTensor):
            return _dense_dense(a, a_labels, b, b_labels, out)
        a, a_labels, b, b_labels = b, b_labels, a, a_labels
    if isinstance(b, SparseTensor):
        return _sparse_sparse(a, a_labels, b, b_labels, out)
    summed = among(a_labels, b_labels, absent=out)
    if summed and a.fill_value == 0 and not among(a_labels[: a.sparse_ndim], summed):
        return _within_entries(a, a_labels, b, b_labels, out)
    product = _by_heads(a, a_labels, b, b_labels, out) if a.dense_shape else None
    return _sparse_dense(a, a_labels, b, b_labels, out) if product is None else product


def contract_at(
    a: Any, a_labels: Labels, b: Any, b_labels: Labels, mask: Pattern, out: Labels
) -> Array:
    """The values of `contract` at the entries of `mask`, whose axes are `out`. Fills must be 0."""
    if isinstance(a, SparseTensor) or isinstance(b, SparseTensor):
        if not isinstance(a, SparseTensor):  # the work is in proportion to the first one's entries
            a, a_labels, b, b_labels = b, b_labels, a, a_labels
        if not isinstance(b, SparseTensor):
            labels = among(out, a_labels, b_labels) + among(a_labels, b_labels, absent=out)
            labels += among(out, b_labels, absent=a_labels)
            b, b_labels = stored_in_full(arrange(b, b_labels, *zip(labels))), labels
        left, right = as_factor(a, a_labels), as_factor(b, b_labels)
        layouts = Matrices(left, right, out, Factor(mask, None, out)).layouts
        x, y = arrays.promote(left.values, right.values)
        return primitives.masked_spgemm(layouts[0], x, layouts[1], y, layouts[2])
    a, b = arrays.promote(a, b)
    if 0 in a.shape or 0 in b.shape:
        return arrays.depending(arrays.full((mask.nnz,), 0, arrays.dtype_of(a), a), a, b)
    rows, columns = among(out, a_labels), among(out, b_labels)
    inner = among(a_labels, b_labels, absent=out)
    layout = mask._layout(tuple(map(out.index, rows)), tuple(map(out.index, columns)))
    x, y = arrange(a, a_labels, rows, inner), arrange(b, b_labels, columns, inner)
    return primitives.sddmm(layout, x, y)


def contract_patterns(
    a: Pattern, a_labels: Labels, b: Pattern, b_labels: Labels, out: Labels
) -> Pattern:
    """The pattern that `contract` gives for tensors on `a` and `b`."""
    matrices = Matrices(Factor(a, None, a_labels), Factor(b, None, b_labels), out)
    product = primitives.spgemm_symbolic(*matrices.layouts[:2])
    return matrices.pattern(product, out)[0]


@np.errstate(all="ignore")
def _dense_dense(x: Array, x_labels: Labels, y: Array, y_labels: Labels, out: Labels) -> Array:
    lengths = lengths_of(x, x_labels, y, y_labels)
    batch, inner = among(out, x_labels, y_labels), among(x_labels, y_labels, absent=out)
    rows, columns = among(out, absent=y_labels), among(out, absent=x_labels)
    x, y = arrays.promote(x, y)
    dtype, shape = arrays.dtype_of(x), shape_of(out, lengths)
    if not traits.has_matmul(x):
        return _sparse_dense(stored_in_full(x), x_labels, y, y_labels, out)
    require_dense(shape, dtype)
    x, y = arrange(x, x_labels, batch, rows, inner), arrange(y, y_labels, batch, inner, columns)
    x, y = (arrays.astype(z, dtypes.accumulator(dtype)) for z in (x, y))
    # With nothing to sum over, a matrix product would still make one call for each batch.
    product = arrays.apply(np.multiply, x, y) if x.shape[2] == 1 else sums.matmul(x, y)
    return restore(arrays.astype(product, dtype), batch + rows + columns, lengths, out)


def _sparse_dense(
    a: SparseTensor, a_labels: Labels, x: Array, x_labels: Labels, out: Labels
) -> Array:
    lengths = lengths_of(a, a_labels, x, x_labels)
    shape = shape_of(out, lengths)
    if a.fill_value == 0 and math.prod(x.shape) + math.prod(shape) < a._storage.nnz_to_conjugate():
        # It is cheaper to conjugate the dense operand and the result than to copy the tensor.
        return arrays.conj(_sparse_dense(a.conj(), a_labels, arrays.conj(x), x_labels, out))
    factor = as_factor(a, a_labels)
    values, x = arrays.promote(factor.values, x)
    dtype = arrays.dtype_of(x)
    require_dense(shape, dtype)
    if 0 in shape or 0 in x.shape:
        return arrays.depending(arrays.full(shape, 0, dtype, x), values, x)

    batch = among(out, a_labels, x_labels)
    rows = batch + among(out, absent=x_labels)
    inner = batch + among(factor.labels, x_labels, absent=out)
    # Axes that only `x` has are the width of the SpMM if they end the result, and its stack if not.
    free = among(out, absent=a_labels)
    trailing = out[max(map(out.index, rows), default=-1) + 1 :]
    width = trailing if math.prod(shape_of(trailing, lengths)) > 1 else free
    stack = among(free, absent=width)
    layout, x = factor.layout(rows, inner), arrange(x, x_labels, stack, inner, width)
    if a.fill_value != 0:
        product = filled_spmm(layout, values, a.fill_value, x, math.prod(shape_of(batch, lengths)))
    else:
        product = primitives.spmm(layout, values, x, 1)
    return restore(product, stack + rows + width, lengths, out)


def _sparse_sparse(
    a: SparseTensor, a_labels: Labels, b: SparseTensor, b_labels: Labels, out: Labels
) -> SparseTensor:
    if a.fill_value != 0 or b.fill_value != 0:
        left, right = as_factor(a, a_labels), as_factor(b, b_labels)
        return stored_in_full(filled_spgemm(left, a.fill_value, right, b.fill_value, out))
    small, large = (a, b) if a.nnz < b.nnz else (b, a)
    if tuning.MIRROR_RATIO * small.nnz < large._storage.nnz_to_conjugate():
        # It is cheaper to conjugate the small operand and the result than to copy the large one.
        return _sparse_sparse(a.conj(), a_labels, b.conj(), b_labels, out).conj().copy()
    sparse = a_labels[: a.sparse_ndim] + b_labels[: b.sparse_ndim]
    dense = a_labels[a.sparse_ndim :] + b_labels[b.sparse_ndim :]
    if dense and not among(dense, sparse) and a.nnz and b.nnz:
        return _by_blocks(a, a_labels, b, b_labels, out)
    left, right = as_factor(a, a_labels), as_factor(b, b_labels)
    matrices = Matrices(left, right, out)
    x, y = arrays.promote(left.values, right.values)
    product, values = primitives.spgemm(matrices.layouts[0], x, matrices.layouts[1], y)
    pattern, order = matrices.pattern(product, out)
    result = SparseTensor._from_parts(pattern, primitives.take(values, order))
    # Trailing axes that are dense wherever they occur are stored in full, so they stay dense.
    return resplit(result, max(map(out.index, among(out, sparse)), default=-1) + 1)


def _by_heads(
    a: SparseTensor, a_labels: Labels, x: Array, x_labels: Labels, out: Labels
) -> Array | None:
    """`_sparse_dense` as a multi-head SpMM, with a head for each position on the dense axes.

    Those axes then need no indices. But `x` is copied for the heads that it lacks, and the heads
    that `out` lacks are summed afterwards. The result is None if that would cost more than indices.
    """
    pattern, values = a._parts()
    sparse, heads = a_labels[: pattern.ndim], a_labels[pattern.ndim :]
    rows, inner, width = among(out, sparse), among(sparse, x_labels), among(out, absent=a_labels)
    lengths = lengths_of(a, a_labels, x, x_labels)
    n_rows, n_inner, n_heads, n_width = (
        math.prod(shape_of(group, lengths)) for group in (rows, inner, heads, width)
    )
    copied_rows = n_inner if among(heads, absent=x_labels) else 0
    summed_rows = n_rows if among(heads, absent=out) else 0
    costly = (copied_rows + summed_rows) * n_width > tuning.HEAD_COPIES * pattern.nnz
    if a.fill_value != 0 or 0 in lengths.values() or costly:
        return None
    values, x = arrays.promote(values, x)
    dtype, xp = arrays.dtype_of(x), arrays.namespace(x)
    memory.require(
        n_rows * n_heads * n_width * dtype.itemsize,
        f"a dense product of shape {shape_of(out, lengths)}",
    )
    inner = among(rows, inner) + among(inner, absent=rows)
    layout = Factor(pattern, None, sparse).layout(rows, inner)
    x = arrange(x, x_labels, inner, *(among((label,), x_labels) for label in heads), width)
    x = xp.reshape(
        xp.broadcast_to(x, (n_inner, *a.dense_shape, n_width)), (n_inner, n_heads, n_width)
    )
    summed = tuple(1 + heads.index(label) for label in among(heads, absent=out))
    exact = dtypes.accumulator(dtype) if summed else dtype
    values, x = (arrays.astype(z, exact) for z in (xp.reshape(values, (pattern.nnz, n_heads)), x))
    product = primitives.spmm(layout, values, x)
    if summed:
        product = sums.sum(xp.reshape(product, (n_rows, *a.dense_shape, n_width)), summed)
    return restore(arrays.astype(product, dtype), rows + among(heads, out) + width, lengths, out)


def _by_blocks(
    a: SparseTensor, a_labels: Labels, b: SparseTensor, b_labels: Labels, out: Labels
) -> SparseTensor:
    """A block SpGEMM, in which each pair of entries is a product of two dense blocks.

    No label may be sparse in one operand and dense in the other.
    """
    (left, x), (right, y) = a._parts(), b._parts()
    a_sparse, b_sparse = a_labels[: left.ndim], b_labels[: right.ndim]
    sparse, dense = among(out, a_sparse + b_sparse), among(out, absent=a_sparse + b_sparse)
    matrices = Matrices(Factor(left, None, a_sparse), Factor(right, None, b_sparse), sparse)
    first, second = matrices.layouts
    product = primitives.spgemm_symbolic(first, second)
    # Entry p of `first` meets entry q of `second`, and the pairs are sorted by their result.
    starts, stops = (primitives.take(z, first.indices) for z in (second.indptr, second.indptr[1:]))
    meetings, q = primitives.ranges(starts, stops - starts, second.nnz)
    p = primitives.csr_to_coo(meetings, len(q))
    places = primitives.locate(
        product,
        primitives.take(primitives.csr_to_coo(first.indptr, first.nnz), p),
        primitives.take(second.indices, q),
    )
    indptr, p, order = primitives.counting_sort(places, product.nnz, p)
    p, q = (
        z if side.order is None else primitives.take(side.order, z)
        for side, z in ((first, p), (second, primitives.take(q, order)))
    )
    x, y = arrays.promote(x, y)
    dtype, parts = arrays.dtype_of(x), []
    x, y = (arrays.astype(z, dtypes.accumulator(dtype)) for z in (x, y))
    block = math.prod(shape_of(dense, lengths_of(a, a_labels, b, b_labels)))
    memory.require(product.nnz * block * dtype.itemsize, f"a product of {product.nnz:,} blocks")
    size = len(p) * (block + math.prod(a.dense_shape) + math.prod(b.dense_shape))
    step = product.nnz * tuning.TEMPORARY_ELEMENTS // (size + 1) + 1
    for start in range(0, product.nnz or 1, step):
        edges = indptr[start : start + step + 1]
        low, high = int(edges[0]), int(edges[-1])
        terms = _dense_dense(
            *(primitives.take(x, p[low:high]), (ENTRY, *a_labels[left.ndim :])),
            *(primitives.take(y, q[low:high]), (ENTRY, *b_labels[right.ndim :])),
            (ENTRY, *dense),
        )
        parts.append(primitives.segment_sum(Groups(edges - low, None, high - low), terms))
    pattern, order = matrices.pattern(product, sparse)
    values = arrays.astype(primitives.take(arrays.namespace(x).concat(parts), order), dtype)
    return transpose(
        SparseTensor._from_parts(pattern, values), tuple(map((sparse + dense).index, out))
    )


def _within_entries(
    a: SparseTensor, a_labels: Labels, x: Array, x_labels: Labels, out: Labels
) -> SparseTensor:
    """A product that sums over dense axes only, and so works within each entry of `a`."""
    pattern, values = a._parts()
    sparse, entry = among(a_labels[: pattern.ndim], out), (ENTRY, *a_labels[pattern.ndim :])
    dense = among(out, absent=sparse)
    if batch := among(sparse, x_labels):
        # Each entry meets its own batch of `x`. Those are gathered a block at a time.
        others = among(x_labels, absent=batch)
        x = arrange(x, x_labels, batch, *((label,) for label in others))
        batch_ids = pattern._flat(tuple(map(a_labels.index, batch)))
        step = tuning.TEMPORARY_ELEMENTS // (math.prod(x.shape[1:]) + 1) + 1
        blocks = [slice(p, p + step) for p in range(0, pattern.nnz or 1, step)]
        parts = [
            _dense_dense(
                values[b],
                entry,
                primitives.take(x, batch_ids[b]),
                (ENTRY, *others),
                (ENTRY, *dense),
            )
            for b in blocks
        ]
        values = arrays.namespace(x).concat(parts)
    else:
        values = _dense_dense(values, entry, x, x_labels, (ENTRY, *dense))
    pattern = pattern._reshaped(pattern._lengths(tuple(map(a_labels.index, sparse))))
    return transpose(
        SparseTensor._from_parts(pattern, values), tuple(map((sparse + dense).index, out))
    )
