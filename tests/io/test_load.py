"""Matrix Market files: what each kind means, and what is said about faulty ones."""

import bz2
import contextlib
import gzip
import lzma
import re

import numpy as np
import pytest

import sparsa
from sparsa.backends.cpu.text import scanning
from sparsa.io import numerals, text

REAL = "matrix coordinate real general"
INTEGER = "matrix coordinate integer general"
SYMMETRIC = "matrix coordinate real symmetric"
CLEAN = b"%%MatrixMarket matrix coordinate real general\n% note\n2 3 3\n1 1 1.5\n2 3 -2e3\n1 2 7\n"
DENSE = [[1.5, 7, 0], [0, 0, -2000]]
IMAGES = {"symmetric": np.positive, "skew-symmetric": np.negative, "hermitian": np.conj}
NOT_NUMBERS = ["1e", "1e+", "e5", ".", "+-1", "1.2.3", "1-2", "50%", "1_0", "0x10", "1\0", "½"]
KINDS = [
    (format, field, symmetry)
    for format in ("coordinate", "array")
    for field in ("real", "integer", "complex", "pattern")
    for symmetry in ("general", *IMAGES)
    if field != "pattern" or (format == "coordinate" and symmetry != "skew-symmetric")
]


@pytest.fixture
def load(tmp_path):
    def load(content, name="a.mtx"):
        (tmp_path / name).write_bytes(content)
        return sparsa.load(tmp_path / name)

    return load


