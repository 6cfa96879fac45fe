"""What all kinds of assignment share: taking a value in, and writing entries over others."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsa import primitives, tuning
from sparsa.core.axes import Shape, holding
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes, frameworks
from sparsa.dense.arrays import Array
from sparsa.ops.align.patterns import ranges_at
from sparsa.ops.casting import cast
from sparsa.ops.convert import to_dense
from sparsa.ops.operands import as_operand, values_of
from sparsa.primitives.layouts import Groups


def overwritten(
    pattern: Pattern, values: Array, new: Pattern, written: Array, alone: bool
) -> tuple[Pattern, Array]:
    """The entries of both patterns, and values for them: those `written` on `new` win.

    `values` are left as they are unless they are `alone`.
    """
    values, written = arrays.unify(values, written, operation="assignment")
    if pattern.ndim and (count := pattern.nnz + new.nnz) < tuning.RESORTED_ENTRIES:
        both = zip(pattern.columns, new.columns, strict=True)
        made, lasts = last_of_each([*map(primitives.concatenate, both)], pattern.shape, count)
        values = primitives.take(primitives.concatenate([values, written]), lasts)
        # The same pattern object, where that will do, keeps what has been derived from it.
        return pattern if made.nnz == pattern.nnz else made, values
    places, stops = ranges_at(pattern, new.columns, new.nnz)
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

    def merged(old: Array, own: Array) -> Array:
        return primitives.put(own, places, primitives.take(old, order, 0))

    def column(axis: int) -> Array:
        old, own = pattern.column(axis), new.column(axis)
        dtype = max(arrays.dtype_of(old), arrays.dtype_of(own))
        return merged(arrays.astype(old, dtype), arrays.astype(own, dtype))

    last, shape = pattern.ndim - 1, pattern.shape
    values = merged(values, written)
    if not pattern.compressed:
        return Pattern.of_sorted([*map(column, range(last + 1))], shape, nnz), values
    rows = primitives.take(new.flat(tuple(range(last))), missing)
    indptr = holding(pattern.matrix.indptr, nnz) + primitives.coo_to_csr(rows, pattern.matrix.count)
    return Pattern.of_rows(indptr, column(last), shape), values


def as_assigned(value: Any, dtype: np.dtype, operation: str, element: bool = False) -> Any:
    """`value` as assigning it, perhaps to one `element`, converts it: Python's numbers must fit."""
    if hasattr(value, "__array__") and not hasattr(value, "shape"):
        value = arrays.as_numpy(value, operation)
    if frameworks.of(values_of(value)):
        if element and math.prod(value.shape) != 1:
            raise ValueError(
                f"{operation}: one element cannot take a value of shape {tuple(value.shape)}"
            )
        value = to_dense(value).reshape(()) if element else value
    elif element or not hasattr(value, "shape") or isinstance(value, np.generic):
        if isinstance(value, SparseTensor) and value.size == 1:
            value = to_dense(value)
        if element and len(getattr(value, "shape", ())) and not isinstance(value, np.ndarray):
            raise ValueError(f"{operation}: one element cannot take a value of shape {value.shape}")
        arrays.refuse_masked(value, operation)
        # NumPy's own conversion, which refuses a number that `dtype` cannot hold.
        try:
            if not (element or isinstance(value, np.generic)):
                return np.array(value, dtype)
            holder = np.empty(1, dtype)
            holder[0] = value
            return holder.reshape(())
        except (TypeError, ValueError, OverflowError) as error:
            raise type(error)(f"{operation}: {error}") from None
    if isinstance(value, np.ndarray) and value.dtype.kind == "O":
        return value.astype(dtype)
    return cast(as_operand(value, operation), dtype)


def last_of_each(coords: Sequence[Array], shape: Shape, count: int) -> tuple[Pattern, Array | None]:
    """The pattern of `count` positions, and the last place of each entry among them."""
    pattern, origin = Pattern.of_entries(coords, shape, count, borrowed=True)
    if not isinstance(origin, Groups):
        return pattern, origin
    ends = origin.indptr[1:] - 1
    return pattern, ends if origin.order is None else primitives.take(origin.order, ends)
