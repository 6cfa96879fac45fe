"""Folders of blocks, and text files that are parsed in pieces."""

import gzip
import json
import re

import dask
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import DTYPES, assert_same, dense, make, tensors

import sparsa
from sparsa.dask import from_tensor, load, save

A = make(np.random.default_rng(0), (40, 30))
N = 150


@pytest.fixture
def saved(tmp_path):
    save(tmp_path, from_tensor(A, 10))
    return tmp_path


@settings(max_examples=40)
@given(
    tensors(dtypes=[DTYPES[k] for k in (0, 4, 11, 13, 14)], fills=True), st.sampled_from([2, -1])
)
def test_any_tensor_comes_back(tmp_path_factory, a, rows):
    folder = tmp_path_factory.mktemp("blocks")
    x = from_tensor(a, (rows,) * a.ndim)
    save(folder, x)
    back = load(folder)
    assert (back.chunks, back.dtype) == (x.chunks, a.dtype)
    assert_same(back.compute(), dense(a), sparse=True)


def test_a_block_reads_the_same_with_and_without_its_manifest(saved):
    parts = [sparsa.load(file) for file in sorted(saved.glob("*.npz"))]
    assert_same(sparsa.concatenate(parts), dense(A))
    for part, block in zip(parts, dask.compute(*load(saved).to_delayed().flat), strict=True):
        assert (part.pattern, part.values.tobytes()) == (block.pattern, block.values.tobytes())


def test_values_in_column_order_keep_their_checksum(tmp_path):
    a = sparsa.coo([[0, 2]], np.arange(6.0).reshape(2, 3), (4, 3))
    by_columns = a.with_values(np.asfortranarray(a.values))
    save(tmp_path, from_tensor(a, -1).map_blocks(lambda _: by_columns, meta=a))
    assert_same(load(tmp_path).compute(), dense(a), sparse=True)


def test_unknown_lengths_become_known(tmp_path):
    x = from_tensor(A, 10)
    save(tmp_path, x[x.sum(axis=1) > 0])
    expected = dense(A)[dense(A).sum(axis=1) > 0]
    assert load(tmp_path).shape == expected.shape
    assert_same(load(tmp_path).compute(), expected)


def test_saving_over_the_source_leaves_only_the_new_blocks(saved):
    (saved / "notes.npz").write_text("mine")
    old = load(saved)
    save(saved, old.rechunk((20, 30)) * 2)
    assert load(saved).name != old.name
    assert_same(load(saved).compute(), 2 * dense(A))
    assert len(list(saved.iterdir())) == 4
    assert (saved / "notes.npz").read_text() == "mine"


@pytest.mark.parametrize("earlier", [False, True])
def test_an_interrupted_save_changes_nothing(tmp_path, earlier):
    if earlier:
        save(tmp_path, from_tensor(A, 10))
    before, calls = set(tmp_path.iterdir()), []

    def check():
        if earlier:
            assert_same(load(tmp_path).compute(), dense(A))
        else:
            with pytest.raises(FileNotFoundError, match=r"manifest\.json"):
                load(tmp_path)

    def doubled(block):
        if len(set(tmp_path.glob("*.npz")) - before) >= 2:
            check()  # what a kill at this moment would leave
            calls.append(1)
            raise KeyboardInterrupt
        return 2 * block

    with dask.config.set(scheduler="sync"), pytest.raises(KeyboardInterrupt):
        save(tmp_path, from_tensor(A, 10).map_blocks(doubled, meta=A))
    assert calls
    check()
    assert set(tmp_path.iterdir()) == before


def test_a_missing_truncated_or_misplaced_block_is_named(saved):
    x, (first, second, *_) = load(saved), sorted(saved.glob("*.npz"))
    for content in (second.read_bytes(), first.read_bytes()[:-100], b""):
        first.write_bytes(content)
        with pytest.raises(ValueError, match=first.name):
            x.compute()
    first.unlink()
    with pytest.raises(FileNotFoundError, match=first.name):
        x.compute()
    assert_same(x[10:].compute(), dense(A)[10:])


