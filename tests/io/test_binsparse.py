"""Binsparse in HDF5, in both directions against the reference implementation."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import binsparse as bsp
import h5py
import numpy as np
import pytest
import scipy.sparse as sp
from binsparse.conversions import from_numpy, from_scipy, to_scipy
from oracle import assert_same, make

import sparsa
from sparsa.io import hdf5

X = np.array([[0, 1.5, 0, 2], [0, 0, 0, 0], [3, 0, 0, -4]])
LOWER = {"format": "COO", "shape": [2, 2], "indices_0": [0, 1], "indices_1": [0, 0]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.bsp.h5"


def write(path, types=None, **changes):
    """A 2 by 3 CSR matrix, with `changes` to its arrays and its descriptor."""
    found = {"version": "0.1", "format": "CSR", "shape": [2, 3], "number_of_stored_values": 2}
    found |= {"pointers_to_1": [0, 1, 2], "indices_1": [2, 0], "values": [5.0, 7.0]} | changes
    names = [name for name in found if re.match("pointers|indices|values|fill_value", name)]
    with h5py.File(path, "w") as file:
        for name in names:
            file[name] = found.pop(name)
        found["data_types"] = {name: file[name].dtype.name for name in names} | (types or {})
        file.attrs["binsparse"] = np.bytes_(json.dumps({"binsparse": found}))


@pytest.mark.parametrize("alias", [None, False], ids=["named", "as levels"])
def test_every_named_format(path, alias):
    rows, columns = sp.csr_array(X), sp.csc_array(X)
    i, j = sp.coo_array(X.T).coords
    by_rows = {"pointers_to_1": [0, 2, 4], "indices_1": rows.indices, "values": rows.data}
    by_columns = {"pointers_to_1": [0, 1, 2, 4], "indices_1": j, "values": columns.data}
    matrices = [
        *map(from_scipy, (rows, columns, rows.tocoo())),
        bsp.COOCMatrix(X.shape, 4, indices_0=i, indices_1=j, values=columns.data),
        bsp.DCSRMatrix(X.shape, 4, indices_0=np.array([0, 2], "u8"), **by_rows),
        bsp.DCSCMatrix(X.shape, 4, indices_0=np.array([0, 1, 3], "u1"), **by_columns),
        bsp.DMATCMatrix(X.shape, 12, values=X.T.ravel()),
    ]
    dense = [(from_numpy(x), x) for x in (X, X[0], X.reshape(2, 3, 2), np.array(2.0))]
    vector = bsp.CVECVector((4,), 2, indices_0=[1, 3], values=[1.5, 2]), X[0]
    for tensor, expected in [*((m, X) for m in matrices), *dense, vector]:
        bsp.save_binsparse(tensor, path, alias=alias)
        a = sparsa.load(path)
        assert_same(a, expected, sparse=True)
        assert a.nnz == tensor.number_of_stored_values


def nested(x, kinds, axis=0):
    """The reference's levels for `x`, whose first axis runs over positions. 9 is absent."""
    if not kinds:
        return bsp.ElementLevel(x)
    (kind, rank), rest = kinds[0], kinds[1:]
    if kind == "dense":
        count = int(np.prod(x.shape[: rank + 1]))
        return bsp.DenseLevel(rank, nested(x.reshape(count, *x.shape[rank + 1 :]), rest, axis + 1))
    at = np.nonzero((x != 9).any(axis=tuple(range(rank + 1, x.ndim))))
    pointers = np.searchsorted(at[0], np.arange(len(x) + 1)) if axis else None
    return bsp.SparseLevel(rank, nested(x[at], rest, axis + 1), at[1:], pointers)


@pytest.mark.parametrize("seed", range(40))
def test_any_levels_in_any_order(path, seed):
    rng = np.random.default_rng(seed)
    ranks = [[1, 1, 1], [2, 1], [1, 2], [1, 1, 1, 1], [1, 2, 1]][seed % 5]
    kinds = [(rng.choice(["dense", "sparse"]), rank) for rank in ranks]
    shape = tuple(rng.integers(1, 5, sum(ranks)).tolist())
    x = np.where(rng.random(shape) < 0.3 * (seed > 4), rng.random(shape), 9)
    order = rng.permutation(x.ndim).tolist()
    last = root = nested(x.transpose(order)[None], kinds)
    while not isinstance(last, bsp.ElementLevel):
        last = last.level
    bsp.save_binsparse(bsp.CustomTensor(shape, len(last.values), True, 9, root, order), path)
    assert_same(sparsa.load(path), x)


