"""Assignment against dense NumPy."""

import copy

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from keys import dense_key, random_key
from oracle import (
    DTYPES,
    HUGE,
    arrays,
    assert_same,
    broadcastable,
    dense,
    entries,
    generators,
    huge,
    make,
    tensors,
)
from structures import assert_alike, results_of

import sparsa
from sparsa.ops.indexing import setitem


def check(a, key, value):
    """Assign to a tensor that shares everything with `a`, which must not change."""
    before, target = dense(a), copy.copy(a)
    expected = before.copy()
    try:
        expected[dense_key(key)] = dense(value) if sparsa.is_sparse(value) else value
    except (IndexError, ValueError, TypeError, OverflowError) as error:
        with pytest.raises(type(error)):
            target[key] = value
        expected = before
    else:
        target[key] = value
    assert_same(target, expected, sparse=True)
    assert target.sparse_ndim == a.sparse_ndim
    np.testing.assert_array_equal(target.fill_value, a.fill_value)
    assert_same(a, before)


@pytest.mark.parametrize("kind", ["number", "dense", "sparse"])
@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@given(data=st.data(), a=tensors(fills=True, special=True), rng=generators())
def test_any_key(kind, data, a, rng):
    for _ in range(2):
        key = random_key(rng, a.shape)
        try:
            region = dense(a)[dense_key(key)].shape
        except IndexError:
            region = ()
        shape = (1,) * (rng.random() < 0.1) + data.draw(broadcastable(region))
        if kind == "number":
            value = data.draw(st.sampled_from([a.fill_value, 0, 1, 2.5]))
        elif kind == "dense":
            value = data.draw(arrays(shape))
        else:
            value = data.draw(tensors(shape, fills=True))
            if rng.random() < 0.7:
                value = value.astype(a.dtype)
                value = value.with_values(value.values, fill_value=a.fill_value)
        check(a, key, value)


@given(tensors(dtypes=DTYPES, fills=True), generators())
def test_one_element(a, rng):
    check(a, tuple(int(rng.integers(-n, n or 1)) for n in a.shape), int(rng.integers(3)))


@pytest.mark.parametrize("dtype", ["u1", "i8", "f4", "?", "c8"])
@pytest.mark.parametrize("key", [(0, 1), 0, np.s_[:, [1, 1]]])
def test_numbers_are_cast_as_numpy_casts_them(dtype, key):
    a = make(np.random.default_rng(0), (2, 2), dtype)
    for value in 300, -1, 2.7, np.nan, np.inf, 1j, True, "x", None, [1, 300], [1, 2, 3], 2**70:
        check(a, key, value)


def test_the_last_write_wins_even_where_it_stores_nothing():
    a = sparsa.asarray([[1, 1], [1, 1]])
    a[[0, 0]] = sparsa.asarray([[5, 6], [0, 7]])
    assert entries(a) == {(0, 1): 7, (1, 0): 1, (1, 1): 1}


def test_which_entries_are_stored():
    a = sparsa.asarray([[1, 2], [3, 4]])
    a[0] = 0
    assert entries(a) == {(1, 0): 3, (1, 1): 4}
    a[0] = [0, 5]
    assert entries(a) == {(0, 0): 0, (0, 1): 5, (1, 0): 3, (1, 1): 4}
    b = sparsa.from_dense(np.ones((3, 2)), sparse_ndim=1)
    b[1] = 0
    assert b.nnz == 2


def test_assignment_touches_one_tensor():
    a = sparsa.asarray([[1, 2], [3, 4]])
    values = a.values
    row, view, pattern = a[0], a.mT, a.pattern
    a[0, 0] = 9
    assert (row[0], view[0, 0], values[0], a[0, 0]) == (1, 1, 1, 9)
    assert a.pattern is pattern


def test_assigning_to_stored_entries_keeps_the_pattern_and_the_old_values():
    a = sparsa.asarray([[1, 0, 2], [0, 3, 0]])
    pattern, values = a.pattern, a.values
    a[[1, 0, 1], [1, 2, 1]] = [4, 5, 6]
    a.setdiag([7, 8])
    assert a.pattern is pattern
    assert (values.tolist(), a.values.tolist()) == ([1, 2, 3], [7, 5, 8])


def test_the_value_is_copied():
    for a in sparsa.zeros(3), sparsa.asarray(np.ones(3)):
        for value in np.arange(1.0, 4), sparsa.asarray(np.arange(1.0, 4)):
            a[:] = value
            assert not np.shares_memory(a.values, getattr(value, "values", value))


def test_a_tensor_as_its_own_value_and_mask():
    a = make(np.random.default_rng(1), (5, 5))
    check(a, np.s_[::-1], a)
    check(a, ..., a.mT)
    check(a, a < 1, 0)
    check(a, a > 1, -a[a > 1])
    b, expected = a.copy(), dense(a)
    b[1:3] = scipy.sparse.csr_array(expected[:2])
    b[[0, 0, 4]] += 1
    expected[1:3] = expected[:2]
    expected[[0, 0, 4]] += 1
    assert_same(b, expected)


