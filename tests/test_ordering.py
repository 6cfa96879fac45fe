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