@pytest.mark.parametrize("dtype", "?bhiqBHIQfdFD")
def test_every_type_both_ways(path, dtype):
    a = make(np.random.default_rng(0), (5, 6), dtype)
    sparsa.save(path, a)
    tensor = bsp.load_binsparse(path)
    assert_same(a, to_scipy(tensor).toarray())
    bsp.save_binsparse(tensor, path)
    assert_same(sparsa.load(path), a.to_dense())
    tensor.values = np.broadcast_to(np.ones(1, dtype), a.nnz)  # written as iso
    bsp.save_binsparse(tensor, path)
    assert_same(sparsa.load(path), a.with_values(tensor.values).to_dense())


@pytest.mark.parametrize(
    ("shape", "split", "name"),
    [
        ((9,), 1, "CVEC"),
        ((10**9, 3), 2, "COOR"),
        ((3, 3, 4), 3, "custom"),
        ((3, 2, 4), 1, "custom"),
    ],
)
def test_the_reference_reads_other_ranks_fills_and_dense_axes(path, shape, split, name):
    values = np.random.default_rng(0).random((2, *shape[split:]))
    a = sparsa.coo([[0, 2]] * split, values, shape, fill_value=-1)
    sparsa.save(path, a)
    assert bsp.load_binsparse(path).format == name
    tensor = bsp.load_binsparse(path, alias=False)
    assert (tensor.shape, tensor.fill_value) == (shape, -1)
    assert np.array_equal(tensor.level.indices, a.coords)
    below = tensor.level.level
    assert below.rank == len(a.dense_shape)
    assert np.array_equal((below.level if below.rank else below).values, values.ravel())


@pytest.mark.parametrize("side", ["lower", "upper"])
@pytest.mark.parametrize(
    ("name", "image"), [("symmetric", 2 + 3j), ("skew_symmetric", -2 - 3j), ("hermitian", 2 - 3j)]
)
def test_structures(path, name, image, side):
    given, expected = np.array([[1, 0], [2 + 3j, 0]]), np.array([[1, image], [2 + 3j, 0]])
    if side == "upper":
        given, expected = given.T, expected.T
    bsp.save_binsparse(
        from_scipy(sp.csc_array(given)), path, header={"structure": f"{name}_{side}"}
    )
    assert_same(sparsa.load(path), expected)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"version": "0.10.0"}, "version 0.10.0"),
        ({"format": "ELL"}, "the format is 'ELL'"),
        ({"format": "COO"}, "no 'indices_0'"),
        ({"format": "COO", "indices_0": [0]}, "different lengths"),
        ({"format": "COO", "indices_0": [0, 0], "indices_1": [1, 1]}, "repeats"),
        ({"format": "custom", "custom": {"level": {"level_desc": "run"}}}, "dense or sparse"),
        ({"shape": [2, 3, 4]}, "has 2 axes"),
        ({"shape": [10**15, 3]}, "pointers_to_1: indptr has length 3"),
        ({"shape": "2x3"}, "must be of type list"),
        ({"number_of_stored_values": 10**15}, "its indices give 2"),
        ({"indices_1": [3, 0]}, "indices_1[0] is 3"),
        ({"indices_1": [2.0, 0.0]}, "must hold integers"),
        ({"pointers_to_1": [0, 2, 1]}, "must not decrease"),
        ({"values": [1.0]}, "should have 2 items"),
        ({"values": [[1.0, 2.0]]}, "one axis"),
        ({"fill": True}, "no 'fill_value'"),
        ({"types": {"values": "int64"}}, "declared as int64, but it is stored as float64"),
        ({"types": {"values": "float16"}}, "has type 'float16'"),
        ({"types": {"values": "complex[float64]"}, "values": [1.0]}, "odd length"),
        ({"structure": "banded"}, "the structure is 'banded'"),
        ({"structure": "symmetric_lower"}, "must be square"),
        (LOWER | {"structure": "symmetric_upper"}, "entry at (1, 0)"),
        (LOWER | {"structure": "skew_symmetric_lower", "values": np.ones(2, "u1")}, "negated"),
        (LOWER | {"structure": "skew_symmetric_lower", "values": [0, -(2**63)]}, "negated"),
        (
            {"format": "DVEC", "shape": [10**9], "number_of_stored_values": 10**9}
            | {"values": [1.0], "types": {"values": "iso[float64]"}},
            "one value stands for",
        ),
    ],
)
def test_faults_name_the_file_and_the_cause(path, changes, cause):
    write(path, **changes)
    with pytest.raises(ValueError, match=rf"^load: .*a\.bsp\.h5: .*{re.escape(cause)}"):
        sparsa.load(path)


