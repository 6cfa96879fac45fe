"""Any split, fill, dtype and empty axis gives what the CPU back end gives."""

import numpy as np
import pytest
from devices import assert_as_on_cpu
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from keys import random_key
from oracle import DTYPES, arrays, broadcastable, generators, make, shapes, small_numbers, tensors

import sparsa
from sparsa import nn
from sparsa.dense.devices import EMULATED

# The interpreter takes milliseconds for each step of a kernel.
few = settings(max_examples=settings.default.max_examples // (5 if EMULATED else 2))
REAL = [np.dtype("f8")]


@few
@given(st.data(), shapes(), st.sampled_from([np.add, np.multiply, np.maximum]))
def test_elementwise(data, shape, ufunc):
    a, b = (
        data.draw(tensors(s, REAL, True, True)) for s in (shape, data.draw(broadcastable(shape)))
    )
    assert_as_on_cpu(ufunc, a, b)


@few
@given(
    st.data(), tensors(fills=True), st.sampled_from(["sum", "prod", "max", "min", "any", "argmax"])
)
def test_reductions(data, a, name):
    axis = data.draw(st.sampled_from([*range(a.ndim), None]))
    if a.size or name in ("sum", "prod", "any"):
        stored = data.draw(st.booleans())
        dense = name != "argmax" or a.dtype.kind != "c"
        function = getattr(sparsa, name) if dense else sparsa.max
        assert_as_on_cpu(lambda a: function(a, axis, keepdims=True, stored=stored), a)


@few
@given(st.data(), tensors(fills=True))
def test_indexing_and_assignment(data, a):
    key = random_key(data.draw(generators()), a.shape)

    try:
        a[key]
    except IndexError:
        reject()

    def assigned(a):
        a = a.copy()
        a[key] = 1
        return a

    assert_as_on_cpu(lambda a: sparsa.expand_dims(a[key], 0) if np.ndim(a[key]) else a, a)
    assert_as_on_cpu(assigned, a)


@few
@given(st.data(), shapes(2, 3), st.sampled_from([0, 1, 3]))
def test_products(data, shape, width):
    a, inner = data.draw(tensors(shape, REAL, special=True)), (shape[-1], width)
    b = data.draw(tensors(inner, REAL) | arrays(inner, REAL, special=True))
    assert_as_on_cpu(sparsa.matmul, a, b)


@few
@given(st.data(), shapes(2, 3))
def test_shapes_and_softmax(data, shape):
    a = data.draw(tensors(shape, REAL, special=True))
    axis = data.draw(st.integers(0, a.ndim - 1))
    assert_as_on_cpu(lambda a: sparsa.softmax(a, axis), a)
    assert_as_on_cpu(lambda a: sparsa.tril(sparsa.concatenate([a, a], axis).T, 1), a)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype):
    rng = np.random.default_rng(0)
    a, x = make(rng, (4, 7), dtype, density=0.7), small_numbers(rng, (7, 3), dtype)
    for function in (
        lambda a, x: a @ x,
        lambda a, x: a @ a.mT,
        lambda a, x: sparsa.matmul(x[:4], x.T, mask=a.pattern),
        lambda a, x: a.sum(0),
        lambda a, x: a.max(1),
        lambda a, x: a[:2].prod(0, stored=True),
        lambda a, x: a.mT[1:],
    ):
        assert_as_on_cpu(function, a, x)
    if dtype.name in ("float16", "bfloat16", "float32"):
        y = make(rng, (7, 7), dtype)
        assert_as_on_cpu(lambda y: sparsa.softmax_grad(sparsa.softmax(y), y), y)
        assert_as_on_cpu(lambda y, x: nn.attention(x, x, x, abs(y)), y, x)
        assert_as_on_cpu(lambda y, x: nn.aggregate(y, x, "max"), y, x)


def test_indices_of_64_bits():
    n = 2**40
    a = sparsa.coo([[0, 0, n - 1, 7], [5, n - 1, 7, 0]], [1.0, 2.0, 3.0, 4.0], (n, n))
    wide, moved = a[:8], a.to_device("cuda")
    for function in (
        lambda a: a @ a,
        lambda a: a + a.mT,
        lambda a: sparsa.softmax(a, 0),
        lambda a: a[:8] * wide.with_values(a[:8].values).max(),
    ):
        found, due = function(moved), function(a)
        assert found.coords.tolist() == due.coords.tolist()
        np.testing.assert_allclose(found.values.tolist(), due.values)
