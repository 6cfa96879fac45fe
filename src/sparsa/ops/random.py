"""Making tensors at random."""

import math
from typing import Any

import numpy as np

from sparsa.core.axes import Shape, as_integer, as_shape, unravel
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes, randomness
from sparsa.dense.arrays import Array
from sparsa.host import memory
from sparsa.ops.create import as_split, zeros

__all__ = ["random"]

# With more positions than this, a float64 has too few bits for the gap between two entries.
MOST_POSITIONS_FOR_GAPS = 1 << 48


def random(
    shape: Any,
    density: float = 0.01,
    *,
    nnz: int | None = None,
    dtype: Any = float,
    sparse_ndim: int | None = None,
    rng: Any = None,
) -> SparseTensor:
    """Make a tensor with entries at uniformly random positions.

    Parameters
    ----------
    shape : int or tuple of int
        The lengths of all axes.
    density : float, default 0.01
        The fraction of the positions on the sparse axes that are stored.
    nnz : int, optional
        The exact number of entries. It overrides `density`.
    dtype : dtype, default float
        Floats, and both parts of complex numbers, are uniform between 0 and 1. Integers are uniform
        from 1 to 100, and booleans are True.
    sparse_ndim : int, optional
        How many leading axes are sparse. By default, all are.
    rng : int or numpy.random.Generator, optional
        A seed or a generator.

    Returns
    -------
    SparseTensor

    Examples
    --------
    >>> import sparsa
    >>> sparsa.random((100, 200), 0.05, rng=0).nnz
    1000
    """
    shape, kind = as_shape(shape, "random"), dtypes.supported(dtype, "random").kind
    split = as_split(sparse_ndim, shape, "random")
    size, rng = math.prod(shape[:split]), randomness.generator(rng, "random")
    if not (arrays.is_number(density) and 0 <= density <= 1):
        raise ValueError(f"random: density is {density!r}, but it must be from 0 to 1")
    nnz = min(round(density * size), size) if nnz is None else as_integer(nnz, "nnz", "random")
    if not 0 <= nnz <= size:
        raise ValueError(f"random: nnz is {nnz}, but it must be from 0 to {size}")
    value_shape = (nnz, *shape[split:])
    memory.require(8 * (math.prod(value_shape) + nnz * (split + 2)), f"random: {nnz:,} entries")
    pattern = _random_pattern(shape[:split], nnz, rng)
    values: Array = rng.integers(1, 101, value_shape) if kind in "biu" else rng.random(value_shape)
    if kind == "c":
        values = values + 1j * rng.random(value_shape)
    return SparseTensor._from_parts(pattern, arrays.cast(values, dtype, "random"))


def _random_pattern(shape: Shape, nnz: int, rng: "np.random.Generator") -> Pattern:
    size = math.prod(shape)
    if nnz and size < MOST_POSITIONS_FOR_GAPS:
        return Pattern._from_sorted_coo(
            unravel(_random_positions(size, nnz, rng), shape), shape, nnz
        )
    # Rejection sampling: in so large a space, few draws repeat a position.
    pattern = zeros(shape).pattern
    while (missing := nnz - pattern.nnz) > 0:
        drawn = [rng.integers(0, length, missing) for length in shape]
        pattern |= Pattern._from_coo(drawn, shape, missing)[0]
    return pattern


def _random_positions(size: int, count: int, rng: "np.random.Generator") -> Array:
    """`count` distinct numbers below `size`, in increasing order.

    Bernoulli sampling, which draws geometric gaps, takes a few numbers too many. A random choice of
    them is then dropped.
    """
    mean = count + 4 * math.sqrt(count) + 4
    positions = np.arange(size if mean >= size else 0)
    while len(positions) < count:
        gaps = rng.standard_exponential(int(mean + 6 * math.sqrt(mean)))
        gaps *= -1 / math.log1p(-mean / size)
        positions = arrays.astype(gaps, dtypes.INT64)
        positions[1:] += 1
        positions.cumsum(out=positions)
        positions = positions[: positions.searchsorted(size) if positions[-1] >= size else 0]
    kept = np.ones(len(positions), bool)
    kept[rng.choice(len(positions), len(positions) - count, replace=False, shuffle=False)] = False
    return positions[kept]
