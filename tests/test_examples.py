"""The programs in `examples/`. Each checks its own result or, if it trains, reports an accuracy."""

import re
import runpy
import sys
from pathlib import Path

import pytest
import torch

EXAMPLES = Path(__file__).parents[1] / "examples"
BANNER = "%%MatrixMarket matrix coordinate real general\n"
FILES = {
    "cp_decomposition": ("tensors/wn18rr.tns.gz", "(40943, 11, 40943) with 93,003 entries"),
    "single_cell": ("tensors/10x", "1,107 cells by 507 genes"),
    "tfidf_matching": ("graphs/cora.npz", "2,708 documents by 1,433 words"),
}
NODES = [("node_classification", 2), ("node_classification_jax", 1)]


@pytest.fixture
def run(monkeypatch, capsys):
    """A function that runs an example in this process, and gives what it printed."""

    def run(name, *arguments):
        monkeypatch.syspath_prepend(EXAMPLES)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    # PyTorch's threads wait for each other by spinning, which crawls on a busy machine.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield run
    torch.set_num_threads(threads)


def accuracies(printed):
    return [*map(float, re.findall(r"test accuracy ([\d.]+)%", printed))]


@pytest.mark.parametrize("command", [*FILES, "pagerank --nodes=500"])
def test_generated_default(command, run):
    assert "The result matches" in run(*command.split())


@pytest.mark.parametrize("name", FILES)
def test_real_data(name, run, data_folder):
    path, summary = FILES[name]
    printed = run(name, data_folder / path)
    assert summary in printed
    assert "The result matches" in printed


@pytest.mark.parametrize(
    "name", [*FILES, "demo", "node_classification", "graph_classification", "submanifold_network"]
)
def test_a_missing_file_is_named_in_one_line(name, run, tmp_path):
    with pytest.raises(SystemExit, match=r"\A.*absent\.mtx.*\Z"):
        run(name, tmp_path / "absent.mtx")


def test_demo_on_a_graph_with_a_dead_end_and_a_stored_zero(run, tmp_path):
    (tmp_path / "graph.mtx").write_text(BANNER + "3 3 4\n1 2 -5\n1 3 1\n2 3 2\n3 1 0\n")
    printed = run("demo", tmp_path / "graph.mtx")
    assert "3 nodes, 3 links" in printed
    assert "from 0: 2 (5.21e-01), 1 (2.82e-01), 0 (1.98e-01)" in printed
    assert "two links: 1\n" in printed


def test_demo_refuses_an_oblong_matrix(run, tmp_path):
    (tmp_path / "graph.mtx").write_text(BANNER + "2 3 1\n1 1 1\n")
    with pytest.raises(SystemExit, match=r"graph\.mtx.*square"):
        run("demo", tmp_path / "graph.mtx")


@pytest.mark.parametrize(("name", "models"), NODES)
def test_generated_nodes(name, models, run):
    found = accuracies(run(name, "--splits", 1, "--epochs", 40))
    assert len(found) == models
    assert min(found) > 85


@pytest.mark.parametrize(("name", "models"), NODES)
def test_cora(name, models, run, data_folder):
    found = accuracies(run(name, data_folder / "graphs/cora.npz", "--splits", 1, "--epochs", 60))
    assert len(found) == models
    assert min(found) > 75


def test_generated_graphs(run):
    assert accuracies(run("graph_classification", "--epochs", 6))[0] > 85


def test_enzymes(run, data_folder):
    folder = data_folder / "graphs/ENZYMES"
    assert accuracies(run("graph_classification", folder, "--epochs", 10))[0] > 25


def test_the_submanifold_network_learns(run):
    printed = run("submanifold_network", "--voxel", 0.1)
    accuracy, guess = map(float, re.findall(r"([\d.]+)%", printed))
    assert accuracy > guess + 5
    assert "The result matches" in printed


def test_the_submanifold_network_on_a_scan(run, data_folder):
    printed = run("submanifold_network", data_folder / "tensors/room_scan1.npz", "--steps", 2)
    assert "112,586 points in 27,906 voxels" in printed
    assert "The result matches" in printed


def test_pruned_gpt2(run):
    printed = run("pruned_gpt2", "--repeats", 1)
    assert "Sparse: 1,154,456 parameters" in printed
    assert "The result matches" in printed
