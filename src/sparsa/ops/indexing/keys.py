"""From an indexing key to checked selectors, by NumPy's rules."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from sparsa.core.axes import MAX_RANK, Axes, Shape, broadcast_shapes
from sparsa.core.tensor import SparseTensor
from sparsa.core.validation import is_within
from sparsa.dense import coercion, dtypes, traits
from sparsa.dense.arrays import Array
from sparsa.host import memory
from sparsa.ops.convert import resplit, to_dense
from sparsa.ops.indexing.selectors import AllBut, Picks, Selector, Span, listed
from sparsa.ops.operands import CONVERTERS

BASIC = frozenset({int, slice, type(None), type(Ellipsis)})  # the parts of NumPy's basic indexing
_AXES = operator.attrgetter("axes")


class Selection(NamedTuple):
    """A key after parsing."""

    selectors: list[Selector]
    """In order of their first axis. Each axis of the tensor and of the result belongs to one."""
    shape: Shape
    """The shape of the result."""


class _Advanced(NamedTuple):
    """An advanced index in NumPy's sense: an index array or a mask. These broadcast together."""

    axes: Axes
    shape: Shape
    coords: list[Array] | AllBut


def as_items(key: Any, a: SparseTensor, operation: str) -> list[Any]:
    """The parts of a `key` to `a`: each None, `...`, an int, a slice, an array or a sparse mask."""
    if not isinstance(key, tuple):
        return [key if type(key) in BASIC else _as_item(key, a, operation)]
    return [part if type(part) in BASIC else _as_item(part, a, operation) for part in key]


def is_basic(key: Any, items: list[Any]) -> bool:
    """Whether NumPy gives a view for `key`, which `as_items` has parsed into `items`."""
    # An array without axes has become an integer among the `items`, but NumPy copies for it.
    parts = key if isinstance(key, tuple) else (key,)
    return BASIC.issuperset(map(type, items)) and not any(map(traits.is_plain, parts))


def as_element(items: list[Any], shape: Shape, operation: str) -> list[int] | None:
    """The position of the one element that `items` name, if they are an integer for each axis."""
    if len(items) != len(shape):
        return None
    for item in items:
        if type(item) is not int:
            return None
    return [as_position(i, axis, shape[axis], operation) for axis, i in enumerate(items)]


def as_selection(items: list[Any], shape: Shape, operation: str) -> Selection:
    """What `items` select from a tensor of `shape`."""
    selectors: list[Selector] = []
    advanced: list[_Advanced] = []
    result: list[int] = []
    # NumPy puts the axes of the broadcast index arrays at one `slot` of the result. That is where
    # the arrays and integers stand in the key if they are adjacent, and the front otherwise.
    slot, previous, axis = 0, -1, 0
    for place, item in enumerate(_completed(items, shape, operation)):
        if type(item) is slice:
            picked = sliced(item, shape[axis], operation)
            selectors.append(Span(axis, shape[axis], picked, (len(result),)))
            result.append(len(picked))
            axis += 1
        elif item is None:
            result.append(1)
        elif item is not Ellipsis:
            slot = len(result) if previous < 0 else slot if previous == place - 1 else 0
            previous = place
            if type(item) is int:
                i = as_position(item, axis, shape[axis], operation)
                selectors.append(Span(axis, shape[axis], range(i, i + 1), ()))
                axis += 1
            else:
                advanced.append(_as_advanced(item, axis, shape, operation))
                axis += len(advanced[-1].axes)
    if advanced:
        block = _block(advanced, operation)
        for selector in selectors:
            if selector.dims and selector.dims[0] >= slot:
                selector.dims = (selector.dims[0] + len(block),)
        result[slot:slot] = block
        selectors += _factors(advanced, block, slot, shape, operation)
        selectors.sort(key=_AXES)
    if len(result) > MAX_RANK:
        raise IndexError(f"{operation}: the result has {len(result)} axes; the most is {MAX_RANK}")
    if selectors and sum([len(selector.dims) for selector in selectors]) < len(result):
        _adopt_new_axes(selectors, len(result))
    return Selection(selectors, tuple(result))


def checked(indices: Array, axis: int, length: int, operation: str) -> Array:
    """`indices` into an axis of `length`, as int64 counted from the front."""
    if indices.size and not is_within(indices, length):
        low, high = indices.item(indices.argmin()), indices.item(indices.argmax())
        if low < 0 or high >= length:
            as_position(high, axis, length, operation)
            as_position(low, axis, length, operation)
            indices = indices.astype(dtypes.INT64)
            return indices + (indices >> 63 & length)
    return indices.astype(dtypes.INT64, copy=False)


def sliced(item: slice, length: int, operation: str) -> range:
    """The positions that `item` takes from an axis of `length`."""
    try:
        return range(length)[item]
    except (TypeError, ValueError) as error:
        raise type(error)(f"{operation}: {error}, in {item}") from None


def _as_item(part: Any, a: SparseTensor, operation: str) -> Any:
    if not traits.is_mutable(part):  # such an array is on the host, and needs no conversion
        if isinstance(part, int | np.integer) and not isinstance(part, bool):
            return int(part)
        part = _as_index_array(part, a, operation)
    kind = part.dtype.kind
    if kind == "b":
        return part
    if kind not in "iu":
        raise IndexError(
            f"{operation}: an index must be an integer, a slice, None, `...` or an array of "
            f"integers or booleans, but this one has dtype {part.dtype}"
        )
    return part if part.ndim else int(part)


