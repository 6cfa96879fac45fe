"""Indexing against dense NumPy."""

import itertools

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from keys import dense_key, random_indices, random_key, random_slice
from oracle import (
    DTYPES,
    HUGE,
    assert_same,
    dense,
    entries,
    generators,
    huge,
    make,
    shapes,
    stored,
    tensors,
)

import sparsa


def check(a, key):
    try:
        expected = dense(a)[dense_key(key)]
    except IndexError:
        with pytest.raises(IndexError):
            a[key]
        return
    result = a[key]
    assert_same(result, expected, sparse=isinstance(expected, np.ndarray))
    if sparsa.is_sparse(result):
        np.testing.assert_array_equal(stored(result), stored(a)[dense_key(key)])
        np.testing.assert_array_equal(result.fill_value, a.fill_value)
    else:
        assert type(result) is type(expected)


@given(tensors(fills=True, special=True), generators())
def test_any_key(a, rng):
    for _ in range(6):
        check(a, random_key(rng, a.shape))


@given(generators(), st.sampled_from([(90, 80, 3), (5000, 4), (70, 70, 2, 2)]))
def test_any_key_where_most_rows_are_empty(rng, shape):
    a = make(rng, shape, density=0.004)
    for _ in range(2):
        check(a, random_key(rng, shape))


@given(shapes(2, 2).flatmap(lambda shape: tensors(shape, fills=True)), generators())
def test_slices_and_lists_of_a_matrix(a, rng):
    slices = [random_slice(rng, n) for n in a.shape]
    lists = [random_indices(rng, n, (3,)) for n in a.shape]
    for key in itertools.product(*zip(slices, lists, strict=True)):
        check(a, key)
    check(a, lists[0])


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(dtype):
    a = make(np.random.default_rng(0), (6, 7), dtype)
    for key in np.s_[[4, 0, 4], 1:5], np.s_[:, [6, 1, 1]], (2, 3), np.s_[[1, 2], [3, 4]]:
        check(a, key)


