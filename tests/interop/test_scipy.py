"""Exchange with SciPy."""

import operator

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from oracle import COMMON_DTYPES, assert_same, dense, shapes, small_numbers, tensors

import sparsa

FORMATS = ["coo", "csr", "csc", "bsr", "dia", "dok", "lil"]
X = np.array([[1.0, 0, 2, 0], [0, 3, 0, 0]])


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("dtype", COMMON_DTYPES, ids=str)
def test_every_format_comes_in(form, kind, dtype):
    x = small_numbers(np.random.default_rng(0), (4, 6), dtype)
    make = getattr(scipy.sparse, f"{form}_{kind}")
    assert_same(sparsa.asarray(make(x)), x, sparse=True)
    assert_same(sparsa.asarray(make((3, 2), dtype=dtype)), np.zeros((3, 2), dtype), sparse=True)


def test_diagonals_that_reach_outside_the_matrix():
    x = scipy.sparse.dia_array((np.arange(1.0, 19).reshape(3, 6), [-2, 1, 7]), shape=(3, 4))
    assert_same(sparsa.asarray(x), [[0.0, 8, 0, 0], [0, 0, 9, 0], [1, 0, 0, 10]])


def test_blocks_that_are_not_square():
    x = small_numbers(np.random.default_rng(0), (4, 6), "f8")
    assert_same(sparsa.asarray(scipy.sparse.bsr_array(x, blocksize=(2, 3))), x)


@pytest.mark.parametrize(
    ("form", "shape"), [("coo", (5,)), ("csr", (5,)), ("dok", (5,)), ("coo", (2, 3, 4))]
)
def test_other_ranks_come_in(form, shape):
    x = small_numbers(np.random.default_rng(0), shape, "f8")
    assert_same(sparsa.asarray(getattr(scipy.sparse, f"{form}_array")(x)), x)


@pytest.mark.parametrize("form", ["csr", "csc"])
def test_unsorted_and_repeated_indices_are_read_and_left_alone(form):
    shape = (1, 4) if form == "csr" else (4, 1)
    x = getattr(scipy.sparse, f"{form}_array")(([4, 1, 2, 8], [3, 0, 3, 1], [0, 4]), shape)
    x.has_canonical_format = True  # a flag that is not to be trusted
    assert_same(sparsa.asarray(x), np.reshape([1, 8, 0, 6], shape))
    assert (x.indices.tolist(), x.data.tolist()) == ([3, 0, 3, 1], [4, 1, 2, 8])


def test_spare_room_after_the_last_row_is_ignored():
    x = scipy.sparse.csr_array(X)
    x.indices, x.data = np.append(x.indices, 99), np.append(x.data, 99)
    assert_same(sparsa.asarray(x), X)


def test_later_changes_to_scipys_indices_do_not_reach_the_tensor():
    x = scipy.sparse.csr_array(X)
    a = sparsa.asarray(x)
    x.indices[:] = x.indptr[:] = 99
    assert_same(a, X)


@pytest.mark.parametrize("form", ["csr", "csc", "bsr"])
@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("indices", lambda x: x + 4),
        ("indices", lambda x: x - 4),
        ("indices", lambda x: x[:-1]),
        ("data", lambda x: x[:-1]),
        ("indptr", lambda x: x[::-1]),
        ("indptr", lambda x: x * 1000),
        ("indptr", lambda x: -x),
        ("indptr", lambda x: x[1:]),
        ("indptr", lambda x: x[:0]),
    ],
)
def test_malformed_compressed_arrays_are_refused(form, name, damage):
    x = scipy.sparse.coo_array(X).asformat(form)
    setattr(x, name, damage(getattr(x, name)))
    with pytest.raises(ValueError, match=r"^asarray: "):
        sparsa.asarray(x)


def test_malformed_coordinates_are_refused():
    x = scipy.sparse.coo_array(X)
    x.coords[1][0] = 7
    with pytest.raises(ValueError, match=r"^asarray: coords\[1\]\[0\] is 7"):
        sparsa.asarray(x)


@pytest.mark.parametrize(
    ("row", "data"),
    [([9], [1.0]), ([1.5], [1.0]), ([2**70], [1.0]), ([1], [1.0] * 500), ([0, 1], [1.0])],
)
def test_malformed_lists_are_refused(row, data):
    x = scipy.sparse.lil_array(X)
    x.rows[1], x.data[1] = row, data
    with pytest.raises(ValueError, match=r"^asarray: "):
        sparsa.asarray(x)


def test_lists_may_hold_numpys_integers():
    x = scipy.sparse.lil_array((2, 2**31 - 1))
    x.rows[1], x.data[1] = [*np.array([2**30, 2**30 + 1], "i4")], [5.0, 7.0]
    assert sparsa.asarray(x).coords.tolist() == [[1, 1], [2**30, 2**30 + 1]]


