"""Libraries that work on a tensor: SciPy's iterative solvers, xarray and scikit-learn."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse.csgraph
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

    monkeypatch.setattr(sparsa.primitives, "spmm", counted(sparsa.primitives.spmm))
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


def test_scikit_learn_takes_a_tensor_itself():
    found, expected = (TruncatedSVD(random_state=0).fit_transform(x) for x in (SPD, SPD.to_scipy()))
    assert_same(found, expected, rtol=1e-8)


@pytest.mark.parametrize("sigma", [0, 2.5])
@pytest.mark.parametrize("mass", [None, sparsa.diags(1 + B)])
def test_shift_invert_factorises_the_matrix(sigma, mass, monkeypatch):
    a = SPD.copy()
    product = sparsa.SparseTensor.dot

    def all_but_a(self, x):
        assert self is not a, "an iterative solve multiplies by the matrix"
        return product(self, x)

    for name in ("dot", "matvec"):
        monkeypatch.setattr(sparsa.SparseTensor, name, all_but_a)
    found, _ = solvers.eigsh(a, 3, M=mass, sigma=sigma, v0=B)
    expected = scipy.linalg.eigvalsh(dense(SPD), None if mass is None else dense(mass))
    assert_same(found, np.sort(expected[np.argsort(abs(expected - sigma))[:3]]), rtol=1e-8)


def test_shift_invert_of_a_stiffness_matrix(data_folder):
    a = sparsa.load(next(data_folder.glob("matrices/bcsstk13*")))
    found, expected = (solvers.eigsh(x, 4, sigma=0, rng=0)[0] for x in (a, a.to_scipy()))
    assert_same(found, expected, rtol=1e-8)


@pytest.mark.parametrize(
    "call",
    [
        lambda a: solvers.spsolve(a, B),
        lambda a: solvers.expm_multiply(a / N, B),
        lambda a: scipy.sparse.csgraph.laplacian(a, symmetrized=True, copy=False).toarray(),
        lambda a: scipy.sparse.csgraph.connected_components(a)[1],
        lambda a: (scipy.sparse.eye_array(N, format="csr") @ a).toarray(),
        lambda a: scipy.sparse.csc_array(a).toarray(),
    ],
)
@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
def test_scipy_converts_a_tensor_and_leaves_it_unchanged(call):
    a = SPD.copy()
    assert_same(call(a), call(SPD.to_scipy()), rtol=1e-8)
    assert_same(a, dense(SPD))


def test_scipy_is_never_given_another_fill():
    with pytest.raises(ValueError, match="fill value"):
        scipy.sparse.csr_array(SPD + 1)


def test_xarray_gives_nan_for_a_cell_that_is_nan_throughout():
    x = np.zeros((4, 2, 2))
    x[:, 0, 0], x[:2, 1, 1] = np.nan, [1, 3]
    for fill in 0, np.nan:
        ours, theirs = (
            xarray.DataArray(z, dims=("t", "i", "j"))
            for z in (sparsa.from_dense(x, fill_value=fill), x)
        )
        for call in lambda a: a.sum("t") / a.count("t"), lambda a: xarray.cov(a, a, "t"):
            with np.errstate(invalid="ignore", divide="ignore"):
                assert_same(call(ours).data, call(theirs).data)


def test_xarray_reindexes_without_a_dense_array():
    n = 400
    a = sparsa.coo([[0, 5], [1, 2]], [1.0, 2.0], (n, n))
    array = xarray.DataArray(a, {"i": np.arange(n)}, ("i", "j"))
    found = array.reindex(i=np.arange(n + 1)).data
    assert_same(found, np.vstack([dense(a), np.full(n, np.nan)]), sparse=True)
    assert found.nnz == n + 2
