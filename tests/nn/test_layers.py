"""Normalisation, dropout, pruning, the linear layer, and the modules of `sparsa.torch`."""

import copy
import functools
import io
import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import (
    arrays,
    assert_valid,
    dense,
    generators,
    make,
    shapes,
    small_numbers,
    stored,
    tensors,
)
from processes import run
from torch.nn.utils import prune

import sparsa
from sparsa import nn

layers, F = sparsa.torch, torch.nn.functional


@pytest.fixture
def x():
    """Sites with 4 channels."""
    torch.manual_seed(0)
    a = make(np.random.default_rng(0), (2, 6, 5, 4), sparse_ndim=3)
    return a.with_values(torch.randn(a.nnz, 4))


@given(generators(), st.integers(0, 3), st.sampled_from([(), (4,), (3, 1), (2, 1, 4), (2, 3, 4)]))
def test_normalize(rng, split, shape):
    a = make(rng, (2, 3, 4), sparse_ndim=split)
    mean, variance, scale, bias = rng.random((4, *shape))
    result = nn.normalize(a, mean, variance, scale, bias, eps=0.1)
    expected = (dense(a) - mean) / np.sqrt(variance + 0.1) * scale + bias
    assert result.pattern is a.pattern
    np.testing.assert_allclose(dense(result), expected * stored(a), atol=1e-12)


def test_batch_norm_is_pytorchs_on_the_stored_sites(x):
    operands = [z.double().requires_grad_() for z in (x.values, torch.randn(4), torch.randn(4))]

    def ours(values, scale, bias):
        return nn.batch_norm(x.with_values(values), scale, bias).values

    expected = F.batch_norm(operands[0], None, None, *operands[1:], training=True)
    torch.testing.assert_close(ours(*operands), expected)
    np.testing.assert_allclose(ours(*(z.detach().numpy() for z in operands)), expected.detach())
    assert torch.autograd.gradcheck(ours, operands, fast_mode=True)
    assert torch.autograd.gradgradcheck(ours, operands, fast_mode=True)


@pytest.mark.parametrize("channels", [(), (7,), (2, 150)])
def test_batch_norm_of_many_sites(channels):
    rng = np.random.default_rng(0)
    given = [100 + rng.standard_normal(shape) for shape in ((2500, *channels), channels, channels)]
    values, scale, bias = operands = [torch.tensor(z, requires_grad=True) for z in given]
    a = sparsa.coo([np.arange(2500)], values, (2500, *channels))
    expected = (values - values.mean(0)) / (
        values.var(0, correction=0) + 1e-5
    ).sqrt() * scale + bias
    found, g = nn.batch_norm(a, scale, bias).values, torch.randn_like(values)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(z, operands, g) for z in (found, expected)))


