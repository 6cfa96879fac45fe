"""Normalisation and dropout of the stored values. Absent positions stay 0."""

import math
import numbers
from typing import Any

from sparsa.core.axes import broadcasts_to, with_rank
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes, randomness, traits
from sparsa.dense.arrays import Array
from sparsa.nn.channels import channel_moments, rescale_channels, rescaled
from sparsa.nn.operands import as_floats, require_zero_fill
from sparsa.ops.align.sampling import sample
from sparsa.ops.operands import as_sparse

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
    """Normalise the stored values: `(x - mean) / sqrt(variance + eps) * scale + bias`.

    Absent positions stay 0. Each of `mean`, `variance`, `scale` and `bias` is a number or a dense
    array that broadcasts to `x`, usually with one value for each channel.

    Parameters
    ----------
    x : SparseTensor
        The input. It must be real, with fill value 0.
    mean, variance : number or array
        The statistics to normalise by, such as running averages of `moments`.
    scale : number or array, optional
        By default 1.
    bias : number or array, optional
        By default 0.
    eps : float, default 1e-5
        It is added to the variance, to avoid a division by 0.

    Returns
    -------
    SparseTensor
        It has the pattern and dtype of `x`. Integers and booleans give float64.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.nn.normalize(sparsa.asarray([5.0, 0, 1]), 3, 4, eps=0).to_dense()
    array([ 1.,  0., -1.])
    """
    return _normalize(_floats(x, "normalize"), mean, variance, scale, bias, eps, "normalize")


def moments(x: SparseTensor) -> tuple[Array, Array]:
    """Compute the mean and the variance of each channel over the stored entries.

    Parameters
    ----------
    x : SparseTensor
        The input. It must be real, with fill value 0. Its dense axes are the channels.

    Returns
    -------
    mean, variance : array, shape x.dense_shape
        The variance is the biased one, which divides by `x.nnz`. Both are float32 for values of
        half precision, and 0 if nothing is stored.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.nn.moments(sparsa.coo([[0, 2]], [[5.0, 0], [1, 8]], (3, 2)))
    (array([3., 4.]), array([ 4., 16.]))
    """
    x = _floats(x, "moments")
    both = channel_moments(_as_channels(x.values))
    both = both if len(x.dense_shape) == 1 else both.reshape((2, *x.dense_shape))
    return both[0], both[1]


def batch_norm(
    x: SparseTensor, scale: Any = None, bias: Any = None, *, eps: float = 1e-5
) -> SparseTensor:
    """Apply batch normalisation over the stored sites, as in training.

    This is `normalize` with the `moments` of `x`. For inference, call `normalize` with running
    averages of the moments.

    Parameters
    ----------
    x : SparseTensor
        The input. It must be real, with fill value 0. Its dense axes are the channels.
    scale : number or array, optional
        A factor that broadcasts to `x`, usually of shape `x.dense_shape`. By default 1.
    bias : number or array, optional
        An offset that broadcasts likewise. By default 0.
    eps : float, default 1e-5
        It is added to the variance, to avoid a division by 0.

    Returns
    -------
    SparseTensor
        It has the pattern and dtype of `x`. Integers and booleans give float64.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.nn.batch_norm(sparsa.coo([[0, 2]], [[5.0, 0], [1, 8]], (3, 2)), eps=0).values
    array([[ 1., -1.],
           [-1.,  1.]])
    """
    x = _floats(x, "batch_norm")
    return _normalize(x, *moments(x), scale, bias, eps, "batch_norm")


