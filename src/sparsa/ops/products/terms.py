"""The steps of an `einsum`: each turns one, two or a few labelled operands into one.

A step is told which labels to `keep`, and sums over the others. Its result has its axes in the
cheapest order. A product with a tensor of fill 0 stays sparse unless the step is told that it may
be `dense`, so that an absent zero is still absent when it meets inf in a later step.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sparsa import primitives
from sparsa.core.axes import Axes
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, sums
from sparsa.dense.arrays import Array
from sparsa.ops.align.patterns import broadcast_pattern
from sparsa.ops.diagonals.reading import line_of
from sparsa.ops.elementwise.general import call, elementwise
from sparsa.ops.products.contraction import contract, contract_at
from sparsa.ops.products.factors import (
    Factor,
    Labels,
    Lengths,
    among,
    arrange,
    as_factor,
    require_dense,
    shape_of,
)
from sparsa.ops.reduce import totals
from sparsa.ops.shape.reshaping import reshaped
from sparsa.ops.shape.transposing import transpose
from sparsa.primitives.layouts import Groups


class Term(NamedTuple):
    """An operand, sparse or dense, with a label on each axis."""

    x: Any
    labels: Labels

    @property
    def sparse(self) -> bool:
        """Whether it is a `SparseTensor`."""
        return isinstance(self.x, SparseTensor)

    @property
    def annihilates(self) -> bool:
        """Whether it makes a product 0 wherever it stores nothing."""
        return isinstance(self.x, SparseTensor) and not self.x.fill_value

    @property
    def sparse_labels(self) -> Labels:
        """The labels of its sparse axes."""
        return self.labels[: self.x.sparse_ndim] if self.sparse else ()

    @property
    def size(self) -> int:
        """How many of its elements a product has to visit."""
        return math.prod(self.x._storage.values.shape if self.annihilates else self.x.shape)


def ordered(term: Term, labels: Labels) -> Any:
    """The operand with its axes in the order of `labels`."""
    if labels == term.labels:
        return term.x
    axes = tuple(map(term.labels.index, labels))
    return (transpose if term.sparse else arrays.namespace(term.x).permute_dims)(term.x, axes)


def diagonal(term: Term) -> Term:
    """The diagonal of `term` over each repeated label, so that it has each label once."""
    x, labels = term
    for j in reversed(range(len(labels))):
        if (i := labels.index(labels[j])) < j:
            x = line_of(x, i, j)
            labels = labels[:j] + labels[j + 1 :]
    return Term(x, labels)


def summed(term: Term, keep: Labels) -> Term:
    """`term` summed over the labels that are not in `keep`, without a change of dtype."""
    x, labels = term
    if not (axes := tuple(axis for axis, label in enumerate(labels) if label not in keep)):
        return term
    if term.sparse:
        return Term(totals.sum(x, axis=axes, dtype=x.dtype, dense=False), among(labels, keep))
    return Term(sums.sum(x, axes)[...], among(labels, keep))


def pairwise_product(terms: Sequence[Term], keep: Labels, lengths: Lengths, dense: bool) -> Term:
    """The product of two terms."""
    a, b = terms
    if (b.annihilates, b.sparse) > (a.annihilates, a.sparse):
        a, b = b, a
    if b.annihilates and not among(a.labels, absent=b.labels):
        a, b = b, a
    extra = among(b.labels, absent=a.labels)
    inner, keep = among(a.labels, absent=keep), among(keep, a.labels + extra)
    if not inner or (b.sparse and not extra and (a.annihilates or len(a.labels) == len(b.labels))):
        labels = a.labels + extra
        x, y = _expanded(a, labels), _expanded(b, labels)
        if a.annihilates and arrays.is_number(y):  # it counts as a dense factor
            return summed(Term(elementwise(np.multiply, (x, y), "multiply", (0,)), labels), keep)
        return summed(Term(call(np.multiply, x, y), labels), keep)
    if a.annihilates and not b.sparse and not dense and among(a.sparse_labels, inner):
        return fused_product([a, b], keep, lengths, dense)
    if a.annihilates and b.annihilates:
        # Only in the order of a matrix product does the result come out sorted.
        if a.labels[0] in inner and b.labels[-1] in inner:
            a, b = b, a
        keep = tuple(dict.fromkeys(among(a.labels + b.labels, keep)))
    if a.annihilates and not dense:
        # Sparse axes go first. A dense axis before them would turn sparse, and add entries.
        keep = among(keep, a.sparse_labels + b.sparse_labels) + keep
        keep = tuple(dict.fromkeys(keep))
    return Term(contract(a.x, a.labels, b.x, b.labels, keep), keep)


def fused_product(terms: Sequence[Term], keep: Labels, lengths: Lengths, dense: bool) -> Term:
    """The product of an annihilating term with dense terms that all add the same new labels.

    Each entry meets a row of each dense term, and those rows are multiplied as they are read. That
    is MTTKRP where the added labels are kept, and SDDMM where they are summed over.
    """
    first, *others = terms
    factor = as_factor(first.x, first.labels)
    added, kept, axes = _roles(factor.labels, others[0].labels, keep)
    if axes is None:
        return summed(_sampled(factor, others, keep, lengths), keep)
    meets, factors = _rows_of(factor, others, added)
    shape = shape_of(kept + added, lengths)
    if dense:
        require_dense(shape, first.x.fill_value.dtype)
    groups, occupied, rows = _grouped(factor.pattern, axes, meets, dense)
    product = primitives.mttkrp(groups, rows, factor.values, *factors)
    if occupied is None:
        return Term(product.reshape(shape), kept + added)
    product = product.reshape((occupied.nnz, *shape[len(kept) :]))
    return Term(SparseTensor._from_parts(occupied, product), kept + added)


def masked_product(terms: Sequence[Term], keep: Labels, lengths: Lengths, dense: bool) -> Term:
    """An annihilating term times the product of two more, which has the first one's labels."""
    mask, a, b = terms
    pattern, values, labels = as_factor(mask.x, mask.labels)
    # The pattern must not depend on the order of the steps, so unreached entries are dropped.
    reached = contract_at(
        _ones(a.x, pattern), a.labels, _ones(b.x, pattern), b.labels, pattern, labels
    )
    pattern, places = pattern._subset(reached)
    values = primitives.take(values, places) * contract_at(
        a.x, a.labels, b.x, b.labels, pattern, labels
    )
    return summed(Term(SparseTensor._from_parts(pattern, values), labels), keep)


