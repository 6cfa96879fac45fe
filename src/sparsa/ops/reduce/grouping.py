"""From a tensor and its axes to `Lines`, and from their results to one of the shape that is due."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sparsa import primitives, tuning
from sparsa.core.axes import Axes, Shape, as_axes, unravel
from sparsa.core.pattern import Pattern, is_hypersparse
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes, frameworks
from sparsa.dense.arrays import Array
from sparsa.host import memory
from sparsa.ops.align.numbering import renumbered
from sparsa.ops.convert import to_dense
from sparsa.ops.create import as_one_entry
from sparsa.ops.operands import as_operand
from sparsa.ops.outputs import deliver
from sparsa.ops.reduce.lines import Lines
from sparsa.primitives.layouts import Groups, Keyed

NOTHING = Groups(np.zeros(2, dtypes.INT32), None, 0)
Reducer = Callable[[Lines], Array]


def reduce(
    name: str,
    reducer: Reducer,
    a: Any,
    axis: Any,
    out: Any,
    keepdims: bool,
    stored: bool,
    dense: bool | None,
) -> Any:
    """`reducer` along the `axis` of `a`, as a result of the type and shape that are due."""
    if type(a) is not SparseTensor:
        a = as_operand(a, name)
        if not isinstance(a, SparseTensor):
            a, dense = as_one_entry(a), dense is not False
    pattern, values, fill, shape, transposed, conjugated = a.storage
    ndim = len(shape)
    if type(axis) is int and -ndim <= axis < ndim:
        axes: Axes = (axis % ndim,)
    else:
        axes = as_axes(axis, ndim, name)
    if conjugated:
        values = arrays.conj(values)
    if transposed:
        axes = tuple(k if k < ndim - 2 else 2 * ndim - 3 - k for k in axes)
    if out is not None:
        dense = not isinstance(out, SparseTensor)
    key = ("reduce", axes, values.shape[1:], bool(keepdims), dense)
    plan = pattern.derived(key, lambda: _Plan(pattern, key[2], axes, keepdims, dense))
    result = plan.run(name, reducer, pattern, values, fill, stored)
    if transposed and (keepdims or max(axes, default=-1) < ndim - 2):
        result = result.mT
    return result if out is None else deliver(result, out, name)


class _Outline(NamedTuple):
    """What a reduction needs that depends on the shape and the axes alone."""

    axes: Axes
    kept: Axes  # the sparse axes that stay
    lines: int  # the positions on those
    length: int  # of a line
    shape: Shape  # of the result
    split: int  # its sparse axes
    permutation: Axes | None  # of the values, with the dense axes that are reduced first, if any
    block: int  # the size of those axes
    riding: Shape  # the lengths of the other dense axes


@functools.lru_cache(maxsize=256)
def _outline(sparse_shape: Shape, dense_shape: Shape, axes: Axes, keepdims: bool) -> _Outline:
    split, shape = len(sparse_shape), sparse_shape + tuple(dense_shape)
    kept = tuple(k for k in range(split) if k not in axes)
    inner = tuple(k - split + 1 for k in sorted(axes) if k >= split)
    riding = tuple(k for k in range(1, len(dense_shape) + 1) if k not in inner)
    return _Outline(
        axes,
        kept,
        math.prod(shape[k] for k in kept),
        math.prod(shape[k] for k in axes),
        tuple(1 if k in axes else n for k, n in enumerate(shape) if keepdims or k not in axes),
        split if keepdims else len(kept),
        (0, *inner, *riding) if inner else None,
        math.prod(dense_shape[k - 1] for k in inner),
        tuple(dense_shape[k - 1] for k in riding),
    )


class _Plan:
    """What a reduction needs that depends on the pattern and the axes alone.

    Where the result is not much larger than the operand, no sorting is needed. If it is dense and
    `complete`, each of its positions has a group. Otherwise only the occupied positions do.
    """

    def __init__(
        self,
        pattern: Pattern,
        dense_shape: Shape,
        axes: Axes,
        keepdims: bool,
        dense: bool | None,
    ) -> None:
        self.outline = outline = _outline(pattern.shape, dense_shape, axes, bool(keepdims))
        split, kept, count = pattern.ndim, outline.kept, outline.lines
        self.dense = len(kept) <= 1 and len(kept) < split if dense is None else dense
        self.occupied: Pattern | None = None  # the result's pattern, unless it is the operand's
        self.complete = False
        if len(kept) == split:
            groups = Groups(arrays.arange(pattern.nnz + 1, pattern.sample), None, pattern.nnz)
        elif not is_hypersparse(
            count, pattern.nnz // (1 if self.dense else tuning.SPARSE_RESULT_COST)
        ):
            groups = _all_groups(pattern, kept, count)
            self.complete = self.dense and (
                type(groups) is not Keyed
                or not is_hypersparse(count, pattern.nnz // tuning.KEYED_RESULT_COST)
            )
            if not self.complete:
                groups, chosen = _without_empty(groups)
                own = pattern.lengths(kept)
                self.occupied = Pattern.of_sorted(unravel(chosen, own), own, len(chosen))
        else:
            groups, self.occupied = pattern.groups(kept)
        if keepdims and self.occupied is not None:
            self.occupied = self.occupied.reshaped(outline.shape[:split])

        # Dense axes that are reduced turn each entry into a run of entries.
        self.order = groups.order if outline.permutation else None
        if outline.permutation:
            nnz = groups.nnz * outline.block
            groups = Groups(
                arrays.narrow(arrays.wide(groups.indptr) * outline.block, nnz), None, nnz
            )
        self.groups = groups

    def run(
        self, name: str, reducer: Reducer, pattern: Pattern, values: Array, fill: Any, stored: bool
    ) -> Any:
        """The result, for these values on the pattern that the plan was made for."""
        groups, outline = self.groups, self.outline
        if outline.permutation is not None:
            xp = arrays.namespace(values)
            values = xp.permute_dims(primitives.take(values, self.order), outline.permutation)
            values = xp.reshape(values, (groups.nnz, *outline.riding))

        def places() -> Array:
            if outline.permutation is not None:
                runs, index = (
                    (groups.nnz // (outline.block or 1),),
                    dtypes.index_dtype(outline.block),
                )
                starts, counts = (
                    arrays.full(runs, n, index, pattern.sample) for n in (0, outline.block)
                )
                return primitives.ranges(starts, counts, outline.block)[1]
            return pattern.flat(outline.axes)

        def along(values: Array) -> Array:
            return reducer(Lines(groups, values, fill, outline.length, stored, places))

        if type(values) is not np.ndarray and (own := frameworks.untracked(values)):
            result = own.from_numpy(own.compute(along, [values]))  # one trip for all its steps
        else:
            result = along(values)
        if self.complete:
            if tuple(result.shape) != outline.shape:
                result = result.reshape(outline.shape) if outline.shape else result[0]
            return result
        occupied = pattern if self.occupied is None else self.occupied
        if outline.split < len(outline.shape):
            result = result.reshape((occupied.nnz, *outline.shape[outline.split :]))
        nothing = Lines(NOTHING, np.empty(0, fill.dtype), fill, outline.length, stored, _no_places)
        tensor = SparseTensor.of(occupied, result, reducer(nothing)[0])
        if not self.dense:
            return tensor
        what = f"{name}: a dense result of shape {outline.shape} (pass dense=False)"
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
    if count == 1:
        return Groups(pattern.starts(0), None, pattern.nnz)
    if kept != tuple(range(len(kept))):
        return Keyed(pattern.flat(kept), count)
    if len(kept) == pattern.ndim - 1:
        return pattern.matrix
    return Groups(pattern.starts(len(kept)), None, pattern.nnz)
