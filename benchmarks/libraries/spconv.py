"""spconv's CPU build, which offers submanifold convolution."""

from collections.abc import Callable
from functools import partial

import spconv
import spconv.pytorch
import torch
from torch import Tensor

from benchmarks.libraries.torch import ALL_THREADS as ALL_THREADS
from benchmarks.libraries.torch import convert as convert

VERSION, FORMATS = spconv.__version__, ("spconv",)

# Its backward asks for a CUDA stream even on the CPU, and so fails in a PyTorch without CUDA.
spconv.pytorch.ops.get_current_stream = lambda: 0


def convolution(
    coords: Tensor, x: Tensor, weight: Tensor, g: Tensor, new_map: bool, threads: int
) -> Callable[[], object]:
    layer = spconv.pytorch.SubMConv3d(x.shape[1], x.shape[1], 3, bias=False, indice_key="map")
    layer.weight.data = weight.movedim(1, -1).contiguous()
    leaves = x.requires_grad_(), layer.weight
    grid = coords.T.contiguous(), (coords[1:].amax(1) + 1).tolist(), 1
    kept = layer(spconv.pytorch.SparseConvTensor(x, *grid))

    def step() -> object:
        torch.set_num_threads(threads)
        sites = spconv.pytorch.SparseConvTensor(x, *grid) if new_map else kept.replace_feature(x)
        y = layer(sites).features
        of_x, of_weight = torch.autograd.grad(y, leaves, g)
        return y, of_x, partial(of_weight.movedim, -1, 1)

    return step
