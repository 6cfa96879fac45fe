"""Softmax and its gradient, with absent entries as minus infinity."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import BFLOAT16, arrays, assert_same, dense, make, shapes, stored, tensors

import sparsa


def expected_softmax(a, axis=-1):
    """In float64."""
    logits = np.where(stored(a), dense(a).astype(float), -np.inf)
    top = logits.max(axis, keepdims=True, initial=-np.inf)
    with np.errstate(invalid="ignore"):
        weights = np.exp(logits - np.where(top == -np.inf, 0, top))
        mass = weights.sum(axis, keepdims=True)
        return np.where(stored(a), weights / np.where(mass == 0, 1, mass), 0)


def rows_of(lengths, values):
    indptr = np.cumulative_sum(lengths, include_initial=True)
    indices = np.concatenate([np.arange(n) for n in lengths])
    return sparsa.csr(indptr, indices, values, (len(lengths), max(lengths)))


@st.composite
def logits(draw, **options):
    a = draw(tensors(draw(shapes(min_rank=1)), **options))
    return a, draw(st.integers(-a.ndim, a.ndim - 1))


@given(logits(dtypes=["f8", "f4", "i8", "?"], fills=True, special=True))
def test_softmax_on_any_axis_and_split(drawn):
    a, axis = drawn
    y = sparsa.softmax(a, axis)
    dtype = a.dtype if a.dtype.kind == "f" else float
    assert_same(y, expected_softmax(a, axis).astype(dtype), sparse=True)
    assert (y.pattern, y.fill_value) == (a.pattern, 0)


@given(data=st.data())
def test_gradient_for_any_kind_of_g(data):
    a, axis = data.draw(logits(dtypes=["f8"]))
    g = data.draw(tensors(a.shape, dtypes=["f8", "i8"], fills=True) | arrays(a.shape, ["f8"]))
    y = sparsa.softmax(a, axis)
    expected = dense(y) * (dense(g) - np.sum(dense(y) * dense(g), axis, keepdims=True))
    gradient = sparsa.softmax_grad(y, g, axis)
    assert_same(gradient, expected, sparse=True)
    assert gradient.pattern == y.pattern


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_gradient_matches_finite_differences(axis):
    rng = np.random.default_rng(0)
    a, g = make(rng, (3, 4, 2), sparse_ndim=2), rng.normal(size=(3, 4, 2))
    step = a.with_values(1e-6 * rng.normal(size=a.values.shape))
    change = np.sum(g * dense(sparsa.softmax(a + step, axis) - sparsa.softmax(a - step, axis))) / 2
    gradient = sparsa.softmax_grad(sparsa.softmax(a, axis), g, axis)
    assert np.sum(gradient.values * step.values) == pytest.approx(change, rel=1e-6)


@pytest.mark.parametrize("length", [1, 3, 16, 17, 100, 5000])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_special_values_stay_in_their_own_row(dtype, length):
    x = np.zeros((9, length), dtype)
    x[1], x[3, -1], x[5, length // 2], x[7, 1:] = -np.inf, np.nan, np.inf, -np.inf
    a = rows_of([length] * 9, x.ravel())
    y = sparsa.softmax(a)
    assert_same(y, expected_softmax(a).astype(dtype))
    gradient = sparsa.softmax_grad(y, np.ones_like(x)).to_dense()
    assert not y.to_dense()[1].any()
    assert not gradient[1].any()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_largest_logits_do_not_overflow(dtype):
    top = np.finfo(dtype).max
    a = rows_of([2, 2, 2], np.array([top, top, top, -top, -top, -top], dtype))
    assert sparsa.softmax(a).values.tolist() == [0.5, 0.5, 1, 0, 0.5, 0.5]


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_rows_of_every_length_far_apart_in_scale(dtype, axis):
    rng = np.random.default_rng(0)
    lengths = rng.permutation([*range(300), *rng.integers(0, 6, 3000)])
    offsets = np.repeat(rng.integers(-1000, 1000, len(lengths)), lengths)
    a = rows_of(lengths, (offsets + rng.integers(-64, 64, len(offsets)) / 16).astype(dtype))
    expected = expected_softmax(a)[tuple(a.coords)]
    y = sparsa.softmax(a) if axis else sparsa.softmax(a.T.copy(), 0).T
    np.testing.assert_allclose(y.values, expected, rtol=16 * np.finfo(dtype).eps)


def test_a_long_row_is_summed_accurately():
    x = np.random.default_rng(0).random(1_000_000, "f4")
    weights = np.exp(x.astype(float))
    y = sparsa.softmax(rows_of([len(x)], x))
    np.testing.assert_allclose(y.values, weights / weights.sum(), rtol=1e-6)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_exp_is_accurate_down_to_where_it_vanishes(dtype):
    info = np.finfo(dtype)
    x = np.linspace(0, np.log(float(info.smallest_subnormal)) - 5, 20_001).astype(dtype)
    y = sparsa.softmax(rows_of([2] * len(x), np.stack([0 * x, x], axis=1).ravel()))
    exp = np.exp(x.astype(np.longdouble))
    error = abs(y.values[1::2] - exp / (1 + exp))
    assert np.all(error <= 4 * info.eps * exp + info.smallest_subnormal)


@pytest.mark.parametrize("dtype", [np.dtype("f2"), BFLOAT16], ids=str)
def test_half_precision_accumulates_in_float32(dtype):
    rng = np.random.default_rng(0)
    a = rows_of([4000, 0, 3], rng.random(4003).astype(dtype))
    y, eps = sparsa.softmax(a), float(ml_dtypes.finfo(dtype).eps)
    assert y.dtype == dtype
    np.testing.assert_allclose(dense(y).astype(float), expected_softmax(a), rtol=eps)
    g = rng.integers(0, 4, a.shape).astype(dtype)
    weights, slopes = dense(y).astype(float), g.astype(float)
    expected = weights * (slopes - np.sum(weights * slopes, 1, keepdims=True))
    gradient = sparsa.softmax_grad(y, g)
    assert gradient.dtype == dtype
    np.testing.assert_allclose(dense(gradient).astype(float), expected, rtol=eps, atol=1e-7)
