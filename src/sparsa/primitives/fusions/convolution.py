"""Sparse convolution by gather, dense product and scatter. Each fusion is the other's gradient.

Channels come in groups that do not mix: an array of sites is (sites, groups, channels) and a
weight is (taps, groups, channels in, channels out). Only `sites` may be 0.
"""

import itertools
from collections.abc import Iterator, Sequence

from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.primitives.declaration import Derivative, Keeps, Spec, fusion
from sparsa.primitives.layouts import Keyed, Rulebook
from sparsa.primitives.values import gather, segment_sum, total


def _convolve_reverse(
    needed: Sequence[bool], g: Array, y: None, rulebook: Rulebook, x: Array, weight: Array, _: Array
) -> list[Array]:
    return [
        convolve(rulebook.T, g, weight.mT, None) if needed[0] else None,
        correlate(rulebook, x, g) if needed[1] else None,
        total(g) if any(needed[2:]) else None,
    ]


@fusion(
    operands=("x", "weight", "bias"),
    results=lambda rules, x, w, bias: Spec((rules.shape[0], w.shape[1], w.shape[3]), x.dtype),
    derivative=Derivative(Keeps.OPERANDS, _convolve_reverse),
)
def convolve(rulebook: Rulebook, x: Array, weight: Array, bias: Array | None) -> Array:
    """out[i, g] = bias[g] + the sum of x[j, g] @ weight[k, g] over the pairs (i, j) of each tap."""
    xp, exact = arrays.namespace(x), dtypes.accumulator(arrays.dtype_of(x))
    taps = enumerate(_by_taps(rulebook, x, rulebook.sources))
    terms = xp.concat([sites @ arrays.astype(weight[k], exact) for k, sites in taps], axis=1)
    out = segment_sum(Keyed(rulebook.targets, rulebook.shape[0]), xp.moveaxis(terms, 1, 0))
    return arrays.astype(out if bias is None else out + bias, arrays.dtype_of(x))


@fusion(
    operands=("x", "y"),
    results=lambda rules, x, y: Spec((len(rules.indptr) - 1, *x.shape[1:], y.shape[2]), x.dtype),
    derivative=Derivative(
        Keeps.OPERANDS,
        lambda needed, g, _, rulebook, x, y: [
            convolve(rulebook.T, y, g.mT, None) if needed[0] else None,
            convolve(rulebook, x, g, None) if needed[1] else None,
        ],
    ),
)
def correlate(rulebook: Rulebook, x: Array, y: Array) -> Array:
    """out[k, g] = the sum of the outer products of x[j, g] and y[i, g] over the pairs of tap k."""
    sides = _by_taps(rulebook, x, rulebook.sources), _by_taps(rulebook, y, rulebook.targets)
    out = arrays.namespace(x).stack([left.mT @ right for left, right in zip(*sides, strict=True)])
    return arrays.astype(out, arrays.dtype_of(x))


def _by_taps(rulebook: Rulebook, x: Array, sites: Array) -> Iterator[Array]:
    """For each tap, the `sites` of `x` that its pairs name, as (groups, pairs, channels)."""
    xp, x = arrays.namespace(x), arrays.astype(x, dtypes.accumulator(arrays.dtype_of(x)))
    for start, stop in itertools.pairwise(rulebook.indptr.tolist()):
        yield xp.moveaxis(gather(x, sites[start:stop]), 0, 1)