@pytest.mark.parametrize("channels", [(), (3,), (2, 2)])
def test_first_and_second_derivatives_of_batch_norm(channels):
    x = sparsa.random((10, *channels), nnz=5, sparse_ndim=1, rng=0)
    rng = np.random.default_rng(0)
    operands = x.values, rng.random(channels), rng.random(channels)
    operands = [torch.tensor(z, requires_grad=True) for z in operands]

    def normalised(values, scale, bias):
        return sparsa.nn.batch_norm(x.with_values(values), scale, bias).values

    assert torch.autograd.gradcheck(normalised, operands, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(normalised, operands)


def test_batch_norm_of_half_precision_of_scalars_and_of_nothing():
    a = sparsa.asarray(np.tile(np.float16([1000, 3000]), 5000))
    assert nn.moments(a) == (2000, 1e6)
    np.testing.assert_array_equal(nn.batch_norm(a).values, np.sign(a.values - 2000), strict=True)
    assert nn.batch_norm(sparsa.zeros((3, 2), sparse_ndim=1)).values.shape == (0, 2)


@pytest.mark.parametrize("convert", [np.asarray, torch.tensor])
def test_dropout(convert):
    a = sparsa.eye(4000).with_values(convert(np.full(4000, 3, "f2")))
    result = nn.dropout(a, 0.25, rng=1)
    assert (result.pattern, result.dtype) == (a.pattern, a.dtype)
    assert set(result.values.tolist()) == {0, 4}
    assert 900 < (result.values == 0).sum() < 1100
    assert (result.values == nn.dropout(a, 0.25, rng=1).values).all()
    assert (result.values != nn.dropout(a, 0.25, rng=2).values).any()
    assert (nn.dropout(a, 0).values == 3).all()
    assert (nn.dropout(a, 1).values == 0).all()


def test_dropout_follows_pytorchs_seed_and_has_a_gradient(x):
    def drop(values):
        torch.manual_seed(3)
        return nn.dropout(x.with_values(values)).values

    assert torch.autograd.gradcheck(drop, x.values.double().requires_grad_(), fast_mode=True)


def test_under_jax(x):
    import jax

    values, weight = x.values.numpy(), nn.prune_n_m(np.arange(12, dtype="f4").reshape(3, 4), 2, 4)

    def loss(v, w):
        return (nn.linear(nn.batch_norm(x.with_values(v)).values, weight.with_values(w)) ** 3).sum()

    leaves = [torch.tensor(z, requires_grad=True) for z in (values, weight.values)]
    found = jax.jit(jax.vmap(jax.grad(loss, (0, 1))))(values[None], weight.values[None])
    for ours, theirs in zip(found, torch.autograd.grad(loss(*leaves), leaves), strict=True):
        np.testing.assert_allclose(ours[0], theirs, atol=1e-4 * float(theirs.abs().max()))

    a = x.with_values(jax.numpy.asarray(values))
    drop = jax.jit(jax.vmap(lambda key: nn.dropout(a, rng=key).values))
    one, other = drop(jax.random.split(jax.random.key(0)))
    assert (one != other).any()
    assert ((one == 0) | (one == 2 * values)).all()
    with pytest.raises(TypeError, match=r"jax\.random\.key"):
        nn.dropout(a, rng=0)
    with pytest.raises(TypeError, match=r"prune_magnitude.*traced"):
        jax.jit(lambda w: nn.prune_magnitude(w, 0.5).values)(values)
    with pytest.raises(TypeError, match="x, weight and bias: cannot mix"):
        nn.conv(a, torch.ones(4, 4, 1, 1))


def largest(scores, count):
    """Where the `count` largest along the last axis are; of equal ones, the earlier."""
    return np.argsort(np.argsort(-scores, axis=-1, kind="stable"), axis=-1) < count


@given(generators(), st.sampled_from(["f8", "f2", "i1", "c8", "?"]), st.floats(0, 1))
def test_pruning(rng, dtype, sparsity):
    w = small_numbers(rng, (2, 4, 6), dtype, special=True)
    sizes = np.nan_to_num(abs(w.astype(complex)), nan=np.inf, posinf=np.inf)
    squares = np.round(sizes**2)
    blocks = largest(squares.reshape(2, 2, 2, 2, 3).sum((2, 4)).ravel(), 8 - round(8 * sparsity))
    cases = [
        (nn.prune_magnitude(w, sparsity), largest(sizes.ravel(), 48 - round(48 * sparsity))),
        (nn.prune_n_m(w, 2, 3), largest(sizes.reshape(-1, 3), 2)),
        (nn.prune_n_m(w, 1, 4, axis=1), largest(sizes.mT, 1).mT),
        (nn.prune_blocks(w, (2, 3), sparsity), np.kron(blocks.reshape(2, 2, 2), np.ones((2, 3)))),
    ]
    # Complex magnitudes are rounded, so blocks that tie on paper may not.
    for result, kept in cases[: 3 if dtype == "c8" else 4]:
        assert_valid(result)
        np.testing.assert_array_equal(stored(result), kept.reshape(w.shape))
        np.testing.assert_array_equal(result.values, w[stored(result)], strict=True)


@pytest.mark.parametrize(("n", "m"), [(2, 4), (3, 8), (5, 32)])
def test_pruning_many_runs_with_ties(n, m):
    w = np.random.default_rng(0).integers(-9, 9, (600, 64)).astype("f2")
    kept = largest(abs(w).reshape(-1, m), n).reshape(w.shape)
    np.testing.assert_array_equal(stored(nn.prune_n_m(w, n, m)), kept)


def test_pruning_extreme_values():
    assert nn.prune_magnitude(np.int8([127, -128]), 0.5).values.tolist() == [-128]
    assert nn.prune_blocks([1e200, 0, 0, 2e200], [2], 0.5).coords.tolist() == [[2, 3]]


def test_magnitude_pruning_is_pytorchs_and_passes_gradients(x):
    linear = prune.l1_unstructured(torch.nn.Linear(13, 7), "weight", 0.7)
    result = nn.prune_magnitude(linear.weight_orig, 0.7)
    assert torch.equal(result.to_dense(), linear.weight)
    result.values.sum().backward()
    assert torch.equal(linear.weight_orig.grad, linear.weight_mask)


@pytest.mark.parametrize("batch", [(), (1,), (0,), (5,), (2, 3)])
def test_linear(batch):
    torch.manual_seed(0)
    layer = layers.Linear(6, 4, density=0.5, dtype=torch.float64)
    inputs = torch.randn(*batch, 6, dtype=torch.float64, requires_grad=True)
    result = layer(inputs)
    assert result.is_contiguous()
    torch.testing.assert_close(result, F.linear(inputs, layer.weight.to_dense(), layer.bias))
    for check in torch.autograd.gradcheck, torch.autograd.gradgradcheck:
        assert 0 in batch or check(lambda *_: layer(inputs), (inputs, *layer.parameters()))


@pytest.mark.parametrize(
    ("batch", "inputs", "outputs"), [(251, 1100, 37), (1010, 9, 70), (128, 20_000, 3)]
)
def test_linear_over_several_panels_with_any_threads(batch, inputs, outputs, several_threads):
    rng = np.random.default_rng(0)
    a = make(rng, (outputs, inputs), "f4", density=0.9)
    shapes = (batch, inputs), a.nnz, outputs, (batch, outputs)
    *leaves, g = (torch.tensor(small_numbers(rng, s, "f4") / 3).requires_grad_() for s in shapes)

    def step(linear, convert):
        y = linear(leaves[0], convert(a.with_values(leaves[1])), leaves[2])
        return y, *torch.autograd.grad(y, leaves, g)

    found = step(nn.linear, sparsa.asarray)
    torch.testing.assert_close(found, step(F.linear, sparsa.to_dense), rtol=1e-4, atol=1e-3)
    sparsa.set_num_threads(1)
    assert all(map(torch.equal, found, step(nn.linear, sparsa.asarray)))


@settings(max_examples=100)
@given(st.data(), st.sampled_from([(), (3,), (2, 2), (0,)]), shapes(2, 2))
def test_linear_of_any_weight_is_the_product(data, batch, shape):
    weight = data.draw(tensors(shape, ["f8", "c16"], fills=True))
    inputs, bias = (data.draw(arrays(s, ["f8", "i1"])) for s in [(*batch, shape[1]), shape[:1]])
    expected = inputs @ dense(weight).T + bias
    np.testing.assert_array_equal(nn.linear(inputs, weight, bias), expected, strict=True)


def test_linear_keeps_absent_zeros_and_has_complex_gradients():
    weight = sparsa.asarray([[2.0, 0], [0, np.inf]])
    assert nn.linear([[1, np.inf], [1, 1]], weight).tolist() == [[2, np.inf]] * 2
    leaves = [torch.randn(s, dtype=torch.complex128, requires_grad=True) for s in [(3, 2), 2, 2]]
    for check in torch.autograd.gradcheck, torch.autograd.gradgradcheck:
        assert check(lambda x, v, b: nn.linear(x, weight.with_values(v).conj().T, b), leaves)


def test_linear_in_half_precision(x):
    layer = layers.Linear(4, 8, density=0.5)
    exact = layer(x.values)
    with torch.autocast("cpu"):
        found = [layer(x.values)]
    found.append(layer.bfloat16()(x.values.bfloat16()))
    for result in found:
        torch.testing.assert_close(result, exact.bfloat16(), atol=0.03, rtol=0)


def test_from_a_pruned_linear_and_trained_alike(x):
    linear = prune.random_unstructured(torch.nn.Linear(4, 9), "weight", 0.5)
    linear.weight_orig.data[0] = 0  # stale in `weight`, and still trainable where the mask keeps it
    linear.bias.requires_grad_(False)
    layer = layers.Linear.from_linear(linear)
    assert layer.pattern.nnz == 18
    for model in linear, layer:
        optimiser = torch.optim.SGD(model.parameters(), 0.1)
        model(x.values).square().mean().backward()
        optimiser.step()
    torch.testing.assert_close(layer(x.values), linear(x.values))
    plain = layers.Linear.from_linear(prune.remove(linear, "weight"))
    torch.testing.assert_close(plain(x.values), linear(x.values))


def saved(model):
    file = io.BytesIO()
    torch.save(model.state_dict(), file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def unet_half(density):
    return torch.nn.Sequential(
        layers.SubmanifoldConv2d(4, 6, 3),
        layers.BatchNorm(6),
        layers.ReLU(),
        layers.Conv2d(6, 6, 2, stride=2),
        layers.Dropout(0.1),
        layers.ConvTranspose2d(6, 6, 2, stride=2),
        layers.MaxPool(2),
        layers.Upsample(2),
        layers.AvgPool(2, stored=True),
        layers.OnValues(layers.Linear(6, 8, density=density)),
    )


@pytest.mark.parametrize("density", [0, 0.5, 0.9])
@pytest.mark.parametrize("assign", [False, True])
def test_state_dict_round_trips_into_another_pattern(x, density, assign):
    source, target = unet_half(0.5), unet_half(density)
    source(x)
    parameters, earlier = list(target.parameters()), target(x).values.sum()
    earlier.backward()
    target.load_state_dict(saved(source), assign=assign)
    assert assign or all(p is q for p, q in zip(parameters, target.parameters(), strict=True))
    found = []
    for model in source, target, copy.deepcopy(target):
        y = model.eval()(x).values
        model.zero_grad()
        y.sum().backward()
        found.append([y, *(p.grad for p in model.parameters())])
    torch.testing.assert_close(found[1:], [found[0]] * 2, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda state: state.update(shape=torch.tensor([4, 5])), r"\(4, 5\).*\(4, 6\)"),
        (lambda state: state["indices"].fill_(6), r"indices\[0\] is 6"),
        (lambda state: state.update(values=state["values"][1:]), "11"),
        (lambda state: state.pop("indptr"), "indptr"),
    ],
)
def test_a_bad_state_dict_changes_nothing(change, words):
    layer, state = layers.Linear(6, 4, density=0.5), saved(layers.Linear(6, 4, density=0.5))
    before = saved(layer)
    change(state)
    with pytest.raises(RuntimeError, match=words):
        layer.load_state_dict(state, strict=False)
    torch.testing.assert_close(saved(layer), before)