@pytest.fixture(params=[None, 7], ids=["one block", "tiny blocks"])
def blocks(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(sparsa.tuning, "TEXT_BYTES_PER_THREAD", request.param)


def market(banner, body):
    """A file whose lines after the banner are separated by `|` in `body`."""
    return f"%%MatrixMarket {banner}\n{body.replace('|', chr(10))}\n".encode()


def spelled(value, field):
    return {"pattern": "", "complex": f"{value.real} {value.imag}"}.get(field, str(value))


def assert_holds(a, dense):
    assert (a.shape, a.dtype) == (dense.shape, dense.dtype)
    np.testing.assert_array_equal(a.coords, np.argwhere(dense).T)
    np.testing.assert_array_equal(a.values, dense[dense != 0])


@pytest.mark.parametrize("n", [0, 1, 2, 7, 150])
@pytest.mark.parametrize(("format", "field", "symmetry"), KINDS)
def test_every_kind_of_matrix(load, format, field, symmetry, n):
    rng = np.random.default_rng(n)
    shape = (n, n + 2 * (symmetry == "general"))
    x = np.where(rng.random((*shape, 1)) < 0.8, rng.normal(size=(*shape, 2)), 0)
    x = {
        "real": x[..., 0],
        "integer": (x[..., 0] * 1e12).astype(np.int64),
        "complex": x.view(complex)[..., 0],
        "pattern": (x[..., 0] != 0) * 1.0,
    }[field]
    listed = np.ones(shape, bool)
    if symmetry != "general":
        listed = np.tril(listed, -(symmetry == "skew-symmetric"))
        x = np.where(listed, x, IMAGES[symmetry](np.tril(x, -1).T))
    if format == "array":
        sizes, lines = shape, [spelled(v, field) for v in x.T[listed.T].tolist()]
    else:
        at = rng.permutation(np.argwhere(listed & (x != 0)))
        if symmetry != "general":
            at = rng.permuted(at, axis=1)  # either triangle may give an entry
        lines = [f"{i + 1} {j + 1} {spelled(x.item(i, j), field)}" for i, j in at.tolist()]
        sizes = (*shape, len(lines))
    body = "|".join([" ".join(map(str, sizes)), *lines])
    assert_holds(load(market(f"matrix {format} {field} {symmetry}", body)), x)


def test_vectors(load):
    expected = np.array([5.0, 0, 0, 3])
    assert_holds(load(market("vector array real general", "4|5|0|0|3")), expected)
    assert_holds(load(market("vector coordinate real general", "4 3|4 1|1 5|4 2")), expected)


def test_stored_zeros(load):
    assert load(market(REAL, "2 2 3|1 1 0|2 2 1|2 2 -1")).values.tolist() == [0, 0]
    a = load(market("matrix array real general", "2 1|0|-0.0"))
    assert a.coords.tolist() == [[1], [0]] and np.signbit(a.values[0])


@pytest.mark.parametrize("n", [3, 2**62])
def test_repeats_and_mirrors_at_any_size(load, n):
    body = f"{n} {n} 4|{n} 1 1 2|2 2 5 0|{n} 1 3 4|1 2 0 1"
    a = load(market("matrix coordinate complex hermitian", body))
    assert a.coords.T.tolist() == [[0, 1], [0, n - 1], [1, 0], [1, 1], [n - 1, 0]]
    assert a.values.tolist() == [1j, 4 - 6j, -1j, 5, 4 + 6j]
    a = load(market("matrix coordinate pattern general", f"{n} {n} 3|2 1|1 {n}|2 1"))
    assert a.values.tolist() == [1, 2]


def test_repeats_are_summed_accurately(load):
    a = load(market(REAL, "1 2 1003|1 2 -0.0|1 1 9007199254740992" + "|1 1 1" * 1000 + "|1 1 0"))
    # A running sum would lose every 1. Pairwise summation loses only a few.
    assert abs(a.values[0] - (2**53 + 1000)) <= 16
    assert np.signbit(a.values[1])


@pytest.mark.parametrize(
    ("word", "value", "dtype"),
    [
        ("5000000000", 5000000000, "i8"),
        ("9007199254740993", 9007199254740993, "i8"),
        ("9007199254740993.0", 9007199254740993, "i8"),
        ("1e+05", 100000, "i8"),
        ("-1.200000000000000000000000D+02", -120, "i8"),
        ("0e99999999999999999999999", 0, "i8"),
        ("9223372036854775807", 2**63 - 1, "i8"),
        ("-9223372036854775808", -(2**63), "i8"),
        ("9223372036854775808", 2**63, "u8"),
        ("1.8446744073709551615e19", 2**64 - 1, "u8"),
    ],
)
def test_integers_are_exact(load, word, value, dtype):
    a = load(market(INTEGER, f"1e5 1 1|1e+05 1.0 {word}"))
    assert (a.values.tolist(), a.dtype, a.coords[0, 0]) == ([value], dtype, 99999)


def test_floats_are_those_of_python(load):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2**64, 3000, np.uint64).view(float).tolist()
    words = [form % v for v in x for form in ("%r", "%.6e", "%.18e", "%+.30E", "%.3f")]
    # Halfway between two floats, and as little to either side as the digits allow.
    odd = (2 * rng.integers(2**52, 2**53, 2000) + 1).tolist()
    for m, k in zip(odd, rng.integers(-30, 30, len(odd)).tolist(), strict=True):
        digits, power = (m << k, 0) if k >= 0 else (m * 5**-k, k)
        words += [f"{digits + step}e{power}" for step in (-1, 0, 1)]
    words += [f"{d}e{power}" for power in range(-345, 312) for d in (1, 9223372036854775799)]
    words += ["+2.5", "2.5D+02", "1d-3", ".5", "5.", "-0.0", "-0", "0e999", "007", "4.9e-324"]
    words += ["inf", "-Infinity", "NaN", "-nan", "2e-324", "1e" + "9" * 30, "1e-" + "9" * 30]
    words += ["2.2250738585072011e-308", "2.2250738585072014e-308"]
    words += ["1.7976931348623158e308", "1.7976931348623159e308"]
    words += ["0." + "0" * 5000 + "1e5001", "1" * 5000 + "e-5000"]
    lines = "|".join(f"1 {j} {word}" for j, word in enumerate(words, 1))
    a = load(market(REAL, f"1 {len(words)} {len(words)}|{lines}"))
    expected = np.array([float(word.lower().replace("d", "e")) for word in words])
    assert [words[p] for p in np.flatnonzero(a.values.view("u8") != expected.view("u8"))] == []


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        CLEAN.replace(b"\n", b"\r\r\n"),
        b"\xef\xbb\xbf" + CLEAN,
        CLEAN.replace(b" ", b"\t"),
        b"  " + CLEAN.replace(b"\n", b" \t\n  "),
        b"\n% title\n" + CLEAN.replace(b"\n", b"\n\n% 1 1 1\n # more\n"),
        CLEAN.replace(b"\n", b" % note\n"),
        CLEAN.upper(),
        CLEAN.lower(),
        CLEAN[1:],
        CLEAN.replace(b"note", "Müller".encode("latin-1")),
        CLEAN + "% Erdős\u2028\x85 1 1 1".encode(),
        CLEAN.rstrip(),
    ],
)
def test_text_as_people_save_it(load, blocks, content):
    assert load(content).to_dense().tolist() == DENSE


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("XZ", lzma)])
def test_compression(load, blocks, suffix, module):
    packed = module.compress(CLEAN)
    assert load(packed, f"a.b.MTX.{suffix}").to_dense().tolist() == DENSE
    for damaged in (packed[:-9], CLEAN, packed[:20] + bytes(20) + packed[40:]):
        with pytest.raises(ValueError, match=rf"load: .*a\.mtx\.{suffix}, .*line"):
            load(damaged, f"a.mtx.{suffix}")


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_no_stream_after_the_first_is_lost(load, suffix, module):
    first, second = module.compress(b"1 5\n"), module.compress(b"2 7\n")
    name = f"a.tns.{suffix}"  # a format that promises no count
    assert load(bytes(4).join([first, second, b""]), name).tolist() == [5, 7]
    for p in range(len(second)):
        flipped = second[:p] + bytes([second[p] ^ 0x10]) + second[p + 1 :]
        for damaged in (flipped, second[: p + 1]):
            with contextlib.suppress(ValueError):
                assert load(first + damaged, name).tolist() == [5, 7]


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
def test_the_longest_line(load, monkeypatch, ending):
    monkeypatch.setattr(text, "LONGEST_LINE", 100)
    monkeypatch.setattr(sparsa.tuning, "TEXT_BYTES_PER_THREAD", 1)
    for shift in range(8):
        lines = [b" " * shift, b"1 5".ljust(100), b"2 7".ljust(100)]
        assert load(ending.join(lines), "a.tns").tolist() == [5, 7]
        with pytest.raises(ValueError, match="no line ends within 100 bytes"):
            load(ending.join([*lines, bytes(101), b""]), "a.tns")


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize(
    ("banner", "body", "line", "cause"),
    [
        (REAL, "2 2 3|1 1 1|2 2 1", 4, "promises 3 entries, but the file has 2"),
        (REAL, "2 2 1|1 1 1|%||2 2 1|1 2 1", 6, "promises 1 entries, but the file has 3"),
        (REAL, "2 2 1|1 1 2,5", 3, "'2,5', which is not a number; write decimals with a point"),
        (REAL, "2 2 1||1 1 2 5", 4, "must have 3 numbers"),
        (REAL, "2 2 9" + "|1" * 9, 3, "'1' has 1"),
        (REAL, "2 2 1|0 1 1", 3, "the row is '0', but it must be from 1 to 2"),
        (REAL, "2 2 1|1 3 1", 3, "the column is '3'"),
        (REAL, "0 0 1|1 1 1", 3, "the row is '1'"),
        (REAL, "2 2 1|1.5 1 1", 3, "must be an integer"),
        (REAL, "2 2 1|18446744073709551617 1 1", 3, "must be from 1 to 2"),
        (REAL, "2 2", 2, "must have 3 numbers"),
        (REAL, "2 -2 0", 2, "number of columns is '-2'"),
        (REAL, "% only", 2, "ends before"),
        *[(REAL, f"2 2 1|1 1 {word}", 3, "not a number") for word in NOT_NUMBERS],
        (INTEGER, "2 2 1|1 1 2.9", 3, "'2.9', but it must be an integer"),
        (INTEGER, "2 2 1|1 1 1.00000000000000000000001", 3, "must be an integer"),
        (INTEGER, "2 2 1|1 1 inf", 3, "must be an integer"),
        (INTEGER, "2 2 1|1 1 1e999999999999999999999", 3, "must be from"),
        (INTEGER, "2 2 2|1 1 -1|2 2 1e19", 4, "no dtype holds both"),
        (INTEGER, "2 2 3|1 1 5e18|1 1 5e18|2 2 1", 4, "overflows int64"),
        ("matrix array integer symmetric", "2 2|0|1e19|-1", 5, "no dtype holds both"),
        ("vector array integer general", "3|-1|0|1e19", 5, "no dtype holds both"),
        ("matrix array integer skew-symmetric", f"3 3|0|1|{-(2**63)}", 5, "its negative"),
        (SYMMETRIC, "3 3 3|2 1 1|%|1 2 1|3 3 1", 5, "both (2, 1) and (1, 2)"),
        (SYMMETRIC, "2 3 0", 2, "must be square"),
        ("matrix coordinate real", "2 2 0", 1, "the banner must give"),
        ("matrix coordinate text general", "2 2 0", 1, "the field is 'text'"),
        ("matrix array pattern general", "2 2", 1, "coordinate format"),
        ("vector array real symmetric", "1|1", 1, "a vector cannot be symmetric"),
        (REAL, "1e15 1e15 1e18|1 1 1", 3, "but the file has 1"),
        ("matrix array real symmetric", "1e9 1e9|1|2", 4, "but the file has 2"),
        ("matrix array real general", "1e15 1e15|1", 2, "no file can hold"),
    ],
)
def test_faults_name_the_file_the_line_and_the_cause(
    load, blocks, ending, banner, body, line, cause
):
    with pytest.raises(ValueError, match=rf"^load: .*a\.mtx, line {line}: .*{re.escape(cause)}"):
        load(market(banner, body).replace(b"\n", ending))