def test_datasets_must_be_written_and_in_the_file(path):
    other = path.with_name("other.h5")
    write(other)

    def load(make_values):
        write(path)
        with h5py.File(path, "a") as file:
            del file["values"]
            make_values(file)
        return sparsa.load(path)

    def created(*args, **options):
        return lambda file: file.create_dataset("values", *args, **options)

    packed = created(data=np.array([5, 7], ">f8"), compression="gzip", chunks=1)
    assert load(packed).values.tolist() == [5, 7]
    for maker, cause in [
        (created(10**9, "f8"), "not all were written"),
        (created(10**15, "f8", chunks=1000), "not all were written"),
        (created(2, "f8", external=[(other, 0, 16)]), "other files"),
        (lambda file: file.update(values=h5py.ExternalLink(other, "values")), "of its own"),
    ]:
        with pytest.raises(ValueError, match=cause):
            load(maker)


def write_vector(path, values, filters=(), chunks=300, **options):
    """A dense vector, whose chunks go through the named `filters` in turn."""
    settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    for name in filters:
        code = getattr(h5py.h5z, f"FILTER_{name.upper()}")
        settings.set_filter(code, h5py.h5z.FLAG_OPTIONAL, (4,) if name == "deflate" else ())
    types = {"values": "bint8" if values.dtype == bool else values.dtype.name}
    write(path, types, format="DVEC", shape=[len(values)], number_of_stored_values=len(values))
    with h5py.File(path, "a") as file:
        del file["values"]
        file.create_dataset("values", data=values, chunks=chunks, dcpl=settings, **options)


PIPELINES = ["", "deflate", "lzf", "shuffle", "fletcher32", "shuffle deflate", "shuffle lzf"]
PIPELINES += ["shuffle deflate fletcher32", "fletcher32 shuffle lzf"]


@pytest.mark.parametrize("dtype", ["<i8", ">i4", "?"])
@pytest.mark.parametrize("filters", PIPELINES)
def test_chunks_and_filters(path, dtype, filters):
    values = np.random.default_rng(0).integers(-999, 999, 1600).astype(dtype)
    values[0] = np.frombuffer(b"GCOL\1\0\0\0", "<i8").astype(dtype)[0]  # as a heap starts
    values[301:602], values[602:903] = 0, -1
    if dtype != "?":  # a chunk that LZF cannot shorten, and so skips
        values[903:1204] = np.frombuffer(np.random.default_rng(0).bytes(2408), dtype, 301)
    write_vector(path, values, filters.split(), chunks=301)
    assert sparsa.load(path).values.tolist() == values.tolist()


@pytest.mark.skipif("szip" not in h5py.filters.encode, reason="this h5py cannot write szip")
@pytest.mark.parametrize("dtype", ["u1", ">i4", "f8"])
@pytest.mark.parametrize("checksum", [False, True])
def test_szip(path, dtype, checksum):
    values = (np.arange(1000) % 7).astype(dtype)
    write_vector(path, values, compression="szip", fletcher32=checksum)
    with h5py.File(path) as file:
        assert file["values"].id.get_storage_size() < values.nbytes
    assert sparsa.load(path).values.tolist() == values.tolist()


def test_a_large_dataset_after_a_user_block(path):
    values = np.arange(400_000) % 1000
    header = {"version": "0.1", "format": "DVEC", "shape": values.shape}
    header |= {"number_of_stored_values": len(values), "data_types": {"values": "int64"}}
    with h5py.File(path, "w", userblock_size=512) as file:
        file.attrs["binsparse"] = json.dumps({"binsparse": header})
        file.create_dataset("values", data=values, chunks=70_001, compression="gzip")
    assert np.array_equal(sparsa.load(path).values, values)


def test_integers_with_unused_bits(path):
    kind = h5py.h5t.STD_I32LE.copy()
    kind.set_precision(24)
    kind.set_offset(3)
    values = np.arange(-500, 500, dtype="i4")
    write_vector(path, values, ["deflate"], dtype=h5py.Datatype(kind))
    assert sparsa.load(path).values.tolist() == values.tolist()


@pytest.mark.parametrize("length", [100, 900])
@pytest.mark.parametrize("filters", PIPELINES)
def test_a_chunk_of_the_wrong_size_is_refused(path, filters, length):
    write_vector(path, np.arange(length) % 2, filters.split(), chunks=length)
    with h5py.File(path) as file:
        skipped, data = file["values"].id.read_direct_chunk((0,))
    write_vector(path, np.arange(300), filters.split())
    with h5py.File(path, "a") as file:
        settings = file["values"].id.get_create_plist()
        del file["values"]
        values = file.create_dataset("values", 300, "i8", chunks=300, dcpl=settings)
        values.id.write_direct_chunk((0,), data, skipped)
    with pytest.raises(ValueError, match=r"chunk of /?values.* is damaged"):
        sparsa.load(path)


