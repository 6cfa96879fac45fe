"""Random numbers from the library of an array, so that its seeding, `jit` and `vmap` apply."""

import numbers
from typing import Any

import numpy as np

from sparsa import frameworks


def uniform(like: Any, rng: Any, operation: str) -> Any:
    """Numbers from 0 up to 1, in the shape and library of `like`, drawn from that one's `rng`."""
    own, shape = frameworks.of(like), tuple(like.shape)
    if own is None:
        return np.random.default_rng(rng).random(shape, np.float32)
    if own.NAME == "PyTorch":
        import torch

        if isinstance(rng, numbers.Integral):
            rng = torch.Generator(like.device).manual_seed(int(rng))
        return torch.rand(shape, generator=rng, dtype=torch.float32, device=like.device)
    if frameworks.of(rng) is not own:
        # Anything else would be drawn from once, when the function is traced.
        raise TypeError(f"{operation}: rng is {rng!r}, but JAX values need a jax.random.key")
    import jax

    return jax.random.uniform(rng, shape)