@pytest.mark.parametrize("assign", [False, True])
def test_a_linear_layer_built_without_memory(x, assign):
    source = layers.Linear(4, 8, density=0.5)
    with torch.device("meta"):
        implicit = layers.Linear(4, 8)
    for layer in implicit, layers.Linear(4, 8, density=0.5, device="meta"):
        assert layer.values.is_meta
        layer = layer if assign else layer.to_empty(device="cpu")
        layer.load_state_dict(saved(source), assign=assign)
        torch.testing.assert_close(layer.to("cpu")(x.values), source(x.values))


def through_buffers(target, source):
    """What `DistributedDataParallel` does."""
    for pair in zip(*([*m.parameters(), *m.buffers()] for m in (target, source)), strict=True):
        pair[0].detach().copy_(pair[1])
    return target


def through_state(target, source, view=torch.detach):
    for key, own in target.state_dict().items():
        view(own).copy_(source.state_dict()[key])
    return target


def through_average(target, source):
    average = torch.optim.swa_utils.AveragedModel(target)
    average.update_parameters(source)
    return average


TRANSFERS = {
    "buffers": through_buffers,
    "state": through_state,
    "data": lambda target, source: through_state(target, source, lambda x: x.data),
    "average": through_average,
    "call": lambda target, source: functools.partial(
        torch.func.functional_call, target, saved(source), strict=True
    ),
}


