"""Small files that would take all memory or time, in a process that is given little of either."""

import bz2
import gzip
import io
import json
import lzma
import struct
import sys
import zipfile
import zlib

import h5py
import numpy as np
import pytest
import scipy.sparse
from processes import run

import sparsa
from sparsa.io import compression

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")

MIB = 1 << 20
BANNER = b"%%MatrixMarket matrix coordinate real general\n"
IDLE, INFLATED = "comments and blank lines go on past the limit", "past the limit of 1,073,741,824"
CSR = {"format": b"csr", "shape": [1, 3], "indptr": [0, 1], "indices": [2], "data": [1.0]}

# Each call gets 384 MiB of address space and 20 s of CPU time more than the process has used.
CAPPED = """
    import resource, psutil, sparsa, sparsa.io.binsparse
    def capped(load, path):
        used = psutil.Process()
        for kind, most in (
            (resource.RLIMIT_AS, used.memory_info().vms + (384 << 20)),
            (resource.RLIMIT_CPU, int(sum(used.cpu_times()[:2])) + 20),
        ):
            resource.setrlimit(kind, (most, resource.getrlimit(kind)[1]))
        try:
            print("nnz", load(path).nnz)
        except (ValueError, MemoryError) as error:
            assert str(path) in str(error) and len(str(error)) < 1000, error
            print(type(error).__name__, repr(str(error)))
"""


def assert_outcomes(expected, load="sparsa.load"):
    """Loading each path prints a line that holds the text given for it."""
    calls = (f"capped({load}, {str(path)!r})" for path in expected)
    lines = run(CAPPED, *calls, SPARSA_NUM_THREADS=2, MALLOC_ARENA_MAX=1).splitlines()
    for (path, text), line in zip(expected.items(), lines, strict=True):
        assert text in line, path.name


