"""Convolution, pooling and upsampling, against PyTorch's dense operations."""

import gc
import weakref

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import BFLOAT16, assert_valid, dense, generators, make, small_numbers, stored

import sparsa
from sparsa import nn

F = torch.nn.functional


def sites(rng, shape, dtype="f8", density=0.3, **options):
    return make(rng, shape, dtype, len(shape) - 1, density, **options)


def first(x):
    return torch.as_tensor(x).movedim(-1, 1)


def last(x):
    return x.movedim(1, -1).numpy()


def padded(x, padding, value=0):
    return F.pad(first(x), [n for pair in padding[::-1] for n in pair], value=value)


def occupied(x):
    return stored(x)[..., :1].astype(float)


def assert_matches(result, expected, where, **tolerance):
    assert_valid(result)
    assert result.shape == expected.shape
    np.testing.assert_array_equal(occupied(result), where != 0)
    np.testing.assert_allclose(dense(result), expected, **tolerance)


@st.composite
def problems(draw):
    """A generator, a spatial shape, and a window that fits it."""
    rng, rank = draw(generators()), draw(st.integers(1, 3))
    kernel, stride, dilation = (tuple(rng.integers(1, n, rank).tolist()) for n in (4, 5, 4))
    padding = rng.integers(0, 3, (rank, 2)).tolist()
    least = [(k - 1) * d + 1 - sum(p) for k, d, p in zip(kernel, dilation, padding, strict=True)]
    grid = (int(rng.integers(1, 3)), *(max(n, 1) + int(rng.integers(0, 5)) for n in least))
    return rng, grid, kernel, {"stride": stride, "dilation": dilation}, padding


CHANNELS = st.sampled_from([(1, 5, 7), (2, 3, 5), (6, 1, 1), (2, 1, 8)])  # groups, in, out
DENSITIES = st.sampled_from([0.2, 0.05, 1, 0])


@settings(max_examples=80)
@given(problems(), CHANNELS, DENSITIES)
def test_conv(problem, channels, density):
    (rng, grid, kernel, steps, padding), (groups, depth, width) = problem, channels
    x = sites(rng, (*grid, groups * depth), density=density)
    w, b = (small_numbers(rng, s, "f8") for s in [(groups * width, depth, *kernel), groups * width])
    oracle = getattr(F, f"conv{len(kernel)}d")
    full = oracle(padded(dense(x), padding), *map(torch.tensor, (w, b)), groups=groups, **steps)
    ones = torch.ones(1, 1, *kernel, dtype=float)
    reach = last(oracle(padded(occupied(x), padding), ones, **steps)) > 0
    options = {"padding": padding, "groups": groups, **steps}
    assert_matches(nn.conv(x, w, b, **options), last(full) * reach, reach)
    chosen = sites(rng, reach.shape)
    result = nn.conv(x, w, b, sites=chosen, **options)
    assert_matches(result, last(full) * occupied(chosen), occupied(chosen))


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@settings(max_examples=80)
@given(problems(), CHANNELS, DENSITIES)
def test_submanifold_conv(problem, channels, density):
    (rng, grid, kernel, steps, _), (groups, depth, width) = problem, channels
    x = sites(rng, (*grid, groups * depth), density=density)
    w, b = (small_numbers(rng, s, "f8") for s in [(groups * width, depth, *kernel), groups * width])
    options = {"dilation": steps["dilation"], "groups": groups}
    oracle = getattr(F, f"conv{len(kernel)}d")
    full = oracle(first(dense(x)), *map(torch.tensor, (w, b)), padding="same", **options)
    result = nn.submanifold_conv(x, w, b, **options)
    assert result.pattern is x.pattern
    assert_matches(result, last(full) * occupied(x), occupied(x))


