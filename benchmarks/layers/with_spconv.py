"""Submanifold convolution in spconv's CPU build."""

from functools import partial

import spconv
import spconv.pytorch
import torch

from benchmarks.layers.cases import Form, Submanifold

VERSION = spconv.__version__
THREADS = torch.get_num_threads()

# Its backward asks for a CUDA stream even on the CPU, and so fails in a PyTorch without CUDA.
spconv.pytorch.ops.get_current_stream = lambda: 0


def forms(case: Submanifold) -> dict[str, Form]:
    coords, x, weight, g = map(torch.tensor, case.operands())
    layer = spconv.pytorch.SubMConv3d(case.channels, case.channels, 3, bias=False, indice_key="map")
    layer.weight.data = weight.movedim(1, -1).contiguous()
    leaves = x.requires_grad_(), layer.weight
    grid = coords.T.contiguous(), (coords[1:].amax(1) + 1).tolist(), 1
    kept = layer(spconv.pytorch.SparseConvTensor(x, *grid))

    def step(threads: int) -> tuple[torch.Tensor, ...]:
        torch.set_num_threads(threads)
        sites = spconv.pytorch.SparseConvTensor(x, *grid) if case.fresh else kept.replace_feature(x)
        y = layer(sites).features
        return y, *torch.autograd.grad(y, leaves, g)

    return {
        "spconv, 1 thread": Form(partial(step, 1), lambda gradient: gradient.movedim(-1, 1)),
        "spconv, unchecked": Form(partial(step, THREADS), checked=False),
    }
