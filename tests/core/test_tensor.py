"""Inspecting a tensor, deriving others from it, lazy views, pickling and `repr`."""

import copy
import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import DTYPES, assert_same, dense, make, shapes, stored, tensors

import sparsa


@given(tensors(fills=True, special=True))
def test_attributes_agree_with_the_dense_form(a):
    x = dense(a)
    assert (a.shape, a.ndim, a.size, a.dtype, a.device) == (x.shape, x.ndim, x.size, x.dtype, "cpu")
    positions = math.prod(a.shape[: a.sparse_ndim])
    assert a.density == (a.nnz / positions if positions else 0)
    assert a.sparsity == 1 - a.density
    assert_same(a.to_dense(), x, sparse=False)
    assert_same(sparsa.to_dense(a), x, sparse=False)


@given(data=st.data())
def test_nnz_per_batch(data):
    shape = data.draw(shapes(min_rank=2))
    a = data.draw(tensors(shape, dtypes=["f8"], sparse_ndim=len(shape)))
    np.testing.assert_array_equal(a.nnz_per_batch, stored(a).sum(axis=(-2, -1)))
    assert a.nnz_per_batch.shape == shape[:-2]


def test_nbytes_counts_values_and_indices():
    assert sparsa.coo([[0, 1], [1, 2]], [1.0, 2.0]).nbytes == 2 * 8 + 4 * 4
    assert sparsa.csr([0, 1, 2], [1, 2], [1.0, 2.0], (2, 3)).nbytes == 2 * 8 + 5 * 4


def test_functions_that_take_either_kind_of_array():
    x = np.array([[0, 2, 0, np.nan]])
    a = sparsa.coo([[0, 0, 0], [0, 1, 3]], [0, 2, np.nan])
    assert (sparsa.is_sparse(a), sparsa.is_sparse(x)) == (True, False)
    assert sparsa.to_dense(x) is x
    assert sparsa.count_nonzero(a) == sparsa.count_nonzero(x) == 2
    assert sparsa.sparsity(a) == sparsa.sparsity(x) == 0.5


@given(tensors(fills=True, special=True))
def test_count_nonzero_reads_values_and_the_fill(a):
    count = np.count_nonzero(dense(a))
    assert sparsa.count_nonzero(a) == count
    assert sparsa.sparsity(a) == (1 - count / a.size if a.size else 1)


def test_with_values_never_copies():
    a, values = sparsa.eye(3) + 5, np.arange(12, dtype="f4").reshape(3, 4)[:, ::2]
    b = a.with_values(values, fill_value=0)
    assert b.values is values
    assert (b.pattern, b.shape, b.dtype, b.fill_value) == (a.pattern, (3, 3, 2), "f4", 0)
    assert a.with_values(values, fill_value=2).fill_value == 2


def test_assigning_values_touches_one_tensor():
    a = sparsa.eye(2) + 1
    twin = copy.copy(a)
    a.values = np.array([5.0, 6.0])
    assert_same(a, [[5.0, 1], [1, 6]])
    assert_same(twin, np.eye(2) + 1)


def test_augmented_assignment_writes_into_no_shared_array():
    a = sparsa.eye(2)
    twin = a.with_values(a.values)
    a *= 3
    a += twin
    assert_same(a, 4 * np.eye(2))
    assert_same(twin, np.eye(2))


@given(tensors(fills=True))
def test_copy_shares_no_values(a):
    before = dense(a)
    for result in (a.copy(), a.astype(a.dtype)):
        assert_same(result, before, sparse=True)
        result.values[...] = 1
    assert_same(a, before)


@given(tensors(dtypes=["f8", "i8", "?"], fills=True), st.sampled_from(DTYPES))
@pytest.mark.filterwarnings("ignore:invalid value")
def test_astype(a, dtype):
    a = a.map(abs) if dtype.kind == "u" else a
    assert_same(a.astype(dtype), dense(a).astype(dtype), sparse=True)


def test_astype_and_to_device_with_nothing_to_do():
    a = sparsa.eye(2)
    assert a.astype(float, copy=False) is a
    assert a.to_device("cpu") is a


@given(tensors(dtypes=["f8", "i8", "c16"], fills=True), st.sampled_from([0, 1, 2.5]))
def test_prune(a, threshold):
    x = dense(a)
    far = abs(x - a.fill_value) > threshold
    kept = np.broadcast_to(far.any(tuple(range(a.sparse_ndim, a.ndim)), keepdims=True), a.shape)
    pruned = a.prune(threshold)
    assert_same(pruned, np.where(kept, x, a.fill_value), sparse=True)
    np.testing.assert_array_equal(stored(pruned), kept)


def test_entries_that_cancel_stay_until_pruned():
    a = sparsa.eye(3)
    assert ((a - a).nnz, (a - a).prune().nnz) == (3, 0)