def test_the_first_fault_of_a_long_file_is_named(load):
    lines = ["1 1 0.123456789", "% note", ""] * 40_000
    lines[100_002] = lines[110_001] = "1 1 x"
    with pytest.raises(ValueError, match="line 100005:"):
        load(market(REAL, "1 1 40000|" + "|".join(lines)))


def test_lines_that_grow_much_shorter(load):
    lines = ["1 1 1." + "0" * 500] * 10 + ["1 2 1"] * 9000
    assert load(market(REAL, "1 2 9010|" + "|".join(lines))).values.tolist() == [10, 9000]


def test_files_that_are_something_else(load, tmp_path):
    for content in (b"", b"2 2 1\n1 1 1\n", CLEAN.decode().encode("utf-16")):
        with pytest.raises(ValueError, match="line 1: expected a banner"):
            load(content)
    for name in ("a.txt", "a.gz", "mtx"):
        with pytest.raises(ValueError, match=r"must end in one of \.mtx"):
            load(CLEAN, name)
    with pytest.raises(FileNotFoundError):
        sparsa.load(str(tmp_path / "absent.mtx.gz"))


def test_a_header_claims_no_memory(load, peak_bytes):
    content = market(REAL, "2000000000 2000000000 1|7 7 1")
    load(content)
    assert peak_bytes(lambda: load(content)) < 2**20 * (1 + sparsa.get_num_threads())


