"""Products beyond those of two matrices.

`factors` are one or more matrices of one width, at least 1. `rows` holds, for each of them, the row
that each entry meets.
"""

from collections.abc import Sequence
from typing import Any

from sparsa import backends
from sparsa.arrays import Array
from sparsa.layout import Groups, Layout

__all__ = ["mttkrp", "sampled_product", "topk_spgemm"]


def mttkrp(groups: Groups, values: Array, rows: Sequence[Array], factors: Sequence[Array]) -> Array:
    """out[g] = sum over the places p of group g of values[order[p]] * prod factors[m][rows[m][p]].

    The gradient of a factor is `mttkrp` over the groups of its `rows`, with the gradient of `out`
    as a factor in its stead. That of `values` is `sampled_product`, with it as one more factor.
    """
    return backends.of(values).mttkrp(groups, values, rows, factors)


def sampled_product(rows: Sequence[Array], factors: Sequence[Array]) -> Array:
    """out[p] = the sum of the elements of prod factors[m][rows[m][p]]: SDDMM on any number of axes.

    The gradient of a factor is `mttkrp` of the other factors, with the gradient of `out` as values.
    """
    return backends.of(factors[0]).sampled_product(rows, factors)


def topk_spgemm(
    a: Layout, a_values: Array, b: Layout, b_values: Array, k: int, floor: Any
) -> tuple[Layout, Array]:
    """The `k` largest entries in each row of `a @ b`, among those that are at least `floor`.

    Values are real, `floor` is a number that their dtype holds, and `k` is at least 1. Of equal
    entries the lower column wins. The gradient is that of `masked_spgemm` on the returned layout.
    """
    return backends.of(a_values).topk_spgemm(a, a_values, b, b_values, k, floor)
