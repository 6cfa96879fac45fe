"""sparsa in the place of SciPy's sparse classes, while SciPy's tests import them."""

import functools
import importlib
from unittest import mock

import numpy as np
import scipy.sparse
from spellings import StandIn

import sparsa


class coo_array(metaclass=StandIn):
    def __new__(cls, x, shape=None, dtype=None):
        if isinstance(x, tuple) and all(isinstance(length, int) for length in x):
            return sparsa.zeros(x, dtype or float)
        return sparsa.asarray(sparsa.coo(x[1], x[0], shape) if isinstance(x, tuple) else x, dtype)


def random_array(shape, density, dtype, rng=None, random_state=None):
    return sparsa.random(shape, density, dtype=dtype, rng=rng or random_state)


def load(name):
    """That module of SciPy's tests."""
    classes = [k for k, x in vars(scipy.sparse).items() if _is_format(x)]
    with (
        mock.patch.multiple(
            scipy.sparse, random_array=random_array, **dict.fromkeys(classes, coo_array)
        ),
        mock.patch("scipy.sparse._csr.csr_array", coo_array),
        mock.patch("scipy.sparse._coo._block_diag", _block_diag),
    ):
        module = importlib.import_module(f"scipy.sparse.tests.test_{name}")
    assert not any(map(_is_format, vars(module).values())), "a real SciPy class is in reach"
    # Many results that SciPy makes dense are sparse here (rule 6). Their values are still judged.
    for check in np.testing.assert_equal, np.testing.assert_allclose:
        setattr(module, check.__name__, functools.partial(_on_dense_forms, check))
    return module


def _on_dense_forms(check, *args, **kwargs):
    check(*(x.to_dense() if sparsa.is_sparse(x) else x for x in args), **kwargs)


def _is_format(x):
    return isinstance(x, type) and issubclass(x, scipy.sparse.sparray | scipy.sparse.spmatrix)


def _block_diag(a):
    return sparsa.block_diag(*a.reshape(-1, *a.shape[-2:]))
