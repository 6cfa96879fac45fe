"""What the other libraries' forms have in common: compressed columns, blocks, and their limits."""

from collections.abc import Collection
from typing import Any

import numpy as np

from sparsa import arrays, dtypes, primitives
from sparsa.arrays import Array
from sparsa.axes import as_integers, shifted
from sparsa.ops.convert import resplit
from sparsa.ops.create import from_entries
from sparsa.ops.shape.transposing import transpose
from sparsa.pattern import Pattern
from sparsa.tensor import SparseTensor


def swapped(a: SparseTensor) -> SparseTensor:
    """With the last two sparse axes swapped, which is the step between CSR and CSC."""
    n = a.sparse_ndim
    return transpose(a, (*range(n - 2), n - 1, n - 2, *range(n, a.ndim)))


def unblocked(blocks: SparseTensor) -> SparseTensor:
    """The matrices whose blocks are the first two dense axes of `blocks`."""
    (pattern, values), n = blocks.parts(), blocks.sparse_ndim
    *batch, rows, columns, height, width = blocks.shape[: n + 2]
    shape, count = (*batch, rows * height, columns * width), pattern.nnz * height
    # Each row of a block is a run of columns. The rows of the result list those block by block.
    indptr = pattern.indptr
    lengths = np.repeat(indptr[1:] - indptr[:-1], height)
    edges, places = primitives.ranges(np.repeat(indptr[:-1], height), lengths, pattern.nnz)
    down = primitives.take(
        arrays.arange(len(lengths), edges) % height, primitives.expand(edges, count)
    )
    lines = arrays.namespace(values).reshape(values, (count, *values.shape[2:]))
    values = primitives.take(lines, shifted(places, 0, count, height) + down)
    firsts = primitives.take(shifted(pattern.indices, 0, shape[-1], width), places)
    _, indices = primitives.ranges(
        firsts, arrays.full((count,), width, dtypes.INT64, firsts), shape[-1]
    )
    made = Pattern.of_rows(shifted(edges, 0, count * width + 1, width), indices, shape)
    return SparseTensor.of(made, values.reshape(made.nnz, *values.shape[2:]))


def blocked(a: SparseTensor, blocksize: Any, operation: str) -> SparseTensor:
    """The reverse of `unblocked`. A block that holds an entry is stored whole."""
    pattern, values = a.parts()
    size = as_integers(blocksize, "blocksize", operation)
    *batch, rows, columns = pattern.shape
    if len(size) != 2 or min(size) < 1 or rows % size[0] or columns % size[1]:
        raise ValueError(
            f"{operation}: blocksize is {blocksize}, "
            f"but it must be two lengths that divide {(rows, columns)}"
        )
    *leading, i, j = map(arrays.wide, pattern.columns)
    (i, down), (j, across) = divmod(i, size[0]), divmod(j, size[1])
    shape = (*batch, rows // size[0], columns // size[1], *size)
    return resplit(from_entries([*leading, i, j, down, across], values, shape), pattern.ndim)


def as_matrices(a: SparseTensor, operation: str) -> SparseTensor:
    """`a` with the two sparse axes that a compressed form needs."""
    if a.ndim < 2:
        raise ValueError(
            f"{operation}: a compressed form needs two axes, but the shape is {a.shape}"
        )
    return resplit(a, max(a.sparse_ndim, 2))


def elements(a: SparseTensor, operation: str) -> tuple[Pattern, np.ndarray]:
    """The parts of `a` for a library without dense axes. The values are NumPy's."""
    pattern, values = resplit(a, a.ndim).parts()
    return pattern, writable(values, operation)


def writable(values: Any, operation: str) -> np.ndarray:
    """`values` as a row-major NumPy array that may be written to, with no copy if they can be."""
    values = arrays.as_numpy(values, operation)
    return values if values.flags.c_contiguous and values.flags.writeable else arrays.copy(values)


def owned(x: Array, dtype: np.dtype = dtypes.INT64) -> Array:
    """A copy of `x` in `dtype`, as other libraries write into their indices."""
    return arrays.copy(x) if x.dtype == dtype else arrays.astype(x, dtype)


def owned_coords(pattern: Pattern, axis: int = 0, dtype: np.dtype = dtypes.INT64) -> Array:
    """A copy of `coords`, or for `axis` 1 of its transpose, which the pattern does not keep."""
    if not pattern.ndim:
        return np.empty((pattern.nnz, 0) if axis else (0, pattern.nnz), dtype)
    joined = primitives.concatenate(pattern.columns).reshape(pattern.ndim, pattern.nnz)
    return arrays.astype(primitives.contiguous(joined.T) if axis else joined, dtype)


def require_format(format: Any, formats: Collection[str], operation: str) -> None:
    """Refuse a `format` that a library does not have."""
    if not isinstance(format, str) or format not in formats:
        raise ValueError(
            f"{operation}: format is {format!r}, but it must be one of {', '.join(formats)}"
        )


def require_dtype(a: SparseTensor, names: str, operation: str, form: str) -> None:
    """Refuse a tensor whose dtype is not among the `names` that `form` can hold."""
    if (dtype := arrays.dtype_of(a).name) not in names.split():
        raise TypeError(
            f"{operation}: {form} cannot hold {dtype}; "
            f"use astype with one of {', '.join(names.split())}"
        )


def require_countable(a: SparseTensor, operation: str) -> None:
    """Refuse a shape for a library that numbers all elements in 64 bits."""
    if a.size > dtypes.INT64_MAX:
        raise ValueError(
            f"{operation}: shape {a.shape} has 2**63 elements or more, "
            "which that library cannot number; pass a slice, or coords and values"
        )
