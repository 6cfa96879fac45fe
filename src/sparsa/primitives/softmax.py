"""Softmax within groups of entries. Further axes of the values ride along."""

from sparsa import arrays, backends
from sparsa.arrays import Array
from sparsa.layout import Groups
from sparsa.primitives.gradients import RESULT, differentiable
from sparsa.primitives.values import segment_sum, spread


def segment_softmax(groups: Groups, values: Array) -> Array:
    """The softmax of real floats within each group; zeros where a group is all minus infinity."""
    if type(values) in backends.PLAIN:
        return backends.of(values).segment_softmax(groups, values)
    return differentiable(
        lambda v: segment_softmax(groups, v),
        (values,),
        values.shape,
        lambda g, y: segment_softmax_grad(groups, y, g),
        kept=(RESULT,),
    )


def segment_softmax_grad(groups: Groups, y: Array, g: Array) -> Array:
    """The gradient of the logits, given their softmax `y` and its gradient `g`, of one dtype.

    An entry of weight 0 counts as absent, whatever slope the loss gives it.
    """
    if arrays.dtype_of(y).kind == "c":
        real, imaginary = (segment_softmax_grad(groups, y.real, x) for x in (g.real, g.imag))
        return real + 1j * imaginary
    if type(y) in backends.PLAIN:
        return backends.of(y).segment_softmax_grad(groups, y, g)

    def of_weights(u: Array, y: Array, g: Array) -> Array:
        g = arrays.namespace(y).where(y == 0, y, g)
        g_mean, u_mean = (spread(groups, segment_sum(groups, y * x)) for x in (g, u))
        return u * (g - g_mean) - g * u_mean

    return differentiable(
        lambda y, g: segment_softmax_grad(groups, y, g),
        (y, g),
        y.shape,
        of_weights,
        lambda u, y, g: segment_softmax_grad(groups, y, u),
        kept=(0, 1),
    )
