"""The products of a sparse tensor with one dense factor for each of several axes.

`factors` are one or more matrices of one width, at least 1. `rows` holds, for each of them, the row
that each entry meets.
"""

import functools
import operator
from collections.abc import Sequence

from sparsa.dense import arrays
from sparsa.dense.arrays import Array
from sparsa.primitives.declaration import Derivative, Keeps, Spec, fusion
from sparsa.primitives.layouts import Groups, Keyed
from sparsa.primitives.structure import csr_to_coo
from sparsa.primitives.values import gather, scatter, segment_sum, take


def _mttkrp_reverse(
    needed: Sequence[bool],
    g: Array,
    y: None,
    groups: Groups,
    rows: Sequence[Array],
    values: Array,
    *factors: Array,
) -> list[Array]:
    """With `g` as one more factor, the loss is the sum of `values` times a `sampled_product`."""

    def every_row() -> list[Array]:
        return [*rows, csr_to_coo(groups.indptr, groups.nnz)]

    gradients: list[Array] = [None] * len(needed)
    if needed[0]:
        placed = sampled_product(every_row(), *factors, g)
        gradients[0] = placed if groups.order is None else scatter(placed, groups.order, groups.nnz)
    for m, factor in enumerate(factors):
        if needed[m + 1]:
            # Training repeats one product, and sorting its entries takes longer than multiplying.
            sorted_for, plan = groups.plans.get(("by factor", m), ((), ()))
            same = len(sorted_for) == len(rows) and all(map(operator.is_, sorted_for, rows))
            if not same or plan[0].count != len(factor):
                plan = _sorted_by_factor(m, every_row(), len(factor))
                groups.plans["by factor", m] = tuple(rows), plan
            weights = take(values, groups.order)
            gradients[m + 1] = _factor_gradient(m, weights, plan[0], plan[1], [*factors, g])
    return gradients


@fusion(
    operands=("values", "factors"),
    results=lambda groups, rows, values, x, *_: Spec((groups.count, x.shape[1]), values.dtype),
    derivative=Derivative(Keeps.OPERANDS, _mttkrp_reverse),
)
def mttkrp(groups: Groups, rows: Sequence[Array], values: Array, *factors: Array) -> Array:
    """The matricised tensor times Khatri-Rao product.

    out[g] = the sum over the places p of group g of values[order[p]] * prod factors[m][rows[m][p]].
    """
    terms = take(values, groups.order)[:, None] * _row_products(rows, factors)
    return segment_sum(Groups(groups.indptr, None, groups.nnz), terms)


def _sampled_reverse(
    needed: Sequence[bool], g: Array, y: None, rows: Sequence[Array], *factors: Array
) -> list[Array]:
    return [
        _factor_gradient(m, g, *_sorted_by_factor(m, rows, len(x)), factors) if needed[m] else None
        for m, x in enumerate(factors)
    ]


@fusion(
    operands=("factors",),
    results=lambda rows, x, *_: Spec((len(rows[0]),), x.dtype),
    derivative=Derivative(Keeps.OPERANDS, _sampled_reverse),
)
def sampled_product(rows: Sequence[Array], *factors: Array) -> Array:
    """SDDMM on many axes: out[p] = the sum of the elements of prod factors[m][rows[m][p]]."""
    products = _row_products(rows, factors)
    return arrays.namespace(products).sum(products, axis=1, dtype=products.dtype)


def _row_products(rows: Sequence[Array], factors: Sequence[Array]) -> Array:
    return functools.reduce(operator.mul, map(gather, factors, rows))


def _sorted_by_factor(m: int, rows: Sequence[Array], count: int) -> tuple[Groups, list[Array]]:
    """The entries grouped by their row of factor `m`, and in that order their other rows."""
    groups = Keyed(rows[m], count)
    return groups, [take(row, groups.order) for k, row in enumerate(rows) if k != m]


def _factor_gradient(
    m: int, weights: Array, groups: Groups, rows: Sequence[Array], factors: Sequence[Array]
) -> Array:
    """The gradient for factor `m` of the sum of `weights` times a `sampled_product`."""
    if not rows:
        sums = segment_sum(groups, weights)[:, None]
        return arrays.namespace(weights).broadcast_to(sums, tuple(factors[m].shape))
    return mttkrp(groups, rows, weights, *factors[:m], *factors[m + 1 :])
