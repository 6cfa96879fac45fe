"""`sparsa.nn` and `sparsa.torch`.

PyTorch has no sparse convolution or pooling. The suite `layers` races those against spconv.
"""

from functools import cache, partial
from math import isqrt
from typing import Any

from benchmarks.entries import Entries, canonical
from benchmarks.operands import Operands
from benchmarks.suites.sweep import FLOATS, MATRICES, SQUARE, UNTRACED, area, call

HEADS, BATCH = 4, 100
OCCUPIED = 0.2  # of a grid, as near the surfaces of a scan
SINGLE_FIRST = ("float32", "float64", "float16", "bfloat16")


def _grid(o: Operands, rank: int) -> Entries:
    """Two samples, whose sites and channels together have about the case's size."""
    count = max(o.case.size // o.case.width, 20)
    shape = 2, *[2 * max(round((count / 2 / OCCUPIED) ** (1 / rank) / 2), 2)] * rank
    coords = o.rng.integers(shape, size=(count, len(shape))).T
    return o.on(canonical(coords, (*shape, o.case.width)))


def _headed(o: Operands) -> Entries:
    return o.on(Entries(o.pattern.coords, (*o.shape, HEADS)))


def _weight(o: Operands) -> Any:
    side = 4 * (isqrt(o.case.size) // 4 + 1)
    return o.dense(side, side)


OPERANDS = {
    "line": lambda o: _grid(o, 1),
    "image": lambda o: _grid(o, 2),
    "voxels": lambda o: _grid(o, 3),
    "width": lambda o: o.case.width,
    "taps": lambda o: o.dense(o.case.width, o.case.width, 3, 3, 3),
    "octants": lambda o: o.dense(o.case.width, o.case.width, 2, 2, 2),
    "depthwise": lambda o: o.dense(o.case.width, 1, 3, 3, 3),
    "gain": lambda o: o.dense(o.case.width, seed=4),
    "offset": lambda o: o.dense(o.case.width, seed=5),
    "headed": _headed,
    "features": lambda o: o.dense(o.shape[1], HEADS, o.case.width),
    "targets": lambda o: o.dense(o.shape[0], HEADS),
    "sources": lambda o: o.dense(o.shape[1], HEADS, seed=2),
    "queries": lambda o: o.dense(HEADS, o.shape[0], o.case.width, seed=2),
    "keys": lambda o: o.dense(HEADS, o.shape[1], o.case.width, seed=3),
    "samples": lambda o: o.dense(BATCH, o.shape[1]),
    "weight": _weight,
    # Of a mask with about the case's entries: one that is causal, and one with 64 in a row.
    "short": lambda o: isqrt(2 * o.case.size),
    "length": lambda o: o.case.size // 64 + 8,
}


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


def largest(weight: Any, count: int, run: int) -> Any:
    """PyTorch's `weight` at the `count` largest magnitudes of each `run`."""
    places = weight.detach().abs().reshape(-1, run).topk(count, sorted=False).indices
    kept = weight.new_zeros(weight.numel() // run, run, dtype=bool).scatter_(1, places, True)
    return (weight * kept.view(weight.shape)).to_sparse()


_nn = partial(call, reference=(), dtypes=SINGLE_FIRST, fresh=False, max_entries=5_000_000)
_graph = partial(_nn, on=MATRICES)
_grids = partial(_nn, on=("matrix",))
_planned = partial(_grids, fresh=True, interfaces=("numpy",))  # with its map of neighbours
_module = partial(_grids, interfaces=("torch", "backward"), random=True)
_mask = partial(call, reference=(), on=("matrix",), dtypes=("bool",), interfaces=("numpy",))
# The libraries break ties differently.
_pruning = partial(_grids, dtypes=FLOATS, interfaces=UNTRACED, random=True)
F = "torch.nn.functional"

ROWS = [
    _graph("sparsa.nn.aggregate(a, x)", scipy="a @ x", torch="a @ x", jax="a @ x"),
    *(
        _graph(f"sparsa.nn.aggregate(a, x, '{ours}')", torch=f"torch.sparse.mm(a, x, '{theirs}')")
        for ours, theirs in (("mean", "mean"), ("max", "amax"))
    ),
    _graph("sparsa.nn.aggregate(a.pattern, x)"),
    _graph("sparsa.nn.aggregate(headed, features)", torch="scattered(headed, features)"),
    _graph("sparsa.nn.edge_scores(a, targets, sources)", torch="edge_sums(a, targets, sources)"),
    _graph(
        "sparsa.nn.attention(queries, keys, keys, a)",
        torch="attention_by_head(a.detach(), queries, keys, keys)",
    ),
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
SUITES = area(ROWS, globals())