@functools.lru_cache(maxsize=256)
def _roles(labels: Labels, other: Labels, keep: Labels) -> tuple[Labels, Labels, Axes | None]:
    """The labels that `other` adds to `labels`, those of `labels` that are kept, and their axes.

    The axes are None if any added label is summed over.
    """
    added, kept = among(other, absent=labels), among(keep, labels)
    return added, kept, None if among(added, absent=keep) else tuple(map(labels.index, kept))


@functools.lru_cache(maxsize=256)
def _shared(labels: Labels, other: Labels, added: Labels) -> tuple[Labels, Axes]:
    """The labels of `other` that are not `added`, and their axes among `labels`."""
    shared = among(other, absent=added)
    return shared, tuple(map(labels.index, shared))


def _sampled(factor: Factor, others: Sequence[Term], keep: Labels, lengths: Lengths) -> Term:
    """`factor` times the product of `others`, summed over the labels that nothing else needs."""
    pattern, values, labels = factor
    added = among(others[0].labels, absent=labels)
    labels += among(added, keep)
    pattern, origin = broadcast_pattern(pattern, shape_of(labels, lengths), leading=0)
    if len(others) == 2 and not among(labels, absent=others[0].labels + others[1].labels):
        products = contract_at(*others[0], *others[1], pattern, labels)
    else:
        meets, factors = _rows_of(Factor(pattern, None, labels), others, among(added, absent=keep))
        products = primitives.sampled_product([*map(pattern._flat, meets)], *factors)
    return Term(
        SparseTensor._from_parts(pattern, primitives.take(values, origin) * products), labels
    )


def _rows_of(
    factor: Factor, others: Sequence[Term], added: Labels
) -> tuple[tuple[Axes, ...], list[Array]]:
    """The axes that `factor` shares with each dense term, and each term with those as its rows."""
    meets, matrices = [], []
    for x, labels in others:
        shared, axes = _shared(factor.labels, labels, added)
        meets.append(axes)
        matrices.append(arrange(x, labels, shared, added))
    return tuple(meets), matrices


def _grouped(
    pattern: Pattern, kept: Axes, meets: tuple[Axes, ...], complete: bool
) -> tuple[Groups, Pattern | None, list[Array]]:
    """`Pattern._groups`, and in their order the entries' positions on each set of axes in `meets`.

    The pattern caches all this as one item, so that a sweep over its axes fits in its cache.
    """

    def build() -> tuple[Groups, Pattern | None, list[Array]]:
        rows, count = [*map(pattern._flat, meets)], math.prod(pattern._lengths(kept))
        if not complete:
            groups, occupied = pattern._groups(kept)
            return groups, occupied, [primitives.take(row, groups.order) for row in rows]
        if kept == tuple(range(len(kept))):
            indptr, order = primitives.coo_to_csr(pattern._flat(kept), count), None
        else:
            indptr, rows[0], order = primitives.counting_sort(pattern._flat(kept), count, rows[0])
            rows[1:] = [primitives.take(row, order) for row in rows[1:]]
        return Groups(indptr, order, pattern.nnz), None, rows

    return pattern._cached(("grouped", kept, meets, complete), build)


def _ones(x: Any, like: Pattern) -> Any:
    """True wherever `x` stores an element, in the library of the indices of `like`."""
    if not isinstance(x, SparseTensor):
        return arrays.full(tuple(x.shape), True, np.dtype(bool), like._sample)
    return SparseTensor._from_storage(
        x._storage.with_stored(_ones(x._storage.values, like), np.False_)
    )


def _expanded(term: Term, labels: Labels) -> Any:
    """The operand with the axes `labels`, of length 1 where it lacks them."""
    present = among(labels, term.labels)
    x = ordered(term, present)
    if present == labels[len(labels) - len(present) :]:
        return x
    shape = tuple(x.shape[present.index(label)] if label in present else 1 for label in labels)
    if not isinstance(x, SparseTensor):
        return arrays.namespace(x).reshape(x, shape)
    return reshaped(x, shape, labels.index(present[x.sparse_ndim - 1]) + 1 if x.sparse_ndim else 0)
