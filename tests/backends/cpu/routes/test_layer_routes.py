"""The routes of neural operations and of their gradients, against dense PyTorch."""

import functools
import math

import numpy as np
import pytest
import torch
from comparing import assert_every_route, numbers
from oracle import assert_same, dense, stored
from structures import SIDE, structured

import sparsa
from sparsa import nn

pytestmark = [
    pytest.mark.usefixtures("several_threads"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]


def softmax(logits, mask, axis):
    return torch.softmax(logits.masked_fill(~mask, -1e30), axis) * mask


def extreme(a, mask, x):
    """Of equal terms, the first gets the gradient."""
    terms = (a[..., None] * x).masked_fill(~mask[..., None], -math.inf)
    return torch.where(mask.any(1)[..., None], terms.max(1).values, 0)


def attention(bias, mask, q, k, v):
    return softmax(q @ k.mT / math.sqrt(q.shape[-1]) + bias, mask, -1) @ v


def convolution(x, mask, weight):
    groups = x.shape[-1] // weight.shape[1]
    out = torch.nn.functional.conv2d(x.movedim(-1, 0), weight, padding="same", groups=groups)
    return out.movedim(0, -1) * mask[..., :1]


def batch_norm(x, mask):
    sites = x[mask[..., 0]]
    return (x - sites.mean(0)) / (sites.var(0, correction=0) + 1e-5).sqrt() * mask


def einsum(subscripts):
    return (
        lambda a, *x: sparsa.einsum(subscripts, a, *x),
        lambda a, mask, *x: torch.einsum(subscripts, a, *x),
    )


def of_a_cube(subscripts):
    """`einsum` with the matrix as a tensor of three or four sparse axes."""
    shape = (6, 11, 6, 11) if "l" in subscripts else (6, 11, SIDE)
    ours, theirs = einsum(subscripts)
    return (
        lambda a, *x: ours(a.reshape(shape), *x),
        lambda a, mask, *x: theirs(a.reshape(shape), mask, *x),
    )


N = SIDE
SOFTMAX_0, SOFTMAX_1 = (
    (functools.partial(sparsa.softmax, axis=axis), functools.partial(softmax, axis=axis))
    for axis in (0, 1)
)
HEADS = nn.aggregate, einsum("ijh,jhw->ihw")[1]
MAXIMUM = functools.partial(nn.aggregate, reduce="max"), extreme
FIXED_MAXIMUM = (
    lambda a, x: nn.aggregate(a.pattern, x, "max") + 0 * a.sum(),
    lambda a, mask, x: extreme(mask.double(), mask, x) + 0 * a.sum(),
)
TRANSPOSED = (
    lambda a, x: nn.linear(nn.linear(x, a.mT), a) + nn.linear(x, a),
    lambda a, mask, x: x @ a @ a.T + x @ a.T,
)
ATTENTION = lambda a, *x: nn.attention(*x, a.pattern, bias=a), attention
UNBIASED = lambda a, *x: nn.attention(*x, a.pattern), lambda a, *x: attention(0, *x)
LINEAR = lambda a, x, b: nn.linear(x, a, b), lambda a, mask, x, b: x @ a.T + b
CONVOLUTION = (
    lambda a, w: nn.submanifold_conv(a[None], w, groups=a.shape[-1] // w.shape[1])[0],
    convolution,
)

# A function of a tensor and arrays; the same in PyTorch, given also where the tensor is stored; the
# tensor's dense shape; and the shapes of the arrays.
WITH_GRADIENTS = {
    "softmax of rows": (*SOFTMAX_1, ()),
    "softmax of columns": (*SOFTMAX_0, ()),
    "softmax of two heads": (*SOFTMAX_0, (2,)),
    "softmax of many heads": (*SOFTMAX_1, (19,)),
    "narrow heads": (*HEADS, (3,), (N, 3, 2)),
    "wide heads": (*HEADS, (2,), (N, 2, 130)),
    "maximum": (*MAXIMUM, (), (N, 2)),
    "maximum of no features": (*MAXIMUM, (), (N, 0)),
    "maximum with fixed weights": (*FIXED_MAXIMUM, (), (N, 2)),
    "heads of no features": (*HEADS, (3,), (N, 3, 0)),
    "softmax of no heads": (*SOFTMAX_1, (0,)),
    "linear of a transpose, twice": (*TRANSPOSED, (), (9, N)),
    "wide maximum": (*MAXIMUM, (), (N, 19)),
    "attention": (*ATTENTION, (), (2, N, 2), (2, N, 2), (2, N, 2)),
    "wide attention": (*UNBIASED, (), (2, N, 16), (2, N, 16), (2, N, 16)),
    "linear": (*LINEAR, (), (37, N), (N,)),
    "linear of many rows": (*LINEAR, (), (150, N), (N,)),
    "linear of one row": (*LINEAR, (), (1, N), (N,)),
    "linear of few rows": (*LINEAR, (), (3, N), (N,)),
    "convolution": (*CONVOLUTION, (5,), (3, 5, 3, 3)),
    "depthwise convolution": (*CONVOLUTION, (3,), (3, 1, 3, 3)),
    "batch_norm": (nn.batch_norm, batch_norm, (3,)),
    "MTTKRP": (*of_a_cube("ijk,ir,kr->jr"), (), (6, 5), (N, 5)),
    "MTTKRP of one column": (*of_a_cube("ijk,kr,ij->r"), (), (N, 1), (6, 11)),
    "MTTKRP of one factor": (*of_a_cube("ijk,kr,js->irs"), (), (N, 2), (11, 40)),
    "MTTKRP of many factors": (*of_a_cube("ijkl,ir,jr,kr,lr->ir"), (), *[(6, 2), (11, 2)] * 2),
    "a dense axis": (*einsum("ijh,hw->ijw"), (5,), (5, 2)),
    "a long dense axis of the result": (*einsum("ijh,hw->ijw"), (2,), (2, 300)),
    "a wide product within entries": (*einsum("ijh,hw->ijw"), (3,), (3, 3)),
    "heads that are summed": (*einsum("ijh,jh->i"), (5,), (N, 5)),
}


def with_gradients(result, leaves):
    """A result, and the gradient of a weighted sum of it by each of the `leaves`, end to end."""
    weights = torch.tensor(numbers(result.shape, "f4", seed=5)).to(result.dtype)
    slopes = torch.autograd.grad(result, leaves, weights, materialize_grads=True)
    return np.concatenate([x.detach().numpy().ravel() for x in (result, *slopes)]).astype("f4")


def assert_layer(layer, structure):
    ours, theirs, dense_shape, *shapes = layer
    others = [numbers(shape, "f4", seed) / 2 for seed, shape in enumerate(shapes)]

    def found(a):
        leaves = [torch.tensor(x, requires_grad=True) for x in (a.values, *others)]
        return with_gradients(sparsa.to_dense(ours(a.with_values(leaves[0]), *leaves[1:])), leaves)

    def expected(a):
        leaves = [torch.tensor(x.astype("f8"), requires_grad=True) for x in (a.values, *others)]
        coords = tuple(torch.tensor(a.coords.astype("i8")))
        full = torch.zeros(a.shape, dtype=torch.float64).index_put(coords, leaves[0])
        return with_gradients(theirs(full, torch.tensor(stored(a)), *leaves[1:]), leaves)

    assert_every_route(
        found, lambda: [structured(structure, "f4", dense_shape)], expected, rtol=2e-4
    )


@pytest.mark.parametrize("name", WITH_GRADIENTS)
def test_layers_and_their_gradients(name):
    for structure in ("hubs", "graph"):
        assert_layer(WITH_GRADIENTS[name], structure)


@pytest.mark.parametrize("name", ["attention", "narrow heads", "maximum", "softmax of two heads"])
def test_layers_without_entries(name):
    assert_layer(WITH_GRADIENTS[name], "empty")


def test_a_maximum_without_a_gradient():
    x = numbers((N, 2), "f4")
    assert_every_route(
        lambda a: nn.aggregate(a, x, "max"),
        lambda: [structured("hubs", "f4")],
        lambda a: extreme(*map(torch.tensor, (dense(a), stored(a), x))).numpy(),
    )


def test_channels_of_few_sites_or_none():
    for count in (0, 2):
        x = sparsa.coo([np.arange(count)], numbers((count, 3), "f8"), (5, 3))
        expected = (x.values - x.values.mean(0)) / np.sqrt(x.values.var(0) + 1e-5)
        assert_same(nn.batch_norm(x).values, expected, rtol=1e-12)


def test_a_long_row_of_minus_infinity_gives_zeros():
    a = sparsa.coo([np.arange(40)], np.full(40, -np.inf))
    assert_same(sparsa.softmax(a).values, np.zeros(40))


def test_a_convolution_on_a_grid_whose_size_passes_63_bits():
    x, weight = structured("hubs", "f8", (2,))[None], numbers((3, 2, 3, 3), "f8")
    for sites in (x, x[:, :0]):
        far = sparsa.coo(sites.coords, sites.values, (1, 2**40, 2**40, 2))
        near = nn.submanifold_conv(sparsa.coo(sites.coords, sites.values, x.shape), weight)
        assert_same(nn.submanifold_conv(far, weight).values, near.values)


@pytest.mark.parametrize("length", [2, 3])
def test_pruning_along_short_and_long_axes(length):
    x = np.random.default_rng(0).normal(size=(30, 12))
    runs = abs(x).reshape(30, -1, length)
    largest = (runs == runs.max(-1, keepdims=True)).reshape(x.shape)
    assert_same(nn.prune_n_m(x, 1, length), x * largest)
    norms = (runs**2).sum(-1)
    kept = (norms > np.median(norms)).repeat(length, 1)
    assert_same(nn.prune_blocks(x, (1, length), 0.5), x * kept)
