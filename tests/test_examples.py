"""The example programs, each of which checks its own result."""

import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
FILES = {
    "cp_decomposition": ("tensors/wn18rr.tns.gz", "(40943, 11, 40943) with 93,003 entries"),
    "single_cell": ("tensors/10x", "1,107 cells by 507 genes"),
    "tfidf_matching": ("graphs/cora.npz", "2,708 documents by 1,433 words"),
}


@pytest.fixture
def run(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("name", FILES)
def test_generated_default(name, run):
    assert "The result matches" in run(name)


@pytest.mark.parametrize("name", FILES)
def test_real_data(name, run, data_folder):
    path, summary = FILES[name]
    printed = run(name, data_folder / path)
    assert summary in printed
    assert "The result matches" in printed


@pytest.mark.parametrize("name", FILES)
def test_missing_file_is_named(name, run, tmp_path):
    with pytest.raises(SystemExit, match=r"absent\.mtx"):
        run(name, tmp_path / "absent.mtx")
