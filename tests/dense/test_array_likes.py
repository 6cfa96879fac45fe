"""Whatever kind of array comes in, and by whichever way, it counts as its plain NumPy form."""

import collections
import operator

import joblib
import numpy as np
import pandas as pd
import pint
import pytest
import scipy.sparse
import xarray
from oracle import assert_same
from PIL import Image

import sparsa

X = np.array([[0.0, 2, 0], [3, 0, 0], [0, 4, 5]])
A = sparsa.from_dense(X)


class Subclass(np.ndarray):
    pass


def mapped(x, folder):
    path = folder / f"{len([*folder.iterdir()])}.npy"
    np.save(path, x)
    return np.load(path, mmap_mode="r")


KINDS = {
    "subclass": lambda x, _: x.view(Subclass),
    "memory map": mapped,
    "nothing masked": lambda x, _: np.ma.array(x),
    "pandas": lambda x, _: pd.Series(x) if x.ndim == 1 else pd.DataFrame(x),
    "unaligned": lambda x, _: np.frombuffer(b"?" + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
}
# Each takes a tensor, or its dense form, and a function that wraps an array.
WAYS_IN = {
    "product with a vector": lambda a, wrap: a @ wrap(X[2]),
    "product with a matrix": lambda a, wrap: a @ wrap(X),
    "matmul": lambda a, wrap: np.matmul(a, wrap(X)),
    "multiply": lambda a, wrap: a * wrap(X[2]),
    "ufunc": lambda a, wrap: np.maximum(wrap(X.T), a),
    "in place": lambda a, wrap: operator.imul(a.copy(), wrap(X[2])),
    "where": lambda a, wrap: np.where(wrap(X > 2), a, 1),
    "join": lambda a, wrap: np.vstack([a, wrap(X)]),
    "einsum": lambda a, wrap: np.einsum("ij,jk", a, wrap(X)),
    "index": lambda a, wrap: a[wrap(np.array([2, 0]))],
    "mask": lambda a, wrap: a[wrap(X[2] > 0)],
}


@pytest.mark.parametrize("way", WAYS_IN)
@pytest.mark.parametrize("kind", KINDS)
def test_operands(kind, way, tmp_path):
    found = WAYS_IN[way](A, lambda x: KINDS[kind](x, tmp_path))
    assert type(found.values if sparsa.is_sparse(found) else found) is np.ndarray
    assert_same(found, WAYS_IN[way](X, np.asarray))


@pytest.mark.parametrize("kind", KINDS)
def test_constructors(kind, tmp_path):
    def wrap(x):
        return KINDS[kind](np.array(x), tmp_path)

    assigned, replaced = sparsa.zeros((3, 3)), A.copy()
    assigned[...], replaced.values = wrap(X), wrap(A.values)
    for a in (
        sparsa.from_dense(wrap(X)),
        sparsa.coo(wrap(A.coords), wrap(A.values), A.shape),
        sparsa.csr(wrap(A.indptr), wrap(A.indices), wrap(A.values), A.shape),
        A.with_values(wrap(A.values)),
        A.map(wrap),
        assigned,
        replaced,
    ):
        assert type(a.values) is type(a.indices) is np.ndarray
        assert_same(a @ X, X @ X)


def test_pandas_on_the_left_leaves_the_answer_to_the_tensor():
    assert_same(pd.DataFrame(X.T) - A, X.T - X, sparse=False)
    assert_same(pd.Series(X[2]) * A, X[2] * X, sparse=True)


def test_joblib_maps_large_arrays_into_memory(tmp_path):
    a = sparsa.eye(200_000)
    for tensor in a, sparsa.csr(a.indptr, a.indices, a.values, a.shape).T:
        joblib.dump(tensor, tmp_path / "a")
        back = joblib.load(tmp_path / "a", mmap_mode="r")
        assert type(back._storage.values) is np.ndarray
        assert (back @ np.ones(200_000)).sum() == (back + back).sum() / 2 == 200_000
        back[0, 0] = 5
        assert back.sum() == 200_004
    tasks = (joblib.delayed(operator.matmul)(a, np.ones(200_000)) for _ in range(2))
    assert [x.sum() for x in joblib.Parallel(2)(tasks)] == [200_000] * 2


def test_a_library_that_answers_ufuncs_is_asked_as_numpy_would_ask():
    q = pint.Quantity(np.array([1.0, 10, 100]), "m")
    for function in operator.matmul, operator.mul:
        found, expected = function(A, q), function(X, q)
        assert found.units == expected.units
        assert_same(found.magnitude, expected.magnitude)
    labelled = xarray.DataArray(X.T, dims=("i", "j"))
    with pytest.raises(TypeError, match="in place by a DataArray"):
        operator.imul(A.copy(), labelled)


class Variable:
    """Like a variable of a netCDF file, whose array is masked where data are missing."""

    def __array__(self, dtype=None, copy=None):
        return np.ma.array([1.0, 2, 3], mask=[0, 1, 0])


ROW = Variable().__array__()


@pytest.mark.parametrize(
    "hidden",
    [
        ROW,
        [ROW] * 3,
        ([X[0], X[1], ROW],),
        collections.deque([ROW]),
        [1, np.ma.masked, 3],
        Variable(),
    ],
)
def test_masked_elements_are_refused(hidden):
    for call in (
        sparsa.from_dense,
        lambda x: A * x,
        lambda x: np.vstack([A, x]),
        lambda x: A.copy().__setitem__(..., x),
        lambda x: A[x],
    ):
        with pytest.raises(TypeError, match="masked"):
            call(hidden)


@pytest.mark.parametrize("suffix", ["npz", "h5", "mtx", "tns"])
def test_booleans_of_any_byte_are_written_as_one(tmp_path, suffix):
    image = np.asarray(Image.fromarray(X > 0).convert("1"))
    assert image.view(np.uint8).max() == 255
    a = sparsa.from_dense(image)
    sparsa.save(tmp_path / f"a.{suffix}", a)
    assert sparsa.load(tmp_path / f"a.{suffix}").values.astype("u1").tobytes() == b"\1" * 4
    assert a.to_scipy().data.tobytes() == a.to_pydata().data.tobytes() == b"\1" * 4
    assert int(a.to_torch().values().sum()) == int(a.to_jax().data.sum()) == a.sum() == 4


def test_a_sparse_frame_is_never_made_dense(peak_bytes):
    x = scipy.sparse.random_array((100_000, 100), density=1e-4, rng=0, format="csc")
    zero = pd.SparseDtype(float, 0.0)
    frame = pd.DataFrame({j: pd.array(x[:, [j]].toarray()[:, 0], zero) for j in range(100)})
    assert sparsa.array_equal(sparsa.asarray(frame), x)
    assert peak_bytes(lambda: sparsa.asarray(frame)) < 4 << 20


def test_the_columns_of_a_frame_keep_their_own_fills():
    sparse = pd.arrays.SparseArray
    frame = pd.DataFrame(
        {
            "zero": sparse([0, 0, 3], fill_value=0),
            "nan": sparse([np.nan, 0, 1.5]),
            "blocks": sparse([7, 1, 7], fill_value=7, kind="block"),
            "dense": [1.0, 0, 2],
        }
    )
    assert_same(sparsa.asarray(frame), frame.to_numpy(float), sparse=True)
    finite = frame.drop(columns="nan")
    assert_same(A @ finite, X @ finite.to_numpy(float))
    for column in frame["nan"], frame["blocks"].array:
        a = sparsa.asarray(column)
        assert_same(a, np.asarray(column), sparse=True)
        assert a.nnz < 3