@settings(max_examples=80)
@given(problems(), CHANNELS, DENSITIES)
def test_conv_transpose(problem, channels, density):
    (rng, grid, kernel, steps, padding), (groups, depth, width) = problem, channels
    x = sites(rng, (grid[0], *(n + 2 for n in grid[1:]), groups * depth), density=density)
    w, b = (small_numbers(rng, s, "f8") for s in [(groups * depth, width, *kernel), groups * width])
    extra = [int(rng.integers(max(pair))) for pair in zip(*steps.values(), strict=True)]
    options = {"padding": [min(pair[0], 1) for pair in padding], **steps}
    oracle = getattr(F, f"conv_transpose{len(kernel)}d")
    full = oracle(
        first(dense(x)), *map(torch.tensor, (w, b)), groups=groups, output_padding=extra, **options
    )
    ones = torch.ones(1, 1, *kernel, dtype=float)
    reach = last(oracle(first(occupied(x)), ones, output_padding=extra, **options)) > 0
    result = nn.conv_transpose(x, w, b, groups=groups, output_padding=extra, **options)
    assert_matches(result, last(full) * reach, reach)
    chosen = sites(rng, reach.shape)
    result = nn.conv_transpose(x, w, b, groups=groups, sites=chosen.pattern, **options)
    assert_matches(result, last(full) * occupied(chosen), occupied(chosen))


def windows_of(x, kernel, stride, dilation, padding):
    """The positions under each window on a last axis, with NaN for padding."""
    x = np.pad(x, [(0, 0), *padding, (0, 0)], constant_values=np.nan)
    spans = [(k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)]
    x = np.lib.stride_tricks.sliding_window_view(x, spans, range(1, x.ndim - 1))
    x = x[tuple(slice(None, None, step) for step in (1, *stride, 1, *dilation))]
    return x.reshape(*x.shape[: len(kernel) + 2], -1)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(max_examples=80)
@given(problems(), DENSITIES, st.sampled_from([0, 1, -np.inf]))
def test_pooling_with_any_fill_and_over_stored_sites(problem, density, fill):
    rng, grid, kernel, steps, padding = problem
    padding = [[min(n, k - 1) for n in pair] for pair, k in zip(padding, kernel, strict=True)]
    x = sites(rng, (grid[0], *(n + 4 for n in grid[1:]), 2), density=density, fill=fill)
    plain = {"stride": steps["stride"], "count_include_pad": False}
    for pool, reduce, options in [
        (nn.max_pool, np.nanmax, steps),
        (nn.avg_pool, np.nanmean, plain),
    ]:
        window = kernel, steps["stride"], options.get("dilation", [1] * len(kernel)), padding
        reach = np.nansum(windows_of(occupied(x), *window), -1) > 0
        for only, source in [(False, dense(x)), (True, np.where(stored(x), dense(x), np.nan))]:
            expected = np.where(reach, reduce(windows_of(source, *window), -1), fill)
            result = pool(x, kernel, padding=padding, stored=only, **options)
            assert_matches(result, expected, reach, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("max_pool", {}),
        ("max_pool", {"stride": 2, "padding": 1, "dilation": 2}),
        ("avg_pool", {}),
        ("avg_pool", {"stride": (1, 2), "padding": 1}),
        ("avg_pool", {"stride": 2, "padding": (0, 1), "count_include_pad": False}),
    ],
)
def test_pooling_is_pytorchs(name, options):
    x = sites(np.random.default_rng(0), (2, 9, 8, 3), special=True)
    expected = getattr(F, f"{name}2d")(first(dense(x)), 3, **options)
    np.testing.assert_allclose(
        dense(getattr(nn, name)(x, 3, **options)), last(expected), atol=1e-12
    )


@settings(max_examples=60)
@given(generators(), st.integers(0, 3), st.sampled_from([0, 2]))
def test_upsample(rng, split, fill):
    x = make(rng, (3, 31, 4), sparse_ndim=split, fill=fill)
    scales = rng.choice([1, 2, 3, 0.5, 1.1, 2.3, 0.7, 1 / 3], 3)
    sources = [
        (np.arange(int(n * s)) / s).astype(int) for n, s in zip(x.shape, scales, strict=True)
    ]
    result = nn.upsample(x, scales)
    assert_valid(result)
    np.testing.assert_array_equal(dense(result), dense(x)[np.ix_(*sources)], strict=True)


