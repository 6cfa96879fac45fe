"""Index arithmetic for diagonal `k`, which holds the elements with `column - row == k`."""

from typing import Any

from sparsa.core.axes import Shape, shifted
from sparsa.core.pattern import Pattern
from sparsa.dense import arrays
from sparsa.dense.arrays import Array


def clamped(k: int, rows: int, columns: int) -> int:
    """`k`, limited to the first diagonals outside the matrix, so that it fits an index dtype."""
    return max(-rows, min(k, columns))


def diagonal_length(shape: Shape, k: int) -> int:
    """How many elements diagonal `k` of the last two axes has."""
    return max(0, min(shape[-2] + min(k, 0), shape[-1] - max(k, 0)))


def diagonal_coords(steps: Array, k: int, shape: Shape) -> list[Array]:
    """The rows and the columns of the elements that are these `steps` along diagonal `k`."""
    return [shifted(steps, max(-k, 0), shape[0]), shifted(steps, max(k, 0), shape[1])]


def compared(pattern: Pattern, axis1: int, axis2: int, relation: Any, k: int) -> Array:
    """`relation(j - i, k)` for each entry, with `i` on `axis1` and `j` on `axis2`."""
    i, j = pattern._coordinate(axis1), pattern._coordinate(axis2)
    return arrays.evaluate(_relate, i, j, relation, k) if k else arrays.evaluate(relation, j, i)


def laid_along(line: Pattern, k: int, shape: Shape) -> Pattern:
    """A pattern of `shape` in which the last axis of `line` runs along diagonal `k`."""
    *leading, steps = line._coordinates
    return Pattern._from_sorted_coo([*leading, *diagonal_coords(steps, k, shape[-2:])], shape)


def _relate(i: Array, j: Array, relation: Any, k: int) -> Array:
    return relation(j - i, k)
