"""`save`: round trips in every format, refusals, and what becomes of the old file."""

import errno
import gzip
import os
import signal
import stat
import tempfile
import threading
from pathlib import Path

import numpy as np
import processes
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import given, settings
from oracle import BFLOAT16, DTYPES, assert_valid, make, tensors

import sparsa

TEXT = ["mtx", "tns", "mtx.gz", "tns.bz2", "MM.XZ"]
SUFFIXES = [*TEXT, "npz", "h5"]
A = sparsa.coo([[0, 1, 1], [2, 0, 1]], [1.5, 0.0, -7.0], (3, 3))
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and signals")


def row(values):
    return sparsa.csr([0, len(values)], np.arange(len(values)), values, (1, len(values)))


def again(path, a):
    sparsa.save(path, a)
    return sparsa.load(path)


def assert_identical(b, a):
    assert (b.shape, b.dtype, b.sparse_ndim) == (a.shape, a.dtype, a.sparse_ndim)
    assert b.coords.tolist() == a.coords.tolist()
    assert b.values.tobytes() == a.values.tobytes()
    assert b.fill_value.tobytes() == a.fill_value.tobytes()
    assert b.values.flags.writeable


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("saved")


@pytest.fixture(scope="module")
def large():
    rng = np.random.default_rng(0)
    indices = np.tile(np.arange(0, 1500, 3), 600)
    return sparsa.csr(np.arange(601) * 500, indices, rng.normal(size=300_000), (600, 1500))


@pytest.mark.parametrize("suffix", ["mtx", "tns", "npz", "h5"])
@settings(max_examples=100)
@given(a=tensors(dtypes=DTYPES, fills=True, special=True))
def test_a_format_holds_a_tensor_or_refuses_it(folder, suffix, a):
    plain = a.fill_value == 0 and not a.dense_shape
    holds = {
        "mtx": plain and a.ndim in (1, 2),
        "tns": plain and a.ndim and a.dtype.kind != "c",
        "npz": True,
        "h5": a.sparse_ndim and a.dtype not in (np.float16, BFLOAT16),
    }[suffix]
    path = folder / f"a.{suffix}"
    path.unlink(missing_ok=True)
    if not holds:
        with pytest.raises(ValueError, match=r"^save: .*, but .*\.npz holds any tensor"):
            sparsa.save(path, a)
        assert not path.exists()
        return
    b = again(path, a)
    assert_valid(b)
    if suffix in TEXT:
        whole = suffix == "mtx" and a.dtype.kind in "biu"
        a = a.with_values(
            a.values.astype("i8" if whole else "c16" if a.dtype.kind == "c" else "f8")
        )
    assert_identical(b, a)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_floats_keep_every_bit(tmp_path, suffix):
    bits = np.random.default_rng(0).integers(0, 2**64, 4000, np.uint64)
    bits[:20] |= np.uint64(0x7FF << 52)  # NaNs with payloads
    special = [0, -0.0, np.inf, -np.inf, np.nan, -np.nan, 5e-324, np.finfo(float).max]
    a = row(np.concatenate([bits.view(float), special]))
    assert_identical(again(tmp_path / f"a.{suffix}", a), a)


def test_floats_have_the_digits_of_python(tmp_path, several_threads):
    rng = np.random.default_rng(1)
    edges = [2.0**k for k in range(-1074, 1024)] + [float(f"1e{k}") for k in range(-323, 309)]
    x = np.concatenate(
        [
            rng.integers(0, 0x7FF << 52, 20_000).view(float),
            rng.integers(1, 2 ** rng.integers(1, 53, 3000)).view(float),
            rng.normal(size=10_000) * 10.0 ** rng.integers(-8, 20, 10_000),
            rng.integers(0, 10**6, 10_000) / 10.0 ** rng.integers(0, 12, 10_000),
            rng.random(3000, np.float32),
            *(np.nextafter(edges, towards) for towards in (0, edges, np.inf)),
        ]
    )
    sparsa.save(tmp_path / "a.mtx", row(x))
    words = (tmp_path / "a.mtx").read_text().split()[10::3]

    def digits(word):
        return word.partition("e")[0].replace(".", "").strip("-0")

    assert [*map(float, words)] == x.tolist()
    assert [*map(digits, words)] == [digits(repr(v)) for v in x.tolist()]


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_integers_of_every_length(tmp_path, dtype):
    limits = np.iinfo(dtype)
    numbers = [sign * 10**k + step for k in range(20) for step in (-1, 0, 1) for sign in (1, -1)]
    numbers = [n for n in numbers if limits.min < n < limits.max] + [limits.min, limits.max]
    a = row(np.array(numbers, dtype))
    assert_identical(again(tmp_path / "a.mtx", a), a)
    assert again(tmp_path / "a.tns", a).values.tolist() == a.values.tolist()


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("n", [2**31, 2**63 - 1])
def test_huge_axes(tmp_path, suffix, n):
    a = sparsa.coo([[0, n - 1], [n - 1, 5]], [1.0, 2.0], (n, n))
    assert_identical(again(tmp_path / f"a.{suffix}", a), a)


