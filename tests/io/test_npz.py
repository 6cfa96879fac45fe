"""`.npz` files: SciPy's and pydata/sparse's layouts, sparsa's own, and files that lie."""

import io
import os
import re
import zipfile

import numpy as np
import pytest
import scipy.sparse as sp
from oracle import assert_same, make

import sparsa

CSR = {"format": b"csr", "shape": [1, 3], "indptr": [0, 1], "indices": [2], "data": [1.0]}
OWN = {"format": b"sparsa", "version": 1, "dtype": b"float64", "shape": [3], "coords": [[2]]}
OWN |= {"data": [1.0], "fill_value": 2.0}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.npz"


def sample(shape, dtype="f8"):
    return make(np.random.default_rng(0), shape, dtype).to_dense()


@pytest.mark.parametrize("compressed", [True, False])
@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia"])
def test_files_of_scipy(path, layout, kind, compressed):
    for x in (sample((4, 6)), sample((4, 6), "?"), np.zeros((2, 3))):
        options = {"blocksize": (2, 3)} if layout == "bsr" else {}
        sp.save_npz(path, getattr(sp, f"{layout}_{kind}")(x, **options), compressed)
        assert_same(sparsa.load(path), x, sparse=True)


def test_other_ranks_and_repeats_of_scipy(path):
    unsorted = sp.csr_array(([1.0, 2, 4], [2, 0, 2], [0, 3]), (1, 3))
    for x in (
        sp.csr_array(sample((5,))),
        *map(sp.coo_array, map(sample, [(5,), (2, 3, 4)])),
        unsorted,
    ):
        sp.save_npz(path, x)
        assert_same(sparsa.load(path), x.toarray())


@pytest.mark.parametrize("dtype", ["f4", "c16", "u1", "?"])
@pytest.mark.parametrize("shape", [(5,), (0,), (4, 6), (0, 3), (2, 3, 4)])
def test_scipy_reads_what_it_can_hold(path, shape, dtype):
    a = make(np.random.default_rng(0), shape, dtype)
    sparsa.save(path, a)
    x = sp.load_npz(path)
    assert isinstance(x, sp.sparray) and x.nnz == a.nnz
    assert_same(a, x.toarray())


def test_scipy_reads_huge_axes_and_refuses_what_it_would_misread(path):
    sparsa.save(path, sparsa.coo([[2**40], [3]], [1.0], (2**41, 4)))
    assert [index.tolist() for index in sp.load_npz(path).coords] == [[2**40], [3]]
    sparsa.save(path, sparsa.eye(2) + 1)
    with pytest.raises(ValueError, match="sparsa"):
        sp.load_npz(path)


def test_files_of_pydata_sparse(path):
    sparse = pytest.importorskip("sparse")
    x = sample((2, 3, 4))
    coords = np.argwhere(x != 1).T
    coo = sparse.COO(coords, x[x != 1], x.shape, False, True, fill_value=1.0)
    for y in (coo, *(sparse.GCXS.from_coo(coo, axes) for axes in [(0,), (2,), (0, 2)])):
        sparse.save_npz(path, y)
        a = sparsa.load(path)
        assert_same(a, x)
        assert (a.fill_value, a.nnz) == (1, y.nnz)
        # Its earlier releases do not name the format.
        np.savez(path, **{k: v for k, v in y.get_nodes().items() if k != "format"})
        assert_same(sparsa.load(path), x)
    sparsa.save(path, sparsa.from_dense(x))
    np.testing.assert_array_equal(sparse.load_npz(path).todense(), x)