def test_upsample_scales_the_spatial_axes_by_default():
    x = sites(np.random.default_rng(0), (2, 5, 4, 3))
    for scale in 2, (1.5, 3):
        expected = last(F.interpolate(first(dense(x)), scale_factor=scale))
        np.testing.assert_array_equal(dense(nn.upsample(x, scale)), expected, strict=True)


@pytest.mark.parametrize(("groups", "depth", "width"), [(1, 9, 70), (2, 3, 20), (70, 1, 1)])
def test_many_sites_and_channels_with_any_threads(groups, depth, width, several_threads):
    rng = np.random.default_rng(0)
    a = sites(rng, (2, 70, 70, groups * depth), "f4", density=0.8)
    values = torch.randn(a.values.shape, requires_grad=True)
    w = torch.randn(groups * width, depth, 3, 3, requires_grad=True)
    g = torch.randn(a.nnz, groups * width)

    def step():
        y = nn.submanifold_conv(a.with_values(values), w, groups=groups).values
        return y, *torch.autograd.grad(y, (values, w), g)

    at = tuple(torch.tensor(a.coords))
    full = first(torch.zeros(a.shape).index_put(at, values)).double()
    y = F.conv2d(full, w.double(), padding=1, groups=groups).movedim(1, -1)[at].float()
    found = step()
    torch.testing.assert_close(
        found, (y, *torch.autograd.grad(y, (values, w), g)), rtol=1e-4, atol=1e-3
    )
    sparsa.set_num_threads(1)
    assert all(map(torch.equal, found, step()))


def network(x, w, b):
    """Every operation in turn, on a tensor with 4 channels."""
    y = nn.submanifold_conv(x, w, b, groups=2)
    down = nn.conv(y, w, b, stride=2, padding=1, groups=2)
    y = nn.conv_transpose(down, w, b, stride=2, padding=1, groups=2, sites=x)
    y = nn.avg_pool(nn.upsample(y, 1.5), 2, stride=1, padding=1)
    return (y if "complex" in str(y.dtype) else nn.max_pool(y, 2)).values


def network_operands(dtype="f8"):
    rng = np.random.default_rng(1)
    a = sites(rng, (2, 4, 3, 4))
    made = [rng.normal(size=(2, *shape)) for shape in [a.values.shape, (4, 2, 3, 2), (4,)]]
    return a, [(x + 1j * y if dtype == "c16" else x).astype(dtype) for x, y in made]


@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_pytorch_gradients(dtype):
    a, operands = network_operands(dtype)
    operands = [torch.tensor(x, requires_grad=True) for x in operands]
    for check in torch.autograd.gradcheck, torch.autograd.gradgradcheck:
        assert check(lambda v, w, b: network(a.with_values(v), w, b), operands, fast_mode=True)


def test_max_pool_breaks_ties_as_pytorch_does():
    a = sites(np.random.default_rng(0), (1, 6, 6, 2), density=1)
    values = torch.tensor(a.values, requires_grad=True)
    ours = nn.max_pool(a.with_values(values), 3, stride=1).values.sum()
    theirs = F.max_pool2d(first(values.reshape(a.shape)), 3, stride=1).sum()
    torch.testing.assert_close(*(torch.autograd.grad(y, values) for y in (ours, theirs)))


def test_jax_grad_jit_and_vmap():
    import jax

    a, operands = network_operands("f4")

    def loss(v, w, b):
        return (network(a.with_values(v), w, b) ** 2).sum()

    stacked = np.stack([operands[0], -operands[0]])
    batched = jax.jit(jax.vmap(jax.grad(loss, (0, 1, 2)), (0, None, None)))
    found = batched(stacked, *operands[1:])
    for k, values in enumerate(stacked):
        leaves = [torch.tensor(x, requires_grad=True) for x in (values, *operands[1:])]
        for ours, theirs in zip(found, torch.autograd.grad(loss(*leaves), leaves), strict=True):
            np.testing.assert_allclose(ours[k], theirs, atol=1e-5 * float(theirs.abs().max()))


