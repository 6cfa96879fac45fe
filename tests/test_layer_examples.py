"""The examples of `sparsa.torch`, each of which checks its own result."""

# ruff: noqa: F811 (`run` is a fixture)

import re

import pytest
from test_examples import run  # noqa: F401

pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("one_torch_thread")


@pytest.fixture
def one_torch_thread():
    """PyTorch's idle threads spin, which is slow beside other tests."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def test_the_submanifold_network_learns(run):
    printed = run("submanifold_network", "--voxel", 0.1)
    accuracy, guess = map(float, re.findall(r"([\d.]+)%", printed))
    assert accuracy > guess + 5
    assert "The result matches" in printed


def test_the_submanifold_network_on_a_scan(run, data_folder):
    printed = run("submanifold_network", data_folder / "tensors/room_scan1.npz", "--steps", 2)
    assert "112,586 points in 27,906 voxels" in printed
    assert "The result matches" in printed


def test_a_missing_scan_is_named(run, tmp_path):
    with pytest.raises(SystemExit, match=r"absent\.npz"):
        run("submanifold_network", tmp_path / "absent.npz")


def test_pruned_gpt2(run):
    pytest.importorskip("transformers")
    printed = run("pruned_gpt2", "--repeats", 1)
    assert "Sparse: 1,154,456 parameters" in printed
    assert "The result matches" in printed
