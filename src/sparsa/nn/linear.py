"""A dense input through a sparse weight."""

import math

from sparsa import arrays, frameworks, primitives
from sparsa.arrays import Array
from sparsa.ops.operands import as_operand
from sparsa.ops.products import matmul
from sparsa.primitives.gradients import differentiable
from sparsa.tensor import SparseTensor


def linear(x: Array, weight: SparseTensor, bias: Array | None = None) -> Array:
    """`x @ weight.T + bias`, for a dense `x` of any rank and a weight shaped (out, in).

    Examples
    --------
    >>> import sparsa
    >>> linear([1.0, 2.0], sparsa.asarray([[0, 3.0], [0, 0]]), [0.5, 0.5])
    array([6.5, 0.5])
    """
    x, weight = as_operand(x, "linear"), as_operand(weight, "linear")
    if isinstance(x, SparseTensor) or not isinstance(weight, SparseTensor):
        raise TypeError(
            f"linear: x is a {type(x).__name__} and weight a {type(weight).__name__}, but x must "
            "be dense and weight sparse; @ takes any mix"
        )
    if weight.ndim != 2 or tuple(x.shape[-1:]) != weight.shape[1:]:
        raise ValueError(
            f"linear: x has shape {tuple(x.shape)} and weight has shape {weight.shape}, "
            "but they must be (..., in) and (out, in)"
        )
    bias = None if bias is None else arrays.as_array(bias, "linear")
    if bias is not None and tuple(bias.shape) != weight.shape[:1]:
        raise ValueError(
            f"linear: bias has shape {tuple(bias.shape)}, but weight has shape {weight.shape}"
        )
    frameworks.common((x, weight.storage.values, bias), "linear of x, weight and bias")
    rows = arrays.namespace(x).reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))
    out = _transposed(matmul(weight, _transposed(rows)))
    out = arrays.namespace(out).reshape(out, (*x.shape[:-1], weight.shape[0]))
    if bias is None:
        return out
    out, bias = arrays.promote(out, bias)
    return out + bias


def _transposed(x: Array) -> Array:
    """`x.T` in row-major order, as is its gradient, which two products then read as it is."""
    if frameworks.of(x) is None or min(x.shape) <= 1 or not arrays.is_row_major(x):
        return primitives.contiguous(x.T)
    return differentiable(_transposed, (x,), x.shape[::-1], _transposed)
