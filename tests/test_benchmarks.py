"""The benchmarks keep up with the library, and time no wrong result. No time is judged."""

import ast
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sparsa

ROOT = Path(__file__).parents[1]
OPERATORS = {
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.FloorDiv, ast.Mod, ast.MatMult, ast.USub),
    *(ast.BitAnd, ast.BitOr, ast.BitXor, ast.Invert, ast.Eq, ast.NotEq, ast.Lt, ast.Gt),
    ast.Subscript,
}
# Members that only sparsa's operations call, SciPy's spellings of `to_scipy` and `to_dense`, and
# what SciPy and xarray ask of an array.
UNTIMED = {"of", "over", "storage", "parts", "asformat", "flags", "format", "toarray"}
UNTIMED |= {f"to{name}" for name in ("bsr", "coo", "csc", "csr", "dia", "dok", "lil")}


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)


def run(*arguments):
    command = [sys.executable, "-m", "benchmarks", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


def public_names():
    for module in (sparsa, sparsa.nn, sparsa.torch, sparsa.dask):
        yield from (f"{module.__name__}.{name}" for name in module.__all__)
    # A method such as `a.sum` calls the function of its name.
    members = vars(sparsa.SparseTensor).keys() - UNTIMED - set(sparsa.__all__)
    yield from (f".{name}" for name in members if not name.startswith("_"))
    yield from (operator.__name__ for operator in OPERATORS)
    usage = subprocess.check_output([sys.executable, "-m", "sparsa", "--help"], text=True)
    commands = re.findall(r"(?m)^    (\w+)", usage)
    assert commands
    yield from (f"the command {name}" for name in commands)


def names_used(code):
    for node in ast.walk(ast.parse(code)):
        yield type(node).__name__
        if isinstance(node, ast.Attribute):
            path = ast.unparse(node).replace("xp.", "sparsa.")
            yield path if path.startswith(("sparsa.", "np.")) else f".{node.attr}"
        elif isinstance(node, ast.Call) and ast.unparse(node.func) == "command":
            yield f"the command {ast.literal_eval(node.args[0])}"


def test_the_sweep_has_a_row_for_each_public_name():
    from benchmarks import suites

    rows = [row for area in suites.AREAS for row in suites.load(f"sweep-{area}").rows]
    used = {name for row in rows for name in names_used(row.code)}
    assert [name for name in public_names() if name not in used] == []


def test_each_row_has_a_distinct_title_and_valid_expressions():
    from benchmarks import suites, table

    for suite in map(suites.load, suites.MODULES):
        assert len({row.title for row in suite.rows}) == len(suite.rows)
        for row in suite.rows:
            for library in ("sparsa", "reference", *table.PEERS):
                assert all(table.names_in(form.code) for form in row.forms(library))


def test_a_digest_ignores_the_format_but_notices_one_wrong_entry():
    from benchmarks.check import difference, digest
    from benchmarks.entries import Entries

    coords = np.argwhere(np.random.default_rng(0).random((700, 900)) < 0.1).T
    values, dense = np.ones(coords.shape[1]), np.full((700, 900), 2.0)
    dense[tuple(coords)] = values
    expected = digest(dense.reshape(7, 100, 900))
    assert not difference(digest(Entries(coords, dense.shape, values, 2)), expected, 1e-11, None)
    lost = Entries(coords[:, 1:], dense.shape, values[1:], 2)
    assert "relative error" in difference(digest(lost), expected, 1e-4, None)
    assert "dtype" in difference(expected, expected, 1e-4, "float32")
    with pytest.raises(ValueError, match="not in order"):
        digest(Entries(coords[:, ::-1], dense.shape, values))


def test_a_race_checks_and_reports_its_cases(tmp_path):
    options = "products --match ^spmv$ --toy --peers scipy --baseline"
    done = run(*options.split(), ROOT, "--json", saved := tmp_path / "run.json")
    assert done.returncode == 0, done.stdout + done.stderr
    (outcome,) = json.loads(saved.read_text())["outcomes"]
    assert outcome["checked"] and outcome["peer"] == "scipy"
    assert f"{outcome['peer_time'] / outcome['time']:.2f} (tiny float" in done.stdout
    assert f"{outcome['baseline_time'] / outcome['time']:.2f} (tiny float" in done.stdout
    assert run("--report", saved).stdout == done.stdout


def test_a_baseline_with_a_wrong_result_is_not_timed(tmp_path):
    (package := tmp_path / "src" / "sparsa").mkdir(parents=True)
    (package / "__init__.py").write_text(
        "import scipy.sparse\n"
        "__version__ = 'wrong'\n"
        "def set_num_threads(count): pass\n"
        "def csr(indptr, indices, values, shape):\n"
        "    a = scipy.sparse.csr_array((2 * values, indices, indptr), shape)\n"
        "    a.values, a.with_values = values, lambda values: a\n"
        "    return a\n"
    )
    done = run("products", "--match", "^spmv$", "--toy", "--peers", "--baseline", tmp_path)
    assert done.returncode == 1, done.stdout + done.stderr
    assert "baseline: a @ v: THE RESULT DIFFERS from reference" in done.stdout
    assert "Mean old/new" not in done.stdout
