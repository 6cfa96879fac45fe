"""The graph networks in `examples/` learn."""

import re
import runpy
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def accuracies(monkeypatch, capsys):
    def run(name, *arguments):
        if name.endswith("jax"):
            pytest.importorskip("jax")
        monkeypatch.syspath_prepend(EXAMPLES)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return [*map(float, re.findall(r"test accuracy ([\d.]+)%", capsys.readouterr().out))]

    # PyTorch's threads wait for each other by spinning, which crawls on a busy machine.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield run
    torch.set_num_threads(threads)


NODES = [("node_classification", 2), ("node_classification_jax", 1)]


@pytest.mark.parametrize(("name", "models"), NODES)
def test_generated_nodes(name, models, accuracies):
    found = accuracies(name, "--splits", 1, "--epochs", 40)
    assert len(found) == models
    assert min(found) > 85


@pytest.mark.parametrize(("name", "models"), NODES)
def test_cora(name, models, accuracies, data_folder):
    found = accuracies(name, data_folder / "graphs/cora.npz", "--splits", 1, "--epochs", 60)
    assert len(found) == models
    assert min(found) > 75


def test_generated_graphs(accuracies):
    assert accuracies("graph_classification", "--epochs", 6)[0] > 85


def test_enzymes(accuracies, data_folder):
    folder = data_folder / "graphs/ENZYMES"
    assert accuracies("graph_classification", folder, "--epochs", 10)[0] > 25


@pytest.mark.parametrize("name", ["node_classification", "graph_classification"])
def test_missing_data_is_named(name, accuracies, tmp_path):
    with pytest.raises(SystemExit, match=r"cannot read .*absent"):
        accuracies(name, tmp_path / "absent")
