"""Libraries that work on a tensor: SciPy's iterative solvers, xarray and scikit-learn."""

import numpy as np
import pytest
import scipy.sparse.linalg as solvers
import xarray
from oracle import assert_same, dense, make
from sklearn.decomposition import TruncatedSVD
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import sparsa

N = 40
SPD = sparsa.diags([-1.0, np.arange(3.0, N + 3), -1.0], [-1, 0, 1], shape=(N, N))
B = np.random.default_rng(0).random(N)


@pytest.fixture
def on_our_kernels(monkeypatch):
    """Fails a test in which no product reaches the primitives."""
    calls = []

    def counted(primitive):
        return lambda *args: calls.append(primitive) or primitive(*args)

    for name in ("spmv", "spmm"):
        monkeypatch.setattr(sparsa.primitives, name, counted(getattr(sparsa.primitives, name)))
    yield
    assert calls


@pytest.mark.usefixtures("on_our_kernels")
class TestSolvers:
    @pytest.mark.parametrize("solve", [solvers.cg, solvers.gmres, solvers.bicg, solvers.minres])
    def test_linear_systems_with_a_preconditioner(self, solve):
        x, failed = solve(SPD, B, M=sparsa.diags(1 / np.arange(3.0, N + 3)), rtol=1e-12)
        assert not failed
        assert_same(x, np.linalg.solve(dense(SPD), B), rtol=1e-8)

    def test_integers(self):
        x, _ = solvers.cg(SPD.astype(int), B, rtol=1e-12)
        assert_same(x, np.linalg.solve(dense(SPD), B), rtol=1e-8)

    def test_eigsh(self):
        found, _ = solvers.eigsh(SPD, 3, v0=B)
        assert_same(found, np.linalg.eigvalsh(dense(SPD))[-3:], rtol=1e-8)

    def test_lobpcg(self):
        start = np.random.default_rng(0).random((N, 2))
        found, _ = solvers.lobpcg(SPD, start, tol=1e-6, maxiter=200)
        assert_same(found, np.linalg.eigvalsh(dense(SPD))[:-3:-1], rtol=1e-8)

    @pytest.mark.parametrize("dtype", ["f8", "c16"])
    @pytest.mark.parametrize("shape", [(30, 20), (20, 30)])
    def test_svds(self, shape, dtype):
        a = make(np.random.default_rng(0), shape, dtype)
        u, s, vh = solvers.svds(a, 3, rng=0)
        assert_same(np.sort(s), np.linalg.svdvals(dense(a))[2::-1], rtol=1e-8)
        assert_same(dense(a) @ vh.conj().T, u * s, rtol=1e-8)


DIMS = ("time", "y", "x")
LABELS = {"time": [10, 20, 30], "y": [*"abcd"], "x": np.arange(5)}
WEIGHTS = xarray.DataArray(np.arange(5.0), {"x": LABELS["x"]})
# What to do, and whether the result is sparse.
WITH_XARRAY = {
    "sel": (lambda d: d.sel(time=20), True),
    "sel of lists": (lambda d: d.sel(time=[30, 10], y=["b", "a"]), True),
    "isel": (lambda d: d.isel(x=slice(1, None, 2)), True),
    "one element": (lambda d: d.sel(time=10, y="b", x=2) + 0, None),
    "points": (lambda d: d.isel(y=("p", [0, 3]), x=("p", [1, 2])), True),
    "sum": (lambda d: d.sum("time"), True),
    "sum of all": (lambda d: d.sum(), False),
    "sum with min_count": (lambda d: d.sum("time", min_count=1), True),
    "mean": (lambda d: d.mean("y"), True),
    "max": (lambda d: d.max(["y", "x"]), False),
    "min": (lambda d: d.min("x"), True),
    "std": (lambda d: d.std("x"), True),
    "prod": (lambda d: d.prod("x"), True),
    "count": (lambda d: d.count("x"), True),
    "any": (lambda d: (d > 1).any("x"), True),
    "argmax": (lambda d: d.argmax("x"), True),
    "arithmetic": (lambda d: 2 * d - d**2 + 1, True),
    "ufunc": (np.exp, True),
    "aligned": (lambda d: d + d.isel(time=[2, 0]).transpose("x", "time", "y"), True),
    "broadcast": (lambda d: d * d.isel(y=0), True),
    "dense weights": (lambda d: d * WEIGHTS, True),
    "weighted": (lambda d: d.weighted(WEIGHTS).mean("x"), False),
    "dot": (lambda d: xarray.dot(d, d, dim="x"), True),
    "where": (lambda d: d.where(d > 0).fillna(0), True),
    "concat": (lambda d: xarray.concat([d, d], "run"), True),
    "stack": (lambda d: d.stack(cell=["y", "x"]), True),
    "reindex": (lambda d: d.reindex(time=[20, 40], fill_value=0), True),
    "groupby": (lambda d: d.groupby(d.x % 2).sum(), True),
    "astype": (lambda d: d.astype("f4").copy(deep=True), True),
}


@pytest.mark.parametrize("name", WITH_XARRAY)
def test_xarray_gives_what_it_gives_for_numpy(name):
    function, sparse = WITH_XARRAY[name]
    a = make(np.random.default_rng(0), (3, 4, 5))
    found, expected = (function(xarray.DataArray(x, LABELS, DIMS)) for x in (a, dense(a)))
    assert found.dims == expected.dims
    assert_same(found.data, expected.data, sparse=sparse, rtol=1e-12)


def test_xarray_never_makes_a_huge_tensor_dense():
    a = sparsa.coo([[1, 2], [5, 5], [7, 7]], [2.0, 3.0], (10**6,) * 3)
    d = xarray.DataArray(a, dims=DIMS)
    assert (2 * d + d).sum("time").isel(y=5).data.values.tolist() == [15]
    assert d.mean("x").data.values.tolist() == [2e-6, 3e-6]
    assert d.max().item() == 3
    assert "nnz=2" in repr(d) and "nnz=2" in repr(d.to_dataset(name="d")) + d._repr_html_()


@pytest.mark.parametrize("model", [LogisticRegression(), LinearSVC(random_state=0)], ids=str)
def test_scikit_learn_fits_as_on_the_dense_form(model):
    a = make(np.random.default_rng(0), (8, 60)).T
    labels = dense(a).sum(axis=1) > 0
    assert_same(model.fit(a.to_scipy(), labels).coef_, model.fit(dense(a), labels).coef_, rtol=1e-3)


def test_scikit_learn_shows_the_way_for_a_tensor_itself():
    with pytest.raises(TypeError, match=r"to_scipy\(\)"):
        TruncatedSVD().fit(SPD)
