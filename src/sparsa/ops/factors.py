"""Operands of a product, with a label on each axis as in `einsum`, and their form as matrices."""

import functools
import math
from collections.abc import Hashable
from typing import Any, NamedTuple

from sparsa import arrays, primitives
from sparsa.arrays import Array
from sparsa.axes import Axes, Shape, unravel
from sparsa.layout import Layout
from sparsa.ops.convert import resplit
from sparsa.ops.numbering import Numbering, layout_of, number
from sparsa.pattern import Pattern, affordable
from sparsa.tensor import SparseTensor

Labels = tuple[Hashable, ...]
Lengths = dict[Hashable, int]


class Factor(NamedTuple):
    """A sparse operand with one number per entry. A lazy transpose is just swapped labels."""

    pattern: Pattern
    values: Array  # None where only the structure matters
    labels: Labels

    def axes(self, labels: Labels) -> Axes:
        """The axes with these labels."""
        return tuple(map(self.labels.index, labels))

    def layout(self, rows: Labels, columns: Labels) -> Layout:
        """See `Pattern.layout`."""
        return self.pattern.layout(self.axes(rows), self.axes(columns))


def as_factor(a: SparseTensor, labels: Labels, conjugate: bool = True) -> Factor:
    """`a` as a factor. Unless told to `conjugate`, a lazy conjugate is left to the caller."""
    pattern, values, _, _, transposed, conjugated = resplit(a, a.ndim).storage
    labels = (*labels[:-2], labels[-1], labels[-2]) if transposed else labels
    return Factor(pattern, arrays.conj(values) if conjugated and conjugate else values, labels)


@functools.lru_cache(maxsize=4096)
def among(labels: Labels, *present: Labels, absent: Labels = ()) -> Labels:
    """Those of `labels` that are in each of `present` and not in `absent`, in their order."""
    return tuple(k for k in labels if k not in absent and all(k in group for group in present))


def arrange(x: Array, labels: Labels, *groups: Labels) -> Array:
    """Dense `x` with one axis for each group of labels. Axes that none names have length 1."""
    if groups == tuple(zip(labels)):
        return primitives.contiguous(x)
    xp = arrays.namespace(x)
    named = [labels.index(label) for group in groups for label in group]
    shape = [math.prod(x.shape[labels.index(label)] for label in group) for group in groups]
    x = xp.permute_dims(x, (*named, *(axis for axis in range(x.ndim) if axis not in named)))
    return xp.reshape(primitives.contiguous(x), tuple(shape))


def restore(x: Array, labels: Labels, lengths: Lengths, out: Labels) -> Array:
    """The reverse of `arrange`: `x`, whose elements run over `labels`, with the axes `out`."""
    xp = arrays.namespace(x)
    x = xp.reshape(x, shape_of(labels, lengths))
    return x if labels == out else xp.permute_dims(x, tuple(map(labels.index, out)))


def lengths_of(a: Any, a_labels: Labels, b: Any, b_labels: Labels) -> Lengths:
    """The length of each label on two operands."""
    return dict(zip(a_labels + b_labels, (*a.shape, *b.shape), strict=True))


def shape_of(labels: Labels, lengths: Lengths) -> Shape:
    """The lengths of the axes with these labels."""
    return tuple(map(lengths.__getitem__, labels))


class Matrices:
    """Factors as the matrices of a product: `a` is rows by inner, `b` is inner by columns, and a
    `mask`, if there is one, is rows by columns.

    Where an index over one of these groups of axes would dwarf the entries, only the positions in
    use are numbered.
    """

    def __init__(self, a: Factor, b: Factor, out: Labels, mask: Factor | None = None) -> None:
        shared = among(out, a.labels, b.labels)
        self.rows, self.columns = among(out, a.labels), among(out, b.labels, absent=a.labels)
        inner = shared + among(a.labels, b.labels, absent=out)
        factors = [a, b] if mask is None else [a, b, mask]
        sides = [(self.rows, inner), (inner, self.columns), (self.rows, self.columns)]
        self.lengths = lengths_of(a.pattern, a.labels, b.pattern, b.labels)
        nnz = sum(f.pattern.nnz for f in factors)
        self._numberings: list[Numbering] | None = None
        if all(
            affordable(math.prod(shape_of(g, self.lengths)), nnz)
            for g in (self.rows, inner, self.columns)
        ):
            self.layouts = [f.layout(*side) for f, side in zip(factors, sides, strict=False)]
            return
        rows = number(*((f.pattern, f.axes(self.rows)) for f in factors[::2]))
        middle = number(*((f.pattern, f.axes(inner)) for f in factors[:2]))
        columns = number(*((f.pattern, f.axes(self.columns)) for f in factors[1:]))
        self._numberings = [rows, columns]
        self.layouts = [
            layout_of(down.numbers[i], across.numbers[j], (down.count, across.count))
            for down, i, across, j in [
                (rows, 0, middle, 0),
                (middle, 1, columns, 0),
                (rows, 1, columns, 1),
            ][: len(factors)]
        ]

    def pattern(self, product: Layout, out: Labels) -> tuple[Pattern, Array | None]:
        """The pattern on the axes `out` of a rows by columns matrix, and its entries' order."""
        labels, shape = self.rows + self.columns, shape_of(out, self.lengths)
        if self._numberings is not None:
            rows, columns = self._numberings
            coords = rows.coordinates(product.ids) + columns.coordinates(product.indices)
        elif labels == out and len(self.columns) == 1:
            return Pattern.of_rows(product.indptr, product.indices, shape), None
        else:
            coords = unravel(product.ids, shape_of(self.rows, self.lengths))
            coords += unravel(product.indices, shape_of(self.columns, self.lengths))
        if labels == out:
            return Pattern.of_sorted(coords, shape, product.nnz), None
        return Pattern.of_entries([coords[labels.index(k)] for k in out], shape, product.nnz)
