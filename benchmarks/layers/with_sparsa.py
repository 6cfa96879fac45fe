"""The layers as a user of sparsa writes them."""

import torch

import sparsa
from benchmarks.layers.cases import Form, Linear, Submanifold

VERSION = sparsa.__version__


def forms(case: Linear | Submanifold) -> dict[str, Form]:
    return {"sparsa": _linear(case) if isinstance(case, Linear) else _submanifold(case)}


def _linear(case: Linear) -> Form:
    x, weight, bias, g = map(torch.tensor, case.operands())
    layer = sparsa.torch.Linear.from_weight(weight, bias)
    leaves = x.requires_grad_(), *layer.parameters()
    return Form(lambda: (y := layer(x), *torch.autograd.grad(y, leaves, g)))


def _submanifold(case: Submanifold) -> Form:
    coords, *operands = case.operands()
    x, weight, g = map(torch.tensor, operands)
    leaves = x.requires_grad_(), weight.requires_grad_()
    shape = (*(coords.max(axis=1) + 1), case.channels)
    kept = sparsa.coo(coords, x.detach(), shape)

    def step() -> tuple[torch.Tensor, ...]:
        sites = sparsa.coo(coords, x, shape) if case.fresh else kept.with_values(x)
        y = sparsa.nn.submanifold_conv(sites, weight).values
        return y, *torch.autograd.grad(y, leaves, g)

    return Form(step)
