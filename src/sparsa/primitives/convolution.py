"""Convolution over pairs of sites. The two products are each other's gradients.

Channels come in groups that do not mix: an array of sites is `(sites, groups, channels)` and a
weight `(taps, groups, channels in, channels out)`. Only `sites` may be 0.
"""

from collections.abc import Sequence
from functools import partial

from sparsa import arrays, backends
from sparsa.arrays import Array
from sparsa.pairs import Pairs
from sparsa.primitives.gradients import differentiable
from sparsa.primitives.values import total


def shifted_pairs(targets: Array, sources: Array, shifts: Sequence[int]) -> Pairs:
    """For each tap `k`, all `(i, j)` with `targets[i] + shifts[k] == sources[j]`.

    Both arrays increase strictly. They are int64, or hold Python's integers if a sum might not fit.
    """
    return backends.of(sources).shifted_pairs(targets, sources, shifts)


def convolve(pairs: Pairs, x: Array, weight: Array, bias: Array | None = None) -> Array:
    """out[i, g] = bias[g] + sum of x[j, g] @ weight[k, g] over the pairs (i, j) of every tap k."""
    if type(x) in backends.PLAIN:
        return backends.of(x).convolve(pairs, x, weight, bias)
    operands = (x, weight) if bias is None else (x, weight, bias)
    pullbacks = [
        lambda g, x, weight: convolve(pairs.T, g, _swapped(weight)),
        lambda g, x, weight: correlate(pairs, x, g),
        lambda g, x, weight: total(g),
    ]
    shape = pairs.shape[0], weight.shape[1], weight.shape[3]
    return differentiable(
        partial(convolve, pairs), operands, shape, *pullbacks[: len(operands)], kept=(0, 1)
    )


def correlate(pairs: Pairs, x: Array, y: Array) -> Array:
    """out[k, g] = sum of the outer products of x[j, g] and y[i, g] over the pairs (i, j) of k."""
    if type(x) in backends.PLAIN:
        return backends.of(x).correlate(pairs, x, y)
    return differentiable(
        partial(correlate, pairs),
        (x, y),
        (len(pairs.indptr) - 1, *x.shape[1:], y.shape[2]),
        lambda g, x, y: convolve(pairs.T, y, _swapped(g)),
        lambda g, x, y: convolve(pairs, x, g),
        kept=(0, 1),
    )


def _swapped(weight: Array) -> Array:
    return arrays.namespace(weight).permute_dims(weight, (0, 1, 3, 2))
