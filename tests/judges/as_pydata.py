"""sparsa under the name `sparse`. Of the real package, only the tests and `_utils` are loaded."""

import functools
import importlib
import importlib.util
import sys
import types
from pathlib import Path

import numpy as np
from oracle import assert_valid
from spellings import StandIn

import sparsa

RNG = np.random.default_rng(0)


class COO(metaclass=StandIn):
    def __new__(cls, coords, data=None, shape=None, fill_value=0, prune=False, **storage):
        if isinstance(coords, dict):
            coords, data = np.reshape([*coords], (-1, len(shape))).T, [*coords.values()]
        elif data is None and isinstance(coords, tuple):
            if len(coords) == 3:
                return sparsa.csr(*coords[::-1], shape)
            data, coords = coords
        if data is None:
            return sparsa.asarray(coords)
        a = sparsa.coo(np.atleast_2d(coords), data, shape, fill_value=fill_value)
        return a.prune() if prune else a

    @staticmethod
    def from_numpy(x, fill_value=0, **storage):
        return sparsa.from_dense(x, fill_value=fill_value)

    @staticmethod
    def from_coo(a, **storage):
        return a

    from_scipy_sparse = staticmethod(sparsa.asarray)
    todense = sparsa.SparseTensor.to_dense


class DOK(COO):
    def __new__(cls, shape, data=None, dtype=float):
        if not isinstance(shape, int | tuple):
            return sparsa.asarray(shape)
        a = sparsa.zeros(shape, dtype)
        for key, value in (data or {}).items():
            a[key] = value
        return a

    to_coo = COO.from_coo


def random(shape, density=None, nnz=None, random_state=RNG, data_rvs=None, fill_value=0, **storage):
    a = sparsa.random(shape, 0.01 if density is None else density, nnz=nnz, rng=random_state)
    return a.with_values(data_rvs(a.nnz) if data_rvs else a.values, fill_value=fill_value)


def _of_tensor(function):
    return lambda x, *args, **kwargs: function(sparsa.asarray(x), *args, **kwargs)


def _of_shape(function):
    return lambda shape, format=None, **kwargs: function(sparsa.zeros(shape), **kwargs)


def _sparse_result(reduction):
    return functools.partial(reduction, dense=False)


NAMES = {
    **dict.fromkeys(["COO", "GCXS", "CSR", "CSC", "SparseArray"], COO),
    "DOK": DOK,
    **{f"{k}_like": _of_tensor(getattr(np, f"{k}_like")) for k in ("empty", "full", "ones")},
    **{k: _of_shape(getattr(np, f"{k}_like")) for k in ("empty", "ones", "zeros")},
    **{
        k: _sparse_result(getattr(sparsa, k))
        for k in ["all", "any", "argmax", "argmin", "max", "mean", "min", "prod", "sum"]
    },
    "NEP18_ENABLED": True,
    "as_coo": sparsa.asarray,
    "asarray": lambda x, dtype=None, format=None: sparsa.asarray(x, dtype),
    "asnumpy": sparsa.to_dense,
    "elemwise": lambda function, *operands: function(*operands),
    "full": lambda shape, fill_value, dtype=None, format=None: np.full_like(
        sparsa.zeros(shape), fill_value, dtype or type(fill_value)
    ),
    "random": random,
}


def _look_up(name):
    """A name of pydata's is sparsa's, or else NumPy's, which dispatches to sparsa."""
    for names in (vars(sparsa), vars(np)):
        if name in names and not name.startswith("_"):
            return names[name]
    raise AttributeError(f"sparsa has no {name}")


@functools.cache
def _install():
    assert "sparse" not in sys.modules, "the real pydata/sparse is loaded"
    folder = Path(importlib.util.find_spec("sparse").origin).parent / "numba_backend"
    package = types.ModuleType("sparse")
    vars(package).update(NAMES, __getattr__=_look_up, __path__=[str(folder)])
    package.numba_backend = package._compressed = package.indexing = package
    sys.modules["sparse"] = sys.modules["sparse.numba_backend"] = package
    for name in ("_coo", "_compressed", "_compressed.compressed", "_settings", "_sparse_array"):
        sys.modules[f"sparse.numba_backend.{name}"] = package
    checks = importlib.import_module("sparse.numba_backend._utils")
    checks.default_rng = RNG
    # Entries that equal the fill stay stored (rule 5), so `nnz` says nothing about the dense form.
    checks.assert_eq = functools.partial(checks.assert_eq, check_nnz=False)
    checks.is_canonical = lambda a: assert_valid(a) is None


def load(name):
    """That module of pydata's tests."""
    _install()
    return importlib.import_module(f"sparse.numba_backend.tests.test_{name}")
