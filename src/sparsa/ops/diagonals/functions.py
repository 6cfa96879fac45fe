"""Diagonals and triangles."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from sparsa import arrays, primitives
from sparsa.arrays import Array
from sparsa.axes import Shape, as_axes, as_integer, as_shape, broadcasts_to, holding, replaced
from sparsa.ops.align.patterns import broadcast_pattern
from sparsa.ops.align.sampling import sample
from sparsa.ops.casting import as_assigned
from sparsa.ops.convert import asarray, filtered, resplit, stored_in_full, to_dense
from sparsa.ops.diagonals.banded import clamped, diagonal_coords, diagonal_length
from sparsa.ops.indexing.setitem import is_alone, overwritten
from sparsa.ops.operands import same_fill
from sparsa.ops.refilling import with_fill
from sparsa.ops.shape.reshaping import broadcast_to, moveaxis, nothing_stored
from sparsa.pattern import Pattern
from sparsa.tensor import SparseTensor


def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> SparseTensor:
    """The elements whose index on `axis2` is `offset` more than on `axis1`, along a new last axis.

    The result is sparse and has values of its own.

    Examples
    --------
    >>> import sparsa
    >>> diagonal(sparsa.asarray([[1, 2], [0, 0]])).to_dense()
    array([1, 0])
    """
    return _diagonal(asarray(a), offset, axis1, axis2, "diagonal")


def trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
) -> Any:
    """The `sum` along a `diagonal`."""
    line = _diagonal(asarray(a), offset, axis1, axis2, "trace")
    return line.sum(axis=-1 if line.ndim > 1 else None, dtype=dtype, out=out)


def diag(v: Any, k: int = 0) -> SparseTensor:
    """Diagonal `k` of a matrix, or the square matrix with fill 0 that has the vector `v` there."""
    a, k = asarray(v), as_integer(k, "k", "diag")
    if a.ndim == 2:
        return _diagonal(a, k, 0, 1, "diag")
    if a.ndim != 1:
        raise ValueError(f"diag: shape {a.shape} must have one or two axes")
    shape = as_shape((a.shape[0] + abs(k),) * 2, "diag")
    pattern, values = with_fill(resplit(a, 1), 0, "diag").parts()
    return SparseTensor.of(_laid_along(pattern, k, shape), arrays.copy(values))


def tril(m: Any, k: int = 0) -> SparseTensor:
    """`m` with zeros above diagonal `k` of its last two axes.

    The result has fill 0, so it stores the whole triangle of a tensor with another fill.

    Examples
    --------
    >>> import sparsa
    >>> tril(sparsa.asarray([[1, 2], [3, 4]]), -1).values
    array([3])
    """
    return _triangle(asarray(m), as_integer(k, "k", "tril"), True, "tril")


def triu(m: Any, k: int = 0) -> SparseTensor:
    """`m` with zeros below diagonal `k` of its last two axes. See `tril`."""
    return _triangle(asarray(m), as_integer(k, "k", "triu"), False, "triu")


def setdiag(a: SparseTensor, values: Any, k: int = 0) -> None:
    """Assign `values` to diagonal `k` of the last two axes of `a`. No other tensor changes.

    `values`, dense or sparse, is broadcast to the leading axes followed by the diagonal. One plain
    number that equals the fill removes the entries of the diagonal.

    Examples
    --------
    >>> import sparsa
    >>> a = sparsa.zeros((2, 3))
    >>> setdiag(a, [4, 5], 1)
    >>> a.to_dense()
    array([[0., 4., 0.],
           [0., 0., 5.]])
    """
    _check_target(a, "setdiag")
    alone = values is not a and is_alone(a)
    k = clamped(as_integer(k, "k", "setdiag"), *a.shape[-2:])
    shape = (*a.shape[:-2], diagonal_length(a.shape, k))
    source = as_assigned(values, arrays.dtype_of(a), "setdiag")
    if not broadcasts_to(source.shape, shape):
        raise ValueError(
            f"setdiag: values has shape {tuple(source.shape)}, but the diagonal has shape {shape}"
        )
    if arrays.is_number(source):
        source = nothing_stored(a, shape, len(shape), source[()])
    else:
        source = source if isinstance(source, SparseTensor) else stored_in_full(source)
        source = resplit(broadcast_to(source, shape), len(shape))
    pattern, new = with_fill(source, a.fill_value, "setdiag").parts()

    def elsewhere(own: Pattern) -> Array:
        return _compared(own, a.ndim - 2, a.ndim - 1, operator.ne, k)

    whole = pattern.nnz == math.prod(shape)
    _overwrite(a, _laid_along(pattern, k, a.shape), new, None if whole else elsewhere, alone)


def fill_diagonal(a: SparseTensor, val: Any, wrap: bool = False) -> None:
    """Assign `val`, flattened and repeated as needed, where all indices of `a` are equal.

    With `wrap`, the diagonal of a tall matrix starts again after a row's gap. As with `setdiag`,
    no other tensor changes, and one plain number that equals the fill removes entries.
    """
    _check_target(a, "fill_diagonal")
    alone = is_alone(a)
    if a.ndim > 2 and len(set(a.shape)) > 1:
        raise ValueError(f"fill_diagonal: the axes of shape {a.shape} must have one length")
    source, n = to_dense(as_assigned(val, arrays.dtype_of(a), "fill_diagonal")), a.shape[-1]
    if not a.size or 0 in source.shape:
        return
    wrap = wrap and a.shape[0] > n
    count = -(-a.size // (n + 1)) if wrap else min(a.shape)
    if arrays.is_number(source) and same_fill(source[()], a.fill_value):
        count = 0
    primitives.require(count * (8 * a.ndim + a.dtype.itemsize), f"fill_diagonal: {count:,} entries")
    steps = arrays.wide(arrays.arange(count, a.storage.pattern.sample))
    columns = [steps + steps // n, steps % n] if wrap else [steps] * a.ndim
    source = arrays.namespace(source).reshape(source, (-1,))

    def elsewhere(pattern: Pattern) -> Array:
        first, *others = pattern.columns
        first = holding(first, n + 1) % (n + 1) if wrap else first
        return functools.reduce(operator.or_, [first != other for other in others])

    new = primitives.take(source, steps % len(source))
    _overwrite(a, Pattern.of_sorted(columns, a.shape), new, None if count else elsewhere, alone)


def _compared(pattern: Pattern, axis1: int, axis2: int, relation: Any, k: int) -> Array:
    """For each entry, whether the diagonal that it lies on has that `relation` to `k`."""
    i, j = pattern.column(axis1), pattern.column(axis2)
    return arrays.evaluate(_relate, i, j, relation, k) if k else arrays.evaluate(relation, j, i)


def _relate(i: Array, j: Array, relation: Any, k: int) -> Array:
    return relation(j - i, k)


def _laid_along(line: Pattern, k: int, shape: Shape) -> Pattern:
    """The pattern in `shape` that has the last axis of `line` as diagonal `k` of its last two."""
    *leading, steps = line.columns
    return Pattern.of_sorted([*leading, *diagonal_coords(steps, k, shape[-2:])], shape)


def _diagonal(a: SparseTensor, offset: Any, axis1: Any, axis2: Any, operation: str) -> SparseTensor:
    if a.ndim < 2:
        raise ValueError(f"{operation}: shape {a.shape} has fewer than two axes")
    i, j = as_axes((axis1, axis2), a.ndim, operation)
    k = clamped(as_integer(offset, "offset", operation), a.shape[i], a.shape[j])
    if i > j:
        i, j, k = j, i, -k
    if a.storage.transposed and i == a.ndim - 2:
        a, k = a.mT, -k
    if i >= a.sparse_ndim:
        pattern, values = a.parts()
        xp, places = arrays.namespace(values), (i - pattern.ndim + 1, j - pattern.ndim + 1)
        values = xp.linalg.diagonal(xp.moveaxis(values, places, (-2, -1)), offset=k)
        return SparseTensor.of(pattern, arrays.copy(values), a.fill_value)
    pattern, values = resplit(a, max(a.sparse_ndim, j + 1)).parts()
    on_line, kept = pattern.derived(("diagonal", i, j, k), lambda: _entries_on(pattern, i, j, k))
    line = SparseTensor.of(on_line, primitives.take(values, kept), a.fill_value)
    return line if i == line.ndim - 1 else moveaxis(line, i, -1)


def _entries_on(pattern: Pattern, i: int, j: int, k: int) -> tuple[Pattern, Array]:
    """The pattern of diagonal `k`, on axis `i` and without the later axis `j`, and its entries."""
    length = diagonal_length(pattern.lengths((i, j)), k)
    if pattern.ndim == 2 and length < pattern.nnz and (matrix := pattern.rows):
        wanted = diagonal_coords(arrays.arange(length, pattern.sample), k, pattern.shape)
        found = primitives.locate(matrix, *wanted)
        columns = [primitives.nonzero(found >= 0)]
        kept = primitives.take(found, columns[0])
    else:
        kept = primitives.nonzero(_compared(pattern, i, j, operator.eq, k))
        sources = [j if axis == i and k < 0 else axis for axis in range(pattern.ndim) if axis != j]
        columns = [primitives.take(pattern.column(axis), kept) for axis in sources]
    shape = replaced(pattern.shape[:j], i, length) + pattern.shape[j + 1 :]
    return Pattern.of_sorted(columns, shape), kept


def _triangle(a: SparseTensor, k: int, lower: bool, operation: str) -> SparseTensor:
    if not a.ndim:
        raise TypeError(f"{operation}: the tensor has no axes")
    if a.ndim == 1:
        a = broadcast_to(a, a.shape * 2)
    k = clamped(k, *a.shape[-2:])
    if a.fill_value != 0:
        pattern = _whole_triangle(a, k, lower, operation)
        return SparseTensor.of(pattern, arrays.copy(sample(a, pattern, a.ndim)))
    if len(a.dense_shape) >= 2:
        pattern, values = a.parts()
        return SparseTensor.of(pattern, getattr(arrays.namespace(values), operation)(values, k=k))
    pattern, values = resplit(a, a.ndim).parts()
    chosen = _compared(pattern, a.ndim - 2, a.ndim - 1, operator.le if lower else operator.ge, k)
    return SparseTensor.of(*filtered(pattern, values, chosen))


def _whole_triangle(a: SparseTensor, k: int, lower: bool, operation: str) -> Pattern:
    """Every position of a triangle of `a`."""
    height, width = a.shape[-2:]
    first, stop = (max(-k, 0), height) if lower else (0, min(height, width - k))
    count = stop - first if a.size else 0
    # At least half of the box that the occupied rows span is in the triangle.
    span = min(width, height + k) if lower else width - max(k, 0)
    nnz = math.prod(a.shape[:-2]) * count * span // 2
    primitives.require(nnz * (8 + a.dtype.itemsize), f"{operation}: a fill of {a.fill_value}")
    rows = arrays.wide(arrays.arange(count, a.storage.pattern.sample)) + first
    xp = arrays.namespace(rows)
    edges = xp.clip(rows + k, 0, max(width - 1, 0))
    starts, counts = (edges * 0, edges + 1) if lower else (edges, width - edges)
    indptr, columns = primitives.ranges(starts, counts, width)
    rows = primitives.take(rows, primitives.expand(indptr, len(columns)))
    return broadcast_pattern(Pattern.of_sorted([rows, columns], (height, width)), a.shape)[0]


def _check_target(a: Any, operation: str) -> None:
    if not isinstance(a, SparseTensor):
        raise TypeError(f"{operation}: expected a SparseTensor, not {type(a).__name__}")
    if a.ndim < 2:
        raise ValueError(f"{operation}: shape {a.shape} has fewer than two axes")


def _overwrite(
    a: SparseTensor,
    pattern: Pattern,
    new: Array,
    elsewhere: Callable[[Pattern], Array] | None,
    alone: bool,
) -> None:
    """Put the values `new` on `pattern`, after dropping what `elsewhere`, if given, leaves out."""
    own, values = resplit(a, a.ndim).parts()
    if elsewhere is not None:
        own, kept = own.subset(elsewhere(own))
        values = primitives.take(values, kept)
        del kept
    result = SparseTensor.of(*overwritten(own, values, pattern, new, alone), a.fill_value)
    a.rebind(resplit(result, a.sparse_ndim))
