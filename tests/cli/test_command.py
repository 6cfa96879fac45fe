"""The `sparsa` command."""

import json
import os
import pty
import re
import select
import signal
import subprocess
import sys

import numpy as np
import pytest
from oracle import assert_same, dense, make, stored
from processes import PATIENCE

import sparsa
from sparsa.bench import race, standings
from sparsa.bench.libraries import Library
from sparsa.cli import main

A = make(np.random.default_rng(0), (5, 7))
COMMAND = [sys.executable, "-m", "sparsa"]


@pytest.fixture
def sparsa_command(tmp_path, monkeypatch, capfd):
    """Runs the command in a folder that holds `a.mtx`. Gives the status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    sparsa.save("a.mtx", A)

    def run(*arguments):
        try:
            status = main(arguments)
        except SystemExit as stop:
            status = stop.code
        return status, *capfd.readouterr()

    return run


@pytest.fixture
def info(sparsa_command):
    def run(a):
        sparsa.save("t.npz", sparsa.asarray(a))
        status, output, errors = sparsa_command("info", "t.npz", "--json")
        assert (status, errors) == (0, "")
        return json.loads(output, parse_constant=pytest.fail)

    return run


def test_version_and_help(sparsa_command):
    assert sparsa_command("--version") == (0, f"sparsa {sparsa.__version__}\n", "")
    status, output, _ = sparsa_command("--help")
    assert status == 0
    for name in ("info", "convert", "spy", "bench"):
        assert name in output
        assert sparsa_command(name, "--help")[1].startswith(f"usage: sparsa {name}")


def test_info(info, sparsa_command):
    found, lengths = info(A), stored(A).sum(axis=1)
    assert found.pop("row_lengths") == pytest.approx(
        {name: getattr(np, name)(lengths) for name in ("min", "median", "mean", "max", "std")}
        | {"empty": 0}
    )
    assert found == {
        "shape": [5, 7],
        "dense_shape": [],
        "dtype": "float64",
        "fill_value": 0,
        "nnz": A.nnz,
        "density": A.nnz / 35,
        "nbytes": sparsa.load("t.npz").nbytes,
        "symmetry": None,
    }
    lines = sparsa_command("info", "a.mtx")[1].splitlines()
    assert {"shape        (5, 7)", f"entries      {A.nnz}", "symmetry     not square"} <= {*lines}


@pytest.mark.parametrize(
    ("x", "symmetry"),
    [
        ([[1, np.nan], [np.nan, 0]], "symmetric"),
        ([[1, 2j], [-2j, 0]], "hermitian"),
        ([[0, 2], [-2, 0]], "skew-symmetric"),
        ([[0.0, 2], [3, 0]], "symmetric pattern"),
        (np.uint8([[0, 1], [255, 0]]), "symmetric pattern"),
        (np.int8([[-128, 1], [-1, 0]]), "symmetric pattern"),
        ([[False, True], [False, False]], "general"),
        ([np.eye(2), [[0, 1], [0, 0]]], "general"),
    ],
)
def test_symmetry(info, x, symmetry):
    assert info(x)["symmetry"] == symmetry


def test_info_of_a_huge_shape_and_a_fill_that_json_lacks(info):
    found = info(sparsa.coo([[3, 3], [0, 9]], 1.0, (2**62, 2**62), fill_value=np.nan))
    rows = found["row_lengths"]
    assert (rows["min"], rows["median"], rows["max"], rows["empty"]) == (0, 0, 2, 2**62 - 1)
    assert (found["fill_value"], found["symmetry"]) == ("nan", "general")


@pytest.mark.parametrize(
    ("shape", "split"), [((), 0), ((4,), 1), ((0, 0), 2), ((3, 3), 1), ((3, 3), 0), ((2, 3, 3), 1)]
)
def test_info_and_spy_take_any_shape(info, sparsa_command, shape, split):
    assert info(make(np.random.default_rng(1), shape, "f8", split))["shape"] == [*shape]
    for name in ("info", "spy"):
        status, output, errors = sparsa_command(name, "t.npz")
        assert (status, errors) == (0, "") and "entr" in output


@pytest.mark.parametrize("name", ["b.npz", "b.tns.gz"])
def test_convert(sparsa_command, name):
    assert sparsa_command("convert", "a.mtx", name) == (0, "", "")
    assert_same(sparsa.load(name), dense(A))


def test_spy_in_the_terminal(sparsa_command):
    lines = sparsa_command("spy", "a.mtx")[1].splitlines()
    assert [[c != " " for c in line[1:-1:2]] for line in lines[2:-1]] == stored(A).tolist()


@pytest.mark.parametrize("columns", [20, 80, 200])
def test_spy_fits_the_terminal(sparsa_command, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    sparsa.save("wide.npz", sparsa.eye(1000, 9000, 8000))
    lines = sparsa_command("spy", "wide.npz")[1].splitlines()
    picture = [line[1:-1] for line in lines if line.startswith("│")]
    assert max(map(len, lines)) <= columns
    assert all(line.strip() for line in picture) and picture[-1][-1] != " "


@pytest.mark.parametrize(("name", "start"), [("b.PNG", b"\x89PNG"), ("b.pdf", b"%PDF")])
def test_spy_writes_an_image(sparsa_command, tmp_path, name, start):
    assert sparsa_command("spy", "a.mtx", "-o", name)[:2] == (0, "")
    assert (tmp_path / name).read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        ((), 2, "required: COMMAND"),
        (("show",), 2, "invalid choice"),
        (("convert", "a.mtx"), 2, "required: OUT"),
        (("info", "none.mtx"), 1, "none.mtx: No such file"),
        (("info", "two\nlines\x1b[2J.mtx"), 1, r"two\nlines\x1b[2J.mtx"),
        (("info", "bad.mtx"), 1, "bad.mtx"),
        (("convert", "none.mtx", "b.csv"), 1, "b.csv: the name must end in"),
        (("convert", "a.mtx", "none/b.mtx"), 1, "none/b.mtx: No such file"),
        (("convert", "filled.npz", "b.mtx"), 1, "fill value is 1"),
        (("bench", "a.mtx", "--width", "0"), 1, "at least 1"),
        (("bench", "a.mtx", "--width", str(2**50)), 1, "bench: width"),
        (("bench", "a.mtx", "--peers", "numpy"), 2, "invalid choice"),
        (("bench", "filled.npz"), 1, "fill value is 1"),
        (("spy", "a.mtx", "-o", "a.mtx"), 1, "must end in one of .png"),
    ],
)
def test_an_error_is_one_line(sparsa_command, tmp_path, arguments, status, complaint):
    (tmp_path / "bad.mtx").write_text("%%MatrixMarket matrix coordinate real general\n1 1 1\nx\n")
    sparsa.save("filled.npz", A + 1)
    before = {*tmp_path.iterdir()}
    found, output, errors = sparsa_command(*arguments)
    (line,) = errors.splitlines()
    assert (found, output) == (status, "")
    assert line.startswith("sparsa") and complaint in line
    assert {*tmp_path.iterdir()} == before


def test_bench_checks_and_times_each_product_of_a_batch(sparsa_command):
    sparsa.save("batch.npz", sparsa.stack([A, A.map(lambda values: values * np.nan)]))
    status, output, errors = sparsa_command("bench", "batch.npz", "--peers", "scipy", "torch")
    assert (status, errors) == (0, "")
    assert output.startswith(f"a is 10 x 7 float64 with {2 * A.nnz} entries")
    for name in ("sparsa", "scipy", "torch"):
        assert re.search(rf"(?m)^ *{name}( +[\d.]+ [um]?s){{5}} *$", output)
    assert re.search(r"(?m)^ *speed-up( +[\d.]+x){5} *$", output)


def test_bench_times_no_wrong_result_and_says_why():
    wrong = Library(sparsa.asarray, times_dense=lambda a, x: a.prune(1.1) @ x, transposed=None)
    times = {"sparsa": dict(race.measure(wrong, race.as_matrix(A), 3))}
    assert times["sparsa"]["a @ b"] > 0
    first, second = standings.failures(times)
    assert first == "sparsa failed on a @ v, a @ x: ValueError: the result is wrong"
    assert second.startswith("sparsa failed on a.T @ v, a.T @ x: TypeError")


def test_bench_outlives_a_peer_that_dies(sparsa_command, tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("raise SystemExit('broken')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    status, output, _ = sparsa_command("bench", "a.mtx", "--peers", "torch")
    assert status == 0
    assert re.search("torch failed on .*: exit status 1: broken", output)


def test_a_closed_pipe_ends_it_quietly(tmp_path):
    sparsa.save(tmp_path / "a.npz", A)
    reader, writer = os.pipe()
    os.close(reader)
    command = [*COMMAND, "spy", tmp_path / "a.npz"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, timeout=PATIENCE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_long_work_shows_a_bar_and_a_signal_ends_it_quietly(tmp_path, ending):
    os.mkfifo(tmp_path / "endless.mtx")
    screen, terminal = pty.openpty()
    process = subprocess.Popen(
        [*COMMAND, "info", tmp_path / "endless.mtx"],
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    os.close(terminal)
    shown = b""
    try:
        while b"Reading" not in shown:
            assert select.select([screen], [], [], PATIENCE)[0]
            shown += os.read(screen, 4096)
        # Opening waits for the reader. Before that, a signal can be lost in a library's import.
        with open(tmp_path / "endless.mtx", "wb"):
            process.send_signal(ending)
            assert process.wait(PATIENCE) == 128 + ending
        shown += os.read(screen, 1 << 16)
    finally:
        process.kill()
        os.close(screen)
    assert b"Traceback" not in shown
    assert b"\x1b[?25h" in shown  # the cursor is back