def endless(path, start, repeated, mebibytes=4096):
    """Text that goes on for gigabytes. Streams that are joined read as one."""
    compress = {".gz": gzip, ".bz2": bz2, ".xz": lzma}[path.suffix].compress
    path.write_bytes(compress(start) + compress(repeated * (MIB // len(repeated))) * mebibytes)
    return path


def test_text(tmp_path):
    sized = BANNER + b"2 2 1\n1 1 1\n"
    rows = [
        ("line.mtx.gz", sized, b"1", "no line ends within 16,777,216 bytes"),
        ("line.tns.xz", b"", b"1 ", "no line ends within"),
        ("comments.mtx.bz2", BANNER, b"%" * 1023 + b"\n", IDLE),
        ("comments.tns.gz", b"1 1\n" * 3, b"#\r", IDLE),
        ("blanks.mtx.xz", b"", b"\n", IDLE),
        ("blanks.tns.gz", b"1 1\n", b"\r\n", IDLE),
        ("surplus.mtx.gz", sized, b"1 1 1\n", "promises 1 entries, but the file has over"),
        ("surplus.tns.gz", b"1 1\n2\n", b"1 1\n", "promises 1 entries, but the file has over"),
        ("promise.mtx.gz", BANNER + b"2 2 1e15\n", b"1 1 1\n", "1,000,000,000,000,000 numbers"),
        ("repeats.tns.gz", b"", b"1 1\n", "MemoryError"),
    ]
    expected = {endless(tmp_path / name, *text): cause for name, *text, cause in rows}
    for name, content, cause in [
        ("count.mtx", BANNER + b"1e18 1e18 1e18\n1 1 1", "but the file has 1"),
        ("axis.mtx", BANNER + b"1e19 1 0", "from 0 to 9223372036854775807"),
        ("axis.tns", b"1e19 1", "from 1 to 9223372036854775807"),
        ("rank.tns", b"1 " * 4 * MIB, "from 1 to 32 indices"),
        ("digits.tns", b"1." + b"0" * 15 * MIB + b"1 1", "must be an integer"),
    ]:
        (tmp_path / name).write_bytes(content)
        expected[tmp_path / name] = cause
    assert_outcomes(expected)


def test_text_that_inflates_without_end(tmp_path, monkeypatch):
    monkeypatch.setattr(compression, "FREE_BYTES", MIB)  # the real one takes seconds to reach
    line = b"1 1 1 ".ljust(MIB - 1, b"%") + b"\n"
    path = endless(tmp_path / "a.mtx.bz2", BANNER + b"2 2 64\n", line, 64)
    with pytest.raises(ValueError, match="past the limit of 1,048,576 or 10,000 times"):
        sparsa.load(path)


def archive(path, name, claim, mebibytes=0, method=zipfile.ZIP_DEFLATED, **arrays):
    """An `.npz` in which the array `name` has the shape `claim`, and so many mebibytes of zeros."""
    np.savez(path, **{key: x for key, x in (CSR | arrays).items() if key != name})
    header = io.BytesIO()
    described = {"descr": "<i8", "fortran_order": False, "shape": claim}
    np.lib.format.write_array_header_1_0(header, described)
    with zipfile.ZipFile(path, "a", method, compresslevel=1) as file:
        file.writestr(f"{name}.npy", header.getvalue() + bytes(mebibytes * MIB))
    return path


def with_false_size(path, count):
    """An `.npz` whose zip directory, too, says that `data` has `count` items."""
    with zipfile.ZipFile(archive(path, "data", (count,), 1), "a") as file:
        file.getinfo("data.npy").file_size += 8 * count - MIB
        file.comment = b"so that the directory is written again"
    return path


def test_npz(tmp_path):
    paths = (tmp_path / f"{k}.npz" for k in range(99))
    n = 10**10
    blocks = {"format": b"bsr", "shape": [n, n], "indptr": [0, 0], "indices": np.ones(0, int)}
    diagonals = {"format": b"dia", "shape": [n, n], "offsets": np.ones(0, int)}
    expected = {
        archive(next(paths), "data", (10**15,)): "but it has 0",
        archive(next(paths), "data", (10**15,), 32): "but it has 4194304",
        with_false_size(next(paths), 10**15): "1,000,000,000,000,000 numbers",
        with_false_size(next(paths), 10**6): "ValueError",
        archive(next(paths), "data", (1,), 32): "but it has more",
        archive(next(paths), "data", (1,), 1, zipfile.ZIP_BZIP2): "stored or deflated",
        archive(next(paths), "shape", (4 * MIB,), 32): "the most is 32",
        archive(next(paths), "coords", (n, 0), format=b"coo"): "10000000000 rows",
        archive(
            next(paths), "data", (0, n // 10, n // 100), **blocks | {"indptr": [0] * 11}
        ): "nnz 0",
        archive(next(paths), "data", (0, n), **diagonals): "nnz 0",
        archive(next(paths), "data", (0,), format=b"x" * 9999): "the format is",
    }
    assert_outcomes(expected)


def vector(path, length, shape=None, **options):
    """A dense Binsparse vector of bytes, whose `values` have yet to be written."""
    header = {"version": "0.1", "format": "DVEC", "shape": shape or [length]}
    header |= {"number_of_stored_values": length, "data_types": {"values": "uint8"}}
    file = h5py.File(path, "w")
    file.attrs["binsparse"] = json.dumps({"binsparse": header})
    return file, file.create_dataset("values", length, "u1", **options)


def test_hdf5(tmp_path):
    twice = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    twice.set_deflate(1)
    packed = {"chunks": 2**31, "maxshape": (None,)}
    rows = [
        (10**15, 0, {}, "not all were written"),
        (10**15, 1, {"chunks": 99}, "not all were written"),
        (2**36, 32, packed, INFLATED),
        (1, 1, packed, INFLATED),
        (1, 1, {"chunks": 1, "dcpl": twice}, "'deflate' after compression"),
        (1, 1, {"chunks": 1, "shape": [1] * 33}, "33 axes"),
        (1, 1, {"chunks": 1, "shape": [2**63]}, "from 0 to 2**63 - 1"),
    ]
    expected = {}
    for k, (length, chunks, options, cause) in enumerate(rows):
        file, values = vector(path := tmp_path / f"{k}.h5", length, compression="gzip", **options)
        with file:
            for chunk in range(chunks):
                values.id.write_direct_chunk((chunk << 31,), zlib.compress(b"1"))
        expected[path] = cause
    assert_outcomes(expected)


def test_damage_on_which_hdf5_would_crash_or_hang(tmp_path):
    sparsa.save(tmp_path / "a.h5", sparsa.eye(2))
    sound, expected = (tmp_path / "a.h5").read_bytes(), {}
    for name, at, damage, cause in [
        ("heap", sound.index(b"GCOL") + 16, bytes(16), "heap of strings is damaged"),
        ("type", sound.index(b"binsparse\0") + 17, b"\xff", "must be one string"),
        ("length", sound.index(b"binsparse\0") + 51, b"\xff", "claims to have 4,278,190,"),
    ]:
        (path := tmp_path / f"{name}.h5").write_bytes(
            sound[:at] + damage + sound[at + len(damage) :]
        )
        expected[path] = cause
    for k, (size, skipped, checked) in enumerate(
        [(1, 0, 0), (1, 1, 0), (1, 0, 1), (MIB + 9, 0, 0)]
    ):
        options = {"chunks": MIB, "compression": "gzip", "fletcher32": checked}
        file, values = vector(path := tmp_path / f"{k}.h5", MIB, **options)
        with file:
            values.id.write_direct_chunk((0,), zlib.compress(bytes(size)), skipped)
        expected[path] = "does not unpack to 1,048,576 bytes"
    for k, (options, stream) in enumerate(
        [({"fletcher32": True}, b"1"), ({"compression": "lzf", "shuffle": True}, b"\0a")]
    ):
        file, values = vector(path := tmp_path / f"short-{k}.h5", MIB, chunks=MIB, **options)
        with file:
            values.id.write_direct_chunk((0,), stream)
        expected[path] = "does not unpack to 1,048,576 bytes"
    assert_outcomes(expected)


@pytest.mark.skipif("szip" not in h5py.filters.encode, reason="this h5py cannot write szip")
def test_szip_on_which_hdf5_would_crash(tmp_path):
    def write(name, claim, **options):
        file, values = vector(tmp_path / name, MIB, chunks=MIB, compression="szip", **options)
        with file:
            values.id.write_direct_chunk((0,), struct.pack("<I", claim) + b"\0\0\x80@")
            return values.id.get_create_plist().get_filter(0)[2]

    write("short.h5", 8)
    write("shuffled.h5", MIB, shuffle=True)
    expected = {"short.h5": "does not unpack", "shuffled.h5": "must be the first"}
    mask, block, bits, line = parameters = write("a.h5", MIB)
    for name, damaged in {"b.h5": (mask, 0, bits, line), "c.h5": (mask, block, bits, 0)}.items():
        old, new = struct.pack("<4I", *parameters), struct.pack("<4I", *damaged)
        (tmp_path / name).write_bytes((tmp_path / "a.h5").read_bytes().replace(old, new))
        expected[name] = "damaged parameters"
    assert_outcomes({tmp_path / name: cause for name, cause in expected.items()})


def test_dask(tmp_path):
    sparsa.dask.save(tmp_path, sparsa.dask.from_tensor(sparsa.eye(2)))
    sound = json.loads((tmp_path / "manifest.json").read_text())
    expected = {}
    for k, (content, cause) in enumerate(
        [
            (json.dumps(sound | {"chunks": [[1, 1]] * 100_000}), "100000 axes"),
            (json.dumps(sound | {"chunks": [[1] * 999] * 32}), "does not match its chunks"),
            (json.dumps(sound | {"chunks": [[2**62] * 2]}), "from 0 to 2**63 - 1"),
            (json.dumps(sound | {"dtype": "f8," * MIB}), "which a tensor cannot have"),
            ("[" * MIB, "recursion"),
            ("", "but the limit is 268,435,456"),
        ]
    ):
        (folder := tmp_path / str(k)).mkdir()
        with open(folder / "manifest.json", "w") as file:
            file.write(content)
            file.truncate(len(content) or 2**32)
        expected[folder] = cause
    expected[endless(tmp_path / "a.tns.gz", b"1 1\n" * 3, b"\n")] = IDLE
    expected[endless(tmp_path / "a.mtx.gz", BANNER + b"2 2 1\n", b"1 1 1\n")] = "the file has over"
    chunks = "None if path[-1].isdigit() else '8MiB'"
    assert_outcomes(expected, f"lambda path: sparsa.dask.load(path, {chunks})")


def test_what_only_compresses_well_is_read(tmp_path):
    n = 4 * MIB
    alike = scipy.sparse.csr_array((np.ones(n), np.zeros(n, "i4"), [0, n]), (1, 1))
    scipy.sparse.save_npz(tmp_path / "a.npz", alike)
    file, values = vector(tmp_path / "a.h5", n, compression="gzip", shuffle=True, fletcher32=True)
    with file:
        values[:] = 1
    zeros = b"%%MatrixMarket matrix array real general\n4096 2048\n"
    notes = b"% a long note\n" * 500_000
    (tmp_path / "b.mtx.gz").write_bytes(
        gzip.compress(BANNER + notes + b"1 1 1\n1 1 1\n" + notes, 1)
    )
    expected = {tmp_path / name: "nnz 1" for name in ("a.npz", "b.mtx.gz")}
    expected[tmp_path / "a.h5"] = f"nnz {n}"
    expected[endless(tmp_path / "a.mtx.bz2", zeros, b"0\n", 16)] = "nnz 0"
    assert_outcomes(expected)