@pytest.mark.usefixtures("several_threads")
def test_mid_sized_matrix():
    rng = np.random.default_rng(2)
    a, rows = make(rng, (500, 400), density=0.1), rng.integers(0, 400, 300)
    check(a, np.ix_(rows, rows), make(rng, (300, 300), density=0.1))
    check(a, (rows, rows[::-1]), rng.random(300))
    check(a, np.s_[:, rows], 0)


def test_huge_regions():
    a = huge()
    a[1:, ::2] = 0
    a[2, -1] = 4
    assert entries(a) == {(0, 7): 1, (2, HUGE - 1): 4, (HUGE - 1, 3): 3}
    a[a < 2] = 0
    assert entries(a) == {(2, HUGE - 1): 4, (HUGE - 1, 3): 3}
    a[::-1] = huge()
    assert entries(a) == {(0, 3): 3, (HUGE - 6, HUGE - 2): 2, (HUGE - 1, 7): 1}
    a[[0, 1]] = huge()[5]
    assert entries(a[:2]) == {(0, HUGE - 2): 2, (1, HUGE - 2): 2}
    rows = np.arange(1_000_000)
    a[np.ix_(rows, rows + HUGE - len(rows))] = 0
    assert a.nnz == 2
    with pytest.raises(MemoryError):
        a[0] = 1
    a[...] = sparsa.zeros(HUGE)
    assert a.nnz == 0


def test_errors_name_the_shapes():
    a = sparsa.eye(3)
    with pytest.raises(ValueError, match=r"assignment: .* shape \(2,\) into shape \(3,\)"):
        a[0] = [1, 2]
    with pytest.raises(IndexError, match="assignment: index 3"):
        a[[0, 3]] = 1
    assert_same(a, np.eye(3))


HOLDERS = {
    "values": lambda a: a.values,
    "slice of values": lambda a: a.values[1:],
    "memoryview": lambda a: a.values.data,
    "DLPack": lambda a: np.from_dlpack(a.values),
    "base": lambda a: a.values if a.values.base is None else a.values.base,
    "view": lambda a: a.mT,
    "conjugate": lambda a: a.conj(),
    "shallow copy": copy.copy,
    "row": lambda a: a[1],
    "reshaped": lambda a: a.reshape(-1),
    "SciPy": lambda a: a.to_scipy().data,
}
WRITES = {
    "element": lambda a: a.__setitem__((1, 1), 7),
    "elements": lambda a: a.__setitem__(([1, 0], [1, 1]), 7),
    "diagonal": lambda a: a.setdiag(7),
}


@pytest.mark.parametrize("side", [50, 150])  # the larger lies in recycled memory
@pytest.mark.parametrize("write", WRITES)
def test_values_are_overwritten_only_if_nothing_else_sees_them(side, write):
    def address(a):
        return a.values.ctypes.data

    a = sparsa.from_dense(np.ones((side, side)))
    before = address(a)
    WRITES[write](a)
    assert (a[1, 1], address(a)) == (7, before)
    for name, hold in HOLDERS.items():
        a = sparsa.from_dense(np.ones((side, side)))
        held = hold(a)
        WRITES[write](a)
        assert a[1, 1] == 7
        assert np.max(held.values if sparsa.is_sparse(held) else held) == 1, name


@pytest.mark.parametrize("write", WRITES)
def test_values_that_pytorch_sees_are_not_overwritten(write):
    torch = pytest.importorskip("torch")
    for share in (torch.from_numpy, torch.from_dlpack):
        a = sparsa.from_dense(np.ones((150, 150)))
        held = share(a.values)[1:]
        WRITES[write](a)
        assert (a[1, 1], held.max()) == (7, 1)


@pytest.mark.parametrize("write", WRITES)
def test_borrowed_memory_is_never_overwritten(write):
    memory, parent = bytearray(np.ones(4).tobytes()), np.ones(9)
    pattern = sparsa.from_dense(np.ones((2, 2))).pattern
    for borrow in (
        lambda: np.frombuffer(memory),
        lambda: np.frombuffer(memory)[:],
        lambda: parent[:4],
        lambda: np.broadcast_to(np.ones(1), (4,)),
    ):
        a = sparsa.SparseTensor(pattern, borrow())
        WRITES[write](a)
        assert (a[1, 1], a[1, 0]) == (7, 1)
    assert np.frombuffer(memory).max() == parent.max() == 1


def test_writing_onto_stored_entries_gives_what_the_general_route_gives(monkeypatch):
    a = sparsa.random((9, 7), 0.4, rng=0)
    b, key, values = a.copy(), tuple(a.coords[:, [5, 0, 5, 3]]), np.arange(4.0)
    answers = results_of(monkeypatch, setitem, "_onto_stored")
    a[key] = values
    assert answers[-1] is not None
    monkeypatch.setattr(setitem, "_onto_stored", lambda *_: None)
    b[key] = values
    assert_alike(a, b)


def test_values_are_overwritten_in_place_only_while_nothing_else_sees_them():
    a = sparsa.eye(3)
    address = a.values.ctypes.data
    a[0, 0] = 2
    assert a.values.ctypes.data == address
    view = a.values[1:]
    a[1, 1] = 3
    assert view.tolist() == [1, 1]
    assert a.values.tolist() == [2, 3, 1]
