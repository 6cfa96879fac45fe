"""Operations of neural networks, on NumPy, PyTorch and JAX values alike."""

from sparsa.nn.aggregation import aggregate, edge_scores
from sparsa.nn.attention import attention
from sparsa.nn.convolution import conv, conv_transpose, submanifold_conv
from sparsa.nn.linear import linear
from sparsa.nn.masks import block_mask, causal_mask, dilated_mask, global_mask, sliding_mask
from sparsa.nn.normalization import batch_norm, dropout, moments, normalize
from sparsa.nn.pooling import avg_pool, max_pool, upsample
from sparsa.nn.pruning import prune_blocks, prune_magnitude, prune_n_m

__all__ = [
    "aggregate",
    "attention",
    "avg_pool",
    "batch_norm",
    "block_mask",
    "causal_mask",
    "conv",
    "conv_transpose",
    "dilated_mask",
    "dropout",
    "edge_scores",
    "global_mask",
    "linear",
    "max_pool",
    "moments",
    "normalize",
    "prune_blocks",
    "prune_magnitude",
    "prune_n_m",
    "sliding_mask",
    "submanifold_conv",
    "upsample",
]
