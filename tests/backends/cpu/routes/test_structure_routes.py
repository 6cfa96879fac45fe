"""The routes of elementwise work, indexing, joining, sorting and files."""

import functools
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from comparing import SETTINGS, assert_every_route, matrices, numbers
from oracle import assert_same, dense, entries
from structures import SIDE, STRUCTURES, assert_alike, structured
from thresholds import tuned

import sparsa
from sparsa import primitives
from sparsa.backends.cpu.kernels.structure import merging
from sparsa.backends.cpu.kernels.structure.indptr import running_total

pytestmark = [
    pytest.mark.usefixtures("several_threads"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]


def assigned(a, key, value):
    a = a.copy()
    a[key] = value
    return a


def in_rows(a):
    return sparsa.csr(a.indptr, a.indices, a.values, a.shape) if sparsa.is_sparse(a) else a


def in_blocks(a):
    return sparsa.from_dense(a, sparse_ndim=1) if sparsa.is_sparse(a) else a


def with_empty_blocks(a):
    return a.with_values(np.empty((a.nnz, 0))) if sparsa.is_sparse(a) else np.empty((*a.shape, 0))


ORDER = np.random.default_rng(0).permutation(SIDE)
PLACES = tuple(np.random.default_rng(0).integers(SIDE, size=(2, 200)))
LINE = numbers(SIDE, "f4")

# Each is NumPy's own function of `matrices`.
AS_IN_NUMPY = {
    "sum": lambda a, b, g: a + g,
    "product": lambda a, b, g: g * a,
    "maximum": lambda a, b, g: np.maximum(a, g),
    "comparison of bytes": lambda a, b, g: a.astype("i1") > g.astype("i1"),
    "complex sum": lambda a, b, g: a * 1j + g.astype("c16"),
    "filled factor": lambda a, b, g: (a + 1) * g,
    "sum of batches": lambda a, b, g: a.reshape(2, 33, 6, 11) + g.reshape(2, 33, 6, 11),
    "scale": lambda a, b, g: a * 3,
    "scale rows": lambda a, b, g: a * LINE[:, None],
    "scale columns": lambda a, b, g: a * LINE,
    "complex scales": lambda a, b, g: a * (1j * LINE) * (1j * LINE[:, None]),
    "plus a dense matrix": lambda a, b, g: a + dense(g).T,
    "formula": lambda a, b, g: np.where(a > 1, a, a * a).astype("f8"),
    "transpose": lambda a, b, g: a.mT.copy(),
    "transpose of pairs": lambda a, b, g: (a * 1j).astype("c16").mT.copy(),
    "axes in another order": lambda a, b, g: a.reshape(6, 11, SIDE).transpose(2, 0, 1),
    "rows": lambda a, b, g: a[ORDER],
    "rows in a window": lambda a, b, g: in_rows(a)[ORDER[:9], 3:-20],
    "rows of bytes": lambda a, b, g: a.astype("i1")[ORDER],
    "columns": lambda a, b, g: a[:, ORDER],
    "a vector of columns and two more": lambda a, b, g: a[:, ORDER[:18]],
    "few and repeated columns": lambda a, b, g: a[ORDER[:2]][:, [40, 3, 3, 19]],
    "columns in order": lambda a, b, g: a[ORDER][:, np.sort(ORDER[:30])],
    "elements": lambda a, b, g: a[PLACES],
    "elements of rows": lambda a, b, g: in_rows(a)[PLACES],
    "elements in order": lambda a, b, g: a.reshape(-1)[np.arange(0, SIDE**2, 7)],
    "slices of batches": lambda a, b, g: a.reshape(6, 11, SIDE)[::2, 1:9, 2:],
    "few batches": lambda a, b, g: a.reshape(SIDE, 11, 6)[[5, 60], :, 1:],
    "assignment": lambda a, b, g: assigned(a, PLACES, 5),
    "joins": lambda a, b, g: np.concatenate([np.concatenate([a, g], 1), np.tile(b, 2)]),
    "join of blocks": lambda a, b, g: np.concatenate([in_blocks(a), in_blocks(g)]),
    "padding": lambda a, b, g: np.pad(a, 2, "reflect"),
    "repeats": lambda a, b, g: np.repeat(a, ORDER % 3 + 9 * (ORDER == 0), 1),
    "sort": lambda a, b, g: np.sort(a),
    "scale blocks": lambda a, b, g: in_blocks(a) * LINE,
    "strided pairs": lambda a, b, g: a + (1j * dense(g)).astype("c16").T,
    "dense form": lambda a, b, g: sparsa.to_dense(in_rows(a) + 1),
    "rows of empty blocks": lambda a, b, g: with_empty_blocks(in_rows(a))[ORDER],
    "count": lambda a, b, g: np.count_nonzero(a),
}


@pytest.mark.parametrize("name", AS_IN_NUMPY)
def test_numpys_functions(name):
    for structure in STRUCTURES:
        assert_every_route(AS_IN_NUMPY[name], functools.partial(matrices, structure))


@pytest.mark.parametrize("name", ["rows", "columns", "elements of rows"])
def test_a_piece_that_is_long_enough_to_prefetch_in(name):
    sparsa.set_num_threads(1)
    assert_every_route(AS_IN_NUMPY[name], functools.partial(matrices, "graph"))


def test_values_wider_than_a_word_are_made_dense_by_the_composition():
    a = structured("hubs", "c16")
    assert_same(primitives.densify(a.pattern._csr, a.values, np.complex128(0)), dense(a))


def test_counts_whose_total_passes_32_or_63_bits():
    assert running_total(np.array([2**31 - 1, 0, 5])).tolist() == [
        0,
        2**31 - 1,
        2**31 - 1,
        2**31 + 4,
    ]
    with pytest.raises(MemoryError, match="entries"):
        running_total(np.full(5, 2**62))


def test_rows_are_merged_alike_without_blocks(monkeypatch):
    for structure in STRUCTURES:
        a, _, g = matrices(structure)
        expected = [a + g, g - a, a * g]
        with monkeypatch.context() as patch:
            patch.setattr(merging, "machine", SimpleNamespace(AVX512=False))
            for scalar, by_blocks in zip([a + g, g - a, a * g], expected, strict=True):
                assert_alike(scalar, by_blocks)


@pytest.mark.parametrize("other", ["number", "rows", "columns", "tensor"])
def test_arithmetic_that_meets_an_error_is_left_to_numpy(other):
    a, _, g = matrices("hubs")
    large = np.full(SIDE, 3e38, "f4")
    y = {"number": 3e38, "rows": large[:, None], "columns": large, "tensor": g * 1e38}[other]
    a = a * 1e38
    with np.errstate(over="raise"), pytest.raises(FloatingPointError, match="overflow"):
        a * y
    with np.errstate(all="ignore"):
        assert_same(a * y, dense(a) * dense(y).astype("f4"))


def test_positions_that_pass_32_bits():
    """The columns that are stored fit in 32 bits, though the axes are far longer."""
    a = structured("hubs", "f4")
    shape, known = (SIDE, 2**55), entries(a)
    wide = sparsa.csr(a.indptr, a.indices, a.values, shape)
    assert entries(wide[ORDER, 3 : 2**40]) == entries(a[ORDER, 3:])
    assert entries(wide.reshape(-1).reshape(shape)) == known
    assert entries(sparsa.coo(a.coords[:, ::-1], a.values[::-1], (2**40, 2**40))) == known


@pytest.mark.parametrize("threshold", [0.5, 1, 2.1])
def test_pruning_by_a_threshold(threshold):
    assert_every_route(
        lambda a, b, g: a.prune(threshold),
        functools.partial(matrices, "hubs"),
        lambda a, b, g: dense(a) * (abs(dense(a)) > threshold),
    )


@pytest.mark.parametrize(
    "shape",
    [(9,), (1, 40), (300, 200), (5, 1, 30, 7), (2**26, 2**26), (2**62, 2**62, 2**40)],
    ids=str,
)
@pytest.mark.parametrize("draw", ["uniform", "close", "repeated", "ascending", "distinct"])
def test_sorting_entries(shape, draw):
    rng = np.random.default_rng(0)
    for count in (2, 3, 90):
        coords = np.array([rng.integers(0, n, count) for n in shape])
        if draw == "close":  # equal in all but their lowest bits
            coords = np.maximum(np.array(shape)[:, None] - 1 - coords % 3, 0)
        elif draw == "repeated":
            coords = coords[:, rng.integers(0, 2, count)]
        elif draw != "uniform":
            coords = np.unique(np.maximum(np.array(shape)[:, None] - 1 - coords % 9, 0), axis=1)
            coords = coords.repeat(1 + (draw == "ascending"), axis=1)
        values = rng.integers(0, 1000, coords.shape[1])
        distinct, numbered = np.unique(coords, axis=1, return_inverse=True)
        for settings in SETTINGS:
            with tuned(**settings):
                a = sparsa.coo(coords, values, shape)
            np.testing.assert_array_equal(a.coords, distinct)
            np.testing.assert_array_equal(a.values, np.bincount(numbered.ravel(), values))


@pytest.mark.parametrize("suffix", [".mtx", ".tns", ".npz", ".h5"])
def test_files(suffix, tmp_path):
    def saved_and_loaded(a, b, g):
        sparsa.save(tmp_path / f"a{suffix}", a)
        return sparsa.load(tmp_path / f"a{suffix}")

    for structure in ("hubs", "hollow"):
        assert_every_route(
            saved_and_loaded, functools.partial(matrices, structure, "f8"), lambda a, b, g: dense(a)
        )


def test_an_uncompressed_archive(tmp_path):
    a = structured("crowded", "f8")
    scipy.sparse.save_npz(tmp_path / "a.npz", a.to_scipy(), compressed=False)
    assert_alike(sparsa.load(tmp_path / "a.npz"), a)


def test_every_form_of_number_is_printed_and_read_back(tmp_path):
    bits = np.random.default_rng(0).integers(0, 2**64, 200, np.uint64).view("f8")
    usual = [0.001, 0.5, 2.5, 1e-7, 1e22, 1e300, 123456789012345678, np.inf, np.nan]
    payload = np.uint64([0x7FF8_0000_0000_0123]).view("f8")
    values = np.concatenate([bits[np.isfinite(bits)], usual, payload])
    sparsa.save(tmp_path / "a.tns", sparsa.coo([np.arange(len(values))], values))
    assert sparsa.load(tmp_path / "a.tns").values.tobytes() == values.tobytes()