@pytest.mark.parametrize("suffix", ["mtx", "tns", "npz", "h5"])
def test_strided_values(tmp_path, suffix):
    for values in (np.arange(6.0)[::-2], np.broadcast_to(2.0, 3)):
        a = A.with_values(values)
        assert_identical(again(tmp_path / f"a.{suffix}", a), a)


def test_the_text_is_what_people_expect(tmp_path):
    a = sparsa.coo([[0, 0, 1, 1], [0, 2, 0, 1]], [0.1, -250.0, 1e-7, 1.5e300], (2, 3))
    lines = "1 1 0.1\n1 3 -250\n2 1 1e-7\n2 2 1.5e300\n"
    for name in ("a.mtx.gz", "a.tns"):
        sparsa.save(str(tmp_path / name), a)
    header = "%%MatrixMarket matrix coordinate real general\n2 3 4\n"
    assert gzip.decompress((tmp_path / "a.mtx.gz").read_bytes()).decode() == header + lines
    assert (tmp_path / "a.tns").read_text() == "# sparsa entries: 4\n# sparsa shape: 2 3\n" + lines


@pytest.mark.parametrize("dtype", ["f8", "f4", "c16", "i8", "?"])
def test_scipy_reads_matrix_market(tmp_path, dtype):
    a = make(np.random.default_rng(0), (30, 40), dtype, special=True)
    sparsa.save(tmp_path / "a.mtx", a)
    np.testing.assert_array_equal(scipy.io.mmread(tmp_path / "a.mtx").toarray(), a.to_dense())


