"""Reductions of every dtype and of inputs large enough for threads, and their accuracy."""

import math

import numpy as np
import pytest
from oracle import BFLOAT16, assert_same, dense, make

import sparsa

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize("dtype", ["?", "i1", "u8", BFLOAT16, "c8"])
def test_dtypes(dtype):
    rng = np.random.default_rng(0)
    a = make(rng, (4, 3), dtype, density=0.8, fill=1)
    x = dense(a)
    cases = [("sum", 1), ("prod", 1), ("max", 1), ("min", 0), ("mean", 1)]
    for name, axis in cases if dtype == "?" else cases[:3:2]:
        assert_same(getattr(a, name)(axis), getattr(x, name)(axis))


def test_complex_numbers():
    a = make(np.random.default_rng(1), (6, 5), "c16", density=0.7, fill=1 - 2j).conj()
    for name in ("var", "argmax", "prod"):
        assert_same(getattr(a, name)(1), getattr(dense(a), name)(1), rtol=1e-12)
    assert_same(a.sum(0), dense(a).sum(0))
    assert_same(sparsa.norm(a, axis=1), np.linalg.norm(dense(a), axis=1))


def test_narrow_integers_widen_unless_told_not_to():
    a = sparsa.from_dense(np.array([[200, 0, 100], [0, 0, 0]], np.uint8))
    assert_same(a.sum(1), np.array([300, 0], np.uint64))
    assert_same(a.sum(1, dtype=np.uint8), np.array([44, 0], np.uint8))


@pytest.mark.parametrize(("dtype", "large"), [("f4", 2**24), ("f8", 2**53)])
def test_sums_are_accurate_along_every_axis(dtype, large):
    line = np.array([large] + [1] * 1000, dtype)
    columns = np.stack([line, line], axis=1)
    sums = [
        sparsa.from_dense(columns).sum(0),
        sparsa.from_dense(columns.T).sum(1),
        sparsa.from_dense(columns, sparse_ndim=1).sum(0),
        sparsa.from_dense(columns[None], sparse_ndim=1).sum(1).values,
        sparsa.coo(np.zeros((1, len(line)), int), line).values,
    ]
    for result in sums:
        assert np.abs(result - (large + 1000)).max() <= 8


def test_a_lone_negative_zero_survives_the_summing_of_duplicates():
    a = sparsa.coo([[1, 0, 1]], [1.0, -0.0, 2.0])
    assert np.signbit(a.values).tolist() == [True, False]


def test_variance_does_not_cancel():
    a = sparsa.from_dense([[1e9 + 1, 1e9, 1e9 - 1, 1e9]] * 2, fill_value=1e9)
    assert a.var(1).tolist() == a.mT.var(0).tolist() == [0.5, 0.5]


def test_an_absent_zero_keeps_a_product_from_overflowing():
    a = sparsa.from_dense([[0, 1e200, 1e200], [0, np.inf, 1]])
    assert_same(a.prod(1), [0, np.nan])


@pytest.mark.parametrize(
    ("shape", "density"),
    [((700, 600), 0.5), ((30_000, 9), 0.4), ((2, 150_000), 0.9), ((9_000, 2, 70), 0.9)],
)
@pytest.mark.usefixtures("several_threads")
def test_mid_sized(shape, density):
    a = make(np.random.default_rng(2), shape, sparse_ndim=2, density=density) - 4
    a = a.with_values(a.values, fill_value=0)
    x = dense(a)
    for axis in (0, 1, None):
        for name in ("sum", "max", "var", "argmax"):
            assert_same(getattr(a, name)(axis), getattr(x, name)(axis), rtol=1e-10)


@pytest.mark.parametrize(
    ("shape", "density"), [((40_000, 5), 0.9), ((900, 20, 20), 0.2), ((3, 400_000), 0.04)]
)
@pytest.mark.usefixtures("several_threads")
def test_nan_among_many_entries(shape, density):
    rng = np.random.default_rng(5)
    x = np.where(rng.random(shape) < density, rng.normal(size=shape), 0)
    x.flat[rng.integers(x.size, size=40)] = rng.choice([np.nan, np.inf, -np.inf], 40)
    a, axis = sparsa.from_dense(x), x.ndim - 2
    for function in (np.sum, np.min, np.argmin, np.nanmax, np.nanvar, np.count_nonzero):
        assert_same(function(a, axis=axis), function(x, axis=axis), rtol=1e-9)
    assert_same(sparsa.logsumexp(a, axis), np.log(np.exp(x).sum(axis)), rtol=1e-9)


@pytest.mark.usefixtures("several_threads")
def test_one_enormous_row_among_short_and_empty_ones():
    rng = np.random.default_rng(3)
    x = np.zeros((6, 100_000))
    x[1, :7], x[2], x[4, 5] = -1, -rng.random(100_000), 3
    a = sparsa.from_dense(x)
    assert_same(a.sum(1), [math.fsum(row) for row in x])
    assert_same(a.max(1), x.max(1))


@pytest.mark.parametrize("axis", [0, 1, 2, (0, 1), (0, 2), (1, 2)])
def test_results_much_larger_than_the_operand(axis):
    a = make(np.random.default_rng(4), (5_000, 3, 40), density=1e-4, fill=1)
    assert_same(a.sum(axis), dense(a).sum(axis))
    assert_same(a.max(axis, keepdims=True), dense(a).max(axis, keepdims=True))


def test_memory_follows_the_entries(peak_bytes):
    a = sparsa.random((3_000, 3_000), density=0.02)
    for call in (lambda: a.var(0), lambda: a.mT.max(1), lambda: a.sum(0), a.std):
        call()
        assert peak_bytes(call) < 2 * a.nbytes
