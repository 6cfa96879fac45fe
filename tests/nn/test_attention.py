"""`sparsa.nn.attention`, against dense attention and its gradients."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import sparsa
from sparsa.nn import attention, causal_mask, global_mask, sliding_mask

WIDTH, VALUE_WIDTH = 3, 4  # each further pair of widths compiles anew


def dense_attention(q, k, v, selected, bias=0.0, scale=None):
    scores = q @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale) + bias
    scores = torch.where(torch.as_tensor(selected), scores, -np.inf)
    seen = (scores > -np.inf).any(-1, keepdim=True)
    return (torch.softmax(torch.where(seen, scores, 0), -1) * seen) @ v


def leaves(*shapes, dtype=torch.float64):
    rng = np.random.default_rng(1)
    return [torch.tensor(rng.normal(size=shape)).to(dtype).requires_grad_() for shape in shapes]


def with_gradients(out, inputs):
    weights = torch.tensor(np.random.default_rng(2).normal(size=out.shape)).bfloat16()
    return out, *torch.autograd.grad(out, inputs, weights.to(out.dtype), materialize_grads=True)


def assert_matches(found, expected, tolerance=1e-11):
    for x, y in zip(found, expected, strict=True):
        assert x.shape == y.shape
        assert_allclose(x.detach().double(), y.detach(), rtol=tolerance, atol=tolerance)


def selection(shape, density=0.5, seed=0):
    return np.random.default_rng(seed).random(shape) < density


def narrowed(data, shape, least_rank=0):
    """A shape that broadcasts to `shape`."""
    shape = shape[data.draw(st.integers(0, len(shape) - least_rank)) :]
    return tuple(n if data.draw(st.integers(0, 3)) else 1 for n in shape)


@settings(max_examples=150)
@given(st.data(), st.lists(st.sampled_from([2, 3, 1, 2, 3, 0]), min_size=2, max_size=5))
def test_any_broadcast_of_operands_mask_and_bias(data, lengths):
    *leading, rows, columns = scores = tuple(lengths)
    shapes = [(*leading, rows, WIDTH)]
    shapes += [(*narrowed(data, tuple(leading)), columns, n) for n in (WIDTH, VALUE_WIDTH)]
    q, k, v, bias = inputs = leaves(*shapes, narrowed(data, scores, 1))
    selected = selection(narrowed(data, scores, 1), 0.7, data.draw(st.integers(0, 9)))
    mask = data.draw(
        st.sampled_from(
            [
                sparsa.from_dense(selected),
                sparsa.from_dense(selected).pattern,
                sparsa.from_dense(selected * 7.0),
                sparsa.from_dense(selected, sparse_ndim=1),
                sparsa.from_dense(selected + 1.0) > 1,
            ]
        )
    )
    stored = sparsa.from_dense(np.ones(bias.shape)).with_values(bias.reshape(-1))
    given_bias = data.draw(st.sampled_from([None, bias, stored]))
    found = attention(q, k, v, mask, bias=given_bias, scale=0.7)
    expected = dense_attention(q, k, v, selected, bias * (given_bias is not None), 0.7)
    assert_matches(with_gradients(found, inputs), with_gradients(expected, inputs))


@pytest.mark.parametrize("mask_shape", [(5, 6), (2, 1, 5, 6)])
@pytest.mark.parametrize("heads", [(), (3,)])
def test_first_and_second_gradients_with_a_bias_on_the_entries(mask_shape, heads):
    selected = selection(mask_shape, 0.4)
    selected[..., 2, :] = False
    mask = sparsa.from_dense(selected)
    shapes = (2, 3, 5, WIDTH), (2, 3, 6, WIDTH), (2, 3, 6, VALUE_WIDTH), (mask.nnz, *heads)
    q, k, v, bias = inputs = leaves(*shapes)

    def attend(q, k, v, bias):
        return attention(q, k, v, mask, bias=mask.with_values(bias))

    full = torch.zeros(mask_shape + heads, dtype=bias.dtype)
    full[torch.tensor(selected)] = bias
    full = full.movedim(-1, -3).reshape(-1, 3, 5, 6) if heads else full
    assert_matches([attend(*inputs)], [dense_attention(q, k, v, selected, full)])
    assert torch.autograd.gradcheck(attend, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(attend, inputs, fast_mode=True)


def test_second_gradients_without_a_bias_and_with_false_entries():
    inputs = leaves((4, WIDTH), (4, WIDTH), (4, VALUE_WIDTH))
    for mask in causal_mask(4), sparsa.from_dense(selection((4, 4)) + 1.0) > 1:
        assert torch.autograd.gradgradcheck(lambda *x, mask=mask: attention(*x, mask), inputs)


@pytest.mark.parametrize(
    ("dtype", "widths", "tolerance"),
    [
        (torch.float32, (64, 23), 2e-5),
        (torch.float64, (301, 1), 1e-11),
        (torch.bfloat16, (20, 20), 2**-8),
        (torch.float16, (8, 8), 2**-10),
    ],
)
def test_long_and_short_rows_on_several_threads(dtype, widths, tolerance, several_threads):
    n, (width, value_width) = 500, widths
    mask = sliding_mask(n, 3) | global_mask(n, [7]) | sparsa.from_dense(selection((n, n), 0.1))
    inputs = leaves((2, 3, n, width), (2, 3, n, width), (2, 3, n, value_width), dtype=dtype)
    inputs += leaves((3, n, n), dtype=dtype)
    first, again = (
        with_gradients(attention(*inputs[:3], mask, bias=inputs[3]), inputs) for _ in range(2)
    )
    assert all(x.dtype == dtype and torch.equal(x, y) for x, y in zip(first, again, strict=True))
    q, k, v, bias = exact = [x.detach().double().requires_grad_() for x in inputs]
    expected = with_gradients(dense_attention(q, k, v, mask.to_dense(), bias), exact)
    assert_matches(first, expected, tolerance)


def test_a_global_token_of_a_very_long_sequence_is_accurate():
    n = 300_000
    q, v = torch.zeros(n, 8, requires_grad=True), torch.ones(n, 8, requires_grad=True)
    out = attention(q, q, v, global_mask(n, [0]))
    (out * 0.1).sum().backward()
    assert_allclose(out.detach(), 1, rtol=1e-4)
    assert_allclose(v.grad[0], 0.1 * n, rtol=1e-4)


def test_what_is_masked_out_never_reaches_a_result():
    """Padding may hold anything, whether the mask lacks it, stores False, or the bias hides it."""
    real = np.arange(5) < 3
    selected = real[:, None] & real
    everything = sparsa.from_dense(np.ones((5, 5)))
    inputs = leaves((5, WIDTH), (5, WIDTH), (5, VALUE_WIDTH))
    expected = with_gradients(dense_attention(*inputs, selected), inputs)
    for x in inputs:
        x.data[3], x.data[4] = np.nan, np.inf
    for mask, bias in [
        (sparsa.from_dense(selected), None),
        (everything.with_values(selected.ravel()), None),
        (everything.with_values(torch.tensor(selected.ravel())), np.where(selected, 0, np.nan)),
        (everything, np.where(selected, 0, -np.inf)),
    ]:
        assert_matches(with_gradients(attention(*inputs, mask, bias=bias), inputs), expected)
        with torch.autograd.forward_ad.dual_level():
            duals = [torch.autograd.forward_ad.make_dual(x, x.detach()) for x in inputs]
            out = torch.autograd.forward_ad.unpack_dual(attention(*duals, mask, bias=bias))
            torch.testing.assert_close(out.primal, expected[0])
            assert out.tangent.isfinite().all()


def test_numpy_values():
    q, k, v = (x.detach() for x in leaves((2, 6, WIDTH), (2, 6, WIDTH), (2, 6, VALUE_WIDTH)))
    mask = causal_mask(6)
    for scale in None, 1e12, -1, 0:
        found = attention(q.numpy(), k.numpy(), v.numpy(), mask.mT, scale=scale)
        assert type(found) is np.ndarray
        assert_allclose(found, dense_attention(q, k, v, mask.to_dense().T, scale=scale))
    assert_array_equal(attention([[1], [2]], [[0], [0]], [[2], [5]], mask[:2, :2]), [[2], [3.5]])
    nothing = np.empty((2, 0))
    assert_array_equal(attention(nothing, nothing, [[2.0], [5]], mask[:2, :2]), [[2], [3.5]])
    assert attention(q[0].numpy(), k[0].numpy(), np.empty((6, 0)), mask).shape == (6, 0)
    half = np.ones((6, 20), ml_dtypes.bfloat16)
    assert attention(half, half, half, mask, bias=np.zeros(6)).dtype == half.dtype


def test_autocast_and_compile():
    inputs = leaves((9, 20), (9, 20), (9, 20), (9, 9), dtype=torch.float32)
    mask = causal_mask(9)

    def attend(q, k, v, bias):
        return attention(q * 1, k, v, mask, bias=bias) * 1

    q, k, v, bias = inputs
    expected = with_gradients(dense_attention(q, k, v, mask.to_dense(), bias), inputs)
    with torch.autocast("cpu", torch.bfloat16):
        out = attend(q.bfloat16(), k, v, bias)
    assert out.dtype == torch.bfloat16
    assert_matches(with_gradients(out, inputs), expected, 0.05)
    compiled = torch.compile(attend, backend="aot_eager")
    assert_matches(with_gradients(compiled(*inputs), inputs), expected, 1e-5)


def test_jax_transformations():
    import jax

    selected = selection((5, 5), 0.6)
    full = sparsa.from_dense(np.ones((5, 5)))
    inputs = leaves((2, 5, WIDTH), (2, 5, WIDTH), (2, 5, VALUE_WIDTH), (25,))
    loss = (dense_attention(*inputs[:3], selected, inputs[3].reshape(5, 5)) ** 2).sum()
    expected = torch.autograd.grad(loss, inputs, create_graph=True)
    second = torch.autograd.grad((expected[0] ** 2).sum(), inputs)

    def batch_loss(q, k, v, bias, selects):
        def attend(q, k, v):
            return attention(q, k, v, full.with_values(selects), bias=full.with_values(bias))

        return (jax.vmap(attend)(q, k, v) ** 2).sum()

    given = [jax.numpy.asarray(x.detach().float().numpy()) for x in inputs] + [selected.ravel()]
    gradient = jax.grad(batch_loss, range(4))
    curvature = jax.grad(lambda *x: (gradient(*x)[0] ** 2).sum(), range(4))
    for function, wanted in [
        (gradient, expected),
        (jax.jit(gradient), expected),
        (curvature, second),
    ]:
        assert_matches([torch.tensor(np.array(x)) for x in function(*given)], wanted, 1e-4)
    with pytest.raises(TypeError, match="attention: cannot mix PyTorch and JAX"):
        attention(inputs[0], *given[1:3], full)


def test_memory_follows_entries(peak_bytes):
    n = 20_000
    mask, inputs = sliding_mask(n, 20), leaves(*[(2, n, 64)] * 3, dtype=torch.float32)

    def step():
        attention(*inputs, mask).sum().backward()

    step()
    assert peak_bytes(step) < 2 * sum(x.nbytes for x in inputs) + 16 * mask.nnz


X = np.zeros((2, 4, 3))
MASK = sparsa.coo([[0], [0]], [True], (4, 4))


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"k": X[..., :2]}, ValueError, r"q of shape \(2, 4, 3\) and k of shape \(2, 4, 2\)"),
        ({"v": X[:, :3]}, ValueError, r"k of shape \(2, 4, 3\) and v of shape \(2, 3, 3\)"),
        ({"v": np.zeros((3, 4, 3))}, ValueError, r"v of shape \(3, 4, 3\), leading axes"),
        ({"q": X[0, 0]}, ValueError, r"q of shape \(3,\)"),
        ({"v": X.astype("f")}, TypeError, "q has dtype float64, but v has dtype float32"),
        ({"k": X * 1j}, TypeError, "k has dtype complex128"),
        ({"q": MASK}, TypeError, "q is sparse"),
        ({"mask": MASK[:3]}, ValueError, r"mask of shape \(3, 4\) .* to \(2, 4, 4\)"),
        ({"mask": MASK[None, None]}, ValueError, r"mask of shape \(1, 1, 4, 4\)"),
        ({"mask": ~MASK}, ValueError, "fill value is True"),
        ({"mask": np.ones((4, 4), bool)}, TypeError, "from_dense"),
        ({"bias": np.zeros(5)}, ValueError, r"bias of shape \(5,\) .* to \(2, 4, 4\)"),
        ({"bias": MASK.with_values(np.zeros((1, 3)))}, ValueError, "needs 3 heads"),
        ({"bias": MASK}, TypeError, "booleans belong in the mask"),
        ({"scale": torch.ones(())}, TypeError, "multiply q"),
    ],
)
def test_bad_arguments(changes, error, words):
    with pytest.raises(error, match=words):
        attention(**{"q": X, "k": X, "v": X, "mask": MASK, **changes})


@pytest.mark.parametrize("library", [np.asarray, torch.tensor, jnp.asarray])
@pytest.mark.parametrize("dtype", ["?", "u1", "i4", "f4", "c8"])
def test_a_stored_zero_in_the_mask_deselects(library, dtype):
    mask = sparsa.nn.sliding_mask(3, 2) & np.array([1, 1, 0])
    mask = mask.with_values(library(mask.values.astype(dtype)))
    q, v = library(np.zeros((3, 2), "f4")), library(np.array([[1], [1], [100]], "f4"))
    assert sparsa.nn.attention(q, q, v, mask).tolist() == [[1]] * 3


@pytest.mark.parametrize("dropped", [-np.inf, -1e9, np.inf])
def test_an_additive_mask_is_refused(dropped):
    q, additive = np.zeros((2, 2), "f4"), np.array([[0, dropped], [0, 0]], "f4")
    for mask in (
        additive,
        sparsa.from_dense(additive),
        sparsa.from_dense(torch.tensor(additive)),
        sparsa.from_dense(additive, fill_value=dropped),
    ):
        with pytest.raises((TypeError, ValueError), match="bias="):
            sparsa.nn.attention(q, q, q, mask)


def test_a_traced_mask_is_read_and_checked_when_it_runs():
    q, v = jnp.zeros((2, 2)), jnp.array([[1.0], [3.0]])
    attend = jax.jit(lambda mask: sparsa.nn.attention(q, q, v, mask))
    full = sparsa.from_dense(jnp.ones((2, 2)))
    assert attend(full.with_values(jnp.array([1.0, 0, 2, 5]))).tolist() == [[1], [2]]
    with pytest.raises(Exception, match="bias="):
        attend(full.with_values(jnp.array([0, -np.inf, 0, 0]))).block_until_ready()