@pytest.mark.parametrize("dtype", [np.dtype("f2"), BFLOAT16], ids=str)
def test_half_precision_accumulates_in_single(dtype):
    x = sparsa.from_dense(np.ones((1, 3000, 3), dtype), sparse_ndim=2)
    result = nn.conv(x, np.full((3, 3, 3000), 1 / 8, dtype))
    assert result.dtype == dtype
    assert (result.values == dtype.type(1125)).all()
    result = nn.avg_pool(x * dtype.type(1000), 3000)
    assert result.dtype == dtype
    assert (result.values == 1000).all()


def test_autocast():
    a, operands = network_operands("f4")
    v, w, b = (torch.tensor(x, requires_grad=True) for x in operands)
    exact = network(a.with_values(v), w, b)
    with torch.autocast("cpu"):
        y = network(a.with_values(v), w, b)
    assert y.dtype == torch.bfloat16
    torch.testing.assert_close(y.float(), exact, rtol=0, atol=0.03 * exact.detach().max())
    assert [g.dtype for g in torch.autograd.grad(y.sum(), (v, w, b))] == [torch.float32] * 3


def test_an_absent_site_stays_zero_against_infinite_weights():
    x = sparsa.coo([[0], [1]], np.ones((1, 5)), (1, 3, 5))
    w = np.broadcast_to([np.inf, 2, np.nan], (7, 5, 3))
    assert nn.submanifold_conv(x, w).values.tolist() == [[10] * 7]


@pytest.mark.parametrize("length", [2**12, 2**20, 2**40, 2**62 - 2])
def test_cost_follows_the_sites_on_a_huge_grid(length, peak_bytes):
    rng = np.random.default_rng(0)
    small = sites(rng, (1, 8, 8, 8, 5))
    w = small_numbers(rng, (5, 5, 3, 3, 3), "f8")
    shift = np.array([0, 1, 1, 1])[:, None] * (length - 16)
    near = sparsa.coo(small.coords + np.sign(shift) * 8, small.values, (1, 16, 16, 16, 5))
    far = sparsa.coo(near.coords + shift, small.values, (1, length, length, length, 5))
    for operation, factor in [
        (lambda x: nn.submanifold_conv(x, w), 1),
        (lambda x: nn.conv(x, w, stride=2, padding=1, dilation=3), 0.5),
        (lambda x: nn.conv_transpose(x, w, stride=2), 2),
        (lambda x: nn.max_pool(x, 3, stride=2, padding=1), 0.5),
        (lambda x: nn.avg_pool(x, 2), 0.5),
        (lambda x: nn.upsample(x, 2), 2),
    ]:
        expected, result = operation(near), operation(far)
        moved = shift // 2 * int(2 * factor)
        np.testing.assert_array_equal(result.coords, expected.coords + moved)
        np.testing.assert_array_equal(result.values, expected.values)
    pooled = nn.max_pool(far, length, stored=True)
    np.testing.assert_array_equal(pooled.to_dense().ravel(), small.values.max(axis=0))
    fresh = sparsa.coo(far.coords, far.values, far.shape)
    assert peak_bytes(lambda: nn.conv(fresh, w)) < 2**22


def test_the_longest_axis():
    n = 2**63 - 1
    x = sparsa.coo([[0, 0], [0, n - 1]], [[1.0], [10.0]], (1, n, 1))
    result = nn.conv(x, np.array([[[1.0, 2, 3]]]), padding=1)
    assert result.coords[1].tolist() == [0, 1, n - 2, n - 1]
    assert result.values.ravel().tolist() == [2, 1, 30, 20]


def test_backward_memory_follows_the_sites(peak_bytes):
    a = sites(np.random.default_rng(0), (1, 30, 30, 30, 32), "f4", density=0.5)
    v, w = (torch.ones(shape, requires_grad=True) for shape in [a.values.shape, (32, 32, 3, 3, 3)])

    def step():
        nn.submanifold_conv(a.with_values(v), w).values.sum().backward()

    step()
    assert peak_bytes(step) < 4 * a.values.nbytes


