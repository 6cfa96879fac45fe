"""FROSTT files."""

import re

import numpy as np
import pytest

import sparsa

CLEAN = b"# note\n1 1 2 1.5\n2 3 1 -2e3\n1 1 2 1\n2 1 1 0\n"


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "a.tns").write_bytes(content)
        return sparsa.load(tmp_path / "a.tns")

    return load


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        b"\xef\xbb\xbf" + CLEAN[7:].rstrip(),
        CLEAN.replace(b" ", b"\t").replace(b"\n", b" \n\n  "),
        CLEAN.replace(b"\n", " # Müller\n% 1 1\n".encode("latin-1")),
        CLEAN.replace(b"2 3 1", b"2.0e+00 3.0e+00 1.0e+00"),
        b"3 4\n# sizes\n2 3 2\n" + CLEAN,
    ],
)
def test_text_as_people_save_it(load, content):
    a = load(content)
    assert (a.shape, a.values.tolist()) == ((2, 3, 2), [2.5, 0, -2000])
    assert a.coords.T.tolist() == [[0, 0, 1], [1, 0, 0], [1, 2, 0]]


@pytest.mark.parametrize(
    ("content", "shape", "values"),
    [
        (b"2 3\n4 4\n", (4,), [3, 4]),
        (b"2 1\n4 5\n1 1 7\n", (4, 5), [7]),
        (b"1 1\n9\n2 7\n", (9,), [7]),
        (b"3 0\n4 5 6\n", (4, 5, 6), []),
        (b"# sparsa shape: 4 5\n1 1 7\n", (4, 5), [7]),
        (b"# sparsa shape: 0 5\n", (0, 5), []),
    ],
)
def test_the_shape(load, content, shape, values):
    a = load(content)
    assert (a.shape, a.values.tolist()) == (shape, values)


@pytest.mark.parametrize("index", ["{}", "{} 2", "1 {} 3"])
@pytest.mark.parametrize(
    ("words", "dtype", "values"),
    [
        ("7 9007199254740993", "int64", [7, 2**53 + 1]),
        ("-9007199254740993 1e2 3.0", "int64", [-(2**53) - 1, 100, 3]),
        ("18446744073709551615 0", "uint64", [2**64 - 1, 0]),
        ("9007199254740992 1152921504606846976 0.5", "float64", [2**53, 2**60, 0.5]),
        ("9007199254740993.0 9007199254740993e0 1e30", "float64", [2**53, 2**53, 1e30]),
    ],
)
def test_integers_are_never_rounded(load, index, words, dtype, values):
    a = load("".join(f"{index.format(k)} {x}\n" for k, x in enumerate(words.split(), 1)).encode())
    assert (a.dtype, a.values.tolist()) == (dtype, values)
    assert a.indices.dtype == np.int32


def test_a_late_large_integer_keeps_progress_rising(tmp_path):
    path, seen = tmp_path / "a.tns", []
    path.write_bytes(b"1 1 1\n" * 100_000 + b"1 1 9007199254740993\n")
    assert sparsa.load(path, progress=seen.append).values.tolist() == [2**53 + 100_001]
    assert seen == sorted(set(seen))


def test_dask_refuses_to_round(tmp_path):
    pytest.importorskip("dask")
    (tmp_path / "a.tns").write_bytes(b"1 1 1\n2 2 9007199254740993\n")
    with pytest.raises(ValueError, match=r"line 2: .*float64 would round"):
        sparsa.dask.load(tmp_path / "a.tns")


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        (b"", 1, "no entries"),
        (b"sptensor\n3\n", 1, "the first is 'sptensor'"),
        (b"1,1,2.5\n", 1, "separated by spaces"),
        (b"1 1 1\n\n0 1 1\n", 3, "the index 1 is '0', but it must be from 1"),
        (b"1 1 1\n1 1 1 1\n", 2, "must have 3 numbers"),
        (b"i j value\n1 1 1\n", 1, "not a number"),
        (b"1 1 2,5\n", 1, "write decimals with a point"),
        (b"# sparsa shape: 2 2\n1 3 1\n", 2, "must be from 1 to 2"),
        (b"# sparsa shape: 2 x\n", 1, "length of an axis"),
        (b"2 1000000000000\n4 5\n1 1 7\n", 3, "promises 1000000000000 entries, but the file has 1"),
        (b"1 0.5\n2 9007199254740993\n", 1, "round the integer on line 2 (add .0 to allow that)"),
        (b"1 18446744073709551617\n", 1, "to 18446744073709551615"),
        (b"1 -1\n\n2 9223372036854775809\n", 3, "no dtype holds both"),
        (b"2 2\n3 3\n1 1 9223372036854775807\n1 1 1\n", 4, "overflows int64"),
        (b"2 2\n3 3\n1 1 9007199254740993\n", 3, "promises 2 entries, but the file has 1"),
    ],
)
def test_faults_name_the_file_the_line_and_the_cause(load, content, line, cause):
    with pytest.raises(ValueError, match=rf"^load: .*a\.tns, line {line}: .*{re.escape(cause)}"):
        load(content)


@pytest.mark.parametrize(
    ("name", "shape"), [("kinship", (104, 25, 104)), ("wn18rr", (40943, 11, 40943))]
)
def test_real_tensors(data_folder, name, shape):
    path = data_folder / "tensors" / f"{name}.tns.gz"
    a, table = sparsa.load(path), np.loadtxt(path)
    assert a.shape == shape
    np.testing.assert_array_equal(np.vstack([a.coords + 1, a.values]), table.T)


@pytest.mark.parametrize("nnz", [0, 3])
@pytest.mark.parametrize("load", [sparsa.load, sparsa.dask.load])
def test_a_saved_file_that_is_cut_short_is_refused(tmp_path, load, nnz):
    path = tmp_path / "a.tns"
    sparsa.save(path, sparsa.coo(np.array([[0, 1, 2], [2, 1, 0]])[:, :nnz], 1.5, (3, 3)))
    lines = path.read_bytes().splitlines(keepends=True)
    assert load(path).shape == (3, 3)
    for count in range(len(lines)):
        path.write_bytes(b"".join(lines[:count]))
        with pytest.raises(ValueError, match=r"promises 3 entries|no entries"):
            load(path)