def _as_index_array(part: Any, a: SparseTensor, operation: str) -> Any:
    """`part` as a plain array or, if it is a sparse mask, as a tensor with plain values."""
    for convert in CONVERTERS:
        if (converted := convert(part)) is not None:
            part = converted
    if isinstance(part, SparseTensor):
        pattern, values = part._parts()
        values = coercion.as_plain_for(values, a._storage.values, operation)
        part = SparseTensor._from_parts(pattern, values, part.fill_value)
        if part.dtype.kind == "b" and part.ndim:
            return part
        return coercion.as_plain_for(to_dense(part), a._storage.values, operation)
    return coercion.as_index_array(part, a._storage.values, operation)


def _completed(items: list[Any], shape: Shape, operation: str) -> list[Any]:
    """`items` with a full slice for each axis that they leave out.

    An ellipsis stays in the list, because it separates the index arrays on its two sides.
    """
    used, gap = 0, None
    for place, item in enumerate(items):
        if item is Ellipsis:
            if gap is not None:
                raise IndexError(f"{operation}: a key can have only one ellipsis ('...')")
            gap = place
        elif item is not None:
            used += item.ndim if type(item) not in BASIC and item.dtype.kind == "b" else 1
    if used > len(shape):
        raise IndexError(f"{operation}: too many indices: {used} for shape {shape}")
    rest = [slice(None)] * (len(shape) - used)
    return items + rest if gap is None else items[:gap] + rest + items[gap:]


def as_position(i: int, axis: int, length: int, operation: str) -> int:
    """Index `i` into an axis of `length`, counted from the front."""
    if not -length <= i < length:
        raise IndexError(
            f"{operation}: index {i} is out of bounds for axis {axis} with size {length}"
        )
    return i + length if i < 0 else i


def _as_advanced(item: Any, axis: int, shape: Shape, operation: str) -> _Advanced:
    if item.dtype.kind != "b":
        return _Advanced((axis,), item.shape, [item])
    if not item.ndim:
        return _Advanced((), (int(item),), [])
    axes = tuple(range(axis, axis + item.ndim))
    for mask_axis, length in zip(axes, item.shape, strict=True):
        if length not in (0, shape[mask_axis]):  # NumPy lets an empty mask pass
            raise IndexError(
                f"{operation}: the boolean mask has length {length}, "
                f"but axis {mask_axis} has size {shape[mask_axis]}"
            )
    if not isinstance(item, SparseTensor):
        coords = list(item.nonzero())
        return _Advanced(axes, coords[0].shape, coords)
    pattern, values = resplit(item, item.ndim)._parts()
    marked = pattern._subset(~values if item.fill_value else values)[0]
    if not item.fill_value:
        return _Advanced(axes, (marked.nnz,), marked._coordinates)
    rest = AllBut(axes, marked, ())
    return _Advanced(axes, (rest.size,), rest)


def _block(advanced: list[_Advanced], operation: str) -> Shape:
    """The shape that the index arrays broadcast to."""
    try:
        return broadcast_shapes([index.shape for index in advanced], operation)
    except ValueError as error:
        raise IndexError(f"{error}, as index arrays must be") from None


def _factors(
    advanced: list[_Advanced], block: Shape, slot: int, shape: Shape, operation: str
) -> list[Selector]:
    """One selector for each group of index arrays that vary along the same axes of `block`.

    The selection is the Cartesian product of those groups, so an outer index such as `np.ix_` makes
    is never broadcast in full.
    """
    groups: list[tuple[set[int], list[_Advanced]]] = []
    for index in advanced:
        if index.axes:
            dims = {
                dim for dim, n in enumerate(index.shape, len(block) - len(index.shape)) if n != 1
            }
            members = [index]
            for other in [other for other in groups if other[0] & dims]:
                dims, members = dims | other[0], other[1] + members
            groups = [*(other for other in groups if not other[0] & dims), (dims, members)]
    factors: list[Selector] = []
    # A group that varies along no axis takes an axis of length 1. That gives `a[[0]]` the same
    # sparse axes as `a[[0, 1]]`.
    spare = [dim for dim, n in enumerate(block) if n == 1]
    for dims, members in groups:
        factor_shape = tuple([n if dim in dims else 1 for dim, n in enumerate(block)])
        factor = _joined(members, factor_shape, shape, 0 in block, operation)
        factor.dims = tuple([slot + dim for dim in sorted(dims) or spare[:1]])
        spare = spare if dims else spare[1:]
        factors.append(factor)
    return factors


def _joined(
    members: list[_Advanced], block: Shape, shape: Shape, empty: bool, operation: str
) -> Selector:
    """The one selector of index arrays that broadcast together to `block`."""
    if len(members) == 1 and isinstance(members[0].coords, AllBut):
        return members[0].coords
    size, by_axis = math.prod(block), {}
    for axes, _, coords in members:
        if isinstance(coords, AllBut):
            coords = listed(coords, coords.excluded._sample)
        for axis, coordinate in zip(axes, coords, strict=True):
            if not empty:  # NumPy checks no index if they broadcast to nothing
                coordinate = checked(coordinate, axis, shape[axis], operation)
            if coordinate.size != size:
                memory.require(8 * size * len(members), f"{operation}: indices of shape {block}")
                coordinate = np.broadcast_to(coordinate, block)
            by_axis[axis] = coordinate.ravel()
    axes = tuple(sorted(by_axis))
    return Picks(axes, tuple([shape[axis] for axis in axes]), [by_axis[axis] for axis in axes], ())


def _adopt_new_axes(selectors: list[Selector], ndim: int) -> None:
    """Give each new axis (None in the key) to the selector that has the axis before it."""
    owners = {dim: selector for selector in selectors for dim in selector.dims}
    owner = selectors[0]
    for dim in range(ndim):
        if dim not in owners:
            owner.dims = tuple(sorted((*owner.dims, dim)))
        owner = owners.get(dim, owner)
