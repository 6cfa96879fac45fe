"""Construction from entries in any order, at the sizes where the way of sorting changes."""

import numpy as np
import pytest
import scipy.sparse
from processes import run

import sparsa

SHAPES = [
    (1, 1),
    (7,),
    (300, 200),
    (2**17 + 1, 2**20),
    (40, 1, 3000, 1000),
    (2**26, 2**26),
    (2**40, 2**40),
    (2**63 - 1,),
]
DRAWS = {
    "uniform": lambda rng, n, count: rng.integers(0, n, count),
    "skewed": lambda rng, n, count: np.minimum(rng.geometric(0.01, count), n - 1),
    "repeated": lambda rng, n, count: rng.choice(rng.integers(0, n, 50), count),
    "ascending": lambda rng, n, count: np.sort(rng.integers(0, n, count)),
}


@pytest.mark.usefixtures("several_threads")
@pytest.mark.parametrize("count", [300, 2**14, 40_001])
@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_entries_are_sorted_and_summed(shape, draw, count):
    rng = np.random.default_rng(0)
    coords = np.array([DRAWS[draw](rng, n, count) for n in shape])
    values, passed = rng.integers(0, 1000, count), coords.copy()
    a = sparsa.coo(passed, values, shape)
    np.testing.assert_array_equal(passed, coords)
    passed[...] = 0
    order = np.lexsort(coords[::-1])
    firsts = np.flatnonzero(np.diff(coords[:, order], prepend=-1).any(axis=0))
    np.testing.assert_array_equal(a.coords, coords[:, order[firsts]])
    np.testing.assert_array_equal(a.values, np.add.reduceat(values[order], firsts))


@pytest.mark.parametrize("build", [lambda c: sparsa.coo(c, 1.0).pattern, sparsa.Pattern])
def test_sorted_coordinates_are_not_kept(build):
    coords = np.array([[0, 1], [2, 0]], np.int32)
    pattern = build(coords)
    coords[...] = 9
    assert pattern.coords.tolist() == [[0, 1], [2, 0]]


def test_a_negative_int32_is_refused_on_a_longer_axis():
    with pytest.raises(ValueError, match=r"coords\[0\]\[1\] is -1"):
        sparsa.coo(np.array([[3, -1]], np.int32), 1.0, (2**40,))


def test_a_small_tensor_is_built_without_compiling_the_radix_sort(tmp_path):
    script = "import sparsa; print(sparsa.coo([[1, 0], [0, 2]], [1, 2]).values)"
    assert run(script, SPARSA_CACHE_DIR=tmp_path) == "[2 1]"
    assert not [*tmp_path.glob("_partition*"), *tmp_path.glob("_sort*"), *tmp_path.glob("_take*")]


@pytest.mark.parametrize("shape", [(3000, 60), (60, 3000), (40_000, 9), (9, 40_001), (700, 1500)])
@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_transposing_on_several_threads(shape, dtype, several_threads):
    x = np.random.default_rng(0).integers(0, 4, shape).astype(dtype)
    x[: shape[0] // 9] = x[5::7] = x[-3:] = 0
    a = sparsa.asarray(scipy.sparse.csr_array(x))
    for _ in range(2):  # the second time, by the order that the pattern keeps
        result, expected = sparsa.transpose(a), scipy.sparse.csr_array(x.T)
        assert np.array_equal(result.indptr, expected.indptr)
        assert np.array_equal(result.indices, expected.indices)
        assert np.array_equal(result.values, expected.data)
