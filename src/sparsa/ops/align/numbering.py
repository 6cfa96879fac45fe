"""Consecutive numbers for the occupied positions on some axes (coordinate compression)."""

from collections.abc import Sequence

from sparsa import primitives
from sparsa.core.axes import Shape
from sparsa.core.pattern import Pattern
from sparsa.dense import arrays
from sparsa.dense.arrays import Array
from sparsa.primitives.layouts import Groups, Layout


class Numbering:
    """Numbers, in row-major order, for the positions that some operands occupy on shared axes.

    The axes have these `lengths`. Each of the `members` is one operand's coordinates on them, and
    `sizes` are the operands' numbers of entries. Only occupied positions get a number, so `count`
    is at most the number of entries, however long the axes are.
    """

    def __init__(self, lengths: Shape, members: Sequence[Sequence[Array]], sizes: Sequence[int]):
        like = next((member[0] for member in members if member), None)
        xp = arrays.namespace(like) if lengths else None
        columns = [xp.concat(parts) for parts in zip(*members, strict=True)] if xp else []
        self.occupied, origin = Pattern._from_coo(columns, lengths, sum(sizes))
        self.count = self.occupied.nnz
        if isinstance(origin, Groups):
            numbers = origin.ids
        else:
            numbers = arrays.arange(self.count, like)
            if origin is not None:
                numbers = primitives.scatter(numbers, origin, self.count)
        ends = [sum(sizes[: k + 1]) for k in range(len(sizes))]
        self.numbers = [numbers[end - size : end] for end, size in zip(ends, sizes, strict=True)]
        """For each member, the number of each of its entries."""

    def coordinates(self, numbers: Array) -> list[Array]:
        """The position that each of `numbers` stands for."""
        return [primitives.take(column, numbers) for column in self.occupied._coordinates]


def number(*members: tuple[Pattern, tuple[int, ...]]) -> Numbering:
    """The `Numbering` of some patterns, each paired with its axes that the others share."""
    lengths = members[0][0]._lengths(members[0][1])
    columns = [[pattern._coordinate(axis) for axis in axes] for pattern, axes in members]
    return Numbering(lengths, columns, [pattern.nnz for pattern, _ in members])


def layout_of(rows: Array, columns: Array, shape: tuple[int, int]) -> Layout:
    """The matrix with distinct entries at `rows` and `columns`, given in any order."""
    _, order, _ = primitives.sort_coords([rows, columns], shape)
    indptr = primitives.coo_to_csr(primitives.take(rows, order), shape[0])
    return Layout(indptr, primitives.contiguous(primitives.take(columns, order)), shape[1], order)


def renumbered(keys: Array, wanted: Array, count: int) -> Array:
    """The index of each of `keys` in `wanted`, or -1, through a look-up table of `count` slots.

    `wanted` has no duplicates, and both arrays hold numbers below `count`.
    """
    table = primitives.scatter(arrays.arange(len(wanted), wanted), wanted, count, -1)
    return primitives.take(table, keys)