@pytest.mark.parametrize("suffix", ["mtx", "npz", "h5"])
def test_values_and_arrays_of_other_libraries(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    assert_identical(again(path, sp.csc_matrix(A.to_scipy())), A)
    torch, jnp = pytest.importorskip("torch"), pytest.importorskip("jax.numpy")
    for values in (torch.tensor(A.values, requires_grad=True), jnp.asarray(A.values)):
        assert_identical(again(path, A.with_values(values).mT).astype(float), A.mT.copy())
    if suffix == "npz":
        halves = A.with_values(torch.tensor(A.values).bfloat16())
        assert_identical(again(path, halves), A.astype(BFLOAT16))


def test_wrong_arguments(tmp_path):
    with pytest.raises(TypeError, match="the path comes first"):
        sparsa.save(A, tmp_path / "a.mtx")
    with pytest.raises(TypeError, match="from_dense"):
        sparsa.save(tmp_path / "a.mtx", np.eye(2))
    with pytest.raises(TypeError, match="progress is True"):
        sparsa.save(tmp_path / "a.mtx", A, progress=True)
    for name in ("a.csv", "a.npz.gz", "a"):
        with pytest.raises(ValueError, match=r"^save: .*must end in"):
            sparsa.save(tmp_path / name, A)
    with pytest.raises(FileNotFoundError, match=r"absent.a\.mtx"):
        sparsa.save(tmp_path / "absent" / "a.mtx", A)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", ["mtx", "tns", "mtx.gz", "npz", "h5"])
def test_progress_rises_to_one_and_can_cancel(tmp_path, large, several_threads, suffix):
    path = tmp_path / f"a.{suffix}"
    calls = [
        lambda f: sparsa.save(path, large, progress=f),
        lambda f: sparsa.load(path, progress=f),
    ]
    for call in calls:
        seen = []
        result = call(lambda share, seen=seen: seen.append((share, threading.get_ident())))
        shares, threads = zip(*seen, strict=True)
        assert list(shares) == sorted(set(shares)) and shares[-1] == 1
        assert any(0.2 < share < 0.8 for share in shares)
        assert set(threads) == {threading.get_ident()}
        with pytest.raises(ZeroDivisionError):
            call(lambda share: 1 / 0)
    assert_identical(result, large)


@pytest.mark.parametrize("suffix", ["mtx", "tns.gz", "npz", "h5"])
def test_an_interrupted_save_leaves_the_old_file(tmp_path, large, suffix):
    def interrupt(share):
        signal.raise_signal(signal.SIGINT)

    path = tmp_path / f"a.{suffix}"
    path.write_bytes(b"old")
    for target in (path, tmp_path / f"new.{suffix}"):
        with pytest.raises(KeyboardInterrupt):
            sparsa.save(target, large, progress=interrupt)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old"


@posix
def test_a_full_disk_or_a_killed_process_leaves_the_old_file(tmp_path):
    paths = [tmp_path / f"a.{suffix}" for suffix in ("mtx", "tns.gz", "npz", "h5")]
    for path in paths:
        path.write_bytes(b"old")
    script = f"""
        import os, resource, signal, sparsa
        a, paths = sparsa.eye(20_000), {[*map(str, paths)]}
        sparsa.save({str(tmp_path / "compiled.mtx")!r}, a)
        for limit in (0, 3000, 50_000):
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, 10**9))
            for path in paths:
                try:
                    sparsa.save(path, a)
                except OSError as error:
                    print(error.errno, error.filename, flush=True)
        print(len(os.listdir({str(tmp_path)!r})), flush=True)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**9, 10**9))
        sparsa.save(paths[0], a, progress=lambda _: os.kill(os.getpid(), signal.SIGKILL))
    """
    process = processes.start(script, SPARSA_NUM_THREADS=1)
    output, errors = process.communicate(timeout=processes.PATIENCE)
    assert (process.returncode, errors) == (-signal.SIGKILL, "")
    assert output.splitlines() == [f"{errno.EFBIG} {path}" for path in paths] * 3 + ["5"]
    assert [path.read_bytes() for path in paths] == [b"old"] * 4


@posix
def test_permissions_are_those_of_the_old_file_or_the_umask(tmp_path, large):
    path = tmp_path / "a.npz"
    before = os.umask(0o027)
    try:
        sparsa.save(path, A)
    finally:
        os.umask(before)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(path, *owner)
    for mode in (0o600, 0o666):
        path.chmod(mode)
        os.utime(path, (0, 0))
        seen = []
        sparsa.save(
            path, large, progress=lambda _, seen=seen: seen.extend(map(os.stat, tmp_path.iterdir()))
        )
        assert {(stat.S_IMODE(s.st_mode), s.st_uid, s.st_gid) for s in seen} == {(mode, *owner)}
        assert path.stat().st_mtime > 0


@posix
def test_read_only_files_and_folders_are_left_alone():
    user = os.geteuid()
    with tempfile.TemporaryDirectory() as name:
        path = Path(name) / "a.npz"
        sparsa.save(path, A)
        for file_mode, folder_mode in ((0o444, 0o777), (0o666, 0o555)):
            path.chmod(file_mode)
            path.parent.chmod(folder_mode)
            os.seteuid(user or 65534)  # the superuser may write anywhere
            try:
                with pytest.raises(PermissionError, match=r"a\.npz"):
                    sparsa.save(path, A.with_values(A.values + 1))
            finally:
                os.seteuid(user)
            assert_identical(sparsa.load(path), A)
            assert os.listdir(name) == ["a.npz"]


@posix
def test_links_are_followed_and_other_things_are_not_replaced(tmp_path):
    (tmp_path / "store").mkdir()
    link, target = tmp_path / "link.mtx.gz", tmp_path / "store" / "blob"
    link.symlink_to("store/blob")
    for a in (A, A.mT.copy()):  # at first the link dangles
        assert_identical(again(link, a), a)
        assert link.is_symlink() and list(target.parent.iterdir()) == [target]
    (tmp_path / "loop.mtx").symlink_to("loop.mtx")
    (tmp_path / "folder.mtx").mkdir()
    os.mkfifo(tmp_path / "pipe.mtx")
    for name in ("loop.mtx", "folder.mtx", "pipe.mtx"):
        with pytest.raises(OSError, match=name):
            sparsa.save(tmp_path / name, A)
        assert not (tmp_path / name).is_file()


@pytest.mark.parametrize("suffix", ["mtx", "mtx.gz"])
def test_matrix_market_takes_under_three_times_the_tensor(
    tmp_path, large, peak_bytes, several_threads, suffix
):
    path = tmp_path / f"a.{suffix}"
    again(path, A)
    assert peak_bytes(lambda: sparsa.save(path, large)) < 2 * large.nbytes
    assert peak_bytes(lambda: sparsa.load(path)) < 3 * large.nbytes