def test_maps_are_kept_but_keep_no_operand_alive():
    rng = np.random.default_rng(0)
    x, chosen, w = sites(rng, (1, 9, 5)), sites(rng, (1, 7, 5)), np.ones((5, 5, 3))
    assert nn.conv(x, w).pattern is nn.conv(x, 2 * w).pattern
    gc.disable()
    try:
        (
            nn.conv(x, w, sites=chosen),
            nn.conv_transpose(chosen, w, sites=x),
            nn.submanifold_conv(x, w),
        )
        patterns = weakref.ref(chosen.pattern), weakref.ref(x.pattern)
        del chosen
        assert patterns[0]() is None
        del x
        assert patterns[1]() is None
    finally:
        gc.enable()


X, W = sparsa.zeros((1, 5, 5, 4), sparse_ndim=3), np.ones((6, 4, 3, 3))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: nn.conv(X, W[:, :3]), ValueError, r"\(1, 5, 5, 4\).*\(6, 3, 3, 3\).*3 channels"),
        (lambda: nn.conv(X, W[0]), ValueError, r"\(1, 5, 5, 4\).*\(4, 3, 3\).*2 kernel axes"),
        (lambda: nn.conv(X, W[:, :1], groups=4), ValueError, "into 4 groups"),
        (lambda: nn.conv(X, W, np.ones(4)), ValueError, r"bias has shape \(4,\).*\(6, 4, 3, 3\)"),
        (lambda: nn.conv(X, W, dilation=3), ValueError, r"spans \(7, 7\).*\(5, 5\)"),
        (lambda: nn.conv(X, W, stride=0), ValueError, "stride is 0"),
        (lambda: nn.conv(X, W, stride=1.5), TypeError, "stride is 1.5"),
        (lambda: nn.conv(X, W, stride=(1, 1, 1)), ValueError, "2 spatial axes"),
        (lambda: nn.conv(X, W, padding=-1), ValueError, "padding is -1"),
        (lambda: nn.conv(X, W, padding="same", stride=2), ValueError, "with stride 1"),
        (lambda: nn.conv(X, W, sites=X), ValueError, r"\(1, 5, 5\).*\(1, 3, 3\)"),
        (lambda: nn.conv(X + 1, W), ValueError, "fill value of x is 1"),
        (lambda: nn.conv(X.to_dense(), W), TypeError, "from_dense"),
        (lambda: nn.conv(sparsa.zeros(X.shape), W), ValueError, "sparse_ndim=3"),
        (lambda: nn.conv(X, sparsa.asarray(W)), TypeError, "to_dense"),
        (lambda: nn.conv_transpose(X, W[:4], output_padding=1), ValueError, r"below \(1, 1\)"),
        (lambda: nn.conv_transpose(X, W[:4], padding=4), ValueError, "leave nothing"),
        (lambda: nn.conv_transpose(X, W[:4], sites=X), ValueError, r"\(1, 5, 5\).*\(1, 7, 7\)"),
        (lambda: nn.max_pool(X, 2, padding=2), ValueError, "pad less"),
        (lambda: nn.max_pool(X, 2, padding=1, dilation=6), ValueError, "pad less"),
        (lambda: nn.max_pool(X * 1j, 2), TypeError, "complex"),
        (lambda: nn.avg_pool(X + 1, 3, padding=1), ValueError, "count_include_pad=False"),
        (lambda: nn.upsample(X, 0), ValueError, "positive"),
        (lambda: nn.upsample(X, (1, 2, 3)), ValueError, r"\(1, 2, 3\).*\(1, 5, 5, 4\)"),
        (lambda: nn.upsample(sparsa.zeros(2**60), [1.5]), ValueError, "whole numbers"),
        (lambda: nn.upsample(sparsa.asarray([1]), [2**50]), MemoryError, "sites"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call()
