"""Random numbers from the generator of an array's own library."""

from typing import Any

from sparsa.dense import dtypes, frameworks, randomness
from sparsa.dense.arrays import Array


def uniform_like(x: Array, rng: Any, operation: str) -> Array:
    """Floats from 0 up to 1, in the shape and library of `x`. `rng` must suit that library."""
    if framework := frameworks.of(x):
        return framework.uniform(x, rng, operation)
    return randomness.generator(rng, operation).random(x.shape, dtypes.FLOAT32)