@pytest.mark.usefixtures("several_threads")
@pytest.mark.parametrize(("shape", "density"), [((700, 900), 0.2), ((40, 9000), 0.3)])
def test_mid_sized_matrices(shape, density):
    rng = np.random.default_rng(1)
    a = make(rng, shape, density=density)
    rows, columns = (rng.integers(-n, n, n // 2) for n in shape)
    for key in [
        rows,
        np.s_[:, columns],
        np.s_[:, columns[:100]],
        np.s_[3:, rng.permutation(shape[1])],
        np.s_[:, rng.random(shape[1]) < 0.5],
        np.ix_(rows, columns),
        np.s_[rows, 100:700],
        np.s_[5:-5, 17],
        np.s_[::-1, ::-3],
        np.s_[rows, columns[: len(rows)]],
    ]:
        check(a, key)


def test_columns_of_a_very_wide_matrix():
    rng = np.random.default_rng(2)
    narrow, spread = make(rng, (60, 300)), np.sort(rng.choice(HUGE, 300, replace=False))
    a = sparsa.csr(narrow.indptr, spread[narrow.indices], narrow.values, (60, HUGE))
    columns = rng.integers(0, 300, 400)
    assert_same(a[:, spread[columns]], dense(narrow)[:, columns])
    assert a[:, spread[10] : spread[200]].nnz == narrow[:, 10:200].nnz


def test_narrow_indices_on_a_long_axis():
    for rows in (2, HUGE):
        a = sparsa.coo([[0, 1], [3, 2**31 - 1]], [1, 2], (rows, HUGE))
        assert entries(a[:, 4:]) == {(1, 2**31 - 5): 2}
        assert entries(a[:, 2**32 :]) == entries(a[:, 2**32]) == entries(a[:, [2**32 + 3]]) == {}
        assert entries(a[:, ::-1]) == {(0, HUGE - 4): 1, (1, HUGE - 2**31): 2}
        assert entries(a[:, 3 :: 2**33]) == entries(a[:, 3 :: 2**70]) == {(0, 0): 1}
        assert a[1, 2**31 - 1] == 2


def test_huge_axes():
    a = huge()
    assert (a[5, -2], a[5, 5], a.mT[3, -1]) == (2, 0, 3)
    assert entries(a[5]) == {(HUGE - 2,): 2}
    assert entries(a[:, 3]) == entries(a.mT[3]) == {(HUGE - 1,): 3}
    assert entries(a[1:, :-2]) == {(HUGE - 2, 3): 3}
    assert entries(a[::-1, 1::2]) == {(0, 1): 3, (HUGE - 1, 3): 1}
    assert entries(a[[-1, 4, -1]]) == {(0, 3): 3, (2, 3): 3}
    assert entries(a[:, None, [3, 7]]) == {(0, 0, 1): 1, (HUGE - 1, 0, 0): 3}
    assert entries(a[[5, 1, 0], [-2, 1, 7]]) == {(0,): 2, (2,): 1}
    assert entries(a[None][:, [5, 1, 0], [-2, 1, 7]]) == {(0, 0): 2, (0, 2): 1}
    assert entries(a[a > 1]) == {(0,): 2, (1,): 3}
    assert entries(a.take([7, 8, 3 - HUGE])) == {(0,): 1, (2,): 3}
    assert entries(sparsa.compress([1, 0, 0, 0, 0, 1], a, 0)) == {(0, 7): 1, (1, HUGE - 2): 2}
    with pytest.raises(ValueError, match="too long for an axis"):
        a[a < 2]


def test_mask_that_is_true_where_nothing_is_stored():
    a = sparsa.coo([[0, 5, 9], [7, 1, 3]], [1, 5, 2], (2**30, 2**30))
    assert a[a < 3].shape == (2**60 - 1,)
    assert entries(a[a < 3]) == {(7,): 1, (9 * 2**30 + 2,): 2}


def test_cost_follows_the_selection(peak_bytes):
    n = 1_000_000
    a, rows = sparsa.eye(n), np.arange(0, n, 2000)
    for call in lambda: a[rows][:, rows], lambda: a.mT[rows], lambda: a[rows, 5:]:
        call()
        assert peak_bytes(call) < 200_000
    assert a[np.ix_(np.arange(n), np.arange(n)[::-1])].nnz == n


def test_leading_integers_and_slices_share_values():
    rng = np.random.default_rng(3)
    for a in (
        make(rng, (4, 5, 6)),
        make(rng, (4, 5, 6), sparse_ndim=2),
        make(rng, (4, 6), "f8", 1, 1),
    ):
        for key in 1, np.s_[1:3], np.s_[None, 2]:
            assert np.shares_memory(a[key].values, a.values)
    a = huge()
    assert np.shares_memory(a[5].values, a.values)
    assert a[...].pattern is a.pattern


def test_dense_axes_stay_dense():
    a = make(np.random.default_rng(4), (4, 5, 6, 3), sparse_ndim=2)
    assert a[[0, 1]].dense_shape == (6, 3)
    assert a[..., [0], 1:].dense_shape == (1, 2)
    assert a[1, 2].dense_shape == (6, 3)
    assert a[:, [0, 1], [2, 3]].dense_shape == (3,)


def test_other_kinds_of_index():
    class Two:
        def __index__(self):
            return 2

    a = make(np.random.default_rng(5), (4, 5))
    for key in (Two(), np.array(1)), (np.uint64(1), range(3)), [], ((0, 1),), np.True_, ([], 9):
        check(a, key)
    assert_same(a[scipy.sparse.csr_array(dense(a) > 0)], dense(a)[dense(a) > 0])
    assert_same(a[sparsa.asarray([0, 3, 0])], dense(a)[[0, 3, 0]])


@pytest.mark.parametrize(
    ("key", "error", "message"),
    [
        (3, IndexError, "index 3 is out of bounds for axis 0 with size 3"),
        ((0, [1, -5]), IndexError, "index -5 is out of bounds for axis 1 with size 4"),
        ((0, 0, 0), IndexError, "too many"),
        ((..., ...), IndexError, "one ellipsis"),
        ([True, False], IndexError, "mask has length 2"),
        (np.ones((3, 5), bool), IndexError, "mask has length 5"),
        (([0, 1], [0, 1, 2]), IndexError, "broadcast"),
        (1.0, IndexError, "float64"),
        (np.array([]), IndexError, "float64"),
        ("a", IndexError, "must be an integer"),
        ([slice(None)], IndexError, "must be an integer"),
        (slice(0, 2, 0), ValueError, "zero"),
        (slice(0.5), TypeError, "slice indices"),
        ([[0], [1, 2]], ValueError, "inhomogeneous"),
    ],
)
def test_bad_keys(key, error, message):
    with pytest.raises(error):
        np.zeros((3, 4))[key]
    with pytest.raises(error, match=f"^index: .*{message}"):
        sparsa.zeros((3, 4))[key]


def test_a_result_that_cannot_fit():
    a = sparsa.asarray(np.ones((1, 1_000_000)))
    with pytest.raises(MemoryError):
        a[np.zeros(1_000_000, int)]


@given(tensors(fills=True), generators(), st.sampled_from(["raise", "wrap", "clip"]))
def test_take(a, rng, mode):
    axis = None if rng.random() < 0.3 or not a.ndim else int(rng.integers(-a.ndim, a.ndim))
    n = a.size if axis is None else a.shape[axis]
    spill = 0 if mode == "raise" and n else 3
    indices = rng.integers(-n - spill, n + spill, [(), (4,), (2, 3), (0,)][rng.integers(4)])
    if not n and indices.size:
        with pytest.raises(IndexError):
            sparsa.take(a, indices, axis, mode=mode)
        return
    expected = np.take(dense(a), indices, axis, mode=mode)
    assert_same(a.take(indices, axis, mode=mode), expected, isinstance(expected, np.ndarray))


@given(tensors(fills=True), generators())
def test_compress(a, rng):
    axis = None if rng.random() < 0.3 or not a.ndim else int(rng.integers(-a.ndim, a.ndim))
    n = a.size if axis is None else a.shape[axis]
    condition = rng.integers(0, 3, rng.integers(n + 1))
    expected = np.compress(condition, dense(a), axis)
    for given_as in condition, *(sparsa.from_dense(condition, fill_value=f) for f in (0, 1)):
        assert_same(sparsa.compress(given_as, a, axis), expected, sparse=True)


def test_bad_arguments_of_take_and_compress():
    a = sparsa.eye(3)
    with pytest.raises(np.exceptions.AxisError):
        sparsa.take(a, [0], axis=2)
    with pytest.raises(IndexError, match="take: index 9"):
        sparsa.take(a, [9])
    with pytest.raises(TypeError, match="take: indices"):
        sparsa.take(a, np.array([0.5]))
    with pytest.raises(ValueError, match="take: mode"):
        sparsa.take(a, [0], mode="fold")
    with pytest.raises(IndexError, match="compress: index 3"):
        sparsa.compress([0, 0, 0, 1], a, axis=0)
    with pytest.raises(ValueError, match="compress: condition"):
        sparsa.compress([[True]], a)
