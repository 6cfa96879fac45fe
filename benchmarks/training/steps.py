"""What is timed. A step is given a library's sparse layer, and returns output and gradients.

All is in float32. The dense work, which is PyTorch's on both sides, is on the clock too.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf

import numpy as np
import scipy.sparse as sp
import torch
from torch.nn import functional

from benchmarks.operands import dense

FEATURES, HIDDEN, CLASSES = 64, 64, 16
GAT_HEADS, SLOPE = 8, 0.2
HEADS, WIDTH = 4, 64

Layer = Callable[..., torch.Tensor]
Step = Callable[[], Sequence[torch.Tensor]]


@dataclass(frozen=True)
class Formulation:
    # From the sparse matrix, off the clock.
    layer: Callable[[sp.csr_array], Layer]
    # Past this it was never the fastest, and would take up much of the run.
    max_nnz: float = inf


def _tensor(shape: tuple[int, ...], seed: int, scale: float = 1) -> torch.Tensor:
    return torch.tensor(dense(shape, np.float32, seed) * np.float32(scale))


def _parameters(*shapes: tuple[int, ...]) -> list[torch.Tensor]:
    return [
        _tensor(shape, seed, 2 * shape[0] ** -0.5).requires_grad_()
        for seed, shape in enumerate(shapes, start=4)
    ]


def _step(forward: Callable[[], torch.Tensor], inputs: list[torch.Tensor], g: torch.Tensor) -> Step:
    def step() -> Sequence[torch.Tensor]:
        out = forward()
        return out.detach(), *torch.autograd.grad(out, inputs, g)

    return step


def gcn(build: Callable[[sp.csr_array], Layer], pattern: sp.csr_array) -> Step:
    """Two graph convolutions. The layer maps `x` to `a @ x`."""
    nodes, degrees = pattern.shape[0], np.diff(pattern.indptr)
    weights = (np.repeat(degrees, degrees) * degrees[pattern.indices].astype(np.float32)) ** -0.5
    layer = build(sp.csr_array((weights.astype(np.float32), pattern.indices, pattern.indptr)))
    x = _tensor((nodes, FEATURES), 1)
    first, second = inputs = _parameters((FEATURES, HIDDEN), (HIDDEN, CLASSES))
    g = _tensor((nodes, CLASSES), 2) + 1
    return _step(lambda: layer(layer(x @ first).relu() @ second), inputs, g)


def gat(build: Callable[[sp.csr_array], Layer], pattern: sp.csr_array) -> Step:
    """Two graph attention layers, the second with one head.

    The layer maps features, (nodes, heads, width), and the scores of each node as a target and as a
    source, (nodes, heads), to new features. Those scores are linear in `x`, so each is one product.
    """
    nodes, layer = pattern.shape[0], build(pattern)
    x = _tensor((nodes, FEATURES), 1)
    inputs = _parameters(
        *((FEATURES, HIDDEN), (FEATURES, GAT_HEADS), (FEATURES, GAT_HEADS)),
        *((HIDDEN, CLASSES), (HIDDEN, 1), (HIDDEN, 1)),
    )

    def attend(x: torch.Tensor, *weights: torch.Tensor) -> torch.Tensor:
        features, target, source = (x @ w for w in weights)
        return layer(features.view(*target.shape, -1), target, source).flatten(1)

    g = _tensor((nodes, CLASSES), 2) + 1
    return _step(lambda: attend(functional.elu(attend(x, *inputs[:3])), *inputs[3:]), inputs, g)


def attention(build: Callable[[sp.csr_array], Layer], pattern: sp.csr_array) -> Step:
    """One mask for all heads. The layer maps `q`, `k` and `v`, (1, heads, length, width)."""
    layer, shape = build(pattern), (1, HEADS, pattern.shape[0], WIDTH)
    inputs = [_tensor(shape, seed, 2).requires_grad_() for seed in (4, 5, 6)]
    return _step(lambda: layer(*inputs), inputs, _tensor(shape, 2))


STEPS = {"gcn": gcn, "gat": gat, "attention": attention, "crossover": attention}
