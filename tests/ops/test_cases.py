"""Small inputs that other sparse libraries got wrong."""

import numpy as np
import pytest
import scipy.sparse
from oracle import assert_same, make

import sparsa
from sparsa import from_dense


def test_positions_that_a_64_bit_key_would_merge_stay_apart():
    a = sparsa.coo([[2**20, 0], [0, 0], [5, 5]], [1, 2], (2**22,) * 3)
    assert a.coords.T.tolist() == [[0, 0, 5], [2**20, 0, 5]]
    assert (a + a).values.tolist() == [4, 2]


def test_duplicates_are_summed_before_squaring():
    x = sparsa.coo([[0, 0, 0], [2, 0, 2]], [2, 5, -3], (1, 3))
    assert_same(x * x, [[25, 0, 1]])


def test_a_matrix_from_compressed_columns_lines_up_with_one_from_rows():
    a = sparsa.asarray(scipy.sparse.csc_array([[0, 2], [3, 0]]))
    assert_same(a * from_dense([[0, 10], [100, 0]]), [[0, 20], [300, 0]])


def test_an_absent_numerator_stays_zero_over_a_dense_divisor():
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        quotient = from_dense([[0, 6, 3, 0]]) / np.array([[4, 2, 0, 0]])
    assert_same(quotient, [[0, 3, np.inf, 0]])


def test_normalising_rows_leaves_empty_rows_empty():
    a = from_dense([[[1.0, 3], [0, 0]], [[0, 0], [0, 2]]])
    normalised = a / a.sum(-1, keepdims=True)
    assert_same(normalised, [[[0.25, 0.75], [0, 0]], [[0, 0], [0, 1]]])
    assert (normalised.pattern, normalised.fill_value) == (a.pattern, 0)


def test_a_stored_false_in_a_mask_selects_nothing():
    mask, x = sparsa.eye(2).with_values([False, True]), np.full((2, 2), np.inf)
    assert sparsa.matmul(x, x, mask=mask).values.tolist() == [0, np.inf]


def test_an_absent_zero_times_infinity_is_zero():
    assert_same(from_dense([[2, 0], [0, 3]]) @ [1, np.inf], [2, np.inf])


@pytest.mark.parametrize("place", [0, 500, 1000])
def test_duplicates_in_float32_are_summed_accurately(place):
    values = np.insert(np.ones(1000, "f4"), place, 2**24)
    total = sparsa.coo(np.zeros((1, 1001), int), values).values.item()
    assert abs(total - 16_778_216) <= 16


def test_the_sparse_operand_is_broadcast_too():
    assert_same(from_dense([[0, 5, 7]]) * [[2], [3]], [[0, 10, 14], [0, 15, 21]], sparse=True)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "x", [np.zeros((2, 3)), np.diag([0.0, 1, 0])[:2], np.array([np.zeros((2, 3)), np.eye(2, 3)])]
)
def test_empty_rows_overwrite_out(x, order):
    out = np.full((*x.shape[:-1], 2), np.nan, order=order)
    sparsa.matmul(from_dense(x), np.ones((3, 2)), out=out)
    assert_same(out, x @ np.ones((3, 2)))


def test_softmax_of_large_logits_beside_an_empty_row():
    y = sparsa.softmax(sparsa.coo([[0, 0], [0, 2]], [1000.0, 1001], (2, 3)))
    assert_same(y, [[0.268941, 0, 0.731059], [0, 0, 0]], rtol=1e-6)


def test_softmax_of_nothing_is_empty_and_so_is_its_gradient():
    y = sparsa.softmax(sparsa.zeros((2, 3)))
    assert y.nnz == sparsa.softmax_grad(y, np.ones((2, 3))).nnz == 0


def test_sampled_product_of_strided_views():
    x, y = np.arange(1, 13).reshape(2, 6)[:, ::2], np.array([[1, 0, 2], [0, 3, 1]]).T
    assert_same(sparsa.matmul(x, y, mask=from_dense([[1, 0], [1, 1]])), [[11, 0], [29, 38]])


def test_masked_products_give_the_gradients_of_a_sparse_product():
    a, b, g = from_dense([[1, 2], [0, 3]]), from_dense([[4, 0], [5, 6]]), np.ones((2, 2), int)
    assert_same(sparsa.matmul(g, b.mT, mask=a), [[4, 11], [0, 11]])
    assert_same(sparsa.matmul(a.mT, g, mask=b), [[1, 0], [5, 5]])


def test_gemm_does_not_read_c_when_beta_is_zero():
    a, nan = make(np.random.default_rng(0), (3, 3)), np.full((3, 3), np.nan)
    assert_same(sparsa.gemm(a, np.eye(3), nan, beta=0), a.to_dense())
    assert_same(sparsa.gemm(a, sparsa.eye(3), from_dense(nan), beta=0), a.to_dense(), sparse=True)


def test_looking_at_a_pattern_changes_no_later_bits():
    a, x = sparsa.random((200_000, 4), nnz=8000, rng=0), np.random.default_rng(0).random(200_000)
    before = a.mT @ x
    assert len(a.indptr) == 200_001
    np.testing.assert_array_equal(a.mT @ x, before)


def test_a_masked_product_with_a_fill_is_not_made_whole():
    a = sparsa.coo([[0], [0]], [5.0], (10**6, 2), fill_value=1)
    mask = sparsa.coo([[0, 7], [0, 3]], 1.0, (10**6, 10**6))
    assert sparsa.matmul(a, np.ones((2, 10**6)), mask=mask).values.tolist() == [6, 2]


def test_softmax_grad_ignores_the_slope_at_weight_zero():
    y = sparsa.softmax(sparsa.coo([[0, 1, 2]], [0, 0, -np.inf]))
    assert sparsa.softmax_grad(y, np.array([1, 2, -np.inf])).values.tolist() == [-0.25, 0.25, 0]


def test_gemm_rounds_once_and_keeps_numbers_weak():
    a, x = sparsa.from_dense(np.float16([[300, 300]])), np.float16([300, 300])
    result = sparsa.gemm(a, x, alpha=0.01)
    assert (result.dtype, result.tolist()) == (np.float16, [1800])
    assert sparsa.gemm(a.astype("f4"), x.astype("f4"), 2.0).dtype == np.float32


def test_a_threshold_beyond_the_dtype_keeps_infinity():
    assert sparsa.from_dense(np.float16([np.inf, 1]), threshold=1e5).values.tolist() == [np.inf]


def test_a_float_index_that_may_have_been_rounded_is_refused():
    with pytest.raises(ValueError, match="not exact"):
        sparsa.coo([[2**53 + 1, np.uint64(1)]], [1, 2])