@pytest.mark.parametrize("filters", ["fletcher32", "lzf fletcher32", "deflate"])
def test_checksums_are_checked(path, filters):
    write_vector(path, np.arange(300) % 7, filters.split())
    with h5py.File(path) as file:
        chunk = file["values"].id.get_chunk_info(0)
    sound = path.read_bytes()
    for at in chunk.byte_offset + np.array([0, 9, chunk.size - 3, chunk.size - 1]):
        path.write_bytes(sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :])
        with pytest.raises(ValueError, match=r"a\.bsp\.h5: .*(is damaged|filter returned failure)"):
            sparsa.load(path)


@pytest.mark.parametrize(
    "stream",
    [
        *(b"\x0aab", b"\0a\x20", b"\0a\xe0", b"\0a\xe0\1"),  # cut short
        *(b"\0a\xe0\0\0", b"\0a\xe0\2\0", b"\x0b" + bytes(12)),  # a byte too few or too many
        b"\0a\xe0\1\1",  # repeats what comes before the start
    ],
)
def test_damaged_lzf_is_refused(path, stream):
    def load(stream):
        write_vector(path, np.zeros(11, "u1"), ["lzf"], chunks=11)
        with h5py.File(path, "a") as file:
            file["values"].id.write_direct_chunk((0,), stream)
        return sparsa.load(path)

    assert load(b"\0a\xe0\1\0").values.tobytes() == b"a" * 11
    with pytest.raises(ValueError, match=r"a\.bsp\.h5: .*(is damaged|filter returned failure)"):
        load(stream)


@pytest.mark.parametrize(
    ("filters", "options", "name"),
    [
        (["nbit"], {}, "nbit"),
        (["deflate", "shuffle"], {}, "shuffle' after compression"),
        ([], {"scaleoffset": 0}, "scaleoffset"),
        ([], {"compression": 32015, "allow_unknown_filter": True}, "number 32015"),
    ],
)
def test_other_filters_are_refused_by_name(path, filters, options, name):
    write_vector(path, np.arange(300), filters, **options)
    with pytest.raises(ValueError, match=rf"values has the filter .*{name}.*h5repack"):
        sparsa.load(path)


@pytest.mark.parametrize("others", [0, 30])  # so many attributes are kept apart from the group
@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_the_length_of_the_descriptor_is_found(path, libver, others):
    with h5py.File(path, "w", libver=libver) as file:
        file.attrs.update({f"note {k}": "text" for k in range(others)} | {"binsparse": "x" * 777})
    if libver == "earliest":  # which has no checksums. The library ignores how a name ends.
        path.write_bytes(path.read_bytes().replace(b"binsparse\0", b"binsparse?"))
    with (
        open(path, "rb") as file,
        hdf5.Root(file, 776) as root,
        pytest.raises(ValueError, match="claims to have 777 bytes"),
    ):
        root.string("binsparse")


def test_threads_read_compressed_files_at_once(path):
    values = np.random.default_rng(0).random(150_000)
    write_vector(path, values, ["deflate"], chunks=1000)
    with ThreadPoolExecutor(4) as pool:
        for a in pool.map(sparsa.load, [path] * 12):
            assert np.array_equal(a.values, values)


def test_files_that_are_something_else(path):
    write(path)
    for content in (path.read_bytes()[:-9], b"", b"text"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"^load: .*a\.bsp\.h5: "):
            sparsa.load(path)
    with h5py.File(path, "w") as file:
        file["x"] = [1]
    with pytest.raises(ValueError, match=r"no attribute 'binsparse', and holds \['x'\]"):
        sparsa.load(path)


def write_levels(path, key, kinds, **changes):
    """A file as Finch and the reference writer in C make it, with levels and no "format"."""
    level = {"level_desc": "element"}
    for kind, rank in reversed(kinds):
        level = {"level_desc": kind, "rank": rank, "level": level}
    write(path, **{key: {"level": level, "transpose": [1, 0]}}, **changes)
    with h5py.File(path, "r+") as file:
        descriptor = json.loads(file.attrs["binsparse"])
        del descriptor["binsparse"]["format"]
        file.attrs["binsparse"] = json.dumps(descriptor)


@pytest.mark.parametrize("key", ["custom", "tensor"])
def test_levels_without_a_format(path, key):
    write_levels(path, key, [("dense", 1), ("sparse", 1)], shape=[3, 2])
    assert_same(sparsa.load(path), [[0, 7.0], [0, 0], [5, 0]], sparse=True)
    write_levels(path, key, [("sparse", 2)], shape=[3, 3], indices_0=[0, 1])
    assert_same(sparsa.load(path), [[0, 7.0, 0], [0, 0, 0], [5, 0, 0]], sparse=True)
    write_levels(path, key, [("sparse", 2)], shape=[3, 3], indices_0=[1, 0], indices_1=[0, 2])
    with pytest.raises(ValueError, match="unclear which axis"):
        sparsa.load(path)