@pytest.mark.parametrize("inference", [False, True])
@pytest.mark.parametrize("transfer", TRANSFERS)
def test_the_pattern_of_a_linear_layer_follows_its_values(x, transfer, inference):
    source, target = (layers.Linear(4, 80, density=0.5) for _ in range(2))
    before = target(x.values)
    with torch.inference_mode(inference):
        target = copy.deepcopy(target)
        assert list(target.state_dict()) == ["values", "bias", "shape", "indptr", "indices"]
        assert torch.equal(TRANSFERS[transfer](target, source)(x.values), source(x.values))
        if transfer in ("average", "call"):
            assert torch.equal(target(x.values), before)


@pytest.mark.parametrize("shape", [(500, 40), (20_000, 1)])
def test_a_moving_average_of_all_state_keeps_the_pattern(x, shape):
    source = layers.Linear(*shape, density=0.5)
    average, pattern = copy.deepcopy(source), source.pattern
    for _ in range(20):
        for own, theirs in zip(average.buffers(), source.buffers(), strict=True):
            own.copy_(0.9 * own + 0.1 * theirs)
    assert not torch.equal(average.indices, source.indices)
    torch.testing.assert_close(saved(average), saved(source))
    assert average.pattern == pattern


@pytest.mark.parametrize(
    ("indices", "error", "words"),
    [
        ([1, 9], ValueError, r"indices\[1\] is 9"),
        ([3, 1], ValueError, "must increase"),
        ([0, 3], RuntimeError, "another pattern or with a rounded average"),
    ],
)
def test_doubtful_buffers_are_refused_until_a_state_is_loaded(indices, error, words):
    layer = layers.Linear.from_weight([[0, 1.0, 0, 2]])
    state = saved(layer)
    layer.indices.copy_(torch.tensor(indices))
    with pytest.raises(error, match=words):
        layer(torch.ones(4).double())
    layer.load_state_dict(state)
    assert layer.pattern.indices.tolist() == [1, 3]


