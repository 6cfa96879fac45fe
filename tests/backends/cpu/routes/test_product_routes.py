"""The routes of products with dense operands, on matrices of each structure."""

import functools

import numpy as np
import pytest
from comparing import NEVER, assert_every_route, matrices, numbers
from oracle import assert_same, dense, densified, stored
from structures import SIDE, STRUCTURES, assert_alike, structured
from thresholds import tuned, unmixed

import sparsa
from sparsa.backends.cpu.kernels import spmm_transposed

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
    "uneven and empty rows": UNLIKE_ROWS | {"SPMV_PREDICTED_ROWS": 0, "UNEVEN_SHARE": 0},
    "long rows": UNLIKE_ROWS | {"SPMV_TRANSPOSED_ROW": 0},
    "streamed": UNLIKE_ROWS | {"SPMV_STREAMED_BYTES": 0},
}
OVERFLOWING = WHOLE_ROWS | {"SPMM_NEAREST_BYTES": 0, "OVERLAPPING_DENSITY": 0}
# Each with the width of the dense operand.
SPMM = {
    "uneven rows": (WHOLE_ROWS | {"SPMM_PREDICTED_ROWS": 0, "UNEVEN_SHARE": 0}, 2),
    "prefetched": (WHOLE_ROWS | {"CACHED_OPERAND_BYTES": 0}, 5),
    "aligned": (WHOLE_ROWS | {"ALIGNING_READ_BYTES": 0, "ALIGNING_REUSE": 0}, 3),
    "streamed": (WHOLE_ROWS | {"SPMM_STREAMED_BYTES": 0}, 16),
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
        product = spmm_transposed(a.pattern._csr, a.values, x)
    assert (product is not NotImplemented) == taken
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