def test_the_kernel_agrees_with_the_rules_on_random_lines():
    rng = np.random.default_rng(0)
    symbols = [*"0011122599", *"+-.eD%", " ", " ", " ", "\t", "0" * 17, "9" * 17, "-3"]
    lines = ["".join(rng.choice(symbols, rng.integers(8))).encode() for _ in range(20_000)]
    rules = {
        scanning.REAL: lambda word: np.float64(numerals.real(word, "")).view(np.int64),
        scanning.INTEGER: lambda word: numerals.whole(word, "", -(2**63), 2**63 - 1),
        200: lambda word: numerals.whole(word, "", 1, 200) - 1,
    }
    rows = [words for line in lines if (words := numerals.fields(line))]
    for kind, rule in rules.items():
        pieces = scanning.scan(b"\n".join(lines) + b"\n", [kind])
        found = [(p in left, w[p, 0]) for w, left, _ in pieces for p in range(len(w))]
        taken = [(words, n) for words, (back, n) in zip(rows, found, strict=True) if not back]
        assert len(taken) > 1000
        assert [words for words, n in taken if [*map(rule, words)] != [n]] == []


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz"])
def test_compressed_data_under_a_plain_name_says_so(tmp_path, suffix):
    sparsa.save(path := tmp_path / f"a.mtx.{suffix}", sparsa.eye(2))
    with pytest.raises(ValueError, match=rf"a\.mtx: it holds .* must end in \.{suffix}$"):
        sparsa.load(path.rename(tmp_path / "a.mtx"))
