"""Forward plus backward in float32 of a pruned linear layer and of a submanifold convolution.

A step gives the output, and the gradients of the input and of every parameter.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

import sparsa
from benchmarks import inputs
from benchmarks.entries import Array, signed
from benchmarks.operands import Operands
from benchmarks.table import Form, Row, Suite, csr

VOXEL = 0.05
DENSITIES = (0.05, 0.1, 0.2, 0.3, 0.4, 0.6, 0.8)
# By name: the rows of the batch, the layer's inputs and outputs, and the share that it stores.
LINEAR = {
    f"{batch} rows, {fan_in} to {fan_out}, {density:.0%} stored": (batch, fan_in, fan_out, density)
    for batch, fan_in, fan_out, density in [
        *((128, 256, 256, 0.1), (2048, 1024, 1024, 0.1), (256, 4096, 4096, 0.1)),
        *product((100, 512), [3072], [768], [0.1]),
        *product((8, 64), [768], [3072], [0.1]),
        *product([512], [768], [3072], DENSITIES),
    ]
}
# By name: the cloud, its channels, and whether each step searches for neighbours again.
CLOUDS = {
    f"{cloud}, {channels} channels, {'new' if new_map else 'kept'} map": (cloud, channels, new_map)
    for cloud, widths in [("room_scan1", (16, 32, 64, 128)), ("spheres", (16, 64))]
    for channels, new_map in product(widths, (False, True))
    if inputs.is_at_hand(cloud)
}

Step = Callable[[], Any]


def _linear_operands(o: Operands) -> list[Any]:
    """The input, the weight with its zeros, the bias, and the gradient of the output."""
    batch, fan_in, fan_out, density = LINEAR[o.case.input]
    shapes = (batch, fan_in), (fan_out, fan_in), (fan_out,)
    x, weight, bias = (signed(shape, np.float32, seed) for seed, shape in enumerate(shapes, 4))
    weight *= np.random.default_rng(0).random(weight.shape, np.float32) < density
    return [x, weight, bias, signed((batch, fan_out), np.float32, 2)]


def _cloud_operands(o: Operands) -> list[Any]:
    """Sorted coordinates with a batch row, features, a weight, and the gradient of the output."""
    cloud, channels, new_map = CLOUDS[o.case.input]
    if cloud == "spheres":
        rng = np.random.default_rng(0)
        normals = rng.normal(size=(8, 20_000, 3))
        points = normals / np.linalg.norm(normals, axis=2, keepdims=True)
        xyz = (points + rng.uniform(0, 8, (8, 1, 3))).reshape(-1, 3)
    else:
        xyz = np.load(inputs.REAL[cloud])["xyz"]
    cells = np.floor(xyz / VOXEL).astype(np.int32)
    coords = np.pad(np.unique(cells - cells.min(axis=0), axis=0), [(0, 0), (1, 0)]).T.copy()
    x, g = (signed((coords.shape[1], channels), np.float32, seed) for seed in (4, 2))
    return [coords, x, signed((channels, channels, 3, 3, 3), np.float32, 5), g, new_map]


def linear_sparsa(*operands: Array) -> Step:
    x, weight, bias, g = map(torch.tensor, operands)
    layer = sparsa.torch.Linear.from_weight(weight, bias)
    leaves = x.requires_grad_(), *layer.parameters()
    return lambda: (y := layer(x), *torch.autograd.grad(y, leaves, g))


def linear_torch(
    forward: Callable[..., Tensor], sparse: bool, x: Tensor, weight: Tensor, bias: Tensor, g: Tensor
) -> Step:
    """A dense weight is spared being masked again."""
    stored = weight != 0
    if sparse:
        rows = weight.to_sparse_csr()
        # The MKL inside PyTorch takes int32.
        indices = rows.crow_indices().int(), rows.col_indices().int()
        weight = torch.sparse_csr_tensor(*indices, rows.values(), weight.shape)
    leaves = [leaf.requires_grad_() for leaf in (x, weight, bias)]

    def step() -> Any:
        of_x, of_weight, of_bias = torch.autograd.grad(y := forward(*leaves), leaves, g)
        return y, of_x, partial(lambda: of_weight.to_dense()[stored]), of_bias

    return step


def by_onednn(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """On some CPUs oneDNN is much faster than the BLAS that `linear` calls by default."""
    return functional.linear(x.to_mkldnn(), weight, bias).to_dense()


def convolution_sparsa(coords: Array, x: Any, weight: Any, g: Any, new_map: bool) -> Step:
    x, weight, g = map(torch.tensor, (x, weight, g))
    leaves = x.requires_grad_(), weight.requires_grad_()
    shape = (*(coords.max(axis=1) + 1), x.shape[1])
    kept = sparsa.coo(coords, x.detach(), shape)

    def step() -> Any:
        sites = sparsa.coo(coords, x, shape) if new_map else kept.with_values(x)
        y = sparsa.nn.submanifold_conv(sites, weight).values
        return y, *torch.autograd.grad(y, leaves, g)

    return step


_DENSE = [csr(f"linear_torch({x}, False, *linear)") for x in ("functional.linear", "by_onednn")]
# With a reduction named, PyTorch runs its kernels instead of MKL's.
_SPARSE = [
    csr(f"linear_torch(lambda x, w, b: torch.sparse.mm(w, {x}).T + b, True, *linear)")
    for x in ("x.T", "x.T.contiguous(), 'sum'")
]
_row = partial(Row, fresh=False, staged=True)
ROWS = [
    _row(
        "linear_sparsa(*linear)",
        torch=(*_DENSE, *_SPARSE),
        name="linear",
        on=tuple(name for name, (*_, density) in LINEAR.items() if density == 0.1),
    ),
    _row(
        "linear_sparsa(*linear)",
        torch=(*_DENSE,),
        name="linear crossover",
        on=(*LINEAR,)[-len(DENSITIES) :],
        densities=DENSITIES,
    ),
    _row(
        "convolution_sparsa(*cloud)",
        # On several threads spconv 2.3.8 gives wrong numbers, which differ from run to run. So it
        # is checked on one, and the faster of its two times counts all the same.
        spconv=("convolution(*cloud, 1)", Form("convolution(*cloud, ALL_THREADS)", checked=False)),
        name="submanifold",
        on=tuple(CLOUDS),
    ),
]
OPERANDS = {"linear": _linear_operands, "cloud": _cloud_operands}
SUITES = {"layers": Suite(ROWS, globals(), OPERANDS, budget=0.075)}
