"""Normalisation and dropout of the stored values. Absent positions stay 0."""

import numbers
from typing import Any

import numpy as np

from sparsa import primitives
from sparsa.core.axes import broadcasts_to, with_rank
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes, frameworks, randomness
from sparsa.dense.arrays import Array
from sparsa.nn.operands import as_floats, require_zero_fill
from sparsa.ops.align.sampling import sample
from sparsa.ops.operands import as_sparse
from sparsa.primitives.fusions.reductions import Reading
from sparsa.primitives.layouts import Groups

_OPERANDS = "mean", "variance", "scale", "bias"


def normalize(
    x: SparseTensor,
    mean: Any,
    variance: Any,
    scale: Any = None,
    bias: Any = None,
    *,
    eps: float = 1e-5,
) -> SparseTensor:
    """`(x - mean) / sqrt(variance + eps) * scale + bias` at the stored positions of `x`.

    The operands are numbers or dense arrays that broadcast to `x`: one value for each channel, say.

    Examples
    --------
    >>> import sparsa
    >>> normalize(sparsa.asarray([5.0, 0, 1]), 3, 4, eps=0).to_dense()
    array([ 1.,  0., -1.])
    """
    return _normalize(_floats(x, "normalize"), mean, variance, scale, bias, eps, "normalize")


def moments(x: SparseTensor) -> tuple[Array, Array]:
    """The mean and the variance of the stored entries, each shaped `x.dense_shape`.

    They are float32 for half precision, and 0 if nothing is stored.
    """
    x = _floats(x, "moments")
    values, count = x.values, max(x.nnz, 1)
    sites, exact = _as_one_group(x.nnz), dtypes.accumulator(arrays.dtype_of(x))
    mean = primitives.segment_reduce("sum", sites, values, 0, 1, exact) / count
    offsets = Reading("offset", centres=mean)
    variance = primitives.map_reduce("squares", sites, values, 0, 1, exact, offsets) / count
    return mean[0], variance[0]


def batch_norm(
    x: SparseTensor, scale: Any = None, bias: Any = None, *, eps: float = 1e-5
) -> SparseTensor:
    """`normalize` by the `moments` of `x`: batch normalisation over its stored sites, in training.

    For inference, call `normalize` with running averages of the moments.

    Examples
    --------
    >>> import sparsa
    >>> batch_norm(sparsa.coo([[0, 2]], [[5.0, 0], [1, 8]], (3, 2)), eps=0).values
    array([[ 1., -1.],
           [-1.,  1.]])
    """
    x = _floats(x, "batch_norm")
    return _normalize(x, *moments(x), scale, bias, eps, "batch_norm")


def dropout(x: SparseTensor, p: float = 0.5, *, rng: Any = None) -> SparseTensor:
    """Each stored number set to 0 with probability `p`, and else divided by `1 - p`.

    The pattern stays. `rng` belongs to the library of the values: for NumPy a seed or a generator,
    for PyTorch a seed or a generator, by default the global one, and for JAX a key. A key also
    takes NumPy's values, and the result then has JAX's.

    `torch.utils.checkpoint` recomputes the same mask from a seed or by default, and refuses a
    generator. Under `jax.jit`, NumPy's values need a key, or a seed for one fixed mask.
    """
    x = _floats(x, "dropout")
    if not isinstance(p, numbers.Real) or not 0 <= p <= 1:
        raise ValueError(f"dropout: p is {p!r}, but it must be a number from 0 to 1")
    pattern, values = x.parts()
    values, _ = arrays.unify(values, rng, operation="dropout")
    rate, dtype = float(p), arrays.dtype_of(values)
    if own := frameworks.of(values):
        draws = own.uniform(values, rng, "dropout")
    else:
        draws = randomness.generator(rng, "dropout").random(values.shape, np.float32)
    values = arrays.astype(values, dtypes.accumulator(dtype))
    zero = arrays.full((), 0, arrays.dtype_of(values), values)
    where = arrays.namespace(values).where
    values = arrays.evaluate(_dropped, values, draws, rate, zero, where)
    return SparseTensor.of(pattern, arrays.astype(values, dtype))


def _dropped(values: Array, draws: Array, rate: float, zero: Array, where: Any) -> Array:
    return where(draws >= rate, values / ((1 - rate) or 1), zero)


def _as_one_group(nnz: int) -> Groups:
    return Groups(np.array([0, nnz]), None, nnz)


def _floats(x: Any, operation: str) -> SparseTensor:
    x = as_sparse(x, operation)
    require_zero_fill(x, operation)
    if arrays.dtype_of(x).kind == "c":
        raise TypeError(f"{operation}: dtype {x.dtype} is complex, but the values must be real")
    if dtypes.is_floating(arrays.dtype_of(x)):
        return x
    return SparseTensor.of(x.pattern, as_floats(x.values))


def _normalize(
    x: SparseTensor, mean: Any, variance: Any, scale: Any, bias: Any, eps: float, operation: str
) -> SparseTensor:
    """The result has the dtype of `x`, as in PyTorch, and is rounded to it once."""
    if not isinstance(eps, numbers.Real) or not eps >= 0:
        raise ValueError(f"{operation}: eps is {eps!r}, but it must not be negative")
    pattern, values = x.parts()
    exact, channels = dtypes.accumulator(arrays.dtype_of(x)), x.dense_shape
    frameworks.common((values, mean, variance, scale, bias), operation)

    def at_entries(operand: Any, name: str) -> Array:
        """Shaped as the channels if it is the same at all entries, and else led by their axis."""
        if type(operand) is int:
            return arrays.full(channels, operand, exact, values)
        operand = arrays.as_array(operand, f"{operation}: {name}")
        if arrays.dtype_of(operand).kind == "c":
            raise TypeError(f"{operation}: {name} is complex, but x has dtype {x.dtype}")
        operand = arrays.astype(operand, exact)
        operand = operand if operand.ndim else arrays.asarray_like(operand, values)
        if operand.shape == channels:
            return operand
        shape, xp = with_rank(operand.shape, x.ndim), arrays.namespace(operand)
        if not broadcasts_to(shape, x.shape):
            raise ValueError(
                f"{operation}: {name} has shape {tuple(operand.shape)}, "
                f"which does not broadcast to x of shape {x.shape}"
            )
        if any(n != 1 for n in shape[: pattern.ndim]):
            return sample(operand, pattern, x.ndim)
        return xp.broadcast_to(xp.reshape(operand, shape[pattern.ndim :]), channels)

    given = mean, variance, 1 if scale is None else scale, 0 if bias is None else bias
    values, *operands = arrays.unify(values, *map(at_entries, given, _OPERANDS))
    mean, variance, scale, bias = operands
    factor = scale / arrays.namespace(values).sqrt(variance + float(eps))
    out = arrays.evaluate(_rescaled, arrays.astype(values, exact), mean, factor, bias)
    return SparseTensor.of(pattern, arrays.astype(out, arrays.dtype_of(x)))


def _rescaled(x: Array, mean: Array, factor: Array, bias: Array) -> Array:
    return (x - mean) * factor + bias
