"""The storage schemes of other libraries and their files: columns, blocks, diagonals and GCXS."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsa import primitives
from sparsa.core.axes import Shape, as_integers, shifted, unravel
from sparsa.core.pattern import Pattern, is_hypersparse
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.ops.convert import resplit
from sparsa.ops.create import from_coords, from_entries, from_rows
from sparsa.ops.shape.transposing import transpose


def from_blocks(
    indptr: Any, indices: Any, values: Array, shape: Shape, operation: str
) -> SparseTensor:
    """A matrix from BSR: compressed rows whose `values` are dense blocks."""
    block = values.shape[1:]
    if len(shape) != 2 or len(block) != 2 or 0 in block or any(np.remainder(shape, block)):
        raise ValueError(f"{operation}: blocks of shape {block} do not tile shape {shape}")
    grid = shape[0] // block[0], shape[1] // block[1], *block
    return unblocked(from_rows(indptr, indices, values, grid, operation))


def from_compressed_axes(
    indptr: Any, indices: Any, values: Array, shape: Shape, axes: Sequence[int], operation: str
) -> SparseTensor:
    """A tensor from GCXS: a CSR matrix whose rows run over `axes`, and columns over the others."""
    order = [*axes, *(axis for axis in range(len(shape)) if axis not in axes)]
    if len(order) != len(shape):
        raise ValueError(f"{operation}: compressed_axes is {axes}, but the shape is {shape}")
    lengths = tuple(int(shape[axis]) for axis in order)
    flat = math.prod(lengths[: len(axes)]), math.prod(lengths[len(axes) :])
    pattern, values = from_rows(indptr, indices, values, flat, operation)._parts()
    return transpose(
        SparseTensor._from_parts(pattern._reshaped(lengths), values), np.argsort(order).tolist()
    )


def from_diagonals(data: Array, offsets: Array, shape: Shape, operation: str) -> SparseTensor:
    """A matrix from DIA: `data[d, j]` lies in column `j` of diagonal `offsets[d]`.

    Zeros in `data` are padding, and are not stored.
    """
    if len(shape) != 2 or data.ndim != 2 or offsets.shape != data.shape[:1]:
        raise ValueError(
            f"{operation}: diagonals of shape {data.shape} at offsets of shape {offsets.shape} "
            f"make no matrix of shape {shape}"
        )
    if (offsets != (offsets := offsets.astype(dtypes.INT64))).any():
        raise ValueError(f"{operation}: offsets must be integers that int64 holds")
    data = primitives.contiguous(data[:, : shape[1] if len(data) else 0])
    j, first = np.arange(data.shape[1]), offsets[:, None]
    last = np.minimum(first, dtypes.INT64_MAX - shape[0]) + shape[0]
    places = primitives.nonzero(((data != 0) & (j >= first) & (j < last)).ravel())
    d, j = unravel(places, data.shape)
    i = arrays.apply(np.subtract, j, primitives.take(offsets, d))
    return from_coords([i, j], primitives.take(data.ravel(), places), shape, operation)


def swapped(a: SparseTensor) -> SparseTensor:
    """`a` with its last two sparse axes swapped, which converts between CSR and CSC."""
    n = a.sparse_ndim
    return transpose(a, (*range(n - 2), n - 1, n - 2, *range(n, a.ndim)))


def unblocked(blocks: SparseTensor) -> SparseTensor:
    """BSR to CSR: the first two dense axes of `blocks` become part of its last two sparse axes."""
    (pattern, values), n = blocks._parts(), blocks.sparse_ndim
    *batch, rows, columns, height, width = blocks.shape[: n + 2]
    shape, count = (*batch, rows * height, columns * width), pattern.nnz * height
    if is_hypersparse(math.prod(shape[:-1]), count * width + math.prod(pattern.shape[:-1])):
        return _unblocked_by_coordinates(blocks, shape)
    # A row of the result takes one line, which is a run of columns, from each block in its row.
    indptr = pattern.indptr
    lengths = np.repeat(indptr[1:] - indptr[:-1], height)
    line_indptr, places = primitives.ranges(np.repeat(indptr[:-1], height), lengths, pattern.nnz)
    row_in_block = primitives.take(
        arrays.arange(len(lengths), line_indptr) % height, primitives.csr_to_coo(line_indptr, count)
    )
    lines = arrays.namespace(values).reshape(values, (count, *values.shape[2:]))
    values = primitives.take(lines, shifted(places, 0, count, height) + row_in_block)
    firsts = primitives.take(shifted(pattern.indices, 0, shape[-1], width), places)
    _, indices = primitives.ranges(
        firsts, arrays.full((count,), width, dtypes.INT64, firsts), shape[-1]
    )
    result = Pattern._from_csr(shifted(line_indptr, 0, count * width + 1, width), indices, shape)
    return SparseTensor._from_parts(result, values.reshape(result.nnz, *values.shape[2:]))


def _unblocked_by_coordinates(blocks: SparseTensor, shape: Shape) -> SparseTensor:
    """`unblocked` for a hypersparse result, whose `indptr` would be larger than its entries."""
    (pattern, values), n = blocks._parts(), blocks.sparse_ndim
    height, width = blocks.shape[n : n + 2]
    count = pattern.nnz * height * width
    p, down, across = unravel(arrays.arange(count, pattern._sample), (pattern.nnz, height, width))
    *leading, i, j = (primitives.take(column, p) for column in pattern._coordinates)
    i, j = shifted(i, 0, shape[-2], height) + down, shifted(j, 0, shape[-1], width) + across
    return from_entries([*leading, i, j], values.reshape(count, *values.shape[3:]), shape)


def blocked(a: SparseTensor, blocksize: Any, operation: str) -> SparseTensor:
    """The reverse of `unblocked`. A block that holds an entry is stored whole."""
    pattern, values = a._parts()
    size = as_integers(blocksize, "blocksize", operation)
    *batch, rows, columns = pattern.shape
    if len(size) != 2 or min(size) < 1 or rows % size[0] or columns % size[1]:
        raise ValueError(
            f"{operation}: blocksize is {blocksize}, "
            f"but it must be two lengths that divide {(rows, columns)}"
        )
    *leading, i, j = map(arrays.wide, pattern._coordinates)
    (i, down), (j, across) = divmod(i, size[0]), divmod(j, size[1])
    shape = (*batch, rows // size[0], columns // size[1], *size)
    return resplit(from_entries([*leading, i, j, down, across], values, shape), pattern.ndim)