def test_map_keeps_the_fill_unless_given_one():
    a = sparsa.coo([[0]], [0.0], (2,))
    assert_same(a.map(np.exp), [1.0, 0])
    assert_same(a.map(np.exp, fill_value=7), [1.0, 7])


@given(data=st.data())
def test_transposes(data):
    a = data.draw(tensors(fills=True))
    x, axes = dense(a), data.draw(st.permutations(range(a.ndim)))
    assert_same(sparsa.transpose(a, axes), x.transpose(axes), sparse=True)
    assert_same(a.T, x.T, sparse=True)
    if a.ndim >= 2:
        assert_same(a.mT, x.mT, sparse=True)


@given(tensors(dtypes=["c16", "f8", "i8"], fills=True))
def test_conj(a):
    a = a * 1j if a.dtype.kind == "c" else a
    assert_same(a.conj(), dense(a).conj(), sparse=True)
    assert_same(a.conj().conj(), dense(a))


VIEWS = {
    "mT": lambda a: a.mT,
    "T": lambda a: a.T,
    "conj": lambda a: a.conj(),
    "adjoint": lambda a: a.mT.conj(),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_view_sees_later_writes_and_refuses_its_own(view):
    a = make(np.random.default_rng(0), (3, 4), "c16")
    lazy, copied, before = view(a), view(a).copy(), dense(a)
    assert_same(lazy, view(before))
    a.values[:] *= 2j
    assert_same(lazy, view(2j * before))
    assert_same(copied, view(before))
    with pytest.raises(ValueError, match="read-only"):
        lazy.values[0] = 1
    assert view(lazy).values is a.values


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_view_allocates_nothing(view, peak_bytes):
    a = sparsa.random((500, 500), 0.2, dtype="c16", rng=0)
    assert peak_bytes(lambda: repr(view(a))) < a.nnz // 4


@given(tensors(fills=True, special=True), st.sampled_from([2, pickle.HIGHEST_PROTOCOL]))
def test_pickling(a, protocol):
    b = pickle.loads(pickle.dumps(a, protocol))
    assert_same(b, dense(a), sparse=True)
    assert b.pattern == a.pattern == pickle.loads(pickle.dumps(a.pattern, protocol))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_can_be_pickled(dtype):
    a = make(np.random.default_rng(0), (3, 4), dtype, fill=1)
    assert_same(pickle.loads(pickle.dumps(a)), dense(a))


def test_a_pickle_holds_no_caches_and_keeps_patterns_shared():
    a, x = sparsa.random((40, 40), 0.2, rng=0), np.ones(40)
    size = len(pickle.dumps(a))
    product = a.mT @ (a @ x)
    assert a.mT.coords.size and len(pickle.dumps(a)) == size
    b, c = pickle.loads(pickle.dumps([a, 2 * a]))
    assert b.pattern is c.pattern
    assert_same(b.mT @ (b @ x), product)


def test_unpickling_keeps_no_alias_of_out_of_band_indices():
    buffers = []
    data = pickle.dumps(sparsa.eye(3).pattern, 5, buffer_callback=buffers.append)
    received = [bytearray(buffer) for buffer in buffers]
    pattern = pickle.loads(data, buffers=received)
    for buffer in received:
        np.frombuffer(buffer, np.uint8)[:] = 99
    assert pattern == sparsa.eye(3).pattern


def test_shallow_and_deep_copies():
    a = sparsa.eye(2)
    assert not np.shares_memory(copy.copy(a).values, a.values)
    assert not np.shares_memory(copy.deepcopy(a).values, a.values)


def test_repr():
    a = sparsa.coo([[0]], np.ones((1, 2), "f4"), (3, 2), fill_value=np.nan)
    assert repr(sparsa.eye(4)) == "SparseTensor(shape=(4, 4), dtype=float64, nnz=4, density=0.25)"
    assert repr(a) == (
        "SparseTensor(shape=(3, 2), dtype=float32, nnz=1, density=0.333, "
        "dense_shape=(2,), fill_value=nan)"
    )
    assert "density=0)" in repr(sparsa.zeros((0, 3)))


def test_with_values_never_drops_a_fill_unasked():
    for a in np.exp(sparsa.eye(2)), sparsa.eye(2) + np.nan, ~sparsa.eye(2, dtype=bool):
        with pytest.raises(ValueError, match="fill_value="):
            a.with_values(a.values)
        assert_same(a.with_values(a.values, fill_value=a.fill_value), dense(a))


def test_print_lists_the_entries_and_cuts_a_long_list():
    a = sparsa.coo([[0, 10]], [[1, 2], [3, 4]], (11, 2))
    assert str(a).splitlines() == [repr(a), "  (0,)   [1 2]", "  (10,)  [3 4]"]
    lines = str(sparsa.eye(100, k=1).T).splitlines()
    assert (len(lines), lines[1], lines[26]) == (52, "  (1, 0)    1.0", "  ...")
    assert lines[-1] == "  (99, 98)  1.0"
    assert str(empty := sparsa.zeros((2, 2))) == repr(empty)