@pytest.mark.parametrize(("shape", "key"), [(4, 1.5), ((2, 4), (1, 1.5)), ((2, 4), (1, 1, 1))])
def test_malformed_keys_are_refused(shape, key):
    x = scipy.sparse.dok_array(np.ones(shape))
    x._dict[key] = 1.0
    with pytest.raises(ValueError, match=r"^asarray: "):
        sparsa.asarray(x)


@pytest.mark.parametrize("offsets", [[0], [0.5, 2]])
def test_malformed_diagonals_are_refused(offsets):
    x = scipy.sparse.dia_array(X)
    x.offsets = np.array(offsets)
    with pytest.raises(ValueError, match=r"^asarray: "):
        sparsa.asarray(x)


def test_scipys_arrays_are_operands():
    a, x = sparsa.from_dense(X), scipy.sparse.csr_array(X)
    assert_same(a @ x.T, X @ X.T, sparse=True)
    assert_same(sparsa.matmul(x, a.mT), X @ X.T, sparse=True)
    assert_same(a + x, 2 * X, sparse=True)
    assert_same(a - x, 0 * X, sparse=True)
    assert_same(a * x, X * X, sparse=True)
    assert_same(sparsa.matmul(X, np.eye(4), mask=x), X, sparse=True)
    assert_same(sparsa.to_dense(x), X, sparse=False)


@given(shapes(min_rank=1).flatmap(tensors))
def test_round_trip(a):
    x = a.to_scipy()
    assert x.format == ("csr" if a.ndim == 2 else "coo")
    assert_same(x.toarray(), dense(a))
    assert_same(sparsa.asarray(x), dense(a))


@pytest.mark.parametrize("form", ["coo", "csr"])
def test_values_can_be_shared_and_stored_zeros_are_kept(form):
    a = sparsa.coo([[0, 1], [1, 0]], [0.0, 2.0])
    x = a.to_scipy(form, share=True)
    assert x.nnz == sparsa.asarray(x).nnz == 2
    assert np.shares_memory(sparsa.asarray(x, share=True).values, a.values)


@pytest.mark.parametrize("form", ["coo", "csr", "csc", "bsr"])
@pytest.mark.parametrize("dense_form", [np.array([[1.0, 2], [0, 3]]), np.diag([1.0, 2])])
def test_work_in_place_in_scipy_leaves_tensors_alone(form, dense_form):
    source = sparsa.from_dense(dense_form)
    x = source.to_scipy(form)
    results = [sparsa.asarray(x), sparsa.reshape(x, (2, 2)), sparsa.transpose(x).T]
    x.data.flat[0] = 0
    x.eliminate_zeros()
    x.data *= 2
    for a in (source, *results):
        assert_same(a, dense_form)


def test_a_few_tall_blocks_need_no_indptr(peak_bytes):
    blocks = np.arange(4000.0).reshape(2, 1000, 2)
    indptr = np.repeat([0, 2], 5000)
    x = scipy.sparse.bsr_array((blocks, [2, 0], indptr), (9999 * 1000, 6))
    a = sparsa.asarray(x)
    assert a.nnz == 4000
    assert_same(a[4999_000:5000_000], np.hstack([blocks[1], 0 * blocks[0], blocks[0]]))
    assert peak_bytes(lambda: sparsa.asarray(x)) < 2**21
    in_order = scipy.sparse.bsr_array((blocks[:1], [0], indptr // 2), x.shape)
    assert not np.shares_memory(sparsa.asarray(in_order).values, in_order.data)


@pytest.mark.parametrize(("shape", "form"), [((2, 2**40), "csr"), ((2**40, 2**40), "coo")])
def test_huge_axes_go_out_and_come_back(shape, form):
    a = sparsa.coo([[1], [2**39]], [3.0], shape)
    assert a.to_scipy().format == form
    assert sparsa.asarray(a.to_scipy()).pattern == a.pattern


@pytest.mark.parametrize("form", FORMATS)
def test_every_format_goes_out(form):
    x = sparsa.from_dense(X).to_scipy(form)
    assert x.format == form
    assert_same(x.toarray(), X)


@pytest.mark.parametrize("form", ["coo", "csr", "dok"])
def test_a_vector_goes_out(form):
    assert_same(sparsa.from_dense(X[0]).to_scipy(form).toarray(), X[0])


@pytest.mark.parametrize(("shape", "form"), [((2, 2), "dense"), ((2,), "csc"), ((2, 2, 2), "csr")])
def test_a_format_that_scipy_lacks_is_refused(shape, form):
    with pytest.raises(ValueError, match=r"^to_scipy: .*coo"):
        sparsa.zeros(shape).to_scipy(form)


@pytest.mark.parametrize("operation", [operator.matmul, operator.mul, operator.truediv])
def test_scipy_on_the_left_answers_as_for_its_own_arrays(operation):
    x, a = scipy.sparse.csr_array([[1.0, 2], [0, 3]]), sparsa.asarray([[4.0, 0], [5, 6]])
    with np.errstate(all="ignore"):
        assert_same(sparsa.to_dense(operation(x, a)), sparsa.to_dense(operation(x, a.to_scipy())))
