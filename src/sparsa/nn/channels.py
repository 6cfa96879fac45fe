"""The two steps of batch normalisation, as fusions whose gradients make few passes over memory.

`x` has the shape (sites, channels) and a real floating dtype. The other operands are vectors with
one number for each channel, in the dtype that sums of `x` are kept in.
"""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsa import primitives
from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.primitives.declaration import Derivative, Keeps, Spec, fusion
from sparsa.primitives.fusions.reductions import Reading
from sparsa.primitives.layouts import one_group


def _is_on_host(x: Array, *_: Any) -> bool:
    """On a GPU the composition runs in the framework, which also differentiates it."""
    return arrays.device_of(x) is None


def _sum_dtype(x: Array) -> np.dtype:
    return dtypes.accumulator(arrays.dtype_of(x))


def _moments_reverse(needed: Sequence[bool], g: Array, y: Array, x: Array) -> list[Array]:
    count = max(len(x), 1)
    return [rescale_channels(x, y[0], g[1] * (2 / count), g[0] / count)]


@fusion(
    operands=("x",),
    accepts=_is_on_host,
    results=lambda x: Spec((2, x.shape[1]), _sum_dtype(x)),
    derivative=Derivative(Keeps.OPERANDS | Keeps.RESULT, _moments_reverse),
)
def channel_moments(x: Array) -> Array:
    """The mean and the variance of each channel as two rows, by the two-pass algorithm."""
    sites, count, dtype = one_group(len(x)), max(len(x), 1), _sum_dtype(x)
    mean = primitives.segment_reduce("sum", sites, x, 0, 1, dtype) / count
    offsets = Reading("offset", centres=mean)
    variance = primitives.map_reduce("squares", sites, x, 0, 1, dtype, offsets) / count
    return arrays.namespace(mean).concat([mean, variance])


def _rescale_reverse(
    needed: Sequence[bool], g: Array, y: None, x: Array, centre: Array, factor: Array, _: Array
) -> list[Array]:
    g = arrays.astype(g, _sum_dtype(x))
    of_x = of_centre = of_factor = of_offset = None
    if needed[2]:
        terms = arrays.evaluate(_centred_product, arrays.astype(x, _sum_dtype(x)), centre, g)
        of_factor = primitives.total(terms)
        del terms  # so that the gradient of `x` can reuse its memory
    if needed[1] or needed[3]:
        of_offset = primitives.total(g)
        of_centre = -factor * of_offset
    if needed[0]:
        of_x = arrays.astype(arrays.evaluate(operator.mul, g, factor), arrays.dtype_of(x))
    return [of_x, of_centre, of_factor, of_offset]


@fusion(
    operands=("x", "centre", "factor", "offset"),
    accepts=_is_on_host,
    results=lambda x, *_: x,
    derivative=Derivative(Keeps.OPERANDS, _rescale_reverse),
)
def rescale_channels(x: Array, centre: Array, factor: Array, offset: Array) -> Array:
    """`rescaled`, for a vector of each of the other operands."""
    return rescaled(x, centre, factor, offset)


def rescaled(x: Array, centre: Array, factor: Array, offset: Array) -> Array:
    """`(x - centre) * factor + offset` for any shapes that broadcast, in the dtype of `x`."""
    out = arrays.evaluate(_affine, arrays.astype(x, _sum_dtype(x)), centre, factor, offset)
    return arrays.astype(out, arrays.dtype_of(x))


def _centred_product(x: Array, centre: Array, factor: Array) -> Array:
    return (x - centre) * factor


def _affine(x: Array, centre: Array, factor: Array, offset: Array) -> Array:
    return (x - centre) * factor + offset
