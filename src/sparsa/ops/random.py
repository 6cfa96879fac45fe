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

FINE_GAPS = 1 << 48  # positions, up to which a random float has the bits for a gap between two


def random(
    shape: Any,
    density: float = 0.01,
    *,
    nnz: int | None = None,
    dtype: Any = float,
    sparse_ndim: int | None = None,
    rng: Any = None,
) -> SparseTensor:
    """A tensor with `nnz` entries, by default `density` of all, at uniformly random positions.

    Floats, and both parts of complex numbers, are uniform between 0 and 1, integers between 1 and
    100, and booleans True. `rng` is a seed or a NumPy `Generator`.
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
    return SparseTensor.of(pattern, arrays.cast(values, dtype, "random"))


def _random_pattern(shape: Shape, nnz: int, rng: "np.random.Generator") -> Pattern:
    size = math.prod(shape)
    if nnz and size < FINE_GAPS:
        return Pattern.of_sorted(unravel(_random_places(size, nnz, rng), shape), shape, nnz)
    pattern = zeros(shape).pattern
    while (missing := nnz - pattern.nnz) > 0:
        drawn = [rng.integers(0, length, missing) for length in shape]
        pattern |= Pattern.of_entries(drawn, shape, missing)[0]
    return pattern


def _random_places(size: int, count: int, rng: "np.random.Generator") -> Array:
    """`count` distinct numbers below `size`, in order.

    Each is first taken by chance, which makes the gaps geometric, and then the surplus is dropped.
    """
    mean = count + 4 * math.sqrt(count) + 4
    places = np.arange(size if mean >= size else 0)
    while len(places) < count:
        gaps = rng.standard_exponential(int(mean + 6 * math.sqrt(mean)))
        gaps *= -1 / math.log1p(-mean / size)
        places = arrays.astype(gaps, dtypes.INT64)
        places[1:] += 1
        places.cumsum(out=places)
        places = places[: places.searchsorted(size) if places[-1] >= size else 0]
    kept = np.ones(len(places), bool)
    kept[rng.choice(len(places), len(places) - count, replace=False, shuffle=False)] = False
    return places[kept]