def test_byte_order_column_order_and_odd_booleans(path):
    x = np.asfortranarray(np.arange(6).reshape(2, 3).astype(">f8"))
    np.savez(path, **OWN | {"shape": [2, 3], "coords": np.array([[0, 1]], ">u2"), "data": x})
    assert_same(sparsa.load(path), x.astype(float))
    np.savez(path, **CSR | {"data": np.array([7], "u1").view(bool)})
    assert sparsa.load(path).values.tobytes() == b"\1"


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        (CSR | {"indices": [3]}, "indices[0] is 3"),
        (CSR | {"indices": [-1]}, "cannot be negative"),
        (CSR | {"indices": [1.5]}, "must hold integers"),
        (CSR | {"indptr": [0, 2]}, "indptr[1] is 2"),
        (CSR | {"data": [1.0, 2.0]}, "there are 1 entries"),
        (CSR | {"data": 1.0}, "must have 1 axes"),
        (CSR | {"data": ["a"]}, "cannot have dtype"),
        (CSR | {"shape": [10**15, 3]}, "indptr has length 2"),
        (CSR | {"shape": [1, -3]}, "needs lengths from 0"),
        (CSR | {"format": b"lil"}, "the format is 'lil'"),
        (CSR | {"format": b"coo"}, "no array 'coords'"),
        (CSR | {"format": b"bsr", "data": np.ones((1, 1, 2))}, "do not tile"),
        (CSR | {"format": b"bsr", "data": np.ones((1, 1, 3))}, "indices[0] is 2"),
        (CSR | {"format": b"dia", "data": [[1.0]], "offsets": [2**63]}, "that int64 holds"),
        (CSR | {"compressed_axes": [0, 0]}, "compressed_axes is [0, 0]"),
        (OWN | {"version": 2}, "version 2, but this sparsa reads only 1"),
        (OWN | {"dtype": b"bfloat16"}, "needs an array and a fill of uint16"),
        (OWN | {"coords": [[3]]}, "coords[0][0] is 3"),
        (
            OWN | {"shape": [0], "coords": np.ones((0, 10**12), int), "data": np.ones((10**12, 0))},
            "at most 1 entry",
        ),
        ({"x": [1]}, "holds the arrays ['x']"),
    ],
)
def test_faults_name_the_file_and_the_cause(path, arrays, cause):
    np.savez(path, **arrays)
    with pytest.raises(ValueError, match=rf"^load: .*a\.npz: .*{re.escape(cause)}"):
        sparsa.load(path)


@pytest.mark.parametrize("name", CSR)
def test_nothing_is_unpickled(path, name):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(path.with_name("unpickled")),)

    np.savez(path, **CSR | {name: np.array([Marker()])})
    with pytest.raises(ValueError, match="nothing is unpickled"):
        sparsa.load(path)
    assert not path.with_name("unpickled").exists()


@pytest.mark.parametrize(("claimed", "found"), [(10**9, "2"), (10**18, "2"), (1, "more")])
def test_a_header_claims_no_memory(path, peak_bytes, claimed, found):
    np.savez(path, **{name: array for name, array in CSR.items() if name != "data"})
    data = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": (claimed,)}
    np.lib.format.write_array_header_1_0(data, header)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("data.npy", data.getvalue() + bytes(16))

    def load():
        with pytest.raises(ValueError, match=f"should have {claimed} items, but it has {found}"):
            sparsa.load(path)

    load()
    assert peak_bytes(load) < 2**22


def test_damage_to_a_long_array_is_refused(path):
    a = sparsa.random((300, 400), density=0.5, rng=0)
    sparsa.save(path, a)
    assert_same(sparsa.load(path), a.to_dense())
    content = bytearray(path.read_bytes())
    content[content.index(a.values[-9:].tobytes())] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="CRC"):
        sparsa.load(path)


def test_damage_is_refused_or_harmless(path):
    x = sample((4, 6))
    sparsa.save(path, sparsa.from_dense(x, fill_value=1))
    whole = path.read_bytes()
    for p in range(0, len(whole), 7):
        for damaged in (whole[:p], whole[:p] + bytes([whole[p] ^ 0x81]) + whole[p + 1 :]):
            path.write_bytes(damaged)
            try:
                a = sparsa.load(path)
            except ValueError as error:
                assert str(error).startswith(f"load: {path}: ")
            else:
                np.testing.assert_array_equal(a.to_dense(), x)
