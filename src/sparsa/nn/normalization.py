"""Normalisation and dropout of the stored values. Absent positions stay 0."""

import numbers
from typing import Any

import numpy as np

from sparsa import arrays, dtypes, frameworks, primitives
from sparsa.arrays import Array
from sparsa.axes import broadcasts_to, with_rank
from sparsa.frameworks import chance
from sparsa.layout import Groups
from sparsa.nn.windows import require_zero_fill
from sparsa.ops.operands import as_sparse
from sparsa.ops.sampling import sample
from sparsa.tensor import SparseTensor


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
    values, count = arrays.astype(x.values, dtypes.accumulator(arrays.dtype_of(x))), max(x.nnz, 1)
    everything = Groups(np.array([0, x.nnz]), None, x.nnz)
    mean = primitives.segment_sum(everything, values)[0, ...] / count
    squares = primitives.segment_reduce("squares", everything, values - mean, 0)
    return mean, squares[0, ...] / count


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
    for PyTorch a seed or a generator, by default the global one, and for JAX a key.
    """
    x = _floats(x, "dropout")
    if not isinstance(p, numbers.Real) or not 0 <= p <= 1:
        raise ValueError(f"dropout: p is {p!r}, but it must be a number from 0 to 1")
    pattern, values = x.parts()
    xp, rate = arrays.namespace(values), float(p)
    kept = chance.uniform(values, rng, "dropout") >= rate
    values = arrays.astype(values, dtypes.accumulator(arrays.dtype_of(x))) / ((1 - rate) or 1)
    zero = arrays.full((), 0, arrays.dtype_of(values), values)
    return SparseTensor.of(pattern, arrays.astype(xp.where(kept, values, zero), arrays.dtype_of(x)))


def _floats(x: Any, operation: str) -> SparseTensor:
    x = as_sparse(x, operation)
    require_zero_fill(x, operation)
    if arrays.dtype_of(x).kind == "c":
        raise TypeError(f"{operation}: dtype {x.dtype} is complex, but the values must be real")
    if dtypes.is_floating(arrays.dtype_of(x)):
        return x
    return SparseTensor.of(x.pattern, arrays.astype(x.values, dtypes.FLOAT64))


def _normalize(
    x: SparseTensor, mean: Any, variance: Any, scale: Any, bias: Any, eps: float, operation: str
) -> SparseTensor:
    """The result has the dtype of `x`, as in PyTorch, and is rounded to it once."""
    if not isinstance(eps, numbers.Real) or not eps >= 0:
        raise ValueError(f"{operation}: eps is {eps!r}, but it must not be negative")
    pattern, values = x.parts()
    exact = dtypes.accumulator(arrays.dtype_of(x))
    frameworks.common((values, mean, variance, scale, bias), operation)

    def at_entries(operand: Any, name: str) -> Array:
        operand = arrays.as_array(operand, f"{operation}: {name}")
        shape = with_rank(operand.shape, x.ndim)
        if not broadcasts_to(shape, x.shape):
            raise ValueError(
                f"{operation}: {name} has shape {tuple(operand.shape)}, "
                f"which does not broadcast to x of shape {x.shape}"
            )
        if arrays.dtype_of(operand).kind == "c":
            raise TypeError(f"{operation}: {name} is complex, but x has dtype {x.dtype}")
        operand = arrays.astype(operand, exact)
        operand = operand if operand.ndim else arrays.beside(operand, values)
        if any(n != 1 for n in shape[: pattern.ndim]):
            return sample(operand, pattern, x.ndim)
        return arrays.namespace(operand).reshape(operand, (1, *shape[pattern.ndim :]))

    operands = {"mean": mean, "variance": variance, "scale": 1 if scale is None else scale}
    operands["bias"] = 0 if bias is None else bias
    values, mean, variance, scale, bias = arrays.unify(
        arrays.astype(values, exact), *(at_entries(v, name) for name, v in operands.items())
    )
    factor = scale / arrays.namespace(values).sqrt(variance + float(eps))
    return SparseTensor.of(
        pattern, arrays.astype((values - mean) * factor + bias, arrays.dtype_of(x))
    )