def test_casting_or_emptying_a_linear_layer_keeps_its_pattern():
    layer = layers.Linear(4, 8, density=0.5)
    pattern = layer.pattern
    assert layer.type(torch.float16).to("meta").to_empty(device="cpu").pattern is pattern
    np.testing.assert_array_equal(layer.indices.numpy(), pattern.indices, strict=True)


@pytest.mark.parametrize("channels", [(), (4,), (4, 4), (3, 4)])
def test_the_batch_norm_layer_agrees_with_the_function(channels):
    a = sparsa.random((9, 9, *channels), 0.4, sparse_ndim=2, rng=0, dtype=torch.float32)
    layer = layers.BatchNorm(math.prod(channels))
    torch.testing.assert_close(layer(a).values, nn.batch_norm(a).values)
    assert list(layer[:1]) == [layer[0]]
    with pytest.raises(ValueError, match=r"num_features is 2, but x has dense_shape"):
        layers.BatchNorm(2)(a)


def test_batch_norm_stands_for_the_dense_layer_and_can_be_synchronised(x):
    oracle, layer = torch.nn.BatchNorm1d(4, momentum=0.5), layers.BatchNorm(4)
    oracle(x.values + 3)
    layer.load_state_dict(saved(oracle))
    layer.momentum = 0.5
    model = torch.nn.SyncBatchNorm.convert_sync_batchnorm(torch.nn.Sequential(layer))
    assert any(isinstance(part, torch.nn.SyncBatchNorm) for part in model.modules())
    torch.testing.assert_close(model(x).values, oracle(x.values))
    torch.testing.assert_close(layer.running_mean, oracle.running_mean)


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("kind", ["Conv", "ConvTranspose", "SubmanifoldConv"])
def test_convolutions_load_the_weights_of_dense_layers(kind, rank):
    options = {"dilation": 2, "groups": 2, "dtype": torch.float64}
    steps = {"stride": 2, "padding": 1} | ({"output_padding": 1} if "Transpose" in kind else {})
    own, theirs = ({}, {"padding": 2}) if "Submanifold" in kind else (steps, steps)
    layer = getattr(layers, f"{kind}{rank}d")(4, 6, 3, **options, **own)
    oracle = getattr(torch.nn, f"{kind.removeprefix('Submanifold')}{rank}d")
    oracle = oracle(4, 6, 3, **options, **theirs)
    layer.load_state_dict(saved(oracle))
    a = make(np.random.default_rng(0), (2, *[6] * rank, 4), sparse_ndim=rank + 1)
    result, expected = layer(a), oracle(torch.tensor(dense(a)).movedim(-1, 1)).movedim(1, -1)
    assert result.shape == expected.shape
    torch.testing.assert_close(result.values, expected[tuple(torch.tensor(result.coords))])


