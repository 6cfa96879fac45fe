"""The named elementwise functions against dense NumPy, and elementwise work on huge shapes."""

import numpy as np
import pytest
import scipy.special
import torch
from hypothesis import given
from hypothesis import strategies as st
from oracle import DTYPES, arrays, assert_same, broadcastable, dense, shapes, tensors

import sparsa

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

REAL = ["f8", "f4", "i8", "u1"]
HUGE = 2**40


@st.composite
def mixes(draw, count, dtypes=REAL):
    """Operands that broadcast together, and their dense forms."""
    shape, found = draw(shapes()), []
    for kind in draw(
        st.permutations(["s", *(draw(st.sampled_from("sdn")) for _ in range(count - 1))])
    ):
        own = draw(broadcastable(shape))
        kinds = {
            "s": tensors(own, dtypes, fills=True, special=True),
            "d": arrays(own, dtypes, special=True),
            "n": st.sampled_from([0, 1, 2.5]),
        }
        found.append(draw(kinds[kind]))
    return found, [dense(x) if sparsa.is_sparse(x) else x for x in found]


def all_sparse(operands):
    return all(sparsa.is_sparse(x) or np.ndim(x) == 0 for x in operands)


@given(mixes(3, [*REAL, "?", "c16"]))
def test_where(mix):
    (_, x, y), forms = mix
    sparse = all_sparse((x, y)) and any(map(sparsa.is_sparse, mix[0]))
    assert_same(np.where(*mix[0]), np.where(*forms), sparse=sparse)


@given(mixes(3))
def test_clip(mix):
    assert_same(np.clip(*mix[0]), np.clip(*mix[1]), sparse=all_sparse(mix[0]))


@given(mixes(2, [*REAL, "c16"]), st.booleans())
def test_comparing_whole_tensors(mix, equal_nan):
    operands, forms = mix
    options = {"rtol": 0.4, "atol": 0.5, "equal_nan": equal_nan}
    assert_same(np.isclose(*operands, **options), np.isclose(*forms, **options))
    assert np.allclose(*operands, **options) is np.allclose(*forms, **options)
    for pair in (operands, (operands[0], forms[0]), (forms[1], operands[1])):
        expected = np.array_equal(*map(dense, pair), equal_nan=equal_nan)
        assert sparsa.array_equal(*pair, equal_nan=equal_nan) is expected


@pytest.mark.parametrize(
    "function",
    [
        np.real,
        np.imag,
        np.nan_to_num,
        lambda x: np.nan_to_num(x, nan=7, posinf=8),
        lambda x: np.round(x / 7, 2),
        lambda x: x.round(),
        lambda x: x.clip(max=1),
        lambda x: np.clip(x, 1, None),
    ],
)
@given(a=tensors(dtypes=[*REAL, "c16"], fills=True, special=True))
def test_functions_of_one_tensor(function, a):
    assert_same(function(a), function(dense(a)), sparse=True)


@given(tensors(dtypes=[d for d in DTYPES if d.kind != "c"], fills=True, special=True))
def test_activations(a):
    x = dense(a)
    expected = scipy.special.expit(x.astype(float)).astype(np.exp(x).dtype)
    assert_same(sparsa.sigmoid(a), expected, sparse=True)
    assert_same(sparsa.sigmoid(x), expected, sparse=False)
    assert_same(sparsa.relu(a), np.where(x < 0, np.zeros_like(x), x), sparse=True)
    assert_same(sparsa.hard_sigmoid(a, 0.25), np.clip(0.25 * x + 0.5, 0, 1), sparse=True)


@pytest.mark.filterwarnings("error")
def test_sigmoid_does_not_overflow():
    a = sparsa.asarray([-1000.0, 0, 1000])
    assert_same(sparsa.sigmoid(a), [0, 0.5, 1])
    assert_same(a.map(sparsa.sigmoid), [0.0, 0, 1])


@given(tensors(fills=True, special=True))
def test_nonzero(a):
    assert_same(np.argwhere(a), np.argwhere(dense(a)))
    if not a.ndim:
        with pytest.raises(ValueError):
            a.nonzero()
        return
    for found, expected in zip(np.where(a), np.nonzero(dense(a)), strict=True):
        assert_same(found, expected)


def test_results_have_values_of_their_own():
    a = sparsa.asarray([[1, 0], [0, 2]])
    for result in (+a, a.round(), a.clip(), np.nan_to_num(a), np.where(True, a, 0), a * 1):
        assert not np.shares_memory(result.values, a.values)


def test_a_replacement_may_be_a_list():
    x = np.array([np.nan, 0, 1])
    assert_same(np.nan_to_num(sparsa.asarray(x), nan=[2]), np.nan_to_num(x, nan=[2]))


def test_bad_arguments():
    a = sparsa.eye(2)
    with pytest.raises(ValueError, match="where"):
        sparsa.where(a, a)
    with pytest.raises(ValueError, match="clip: shapes"):
        a.clip(np.ones(3))
    with pytest.raises(TypeError, match="round: decimals"):
        a.round(0.5)