def test_no_damage_to_a_block_goes_unnoticed(tmp_path):
    a = make(np.random.default_rng(0), (100, 100))  # so large that zipfile never reaches a CRC
    save(tmp_path, from_tensor(a, -1))
    x, (file,) = load(tmp_path), tmp_path.glob("*.npz")
    content, refused = file.read_bytes(), 0
    ends = [*range(0, 600, 7), *range(len(content) - 600, len(content), 7)]
    for at in [*ends, *range(600, len(content), 997)]:
        file.write_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])
        try:
            back = x.compute(scheduler="sync")
        except ValueError as error:
            assert file.name in str(error)
            refused += 1
        else:  # such as in a time stamp
            assert_same(back, dense(a))
    assert refused > 100


@pytest.mark.parametrize("indices", [[0, 1, 3], [-1, 1, 2], [0, 3, 2], [0, 1, -1], [9, 1, 2]])
def test_indices_are_checked_even_where_the_checksum_holds(tmp_path, indices):
    pattern = sparsa.Pattern._from_csr(np.array([0, 2, 2, 3]), np.array(indices), (3, 3))
    block = sparsa.SparseTensor._from_parts(pattern, np.ones(3))
    save(tmp_path, from_tensor(sparsa.eye(3)).map_blocks(lambda _: block, meta=A))
    with pytest.raises(ValueError, match=r"\.npz: csr: indices"):
        load(tmp_path).compute()


@pytest.mark.parametrize(
    "change",
    [
        {"version": 2},
        {"format": "other"},
        {"generation": "../*"},
        {"chunks": [[10], [30]]},
        {"chunks": [[10, 10, -10, 10], [30]]},
        {"dtype": "object"},
        {"checksums": None},
    ],
    ids=str,
)
def test_a_bad_manifest_is_named_and_never_replaced(saved, change):
    manifest = saved / "manifest.json"
    content = json.dumps(json.loads(manifest.read_text()) | change)
    manifest.write_text(content)
    for call in (lambda: load(saved), lambda: save(saved, from_tensor(A))):
        with pytest.raises(ValueError, match=r"manifest\.json"):
            call()
    assert manifest.read_text() == content


def test_bad_arguments(saved):
    sparsa.save(saved / "one.npz", A)
    with pytest.raises(ValueError, match="from_tensor"):
        load(saved / "one.npz")
    with pytest.raises(ValueError, match="rechunk"):
        load(saved, 5)
    with pytest.raises(FileNotFoundError, match="absent"):
        load(saved / "absent")
    with pytest.raises(TypeError, match="needs a Dask array"):
        save(saved, A)
    with pytest.raises(TypeError, match="not a sparse tensor"):
        save(saved, from_tensor(A) + np.ones(30))


def market(kind, lines, count=None):
    return [f"%%MatrixMarket matrix {kind}", "% note", f"{N} {N} {count or len(lines)}", *lines]


def entries(value="{}", lower=False, count=2000):
    """Shuffled lines, with repeats."""
    i, j, values = np.random.default_rng(1).integers(1, N + 1, (3, count))
    i, j = (np.maximum(i, j), np.minimum(i, j)) if lower else (i, j)
    return [f"{r} {c} {value.format(v)}" for r, c, v in zip(i, j, values, strict=True)]


