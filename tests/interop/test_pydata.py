"""Exchange with pydata/sparse."""

import numpy as np
import pytest
import sparse
from hypothesis import given, settings
from oracle import assert_same, dense, make, tensors

import sparsa

X = dense(make(np.random.default_rng(0), (2, 3, 4)))


@pytest.mark.parametrize("fill", [0, 2])
@pytest.mark.parametrize("kind", [sparse.COO, sparse.DOK])
def test_coordinates_come_in_with_their_fill(kind, fill):
    a = sparsa.asarray(kind(sparse.COO.from_numpy(X, fill_value=fill)))
    assert_same(a, X, sparse=True)
    assert a.fill_value == fill


@pytest.mark.parametrize("axes", [(0,), (1,), (2,), (0, 2), (1, 2)])
def test_any_compressed_axes_come_in(axes):
    x = sparse.GCXS.from_numpy(X, compressed_axes=axes, fill_value=1)
    assert_same(sparsa.asarray(x), X)


@settings(max_examples=60)
@given(tensors(dtypes=["f8", "?"], fills=True, special=True))
def test_round_trip(a):
    assert_same(a.to_pydata().todense(), dense(a))
    for format in ("coo", "gcxs", "dok"):
        x = a.to_pydata(format)
        assert type(x).__name__ == format.upper()
        assert_same(sparsa.asarray(x), dense(a))


@pytest.mark.parametrize("format", ["coo", "gcxs"])
def test_values_are_shared_only_on_request(format):
    a = sparsa.asarray(X)
    x = a.to_pydata(format, share=True)
    assert_same(x.todense(), X)
    assert np.shares_memory(sparsa.asarray(x, share=True).values, a.values)
    assert not np.shares_memory(sparsa.asarray(x).values, x.data)
    assert not np.shares_memory(a.to_pydata(format).data, a.values)


def test_malformed_indices_are_refused():
    a = sparsa.asarray(X)
    coo, gcxs, dok = map(a.to_pydata, ("coo", "gcxs", "dok"))
    coo.coords[2, 0] = gcxs.indices[0] = 4
    dok.data[0, 0, 4] = 1.0
    for x in coo, gcxs, dok:
        with pytest.raises(ValueError, match=r"^asarray: .* is 4"):
            sparsa.asarray(x)


def test_too_many_elements_are_refused():
    with pytest.raises(ValueError, match=r"^to_pydata: .*2\*\*63"):
        sparsa.zeros((2**22,) * 3).to_pydata()


def test_pydatas_arrays_are_operands():
    a, x = sparsa.asarray(X), sparse.COO.from_numpy(X)
    assert_same(a.mT @ x, X.mT @ X, sparse=True)
    assert_same(a + x, 2 * X, sparse=True)
    assert_same(x * a, X * X, sparse=True)
