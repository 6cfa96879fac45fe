"""The methods of SpGEMM, in full, under a mask and for the top k, on matrices of each structure."""

import functools
import importlib

import numpy as np
import pytest
from comparing import NEVER, SETTINGS, assert_every_route, matrices
from oracle import dense, stored
from structures import SIDE, STRUCTURES, results_of
from thresholds import tuned

import sparsa
from sparsa.backends.cpu.runtime import machine

pytestmark = [
    pytest.mark.usefixtures("several_threads"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]

# Each is NumPy's own function of `matrices`.
AS_IN_NUMPY = {
    "plain": lambda a, b, g: a @ b,
    "conjugated": lambda a, b, g: (a * 1j).conj() @ g[:, :2].astype("c8"),
}


@pytest.mark.parametrize("name", AS_IN_NUMPY)
def test_numpys_products(name):
    for structure in STRUCTURES:
        assert_every_route(AS_IN_NUMPY[name], functools.partial(matrices, structure))


# The thresholds at which each method is chosen wherever it can work.
NO_METHOD = {"PANEL_PRODUCTS": NEVER, "SHIFTED_SHARE": 1, "BITMASK_ENTRIES": NEVER}
ONE_PHASE = {"ONE_PHASE_REACH": NEVER, "ONE_PHASE_SMALL_PRODUCTS": NEVER}
METHODS = {
    "Gustavson": {"ONE_PHASE_REACH": 0},
    "OnePhase": ONE_PHASE | {"ONE_PHASE_SPARE": 0.5},
    "Bitmask": dict.fromkeys(
        ["BITMASK_ENTRIES", "BITMASK_REUSE", "BITMASK_OVER_GUSTAVSON", "ONE_PHASE_REACH"], 0
    ),
    "plan_dense_panel": {"PANEL_PRODUCTS": 0, "PANEL_LONG_ROW": 0, "PANEL_BYTES_PER_ENTRY": NEVER},
    "banded_spgemm": {"SHIFTED_SHARE": 0},
}


def spread(b, step):
    """`b` with its columns `step` apart."""
    return sparsa.coo(b.coords * [[1], [step]], b.values, (SIDE, SIDE * step))


@pytest.mark.parametrize("dtype", ["f8", "f4", "c16"])
@pytest.mark.parametrize("method", METHODS)
def test_each_method_of_a_sparse_product(method, dtype, monkeypatch):
    methods = importlib.import_module("sparsa.backends.cpu.kernels.spgemm")
    made = results_of(monkeypatch, methods, method)
    plain = {"LONGEST_SUM": NEVER, "INDPTR_FREE_ROWS": NEVER}
    with tuned(**plain | NO_METHOD | METHODS[method]):
        for structure in STRUCTURES:
            a, b, g = matrices(structure, dtype)
            for x, y in [(a, b), (a, a), (a.mT, b), (g, b), (a, spread(g, 70))]:
                product = x @ y
                expected = x.to_scipy() @ y.to_scipy()
                np.testing.assert_array_equal(dense(product), expected.toarray())
                reached = stored(x).astype("f4") @ stored(y).astype("f4")
                np.testing.assert_array_equal(product.coords, np.nonzero(reached))
                assert (product.dtype, product.fill_value) == (dtype, 0)
                assert x.pattern @ y.pattern == product.pattern
    unable = {"Bitmask": not machine.AVX512, "banded_spgemm": dtype == "c16"}
    assert any(made) != unable.get(method, False)


def test_masked_sparse_products():
    for structure in STRUCTURES:
        assert_every_route(
            lambda a, b, g: sparsa.matmul(a, b, mask=g.pattern),
            functools.partial(matrices, structure),
            lambda a, b, g: np.where(stored(g), dense(a) @ dense(b), 0),
        )


def best_of_rows(a, b, k, threshold):
    values, reached = dense(a) @ dense(b), stored(a) @ stored(b)
    eligible = reached & (values > (-np.inf if threshold is None else threshold))
    order = np.lexsort([-values.astype(float), ~eligible], axis=-1)
    return np.where(eligible & (np.argsort(order, axis=-1) < k), values, 0)


@pytest.mark.parametrize("dtype", ["f4", "i2"])
@pytest.mark.parametrize(("k", "threshold"), [(1, None), (2, 0), (9, None), (9, 3), (200, None)])
def test_top_k(k, threshold, dtype):
    def operands(structure):
        a, b, _ = matrices(structure, dtype)
        return a, sparsa.hstack([b, -b[:, ::-1]])

    for structure in ("hubs", "graph", "crowded"):
        assert_every_route(
            lambda a, b: sparsa.matmul_topk(a, b, k, threshold=threshold),
            functools.partial(operands, structure),
            lambda a, b: best_of_rows(a, b, k, threshold),
            SETTINGS[:2],
        )
