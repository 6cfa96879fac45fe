"""`matmul_topk` against sorting the dense product."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import arrays, assert_same, broadcastable, dense, make, shapes, stored, tensors

import sparsa


def check(a, b, k, threshold=None):
    product = sparsa.matmul(*(x if sparsa.is_sparse(x) else full(x) for x in (a, b)))
    values = dense(product)
    eligible = stored(product) & (values == values if threshold is None else values > threshold)
    order = np.lexsort([-values.astype(float), ~eligible], axis=-1)
    kept = eligible & (np.argsort(order, axis=-1) < k)
    result = sparsa.matmul_topk(a, b, k, threshold=threshold)
    assert_same(result, np.where(kept, values, values.dtype.type(0)), sparse=True)
    np.testing.assert_array_equal(stored(result), kept)


def full(x):
    return sparsa.from_dense(np.ones(x.shape)).with_values(x.reshape(-1))


@given(data=st.data())
@pytest.mark.filterwarnings("ignore:invalid value")
def test_keeps_the_largest_stored_entries(data):
    batch, (m, n, columns) = data.draw(shapes(max_rank=2)), data.draw(shapes(3, 3))
    left = data.draw(st.sampled_from([(*data.draw(broadcastable(batch)), m, n), (n,)]))
    right = (*data.draw(broadcastable(batch)), n, columns)
    options = {"dtypes": [data.draw(st.sampled_from(["f4", "u1", "?"]))], "special": True}
    a, b = (data.draw(tensors(s, **options) | arrays(s, **options)) for s in (left, right))
    threshold = data.draw(st.sampled_from([None, None, 0, -2.5, 1, np.inf, -np.inf]))
    check(a, b, data.draw(st.sampled_from([2, 1, 3, 0, 2**70])), threshold)


@pytest.mark.parametrize("dtype", ["f4", "f2", "u1"])
@pytest.mark.parametrize(("k", "threshold"), [(1, None), (7, 3), (300, None), (1500, -1)])
def test_rows_of_every_length(dtype, k, threshold, several_threads):
    rng = np.random.default_rng(0)
    a = sparsa.from_dense((rng.random((60, 80)) < rng.random((60, 1)) ** 4).astype(dtype))
    b = make(rng, (80, 2000), dtype, density=0.04)
    # Large enough for half precision to round sums together, and for bytes to wrap.
    check(a, b.with_values(b.values * 67 if dtype == "u1" else b.values * 683), k, threshold)


@pytest.mark.parametrize("dtype", ["f4", "f2", "u1"])
@pytest.mark.parametrize(("k", "threshold"), [(1, None), (5, 0), (31, None)])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_rows_of_a_few_dozen_products(dtype, k, threshold):
    rng = np.random.default_rng(0)
    a = make(rng, (200, 50), dtype, density=0.12, special=True)
    check(a, make(rng, (50, 60), dtype, density=0.08), k, threshold)


def test_values_are_those_of_the_masked_product():
    rng = np.random.default_rng(1)
    a = make(rng, (300, 200), "f4", density=0.1)
    a = a.with_values(rng.standard_normal(a.nnz, "f4"))
    best = sparsa.matmul_topk(a, a.T, 5)
    assert best.nnz == 1500
    np.testing.assert_array_equal(best.values, sparsa.matmul(a, a.T, mask=best).values)


def test_memory_follows_k(peak_bytes):
    a = sparsa.from_dense(np.arange(1, 3001, dtype="f4")[:, None])
    assert set(sparsa.matmul_topk(a, a.T, 2).indices.tolist()) == {2998, 2999}
    assert peak_bytes(lambda: sparsa.matmul_topk(a, a.T, 2)) < 2**20


def test_huge_axes():
    n = 2**40
    a = sparsa.coo([[0, 5, n - 1], [5, n - 1, n - 1]], [2.0, 3.0, 4.0], (n, n))
    best = sparsa.matmul_topk(a, a.T, 1)
    assert best.coords.tolist() == [[0, 5, n - 1], [0, n - 1, n - 1]]
    assert best.values.tolist() == [4, 12, 16]


EYE = np.eye(2)


@pytest.mark.parametrize(
    ("b", "k", "threshold", "kind"),
    [
        (EYE, -1, None, ValueError),
        (EYE, 1.5, None, TypeError),
        (EYE, 1, np.nan, ValueError),
        (EYE, 1, "1", TypeError),
        (EYE * 1j, 1, None, TypeError),
        (EYE[0], 1, None, ValueError),
        (np.eye(3), 1, None, ValueError),
        (sparsa.from_dense(EYE, fill_value=1), 1, None, ValueError),
    ],
)
def test_errors(b, k, threshold, kind):
    with pytest.raises(kind, match="matmul_topk"):
        sparsa.matmul_topk(sparsa.eye(2), b, k, threshold=threshold)