TEXTS = {
    "real.mtx": market("coordinate real general", entries("{}.5")),
    "pattern.mtx": market("coordinate pattern symmetric", entries("", lower=True)),
    "skew.mtx": market("coordinate integer skew-symmetric", entries(lower=True)),
    "hermitian.mtx": market("coordinate complex hermitian", entries("{} 2", lower=True)),
    "unsigned.mtx": market("coordinate integer general", [*entries(), f"3 3 {2**63 + 5}"]),
    "array.mtx": ["%%MatrixMarket matrix array real symmetric", "80 80"]
    + [str(k % 3) for k in range(80 * 81 // 2)],
    "vector.mtx": ["%%MatrixMarket vector coordinate real general", "9 2", "7 1.5", "2 3"],
    "empty.mtx": market("coordinate real general", []),
    "plain.tns": ["# note", *entries("7 {}")],
    "shaped.tns": [f"# sparsa shape: {2 * N} {N} 9", *entries("7 {}")],
    "counted.tns": ["3 2000", f"{N} {N} 9", *entries("7 {}")],
}


def write(path, lines, end="\n"):
    data = end.join(lines).encode()
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


@pytest.mark.parametrize(("suffix", "end"), [("", "\n"), ("", "\r\n"), ("", "\r"), (".gz", "\n")])
@pytest.mark.parametrize("name", TEXTS)
def test_text_reads_as_in_one_process(tmp_path, monkeypatch, name, suffix, end):
    monkeypatch.setattr("sparsa.tuning.TEXT_BYTES_PER_THREAD", 1000)  # a stream too has many pieces
    path = write(tmp_path / (name + suffix), TEXTS[name], end)
    result, expected = load(path, "8kB", into=tmp_path / "blocks").compute(), sparsa.load(path)
    assert_same(result, dense(expected), sparse=True)
    assert result.pattern == expected.pattern
    assert {file.suffix for file in (tmp_path / "blocks").iterdir()} == {".json", ".npz"}


def test_text_is_cut_evenly_or_as_asked(tmp_path):
    path = write(tmp_path / "a.mtx", market("coordinate real general", entries(count=6000)))
    counts = [block.nnz for block in dask.compute(*load(path, "19kB").to_delayed().flat)]
    assert len(counts) == 4
    assert max(counts) < 1.2 * min(counts)
    assert load(path, (100, 75)).chunks == ((100, 50), (75, 75))


@pytest.mark.parametrize("name", ["a.mtx", "a.mtx.gz"])
def test_a_bad_line_has_its_number_in_the_whole_file(tmp_path, monkeypatch, name):
    monkeypatch.setattr("sparsa.tuning.TEXT_BYTES_PER_THREAD", 1000)
    lines = market("coordinate real general", entries())
    lines[1500] = "1 999 1"
    with pytest.raises(ValueError, match=re.escape(f"{name}, line 1501: ")):
        load(write(tmp_path / name, lines), "8kB")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (market("coordinate real general", entries(), 2001), "promises 2001"),
        (market("coordinate real general", entries(), 5), "promises 5"),
        (market("coordinate real symmetric", ["1 150 1", *entries(lower=True), "150 1 1"]), "both"),
        (market("coordinate integer general", ["1 1 -1", *entries(), f"2 2 {2**63}"]), "no dtype"),
        (
            market("coordinate integer general", [f"1 1 {2**62}", *entries(), f"1 1 {2**62}"]),
            "overf",
        ),
    ],
)
def test_faults_that_no_single_piece_shows(tmp_path, lines, message):
    with pytest.raises(ValueError, match=rf"a\.mtx.*{message}"):
        load(write(tmp_path / "a.mtx", lines), "8kB")


def test_a_shuffled_file_is_never_held_whole(tmp_path, peak_bytes):
    rng, count = np.random.default_rng(0), 1_000_000
    a = sparsa.coo(rng.integers(5000, size=(2, count)), np.ones(count), (5000, 5000))
    sparsa.save(tmp_path / "a.mtx", a)
    banner, sizes, *lines = (tmp_path / "a.mtx").read_text().splitlines()
    rng.shuffle(lines)
    path = write(tmp_path / "a.mtx", [banner, sizes, *lines])
    del lines
    with dask.config.set(scheduler="sync"), pytest.MonkeyPatch.context() as patch:
        patch.setattr("sparsa.host.memory.KEPT_BYTES", 0)
        assert sparsa.array_equal(load(path, "1MB").compute(), a)
        assert peak_bytes(lambda: load(path, "1MB")) < a.nbytes * 0.6
