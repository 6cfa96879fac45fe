"""Joining tensors."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsa import arrays, dtypes, primitives
from sparsa.arrays import Array
from sparsa.axes import (
    Shape,
    as_axis,
    as_shape,
    broadcast_shapes,
    holding,
    replaced,
    unravel,
    with_rank,
)
from sparsa.ops import elementwise
from sparsa.ops.align import merge
from sparsa.ops.convert import astype, resplit, stored_in_full, to_dense
from sparsa.ops.operands import as_operand, together, values_of
from sparsa.ops.shape import broadcast_to, expand_dims, ravel, reshaped
from sparsa.pattern import Pattern, affordable
from sparsa.tensor import SparseTensor


def concatenate(
    arrays: Any, axis: int | None = 0, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    """Join tensors along an existing axis or, for None, after flattening them.

    The result is dense if any operand is. Otherwise it has as many sparse axes as the operand with
    the most. Where fills differ it takes the one that most absent positions have, and stores the
    other operands in full.

    Examples
    --------
    >>> concatenate([sparsa.eye(2), sparsa.eye(2, 1)], axis=1).coords.tolist()
    [[0, 0, 1], [0, 2, 1]]
    """
    operands = _operands(arrays, "concatenate")
    if axis is None:
        operands = [ravel(x) if _is_sparse(x) else _reshape(x, (-1,)) for x in operands]
    return _concatenate(operands, 0 if axis is None else axis, dtype, casting, "concatenate")


def stack(arrays: Any, axis: int = 0, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    """Join tensors of one shape along a new axis. See `concatenate` for the kind of result."""
    operands = _operands(arrays, "stack")
    shape = tuple(operands[0].shape)
    for k, x in enumerate(operands):
        if tuple(x.shape) != shape:
            raise ValueError(f"stack: operand {k} has shape {x.shape}, but operand 0 has {shape}")
    axis = as_axis(axis, len(shape) + 1, "stack")
    shape = (*shape[:axis], 1, *shape[axis:])
    operands = [expand_dims(x, axis) if _is_sparse(x) else _reshape(x, shape) for x in operands]
    return _concatenate(operands, axis, dtype, casting, "stack")


def hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    """`concatenate` along the second axis, or along the only one of vectors."""
    operands = [at_least(x, 1) for x in _operands(tup, "hstack")]
    return _concatenate(operands, int(operands[0].ndim > 1), dtype, casting, "hstack")


def vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    """`concatenate` along the first axis, where a vector counts as one row."""
    operands = [at_least(x, 2) for x in _operands(tup, "vstack")]
    return _concatenate(operands, 0, dtype, casting, "vstack")


def block_diag(*arrs: Any) -> SparseTensor:
    """A sparse matrix with these blocks along its diagonal, and fill 0.

    The blocks are given one by one or as one list. A vector counts as one row, and axes before the
    last two are broadcast. Blocks that are dense or have another fill are stored in full.

    Examples
    --------
    >>> block_diag(sparsa.eye(1), [[2, 3]]).to_dense()
    array([[1., 0., 0.],
           [0., 2., 3.]])
    """
    given = arrs[0] if len(arrs) == 1 and isinstance(arrs[0], list | tuple) else arrs
    blocks = [at_least(x, 2) for x in _operands(given, "block_diag")]
    blocks = [x if _is_sparse(x) else stored_in_full(x) for x in blocks]
    batch = broadcast_shapes([x.shape[:-2] for x in blocks], "block_diag")
    dtype = _common_dtype(blocks, None, "same_kind", "block_diag")
    height, width = (sum(x.shape[axis] for x in blocks) for axis in (-2, -1))
    ndim = len(as_shape((*batch, height, width), "block_diag"))
    strips, before = [], 0
    for block in blocks:
        if block.shape[:-2] != batch:
            block = broadcast_to(block, batch + block.shape[-2:])
        block = with_fill(resplit(astype(block, dtype, copy=False), ndim), 0, "block_diag")
        pattern, values = block.parts()
        strips.append(SparseTensor.of(pattern.embedded(ndim - 1, before, width), values))
        before += block.shape[-1]
    return joined(strips, ndim - 2, 0, "block_diag")


def kron(a: Any, b: Any) -> Any:
    """The Kronecker product: a block `a[i, j] * b` for each element of `a`.

    As with `*`, the result is sparse if both operands are or if a sparse one has fill 0.

    Examples
    --------
    >>> kron(sparsa.eye(2), [1, 2]).to_dense()
    array([[1., 2., 0., 0.],
           [0., 0., 1., 2.]])
    """
    a, b = together([as_operand(a, "kron"), as_operand(b, "kron")], "kron")
    ndim = max(a.ndim, b.ndim)
    pairs = list(zip(with_rank(a.shape, ndim), with_rank(b.shape, ndim), strict=True))
    shape = as_shape([m * n for m, n in pairs], "kron")
    if not (a.ndim and b.ndim):
        return elementwise.call(np.multiply, a, b)
    if _is_plain_matrix(a) and _is_plain_matrix(b):
        nnz = a.nnz * b.nnz
        if affordable(shape[0] + a.nnz * b.shape[0], nnz):
            primitives.require(nnz * (16 + 3 * b.dtype.itemsize), f"kron: {nnz:,} entries")
            return _matrix_kron(a, b, shape)
    a, b = _spaced(a, [(m, 1) for m, _ in pairs]), _spaced(b, [(1, n) for _, n in pairs])
    product = elementwise.call(np.multiply, a, b)
    if not _is_sparse(product):
        return _reshape(product, shape)
    return reshaped(product, shape, ndim - len(product.dense_shape) // 2)


def joined(parts: Sequence[SparseTensor], axis: int, fill: Any, operation: str) -> SparseTensor:
    """`concatenate` for tensors that fit together and have one dtype, giving this `fill`."""
    split = max(part.sparse_ndim for part in parts)
    patterns, values = zip(
        *(with_fill(resplit(part, split), fill, operation).parts() for part in parts), strict=True
    )
    xp, itemsize = arrays.namespace(values[0]), parts[0].dtype.itemsize
    if axis < split:
        nnz = sum(pattern.nnz for pattern in patterns)
        size = nnz * (math.prod(values[0].shape[1:]) * itemsize + 4)
        primitives.require(size, f"{operation}: {nnz:,} entries")
        return SparseTensor.of(*_interleaved(patterns, values, axis), fill)
    union = patterns[0]
    for pattern in patterns[1:]:
        union = merge(union, pattern, union=True)[0]
    size = union.nnz * sum(math.prod(x.shape[1:]) for x in values) * itemsize
    primitives.require(size, f"{operation}: {union.nnz:,} entries")
    spread = [
        primitives.take(x, merge(union, pattern, union=True)[2], fill)
        for pattern, x in zip(patterns, values, strict=True)
    ]
    return SparseTensor.of(union, xp.concat(spread, axis=axis - split + 1), fill)


def with_fill(a: SparseTensor, fill: Any, operation: str) -> SparseTensor:
    """The same elements under another `fill`, which means storing all of them."""
    if same_fill(a.fill_value, fill):
        return a
    if not a.size:
        return SparseTensor.of(*a.parts(), fill)
    size = a.size * a.dtype.itemsize + 4 * math.prod(a.shape[: a.sparse_ndim])
    primitives.require(size, f"{operation}: storing shape {a.shape}, whose fill is {a.fill_value},")
    pattern, _ = stored_in_full(
        arrays.full(a.pattern.shape, 0, np.dtype(bool), a.pattern.sample)
    ).parts()
    return SparseTensor.of(pattern, _reshape(to_dense(a), (pattern.nnz, *a.dense_shape)), fill)


def same_fill(x: Any, y: Any) -> bool:
    """Whether two fills read the same, as NaNs do."""
    return bool(x == y or (x != x and y != y))


def at_least(x: Any, ndim: int) -> Any:
    """`x`, sparse or dense, with leading axes of length 1 until it has `ndim`."""
    if x.ndim >= ndim:
        return x
    if _is_sparse(x):
        return expand_dims(x, tuple(range(ndim - x.ndim)))
    return _reshape(x, with_rank(x.shape, ndim))


def _is_sparse(x: Any) -> bool:
    return isinstance(x, SparseTensor)


def _reshape(x: Array, shape: Shape) -> Array:
    return arrays.namespace(x).reshape(x, shape)


def _is_plain_matrix(x: Any) -> bool:
    return _is_sparse(x) and x.ndim == x.sparse_ndim == 2 and x.fill_value == 0 and x.nnz > 0


def _matrix_kron(a: SparseTensor, b: SparseTensor, shape: Shape) -> SparseTensor:
    """Row `(i, k)` holds row `k` of `b` once for each entry in row `i` of `a`, in order."""
    (left, x), (right, y) = a.parts(), b.parts()

    def entries(pattern: Pattern, rows: Array) -> tuple[Array, Array]:
        indptr = pattern.indptr
        starts, counts = (primitives.take(z, rows) for z in (indptr, indptr[1:] - indptr[:-1]))
        return primitives.ranges(starts, counts, pattern.nnz)

    i, k = unravel(arrays.arange(shape[0], left.sample), (a.shape[0], b.shape[0]))
    blocks, p = entries(left, i)
    runs, q = entries(right, primitives.take(k, primitives.expand(blocks, len(p))))
    p = primitives.take(p, primitives.expand(runs, len(q)))
    indices = primitives.take(holding(left.indices, shape[1]) * b.shape[1], p)
    indices += primitives.take(right.indices, q)
    values = arrays.apply(np.multiply, primitives.take(x, p), primitives.take(y, q))
    return SparseTensor.of(Pattern.of_rows(primitives.take(runs, blocks), indices, shape), values)


def _spaced(x: Any, pairs: list[tuple[int, int]]) -> Any:
    """`x` with a pair of axes, one of them of length 1, for each of its own."""
    shape = tuple(itertools.chain.from_iterable(pairs))
    if _is_sparse(x):
        return reshaped(x, shape, len(shape) - 2 * len(x.dense_shape))
    return _reshape(x, shape)


def _operands(given: Any, operation: str) -> list[Any]:
    """The members of a sequence. Plain numbers do not make a result dense, so they turn sparse."""
    if not hasattr(given, "__getitem__"):
        raise TypeError(f"{operation}: expected a sequence of arrays, not {type(given).__name__}")
    operands = [as_operand(x, operation) for x in given]
    if not operands:
        raise ValueError(f"{operation}: there must be at least one array")
    if any(map(_is_sparse, operands)):
        operands = [stored_in_full(x) if arrays.is_number(x) else x for x in operands]
    return together(operands, operation)


def _common_dtype(operands: Sequence[Any], dtype: Any, casting: Any, operation: str) -> np.dtype:
    if dtype is None:
        return arrays.common_dtype([*map(values_of, operands)], operation)
    dtype = dtypes.supported(dtype, operation)
    for own in {arrays.dtype_of(x) for x in operands}:
        if not np.can_cast(own, dtype, casting):
            raise TypeError(f"{operation}: cannot cast {own} to {dtype} by the rule {casting!r}")
    return dtype


def _concatenate(operands: list[Any], axis: Any, dtype: Any, casting: Any, operation: str) -> Any:
    first = tuple(operands[0].shape)
    if not first:
        raise ValueError(f"{operation}: arrays without axes cannot be joined; use stack")
    axis = as_axis(axis, len(first), operation)
    for k, x in enumerate(operands):
        if x.ndim != len(first) or replaced(tuple(x.shape), axis, first[axis]) != first:
            raise ValueError(
                f"{operation}: operand {k} has shape {tuple(x.shape)} and operand 0 has {first}, "
                f"but they may differ only on axis {axis}"
            )
    shape = as_shape(replaced(first, axis, sum(x.shape[axis] for x in operands)), operation)
    dtype = _common_dtype(operands, dtype, casting, operation)
    if not all(map(_is_sparse, operands)):
        primitives.require(2 * math.prod(shape) * dtype.itemsize, f"{operation}: shape {shape}")
        dense = arrays.unify(*(arrays.astype(to_dense(x), dtype) for x in operands))
        return arrays.namespace(dense[0]).concat(dense, axis=axis)
    parts = [x if x.fill_value.dtype == dtype else astype(x, dtype) for x in operands]
    return joined(parts, axis, _commonest_fill(parts), operation)


def _commonest_fill(parts: Sequence[SparseTensor]) -> Any:
    if all(part.fill_value == parts[0].fill_value for part in parts[1:]):
        return parts[0].fill_value
    absent: dict[Any, int] = {}
    for part in parts:
        fill = part.fill_value
        key = fill if fill == fill else None
        absent[key] = absent.get(key, 0) + part.size - part.nnz * math.prod(part.dense_shape)
    best = max(absent, key=absent.__getitem__)
    return (
        next(x.fill_value for x in parts if x.fill_value != x.fill_value) if best is None else best
    )


def _interleaved(
    patterns: Sequence[Pattern], values: Sequence[Array], axis: int
) -> tuple[Pattern, Array]:
    """Operands joined on a sparse axis: at each position before it, they follow one another."""
    *offsets, length = itertools.accumulate((p.shape[axis] for p in patterns), initial=0)
    shape, nnz = replaced(patterns[0].shape, axis, length), sum(p.nnz for p in patterns)
    last, outer = len(shape) - 1, math.prod(shape[:axis])
    runs = None
    if outer != 1 and affordable(outer * len(patterns), nnz):
        runs = [pattern.starts(axis) for pattern in patterns]

    def column(k: int) -> Array:
        parts = [pattern.column(k) for pattern in patterns]
        return primitives.interleave(parts, runs, offsets if k == axis else None, shape[k] - 1)

    moved = primitives.interleave(values, runs)
    if outer != 1 and runs is None:
        pattern, order = Pattern.of_entries([*map(column, range(len(shape)))], shape, nnz)
        return pattern, primitives.take(moved, order)
    if not all(pattern.has_rows for pattern in patterns) or 0 in shape:
        return Pattern.of_sorted([*map(column, range(len(shape)))], shape), moved
    indptrs, xp = [p.matrix.indptr for p in patterns], arrays.namespace(patterns[0].sample)
    indptrs = [arrays.astype(indptr, dtypes.index_dtype(nnz)) for indptr in indptrs]
    if axis == last:
        indptr = sum(indptrs[1:], indptrs[0])
    elif runs is None:
        bases = list(itertools.accumulate((p.nnz for p in patterns), initial=0))
        ends = [indptrs[0][:1], *(indptr[1:] for indptr in indptrs)]
        indptr = primitives.interleave(ends, None, [0, *bases[:-1]], nnz)
    else:
        counts = xp.concat([_reshape(x[1:] - x[:-1], (outer, -1)) for x in indptrs], axis=1)
        indptr = xp.cumulative_sum(_reshape(counts, (-1,)), include_initial=True)
    return Pattern.of_rows(indptr, column(last), shape), moved
