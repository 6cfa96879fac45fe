"""Random numbers that stay right in a function which a framework recomputes or traces."""

from typing import Any

import numpy as np

from sparsa.dense import dtypes, frameworks
from sparsa.dense.arrays import Array


def generator(rng: Any, operation: str) -> "np.random.Generator":
    """`np.random.default_rng(rng)`, unless a framework would then compute with other numbers.

    A seed is always safe. For a generator or None, each framework may refuse or supply a seed.
    """
    stateful = np.random.Generator, np.random.BitGenerator, np.random.RandomState
    if rng is None or isinstance(rng, stateful):
        seeds = [framework.seed_for(rng, operation) for framework in frameworks.imported()]
        rng = next((seed for seed in seeds if seed is not None), rng)
    return np.random.default_rng(rng)


def uniform_like(x: Array, rng: Any, operation: str) -> Array:
    """Floats from 0 up to 1, in the shape and library of `x`. `rng` must suit that library."""
    if framework := frameworks.of(x):
        return framework.uniform(x, rng, operation)
    return generator(rng, operation).random(x.shape, dtypes.FLOAT32)
