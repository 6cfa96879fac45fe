"""Operations of neural networks, on NumPy, PyTorch and JAX values alike."""

from sparsa.nn.aggregation import aggregate
from sparsa.nn.attention import attention
from sparsa.nn.masks import block_mask, causal_mask, dilated_mask, global_mask, sliding_mask

__all__ = [
    "aggregate",
    "attention",
    "block_mask",
    "causal_mask",
    "dilated_mask",
    "global_mask",
    "sliding_mask",
]
