"""Normalising channels. `x` is (sites, channels) of real floats.

The other arrays have a number for each channel, in the dtype that `x` accumulates in. On a GPU
these are PyTorch's own operations.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsa import arrays, backends, dtypes, frameworks
from sparsa.arrays import Array
from sparsa.primitives.gradients import run
from sparsa.primitives.values import total


def rescale(x: Array, centre: Array, factor: Array, offset: Array) -> Array:
    """`(x - centre) * factor + offset`, rounded to the dtype of `x`.

    If the three are not all vectors, `x` may have more axes, and they broadcast to it.
    """
    dtype = arrays.dtype_of(x)
    vectors = x.ndim == 2 and centre.ndim == factor.ndim == offset.ndim == 1
    if not vectors or arrays.device_of(x) is not None:
        exact = arrays.astype(x, arrays.dtype_of(centre))
        return arrays.astype(arrays.evaluate(_rescaled, exact, centre, factor, offset), dtype)
    if type(x) is np.ndarray:
        return backends.of(x).rescale(x, centre, factor, offset)

    def pullback(gradients: Sequence[Array], needed: Sequence[bool], *kept: Array) -> Any:
        (g,), (x, centre, factor) = gradients, kept
        found = _scaled(g, factor) if needed[0] else None
        if not any(needed[1:]):
            return found, None, None, None
        plain, weighed = _centred_sums(g, x, centre)
        return found, -factor * plain, weighed, plain

    call = frameworks.Call(lambda *z: (rescale(*z),), [(tuple(x.shape), dtype)], pullback, range(3))
    return run(call, (x, centre, factor, offset))[0]


def moments(x: Array) -> tuple[Array, ...]:
    """The mean and the variance of each channel, or 0 without sites."""
    count, exact = max(len(x), 1), dtypes.accumulator(arrays.dtype_of(x))
    if arrays.device_of(x) is not None:
        x = arrays.astype(x, exact)
        mean = total(x) / count
        return mean, total((x - mean) ** 2) / count
    if type(x) is np.ndarray:
        sums = backends.of(x).centred_sums
        mean = sums(None, x, np.zeros(x.shape[1], exact))[0] / count
        return mean, sums(None, x, mean)[1] / count

    def pullback(gradients: Sequence[Array], _: Sequence[bool], x: Array, mean: Array) -> Any:
        return (rescale(x, mean, gradients[1] * (2 / count), gradients[0] / count),)

    return run(frameworks.Call(moments, [((x.shape[1],), exact)] * 2, pullback, (0, 1)), (x,))


def _rescaled(x: Array, centre: Array, factor: Array, offset: Array) -> Array:
    return (x - centre) * factor + offset


def _scaled(x: Array, factor: Array) -> Array:
    zeros = arrays.namespace(factor).zeros_like(factor)
    return rescale(x, zeros, factor, zeros)


def _centred_sums(g: Array, x: Array, centre: Array) -> tuple[Array, ...]:
    """The sums over all sites of `g`, and of `g * (x - centre)`."""
    if type(x) is np.ndarray:
        return tuple(backends.of(x).centred_sums(g, x, centre))

    def pullback(gradients: Sequence[Array], _: Sequence[bool], *kept: Array) -> Any:
        (of_plain, of_weighed), (g, x, centre, plain) = gradients, kept
        return rescale(x, centre, of_weighed, of_plain), _scaled(g, of_weighed), -of_weighed * plain

    results = [(tuple(centre.shape), arrays.dtype_of(centre))] * 2
    return run(frameworks.Call(_centred_sums, results, pullback, range(4)), (g, x, centre))
