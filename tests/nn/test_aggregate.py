"""`sparsa.nn.aggregate`, against the dense array of all terms."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from structures import results_of

import sparsa
from sparsa.nn import aggregate, aggregation, edge_scores

REDUCTIONS = ["sum", "mean", "max", "min"]


def dense_aggregate(a, x, reduce):
    stored = a.with_values(np.ones(a.nnz, bool)).to_dense()[..., None, None]
    weights = a.to_dense()
    if not a.dense_shape:
        weights, x = weights[..., None], x[..., None, :]
    terms, axis = weights[..., None] * x[..., None, :, :, :], -3
    counts = stored.sum(axis)
    if reduce in ("sum", "mean"):
        out = terms.sum(axis, dtype=terms.dtype, where=stored)
        out = out / np.maximum(counts, 1) if reduce == "mean" else out
    else:
        end = (
            (-99 if reduce == "max" else 99)
            if x.dtype.kind == "i"
            else np.inf * (reduce == "min" or -1)
        )
        out = np.where(counts, getattr(terms, reduce)(axis, where=stored, initial=end), 0)
    return out if a.dense_shape else out[..., 0, :]


def graph(shape, heads=(), density=0.5, seed=0):
    rng = np.random.default_rng(seed)
    edges = sparsa.from_dense(rng.random(shape) < density)
    return edges.with_values(rng.normal(size=(edges.nnz, *heads)))


def features(*shape):
    return np.random.default_rng(1).normal(size=shape)


lengths = st.sampled_from([2, 3, 1, 2, 3, 0])


@settings(max_examples=150)
@given(st.data(), st.lists(lengths, max_size=2), lengths, lengths, st.sampled_from(REDUCTIONS))
def test_any_broadcast_of_batches_and_heads(data, batch, rows, columns, reduce):
    def narrowed(shape, droppable=True):
        shape = shape[data.draw(st.integers(0, len(shape) * droppable)) :]
        return tuple(n if data.draw(st.integers(0, 2)) else 1 for n in shape)

    heads = data.draw(st.sampled_from([(), (), (2,), (2,), (0,)]))
    if data.draw(st.booleans()) or heads:
        a = graph((*narrowed(batch), rows, columns), narrowed(heads, False))
    else:
        a = graph((*narrowed(batch), columns, rows)).mT
    x = features(*narrowed(batch), columns, *narrowed(heads, False), data.draw(st.integers(0, 1)))
    found, expected = aggregate(a, x, reduce), dense_aggregate(a, x, reduce)
    assert_allclose(found, expected, atol=1e-13, strict=True)
    tensor = aggregate(a, torch.tensor(x), reduce)
    assert_allclose(tensor.numpy(), expected, atol=1e-13, strict=True)


@pytest.mark.parametrize(
    ("heads", "width", "dtype", "tolerance"),
    [
        (8, 8, torch.float32, 1e-5),
        (3, 7, torch.float32, 1e-5),
        (19, 1, torch.float32, 1e-5),
        (5, 23, torch.float64, 1e-12),
        (2, 150, torch.float32, 2e-5),
        (4, 5, torch.bfloat16, 2**-8),
        (2, 3, torch.complex128, 1e-12),
    ],
)
def test_heads_of_any_width(heads, width, dtype, tolerance, several_threads):
    a = graph((70, 60), (heads,), 0.3)
    phase = 1 + 2j if dtype.is_complex else 1
    given = a.values * phase, features(60, heads, width) / phase, features(70, heads, width) * phase
    values, x, g = (torch.tensor(z).to(dtype).requires_grad_() for z in given)
    out = aggregate(a.with_values(values), x)
    found = out, *torch.autograd.grad(out, (values, x), g)
    values, x, g = (z.to(torch.promote_types(dtype, torch.float64)) for z in (values, x, g))
    rows, columns = torch.tensor(a.coords)
    out = torch.zeros_like(g).index_add(0, rows, values[..., None] * x[columns])
    for ours, expected in zip(found, (out, *torch.autograd.grad(out, (values, x), g)), strict=True):
        assert ours.dtype == dtype
        torch.testing.assert_close(ours.to(g.dtype), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("heads", [(), (2,)])
def test_first_and_second_gradients(reduce, heads):
    a = graph((2, 5, 4), heads, 0.35)
    x = features(2, 4 if heads else 5, *heads, 3)
    inputs = [torch.tensor(z, requires_grad=True) for z in (a.values, x)]

    def combine(values, x):
        return aggregate(a.with_values(values) if heads else a.with_values(values).mT, x, reduce)

    assert torch.autograd.gradcheck(combine, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(combine, inputs, fast_mode=True)


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_jax_transformations(reduce):
    import jax

    a = graph((6, 5), (3,), 0.3)
    given = a.values.astype("f"), features(2, 5, 3, 7).astype("f")
    values, x = inputs = [torch.tensor(z, requires_grad=True) for z in given]
    expected = torch.autograd.grad((aggregate(a.with_values(values), x, reduce) ** 2).sum(), inputs)

    def loss(values, x):
        return (jax.vmap(lambda x: aggregate(a.with_values(values), x, reduce))(x) ** 2).sum()

    for found, wanted in zip(jax.jit(jax.grad(loss, (0, 1)))(*given), expected, strict=True):
        assert_allclose(found, wanted, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_wide_rows_and_integers(reduce):
    a, x = graph((20, 30)), features(30, 203)
    assert_allclose(aggregate(a, x, reduce), dense_aggregate(a, x, reduce), atol=1e-13)
    a, x = (a * 2).astype(np.int16), (x * 2).astype(np.int16)
    assert_array_equal(aggregate(a, x, reduce), dense_aggregate(a, x, reduce), strict=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_gradient_of_maxima_over_several_strips(dtype):
    a = graph((30, 20), (2,), 0.3)
    rows, columns = torch.tensor(a.coords)
    # Distinct small integers, so that no term is rounded and none ties.
    ranks = np.argsort(features(20, 2, 37), axis=0)
    values, x = inputs = [
        torch.tensor(z, dtype=dtype, requires_grad=True) for z in (np.sign(a.values) * 2, ranks + 1)
    ]
    terms = torch.full((30, 20, 2, 37), -torch.inf, dtype=dtype)
    terms = terms.index_put((rows, columns), values[..., None] * x[columns])
    expected = torch.autograd.grad(terms.max(1).values.sum(), inputs)
    found = torch.autograd.grad(aggregate(a.with_values(values), x, "max").sum(), inputs)
    torch.testing.assert_close(found, expected)


def test_only_edges_take_part():
    a = sparsa.coo([[1, 1, 1, 2], [1, 2, 3, 0]], [1.0, 1.0, -1.0, 1.0], (3, 4))
    x = np.array([[np.nan], [-2.0], [-4.0], [np.inf]])
    for reduce, expected in zip(REDUCTIONS, [-6, -3, -2, -4], strict=True):
        for edges in a > 0, (a > 0).prune().pattern:
            assert_array_equal(aggregate(edges, x, reduce), [[0], [expected], [np.nan]])
            assert_array_equal(
                aggregate(edges, torch.tensor(x), reduce), [[0], [expected], [np.nan]]
            )
    assert np.isnan(aggregate(a, x[[1, 2, 0, 1]], "max")[1])


def test_the_lowest_source_wins_a_tie():
    x = torch.tensor([[0.0], [5.0], [5.0]], dtype=torch.float64, requires_grad=True)
    aggregate(sparsa.from_dense(np.ones((1, 3))), x, "max").sum().backward()
    assert x.grad.ravel().tolist() == [0, 1, 0]


def test_a_hub_is_summed_accurately():
    n = 300_000
    hub = sparsa.csr([0, 0, n], np.arange(n), np.full((n, 8), 0.1, "f"), (2, n, 8))
    assert_allclose(aggregate(hub, np.ones((n, 8, 8), "f"))[:, 3, 5], [0, n / 10], rtol=1e-4)
    hub = hub.with_values(np.full(n, 100, np.float16))
    assert_array_equal(aggregate(hub, np.full((n, 1), 3, np.float16), "mean"), [[0], [300]])


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_no_array_of_edges_by_features(reduce, peak_bytes):
    a = graph((300, 300), (8,), 0.9)
    given = a.values, features(300, 8, 8)
    values, x = (torch.tensor(z, dtype=torch.float32, requires_grad=True) for z in given)

    def step():
        aggregate(a.with_values(values), x, reduce).sum().backward()

    step()
    assert peak_bytes(step) < 2 * values.nbytes
    with torch.profiler.profile(profile_memory=True) as profile:
        step()
    assert max(event.self_cpu_memory_usage for event in profile.events()) < 2 * values.nbytes


@pytest.mark.parametrize("heads", [2, 8, 19])
@pytest.mark.parametrize("axis", [0, 1])
def test_softmax_over_the_edges_of_each_head(heads, axis):
    a = graph((30, 20), (heads,), 0.2)
    a.values[::3, 0], a.values[:, 1] = -np.inf, a.values[:, 1] * 500
    weights = sparsa.softmax(a, axis).values
    for head in range(heads):
        alone = sparsa.softmax(a.with_values(a.values[:, head]), axis)
        assert_allclose(weights[:, head], alone.values, rtol=1e-13, atol=1e-300)


@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize("nodes", [1, 5])
def test_a_graph_attention_layer(batch, nodes):
    edges = graph((*batch, nodes, 4), density=0.9) > -0.5
    edges = edges.with_values(edges.values, fill_value=0)
    given = features(*batch, nodes, 3), features(4, 3) ** 2, features(*batch, 4, 3, 7)
    inputs = [torch.tensor(z, requires_grad=True) for z in given]

    def layer(targets, sources, x):
        scores = edge_scores(edges, targets, sources).map(torch.nn.LeakyReLU(0.2))
        return aggregate(sparsa.softmax(scores, axis=-2), x)

    scores = given[0][..., None, :] + given[1]
    weights = np.exp(np.maximum(scores, 0.2 * scores)) * edges.to_dense()[..., None]
    weights /= weights.sum(-2, keepdims=True).clip(1e-300)
    assert_allclose(layer(*inputs).detach(), np.einsum("...ijh,...jhf->...ihf", weights, given[2]))
    assert torch.autograd.gradcheck(layer, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(layer, inputs, fast_mode=True)


@pytest.mark.parametrize(
    "shapes", [[(2,), (3,)], [(3, 1), (2, 1)], [(2, 1), (3, 2)], [(5, 2, 1), (3, 1)]]
)
@pytest.mark.parametrize("batch", [(), (4,)])
def test_node_scores_that_do_not_match(shapes, batch):
    with pytest.raises(ValueError, match=r"targets of shape .* and sources of shape .*2, 3\);"):
        edge_scores(graph((*batch, 2, 3)), *map(np.ones, shapes))


A = sparsa.coo([[0], [0]], [1.0], (2, 3))


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ((A, np.ones((3, 1)), "amax"), ValueError, "reduce is 'amax'"),
        ((A, np.ones((2, 5))), ValueError, r"a of shape \(2, 3\) and x of shape \(2, 5\)"),
        ((A, np.ones(3)), ValueError, r"must end in \(3, features\)"),
        ((A.with_values([[1, 2]]), np.ones((3, 4, 5))), ValueError, r"\(2, 3, 2\).*\(3, 4, 5\)"),
        ((graph((2, 2, 3)), np.ones((4, 3, 5))), ValueError, r"\(2, 2, 3\).*\(4, 3, 5\)"),
        ((A[0], np.ones((3, 1))), ValueError, "1 sparse axes"),
        ((A + 1, np.ones((3, 1))), ValueError, "fill value of a is 1"),
        ((A, np.ones((3, 1), "D"), "max"), TypeError, "complex128"),
        ((A.to_dense(), np.ones((3, 1))), TypeError, "from_dense"),
        ((A, A.T), TypeError, "x is sparse"),
    ],
)
def test_bad_arguments(arguments, error, words):
    with pytest.raises(error, match=words):
        aggregate(*arguments)


@pytest.mark.parametrize("view", [lambda a: a, lambda a: a.mT, lambda a: a.mT.conj()])
def test_a_single_product_gives_what_the_plan_gives(view, monkeypatch):
    a = view(sparsa.random((9, 7), 0.4, dtype=complex, rng=0))
    x = np.random.default_rng(0).random((a.shape[1], 3))
    answers = results_of(monkeypatch, aggregation, "_is_matrix_product")
    short = aggregate(a, x)
    assert answers == [True]
    monkeypatch.setattr(aggregation, "_is_matrix_product", lambda *_: False)
    assert_allclose(short, aggregate(a, x))
    assert_allclose(short, a.to_dense() @ x)
