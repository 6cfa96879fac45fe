"""`sparsa.nn` and `sparsa.torch`.

PyTorch has no sparse convolution or pooling. `benchmarks.layers` races those against spconv.
"""

from functools import cache, partial
from math import isqrt
from typing import Any

from benchmarks.sweep import structures
from benchmarks.sweep.call import FLOATS, MATRICES, SQUARE, UNTRACED, Call
from benchmarks.sweep.operands import Entries, Given, define

HEADS, BATCH = 4, 100
OCCUPIED = 0.2  # of a grid, as near the surfaces of a scan
SINGLE_FIRST = ("float32", "float64", "float16", "bfloat16")


def _grid(g: Given, rank: int) -> Entries:
    """Two samples, whose sites and channels together have about the case's size."""
    count = max(g.case.size // g.case.width, 20)
    shape = 2, *[2 * max(round((count / 2 / OCCUPIED) ** (1 / rank) / 2), 2)] * rank
    coords = g.rng.integers(shape, size=(count, len(shape))).T
    return g.on(structures.canonical(coords, (*shape, g.case.width)))


def _headed(g: Given) -> Entries:
    coords, shape = structures.positions(*g.source)
    return g.on(structures.Positions(coords, (*shape, HEADS)))


def _weight(g: Given) -> Any:
    side = 4 * (isqrt(g.case.size) // 4 + 1)
    return g.dense(side, side)


define(
    line=lambda g: _grid(g, 1),
    image=lambda g: _grid(g, 2),
    voxels=lambda g: _grid(g, 3),
    width=lambda g: g.case.width,
    taps=lambda g: g.dense(g.case.width, g.case.width, 3, 3, 3),
    octants=lambda g: g.dense(g.case.width, g.case.width, 2, 2, 2),
    depthwise=lambda g: g.dense(g.case.width, 1, 3, 3, 3),
    gain=lambda g: g.dense(g.case.width, seed=4),
    offset=lambda g: g.dense(g.case.width, seed=5),
    headed=_headed,
    features=lambda g: g.dense(g.shape[1], HEADS, g.case.width),
    targets=lambda g: g.dense(g.shape[0], HEADS),
    sources=lambda g: g.dense(g.shape[1], HEADS, seed=2),
    queries=lambda g: g.dense(HEADS, g.shape[0], g.case.width, seed=2),
    keys=lambda g: g.dense(HEADS, g.shape[1], g.case.width, seed=3),
    samples=lambda g: g.dense(BATCH, g.shape[1]),
    weight=_weight,
    # Of a mask with about the case's entries: one that is causal, and one with 64 in a row.
    short=lambda g: isqrt(2 * g.case.size),
    length=lambda g: g.case.size // 64 + 8,
)


@cache
def _layer(kind: Any, dtype: Any, *arguments: Any) -> Any:
    return kind(*arguments).to(dtype)


def through(kind: Any, x: Any, *arguments: Any) -> Any:
    """`x` through a layer that is made once."""
    return _layer(kind, x.dtype, *arguments)(x)


@cache
def tanh() -> Any:
    import torch

    return torch.nn.Tanh()


def on_values(a: Any, function: Any, *arguments: Any, **options: Any) -> Any:
    """PyTorch's sparse `a`, with `function` of its values."""
    import torch

    values = function(a.values(), *arguments, **options)
    return torch.sparse_coo_tensor(a.indices(), values, a.shape, is_coalesced=True)


def edge_sums(a: Any, targets: Any, sources: Any) -> Any:
    import torch

    i, j = indices = a.indices()
    values, shape = targets.index_select(0, i) + sources.index_select(0, j), (*a.shape, HEADS)
    return torch.sparse_coo_tensor(indices, values, shape, is_coalesced=True)


def scattered(a: Any, x: Any) -> Any:
    """The weighted sums of `x` over the edges of `a`, by gathering and scattering."""
    i, j = a.indices()
    terms = a.values()[..., None] * x.index_select(0, j)
    return x.new_zeros(len(a), *x.shape[1:]).index_add_(0, i, terms)


def attended(a: Any, q: Any, k: Any) -> Any:
    import torch

    mask, scale = a.detach(), q.shape[-1] ** -0.5
    scores = (
        torch.sparse.sampled_addmm(mask, x, y.T, beta=0, alpha=scale).to_sparse_coo()
        for x, y in zip(q, k, strict=True)
    )
    weights = (torch.sparse.softmax(x, 1) for x in scores)
    return torch.stack([torch.sparse.mm(x, y) for x, y in zip(weights, k, strict=True)])


def largest(weight: Any, count: int, run: int) -> Any:
    """PyTorch's `weight` at the `count` largest magnitudes of each `run`."""
    places = weight.detach().abs().reshape(-1, run).topk(count, sorted=False).indices
    kept = weight.new_zeros(weight.numel() // run, run, dtype=bool).scatter_(1, places, True)
    return (weight * kept.view(weight.shape)).to_sparse()


_nn = partial(Call, dense=(), dtypes=SINGLE_FIRST, fresh=False, max_entries=5_000_000)
_graph = partial(_nn, on=MATRICES)
_grids = partial(_nn, on=("matrix",))
_planned = partial(_grids, fresh=True, interfaces=("numpy",))  # with its map of neighbours
_module = partial(_grids, interfaces=("torch", "backward"), random=True)
_mask = partial(Call, dense=(), on=("matrix",), dtypes=("bool",), interfaces=("numpy",))
# The libraries break ties differently.
_pruning = partial(_grids, dtypes=FLOATS, interfaces=UNTRACED, random=True)
F = "torch.nn.functional"

CALLS = [
    _graph("sparsa.nn.aggregate(a, x)", scipy="a @ x", torch="a @ x", jax="a @ x"),
    *(
        _graph(f"sparsa.nn.aggregate(a, x, '{ours}')", torch=f"torch.sparse.mm(a, x, '{theirs}')")
        for ours, theirs in (("mean", "mean"), ("max", "amax"))
    ),
    _graph("sparsa.nn.aggregate(a.pattern, x)"),
    _graph("sparsa.nn.aggregate(headed, features)", torch="scattered(headed, features)"),
    _graph("sparsa.nn.edge_scores(a, targets, sources)", torch="edge_sums(a, targets, sources)"),
    _graph("sparsa.nn.attention(queries, keys, keys, a)", torch="attended(a, queries, keys)"),
    _graph("sparsa.nn.attention(queries, keys, keys, a.pattern, bias=a)"),
    _nn(
        "sparsa.nn.linear(samples, a, u)",
        scipy="samples @ a.T + u",
        torch=("(a @ samples.T).T + u", "torch.addmm(u[:, None], a, samples.T).T"),
        on=SQUARE[::-1],
    ),
    _nn("sparsa.nn.linear(v, a)", scipy="a @ v", torch="a @ v", jax="a @ v", on=SQUARE[::-1]),
    _grids("sparsa.nn.submanifold_conv(voxels, taps, offset)"),
    _grids("sparsa.nn.submanifold_conv(voxels, depthwise, groups=width)"),
    _grids("sparsa.nn.conv(voxels, taps, stride=2, padding=1)"),
    _grids("sparsa.nn.conv_transpose(voxels, octants, offset, stride=2)"),
    _grids("sparsa.nn.avg_pool(voxels, 2)"),
    _grids("sparsa.nn.avg_pool(image, 3, stride=1, padding=1, stored=True)"),
    _grids("sparsa.nn.max_pool(voxels, 2)"),
    _grids("sparsa.nn.max_pool(image, 3, stride=2, stored=True)"),
    _grids("sparsa.nn.upsample(voxels, 2)"),
    _planned("sparsa.nn.submanifold_conv(voxels, taps)"),
    _planned("sparsa.nn.conv(voxels, octants, stride=2)"),
    _planned("sparsa.nn.conv(voxels, taps, padding=1)"),
    _planned("sparsa.nn.max_pool(voxels, 3, stride=2)"),
    _planned("sparsa.nn.upsample(image, 1.5)"),
    _grids("sparsa.nn.moments(voxels)[1]", torch="voxels.values().var(0, correction=0)"),
    _grids(
        "sparsa.nn.batch_norm(voxels, gain, offset)",
        torch=f"on_values(voxels, {F}.batch_norm, None, None, gain, offset, True)",
    ),
    _grids(
        "sparsa.nn.normalize(voxels, offset, gain)",
        torch=f"on_values(voxels, {F}.batch_norm, offset, gain)",
    ),
    _grids(
        "sparsa.nn.dropout(voxels)",
        torch=f"on_values(voxels, {F}.dropout)",
        interfaces=UNTRACED,
        random=True,
    ),
    _mask("sparsa.nn.causal_mask(short)"),
    _mask("sparsa.nn.sliding_mask(length, 32)"),
    _mask("sparsa.nn.dilated_mask(length, 32, dilation=3)"),
    _mask("sparsa.nn.block_mask(length, 64)"),
    _mask("sparsa.nn.global_mask(length, np.arange(0, length, length // 32 + 1))"),
    _pruning(
        "sparsa.nn.prune_magnitude(weight, 0.9)",
        torch="largest(weight, weight.numel() // 10, weight.numel())",
    ),
    _pruning("sparsa.nn.prune_n_m(weight, 2, 4)", torch="largest(weight, 2, 4)"),
    _pruning("sparsa.nn.prune_blocks(weight, 4, 0.9)"),
    *(
        _module(f"through(sparsa.torch.{kind}{rank}d, {x}, width, width, {arguments})")
        for kind, arguments in (("Conv", "2, 2"), ("ConvTranspose", "2, 2"), ("SubmanifoldConv", 3))
        for rank, x in enumerate(("line", "image", "voxels"), 1)
    ),
    *(
        _module(f"through(sparsa.torch.{kind}, image, 2)")
        for kind in ("AvgPool", "MaxPool", "Upsample")
    ),
    _module(
        "through(sparsa.torch.BatchNorm, voxels, width)",
        torch="on_values(voxels, partial(through, torch.nn.BatchNorm1d), width)",
    ),
    _module("through(sparsa.torch.Dropout, voxels)", torch=f"on_values(voxels, {F}.dropout)"),
    _module("through(sparsa.torch.ReLU, voxels)", torch="on_values(voxels, torch.relu)"),
    _module(
        "through(sparsa.torch.OnValues, voxels, tanh())", torch="on_values(voxels, torch.tanh)"
    ),
    _module(
        "through(sparsa.torch.Linear, samples, *shape)",
        torch="(a @ samples.T).T + u",
        on=("pruned",),
    ),
]
