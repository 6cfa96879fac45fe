"""The contraction of a tensor network: the type of its result, and the order of its steps.

The order is chosen greedily, one step at a time, by the sizes that the terms then have.
"""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sparsa.core.axes import Shape, as_shape
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes, traits
from sparsa.dense.arrays import Array
from sparsa.ops.casting import cast
from sparsa.ops.convert import resplit, stored_in_full, to_dense
from sparsa.ops.create import without_entries
from sparsa.ops.operands import together, values_of
from sparsa.ops.products import shortcuts
from sparsa.ops.products.factors import Labels, Lengths, among, require_dense, shape_of
from sparsa.ops.products.terms import (
    Term,
    diagonal,
    fused_product,
    masked_product,
    ordered,
    pairwise_product,
    summed,
)

Step = tuple[Callable[..., Term], tuple[int, ...]]  # a function from `terms.py`, and its operands


class Signature(NamedTuple):
    """All that planning reads of a `Term`. It is hashable, so that plans can be cached."""

    labels: Labels
    shape: Shape
    sparse_ndim: int | None
    annihilates: bool

    @property
    def sparse(self) -> bool:
        """Whether the term is a `SparseTensor`."""
        return self.sparse_ndim is not None

    @property
    def sparse_labels(self) -> Labels:
        """The labels of its sparse axes."""
        return self.labels[: self.sparse_ndim or 0]


Signatures = tuple[Signature, ...]


class Plan(NamedTuple):
    """What follows from the signatures alone. Working it out takes longer than a small product."""

    lengths: Lengths
    shape: Shape
    sparse_ndim: int | None  # None for a dense result
    # The terms to reduce first: each one's number, its labels after `diagonal`, and those to keep.
    reductions: tuple[tuple[int, Labels, Labels], ...]
    only_step: Step | None  # a step that takes all terms at once, if none has to be reduced first


def labelled_product(
    operands: Sequence[Any],
    labels: tuple[Labels, ...],
    out: Labels,
    operation: str,
    dtype: np.dtype | None = None,
) -> SparseTensor | Array:
    """`einsum` of checked operands: their product, summed over the labels that are not in `out`.

    Axes with one label have one length, or length 1, which broadcasts. By default the `dtype` is
    the one that the operands promote to.
    """
    if dtype is None and (product := shortcuts.labelled(operands, labels, out)) is not None:
        return product
    operands = together(operands, operation)
    if dtype is None:
        dtype = arrays.common_dtype([*map(values_of, operands)], operation, product=True)
    return _contract_all([*map(Term, operands, labels)], out, dtype, operation)


def _contract_all(terms: list[Term], out: Labels, dtype: np.dtype, operation: str) -> Any:
    lengths, shape, sparse_ndim, reductions, only_step = _plan(_signatures(terms), out, operation)
    if 0 in lengths.values():
        return _zeros(shape, sparse_ndim, dtype, [values_of(term.x) for term in terms])
    exact = dtypes.accumulator(dtype)
    for term in terms:
        if traits.in_framework(like := values_of(term.x)):  # single numbers must join it too
            terms = [Term(arrays.asarray_like(x, like), labels) for x, labels in terms]
            break
    with np.errstate(all="ignore"):
        terms = [
            t if t.x.dtype is dtype is exact else Term(cast(cast(t.x, dtype), exact), t.labels)
            for t in terms
        ]
        for k, labels, keep in reductions:
            terms[k] = summed(Term(diagonal(terms[k]).x, labels), keep)
        if only_step is not None:
            terms = [
                only_step[0]([terms[k] for k in only_step[1]], out, lengths, sparse_ndim is None)
            ]
        while len(terms) > 1:
            sizes = tuple([term.size for term in terms])
            step, chosen = _next_step(_signatures(terms), sizes, out, tuple(lengths.items()))
            rest = [term for k, term in enumerate(terms) if k not in chosen]
            keep, dense = _needed(terms, chosen, out), sparse_ndim is None and not rest
            x, labels = step([terms[k] for k in chosen], keep, lengths, dense)
            terms = [*rest, Term(cast(x, exact), labels)]  # autocast may have narrowed it
        (last,) = terms
        if sparse_ndim is not None:
            if not last.sparse:  # a fill that is not finite has made the product dense
                return stored_in_full(cast(ordered(last, out), dtype), sparse_ndim)
            # If there was nothing to do, this is the operand itself. The caller gets a new tensor.
            return SparseTensor._from_storage(
                cast(resplit(ordered(last, out), sparse_ndim), dtype)._storage
            )
        last = Term(to_dense(last.x), last.labels) if last.sparse else last
        return cast(ordered(last, out), dtype)[()]


def _signatures(terms: Sequence[Term]) -> Signatures:
    return tuple([_signature(x, labels) for x, labels in terms])


def _signature(x: Any, labels: Labels) -> Signature:
    # `tuple.__new__` takes half as long as calling the class.
    if isinstance(x, SparseTensor):
        storage = x._storage
        fields = labels, storage.shape, storage.pattern.ndim, not storage.fill
        return tuple.__new__(Signature, fields)
    return tuple.__new__(Signature, (labels, tuple(x.shape), None, False))


