"""Making tensors, from good input."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import (
    COMMON_DTYPES,
    DTYPES,
    arrays,
    assert_same,
    assert_valid,
    dense,
    generators,
    shapes,
    small_numbers,
    stored,
    tensors,
)

import sparsa


def summed(coords, values, shape):
    result = np.zeros(shape, values.dtype)
    np.add.at(result, tuple(coords), values)
    return result


@st.composite
def entries(draw):
    """Coordinates in any order and with repeats, their values and the shape."""
    shape, rng = draw(shapes(min_rank=1)), draw(generators())
    split = draw(st.integers(1, len(shape)))
    nnz = 0 if 0 in shape[:split] else draw(st.integers(0, 30))
    coords = np.array([rng.integers(0, n or 1, nnz) for n in shape[:split]])
    values = small_numbers(rng, (nnz, *shape[split:]), draw(st.sampled_from(COMMON_DTYPES)))
    return coords, values, shape


@given(entries())
def test_coo_sorts_and_sums_without_touching_its_input(given_entries):
    coords, values, shape = given_entries
    before = coords.copy(), values.copy()
    a = sparsa.coo(coords, values, shape)
    assert_same(a, summed(coords, values, shape), sparse=True)
    assert a.nnz == len(set(map(tuple, coords.T.tolist())))
    np.testing.assert_array_equal(coords, before[0])
    np.testing.assert_array_equal(values, before[1])
    assert not np.shares_memory(a.values, values)


@given(entries(), st.booleans())
def test_csr_takes_unsorted_rows_and_either_indptr(given_entries, restarts):
    coords, values, shape = given_entries
    leading = shape[: len(coords) - 1]
    rows = np.zeros(coords.shape[1], int)
    for column, length in zip(coords, leading, strict=False):
        rows = rows * length + column
    order = np.argsort(rows, kind="stable")
    counts = np.bincount(rows, minlength=np.prod(leading, dtype=int))
    counts = counts.reshape(leading) if restarts and leading else counts
    indptr = np.cumulative_sum(counts, axis=-1, include_initial=True)
    a = sparsa.csr(indptr.ravel(), coords[-1][order], values[order], shape)
    assert_same(a, summed(coords, values, shape), sparse=True)


@pytest.mark.parametrize("shape", [(300, 400), (7, 2**40), (2**40, 2**40), (50, 3, 2**62)])
def test_many_unsorted_entries(shape):
    rng = np.random.default_rng(0)
    coords = np.array([rng.integers(0, n, 300)[rng.integers(0, 300, 60_000)] for n in shape])
    values = small_numbers(rng, 60_000, "f8")
    a = sparsa.coo(coords, values, shape)
    positions, which = np.unique(coords, axis=1, return_inverse=True)
    np.testing.assert_array_equal(a.coords, positions)
    np.testing.assert_array_equal(a.values, np.bincount(which.ravel(), values))


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u4", ">i4", "i8", "u8", "f4", "f8", object])
def test_indices_of_any_whole_number_type(dtype):
    indptr, indices = np.array([0, 1, 2], dtype), np.array([2, 0], dtype)
    expected = [[0, 0, 5], [7, 0, 0]]
    assert_same(sparsa.coo([indptr[:2], indices], [5, 7], (2, 3)), expected)
    assert_same(sparsa.csr(indptr, indices, [5, 7], (2, 3)), expected)


def test_narrow_indices_do_not_wrap_in_a_larger_shape():
    a = sparsa.coo(np.array([[127, 100], [127, 3]], np.int8), [1, 2], (200, 200))
    assert a.to_dense()[[127, 100], [127, 3]].tolist() == [1, 2]


def test_shape_defaults_to_the_least_that_fits():
    assert sparsa.coo([[0, 4], [2, 1]], np.ones((2, 7))).shape == (5, 3, 7)
    assert sparsa.coo([[], []], []).shape == (0, 0)


def test_one_number_serves_all_entries():
    assert_same(sparsa.coo([[0, 1, 1]], 2.5, 3), [2.5, 5, 0])
    assert_same(sparsa.csr([0, 2], [0, 2], True, (1, 3)), [[True, False, True]])


def test_boolean_duplicates_are_ored():
    a = sparsa.coo([[0, 0, 1, 1, 2, 2]], [True, True, False, True, False, False])
    assert a.values.tolist() == [True, True, False]


def test_values_in_the_other_byte_order_are_converted():
    values = np.array([1.5, 2.5], np.dtype("f8").newbyteorder())
    assert_same(sparsa.coo([[1, 0]], values), [2.5, 1.5])


def test_no_sparse_axes():
    assert_same(sparsa.coo(np.empty((0, 3), int), [1, 2, 3], ()), 6)
    assert_same(sparsa.coo(np.empty((0, 0), int), np.empty((0, 2)), (2,)), [0.0, 0.0])


@given(data=st.data())
def test_from_dense(data):
    shape = data.draw(shapes())
    x = data.draw(arrays(shape, dtypes=["f8", "i8", "u1", "c16"], special=True))
    split, threshold = (
        data.draw(st.integers(0, len(shape))),
        data.draw(st.sampled_from([0, 1, 1.5])),
    )
    fill = data.draw(st.sampled_from([0, 2]))
    a = sparsa.from_dense(x, threshold=threshold, sparse_ndim=split, fill_value=fill)
    far = ~(np.abs(x.astype(complex) - fill) <= threshold)
    kept = np.broadcast_to(far.any(axis=tuple(range(split, x.ndim)), keepdims=True), shape)
    assert_same(a, np.where(kept, x, fill), sparse=True)
    np.testing.assert_array_equal(stored(a), kept)
    assert (a.sparse_ndim, a.fill_value) == (split, fill)
    assert not np.shares_memory(a.values, x)


@given(data=st.data())
def test_from_dense_splits_a_tensor_anew(data):
    a = data.draw(tensors(fills=True))
    split = data.draw(st.integers(0, a.ndim))
    result = sparsa.from_dense(a, sparse_ndim=split)
    assert_same(result, dense(a), sparse=True)
    assert result.pattern == sparsa.from_dense(dense(a), sparse_ndim=split).pattern


def test_from_dense_with_a_fill_of_nan():
    a = sparsa.from_dense([np.nan, 0, np.inf], fill_value=np.nan)
    assert a.values.tolist() == [0, np.inf]


def test_threshold_holds_at_the_ends_of_an_integer_type():
    assert sparsa.from_dense(np.array([-128, 127], np.int8), threshold=127).values == [-128]
    assert sparsa.from_dense([-(2**63), 2**62], threshold=2**62).values == [-(2**63)]


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_threshold_is_compared_as_numpy_compares_it(dtype):
    x = np.array([0.1, 0.2, 0.3], dtype)
    assert_same(sparsa.from_dense(x, threshold=0.2), np.where(abs(x) > 0.2, x, 0))


def test_asarray():
    a = sparsa.asarray([[0, 1], [2, 0]])
    assert_same(a, [[0, 1], [2, 0]], sparse=True)
    assert sparsa.asarray(a) is a
    assert_same(sparsa.asarray(a, "f4"), np.array([[0, 1], [2, 0]], "f4"))
    assert sparsa.asarray([0.5, 1.5], int).nnz == 1


def test_zeros():
    assert_same(sparsa.zeros((2, 3)), np.zeros((2, 3)), sparse=True)
    a = sparsa.zeros((2, 3, 4), "i2", sparse_ndim=1)
    assert (a.nnz, a.dense_shape, a.dtype) == (0, (3, 4), "i2")
    like = sparsa.zeros_like(a + 1)
    assert (like.shape, like.dense_shape, like.dtype, like.fill_value) == (a.shape, (3, 4), "i2", 0)
    assert_same(sparsa.zeros_like(np.ones(3), bool, shape=(2, 2)), np.zeros((2, 2), bool))


@pytest.mark.parametrize("k", [-5, -1, 0, 2, 5])
@pytest.mark.parametrize("shape", [(3, None), (2, 4), (4, 2), (0, 3)])
def test_eye(shape, k):
    assert_same(sparsa.eye(*shape, k), np.eye(*shape, k), sparse=True)


def test_diags():
    assert_same(sparsa.diags([1, 2, 3]), np.diag([1, 2, 3]))
    assert_same(sparsa.diags([1.5, 2], -2), np.diag([1.5, 2], -2))
    assert_same(sparsa.diags([[4, 5], 0.5], [1, 0]), np.diag([4, 5], 1) + np.eye(3) / 2)
    wide = sparsa.diags([1, -2], [1, -1], shape=(2, 4), dtype="f4")
    assert_same(wide, (np.eye(2, 4, 1) - 2 * np.eye(2, 4, -1)).astype("f4"))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_can_be_made(dtype):
    x = small_numbers(np.random.default_rng(0), (4, 5), dtype)
    assert_same(sparsa.from_dense(x), x)
    assert_same(sparsa.from_dense(x, threshold=1), np.where(abs(x) > 1, x, dtype.type(0)))
    assert_same(sparsa.eye(3, dtype=dtype), np.eye(3, dtype=dtype))
    assert sparsa.random((4, 5), 0.5, dtype=dtype).dtype == sparsa.zeros(3, dtype).dtype == dtype


@pytest.mark.parametrize("density", [0, 0.1, 0.5, 1])
def test_random_has_exactly_its_density_and_follows_its_seed(density):
    a, b = (sparsa.random((10, 20, 3), density, sparse_ndim=2, rng=5) for _ in "ab")
    assert (a.nnz, a.dense_shape) == (200 * density, (3,))
    assert_same(a, dense(b))


def test_random_spreads_over_a_huge_shape():
    a = sparsa.random((2**40,) * 3, nnz=1000, rng=0)
    assert_valid(a)
    assert a.nnz == 1000
    np.testing.assert_allclose(a.coords.mean(axis=1), 2**39, rtol=0.1)
