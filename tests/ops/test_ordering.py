"""Sorting, distinct elements and interpolation, against dense NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import BFLOAT16, HUGE, agree, assert_same, dense, entries, huge, make, tensors

import sparsa


@given(a=tensors(fills=True, special=True), axis=st.sampled_from([-1, 0, 1, None]))
def test_sort(a, axis):
    agree(np.sort, a, axis, sparse=True)
    if a.ndim and a.dtype.kind == "f":
        assert_same(sparsa.sort(a, descending=True), -np.sort(-dense(a)))


@given(a=tensors(fills=True, special=True), equal_nan=st.booleans())
def test_unique(a, equal_nan):
    agree(np.unique, a, return_counts=True, equal_nan=equal_nan, sparse=False)


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "i8", "u8", "i1", "?", "c8"])
@pytest.mark.parametrize("fill", [0, 1])
def test_many_entries_sort_by_their_bits(dtype, fill):
    rng, dtype = np.random.default_rng(0), np.dtype(dtype)
    x = rng.integers(0, 256, (30, 400 * dtype.itemsize), np.uint8).view(dtype)
    if dtype.kind in "fc":
        x = np.where(np.isnan(x), np.nan, x)
        x[:, :6] = -0.0, np.inf, -np.inf, -np.nan, 0.0, np.nan
    x = x.view("u1") > 99 if dtype.kind == "b" else x
    coords = np.nonzero(rng.random(x.shape) < 0.6)
    a = sparsa.coo(coords, x[coords], x.shape, fill_value=fill)
    for axis in (0, 1, None):
        assert_same(np.sort(a, axis), np.sort(dense(a), axis))
    assert_same(np.unique(a), np.unique(dense(a)))


@pytest.mark.parametrize("length", [10, 5000])
def test_equal_entries_keep_their_order(length):
    zeros = np.where(np.random.default_rng(0).random(length) < 0.5, 0.0, -0.0)
    a = sparsa.coo([np.arange(length)], zeros)
    result = sparsa.sort(a)
    assert np.signbit(result.values).tolist() == np.signbit(zeros).tolist()
    assert not np.shares_memory(result.values, a.values)


def test_bfloat16_has_nan_last():
    x = np.array([3, np.nan, 0, -1, 3, 0], np.float32)
    a = sparsa.asarray(x.astype(BFLOAT16))
    assert_same(np.sort(a), np.sort(x).astype(BFLOAT16))
    assert_same(np.unique(a), np.unique(x).astype(BFLOAT16))


def test_huge_axes():
    assert entries(np.sort(-huge(), 0)) == {(0, 3): -3, (0, 7): -1, (0, HUGE - 2): -2}
    assert np.unique(huge()).tolist() == [0, 1, 2, 3]
    assert np.unique_counts(huge()[0]).counts.tolist() == [HUGE - 1, 1]
    with pytest.raises(OverflowError, match="counts"):
        np.unique_counts(huge())


@pytest.mark.parametrize("option", [{"return_index": True}, {"return_inverse": True}, {"axis": 0}])
def test_unique_refuses_positions(option):
    with pytest.raises(TypeError, match="to_dense"):
        np.unique(sparsa.eye(2), **option)


@pytest.mark.parametrize("shape", [(3, 4), (300, 300)])
def test_interp(shape):
    a = make(np.random.default_rng(0), shape, fill=1)
    agree(np.interp, a, [-2, 0.5, 2], [4, 1j, 3], left=7, sparse=True)
    agree(np.interp, a, [-2, 0.5, 2], [5, 6, 8], period=3, sparse=True)
    agree(np.interp, dense(a), sparsa.asarray([-1, 0, 2]), [5, 6, 8], sparse=False)


def test_torch_values_stay_torch():
    import torch

    a = sparsa.asarray(torch.tensor([2.0, 0, 2, -1]))
    assert torch.equal(np.unique_counts(a).counts, torch.tensor([1, 1, 2]))
    assert torch.equal(
        np.interp(a, [0, 2], [1, 3]).to_dense(), torch.tensor([3.0, 1, 3, 1]).double()
    )
    with pytest.raises(TypeError, match="gradient"):
        np.interp(a.with_values(a.values.requires_grad_()), [0, 2], [1, 3])
