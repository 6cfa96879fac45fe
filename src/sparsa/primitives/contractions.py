"""Products beyond those of two matrices.

`factors` are one or more matrices of one width, at least 1. `rows` holds, for each of them, the row
that each entry meets.
"""

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

from sparsa import arrays, backends
from sparsa.arrays import Array
from sparsa.layout import Groups, Keyed, Layout
from sparsa.primitives.gradients import differentiable
from sparsa.primitives.products import product_on
from sparsa.primitives.structure import expand
from sparsa.primitives.values import scatter, segment_sum, take


def mttkrp(groups: Groups, values: Array, rows: Sequence[Array], factors: Sequence[Array]) -> Array:
    """out[g] = sum over places p of group g of values[order[p]] * prod factors[m][rows[m][p]]."""
    if type(values) in backends.PLAIN:
        return backends.of(values).mttkrp(groups, values, rows, factors)

    def every_row() -> list[Array]:
        return [*rows, expand(groups.indptr, groups.nnz)]

    def of_values(g: Array, _: Array, *kept: Array) -> Array:
        found = sampled_product(every_row(), [*kept, g])
        return found if groups.order is None else scatter(found, groups.order, groups.nnz)

    def of_factor(m: int, g: Array, weights: Array, *kept: Array) -> Array:
        # Training repeats one product, and sorting its entries takes longer than multiplying.
        given, found = groups.plans.get(("by factor", m), ((), ()))
        same = len(given) == len(rows) and all(map(operator.is_, given, rows))
        if not same or found[0].count != len(kept[m]):
            found = _by_factor(m, every_row(), len(kept[m]))
            groups.plans["by factor", m] = tuple(rows), found
        return _of_factor(m, take(weights, groups.order), found[0], found[1], [*kept, g])

    return differentiable(
        lambda weights, *given: mttkrp(groups, weights, rows, given),
        (values, *factors),
        (groups.count, factors[0].shape[1]),
        of_values,
        *(partial(of_factor, m) for m in range(len(factors))),
        kept=range(len(factors) + 1),
    )


def sampled_product(rows: Sequence[Array], factors: Sequence[Array]) -> Array:
    """out[p] = sum of the elements of prod factors[m][rows[m][p]]: SDDMM on many axes."""
    if type(factors[0]) in backends.PLAIN:
        return backends.of(factors[0]).sampled_product(rows, factors)

    def of_factor(m: int, g: Array, *kept: Array) -> Array:
        return _of_factor(m, g, *_by_factor(m, rows, len(kept[m])), kept)

    return differentiable(
        lambda *given: sampled_product(rows, given),
        tuple(factors),
        (len(rows[0]),),
        *(partial(of_factor, m) for m in range(len(rows))),
        kept=range(len(factors)),
    )


def _by_factor(m: int, rows: Sequence[Array], count: int) -> tuple[Groups, list[Array]]:
    """The entries by their row of factor `m`, and in that order their rows of the others."""
    groups = Keyed(rows[m], count)
    return groups, [take(own, groups.order) for k, own in enumerate(rows) if k != m]


def _of_factor(
    m: int, weights: Array, groups: Groups, rows: Sequence[Array], factors: Sequence[Array]
) -> Array:
    """The gradient for factor `m` of the sum of `weights` times a `sampled_product`."""
    if not rows:
        return arrays.namespace(weights).broadcast_to(
            segment_sum(groups, weights)[:, None], tuple(factors[m].shape)
        )
    return mttkrp(groups, weights, rows, [x for k, x in enumerate(factors) if k != m])


def topk_spgemm(
    a: Layout, a_values: Array, b: Layout, b_values: Array, k: int, floor: Any
) -> tuple[Layout, Array]:
    """The `k` largest entries in each row of `a @ b`, among those that are at least `floor`.

    Values are real, `floor` is a number that their dtype holds, and `k` is at least 1. Of equal
    entries the lower column wins.
    """
    if type(a_values) in backends.PLAIN:
        return backends.of(a_values).topk_spgemm(a, a_values, b, b_values, k, floor)
    x, y = (arrays.as_plain(z, "matmul_topk") for z in (a_values, b_values))
    kept, values = topk_spgemm(a, x, b, y, k, floor)
    return kept, product_on(kept, lambda *_: values, a, a_values, b, b_values)
