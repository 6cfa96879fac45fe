"""What the other libraries' forms have in common: compressed columns, blocks, and their limits."""

from collections.abc import Collection
from typing import Any

import numpy as np

from sparsa import arrays, dtypes
from sparsa.axes import as_integers
from sparsa.ops.convert import resplit
from sparsa.ops.create import from_entries
from sparsa.ops.transpose import transpose
from sparsa.pattern import Pattern
from sparsa.tensor import SparseTensor


def swapped(a: SparseTensor) -> SparseTensor:
    """With the last two sparse axes swapped, which is the step between CSR and CSC."""
    n = a.sparse_ndim
    return transpose(a, (*range(n - 2), n - 1, n - 2, *range(n, a.ndim)))


def unblocked(blocks: SparseTensor) -> SparseTensor:
    """The matrices whose blocks are the first two dense axes of `blocks`."""
    n = blocks.sparse_ndim
    *batch, rows, columns, height, width = blocks.shape[: n + 2]
    pattern, values = resplit(blocks, n + 2).parts()
    *leading, i, j, down, across = map(arrays.wide, pattern.columns)
    coords = [*leading, i * height + down, j * width + across]
    return from_entries(coords, values, (*batch, rows * height, columns * width))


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
    return np.require(arrays.as_numpy(values, operation), requirements=["C", "W"])


def owned(indices: np.ndarray) -> np.ndarray:
    """An int64 copy of `indices`, as other libraries write into theirs."""
    return np.array(indices, dtypes.INT64, order="C")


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