def test_absent_and_stored_zeros():
    a, b = sparsa.asarray([[0, 6, 3, 0]]), sparsa.asarray([[4, 2, 0, 0]])
    assert_same(a / b, [[0, 3, np.inf, np.nan]], sparse=True)
    assert_same(sparsa.asarray([[0, 5, 7]]) * np.array([[2], [3]]), [[0, 10, 14], [0, 15, 21]])
    t = sparsa.coo([[0, 0, 1], [0, 0, 2], [1, 3, 0]], [1.0, 3, 5], (2, 3, 4))
    normalised = t / t.sum(-1, keepdims=True)
    assert (normalised.pattern, normalised.fill_value) == (t.pattern, 0)
    assert normalised.values.tolist() == [0.25, 0.75, 1]


@pytest.mark.parametrize("shape", [(HUGE, HUGE), (HUGE,) * 3, (2**31, 2**31), (9, 2**22, 2**22)])
def test_huge_shapes(shape):
    corner, rest = [n - 1 for n in shape], [0] * (len(shape) - 1)
    a = sparsa.coo(np.transpose([[0, *rest], [5, *rest], corner]), [1.0, -2, 3], shape)
    b = sparsa.coo(np.transpose([[5, *rest], [7, *rest], corner]), [4.0, 5, 6], shape)
    assert (a + b).values.tolist() == [1, 2, 5, 9]
    assert (a + b).coords.T.tolist() == [[0, *rest], [5, *rest], [7, *rest], corner]
    assert (a * b).values.tolist() == [-8, 18]
    assert (a / (b + 1)).values.tolist() == [1, -0.4, 0, 3 / 7]
    assert (a * np.broadcast_to(2.0, shape[-1])).values.tolist() == [2, -4, 6]
    assert np.where(a > 0, a, b).values.tolist() == [1, 4, 5, 3]
    assert (np.exp(a).nnz, np.exp(a).fill_value) == (3, 1)
    assert a.clip(0, 2).values.tolist() == [1, 0, 2]
    assert np.argwhere(a > 2).tolist() == [corner]
    assert np.allclose(a, a.copy()) and not np.array_equal(a, b)
    with pytest.raises(MemoryError):
        a + np.ones((1,) * len(shape))
    with pytest.raises(MemoryError):
        (a + 1).nonzero()


def test_nonzero_gives_arrays_of_its_own_when_no_zero_is_stored():
    a = sparsa.coo([[1, 2**40], [0, 3]], [1.0, np.nan])
    found = a.nonzero()
    assert [x.tolist() for x in found] == [[1, 2**40], [0, 3]]
    assert all(x.dtype == np.int64 and x.flags.writeable for x in found)


@pytest.mark.parametrize("library", [np.asarray, torch.tensor])
def test_fills_and_plain_numbers_meet_an_absent_zero_as_in_numpy(library):
    a, b = (sparsa.from_dense(library(x)) for x in ([0.0, 0, 0, 2], [0.0, 4, np.inf, 0]))
    nan, inf = np.nan, np.inf
    for found, expected in [
        (a / b, [nan, 0, 0, inf]),
        (a / a, [nan, nan, nan, 1]),
        (a / (b - b + 1), [0, 0, nan, 2]),
        (a / 0, [nan, nan, nan, inf]),
        (a * nan, [nan] * 4),
        (a * b, [0, 0, 0, 0]),
        (a * (b + inf), [nan, 0, 0, inf]),
        (a / b.to_dense(), [0, 0, 0, inf]),
        (a[None] / b, [[0, 0, 0, inf]]),
    ]:
        np.testing.assert_array_equal(found.tolist(), expected)


def test_normalising_by_a_sparse_sum_leaves_empty_lines_empty():
    a = sparsa.coo([[0, 0], [1, 1], [0, 2]], [1.0, 3.0], (2, 2, 3))
    shares = a / a.sum(axis=-1, keepdims=True)
    assert (shares.values.tolist(), shares.fill_value) == ([0.25, 0.75], 0)


def test_the_fill_of_where_does_not_depend_on_the_condition():
    a, first = sparsa.eye(30), np.arange(30)[:, None] < 1
    for condition in first, ~first, np.broadcast_to(first, a.shape):
        for x, y, fill in (a, np.nan, 0), (5, a + 1, 1), (a + 1, a, 0), (a + 1, a + 2, 1):
            found = np.where(condition, x, y)
            assert_same(found, np.where(condition, dense(x), dense(y)), sparse=True)
            assert found.fill_value == fill
    huge = sparsa.zeros((10**6, 10**6))
    condition = np.broadcast_to(np.arange(10**6) > 0, huge.shape)
    assert np.where(condition, huge, 1).nnz == 10**6


@pytest.mark.parametrize("other_row", [[1, 1, 1, 1], [0, 0, 0, 0]])
def test_a_masked_softmax_of_one_row_ignores_the_other_rows(other_row):
    a, mask = sparsa.from_dense([[1.0, 0, 2, 0]] * 2), np.array([[1, 1, 0, 0], other_row], bool)
    assert dense(sparsa.softmax(np.where(mask, a, -np.inf)))[0].tolist() == [1, 0, 0, 0]
