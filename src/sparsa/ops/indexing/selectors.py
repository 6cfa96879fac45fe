"""The parts of a parsed indexing key.

A selector picks `size` positions on some `axes` of the tensor, and a key selects the Cartesian
product of its selectors. Each selector *numbers* its positions from 0. Those numbers run in
row-major order over the axes `dims` of the result. A selector is `whole` if it keeps its axis
unchanged.
"""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from sparsa import primitives
from sparsa.core.axes import Axes, Shape, holding, ravel, unravel
from sparsa.core.pattern import Pattern, is_hypersparse
from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.host import memory
from sparsa.ops.align.numbering import Numbering, renumbered
from sparsa.ops.align.patterns import locate


class Span:
    """Evenly spaced positions on one axis: a slice, or an integer. An integer has no `dims`."""

    __slots__ = ("axes", "dims", "picked", "size", "whole")

    def __init__(self, axis: int, length: int, picked: range, dims: Axes) -> None:
        self.size = size = len(picked)
        # With fewer than two positions the step may be huge, and would overflow index arithmetic.
        self.picked = picked if size > 1 else range(picked.start, picked.start + size)
        self.axes: Axes = (axis,)
        self.dims, self.whole = dims, size == length and self.picked.step == 1

    @property
    def increasing(self) -> bool:
        """Whether the positions are in order."""
        return self.picked.step > 0

    @property
    def bounds(self) -> tuple[int, int]:
        """The least position, and one more than the greatest."""
        first, last = self.picked[0], self.picked[-1]
        return (first, last + 1) if first <= last else (last, first + 1)

    def coordinates(self, numbers: Array) -> list[Array]:
        """The positions that have these `numbers`, as an array per axis."""
        return [arrays.wide(numbers) * self.picked.step + self.picked.start]

    def covers(self, columns: Sequence[Array]) -> Array:
        """Whether each of the positions `columns` is picked."""
        (low, high), step = self.bounds, abs(self.picked.step)
        column = holding(columns[0], high)
        if self.size == 1:
            return column == low
        inside = (column >= low) & (column < high) if low else column < high
        return inside if step == 1 else inside & (column - column // step * step == low % step)

    def find(self, columns: Sequence[Array]) -> tuple[Array, Array]:
        """The increasing indices of the picked positions among `columns`, and their numbers."""
        hits = primitives.nonzero(self.covers(columns))
        offsets = primitives.take(columns[0], hits)
        start, step = self.picked.start, self.picked.step
        if start or step != 1:
            offsets = holding(offsets, self.bounds[1]) - start
        return hits, offsets if step == 1 else offsets // step


class Picks:
    """Listed positions, in any order and possibly repeated: index arrays that vary together."""

    __slots__ = ("axes", "coords", "dims", "lengths", "size")
    whole = False

    def __init__(self, axes: Axes, lengths: Shape, coords: list[Array], dims: Axes) -> None:
        self.axes, self.lengths, self.coords, self.dims = axes, lengths, coords, dims
        self.size = len(coords[0])

    @property
    def increasing(self) -> bool:
        """Whether the positions are known to be in order, and distinct."""
        return is_increasing(self.coords[0])

    def before(self, split: int) -> "Picks":
        """The same selector, restricted to its axes below `split`."""
        n = sum(axis < split for axis in self.axes)
        return Picks(self.axes[:n], self.lengths[:n], self.coords[:n], self.dims)

    def coordinates(self, numbers: Array) -> list[Array]:
        """See `Span.coordinates`."""
        return [primitives.take(coordinate, numbers) for coordinate in self.coords]

    def covers(self, columns: Sequence[Array]) -> Array:
        """See `Span.covers`."""
        if not is_hypersparse(count := math.prod(self.lengths), len(columns[0])):
            table = marked(ravel(self.coords, self.lengths), count)
            return primitives.take(table, ravel(columns, self.lengths))
        distinct, _ = Pattern._from_coo(self.coords, self.lengths, self.size)
        hits, _ = Picks(self.axes, self.lengths, distinct._coordinates, ()).find(columns)
        return marked(hits, len(columns[0]))

    def find(self, columns: Sequence[Array]) -> tuple[Array, Array]:
        """See `Span.find`. A position that is picked several times is listed as often."""
        count = math.prod(self.lengths)
        if count <= dtypes.INT64_MAX:
            keys, wanted = ravel(columns, self.lengths), ravel(self.coords, self.lengths)
            if not is_hypersparse(count, len(keys)) and self.increasing:
                numbers = renumbered(keys, wanted, count)
                hits = primitives.nonzero(numbers >= 0)
                return hits, primitives.take(numbers, hits)
        else:
            numbering = Numbering(
                self.lengths, [columns, self.coords], [len(columns[0]), self.size]
            )
            (keys, wanted), count = numbering.numbers, numbering.count
        return primitives.match(keys, wanted, count)


class AllBut:
    """Every position on some axes but those `excluded`: a sparse mask whose fill is True."""

    __slots__ = ("axes", "dims", "excluded", "size")
    whole, increasing = False, True

    def __init__(self, axes: Axes, excluded: Pattern, dims: Axes) -> None:
        self.axes, self.excluded, self.dims = axes, excluded, dims
        self.size = math.prod(excluded.shape) - excluded.nnz

    def coordinates(self, numbers: Array) -> list[Array]:
        """See `Span.coordinates`."""
        holes = self._holes()
        picked_before = holes - arrays.arange(len(holes), holes)
        skipped = arrays.namespace(holes).searchsorted(picked_before, numbers, side="right")
        return unravel(arrays.wide(numbers) + skipped, self.excluded.shape)

    def covers(self, columns: Sequence[Array]) -> Array:
        """See `Span.covers`."""
        return locate(self.excluded, columns, len(columns[0])) < 0

    def find(self, columns: Sequence[Array]) -> tuple[Array, Array]:
        """See `Span.find`."""
        holes, hits = self._holes(), primitives.nonzero(self.covers(columns))
        flat = arrays.wide(primitives.take(ravel(columns, self.excluded.shape), hits))
        return hits, flat - arrays.namespace(holes).searchsorted(holes, flat)

    def _holes(self) -> Array:
        if math.prod(self.excluded.shape) > dtypes.INT64_MAX:
            raise ValueError(
                f"index: the mask selects {self.size:,} elements, which is too long for an axis"
            )
        return arrays.wide(self.excluded._flat(tuple(range(self.excluded.ndim))))


Selector: TypeAlias = Span | Picks | AllBut


def listed(selector: Selector, like: Array) -> list[Array]:
    """All the positions that `selector` picks, as an array per axis."""
    if isinstance(selector, Picks):
        return selector.coords
    memory.require(16 * selector.size * len(selector.axes), f"{selector.size:,} indices")
    return selector.coordinates(arrays.arange(selector.size, like))


def is_increasing(indices: Array) -> bool:
    """Whether each of `indices` is above the one before."""
    return not np.count_nonzero(indices[1:] <= indices[:-1])


def marked(positions: Array, length: int) -> Array:
    """A boolean vector that is True at `positions`: the inverse of `nonzero`."""
    return primitives.scatter(positions >= 0, positions, length, False)
