"""The routes of products, on matrices of each structure."""

import functools
import importlib

import numpy as np
import pytest
from comparing import NEVER, SETTINGS, assert_every_route, matrices, numbers
from oracle import assert_same, dense, densified, stored
from structures import SIDE, STRUCTURES, assert_alike, results_of, structured
from thresholds import tuned, unmixed

import sparsa
from sparsa.backends.cpu.runtime import machine
from sparsa.ops.products.direct import block_times_dense

pytestmark = [
    pytest.mark.usefixtures("several_threads"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]


def thrice(function):
    """A pattern may choose another route once it has been used."""
    return lambda *operands: np.stack([function(*operands) for _ in range(3)])


LINE = numbers(SIDE, "f4")

# Each is NumPy's own function of `matrices`.
AS_IN_NUMPY = {
    "times a vector": thrice(lambda a, b, g: a @ LINE),
    "transposed times a vector": thrice(lambda a, b, g: a.mT @ LINE),
    "batches times vectors": lambda a, b, g: np.einsum("ijk,j->ik", np.stack([a, b]), LINE),
    "times a narrow matrix": lambda a, b, g: a @ numbers((SIDE, 3), "f4"),
    "times a cache line": lambda a, b, g: a @ numbers((SIDE, 16), "f4"),
    "times a wide matrix": lambda a, b, g: a @ numbers((SIDE, 384), "f4"),
    "transposed times matrices": lambda a, b, g: a.mT @ numbers((2, SIDE, 20), "f4"),
    "sparse product": lambda a, b, g: a @ b,
    "conjugated sparse product": lambda a, b, g: (a * 1j).conj() @ g[:, :2].astype("c8"),
    "filled product": lambda a, b, g: (a + 1) @ (g[:, :5] - 1),
    "times a strided vector": lambda a, b, g: a @ LINE[::-1],
    "times the sums of an array": lambda a, b, g: np.einsum("ij,jk->i", a, dense(b)),
    "beside the sums of an array": lambda a, b, g: np.einsum("ij,kl->l", a, dense(b)),
}


@pytest.mark.parametrize("name", AS_IN_NUMPY)
def test_numpys_products(name):
    for structure in STRUCTURES:
        assert_every_route(AS_IN_NUMPY[name], functools.partial(matrices, structure))


@pytest.mark.parametrize("width", [1, 3])
def test_a_product_into_an_array(width):
    x = numbers((SIDE, width), "f4")
    assert_every_route(
        lambda a, b, g: sparsa.matmul(a, x, out=np.empty_like(x)),
        functools.partial(matrices, "hubs"),
        lambda a, b, g: dense(a) @ x,
    )


def test_a_second_product_uses_the_plans_of_the_first():
    a, x = structured("hubs", "f4"), numbers((SIDE, 2), "f4")
    cube = a.reshape(6, 11, SIDE)
    for _ in range(2):
        assert_same(a.mT @ LINE, dense(a).T @ LINE)
        assert_same(a.mT @ (LINE * np.complex64(1j)), dense(a).T @ (LINE * np.complex64(1j)))
        operands = "ijk,jr,kr->ir", cube, x[:11], x
        assert_same(sparsa.einsum(*operands), np.einsum(*densified(operands)))


def test_dense_axes_that_would_be_costly_as_heads():
    x = numbers((SIDE, 2, 9), "f4")
    assert_every_route(
        lambda a, b, g: np.tensordot(a, x),
        functools.partial(matrices, "hollow", "f4", (2,)),
    )


# Rows stay whole and are probed, and all else is as for a small matrix.
WHOLE_ROWS = unmixed() | {"SPMV_UNPLANNED": 0, "PROBED_ENTRIES": 0}
UNLIKE_ROWS = WHOLE_ROWS | {"SHIFTED_SHARE": 1, "REPEATED_SHARE": 1}
SPMV = {
    "shifted rows": WHOLE_ROWS | {"SHIFTED_SHARE": 0},
    "repeated rows": UNLIKE_ROWS | {"REPEATED_SHARE": 0, "SPMV_REPEATED_ROW": 0},
    "uneven and hollow rows": UNLIKE_ROWS | {"SPMV_PREDICTED_ROWS": 0, "UNEVEN_SHARE": 0},
    "long rows": UNLIKE_ROWS | {"SPMV_LONG_ROW": 0, "SPMV_TRANSPOSED_ROW": 0},
    "streamed": UNLIKE_ROWS | {"SPMV_STREAMED_BYTES": 0, "SPMV_NARROWED_ENTRIES": 0},
}
OVERFLOWING = WHOLE_ROWS | {"SPMM_NEAREST_BYTES": 0, "OVERLAPPING_DENSITY": 0}
# Each with the width of the dense operand.
SPMM = {
    "uneven rows": (WHOLE_ROWS | {"SPMM_PREDICTED_ROWS": 0, "UNEVEN_SHARE": 0}, 2),
    "prefetched": (WHOLE_ROWS | {"CACHED_OPERAND_BYTES": 0}, 5),
    "aligned": (WHOLE_ROWS | {"ALIGNING_READ_BYTES": 0, "ALIGNING_REUSE": 0}, 3),
    "streamed": (WHOLE_ROWS | {"SPMM_STREAMED_BYTES": 0}, 16),
    "zigzag": (OVERFLOWING, 83),
    "staggered": (OVERFLOWING | {"SPMM_STAGGERING_REUSE": 0}, 128),
}


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2"])
@pytest.mark.parametrize("variant", SPMV)
def test_each_variant_of_a_product_with_a_vector(variant, dtype):
    x = numbers(SIDE, dtype)
    for structure in STRUCTURES:
        assert_every_route(
            thrice(lambda a, b, g: np.append(a @ x, x @ a)),
            functools.partial(matrices, structure, dtype),
            settings=[unmixed(), SPMV[variant]],
        )


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("variant", SPMM)
def test_each_variant_of_a_product_with_a_matrix(variant, dtype):
    values, width = SPMM[variant]
    x = numbers((SIDE, width), dtype)
    for structure in STRUCTURES:
        assert_every_route(
            lambda a, b, g: np.append(a @ x, a.mT @ x),
            functools.partial(matrices, structure, dtype),
            settings=[unmixed(), values],
        )


def test_a_large_operand_whose_rows_are_met_in_order():
    """Each row of it is met so many times running that a sample finds the repeats."""
    a = sparsa.coo([np.arange(5, 300), np.arange(5, 300) // 20], 2.0, (300, 15))
    x = numbers((15, 5), "f8")
    assert_same(a @ x, dense(a) @ x)


# How to have each method of a sparse product chosen, wherever it can work.
NO_METHOD = {"PANEL_PRODUCTS": NEVER, "SHIFTED_SHARE": 1, "CLUSTERED_ENTRIES": NEVER}
NEARBY = {"NEARBY_REACH": NEVER, "NEARBY_SMALL_PRODUCTS": NEVER}
METHODS = {
    "Scattered": {"NEARBY_REACH": 0},
    "Nearby": NEARBY | {"NEARBY_SPARE": 0.5},
    "Clustered": dict.fromkeys(
        ["CLUSTERED_ENTRIES", "CLUSTERED_REUSE", "CLUSTERED_OVER_GUSTAVSON", "NEARBY_REACH"], 0
    ),
    "crowded": {"PANEL_PRODUCTS": 0, "PANEL_LONG_ROW": 0, "PANEL_BYTES_PER_ENTRY": NEVER},
    "shifted_spgemm": {"SHIFTED_SHARE": 0},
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
    unable = {"Clustered": not machine.AVX512, "shifted_spgemm": dtype == "c16"}
    assert any(made) != unable.get(method, False)


@pytest.mark.parametrize(
    ("structure", "dtype", "width", "threads", "taken"),
    [
        ("hubs", "f8", 3, 1, True),
        ("hollow", "f4", 3, 1, True),
        ("hubs", "f4", 3, 1, False),
        ("hubs", "f8", 3, 2, False),
        ("hubs", "f8", 300, 1, False),
        ("hubs", "i8", 3, 1, False),
    ],
)
def test_a_block_of_dask_is_multiplied_as_it_lies(structure, dtype, width, threads, taken):
    a, x = structured(structure, dtype), numbers((SIDE, width), dtype)
    sparsa.set_num_threads(threads)
    with tuned(INDPTR_FREE_ROWS=NEVER):
        product = block_times_dense(a, True, x)
    assert (product is not None) == taken
    if taken:
        assert_alike(product, a.mT @ x)
        assert_same(product, dense(a).T @ x)


@pytest.mark.parametrize("width", [2, 19, 300])
def test_sampled_products(width):
    x, y = numbers((2, SIDE, width), "f4")
    for structure in ("hubs", "mesh", "graph"):
        assert_every_route(
            lambda a, b, g: sparsa.matmul(x, y.T, mask=a.pattern),
            functools.partial(matrices, structure),
            lambda a, b, g: np.where(stored(a), x @ y.T, 0),
        )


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