@functools.lru_cache(maxsize=256)
def _plan(terms: Signatures, out: Labels, operation: str) -> Plan:
    lengths: Lengths = {}
    for term in terms:
        for label, length in zip(term.labels, term.shape, strict=True):
            if length != 1 or label not in lengths:
                lengths[label] = length
    # An axis that is broadcast loses its label, and so is summed away and never expanded.
    distinct = [dict(zip(term.labels, term.shape, strict=True)) for term in terms]
    renamed = [
        term._replace(
            labels=tuple(k if n == lengths[k] else (k, m) for k, n in term_lengths.items())
        )
        for m, (term, term_lengths) in enumerate(zip(terms, distinct, strict=True))
    ]
    reductions = tuple(
        (k, term.labels, keep)
        for k, term in enumerate(renamed)
        if (keep := among(term.labels, _needed(renamed, (k,), out))) != terms[k].labels
    )
    only_step = None if reductions else _only_step(terms, out)
    shape = as_shape(shape_of(out, lengths), operation)
    return Plan(lengths, shape, _sparse_ndim(terms, out), reductions, only_step)


def _only_step(terms: Signatures, out: Labels) -> Step | None:
    if len(terms) == 2:
        return pairwise_product, (0, 1)
    return next(
        (step for step in _steps_of_several(terms, out) if len(step[1]) == len(terms)), None
    )


def _sparse_ndim(terms: Signatures, out: Labels) -> int | None:
    """How many sparse axes the result has, or None if it is dense."""
    tensors = [term for term in terms if term.sparse]
    if not tensors:
        return None
    mixed = any(term.labels for term in terms if not term.sparse)
    if mixed or len(tensors) == 1:
        # Summing over axes that no other operand has is a reduction, and may leave a dense array.
        uses = Counter(label for term in terms for label in set(term.labels))
        lasting = out + tuple(label for label, count in uses.items() if count > 1)
        left = [set(among(term.sparse_labels, lasting)) for term in tensors]
        alive = [
            (term, labels.difference(out))
            for term, labels in zip(tensors, left, strict=True)
            if (len(labels) > 1 or labels.issuperset(term.sparse_labels))
            and (term.annihilates or not mixed)
        ]
        # A sum over a sparse axis stays sparse only if a second tensor has that axis too.
        meetings = Counter(label for term, _ in alive for label in set(term.labels))
        if all(inner for _, inner in alive) and not (
            alive and all(meetings[label] > 1 for _, inner in alive for label in inner)
        ):
            return None
    sparse = among(out, tuple(label for term in tensors for label in term.sparse_labels))
    return max(map(out.index, sparse), default=-1) + 1


def _needed(terms: Sequence[Term | Signature], chosen: tuple[int, ...], out: Labels) -> Labels:
    """The labels that must outlast a step on the `chosen` terms, with `out` first."""
    others = (label for k, term in enumerate(terms) if k not in chosen for label in term.labels)
    return tuple(dict.fromkeys((*out, *others)))


@functools.lru_cache(maxsize=256)
def _next_step(
    terms: Signatures, sizes: Shape, out: Labels, axes: tuple[tuple[Any, int], ...]
) -> Step:
    """The cheapest step among those whose result is no larger than the operands and the output.

    A step that takes several terms at once comes first, since it needs no temporary.
    """
    if (only_step := _only_step(terms, out)) is not None:
        return only_step
    lengths = dict(axes)

    def estimate(chosen: tuple[int, ...], keep: Labels) -> tuple[int, int]:
        """How many multiplications a step takes and its result's size, for random patterns."""
        work, labels = 1, set[Any]()
        for m in chosen:
            work = -(-work * sizes[m] // math.prod(lengths[k] for k in labels & {*terms[m].labels}))
            labels.update(terms[m].labels)
        labels.intersection_update(keep)
        bounds = [
            sizes[m] * math.prod(lengths[k] for k in labels.difference(terms[m].labels))
            for m in chosen
        ]
        return work, min(work, math.prod(lengths[k] for k in labels), *bounds)

    limit = sum(sizes) + estimate(tuple(range(len(terms))), out)[1]

    def cost(step: Step) -> tuple[int, bool, int]:
        work, size = estimate(step[1], _needed(terms, step[1], out))
        return max(size, limit), step[0] is pairwise_product, work + size

    pairs = itertools.combinations(range(len(terms)), 2)
    return min(
        [*_steps_of_several(terms, out), *((pairwise_product, pair) for pair in pairs)], key=cost
    )


def _steps_of_several(terms: Signatures, out: Labels) -> Iterator[Step]:
    """Each fused or masked product that could be the next step."""
    for k, first in enumerate(terms):
        if not first.annihilates:
            continue
        alike: dict[frozenset[Any], list[int]] = {}
        for m, term in enumerate(terms):
            added = frozenset(term.labels).difference(first.labels)
            if m != k and (not term.sparse or (added and term.annihilates)) and term.labels:
                alike.setdefault(added, []).append(m)
        for added, members in alike.items():
            dense = [m for m in members if not terms[m].sparse]
            # Terms that add no label only scale the first, unless sparse axes are summed over.
            sums = among(first.sparse_labels, absent=_needed(terms, (k, *dense), out))
            if len(dense) > 1 and (added or (sums and first.labels == first.sparse_labels)):
                yield fused_product, (k, *dense)
            for pair in itertools.combinations(members, 2):
                a, b = (terms[m] for m in pair)
                if (
                    (a.sparse or b.sparse)
                    and not among(first.labels, absent=a.labels + b.labels)
                    and added.isdisjoint(_needed(terms, (k, *pair), out))
                ):
                    yield masked_product, (k, *pair)


def _zeros(shape: Shape, sparse_ndim: int | None, dtype: np.dtype, sources: Sequence[Any]) -> Any:
    if sparse_ndim is None:
        require_dense(shape, dtype)
    zeros = arrays.full(
        shape if sparse_ndim is None else (0, *shape[sparse_ndim:]), 0, dtype, sources[0]
    )
    zeros = arrays.depending(zeros, *sources)
    return zeros[()] if sparse_ndim is None else without_entries(zeros, shape)
