"""sparsa in the place of SciPy's sparse classes, while SciPy's tests import them."""

import functools
import importlib
import sys
from unittest import mock

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg  # before the classes are replaced, so that it holds SciPy's own
from scipy.sparse._sputils import supported_dtypes
from spellings import StandIn

import sparsa
from sparsa import SparseTensor

# Many tests loop over the dtypes, and would end at the first long double (rule 10).
DTYPES = [x for x in supported_dtypes if x not in (np.longdouble, np.clongdouble)]
COMPARISONS = "allclose almost_equal array_almost_equal array_equal equal"
# Methods whose keywords SciPy spells otherwise, and what asks for its type of result along an axis.
KEYWORDS = {"explicit": "stored", "k": "offset"}
METHODS = {
    **{name: {"dense": False} for name in ("max", "min", "nanmax", "nanmin")},
    **{name: {} for name in ("argmax", "argmin", "diagonal")},
}


class coo_array(metaclass=StandIn):
    def __new__(cls, x, shape=None, dtype=None):
        if not isinstance(x, tuple):
            return sparsa.asarray(x, dtype)
        if all(isinstance(length, int) for length in x):
            return sparsa.zeros(x, dtype or float)
        values = np.asarray(x[0], dtype)
        if len(x) == 2:
            return sparsa.coo(x[1], values, shape)
        return sparsa.csr(x[2], x[1], values, shape)


def random_array(shape, density, dtype, rng=None, random_state=None):
    return sparsa.random(shape, density, dtype=dtype, rng=rng or random_state)


def load(name):
    """That module of SciPy's tests."""
    classes = dict.fromkeys([k for k, x in vars(scipy.sparse).items() if _is_format(x)], coo_array)
    with (
        mock.patch.multiple(scipy.sparse, random_array=random_array, **classes),
        mock.patch("scipy.sparse._csr.csr_array", coo_array),
        mock.patch("scipy.sparse._coo._block_diag", _block_diag),
        mock.patch("scipy.sparse._sputils.supported_dtypes", DTYPES),
    ):
        module = importlib.import_module(f"scipy.sparse.tests.test_{name}")
    assert not any(map(_is_format, vars(module).values())), "a real SciPy class is in reach"
    # Many results that SciPy makes dense are sparse here (rule 6). Their values are still judged.
    for kind in COMPARISONS.split():
        check = getattr(np.testing, f"assert_{kind}")
        setattr(module, check.__name__, functools.partial(_on_dense_forms, check))
    module.issparse = sparsa.is_sparse
    module.assert_raises = lambda *args, **kwargs: pytest.raises(*args, **kwargs)
    module.as_in_scipy = _as_in_scipy
    if name == "base":  # It repeats its tests for each storage class, and skips the fewest for CSR.
        for key in [key for key in vars(module) if key.startswith("Test")]:
            getattr(module, key).__test__ = key == "TestCSR"
    return module


@pytest.fixture(autouse=True)
def _as_in_scipy(request, monkeypatch):
    for name, options in METHODS.items():
        monkeypatch.setattr(SparseTensor, name, _respelt(getattr(SparseTensor, name), options))
    if request.module.__name__.endswith("base"):
        monkeypatch.setattr(SparseTensor, "format", "csr")
    monkeypatch.setattr("scipy.sparse._data._minmax_mixin", coo_array)
    # SciPy would take a tensor for one of pydata's, and convert it.
    monkeypatch.delitem(sys.modules, "sparse", raising=False)


def _respelt(method, options):
    def call(a, *args, **kwargs):
        kwargs = {KEYWORDS.get(key, key): value for key, value in kwargs.items()}
        axis = args[0] if args else kwargs.get("axis")
        has_axes_left = axis is not None and np.size(axis) < a.ndim
        return method(a, *args, **kwargs, **(options if has_axes_left else {}))

    return call


def _on_dense_forms(check, *args, **kwargs):
    check(*(x.to_dense() if sparsa.is_sparse(x) else x for x in args), **kwargs)


def _is_format(x):
    return isinstance(x, type) and issubclass(x, scipy.sparse.sparray | scipy.sparse.spmatrix)


def _block_diag(a):
    return sparsa.block_diag(*a.reshape(-1, *a.shape[-2:]))
