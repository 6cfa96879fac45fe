"""The pickled form of tensors and patterns: a version, plain arrays and numbers.

A pickle names only `sparsa.restore_tensor` and `sparsa.restore_pattern`. They check what they are
given as the constructors do, because a file may be damaged, and because joblib and others hand
back arrays of other types than they took.
"""

import sys
from collections.abc import Sequence
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from sparsa.core.axes import Shape, as_integer, as_shape
from sparsa.core.lazy import Storage
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.core.validation import checked_indices, checked_indptr
from sparsa.dense import arrays
from sparsa.ops.create import on_pattern
from sparsa.primitives.layouts import is_increasing

VERSION = 2  # version 1 has the same parts, and reaches these functions by other names
NAME = "unpickle"


def reduce_tensor(a: SparseTensor) -> tuple[Any, ...]:
    """`a.__reduce__()`. The pattern is pickled apart, so that tensors go on sharing it."""
    storage = a._storage
    parts = storage.pattern, storage.values, storage.fill.item(), *storage.flags()
    return restore_tensor, (VERSION, *parts)


def reduce_pattern(pattern: Pattern) -> tuple[Any, ...]:
    """`pattern.__reduce__()`: the index form that it was made in, and nothing that it derived."""
    pattern = pattern._on_device(None)
    if pattern._is_csr:
        form, indices = "csr", [pattern._csr.indptr, pattern._csr.indices]
    else:
        form, indices = "coo", pattern._coordinates
    return restore_pattern, (VERSION, pattern.shape, pattern.nnz, form, indices)


def restore_tensor(version: int, *parts: Any) -> SparseTensor:
    """The tensor in a pickle. Only `pickle` calls this."""
    _check_version(version)
    pattern, values, fill, transposed, conjugated = parts
    a = on_pattern(pattern, arrays.as_array(values, NAME), fill, NAME)
    if not (transposed or conjugated):
        return a
    if transposed and (a.ndim < 2 or a.dense_shape):
        raise ValueError(f"{NAME}: {a!r} is marked as transposed, but lacks two sparse last axes")
    return SparseTensor._from_storage(a._storage.with_flags(transposed, conjugated))


def restore_pattern(version: int, *parts: Any) -> Pattern:
    """The pattern in a pickle. Only `pickle` calls this."""
    _check_version(version)
    shape, nnz, form, indices = parts
    shape, nnz = as_shape(shape, NAME), as_integer(nnz, "nnz", NAME)
    if form == "csr" and shape and len(indices) == 2:
        columns = [_checked_column(indices[1], shape, len(shape) - 1, nnz)]
        indptr = checked_indptr(arrays.as_numpy(indices[0], NAME), shape, nnz, NAME)
        if is_increasing(indptr, columns[0]):
            return Pattern._from_csr(indptr, columns[0], shape)
    elif form == "coo" and len(indices) == len(shape):
        columns = [_checked_column(x, shape, axis, nnz) for axis, x in enumerate(indices)]
        if _is_row_major(columns) if shape else nnz in (0, 1):
            return Pattern._from_sorted_coo(columns, shape, nnz)
    else:
        raise ValueError(f"{NAME}: {len(indices)} arrays are no {form!r} pattern of shape {shape}")
    raise ValueError(f"{NAME}: the positions of a pattern are out of order, or repeat")


restore_tensor.__module__ = restore_pattern.__module__ = "sparsa"


def _register_version_1() -> None:
    """Provide the names that the pickles of sparsa 0.1 call, in modules that no longer exist."""

    def of_storage(storage: tuple[Any, ...]) -> SparseTensor:
        pattern, values, fill, _, transposed, conjugated = storage
        return restore_tensor(1, pattern, values, fill, transposed, conjugated)

    def of_indices(indices: list[Any], compressed: bool, shape: Shape, nnz: int) -> Pattern:
        return restore_pattern(1, shape, nnz, "csr" if compressed else "coo", indices)

    tensor, pattern = ModuleType("sparsa.tensor"), ModuleType("sparsa.pattern")
    vars(tensor).update(SparseTensor=SimpleNamespace(of_storage=of_storage), Storage=Storage)
    vars(pattern).update(_unpickle=of_indices)
    sys.modules.update({module.__name__: module for module in (tensor, pattern)})


_register_version_1()


def _check_version(version: Any) -> None:
    if version not in range(1, VERSION + 1):
        raise ValueError(
            f"{NAME}: the pickle has version {version!r}, but this sparsa reads only 1 to "
            f"{VERSION}; upgrade sparsa"
        )


def _checked_column(numbers: Any, shape: Shape, axis: int, nnz: int) -> np.ndarray:
    name, limit = f"{NAME}: coords[{axis}]", f"axis {axis} has length {shape[axis]}"
    column = checked_indices(arrays.as_numpy(numbers, name), shape[axis], name, limit)
    if len(column) != nnz:
        raise ValueError(f"{name} has {len(column)} entries, but the pattern has {nnz}")
    return column


def _is_row_major(columns: Sequence[np.ndarray]) -> bool:
    """Whether each position comes strictly after the one before it."""
    later = columns[-1][1:] > columns[-1][:-1]
    for column in reversed(columns[:-1]):
        later &= column[1:] == column[:-1]
        later |= column[1:] > column[:-1]
    return bool(later.all())
