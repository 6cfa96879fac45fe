"""Lazy views: `a.mT` and `a.conj()` share what `a` stores, and only set a flag.

This file alone reads those flags. An operation that needs the entries in the tensor's own order
calls `parts`. One that can work on them where they lie calls `as_stored`, `as_csr` or
`plain_layout`.
"""

import functools
from typing import Any, NamedTuple

from sparsa.core.axes import Axes, Shape
from sparsa.core.pattern import Pattern
from sparsa.dense import arrays
from sparsa.dense.arrays import Array
from sparsa.primitives.layouts import Layout


class Storage(NamedTuple):
    """What a tensor is made of. A lazy view holds the pattern and values of its source."""

    pattern: Pattern
    values: Array
    fill: Any  # a NumPy scalar of the values' dtype, as the view reads it
    shape: Shape  # as the view reads it
    transposed: bool = False  # whether the last two axes, which are then sparse, are swapped
    conjugated: bool = False

    @property
    def is_lazy(self) -> bool:
        """Whether `pattern` and `values` are not yet the tensor's own."""
        return self.transposed or self.conjugated

    def mT(self) -> "Storage":
        """The view with the last two axes swapped. Both must be sparse."""
        pattern, values, fill, shape, transposed, conjugated = self
        shape = shape[:-2] + shape[:-3:-1]
        return tuple.__new__(Storage, (pattern, values, fill, shape, not transposed, conjugated))

    def conj(self) -> "Storage":
        """The view of the complex conjugate."""
        return self._replace(fill=self.fill.conj(), conjugated=not self.conjugated)

    def own_pattern(self) -> Pattern:
        """The stored positions, as the view reads them."""
        return self.pattern.mT if self.transposed else self.pattern

    def parts(self) -> tuple[Pattern, Array]:
        """The pattern and values as the view reads them. A lazy view's values are a new array."""
        pattern, values, _, _, transposed, conjugated = self
        if transposed:
            pattern, moved = pattern._permuted_with(self.axes(), values)
            values = arrays.copy(values) if moved is values else moved
        return pattern, arrays.conj(values) if conjugated else values

    def axes(self) -> Axes:
        """For each axis of the view, the axis of its source. The reverse map is the same."""
        return _axes(len(self.shape), self.transposed)

    def as_stored(self) -> tuple[Pattern, Array, Axes]:
        """The source's pattern, the view's values in the order of that pattern, and `axes()`."""
        values = arrays.conj(self.values) if self.conjugated else self.values
        return self.pattern, values, _axes(len(self.shape), self.transposed)

    def as_viewed(self, values: Array) -> Array:
        """Some of the source's `values`, as the view reads them."""
        return arrays.conj(values) if self.conjugated else values

    def as_csr(self) -> tuple[Layout, Array]:
        """A tensor with two sparse axes as a layout and its values. No entry is moved."""
        pattern, values, _, _, transposed, conjugated = self
        layout = pattern._csr.T if transposed else pattern._csr
        return layout, arrays.conj(values) if conjugated else values

    def plain_layout(self) -> Layout | None:
        """The tensor as a matrix over `values`, if a product can take those as they are held.

        That needs fill 0, no dense axes, no lazy conjugate and a pattern that is not hypersparse.
        A vector becomes one row, and a batch of matrices one block-diagonal matrix.
        """
        if self.conjugated or self.fill or self.values.ndim != 1:
            return None
        if (layout := self.pattern._small_csr or self.pattern._csr_if_small) is None:
            return None
        if len(self.shape) > 2:
            layout = _block_diagonal(self.pattern)
        return layout.T if self.transposed else layout

    def nnz_to_conjugate(self) -> int:
        """How many entries `as_stored` would have to copy: all of a lazy conjugate's, else none."""
        return self.pattern.nnz if self.conjugated else 0

    def shares_positions(self, other: "Storage") -> bool:
        """Whether both are known to hold their values at the same positions, in the same order."""
        same_view = self.transposed == other.transposed and self.shape == other.shape
        return same_view and self.pattern is other.pattern

    def with_stored(self, values: Array, fill: Any) -> "Storage":
        """The same positions with another `fill`, and other `values` in the source's order."""
        return self._replace(values=values, fill=fill, conjugated=False)

    def as_source(self, other: "Storage") -> "Storage":
        """`other`, which has the shape of this view, as it looks from the view's source."""
        other = other.mT() if self.transposed else other
        return other.conj() if self.conjugated else other

    def flags(self) -> tuple[bool, bool]:
        """What `with_flags` takes to make this view of an ordinary tensor, as in a pickle."""
        return self.transposed, self.conjugated

    def with_flags(self, transposed: bool, conjugated: bool) -> "Storage":
        """An ordinary tensor's storage as that view. The fill stays, being the view's already."""
        return (self.mT() if transposed else self)._replace(conjugated=bool(conjugated))


@functools.cache
def _axes(ndim: int, transposed: bool) -> Axes:
    return (*range(ndim - 2), ndim - 1, ndim - 2) if transposed else tuple(range(ndim))


def _block_diagonal(pattern: Pattern) -> Layout:
    *batch, rows, columns = range(pattern.ndim)
    return pattern._cached(
        "block diagonal", lambda: pattern._layout((*batch, rows), (*batch, columns))
    )