def test_under_torch_compile(x):
    model = unet_half(0.5).eval()
    compiled = torch.compile(model, backend="aot_eager")
    ys = [m(x).values for m in (compiled, model)]
    torch.testing.assert_close(
        *([y, *torch.autograd.grad(y.sum(), model.parameters())] for y in ys)
    )


def test_no_framework_is_imported_until_it_is_used():
    run("""
        import sys, sparsa
        sparsa.nn.prune_magnitude([1, 2], 0.5)
        assert not {"torch", "jax"} & sys.modules.keys()
        assert sparsa.torch.Linear and "jax" not in sys.modules
    """)


A = sparsa.eye(3, 4)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: nn.normalize(A, np.ones(3), 1), ValueError, r"mean has shape \(3,\).*\(3, 4\)"),
        (lambda: nn.normalize(A, 0, 1, 1j), TypeError, "scale is complex"),
        (lambda: nn.normalize(A + 1, 0, 1), ValueError, "fill value"),
        (lambda: nn.batch_norm(A, eps=-1), ValueError, "eps is -1"),
        (lambda: nn.dropout(A, 1.5), ValueError, "p is 1.5"),
        (lambda: nn.dropout(A + 1), ValueError, "fill value"),
        (lambda: nn.prune_magnitude(np.ones(4), 90), ValueError, "sparsity is 90"),
        (lambda: nn.prune_magnitude(A, 0.5), TypeError, "to_dense"),
        (lambda: nn.prune_n_m(np.ones(4), 4, 2), ValueError, "n is 4 and m is 2"),
        (lambda: nn.prune_n_m(np.ones(6), 2, 4), ValueError, "multiple of m=4"),
        (lambda: nn.prune_blocks(np.ones((4, 6)), 4, 0.5), ValueError, r"\(4, 4\).*\(4, 6\)"),
        (lambda: nn.linear(np.ones((2, 3)), A), ValueError, r"\(2, 3\).*\(3, 4\)"),
        (lambda: nn.linear(np.ones(4), A, np.ones(4)), ValueError, r"\(4,\).*\(3, 4\)"),
        (lambda: layers.Linear.from_weight(A + 1), ValueError, "fill 0"),
        (lambda: layers.Linear.from_weight(A, np.ones(4)), ValueError, r"\(4,\).*\(3, 4\)"),
        (lambda: layers.Linear.from_weight([[1, 2]]), TypeError, "floats"),
        (lambda: layers.Conv2d(1, 1, 3, padding_mode="reflect"), ValueError, "sparsa.pad"),
        (lambda: layers.SubmanifoldConv2d(1, 1, 3, stride=2), TypeError, "argument 'stride'"),
        (lambda: layers.ReLU()(A - 1), ValueError, "ReLU: the fill value"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call()
