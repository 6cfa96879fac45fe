"""The steps that all assignments share: converting the value, and inserting entries."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsa import primitives
from sparsa.core.axes import Shape, holding
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, coercion, dtypes, traits
from sparsa.dense.arrays import Array
from sparsa.ops.align.patterns import ranges_at
from sparsa.ops.casting import cast
from sparsa.ops.convert import to_dense
from sparsa.ops.operands import as_operand, values_of
from sparsa.primitives.layouts import Groups


def overwritten(
    pattern: Pattern, values: Array, new: Pattern, written: Array, alone: bool
) -> tuple[Pattern, Array]:
    """The union of `pattern` and `new`, and its values. Where both have an entry, `written` wins.

    `values` are overwritten in place only if they are `alone` (see `is_alone`).
    """
    values, written = arrays.unify(values, written, operation="assignment")
    places, stops = ranges_at(pattern, new._coordinates, new.nnz)
    missing, earlier = primitives.select(places == stops, arrays.arange(new.nnz, places))
    if not len(missing):
        return pattern, primitives.put(written, places, values if alone else arrays.copy(values))
    # Unlike a merge, this compares no indices: the old entries move in runs between the new ones.
    # Each run is taken from one place before its start, which leaves a hole for a new entry.
    nnz, gaps = pattern.nnz + len(missing), primitives.take(places, missing)
    ends = arrays.asarray_like(np.array([0, pattern.nnz], dtypes.index_dtype(nnz + 1)), places)
    edges = primitives.concatenate([ends[:1], gaps, ends[1:]])
    order = primitives.ranges(edges[:-1] - 1, edges[1:] - edges[:-1] + 1, pattern.nnz)[1][1:]
    places = holding(places, nnz) + earlier

    def merged(old: Array, inserted: Array) -> Array:
        return primitives.put(inserted, places, primitives.take(old, order, 0))

    def column(axis: int) -> Array:
        old, inserted = pattern._coordinate(axis), new._coordinate(axis)
        dtype = max(arrays.dtype_of(old), arrays.dtype_of(inserted))
        return merged(arrays.astype(old, dtype), arrays.astype(inserted, dtype))

    last, shape = pattern.ndim - 1, pattern.shape
    values = merged(values, written)
    if not pattern._is_csr:
        return Pattern._from_sorted_coo([*map(column, range(last + 1))], shape, nnz), values
    rows = primitives.take(new._flat(tuple(range(last))), missing)
    indptr = holding(pattern._csr.indptr, nnz) + primitives.coo_to_csr(rows, pattern._csr.count)
    return Pattern._from_csr(indptr, column(last), shape), values


def as_assigned(value: Any, dtype: np.dtype, operation: str, element: bool = False) -> Any:
    """`value` as an array or a tensor of `dtype`. `element` means that it goes into one element."""
    if not traits.in_framework(values_of(value)):
        if element and isinstance(value, SparseTensor) and value.size == 1:
            value = to_dense(value)
        value = coercion.as_assigned(value, dtype, operation, element)
    elif element:
        if math.prod(value.shape) != 1:
            raise ValueError(
                f"{operation}: one element cannot take a value of shape {tuple(value.shape)}"
            )
        value = to_dense(value).reshape(())
    return cast(as_operand(value, operation), dtype)


def last_of_each(coords: Sequence[Array], shape: Shape, count: int) -> tuple[Pattern, Array | None]:
    """The pattern of `count` positions, and the index of the last occurrence of each of them."""
    pattern, origin = Pattern._from_coo(coords, shape, count, borrowed=True)
    if not isinstance(origin, Groups):
        return pattern, origin
    ends = origin.indptr[1:] - 1
    return pattern, ends if origin.order is None else primitives.take(origin.order, ends)