def dropout(x: SparseTensor, p: float = 0.5, *, rng: Any = None) -> SparseTensor:
    """Set each stored number to 0 with probability `p`, and divide the others by `1 - p`.

    Parameters
    ----------
    x : SparseTensor
        The input. It must be real, with fill value 0.
    p : float, default 0.5
        The probability that a number is dropped.
    rng : int, generator or JAX key, optional
        The source of random numbers, from the library of the values. NumPy and PyTorch take a seed
        or a generator, and PyTorch uses its global generator by default. JAX needs a key. A key
        also works on NumPy's values, and the result then has JAX's.

    Returns
    -------
    SparseTensor
        It has the pattern of `x`, so dropped numbers are stored zeros.

    Notes
    -----
    `torch.utils.checkpoint` recomputes the same mask from a seed or from the global generator, and
    any other generator is refused there. Under `jax.jit`, NumPy's values need a key, or a seed,
    which gives the same mask in every call.

    Examples
    --------
    >>> import numpy as np
    >>> import sparsa
    >>> y = sparsa.nn.dropout(sparsa.eye(100), 0.75, rng=0)
    >>> y.nnz, np.unique(y.values)
    (100, array([0., 4.]))
    """
    x = _floats(x, "dropout")
    if not isinstance(p, numbers.Real) or not 0 <= p <= 1:
        raise ValueError(f"dropout: p is {p!r}, but it must be a number from 0 to 1")
    pattern, values = x._parts()
    values, _ = arrays.unify(values, rng, operation="dropout")
    rate, dtype = float(p), arrays.dtype_of(values)
    uniform = randomness.uniform_like(values, rng, "dropout")
    values = arrays.astype(values, dtypes.accumulator(dtype))
    zero = arrays.full((), 0, arrays.dtype_of(values), values)
    where = arrays.namespace(values).where
    values = arrays.evaluate(_dropped, values, uniform, rate, zero, where)
    return SparseTensor._from_parts(pattern, arrays.astype(values, dtype))


def _dropped(values: Array, uniform: Array, rate: float, zero: Array, where: Any) -> Array:
    return where(uniform >= rate, values / ((1 - rate) or 1), zero)


def _as_channels(values: Array) -> Array:
    """`values` with all of their dense axes flattened into one."""
    shape = len(values), math.prod(values.shape[1:])
    return values if values.ndim == 2 else values.reshape(shape)


def _floats(x: Any, operation: str) -> SparseTensor:
    x = as_sparse(x, operation)
    require_zero_fill(x, operation)
    if arrays.dtype_of(x).kind == "c":
        raise TypeError(f"{operation}: dtype {x.dtype} is complex, but the values must be real")
    if dtypes.is_floating(arrays.dtype_of(x)):
        return x
    return SparseTensor._from_parts(x.pattern, as_floats(x.values))


def _normalize(
    x: SparseTensor, mean: Any, variance: Any, scale: Any, bias: Any, eps: float, operation: str
) -> SparseTensor:
    """`normalize`. As in PyTorch, the result is rounded to the dtype of `x` only once."""
    if not isinstance(eps, numbers.Real) or not eps >= 0:
        raise ValueError(f"{operation}: eps is {eps!r}, but it must not be negative")
    pattern, values = x._parts()
    exact, channels = dtypes.accumulator(arrays.dtype_of(x)), x.dense_shape
    traits.require_one_library((values, mean, variance, scale, bias), operation)

    def at_entries(operand: Any, name: str) -> Array:
        """`operand` in the shape of the channels or, if it varies between entries, sampled."""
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

    arguments = mean, variance, 1 if scale is None else scale, 0 if bias is None else bias
    values, *operands = arrays.unify(values, *map(at_entries, arguments, _OPERANDS))
    mean, variance, scale, bias = operands
    factor = scale / arrays.namespace(values).sqrt(variance + float(eps))
    if any(z.ndim > len(channels) for z in operands):
        return SparseTensor._from_parts(pattern, rescaled(values, mean, factor, bias))
    vectors = [z if z.ndim == 1 else z.reshape((-1,)) for z in (mean, factor, bias)]
    out = rescale_channels(_as_channels(values), *vectors)
    return SparseTensor._from_parts(pattern, out if values.ndim == 2 else out.reshape(values.shape))
