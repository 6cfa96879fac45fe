"""Joining tensors."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsa import primitives
from sparsa.core.axes import as_axis, as_shape, broadcast_shapes
from sparsa.core.pattern import Pattern, is_hypersparse
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes, traits
from sparsa.dense.arrays import Array
from sparsa.host import memory
from sparsa.ops.align.patterns import merge
from sparsa.ops.casting import cast, check_cast
from sparsa.ops.convert import resplit, stored_in_full, with_fill
from sparsa.ops.create import without_entries
from sparsa.ops.operands import as_operand, is_sparse, same_fill, together, values_of
from sparsa.ops.outputs import deliver
from sparsa.ops.shape.reshaping import at_least, broadcast_to, expanded, ravel, reshaped, with_depth
from sparsa.ops.views import as_copy

__all__ = ["block", "block_diag", "concatenate", "hstack", "stack", "vstack"]


def concatenate(
    arrays: Any,
    axis: int | None = 0,
    out: Any = None,
    *,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> SparseTensor | Array:
    """Join tensors along an existing axis.

    Parameters
    ----------
    arrays : sequence of SparseTensor or array_like
        Their shapes may differ only on `axis`.
    axis : int or None, default 0
        The axis to join along. None flattens the operands first.
    out : SparseTensor or array, optional
        Where to write the result.
    dtype : dtype, optional
        By default, the common dtype of the operands. It cannot be combined with `out`.
    casting : str, default "same_kind"
        NumPy's rule for which casts to `dtype` or to `out` are allowed.

    Returns
    -------
    SparseTensor or array
        The result is sparse if any operand is, with as many sparse axes as the operand that has the
        most. Its fill value is the one that covers the most absent positions. Dense operands, and
        those with another fill value, are stored in full.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.concatenate([sparsa.eye(2), sparsa.eye(2, 1)], axis=1).to_dense()
    array([[1., 0., 1.],
           [0., 1., 0.]])
    """
    operands = _operands(arrays, "concatenate")
    if axis is None:
        operands = [ravel(x) if is_sparse(x) else x.reshape((-1,)) for x in operands]
    return _concatenate(operands, 0 if axis is None else axis, dtype, casting, "concatenate", out)


def stack(
    arrays: Any, axis: int = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> SparseTensor | Array:
    """Join tensors along a new axis.

    Parameters
    ----------
    arrays : sequence of SparseTensor or array_like
        They must all have one shape.
    axis : int, default 0
        The place of the new axis in the result.
    out : SparseTensor or array, optional
        Where to write the result.
    dtype : dtype, optional
        By default, the common dtype of the operands. It cannot be combined with `out`.
    casting : str, default "same_kind"
        NumPy's rule for which casts to `dtype` or to `out` are allowed.

    Returns
    -------
    SparseTensor or array
        The result is sparse if any operand is. `concatenate` tells how its fill value is chosen.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.stack([sparsa.eye(3), sparsa.zeros((3, 3))]).shape
    (2, 3, 3)
    """
    operands = _operands(arrays, "stack")
    shape = tuple(operands[0].shape)
    for k, x in enumerate(operands):
        if tuple(x.shape) != shape:
            raise ValueError(f"stack: operand {k} has shape {x.shape}, but operand 0 has {shape}")
    axis = as_axis(axis, len(shape) + 1, "stack")
    stacked = as_shape((*shape[:axis], len(operands), *shape[axis:]), "stack")
    splits = [x.sparse_ndim if is_sparse(x) else 0 for x in operands]
    if out is None and axis < min(splits) and len(operands) * shape[axis] <= dtypes.INT64_MAX:
        # Splitting one axis of the result in two costs less than adding an axis to each operand.
        result = _concatenate(operands, axis, dtype, casting, "stack")
        return reshaped(result, stacked, max(splits) + 1)
    operands = [expanded(x, (axis,)) for x in operands]
    return _concatenate(operands, axis, dtype, casting, "stack", out)


def hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> SparseTensor | Array:
    """Join tensors along their second axis, or vectors along their only one.

    Parameters
    ----------
    tup : sequence of SparseTensor or array_like
        Their shapes may differ only on that axis.
    dtype : dtype, optional
        By default, the common dtype of the operands.
    casting : str, default "same_kind"
        NumPy's rule for which casts to `dtype` are allowed.

    Returns
    -------
    SparseTensor or array
        The result is sparse if any operand is. `concatenate` tells how its fill value is chosen.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.hstack([sparsa.eye(2), sparsa.zeros((2, 3))]).shape
    (2, 5)
    """
    operands = [at_least(x, 1) for x in _operands(tup, "hstack")]
    return _concatenate(operands, int(operands[0].ndim > 1), dtype, casting, "hstack")


def vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> SparseTensor | Array:
    """Join tensors along their first axis. A vector counts as one row.

    Parameters
    ----------
    tup : sequence of SparseTensor or array_like
        Their shapes may differ only on the first axis.
    dtype : dtype, optional
        By default, the common dtype of the operands.
    casting : str, default "same_kind"
        NumPy's rule for which casts to `dtype` are allowed.

    Returns
    -------
    SparseTensor or array
        The result is sparse if any operand is. `concatenate` tells how its fill value is chosen.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.vstack([sparsa.eye(1, 2), [3, 4]]).to_dense()
    array([[1., 0.],
           [3., 4.]])
    """
    operands = [at_least(x, 2) for x in _operands(tup, "vstack")]
    return _concatenate(operands, 0, dtype, casting, "vstack")


def dstack(tup: Any) -> SparseTensor | Array:
    """`concatenate` along the third axis, where a matrix counts as one layer."""
    operands = [with_depth(x) for x in _operands(tup, "dstack")]
    return _concatenate(operands, 2, None, "same_kind", "dstack")


def column_stack(tup: Any) -> SparseTensor | Array:
    """`concatenate` along the second axis, where a vector counts as one column."""
    parts = _operands(tup, "column_stack")
    operands = [x if x.ndim > 1 else expanded(at_least(x, 1), (1,)) for x in parts]
    return _concatenate(operands, 1, None, "same_kind", "column_stack")


def append(arr: Any, values: Any, axis: int | None = None) -> SparseTensor | Array:
    """`concatenate` of two operands, which by default are flattened."""
    return concatenate([arr, values], axis)


def block(arrays: Any) -> SparseTensor | Array:
    """Assemble a tensor from nested lists of blocks.

    Parameters
    ----------
    arrays : nested lists of SparseTensor, array, number or None
        The innermost lists are joined along the last axis, the lists around them along the axis
        before it, and so on. In a regular grid, None stands for a block of zeros that stores
        nothing.

    Returns
    -------
    SparseTensor or array
        The result is sparse if any block is. `concatenate` tells how its fill value is chosen.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.block([[sparsa.eye(2), None], [None, 5]]).to_dense()
    array([[1., 0., 0.],
           [0., 1., 0.],
           [0., 0., 5.]])
    """
    level, counts = [arrays], []
    while any(isinstance(x, list | tuple) for x in level):
        if any(isinstance(x, tuple) for x in level):
            raise TypeError("block: blocks are arranged in lists, not in tuples")
        if not all(isinstance(x, list) and x for x in level):
            raise ValueError("block: the lists must be nested to one depth, and none may be empty")
        counts.append([*map(len, level)])
        level = [x for members in level for x in members]
    present = _operands([x for x in level if x is not None], "block")
    ndim = max(len(counts), *(x.ndim for x in present))
    blocks = iter([at_least(x, ndim) for x in present])
    level = [None if x is None else next(blocks) for x in level]
    if len(present) < len(level):
        level = _with_empty_blocks(level, counts)
    for axis, lengths in enumerate(reversed(counts), 1):
        edges = itertools.pairwise(itertools.accumulate(lengths, initial=0))
        level = [_concatenate(level[i:j], -axis, None, "same_kind", "block") for i, j in edges]
    return level[0] if counts else _copy(level[0])


def _with_empty_blocks(blocks: list[Any], counts: list[list[int]]) -> list[Any]:
    """Replace each None in `blocks` by an empty tensor, whose shape comes from those in line."""
    if any(len(set(lengths)) > 1 for lengths in counts):
        raise ValueError("block: None needs a regular grid, but the lists differ in length")
    places = list(np.ndindex(*[lengths[0] for lengths in counts]))
    present = [(place, x) for place, x in zip(places, blocks, strict=True) if x is not None]
    first, depth = present[0][1], len(counts)
    leading = tuple(first.shape[:-depth])
    lengths = {(k, i): x.shape[k - depth] for place, x in present for k, i in enumerate(place)}
    split = max((x.sparse_ndim for _, x in present if is_sparse(x)), default=first.ndim)

    def empty(place: tuple[int, ...]) -> SparseTensor:
        if not lengths.keys() >= set(enumerate(place)):
            raise ValueError(f"block: no block in line with the None at {place} gives its shape")
        shape = leading + tuple(lengths[key] for key in enumerate(place))
        values = arrays.full((0, *shape[split:]), 0, arrays.dtype_of(first), values_of(first))
        return without_entries(values, shape)

    return [empty(place) if x is None else x for place, x in zip(places, blocks, strict=True)]


def block_diag(*arrs: Any) -> SparseTensor:
    """Make a block diagonal matrix.

    Parameters
    ----------
    *arrs : SparseTensor or array_like, shape (..., rows, columns)
        The blocks, one by one or as one list. A vector counts as one row, and the leading axes are
        broadcast.

    Returns
    -------
    SparseTensor, shape (..., sum of rows, sum of columns)
        Its fill value is 0. Blocks that are dense or have another fill value are stored in full.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.block_diag(sparsa.eye(1), [[2, 3]]).to_dense()
    array([[1., 0., 0.],
           [0., 2., 3.]])
    """
    listed = arrs[0] if len(arrs) == 1 and isinstance(arrs[0], list | tuple) else arrs
    blocks = [at_least(x, 2) for x in _operands(listed, "block_diag")]
    blocks = [x if is_sparse(x) else stored_in_full(x) for x in blocks]
    batch = broadcast_shapes([x.shape[:-2] for x in blocks], "block_diag")
    dtype = _common_dtype(blocks, None, "same_kind", "block_diag")
    height, width = (sum(x.shape[axis] for x in blocks) for axis in (-2, -1))
    ndim = len(as_shape((*batch, height, width), "block_diag"))
    parts = []
    for block in blocks:
        if block.shape[:-2] != batch:
            block = broadcast_to(block, batch + block.shape[-2:])
        parts.append(resplit(cast(block, dtype), ndim))
    return joined(parts, ndim - 2, 0, "block_diag", diagonal=True)


def joined(
    parts: Sequence[SparseTensor], axis: int, fill: Any, operation: str, diagonal: bool = False
) -> SparseTensor:
    """`concatenate` for tensors of one dtype whose shapes are known to fit. The result has `fill`.

    With `diagonal`, the parts are also offset along the next axis, which must be sparse.
    """
    splits = [part.sparse_ndim for part in parts]
    split = max(splits)
    if min(splits) < split or {part.fill_value for part in parts} != {fill}:
        _require_storing([x for x in parts if not same_fill(x.fill_value, fill)], operation)
        parts = [with_fill(resplit(part, split), fill, operation) for part in parts]
    patterns, values = zip(*[part._parts() for part in parts], strict=True)
    xp, itemsize = arrays.namespace(values[0]), parts[0].itemsize
    if axis < split:
        nnz = sum(map(len, values))
        size = nnz * (math.prod(values[0].shape[1:]) * itemsize + 4)
        memory.require(size, f"{operation}: {nnz:,} entries")
        pattern, order = _interleaved(patterns, range(axis, axis + 1 + diagonal))
        return SparseTensor._from_parts(
            pattern, primitives.take(primitives.concatenate(values), order), fill
        )
    union = patterns[0]
    for pattern in patterns[1:]:
        union = merge(union, pattern, union=True)[0]
    size = union.nnz * sum(math.prod(x.shape[1:]) for x in values) * itemsize
    memory.require(size, f"{operation}: {union.nnz:,} entries")
    spread = [
        primitives.take(x, merge(union, pattern, union=True)[2], fill)
        for pattern, x in zip(patterns, values, strict=True)
    ]
    return SparseTensor._from_parts(union, xp.concat(spread, axis=axis - split + 1), fill)


def _require_storing(operands: Sequence[Any], operation: str) -> None:
    """Check that there is memory to store `operands` in full twice: alone, and in the result."""
    sizes = [(math.prod(x.shape), arrays.dtype_of(x).itemsize) for x in operands]
    size = sum(2 * count * (itemsize + 4) for count, itemsize in sizes)
    memory.require(size, f"{operation}: storing dense operands, or those with another fill,")


def _copy(x: Any) -> Any:
    return x.copy() if is_sparse(x) else arrays.copy(x)


def _operands(sequence: Any, operation: str) -> list[Any]:
    """The members of `sequence` as operands, all in one library."""
    if not hasattr(sequence, "__getitem__"):
        raise TypeError(
            f"{operation}: expected a sequence of arrays, not {type(sequence).__name__}"
        )
    operands = [as_operand(x, operation) for x in sequence]
    if not operands:
        raise ValueError(f"{operation}: there must be at least one array")
    if 0 < sum(map(is_sparse, operands)) < len(operands):
        like = values_of(next(filter(is_sparse, operands)))
        operands = [arrays.asarray_like(x, like) if arrays.is_number(x) else x for x in operands]
    return together(operands, operation)


def _common_dtype(operands: Sequence[Any], dtype: Any, casting: Any, operation: str) -> np.dtype:
    if dtype is None:
        return arrays.common_dtype([*map(values_of, operands)], operation)
    dtype = dtypes.supported(dtype, operation)
    for source in {arrays.dtype_of(x) for x in operands}:
        check_cast(source, dtype, casting, operation)
    return dtype


def _concatenate(
    operands: list[Any], axis: Any, dtype: Any, casting: Any, operation: str, out: Any = None
) -> Any:
    if out is not None and dtype is not None:
        raise TypeError(f"{operation}: give out or dtype, not both")
    if is_sparse(out) or traits.is_output(out):
        dtype = arrays.dtype_of(out)
    first = tuple(operands[0].shape)
    if not first:
        raise ValueError(f"{operation}: arrays without axes cannot be joined; use stack")
    axis = as_axis(axis, len(first), operation)
    shapes, before, after = [x.shape for x in operands], first[:axis], first[axis + 1 :]
    for k, other in enumerate(shapes):
        if len(other) != len(first) or other[:axis] != before or other[axis + 1 :] != after:
            raise ValueError(
                f"{operation}: operand {k} has shape {tuple(other)} and operand 0 has {first}, "
                f"but they may differ only on axis {axis}"
            )
    shape = as_shape((*before, sum([other[axis] for other in shapes]), *after), operation)
    dtype = _common_dtype(operands, dtype, casting, operation)
    operands = [cast(x, dtype) for x in operands]
    tensors = [x for x in operands if is_sparse(x)]
    if not tensors:
        memory.require(math.prod(shape) * dtype.itemsize, f"{operation}: shape {shape}")
        dense = arrays.unify(*operands)
        return deliver(arrays.namespace(dense[0]).concat(dense, axis=axis), out, operation)
    fill = _commonest_fill(tensors)
    if len(tensors) < len(operands):
        _require_storing([x for x in operands if not is_sparse(x)], operation)
        split = max(x.sparse_ndim for x in tensors)
        operands = [x if is_sparse(x) else stored_in_full(x, split, fill) for x in operands]
    result = joined(operands, axis, fill, operation)
    return deliver(as_copy(result, tensors[0]), out, operation)


def _commonest_fill(parts: Sequence[SparseTensor]) -> Any:
    """The fill value that covers the most absent elements. All NaNs count as one value."""
    if len({part.fill_value for part in parts}) == 1:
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


def _suit_rows(patterns: Sequence[Pattern]) -> bool:
    """Whether some of the `patterns` are in CSR form, and the others can afford that form."""
    others = [pattern for pattern in patterns if not pattern._is_csr]
    return len(others) < len(patterns) and all(pattern._has_indptr for pattern in others)


def _interleaved(patterns: Sequence[Pattern], axes: range) -> tuple[Pattern, Array | None]:
    """Concatenate `patterns` along the sparse `axes`.

    At each position of the axes before those, the entries of the patterns follow one another. Also
    returns where each entry is in the concatenation of the patterns' entries.
    """
    lengths, offsets = [*patterns[0].shape], {}
    for k in axes:
        *offsets[k], lengths[k] = itertools.accumulate([p.shape[k] for p in patterns], initial=0)
    *bases, nnz = itertools.accumulate([p.nnz for p in patterns], initial=0)
    shape, axis, last, order = tuple(lengths), axes[0], len(lengths) - 1, None
    outer = math.prod(shape[:axis])

    def column(k: int) -> Array:
        parts = [pattern._coordinate(k) for pattern in patterns]
        return primitives.take(primitives.concatenate(parts, offsets.get(k), shape[k] - 1), order)

    if outer > 1 and is_hypersparse(outer * len(patterns), nnz):
        return Pattern._from_coo([*map(column, range(last + 1))], shape, nnz)
    if outer > 1:
        edges = primitives.concatenate([p._starts(axis) for p in patterns], bases, nnz)
        edges = primitives.contiguous(edges.reshape((len(patterns), outer + 1)).T).ravel()
        starts = edges[: -len(patterns)]
        indptr, order = primitives.ranges(starts, edges[len(patterns) :] - starts, nnz)
        if axis == last:
            return Pattern._from_csr(indptr[:: len(patterns)], column(last), shape), order
    elif outer and axis < last and _suit_rows(patterns):
        first, *others = [pattern._csr.indptr for pattern in patterns]
        indptr = primitives.concatenate([first, *[x[1:] for x in others]], bases, nnz)
        return Pattern._from_csr(indptr, column(last), shape), None
    return Pattern._from_sorted_coo([*map(column, range(last + 1))], shape), order
