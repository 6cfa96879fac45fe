"""Checkpoints and tracers neither change random numbers nor lose a gradient."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch.distributed._composable import checkpoint as checkpoint_by_hooks
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint

import sparsa
from sparsa import nn

EYE = sparsa.eye(200, dtype="f4")
GRAPH = sparsa.asarray(np.float32([[1, 2], [0, 3]]))


def by_hooks(function, x):
    module = torch.nn.Identity()
    module.forward = function
    return checkpoint_by_hooks(module)(x)


class Recomputing(torch.autograd.Function):
    """A checkpoint as other libraries write one."""

    @staticmethod
    def forward(ctx, function, x):
        ctx.function, ctx.x, ctx.state = function, x.detach(), torch.get_rng_state()
        return function(x)

    @staticmethod
    def backward(ctx, g):
        with torch.random.fork_rng(), torch.enable_grad():
            torch.set_rng_state(ctx.state)
            return None, *torch.autograd.grad(ctx.function(ctx.x.requires_grad_()), ctx.x, g)


CHECKPOINTS = {
    "plain": lambda function, x: checkpoint(function, x, use_reentrant=False),
    "reentrant": lambda function, x: checkpoint(function, x, use_reentrant=True),
    "by hooks": by_hooks,
}


@pytest.mark.parametrize("recompute", [*CHECKPOINTS.values(), Recomputing.apply])
@pytest.mark.parametrize("dtype", ["f4", torch.float32])
@pytest.mark.parametrize("rng", [None, 3])
def test_dropout_has_one_mask_in_both_passes(recompute, dtype, rng):
    masks = []
    for _ in range(2):
        x = torch.ones(200, requires_grad=True)
        y = recompute(lambda x: nn.dropout(EYE.astype(dtype), rng=rng) @ x, x)
        y.sum().backward()
        assert torch.equal(x.grad, y)
        masks.append(x.grad)
    assert torch.equal(*masks) == (rng is not None)


@pytest.mark.parametrize("name", CHECKPOINTS)
@pytest.mark.parametrize(
    ("dtype", "rng"), [("f4", np.random.default_rng(0)), (torch.float32, torch.Generator())]
)
def test_a_generator_that_a_checkpoint_does_not_restore_is_refused(name, dtype, rng):
    def function(x):
        return nn.dropout(EYE.astype(dtype), rng=rng) @ x

    x = torch.ones(200, requires_grad=True)
    assert set(function(x).tolist()) == {0, 2}
    with pytest.raises(RuntimeError, match="pass an integer seed"):
        CHECKPOINTS[name](function, x)


def test_numpys_dropout_leaves_pytorchs_generator_alone_outside_a_checkpoint():
    state = torch.get_rng_state()
    nn.dropout(EYE)
    assert torch.equal(state, torch.get_rng_state())


def test_pytorch_does_not_record_a_mask_as_a_constant():
    with pytest.raises(RuntimeError, match="dropout: make_fx"):
        make_fx(lambda x: x * torch.from_numpy(nn.dropout(EYE).values))(torch.ones(200))


@pytest.mark.parametrize("transform", [jax.jit, jax.checkpoint])
def test_jax_traces_dropout_of_numpys_values_only_with_a_key_or_a_seed(transform):
    def product(x, rng):
        return nn.dropout(EYE, rng=rng) @ x

    x = jnp.ones(200)
    for rng in (None, np.random.default_rng(0)):
        with pytest.raises(TypeError, match=r"jax\.random\.key"):
            transform(lambda x, rng=rng: product(x, rng))(x)
    np.testing.assert_array_equal(transform(lambda x: product(x, 3))(x), product(x, 3))
    keyed = transform(product)
    y, pullback = jax.vjp(lambda x: keyed(x, jax.random.key(0)), x)
    np.testing.assert_array_equal(pullback(x)[0], y)
    assert (y != keyed(x, jax.random.key(1))).any()


def test_jaxs_gradient_alone_traces_no_dropout():
    y, pullback = jax.vjp(lambda x: nn.dropout(EYE) @ x, jnp.ones(200))
    np.testing.assert_array_equal(pullback(jnp.ones(200))[0], y)


@pytest.mark.parametrize("reentrant", [True, False])
@pytest.mark.parametrize(
    "model",
    [
        lambda call, w, x: call(lambda w: sparsa.softmax(GRAPH.with_values(w)), w) @ x,
        lambda call, w, x: call(lambda x: (GRAPH * x).mT, x) @ x,
        lambda call, w, x: call(lambda a: a @ a, GRAPH.with_values(w.exp()).mT) @ x,
        lambda call, w, x: call(lambda a, x: a @ x, a := GRAPH.with_values(w.exp()), x) + a @ x,
        lambda call, w, x: sparsa.matmul(*call(lambda x: (GRAPH.with_values(w), x * 2), x)),
        lambda call, w, x: call(lambda a: call(np.exp, a * 2), GRAPH.with_values(w)) @ x,
        lambda call, w, x: call(lambda a, k, x: (a * x, k), GRAPH, "label", x)[0] @ x,
    ],
)
@pytest.mark.filterwarnings("ignore:None of the inputs")
def test_a_tensor_crosses_a_checkpoint_with_its_gradient(model, reentrant):
    def outcome(call):
        w, x = (torch.tensor(z, requires_grad=True) for z in ([0.1, 0.2, 0.4], [1.0, 10.0]))
        y = model(call, w, x)
        (y * y).sum().backward()
        assert w.is_leaf
        return y, w.grad, x.grad

    found = outcome(lambda *given: checkpoint(*given, use_reentrant=reentrant))
    torch.testing.assert_close(found, outcome(lambda function, *given: function(*given)))


def test_a_reentrant_checkpoint_recomputes_from_the_tensor_as_it_was():
    w = torch.tensor([1.0, 2.0, 3.0], requires_grad=True)
    a = GRAPH.with_values(w * 1)
    y = checkpoint(lambda a: (a * a).sum(), a, use_reentrant=True)
    a[1, 0] = 7
    y.backward()
    assert w.grad.tolist() == [2, 4, 6]
