"""The general route of a reduction: group the entries into `Fibers`, and shape their results."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sparsa import primitives, tuning
from sparsa.core.axes import Axes, Shape, as_axes, unravel
from sparsa.core.pattern import Pattern, is_hypersparse
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, borrowing, dtypes
from sparsa.dense.arrays import Array
from sparsa.host import memory
from sparsa.ops.align.numbering import renumbered
from sparsa.ops.convert import to_dense
from sparsa.ops.create import as_one_entry
from sparsa.ops.operands import as_operand
from sparsa.ops.outputs import deliver
from sparsa.ops.reduce.fibers import Fibers
from sparsa.primitives.layouts import Groups, Keyed

_EMPTY_FIBER = Groups(np.zeros(2, dtypes.INT32), None, 0)
Reducer = Callable[[Fibers], Array]


def reduce_fibers(
    name: str,
    reducer: Reducer,
    a: Any,
    axis: Any,
    out: Any,
    keepdims: bool,
    stored: bool,
    dense: bool | None,
) -> Any:
    """Apply `reducer` to the fibers of `a` along `axis`. The other parameters are as for `sum`."""
    if type(a) is not SparseTensor:
        a = as_operand(a, name)
        if not isinstance(a, SparseTensor):
            a, dense = as_one_entry(a), dense is not False
    storage = a._storage
    pattern, values, order = storage.as_stored()
    axes, swapped = _in_source(as_axes(axis, len(order), name), order, bool(keepdims))
    if out is not None:
        dense = not isinstance(out, SparseTensor)
    key = ("reduce", axes, values.shape[1:], bool(keepdims), dense)
    plan = pattern._cached(key, lambda: _Plan(pattern, key[2], axes, keepdims, dense))
    result = plan.run(name, reducer, pattern, values, storage.fill, stored)
    if swapped:
        result = result.mT
    return result if out is None else deliver(result, out, name)


def scalar_axis(axis: Any, a: Any) -> Any:
    """`axis`, or None where it is 0 or -1 of a 0-d array, which NumPy's ufuncs allow."""
    return None if type(axis) is int and axis in (0, -1) and getattr(a, "ndim", 1) == 0 else axis


@functools.lru_cache(maxsize=256)
def _in_source(axes: Axes, order: Axes, keepdims: bool) -> tuple[Axes, bool]:
    """The reduced `axes` of a view as axes of its source, and whether the result needs `mT`."""
    kept = [k for axis, k in enumerate(order) if keepdims or axis not in axes]
    return tuple(order[axis] for axis in axes), kept != sorted(kept)


class _Geometry(NamedTuple):
    """The part of a reduction's plan that depends on the shape and the axes alone."""

    axes: Axes  # that are reduced
    kept: Axes  # the sparse axes that are not
    positions: int  # on those axes
    length: int  # of a fiber
    shape: Shape  # of the result
    sparse_ndim: int  # of the result
    permutation: Axes | None  # of the values, which puts the reduced dense axes first, if any
    block: int  # the size of the reduced dense axes
    dense_shape: Shape  # the lengths of the other dense axes


@functools.lru_cache(maxsize=256)
def _geometry(sparse_shape: Shape, dense_shape: Shape, axes: Axes, keepdims: bool) -> _Geometry:
    sparse_ndim, shape = len(sparse_shape), sparse_shape + tuple(dense_shape)
    kept = tuple(k for k in range(sparse_ndim) if k not in axes)
    # The dense axes are numbered as the axes of `values`, from 1.
    dense_reduced = tuple(k - sparse_ndim + 1 for k in sorted(axes) if k >= sparse_ndim)
    dense_kept = tuple(k for k in range(1, len(dense_shape) + 1) if k not in dense_reduced)
    return _Geometry(
        axes,
        kept,
        math.prod(shape[k] for k in kept),
        math.prod(shape[k] for k in axes),
        tuple(1 if k in axes else n for k, n in enumerate(shape) if keepdims or k not in axes),
        sparse_ndim if keepdims else len(kept),
        (0, *dense_reduced, *dense_kept) if dense_reduced else None,
        math.prod(dense_shape[k - 1] for k in dense_reduced),
        tuple(dense_shape[k - 1] for k in dense_kept),
    )


