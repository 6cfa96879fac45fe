"""`Pattern`: immutable, shared, and as narrow as its contents allow."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_same, dense, make, shapes, stored, tensors

import sparsa
from sparsa import Pattern

SOURCES = {
    "coo": lambda a: a,
    "csr": lambda a: sparsa.csr(a.indptr, a.indices, a.values, a.shape),
    "transposed": lambda a: a.mT,
    "product": lambda a: a @ a,
    "sum": lambda a: a + a.mT,
    "pruned": lambda a: a.prune(1),
    "unpickled": lambda a: pickle.loads(pickle.dumps(a)),
    "from SciPy": lambda a: sparsa.asarray(a.to_scipy()),
}


def test_construction_sorts_and_drops_repeats():
    pattern = Pattern([[1, 0, 1], [0, 2, 0]])
    assert (pattern.shape, pattern.ndim, pattern.nnz) == ((2, 3), 2, 2)
    assert pattern.coords.tolist() == [[0, 1], [2, 0]]
    assert repr(pattern) == "Pattern(shape=(2, 3), nnz=2)"


@pytest.mark.parametrize("name", ["shape", "nnz", "coords", "indptr", "indices", "label"])
def test_attributes_cannot_be_set(name):
    with pytest.raises(AttributeError):
        setattr(Pattern([[0]]), name, 1)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("name", ["coords", "indptr", "indices"])
def test_indices_cannot_be_written_or_made_writable(source, name):
    a = SOURCES[source](make(np.random.default_rng(0), (5, 5)))
    indices = getattr(a, name)
    with pytest.raises(ValueError, match="read-only"):
        indices[...] = 99
    while isinstance(indices, np.ndarray):
        with pytest.raises(ValueError, match="WRITEABLE"):
            indices.flags.writeable = True
        indices = indices.base


def test_reinterpreting_the_indices_in_place_changes_nothing():
    a = sparsa.eye(4)
    for name in ("coords", "indptr", "indices"):
        getattr(a, name).dtype = np.int8
    assert_same(a, np.eye(4))


@pytest.mark.parametrize("dtype", ["i4", "i8"])
def test_the_callers_indices_are_not_kept(dtype):
    coords, indptr = np.array([[0, 1], [1, 0]], dtype), np.array([0, 1, 2], dtype)
    made = [
        sparsa.coo(coords, [1, 2]),
        sparsa.csr(indptr, coords[1], [1, 2], (2, 2)),
        sparsa.SparseTensor(Pattern(coords), np.array([1, 2])),
    ]
    coords[...] = indptr[...] = 99
    for a in made:
        assert_same(a, [[0, 1], [2, 0]])


def test_exported_indices_are_copies_or_read_only():
    a = sparsa.eye(3)
    exported = a.to_scipy()
    for indices in (exported.indptr, exported.indices, *a.to_batched_csr()[:3], a.nnz_per_batch):
        if indices.flags.writeable:
            indices[...] = 99
    assert_same(a, np.eye(3))
    assert a.nnz_per_batch == 3


def test_each_index_array_is_int32_when_its_contents_fit():
    low = sparsa.coo([[1], [2**31 - 1]], [1.0], (2, 2**40))
    high = sparsa.coo([[1], [2**31]], [1.0], (2, 2**40))
    assert (low.indptr.dtype, low.indices.dtype, low.coords.dtype) == ("i4", "i4", "i4")
    assert (high.indptr.dtype, high.indices.dtype, high.coords.dtype) == ("i4", "i8", "i8")
    assert high.mT.indices.dtype == "i4"
    both = low + 0 * high
    assert both.indices.tolist() == [2**31 - 1, 2**31]
    assert both.prune().indices.dtype == "i4"


@given(data=st.data())
def test_patterns_are_equal_when_they_store_the_same_positions(data):
    shape = data.draw(shapes(max_rank=3))
    a, b = (data.draw(tensors(shape, dtypes=["f8"], sparse_ndim=len(shape))) for _ in "ab")
    assert (a.pattern == b.pattern) == np.array_equal(stored(a), stored(b))
    twin = Pattern(a.coords, shape)
    assert (twin, hash(twin)) == (a.pattern, hash(a.pattern))


def test_patterns_differ_by_shape_and_from_other_things():
    assert Pattern([[0]], (2,)) != Pattern([[0]], (3,))
    assert Pattern([[0]]) != "pattern"


def test_results_share_their_operands_pattern():
    a = make(np.random.default_rng(0), (4, 4))
    x = np.ones((4, 4))
    results = [a * 2, a * x, a + a, -a, a.copy(), a.astype("f4"), a.map(np.exp), a.mT.mT]
    results += [sparsa.softmax(a, 0), sparsa.matmul(x, x, mask=a), copy.deepcopy(a)]
    assert [result.pattern is a.pattern for result in results] == [True] * len(results)


def test_nothing_derived_from_values_is_kept():
    rng = np.random.default_rng(0)
    a, x = make(rng, (6, 6)), np.arange(6.0)
    view = a.mT
    for _ in range(3):
        a.values[:] = rng.integers(-9, 9, a.nnz)
        full = dense(a)
        assert_same(a @ x, full @ x)
        assert_same(view @ x, full.T @ x)
        assert_same(view @ a, full.T @ full)
        assert_same(view + a, full.T + full)


def test_caches_keep_nothing_alive_and_need_no_garbage_collector():
    rng = np.random.default_rng(0)
    a, b, x = make(rng, (6, 6)), make(rng, (6, 6)), np.ones((6, 6))
    gc.disable()
    try:
        results = [a @ b, a.mT @ b.mT, a + b, a * b, a.mT @ x, sparsa.matmul(a, x, mask=b)]
        others = [weakref.ref(item) for item in (b.pattern, b.values, x)]
        del results, b, x
        assert [other() for other in others] == [None] * 3
        own = weakref.ref(a.pattern)
        del a
        assert own() is None
    finally:
        gc.enable()
