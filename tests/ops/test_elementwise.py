"""Elementwise operations against dense NumPy, for every split, fill and broadcast."""

import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import annihilated, arrays, assert_same, broadcastable, dense, shapes, stored, tensors

import sparsa


@pytest.mark.parametrize("kinds", ["ss", "sd", "ds"])
@pytest.mark.parametrize("function", [operator.add, operator.mul, operator.truediv])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@given(data=st.data())
def test_arithmetic(function, kinds, data):
    shape = data.draw(shapes())
    operands = [
        data.draw(
            tensors(own, fills=True, special=True) if kind == "s" else arrays(own, special=True)
        )
        for kind, own in zip(kinds, [data.draw(broadcastable(shape)) for _ in kinds], strict=True)
    ]
    result, expected = function(*operands), np.array(function(*map(dense, operands)))
    sparse = [x for x in operands if sparsa.is_sparse(x)]
    zeros, leaders = annihilated(function.__name__, operands)
    pattern = np.full(expected.shape, bool(leaders))
    for x in leaders or sparse:
        pattern = pattern & stored(x) if leaders else pattern | stored(x)
    expected[zeros] = 0
    is_sparse = bool(leaders) or all(sparsa.is_sparse(x) or x.ndim == 0 for x in operands)
    assert_same(result, expected, sparse=is_sparse)
    if is_sparse:
        np.testing.assert_array_equal(stored(result), pattern)


@given(data=st.data())
def test_map_samples_its_operands(data):
    shape = data.draw(shapes())
    a = data.draw(tensors(data.draw(broadcastable(shape)), dtypes=["f8"], fills=True))
    b = data.draw(tensors(data.draw(broadcastable(shape)), dtypes=["f8"], fills=True))
    c = data.draw(arrays(data.draw(broadcastable(shape)), dtypes=["f8"]))
    expected = np.where(stored(a), dense(a) - dense(b) * c, a.fill_value)
    assert_same(a.map(lambda x, y, z: x - y * z, b, c), expected, sparse=True)


@given(data=st.data())
def test_add_with_alpha_and_beta(data):
    shape = data.draw(shapes())
    a, b = (data.draw(tensors(shape, dtypes=["f4", "i8", "c16"], fills=True)) for _ in "ab")
    assert_same(sparsa.add(a, b, alpha=2, beta=-0.5), 2 * dense(a) - 0.5 * dense(b), sparse=True)


@given(data=st.data())
def test_pattern_operators(data):
    shape = data.draw(shapes())
    own = [data.draw(broadcastable(shape)) for _ in "ab"]
    a, b = (data.draw(tensors(s, sparse_ndim=len(s))) for s in own)
    for function in (operator.or_, operator.and_):
        pattern = function(a.pattern, b.pattern)
        ones = sparsa.SparseTensor(pattern, np.ones(pattern.nnz, bool))
        assert_same(ones, function(stored(a), stored(b)))