class _Plan:
    """The groups of a reduction, and the pattern of its result. The operand's pattern keeps it.

    If the result has not many more positions than the operand has entries, the entries are grouped
    without sorting. A dense result is then `complete`: each position has a group, even an empty
    one. In all other cases only the `occupied` positions have one.
    """

    def __init__(
        self,
        pattern: Pattern,
        dense_shape: Shape,
        axes: Axes,
        keepdims: bool,
        dense: bool | None,
    ) -> None:
        self.geometry = geometry = _geometry(pattern.shape, dense_shape, axes, bool(keepdims))
        kept, count = geometry.kept, geometry.positions
        self.dense = len(kept) <= 1 and len(kept) < pattern.ndim if dense is None else dense
        self.occupied: Pattern | None = None  # the result's pattern, unless it is the operand's
        self.complete = False
        cost = 1 if self.dense else tuning.SPARSE_RESULT_COST
        if len(kept) == pattern.ndim:
            groups = Groups(arrays.arange(pattern.nnz + 1, pattern._sample), None, pattern.nnz)
        elif not is_hypersparse(count, pattern.nnz // cost):
            groups = _all_groups(pattern, kept, count)
            self.complete = self.dense and (
                type(groups) is not Keyed
                or not is_hypersparse(count, pattern.nnz // tuning.KEYED_RESULT_COST)
            )
            if not self.complete:
                groups, chosen = _without_empty(groups)
                lengths = pattern._lengths(kept)
                self.occupied = Pattern._from_sorted_coo(
                    unravel(chosen, lengths), lengths, len(chosen)
                )
        else:
            groups, self.occupied = pattern._groups(kept)
        if keepdims and self.occupied is not None:
            self.occupied = self.occupied._reshaped(geometry.shape[: pattern.ndim])

        # Dense axes that are reduced turn each entry into a run of entries.
        self.order = groups.order if geometry.permutation else None
        if geometry.permutation:
            nnz = groups.nnz * geometry.block
            groups = Groups(
                arrays.narrow(arrays.wide(groups.indptr) * geometry.block, nnz), None, nnz
            )
        self.groups = groups

    def run(
        self, name: str, reducer: Reducer, pattern: Pattern, values: Array, fill: Any, stored: bool
    ) -> Any:
        """The result, for these values on the pattern that the plan was made for."""
        groups, geometry = self.groups, self.geometry
        if geometry.permutation is not None:
            xp = arrays.namespace(values)
            values = xp.permute_dims(primitives.take(values, self.order), geometry.permutation)
            values = xp.reshape(values, (groups.nnz, *geometry.dense_shape))

        def places() -> Array:
            if geometry.permutation is None:
                return pattern._flat(geometry.axes)
            runs, dtype = groups.nnz // (geometry.block or 1), dtypes.index_dtype(geometry.block)
            starts = arrays.full((runs,), 0, dtype, pattern._sample)
            return primitives.ranges(starts, starts + geometry.block, geometry.block)[1]

        def reduce_values(values: Array) -> Array:
            return reducer(Fibers(groups, values, fill, geometry.length, stored, places))

        result = borrowing.on_borrowed(reduce_values, values)
        if self.complete:
            if tuple(result.shape) != geometry.shape:
                result = result.reshape(geometry.shape) if geometry.shape else result[0]
            return result
        occupied = pattern if self.occupied is None else self.occupied
        if geometry.sparse_ndim < len(geometry.shape):
            result = result.reshape((occupied.nnz, *geometry.shape[geometry.sparse_ndim :]))
        # The result's fill is what a fiber without entries gives.
        no_values = np.empty(0, fill.dtype)
        empty = Fibers(_EMPTY_FIBER, no_values, fill, geometry.length, stored, _no_places)
        tensor = SparseTensor._from_parts(occupied, result, reducer(empty)[0])
        if not self.dense:
            return tensor
        what = f"{name}: a dense result of shape {geometry.shape} (pass dense=False)"
        memory.require(tensor.size * tensor.dtype.itemsize, what)
        return to_dense(tensor)[()]


def _no_places() -> Array:
    return np.empty(0, dtypes.INT32)


def _without_empty(groups: Groups) -> tuple[Groups, Array]:
    """The groups that have entries, and their numbers."""
    if groups.count == 1 and groups.nnz:
        return groups, arrays.arange(1, groups.indptr)
    chosen = arrays.narrow(primitives.nonzero(primitives.segment_sizes(groups) > 0), groups.count)
    if len(chosen) == groups.count:
        return groups, chosen
    if type(groups) is Keyed:
        return Keyed(renumbered(groups.ids, chosen, groups.count), len(chosen)), chosen
    starts = primitives.take(groups.indptr, chosen)
    return Groups(primitives.concatenate([starts, groups.indptr[-1:]]), None, groups.nnz), chosen


def _all_groups(pattern: Pattern, kept: Axes, count: int) -> Groups:
    """A group for each of the `count` positions on the axes `kept`."""
    if count != 1 and kept != tuple(range(len(kept))):
        return Keyed(pattern._flat(kept), count)
    return Groups(pattern._starts(0 if count == 1 else len(kept)), None, pattern.nnz)
