"""Operands of a product, with a label on each axis as in `einsum`, and their form as matrices."""

import functools
import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from sparsa import primitives
from sparsa.core.axes import Axes, Shape, unravel
from sparsa.core.pattern import Pattern, is_hypersparse
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays
from sparsa.dense.arrays import Array
from sparsa.host import memory
from sparsa.ops.align.numbering import Numbering, layout_of, number
from sparsa.ops.convert import resplit
from sparsa.primitives.layouts import Layout

Labels = tuple[Hashable, ...]
Lengths = dict[Hashable, int]

ROWS, INNER, COLUMNS = range(3)
SIDES = (
    (ROWS, INNER),
    (INNER, COLUMNS),
    (ROWS, COLUMNS),
)  # the groups on the sides of `a`, `b`, `mask`


class Factor(NamedTuple):
    """A labelled sparse operand with one number per entry. A lazy transpose swaps its labels."""

    pattern: Pattern
    values: Array  # None where only the structure matters
    labels: Labels

    def axes(self, labels: Labels) -> Axes:
        """The axes with these labels."""
        return tuple(map(self.labels.index, labels))

    def layout(self, rows: Labels, columns: Labels) -> Layout:
        """See `Pattern._layout`."""
        return self.pattern._layout(self.axes(rows), self.axes(columns))


def as_factor(a: SparseTensor, labels: Labels) -> Factor:
    """`a` as a factor, with its dense axes made sparse."""
    pattern, values, axes = resplit(a, a.ndim)._storage.as_stored()
    return Factor(pattern, values, tuple([labels[axis] for axis in axes]))


@functools.lru_cache(maxsize=4096)
def among(labels: Labels, *present: Labels, absent: Labels = ()) -> Labels:
    """Those of `labels` that are in each of `present` and not in `absent`, in their order."""
    return tuple(k for k in labels if k not in absent and all(k in group for group in present))


def arrange(x: Array, labels: Labels, *groups: Labels) -> Array:
    """The dense `x` with one axis for each group of labels. Any axis in no group has length 1."""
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


def require_dense(shape: Shape, dtype: np.dtype) -> None:
    """Refuse a dense product that would not fit in memory."""
    memory.require(math.prod(shape) * dtype.itemsize, f"a dense product of shape {shape}")


class Matrices:
    """The factors of a sparse product, as the `layouts` of matrices.

    `a` is rows by inner, `b` is inner by columns, and the optional `mask` is rows by columns. Each
    of those three is a group of labels. If a group is hypersparse, only its occupied positions are
    numbered, so that no array is as long as the group.
    """

    def __init__(self, a: Factor, b: Factor, out: Labels, mask: Factor | None = None) -> None:
        shared = among(out, a.labels, b.labels)
        self.rows, self.columns = among(out, a.labels), among(out, b.labels, absent=a.labels)
        inner = shared + among(a.labels, b.labels, absent=out)
        factors = [a, b] if mask is None else [a, b, mask]
        groups = self.rows, inner, self.columns
        self.lengths = lengths_of(a.pattern, a.labels, b.pattern, b.labels)
        nnz = sum(f.pattern.nnz for f in factors)
        self._numberings: dict[int, Numbering] = {}
        numbers: dict[tuple[int, int], Array] = {}
        counts = [math.prod(shape_of(group, self.lengths)) for group in groups]
        for g, group in enumerate(groups):
            if is_hypersparse(counts[g], nnz):
                members = [k for k in range(len(factors)) if g in SIDES[k]]
                used = number(*((factors[k].pattern, factors[k].axes(group)) for k in members))
                numbers.update(zip([(k, g) for k in members], used.numbers, strict=True))
                self._numberings[g], counts[g] = used, used.count

        def layout(k: int, f: Factor) -> Layout:
            down, across = SIDES[k]
            if (k, down) not in numbers and (k, across) not in numbers:
                return f.layout(groups[down], groups[across])
            rows, columns = (
                numbers[k, g] if (k, g) in numbers else f.pattern._flat(f.axes(groups[g]))
                for g in SIDES[k]
            )
            return layout_of(rows, columns, (counts[down], counts[across]))

        self.layouts = [layout(k, f) for k, f in enumerate(factors)]

    def pattern(self, product: Layout, out: Labels) -> tuple[Pattern, Array | None]:
        """The pattern on the axes `out` of a rows by columns matrix, and its entries' order."""
        labels, shape = self.rows + self.columns, shape_of(out, self.lengths)
        columns = self._coordinates(COLUMNS, self.columns, product.indices)
        if labels == out and len(columns) == 1 and ROWS not in self._numberings:
            return Pattern._from_csr(product.indptr, columns[0], shape), None
        coords = self._coordinates(ROWS, self.rows, product.ids) + columns
        if labels == out:
            return Pattern._from_sorted_coo(coords, shape, product.nnz), None
        return Pattern._from_coo([coords[labels.index(k)] for k in out], shape, product.nnz)

    def _coordinates(self, group: int, labels: Labels, numbers: Array) -> list[Array]:
        if group in self._numberings:
            return self._numberings[group].coordinates(numbers)
        return unravel(numbers, shape_of(labels, self.lengths))
