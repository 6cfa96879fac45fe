"""The files in `files/` stand for those on users' disks, so they must never be written anew."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from ml_dtypes import bfloat16
from oracle import HUGE, assert_same, entries

import sparsa

FILES = Path(__file__).parents[1] / "files"
MATRIX = "f8", (3, 4), [[0, 1], [2, 0]], [0.1, -7], 0


@pytest.mark.parametrize(
    ("name", "dtype", "shape", "coords", "values", "fill"),
    [
        ("version-1-fill.npz", "f4", (2, 3), [[0, 1], [2, 0]], [0.5, 0], -np.inf),
        ("version-1-dense-axes.npz", "c16", (2**40, 2), [[1, 2**39]], [[1j, 2], [3, -4j]], 0),
        (
            "version-1-bfloat16.npz",
            bfloat16,
            (2, 2, 2),
            [[0, 1], [1, 1], [0, 1]],
            [1.5, -(2.0**100)],
            3,
        ),
        ("version-1-scalar.npz", "?", (), [], [False], True),
        ("matrix.mtx", *MATRIX),
        ("shaped.tns", "f8", (3, 4, 5), [[0, 1], [2, 0], [1, 1]], [0.1, -7], 0),
        ("matrix.h5", *MATRIX),
        ("dense-axes.h5", "c8", (4, 2), [[0, 2]], [[1j, 2], [3, -4j]], 5),
        ("blocks", *MATRIX),
    ],
)
def test_it_always_opens(name, dtype, shape, coords, values, fill):
    path = FILES / name
    a = sparsa.dask.load(path).compute() if path.is_dir() else sparsa.load(path)
    assert (a.dtype, a.shape, a.coords.tolist()) == (dtype, shape, coords)
    assert (a.values.tolist(), a.fill_value) == (values, fill)


# What sparsa 0.1.0 wrote, in each of its forms.

RELEASED = FILES / "0.1.0"
X = np.array([[1.0, 0, 2], [0, 0, 3], [0, 4, 0], [5, 0, 0]])
HYBRID = (np.stack([X, -X], -1) + 1).astype("f4")


def assert_is_hybrid(a):
    assert_same(a, HYBRID, sparse=True)
    assert (a.sparse_ndim, a.nnz, a.fill_value) == (2, 5, 1)


@pytest.mark.parametrize("suffix", ["npz", "h5", "mtx", "tns"])
def test_released_files(suffix):
    assert_same(sparsa.load(RELEASED / f"matrix.{suffix}"), X, sparse=True)
    if suffix in ("npz", "h5"):
        assert_is_hybrid(sparsa.load(RELEASED / f"hybrid.{suffix}"))


def test_a_released_dask_folder():
    assert_same(sparsa.dask.load(RELEASED / "blocks").compute(), X, sparse=True)


@pytest.mark.parametrize("name", ["0.1.0/objects.pickle", "version-2.pickle"])
def test_pickles(name):
    objects = pickle.loads((FILES / name).read_bytes())
    assert_same(objects["matrix"], X, sparse=True)
    assert_same(objects["transposed"], X.T, sparse=True)
    assert_same(objects["conjugated"], -1j * X, sparse=True)
    assert_is_hybrid(objects["hybrid"])
    assert objects["pattern"] == sparsa.from_dense(X).pattern
    assert (objects["huge"].shape, entries(objects["huge"])) == ((HUGE, HUGE), {(HUGE - 1, 7): 6})


def test_released_pytorch_files():
    a = torch.load(RELEASED / "tensor.pt", weights_only=False)
    assert (a.dtype, a.tolist()) == (torch.float32, X.tolist())
    layer = sparsa.torch.Linear(3, 4)
    layer.load_state_dict(torch.load(RELEASED / "linear-state.pt"))
    assert layer(torch.eye(3)).tolist() == (X.T + 1).tolist()
