"""Random numbers inside a function that a framework runs twice, or traces once and replays."""

from typing import Any

import numpy as np

from sparsa.dense import frameworks


def generator(rng: Any, operation: str) -> "np.random.Generator":
    """`np.random.default_rng(rng)`, unless a framework would then compute with other numbers.

    A seed is always safe. For a generator or None, each framework may refuse or supply a seed.
    """
    stateful = np.random.Generator, np.random.BitGenerator, np.random.RandomState
    if rng is None or isinstance(rng, stateful):
        seeds = [framework.seed_for(rng, operation) for framework in frameworks.imported()]
        rng = next((seed for seed in seeds if seed is not None), rng)
    return np.random.default_rng(rng)
